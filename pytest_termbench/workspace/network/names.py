"""DNS for a workspace: reading a question, writing its answer, and the made-up address of each name.

This is by hand because only one question and one kind of record are needed, and no library that we have reads DNS.
"""

import re
import struct
import threading
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from pytest_termbench.workspace.network.policy import Address, Host
from pytest_termbench.workspace.supervisor.wire import MADE_UP_ADDRESSES

FOUND, TRY_AGAIN, NO_SUCH_NAME = 0, 2, 3
_HEADER = struct.Struct(">6H")
_RECORD = struct.Struct(">HHHIH4s")
_IPV4_ON_THE_INTERNET = b"\0\1\0\1"
_SERVICE_RECORD = b"\0\x21\0\1"
_IS_ANSWER, _KIND_OF_QUERY, _RECURSION_WANTED, _RECURSION_OFFERED = 0x8000, 0x7800, 0x0100, 0x0080
_NAME_OF_THE_QUESTION = 0xC000 | _HEADER.size
_LONGEST_LABEL, _LONGEST_NAME = 63, 255
_NOT_PLAIN = re.compile(rb"[^a-z0-9_-]")
_MADE_UP = IPv4Network(MADE_UP_ADDRESSES)


@dataclass(frozen=True)
class Question:
    name: str
    """In lower case. A byte that no host name has is written as `\\xNN`, so this is safe to show."""
    _message: bytes

    @classmethod
    def read(cls, message: bytes) -> "Question | None":
        """Return None unless `message` asks one ordinary question."""
        if len(message) < _HEADER.size:
            return None
        _, flags, questions, *_ = _HEADER.unpack_from(message)
        labels, at = [], _HEADER.size
        while at < min(len(message), _HEADER.size + _LONGEST_NAME) and 0 < message[at] <= _LONGEST_LABEL:
            labels.append(message[at + 1 : at + 1 + message[at]].lower())
            at += 1 + message[at]
        whole = at + 5 <= len(message) and message[at] == 0 and at < _HEADER.size + _LONGEST_NAME
        if flags & (_IS_ANSWER | _KIND_OF_QUERY) or questions != 1 or not whole:
            return None
        escaped = (_NOT_PLAIN.sub(lambda found: rb"\x%02x" % found[0][0], label) for label in labels)
        return cls(b".".join(escaped).decode(), message[: at + 5])

    @property
    def is_for_a_host(self) -> bool:
        """False for the root, and for what programs ask in passing: the name of an address, or where a service is."""
        in_passing = self.name.endswith((".in-addr.arpa", ".ip6.arpa")) or self._message.endswith(_SERVICE_RECORD)
        return bool(self.name) and not in_passing

    def answer(self, code: int, address: IPv4Address | None = None) -> bytes:
        """Write the answer, which is not to be cached. Only a question for an IPv4 address gets a record."""
        number, flags, *_ = _HEADER.unpack_from(self._message)
        record = b""
        if address and self._message.endswith(_IPV4_ON_THE_INTERNET):
            record = _RECORD.pack(_NAME_OF_THE_QUESTION, 1, 1, 0, 4, address.packed)
        flags = _IS_ANSWER | flags & _RECURSION_WANTED | _RECURSION_OFFERED | code
        return _HEADER.pack(number, flags, 1, bool(record), 0, 0) + self._message[_HEADER.size :] + record


class MadeUpAddresses:
    """Each name keeps its own, so the address of a connection says which name it is for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unused = iter(_MADE_UP.hosts())
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[Address, str] = {}

    def address(self, name: str) -> IPv4Address | None:
        """Return None once all are used up."""
        with self._lock:
            if name not in self._addresses and (address := next(self._unused, None)):
                self._addresses[name], self._names[address] = address, name
            return self._addresses.get(name)

    def host(self, address: Address) -> Host:
        return self._names.get(address, address)
