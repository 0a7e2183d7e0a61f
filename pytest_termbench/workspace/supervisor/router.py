"""The program of the helper container that passes a workspace's traffic to the host. It decides nothing.

It holds a connection's first packet until the host has connected or refused. It then readdresses the connection's
packets to a listener of its own, so that the kernel speaks TCP for it, and carries the data as a tunnel does.
"""

from __future__ import annotations

import _socket
import os

from . import packets, tun
from .loop import Loop
from .packets import Packet
from .tunnels import Connection
from .wire import EVENTS, MAX_OUTSIDE_CONNECTIONS, MAX_QUESTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Ends = tuple[bytes, int, bytes, int]

_IPV4 = ("198.18.0.1", "198.18.0.3")
_IPV6 = ("2001:2::1", "2001:2::3")
"""The workspace's address, and the one from which readdressed packets come. Both ranges are kept for benchmarks."""
_DNS = 53
_IP_FREEBIND = 15
_LONGEST_FIRST_PACKET = 1500
"""It is kept, so this bounds our memory."""
_PORTS = 65535
_PACKETS_AT_ONCE = 64
_UNCLAIMED_SECONDS = 120.0
_HANDSHAKE_SECONDS = 30.0


def _leave() -> None:
    os._exit(0)


class _Listener:
    def __init__(self, family: int, own: str, peer: str) -> None:
        self.own, self.peer = _socket.inet_pton(family, own), _socket.inet_pton(family, peer)
        tun.take_traffic(self.own)
        self.socket = _socket.socket(family)
        self.socket.setsockopt(_socket.IPPROTO_IP, _IP_FREEBIND, 1)  # A new IPv6 address takes a moment.
        self.socket.bind((own, 0))
        self.socket.listen(MAX_OUTSIDE_CONNECTIONS)
        self.socket.setblocking(False)
        self.port: int = self.socket.getsockname()[1]


class _Flow:
    """A connection. The listener knows it by `port`, which it keeps until the kernel has long finished with it."""

    def __init__(self, loop: Loop, number: int, port: int, first: Packet) -> None:
        self._loop, self.number, self.port, self.first = loop, number, port, first
        self.connected = False
        self.connection: Connection | None = None
        self.early: bytes | None = None
        """What the server said before the handshake in the workspace was over."""

    def give_up(self) -> None:
        self._loop.send(EVENTS, "refused", self.number)


class Router:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._count = self._port = 0
        self._listeners: dict[int, _Listener] = {}
        """By the length of an address."""
        self._open: dict[int, _Flow] = {}
        self._by_ends: dict[Ends, _Flow] = {}
        self._by_port: dict[int, _Flow] = {}
        self._questions: dict[int, Packet] = {}
        # The owner may die before it attaches, and then no end of input ever comes.
        loop.after(_UNCLAIMED_SECONDS, _leave)

    def handle(self, number: int, operation: str, arguments: dict[str, Any]) -> None:
        getattr(self, f"do_{operation}")(number, **arguments)

    def do_start(self, number: int) -> None:
        self._loop.cancel(_leave)
        try:
            self._device = tun.create()
            self._listen(_Listener(_socket.AF_INET, *_IPV4))
        except OSError as error:
            self._loop.send(number, "failed", f"cannot route through a TUN device: {error}")
            return
        try:  # noqa: SIM105
            self._listen(_Listener(_socket.AF_INET6, *_IPV6))
        except OSError:
            pass  # The kernel has no IPv6, so no program can use it either.
        self._loop.when_readable(self._device, self._read)
        self._loop.send(number, "done")

    def do_check(self, number: int) -> None:
        self._read()
        self._loop.send(number, "done")

    def do_ping(self, _: int, sent: float) -> None:
        self._loop.send(EVENTS, "pong", sent, 0)

    def do_answer(self, _: int, question: int, data: bytes) -> None:
        asked = self._questions.pop(question)
        self._write(asked.answer(data) if data else asked.prohibited())

    def do_connection(self, _: int, connection: int, event: str, data: bytes) -> None:
        if not (flow := self._open.get(connection)):
            return
        if event == "connected":
            flow.connected = True
            self._loop.after(_HANDSHAKE_SECONDS, flow.give_up)
            self._route(flow.first, flow)
        elif event in ("close", "reset"):
            self._end(flow, cleanly=event == "close")
        elif not flow.connection:
            flow.early = data
        elif event == "taken":
            flow.connection.resume()
        else:
            flow.connection.write(data)

    def _listen(self, listener: _Listener) -> None:
        self._listeners[len(listener.own)] = listener
        self._loop.when_readable(listener.socket.fileno(), lambda: self._accept(listener))

    def _accept(self, listener: _Listener) -> None:
        try:
            fd, (address, port, *_) = listener.socket._accept()  # type: ignore[attr-defined]
        except (BlockingIOError, ConnectionError):
            return
        flow = self._by_port.get(port) if address in (_IPV4[1], _IPV6[1]) else None
        if not flow or flow.connection or flow.number not in self._open:
            os.close(fd)
            return
        self._loop.cancel(flow.give_up)
        flow.connection = Connection(self._loop, flow.number, _socket.socket(fileno=fd))
        if flow.early is not None:
            flow.connection.write(flow.early)
            flow.early = None

    def _end(self, flow: _Flow, *, cleanly: bool) -> None:
        del self._open[flow.number]
        self._loop.cancel(flow.give_up)
        if flow.connection and cleanly:
            flow.connection.close()
        elif flow.connection:
            flow.connection.reset()
        else:
            self._forget(flow)
            self._write(flow.first.reset())
        flow.connection = flow.early = None

    def _forget(self, flow: _Flow) -> None:
        if self._by_ends.get(flow.first.ends) is flow:
            del self._by_ends[flow.first.ends]

    def _read(self) -> None:
        for _ in range(_PACKETS_AT_ONCE):
            try:
                packet = Packet(os.read(self._device, tun.LARGEST_PACKET))
            except BlockingIOError:
                return
            except ValueError:
                continue
            if packet.is_chatter or len(packet.target) not in self._listeners:
                continue
            if packet.protocol == packets.TCP:
                self._take_tcp(packet)
            elif packet.protocol != packets.UDP or packet.target_port != _DNS:
                self._loop.send(EVENTS, "other", packet.protocol, packet.target_port, body=packet.target)
                self._write(packet.prohibited())
            elif len(self._questions) < MAX_QUESTIONS:
                self._count += 1
                self._questions[self._count] = packet
                self._loop.send(EVENTS, "question", self._count, body=packet.datagram)

    def _take_tcp(self, packet: Packet) -> None:
        listener = self._listeners[len(packet.target)]
        if packet.ends[:3] == (listener.own, listener.port, listener.peer):
            if (flow := self._by_port.get(packet.target_port)) and len(flow.first.source) == len(packet.source):
                first = flow.first
                self._write(packet.between(first.target, first.target_port, first.source, first.source_port))
            return
        flow = self._by_ends.get(packet.ends)
        if packet.opens and not (flow and flow.first.sequence == packet.sequence):
            self._begin(packet)
        elif not flow:
            self._write(packet.reset())
        elif flow.connected:
            self._route(packet, flow)

    def _begin(self, packet: Packet) -> None:
        if len(self._open) >= MAX_OUTSIDE_CONNECTIONS or packet.size > _LONGEST_FIRST_PACKET:
            return  # The sender tries again.
        while True:
            self._port = self._port % _PORTS + 1
            if not (earlier := self._by_port.get(self._port)) or earlier.number not in self._open:
                break
        if earlier:
            self._forget(earlier)
        self._count += 1
        flow = _Flow(self._loop, self._count, self._port, packet)
        self._open[flow.number] = self._by_port[flow.port] = self._by_ends[packet.ends] = flow
        self._loop.send(EVENTS, "open", flow.number, packet.target_port, body=packet.target)

    def _route(self, packet: Packet, flow: _Flow) -> None:
        listener = self._listeners[len(packet.target)]
        self._write(packet.between(listener.peer, flow.port, listener.own, listener.port))

    def _write(self, packet: bytes) -> None:
        if packet:
            os.write(self._device, packet)


def main() -> None:
    loop = Loop()
    loop.serve(Router(loop).handle)
