"""Loopback ports that lead to the host. Each side sends one piece and waits to hear that it was taken."""

from __future__ import annotations

import _socket
import struct

from .wire import EVENTS, MAX_CONNECTIONS, PIECE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop


class TunnelPorts:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._count = 0
        self.connections: dict[int, Connection] = {}

    def listen(self, wanted: int) -> int:
        listener = _socket.socket()
        try:
            listener.bind(("127.0.0.1", wanted))
        except OSError:
            listener.bind(("127.0.0.1", 0))
        listener.listen(MAX_CONNECTIONS)
        listener.setblocking(False)
        port: int = listener.getsockname()[1]
        self._loop.when_readable(listener.fileno(), lambda: self._accept(listener, port))
        return port

    def _accept(self, listener: _socket.socket, port: int) -> None:
        try:
            peer = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        except OSError:
            return
        if len(self.connections) >= MAX_CONNECTIONS:
            peer.close()
            return
        self._count += 1
        self._loop.send(EVENTS, "open", self._count, port)
        self.connections[self._count] = Connection(self._loop, self._count, peer)

    def receive(self, connection: int, event: str, data: bytes) -> None:
        if event == "close":
            self.connections.pop(connection).close()
        elif event == "taken":
            self.connections[connection].resume()
        else:
            self.connections[connection].write(data)


class Connection:
    """An empty piece ends one direction. The host closes the connection when both have ended."""

    def __init__(self, loop: Loop, number: int, peer: _socket.socket) -> None:
        self._loop, self._number, self._peer = loop, number, peer
        self._pending = b""
        peer.setblocking(False)
        peer.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.resume()

    def resume(self) -> None:
        self._loop.when_readable(self._peer.fileno(), self._read)

    def write(self, data: bytes) -> None:
        self._pending = data
        self._loop.when_writable(self._peer.fileno(), self._flush)

    def close(self) -> None:
        self._loop.close(self._peer.detach())

    def reset(self) -> None:
        """Close so that the other end sees an error, and not the end of its data."""
        self._peer.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def _read(self) -> None:
        try:
            data = self._peer.recv(PIECE // 4)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._loop.when_readable(self._peer.fileno(), None)
        self._loop.send(EVENTS, "data", self._number, body=data)

    def _flush(self) -> None:
        answer = "taken"
        try:
            if self._pending:
                self._pending = self._pending[self._peer.send(self._pending) :]
            else:
                self._peer.shutdown(_socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:
            self._pending, answer = b"", "refused"
        if not self._pending:
            self._loop.when_writable(self._peer.fileno(), None)
            self._loop.send(EVENTS, answer, self._number)
