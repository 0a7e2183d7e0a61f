"""The host's end of tunnels. The workspace can reach only the addresses that the host has named."""

import contextlib
import queue
import socket
import threading
from collections.abc import Callable
from typing import Any

from pytest_termbench.workspace.supervisor.wire import MAX_CONNECTIONS, PIECE

Tell = Callable[[int, str, bytes], None]
_CONNECT_SECONDS = 30


class Tunnels:
    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self._connections: dict[int, Connection] = {}
        self.routes: dict[int, tuple[str, int]] = {}
        """Hosts and ports by workspace port."""

    def receive(self, message: list[Any], body: bytes) -> None:
        event, number = message[:2]
        if event == "open":
            if message[2] not in self.routes or number in self._connections or len(self._connections) > MAX_CONNECTIONS:
                self._tell(number, "close", b"")
                return
            self._connections[number] = Connection(lambda event, data: self._tell(number, event, data))
            arguments = (number, self.routes[message[2]])
            threading.Thread(target=self._serve, args=arguments, name="termbench-tunnel", daemon=True).start()
        elif connection := self._connections.get(number):
            connection.receive(event, body)

    def close(self) -> None:
        for connection in list(self._connections.values()):
            connection.end()

    def _serve(self, number: int, address: tuple[str, int]) -> None:
        try:
            self._connections[number].serve(address)
        finally:
            del self._connections[number]
            self._tell(number, "close", b"")


class Connection:
    """Each side sends one piece and waits to hear that it was taken, so a slow reader holds up nobody else."""

    def __init__(self, tell: Callable[[str, bytes], None], on_error: Callable[[], None] = lambda: None) -> None:
        self._tell, self._on_error = tell, on_error
        self._socket: socket.socket | None = None
        self._pieces: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._taken = threading.Semaphore(0)
        self._ended = False

    def receive(self, event: str, body: bytes) -> None:
        if event == "data" and self._pieces.empty():
            self._pieces.put(body)
        elif event == "taken":
            self._taken.release()
        else:
            self.end()

    def end(self) -> None:
        self._ended = True
        self._pieces.put(b"")
        self._taken.release()
        with contextlib.suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def serve(self, address: tuple[str, int]) -> None:
        with contextlib.suppress(OSError):
            self.carry(socket.create_connection(address, _CONNECT_SECONDS))

    def carry(self, link: socket.socket) -> None:
        """Copy in both directions until both have ended, and close `link`."""
        with contextlib.suppress(OSError), link:
            self._socket = link
            link.settimeout(None)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            outward = threading.Thread(target=self._carry_out, args=[link], name="termbench-tunnel", daemon=True)
            outward.start()
            self._carry_in(link)
            outward.join()

    def _carry_out(self, link: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := self._pieces.get():
                link.sendall(data)
                self._tell("taken", b"")
            link.shutdown(socket.SHUT_WR)

    def _carry_in(self, link: socket.socket) -> None:
        while not self._ended:
            try:
                data = link.recv(PIECE // 4)
            except OSError:
                data = b""
                self._on_error()
            self._tell("data", data)
            self._taken.acquire()
            if not data:
                return
