"""The system calls with which a container is made."""

from __future__ import annotations

import ctypes
import os

NEW_MOUNTS, NEW_GROUPS, NEW_NAMES, NEW_IPC = 0x20000, 0x2000000, 0x4000000, 0x8000000
NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
READ_ONLY, NO_SET_ID, NO_DEVICES, NO_PROGRAMS = 0x1, 0x2, 0x4, 0x8
REMOUNT, BIND, MOVE, RECURSIVE, PRIVATE = 0x20, 0x1000, 0x2000, 0x4000, 0x40000
STAGE = "/.termbench/stage"
"""A private mount here holds what the container's mounts are made from."""

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes, subject: str = "") -> int:
    words = (ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name} {subject}".strip() + f": {os.strerror(ctypes.get_errno())}")
    return result


def mount(source: str, target: str, kind: str = "", flags: int = NO_SET_ID | NO_DEVICES, options: str = "") -> None:
    call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode(), subject=target)


def make_read_only(path: str) -> None:
    mount("", path, flags=BIND | REMOUNT | READ_ONLY | NO_DEVICES)


def write(path: str, text: object) -> None:
    with open(path, "w") as file:
        file.write(str(text))
