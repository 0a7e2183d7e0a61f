"""The network beyond a workspace, as this process reaches it."""

import base64
import errno
import socket
import urllib.request
from collections.abc import Callable
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.network.policy import Address, Host

_CONNECT_SECONDS = 15.0
_LONGEST_PROXY_ANSWER = 16384
_NOT_HERE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EINVAL)
# "This network", and the metadata services of clouds that do not keep theirs at a link-local address.
_OF_THE_MACHINE = [ip_network(each) for each in ("0.0.0.0/8", "100.100.100.200", "168.63.129.16", "fd00:ec2::/32")]
_NAT64 = ip_network("64:ff9b::/96")


def is_special(address: Address) -> bool:
    """Return True for an address that leads to the machine which uses it, or to its link, whichever that is."""
    kinds = (address.is_loopback, address.is_link_local, address.is_unspecified, address.is_multicast)
    return any(kinds) or any(address in each for each in _OF_THE_MACHINE)


def _unwrapped(address: Address) -> Address:
    """Return the IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return ip_address(address.packed[-4:])
    return address


def _is_own(address: Address) -> bool:
    """Return True if a socket can have `address` as its own. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as trial:
            trial.bind((str(address), 0))
            trial.connect(trial.getsockname())  # Some machines let any address be bound.
    except OSError as error:
        if error.errno in _NOT_HERE:
            return False
        raise
    return True


def authority(host: Host, port: int) -> str:
    return f"[{host}]:{port}" if isinstance(host, IPv6Address) else f"{host}:{port}"


class Outside:
    """`belongs_to_engine` says whether an address is the engine's, or one of its containers'."""

    def __init__(self, belongs_to_engine: Callable[[Address], bool]) -> None:
        self._belongs_to_engine = belongs_to_engine

    def look_up(self, name: str) -> list[Address]:
        """Return a name's addresses, IPv4 first, or raise `socket.gaierror`."""
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
        return sorted(dict.fromkeys(ip_address(each[4][0]) for each in found), key=lambda address: address.version)

    def connect(self, host: Host, port: int) -> socket.socket:
        return socket.create_connection((str(host), port), _CONNECT_SECONDS)

    def is_protected(self, address: Address) -> bool:
        """Return True for an address that only the user may allow."""
        address = _unwrapped(address)
        return is_special(address) or _is_own(address) or self._belongs_to_engine(address)

    def proxy_for(self, host: Host) -> SplitResult | None:
        """Return the proxy of HTTPS_PROXY, unless NO_PROXY has `host`."""
        proxies = urllib.request.getproxies_environment()
        if not (url := proxies.get("https")) or urllib.request.proxy_bypass_environment(str(host), proxies):  # type: ignore[attr-defined]
            return None
        try:
            proxy = urlsplit(url if "://" in url else f"http://{url}")
            if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
                return proxy
        except ValueError:
            pass
        raise AttemptError(
            Stop.WORKSPACE_FAILED, "HTTPS_PROXY is not an http:// URL, the only kind that a gateway can use"
        )

    def connect_through(self, proxy: SplitResult, host: Host, port: int) -> socket.socket:
        """Open a tunnel with CONNECT. http.client's would swallow the first words of a server that speaks first."""
        target = authority(host, port)
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
        try:
            link = self.connect(str(proxy.hostname), proxy.port or 80)
        except OSError as error:
            raise AttemptError(Stop.WORKSPACE_FAILED, f"cannot reach the proxy of HTTPS_PROXY: {error}") from None
        try:
            link.sendall("\r\n".join([*lines, "", ""]).encode())
            _await_tunnel(link)
        except BaseException:
            link.close()
            raise
        return link


class ProxyRefusedError(OSError):
    pass


def _await_tunnel(link: socket.socket) -> None:
    head = b""
    while not head.endswith((b"\r\n\r\n", b"\n\n")) and len(head) < _LONGEST_PROXY_ANSWER and (byte := link.recv(1)):
        head += byte
    status = head.partition(b" ")[2][:3]
    if status == b"407":
        raise AttemptError(Stop.WORKSPACE_FAILED, "the proxy of HTTPS_PROXY wants another login (407)")
    if not status.startswith(b"2"):
        raise ProxyRefusedError(f"the host's proxy answered {int(status) if status.isdigit() else 'nothing'}")
