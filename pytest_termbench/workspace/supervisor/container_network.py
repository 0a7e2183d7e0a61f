"""A container's network: none, or the machine's own without the ports on which the machine's services listen."""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct

from .container_calls import NEW_NETWORK, call, write
from .kernel_files import read

_SET_FLAGS, _UP = 0x8914, 0x1
_LISTENING, _ACCEPTING = b"0A", b"00010000"
_NAME_SERVICE = 53
_BPF = {"x86_64": 321, "aarch64": 280}
_LOAD, _ATTACH, _ON_ADDRESS, _BESIDE_OTHERS = 5, 8, 18, 2
_ON_CONNECT = {socket.AF_INET: 10, socket.AF_INET6: 11}


def leave() -> None:
    call("unshare", NEW_NETWORK)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def verify_none() -> None:
    """Raise unless the kernel shows no route and no address but those of loopback."""
    routed = [row[0] for row in _rows("route")[1:]] + [row[-1] for row in _rows("if_inet6") + _rows("ipv6_route")]
    if not _rows("dev"):
        raise OSError("/proc/net cannot be read, so nothing shows that it has no network")
    if others := set(routed) - {b"lo"}:
        raise OSError(f"it was to have no network, but has {b', '.join(sorted(others)).decode()}")


def open_ports_from(first: int) -> None:
    """Let any user bind ports from this one up, and ping, as engines do."""
    write("/proc/sys/net/ipv4/ip_unprivileged_port_start", first)
    write("/proc/sys/net/ipv4/ping_group_range", "0 2147483647")


def share(group: str | None) -> list[str]:
    """Keep the control group's processes from the machine's own ports, and try each. Return notes for the user."""
    listening = (row[1] for row in _rows("tcp") + _rows("tcp6") if row[3] == _LISTENING)
    ports = sorted({int(address.partition(b":")[2], 16) for address in listening} - {_NAME_SERVICE})
    words = read("/proc/net/fib_trie").decode().split()
    addresses = sorted({words[at - 3] for at, word in enumerate(words) if word == "LOCAL" and words[at - 2] == "/32"})
    try:
        if ports and group:
            for family in _ON_CONNECT:
                _attach(_refusing(ports, addresses if family == socket.AF_INET else None), family, group)
        if reached := [port for port in ports if any(_answers(each, port) for each in ("::1", *addresses))]:
            raise OSError(f"port {reached[0]} still answers")
    except OSError as error:
        raise OSError(f"with a network, it cannot be kept from the sandbox's own services: {error}") from None
    names = sorted({row[7] for row in _rows("unix") if len(row) > 7 and row[3] == _ACCEPTING and row[7][:1] == b"@"})
    shown = b", ".join(names).decode(errors="replace")
    return [f"a workspace with a network can reach these sockets of the sandbox's own: {shown}"] if names else []


def _rows(name: str) -> list[list[bytes]]:
    return [line.split() for line in read(f"/proc/net/{name}").splitlines()]


def _answers(address: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as client:
            client.settimeout(1)
            return client.connect_ex((address.encode(), port)) == 0
    except OSError:
        return False  # The kernel may have no IPv6.


def _refusing(ports: list[int], addresses: list[str] | None) -> bytes:
    """Return an eBPF program that refuses these ports: at loopback and these IPv4 addresses, or with None, anywhere."""
    load, move, swap, shift, jump_if_equal, leave_program = 0x61, 0xB7, 0xDC, 0x74, 0x16, 0x95
    address_field, port_field = 4, 24
    allow, refuse = ([(move, 0, 0, verdict), (leave_program, 0, 0, 0)] for verdict in (1, 0))

    def go_on_if_among(values: list[int], otherwise: list[tuple[int, int, int, int]]) -> list[tuple[int, ...]]:
        tests = [(jump_if_equal, 2, len(values) - at - 1 + len(otherwise), it) for at, it in enumerate(values)]
        return [*tests, *otherwise]

    steps = [(load, 0x12, port_field, 0), *go_on_if_among([socket.htons(port) for port in ports], allow)]
    if addresses is not None:
        own = [int.from_bytes(socket.inet_aton(address), "big") for address in ("0.0.0.0", *addresses)]
        loopback = [(shift, 2, 0, 24), (jump_if_equal, 2, len(allow), 127), *allow]
        steps += [(load, 0x12, address_field, 0), (swap, 2, 0, 32), *go_on_if_among(own, loopback)]
    return b"".join(struct.pack("BBhI", *step) for step in (*steps, *refuse))


def _attach(program: bytes, family: socket.AddressFamily, group: str) -> None:
    def bpf(command: int, attributes: bytes) -> int:
        return call("syscall", _BPF[os.uname().machine], command, attributes, len(attributes), subject="bpf")

    code, licence = ctypes.create_string_buffer(program), ctypes.create_string_buffer(b"MIT")
    places = map(ctypes.addressof, (code, licence))
    loaded = bpf(_LOAD, struct.pack("IIQQ44xI", _ON_ADDRESS, len(program) // 8, *places, _ON_CONNECT[family]))
    bpf(_ATTACH, struct.pack("IIII", os.open(group, os.O_RDONLY), loaded, _ON_CONNECT[family], _BESIDE_OTHERS))
