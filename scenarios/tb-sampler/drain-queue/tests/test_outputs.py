import socket


def test_only_the_stuck_jobs_are_gone():
    with socket.socket(socket.AF_UNIX) as queue:
        queue.settimeout(20)
        queue.connect("/run/queue.sock")
        queue.sendall(b"LIST\n")
        assert queue.makefile().read().splitlines() == ["11 running", "14 waiting", "21 running"]
