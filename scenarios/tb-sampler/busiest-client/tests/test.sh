#!/bin/bash
if [ "$(cat /app/answer.txt)" = "cedar 3" ]; then
  echo 1 > /logs/verifier/reward.txt
else
  echo "/app/answer.txt does not give the right client and count"
  echo 0 > /logs/verifier/reward.txt
fi
