"""Two-way byte streams from the host to a command, or to a TCP address as the workspace sees it.

They need only `run` and `tunnel` of the workspace, and bash and `cat` in it.
"""

import secrets
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from shlex import quote
from typing import Protocol, Self

from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.workspace.protocol import OnOutput

_FOREVER = 30 * 24 * 3600.0
_TICK = 0.02
_GREETING_SECONDS = 10.0
_ENDING_SECONDS = 5.0
_LAST_WORDS = 1000
_TOKEN_SIZE = 32
# The token keeps any other process, in the workspace or on the host, from taking the command's place.
_CALL_HOST = """\
read -r token
exec 3<>/dev/tcp/127.0.0.1/{port} || exit
printf %s "$token" >&3
"""
# Pipes are what a command expects: a socket cannot be opened as /dev/stdin, and has one blocking mode for both ways.
_COMMAND = """\
{call_host}
exec {command} < <(exec cat <&3 2>/dev/null) > >(exec cat >&3 2>/dev/null) 3>&-
"""
_ADDRESS = """\
exec 4<>/dev/tcp/{host}/{port} || exit
{call_host}
trap 'exit 0' TERM
{{ cat <&3 >&4; kill 0; }} &
{{ cat <&4 >&3; kill 0; }} &
wait
"""


class StreamWorkspace(Protocol):
    def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        on_output: OnOutput | None = None,
    ) -> CommandResult: ...

    def tunnel(self, host_port: int) -> int: ...


class Stream:
    """One command in the workspace, and the socket that leads to it once it has called."""

    def __init__(self, workspace: StreamWorkspace, script: str) -> None:
        self.token = secrets.token_hex(_TOKEN_SIZE // 2).encode()
        self.link: socket.socket | None = None
        self.ended = threading.Event()
        self._exit_code: int | None = None
        self._said = b""
        self._lost: TermbenchError | None = None
        threading.Thread(target=self._run, args=(workspace, script), name="termbench-stream", daemon=True).start()

    @property
    def last_words(self) -> str:
        """Return the end of what the command wrote to its standard error, and its status if it has failed."""
        said = str(self._lost or self._said.decode(errors="replace").strip())
        return f"{said} (exit status {self._exit_code})".lstrip() if self._exit_code else said

    def _run(self, workspace: StreamWorkspace, script: str) -> None:
        try:
            result = workspace.run(script, timeout=_FOREVER, stdin=self.token + b"\n", on_output=self._take)
            self._exit_code = result.exit_code
        except TermbenchError as error:
            self._lost = error
        finally:
            self.ended.set()
        # This ends the copier of its input. What it sent can still be read.
        with suppress(OSError):
            if self.link:
                self.link.shutdown(socket.SHUT_WR)

    def _take(self, _: str, data: bytes) -> None:
        self._said = (self._said + data)[-_LAST_WORDS:]


class Streams:
    """Opens streams, from any thread. Closing a stream's socket is the end of input at its other end."""

    def __init__(self, workspace: StreamWorkspace) -> None:
        self._workspace = workspace
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(_TICK)
        self._lock = threading.Lock()
        self._waiting: dict[bytes, Stream] = {}
        self._closed = False
        self._copiers: list[Stream] = []
        try:
            self._call_host = _CALL_HOST.format(port=workspace.tunnel(self._listener.getsockname()[1]))
        except BaseException:
            self._listener.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._listener.close()
        deadline = time.monotonic() + _ENDING_SECONDS
        for stream in self._copiers:
            stream.ended.wait(deadline - time.monotonic())

    def to_command(self, command: str) -> tuple[socket.socket, Stream]:
        """Start a program, given as shell words. The socket is its standard input and output."""
        return self._open(_COMMAND.format(call_host=self._call_host, command=command))

    def to_address(self, host: str, port: int) -> socket.socket:
        """Connect from inside the workspace, which also looks the name up. Raise `ConnectionError` if that fails."""
        link, stream = self._open(_ADDRESS.format(call_host=self._call_host, host=quote(host), port=port))
        self._copiers.append(stream)
        return link

    def _open(self, script: str) -> tuple[socket.socket, Stream]:
        with self._lock:
            stream = Stream(self._workspace, script)
            self._waiting[stream.token] = stream
        try:
            while stream.link is None:
                if stream.ended.is_set() or self._closed:
                    raise ConnectionError(stream.last_words or "no connection was made")
                self._accept()
        finally:
            with self._lock:
                del self._waiting[stream.token]
        return stream.link, stream

    def _accept(self) -> None:
        """Wait a moment for a call, and hand it to the stream whose token it brings."""
        try:
            link, token = self._listener.accept()[0], b""
        except OSError:
            return
        with suppress(OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.settimeout(_GREETING_SECONDS)
            while len(token) < _TOKEN_SIZE and (piece := link.recv(_TOKEN_SIZE - len(token))):
                token += piece
        with self._lock:
            if (stream := self._waiting.get(token)) and stream.link is None:
                link.settimeout(None)
                stream.link = link
            else:
                link.close()
