"""What a policy allows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from pytest_termbench.workspace.spec import NetworkPolicy

Address = IPv4Address | IPv6Address
Host = str | Address
"""A name in lower case with no final dot, or an address."""

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_WIDEST_NAMING_PREFIX = 8


@runtime_checkable
class NetworkSwitch(Protocol):
    """The further methods of a workspace whose spec has a `network_policy`.

    Both raise `AttemptError` if the policy could not be kept up at some time.
    """

    def set_network(self, policy: NetworkPolicy) -> None:
        """Enforce this policy from now on, and end the connections that it does not allow."""

    def take_blocked(self) -> Sequence[str]:
        """Return a line for each destination that was refused since the last call."""


def allowed_host(entry: str) -> str:
    """Return an entry of an allow-list in its plain form, or raise `ValueError` with what is wrong."""
    host = entry.strip().lower().rstrip(".")
    if not host:
        raise ValueError("an allowed host cannot be empty")
    if re.search(r"[/:\[\]%]", host):
        return _address_or_range(entry, host)
    name = host.removeprefix("*.")
    if "*" in name:
        raise ValueError(f"{entry!r}: a wildcard is `*.` before a name, as in *.example.com")
    if name != host and _is_address(name):
        raise ValueError(f"{entry!r}: a wildcard cannot stand before an address; write a range, as in 10.0.0.0/8")
    if not all(map(_LABEL.fullmatch, name.split("."))):
        parts = "ASCII letters, digits and inner hyphens, 63 at most between dots"
        raise ValueError(f"{entry!r} is not a host name, which has only {parts}")
    return host


def _address_or_range(entry: str, host: str) -> str:
    if "%" not in host:
        if _is_address(host):
            return ip_address(host).compressed
        if _is_address(host.partition("/")[0]):
            try:
                return ip_network(host).compressed
            except ValueError as error:
                raise ValueError(f"{entry!r} is not a CIDR range: {error}") from None
    raise ValueError(f"{entry!r} is not a name, an address or a CIDR range; leave out any scheme, port, path or zone")


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


class _Entries:
    def __init__(self, entries: Iterable[str], widest: int = 0) -> None:
        plain = {allowed_host(entry) for entry in entries}
        self._names = {entry for entry in plain if not _is_address(entry.partition("/")[0])}
        self._suffixes = tuple(name[1:] for name in self._names if name.startswith("*."))
        self._ranges = [each for each in map(ip_network, plain - self._names) if each.prefixlen >= widest]

    def __contains__(self, host: Host) -> bool:
        if isinstance(host, str):
            return host in self._names or host.endswith(self._suffixes)
        return any(host in each for each in self._ranges)


class Rules:
    """A policy, ready to be asked. A name never matches an address or a range, as that would take a lookup."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self._mode = policy.mode
        self._listed = _Entries((*policy.hosts, *policy.user_hosts))
        # Who allows 0.0.0.0/0 means the internet, and has not named this machine.
        self._named = _Entries(policy.user_hosts, _WIDEST_NAMING_PREFIX)

    def refusal(self, host: Host) -> str | None:
        """Return why `host` is refused, or None if it is allowed."""
        if self._mode == "no-network":
            return "there is no network"
        return None if self._mode == "public" or host in self._listed else "not on the allow-list"

    def user_named(self, *hosts: Host) -> bool:
        return any(host in self._named for host in hosts)
