"""Running commands, waiting, and small servers on the host."""

import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

Start = Callable[..., Workspace]
LONG = 60
"""A time limit that no command here should reach."""
SHORT = 0.3


def wait_until(condition: Callable[[], object], seconds: float = LONG) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def out(workspace: Workspace, command: str, **options: Any) -> str:
    """Run a command that must succeed, and return its output."""
    result = workspace.run(command, timeout=LONG, **options)
    assert result.exit_code == 0, result
    return result.stdout.decode().strip()


def shell(workspace: Workspace, command: str) -> CommandResult:
    return workspace.shell(command, timeout=LONG)


def commands(workspace: Workspace) -> list[str]:
    """Return the command lines of all that runs."""
    with skip_if_refused():
        return sorted(process.command for process in workspace.processes())


def assert_forks_are_capped(workspace: Workspace, script: bytes) -> None:
    """Check a cap of 32 with a script that forks 200 sleepers, and prints how many it could.

    Forks fail at the cap, unless the workspace says by `counted` that it can only kill a command that goes over.
    """
    if not getattr(workspace, "counted", False):
        assert 16 < int(out(workspace, "python", stdin=script)) < 32
        return
    assert out(workspace, "for n in {1..24}; do sleep 0.5 & done; wait; echo alive") == "alive"
    assert workspace.run("python; sleep 600", stdin=script, timeout=LONG).exit_code == 137
    assert commands(workspace) == []


def time_out(call: Callable[..., CommandResult], command: str) -> CommandResult:
    """Time a command out after it has printed `ready`, however slow the machine is."""
    seconds = SHORT
    while b"ready" not in (result := call(command, timeout=seconds)).stdout:
        assert seconds < LONG, result
        seconds *= 3
    assert (result.timed_out, result.exit_code) == (True, None), result
    return result


@contextlib.contextmanager
def skip_if_refused() -> Iterator[None]:
    try:
        yield
    except AttemptError as error:
        if error.stop_reason != Stop.UNSUPPORTED:
            raise
        pytest.skip(f"the back end refuses this: {error}")


@contextlib.contextmanager
def serving(handle: Callable[[socket.socket], object]) -> Iterator[int]:
    """Serve TCP on loopback, giving each connection to `handle`, and yield the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def echo(connection: socket.socket) -> None:
    copy(connection, connection)
