"""Reading, readdressing and answering IPv4 and IPv6 packets."""

from __future__ import annotations

import struct

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
_SYN, _RESET, _ACK = 2, 4, 16
_CHECKSUM_AT = {ICMP: 2, ICMP6: 2, TCP: 16, UDP: 6}
_SHORTEST = {TCP: 20, UDP: 8}
_ECHO = {ICMP: b"\x08", ICMP6: b"\x80"}
_ONES = 0xFFFF
_QUOTED = 512
_HOPS = 64


def _sum(data: bytes) -> int:
    """Return the sum of 16-bit words, with carries added back in. That is the remainder of all of them as a number."""
    return int.from_bytes(data + b"\0" * (len(data) % 2)) % _ONES


def _with_checksum(data: bytes, at: int, also: bytes = b"") -> bytes:
    return data[:at] + (_ONES - _sum(also + data)).to_bytes(2) + data[at + 2 :]


class Packet:
    """Raises `ValueError` for what is cut short, or is a later fragment."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)
        if len(data) >= 20 and data[0] >> 4 == 4 and data[0] & 15 >= 5 and not int.from_bytes(data[6:8]) & 0x1FFF:
            self.protocol, self._addresses_at, size, self._body_at = data[9], 12, 4, 4 * (data[0] & 15)
        elif len(data) >= 40 and data[0] >> 4 == 6:
            self.protocol, self._addresses_at, size, self._body_at = data[6], 8, 16, 40
        else:
            raise ValueError("not the start of a packet")
        if len(data) < self._body_at + _SHORTEST.get(self.protocol, 0):
            raise ValueError("too short a packet")
        at = self._addresses_at
        self.source, self.target = data[at : at + size], data[at + size : at + 2 * size]
        self._head = data[self._body_at : self._body_at + 20]
        ports: tuple[int, int] = struct.unpack_from(">HH", self._head) if self.protocol in _SHORTEST else (0, 0)
        self.source_port, self.target_port = ports
        self.ends = (self.source, self.source_port, self.target, self.target_port)

    @property
    def opens(self) -> bool:
        return self._head[13] & (_SYN | _ACK | _RESET) == _SYN

    @property
    def sequence(self) -> int:
        return int.from_bytes(self._head[4:8])

    @property
    def datagram(self) -> bytes:
        return self._data[self._body_at + 8 :]

    @property
    def is_chatter(self) -> bool:
        """True for multicast and for the kernel's own messages, which no program meant for a host outside."""
        multicast = self.target[0] >= (224 if len(self.target) == 4 else 255)
        return multicast or (self.protocol in _ECHO and self._head[:1] != _ECHO[self.protocol])

    def between(self, source: bytes, source_port: int, target: bytes, target_port: int) -> bytes:
        """Return this TCP packet with other ends. Its checksums are adjusted, so its data need not be read."""
        data, body = bytearray(self._data), self._body_at
        addresses, ports = source + target, struct.pack(">HH", source_port, target_port)
        change = _sum(self.source + self.target) - _sum(addresses)
        data[self._addresses_at : self._addresses_at + len(addresses)] = addresses
        data[body : body + 4] = ports
        changes = {body + _CHECKSUM_AT[TCP]: change + _sum(self._head[:4]) - _sum(ports)}
        for at, by in (changes | {10: change} if len(source) == 4 else changes).items():
            data[at : at + 2] = ((int.from_bytes(data[at : at + 2]) + by) % _ONES).to_bytes(2)
        return bytes(data)

    def reset(self) -> bytes:
        """Return the answer of a closed TCP port, which to a reset is nothing."""
        flags = self._head[13]
        if flags & _RESET:
            return b""
        sequence, acknowledged = (self._head[8:12], 0) if flags & _ACK else (bytes(4), (self.sequence + 1) % 2**32)
        fields = (self.target_port, self.source_port, sequence, acknowledged, 5 << 4)
        return self._reply(TCP, struct.pack(">HH4sIBB6x", *fields, _RESET if flags & _ACK else _RESET | _ACK))

    def answer(self, datagram: bytes) -> bytes:
        return self._reply(UDP, struct.pack(">HHH2x", self.target_port, self.source_port, 8 + len(datagram)) + datagram)

    def prohibited(self) -> bytes:
        """Return the ICMP message that a filter forbids this packet."""
        protocol, kind = (ICMP, b"\x03\x0d") if len(self.source) == 4 else (ICMP6, b"\x01\x01")
        return self._reply(protocol, kind + bytes(6) + self._data[:_QUOTED])

    def _reply(self, protocol: int, body: bytes) -> bytes:
        addresses = self.target + self.source
        covered = b"" if protocol == ICMP else addresses + struct.pack(">HH", protocol, len(body))
        body = _with_checksum(body, _CHECKSUM_AT[protocol], covered)
        if len(self.source) == 16:
            return struct.pack(">IHBB", 6 << 28, len(body), protocol, _HOPS) + addresses + body
        header = struct.pack(">BxH4xBB2x", 0x45, 20 + len(body), _HOPS, protocol) + addresses
        return _with_checksum(header, 10) + body
