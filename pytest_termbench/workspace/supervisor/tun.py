"""Network devices: a TUN device that gets every packet with no closer route, and removing all others."""

from __future__ import annotations

import _socket
import fcntl
import os
import struct

LARGEST_PACKET = 65_000
_NAME = b"termbench0"
_TUNSETIFF, _TUN_WITHOUT_PREFIX = 0x400454CA, 0x1001
_NEW_LINK, _DELETE_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 17, 20, 24
_GET_FLAGS = 0x8913
_REQUEST_WITH_ANSWER, _CREATE = 0x5, 0x400
_UP, _MTU, _QUEUE_LENGTH = 1, 4, 13
_LOCAL, _NO_DUPLICATE_CHECK = 2, 2
_DESTINATION, _DEVICE, _MAIN_TABLE, _BOOT, _UNICAST = 1, 4, 254, 3, 1


def family(address: bytes) -> int:
    return _socket.AF_INET if len(address) == 4 else _socket.AF_INET6


def create() -> int:
    """Return the descriptor of a new device that is up. The device and its routes go when that is closed."""
    fd = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(fd, _TUNSETIFF, struct.pack("16sH22x", _NAME, _TUN_WITHOUT_PREFIX))
    link = struct.pack("4xiII", _socket.if_nametoindex(_NAME.decode()), _UP, _UP)
    _ask(_NEW_LINK, 0, link, {_MTU: struct.pack("I", LARGEST_PACKET), _QUEUE_LENGTH: struct.pack("I", 4096)})
    return fd


def take_traffic(own: bytes) -> None:
    """Give the device this address, and a route to each half of all addresses, which wins over a default route."""
    index = _socket.if_nametoindex(_NAME.decode())
    _ask(
        _NEW_ADDRESS,
        _CREATE,
        struct.pack("BBBxI", family(own), 8 * len(own), _NO_DUPLICATE_CHECK, index),
        {_LOCAL: own},
    )
    route = struct.pack("BB2xBBxB4x", family(own), 1, _MAIN_TABLE, _BOOT, _UNICAST)
    for half in (b"\0", b"\x80"):
        _ask(_NEW_ROUTE, _CREATE, route, {_DESTINATION: half.ljust(len(own), b"\0"), _DEVICE: struct.pack("I", index)})


def other_devices() -> dict[str, int]:
    """Return the index of each device that is up, but for loopback and our own."""
    asker = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        return {
            name: index
            for index, name in _socket.if_nameindex()
            if name not in ("lo", _NAME.decode())
            and struct.unpack("16xH22x", fcntl.ioctl(asker, _GET_FLAGS, struct.pack("16s24x", name.encode())))[0] & _UP
        }
    finally:
        asker.close()


def remove_other_devices() -> None:
    """Leave only loopback. A device that cannot be removed is set down."""
    for index in other_devices().values():
        try:
            _ask(_DELETE_LINK, 0, struct.pack("4xi8x", index), {})
        except OSError:
            _ask(_NEW_LINK, 0, struct.pack("4xiII", index, 0, _UP), {})


def _ask(kind: int, flags: int, body: bytes, attributes: dict[int, bytes]) -> None:
    body += b"".join(struct.pack("HH", 4 + len(value), key) + value for key, value in attributes.items())
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _socket.NETLINK_ROUTE)
    try:
        kernel.send(struct.pack("IHH8x", 16 + len(body), kind, _REQUEST_WITH_ANSWER | flags) + body)
        if error := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(error, os.strerror(error))
    finally:
        kernel.close()
