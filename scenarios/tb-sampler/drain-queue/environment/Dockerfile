FROM termbench/debian:1
WORKDIR /app
COPY queue_server.py /opt/
ENTRYPOINT ["/bin/sh", "-c", "python3 /opt/queue_server.py & exec \"$@\"", "--"]
