#!/bin/bash
cat > /app/newest << 'SCRIPT'
grep -xE 'v[0-9]+\.[0-9]+\.[0-9]+' | sort -V | tail -n 1 | grep .
SCRIPT
