#!/bin/bash
awk '$4 >= 500 { errors[$2]++ } END { for (client in errors) print client, errors[client] }' /app/requests.txt |
  sort -k2,2nr | head -n 1 > /app/answer.txt
