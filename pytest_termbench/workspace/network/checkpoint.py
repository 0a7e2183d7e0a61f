"""The one place that decides whether a lookup or a connection goes out, and that notes what does not."""

import errno
import socket
import threading
from dataclasses import dataclass
from ipaddress import ip_network

from pytest_termbench.workspace.network import names
from pytest_termbench.workspace.network.outside import Outside, ProxyRefusedError, authority
from pytest_termbench.workspace.network.policy import Address, Host, Rules
from pytest_termbench.workspace.spec import NetworkPolicy
from pytest_termbench.workspace.supervisor.wire import GATEWAY_ADDRESSES

MAX_BLOCKED = 100
_LONGEST_DESTINATION = 300
_PROTECTED = "it leads to the host or its containers, which only --bench-allow-host can allow"
_OURS = ip_network(GATEWAY_ADDRESSES)
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


@dataclass(frozen=True)
class Destination:
    host: Host
    protected: Address | None = None
    """Its real address, if that is one which only the user may allow."""


class Checkpoint:
    def __init__(self, policy: NetworkPolicy, outside: Outside) -> None:
        self.rules = Rules(policy)
        self._outside = outside
        self._made_up = names.MadeUpAddresses()
        self._lock = threading.Lock()
        self._blocked: dict[str, None] = {}
        self._unlisted = 0

    def allows(self, destination: Destination) -> bool:
        rules, host, protected = self.rules, destination.host, destination.protected
        return not rules.refusal(host) and (not protected or rules.user_named(host, protected))

    def answer(self, message: bytes) -> bytes:
        """Return the answer to a DNS message, or nothing if it is no question."""
        if not (question := names.Question.read(message)):
            return b""
        name = question.name
        if not question.is_for_a_host:
            return question.answer(names.NO_SUCH_NAME)
        if refusal := self.rules.refusal(name) or ("not a host name" if "\\" in name else None):
            self._note(name, refusal)
            return question.answer(names.NO_SUCH_NAME)
        try:
            if not self._outside.proxy_for(name):
                self._outside.look_up(name)
        except socket.gaierror as error:
            return question.answer(names.TRY_AGAIN if error.errno == socket.EAI_AGAIN else names.NO_SUCH_NAME)
        address = self._made_up.address(name)
        return question.answer(names.FOUND if address else names.TRY_AGAIN, address)

    def connect(self, address: Address, port: int) -> tuple[socket.socket, Destination] | None:
        """Connect to what `address` stands for. Return None if that is refused, here or by the other end."""
        host = self._made_up.host(address)
        if refusal := self.rules.refusal(host):
            self._note(authority(host, port), refusal)
            return None
        if not isinstance(host, str) and host in _OURS:
            return None
        try:
            return self._connect(host, port)
        except ProxyRefusedError as error:
            self._note(authority(host, port), str(error))
        except OSError as error:
            if error.errno in _EXHAUSTED:
                raise
        return None

    def note_other(self, protocol: str, address: Address, port: int) -> None:
        """Note a packet that is neither TCP nor DNS."""
        host = self._made_up.host(address)
        where = authority(host, port) if port else str(host)
        self._note(f"{where} ({protocol})", self.rules.refusal(host) or "only TCP is carried")

    def note_ended(self, destination: Destination, port: int) -> None:
        self._note(authority(destination.host, port), "its connection was ended when the policy changed")

    def take_blocked(self) -> list[str]:
        with self._lock:
            lines, more = list(self._blocked), self._unlisted
            self._blocked, self._unlisted = {}, 0
        return [*lines, f"and {more} more refusals"] if more else lines

    def _connect(self, host: Host, port: int) -> tuple[socket.socket, Destination] | None:
        # Only these addresses are used, so a name cannot lead elsewhere once they are checked.
        addresses = self._addresses(host) if isinstance(host, str) else [host]
        found = {each: Destination(host, each if self._outside.is_protected(each) else None) for each in addresses}
        allowed = {address: destination for address, destination in found.items() if self.allows(destination)}
        proxy = self._outside.proxy_for(host)
        if proxy and not any(destination.protected for destination in found.values()):
            return self._outside.connect_through(proxy, host, port), Destination(host)
        if not allowed:
            self._note(authority(host, port), self.rules.refusal(host) or _PROTECTED)
        for address, destination in allowed.items():
            try:
                return self._outside.connect(address, port), destination
            except OSError as error:
                if error.errno in _EXHAUSTED:
                    raise
        return None

    def _addresses(self, name: str) -> list[Address]:
        try:
            return self._outside.look_up(name)
        except socket.gaierror:
            if self._outside.proxy_for(name):
                return []  # Often only the proxy can look outside names up.
            raise

    def _note(self, destination: str, reason: str) -> None:
        line = f"{destination[:_LONGEST_DESTINATION]}: {reason}"
        with self._lock:
            if line in self._blocked or len(self._blocked) < MAX_BLOCKED:
                self._blocked[line] = None
            else:
                self._unlisted += 1
