FROM termbench/debian:1
WORKDIR /app
COPY intervals.py .
