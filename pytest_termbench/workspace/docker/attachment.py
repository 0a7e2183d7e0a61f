"""The channel to a container: its attached standard streams."""

import contextlib
import selectors
import socket
import ssl
import struct
import threading
from collections.abc import Callable

from pytest_termbench.workspace.blame import Loss
from pytest_termbench.workspace.docker.engine import Engine
from pytest_termbench.workspace.docker.losses import EngineReports
from pytest_termbench.workspace.link import Link
from pytest_termbench.workspace.supervisor.wire import MAX_FRAME, PIECE

_STREAM_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Attachment:
    """The socket does not block and has a lock, because TLS cannot read and write in two threads at once."""

    def __init__(self, engine: Engine, container: str, on_close: Callable[[], object], *, memory_limited: bool) -> None:
        self.container, self._on_close = container, on_close
        self._link = Link(EngineReports(engine, container), memory_limited=memory_limited)
        self._stream = engine.api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
        self._socket.setblocking(False)
        self._lock = threading.Lock()
        self._buffer = bytearray()
        self._closed = False

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                with self._lock:
                    rest = rest[self._socket.send(rest[: PIECE // 4]) :]
            except _NOT_YET:
                self._wait(selectors.EVENT_WRITE)

    def receive(self) -> bytes:
        while not (output := self._take_output()):
            try:
                with self._lock:
                    data = self._socket.recv(PIECE // 4)
            except _NOT_YET:
                self._wait(selectors.EVENT_READ)
                continue
            if not data:
                break
            self._buffer += data
            self._link.note_data()
        return output

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._on_close()

    def release(self) -> None:
        """Free the descriptor, once nothing waits on it."""
        with self._lock, contextlib.suppress(OSError, ValueError):
            if response := getattr(self._stream, "_response", None):
                response.close()
            self._stream.close()
            self._socket.close()

    def examine(self, *, ended: bool) -> Loss:
        return self._link.examine(ended=ended)

    def _take_output(self) -> bytes:
        output = bytearray()
        while len(self._buffer) >= _STREAM_HEADER.size:
            stream, size = _STREAM_HEADER.unpack_from(self._buffer)
            if size > MAX_FRAME:
                raise ValueError("the engine sent too long a frame")
            end = _STREAM_HEADER.size + size
            if len(self._buffer) < end:
                break
            if stream == _STDOUT:
                output += self._buffer[_STREAM_HEADER.size : end]
            else:
                self._link.note_stderr(bytes(self._buffer[_STREAM_HEADER.size : end]))
            del self._buffer[:end]
        return bytes(output)

    def _wait(self, event: int) -> None:
        with selectors.DefaultSelector() as selector, contextlib.suppress(ValueError):
            selector.register(self._socket, event)
            selector.select(timeout=1)
