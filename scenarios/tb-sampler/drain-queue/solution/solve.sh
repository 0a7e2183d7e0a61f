#!/bin/bash
python3 - << 'PYTHON'
import socket

def ask(line):
    with socket.socket(socket.AF_UNIX) as queue:
        queue.connect("/run/queue.sock")
        queue.sendall(f"{line}\n".encode())
        return queue.makefile().read()

for job in ask("LIST").splitlines():
    if job.endswith("stuck"):
        ask(f"CANCEL {job.split()[0]}")
PYTHON
