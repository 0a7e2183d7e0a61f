"""The standard streams of a command in a container, over a WebSocket."""

import contextlib
import json
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable

from websocket import ABNF, WebSocket, WebSocketException, frame_buffer

from pytest_termbench.workspace.supervisor.wire import PIECE

_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", 1, 2, 3
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_PIECE = PIECE // 16
_KEEP_ALIVE_SECONDS = 20.0
"""Load balancers drop a connection that is quiet, as ours is while a model thinks."""


class Stream:
    """The socket does not block and has a lock, because TLS cannot read and write in two threads at once."""

    def __init__(self, connection: WebSocket, on_stderr: Callable[[bytes], object]) -> None:
        assert connection.sock
        self._socket: socket.socket = connection.sock
        self._socket.setblocking(False)
        self._frames = frame_buffer(self._read, skip_utf8_validation=True)
        self._on_stderr = on_stderr
        self._using_socket, self._sending = threading.Lock(), threading.Lock()
        self._channel, self._status = 0, b""
        self._sent = time.monotonic()
        self.deadline = float("inf")
        """When reading and writing give up."""

    @property
    def failure(self) -> str | None:
        """The kubelet's words on the command's end, or None if that was a success."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            status = json.loads(self._status)
            return None if status["status"] == "Success" else str(status["message"])
        return "the stream ended early"

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            with self._sending:
                self._write(ABNF.OPCODE_BINARY, _STDIN + data[start : start + _PIECE])

    def receive(self) -> bytes:
        """Wait for some standard output. There is none at the end."""
        with contextlib.suppress(OSError, WebSocketException):
            while (frame := self._frames.recv_frame()).opcode != ABNF.OPCODE_CLOSE:
                data = frame.data if isinstance(frame.data, bytes) else b""
                if frame.opcode == ABNF.OPCODE_PING:
                    self._write_if_idle(ABNF.OPCODE_PONG, data)
                if frame.opcode == ABNF.OPCODE_BINARY and data:
                    self._channel, data = data[0], data[1:]
                elif frame.opcode != ABNF.OPCODE_CONT:
                    continue
                if self._channel == _STDOUT and data:
                    return data
                if self._channel == _STDERR and data:
                    self._on_stderr(data)
                elif self._channel == _STATUS:
                    self._status = (self._status + data)[:PIECE]
        return b""

    def close(self) -> None:
        """Hang up, which ends the command's input, and wake `send` and `receive`."""
        with self._using_socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
            self._socket.close()

    def _read(self, size: int) -> bytes:
        while True:
            try:
                with self._using_socket:
                    data = self._socket.recv(size)
            except _NOT_YET:
                self._wait(selectors.EVENT_READ, 1)
                if time.monotonic() - self._sent > _KEEP_ALIVE_SECONDS:
                    self._write_if_idle(ABNF.OPCODE_PING, b"")
                continue
            if not data:
                raise ConnectionResetError
            return data

    def _write(self, opcode: int, data: bytes) -> None:
        rest = memoryview(ABNF.create_frame(data, opcode).format())
        while rest:
            try:
                with self._using_socket:
                    rest = rest[self._socket.send(rest) :]
            except _NOT_YET:
                self._wait(selectors.EVENT_WRITE, 1)
        self._sent = time.monotonic()

    def _write_if_idle(self, opcode: int, data: bytes) -> None:
        """Send a control frame, unless that could keep the reader from reading."""
        if self._sending.acquire(blocking=False):
            try:
                if self._wait(selectors.EVENT_WRITE, 0):
                    self._write(opcode, data)
            finally:
                self._sending.release()

    def _wait(self, event: int, seconds: float) -> bool:
        if time.monotonic() > self.deadline:
            raise TimeoutError("there was no answer in time")
        with selectors.DefaultSelector() as selector, contextlib.suppress(ValueError):
            selector.register(self._socket, event)
            return bool(selector.select(seconds))
        return False
