#!/bin/bash
cp /solution/server.py /app/server.py
nohup python3 /app/server.py > /tmp/server.log 2>&1 &
until (: < /dev/tcp/127.0.0.1/8471) 2> /dev/null; do
  kill -0 $! || exit 1
  sleep 0.05
done
