"""Listing files and processes with no tool of the image."""

from __future__ import annotations

import os

from . import processes
from .kernel_files import read
from .snapshot import kind_of
from .wire import MAX_ENTRIES, MAX_NAME_BYTES

_LONGEST_COMMAND = 4096


def _has_in_order(rest: str, middle: list[str], last: str) -> bool:
    for piece in middle:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(last)


def _names(folder: str, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    try:
        names = os.listdir(folder or "/")
    except OSError:
        return []
    first, *middle, last = pattern.split("*")
    return [name for name in names if name.startswith(first) and _has_in_order(name[len(first) :], middle, last)]


def survey(patterns: list[str]) -> list[tuple[object, ...]]:
    """Stamp what matches. Each pattern has its share of the bounds, so a flood under one hides nothing elsewhere."""
    found: dict[str, tuple[object, ...]] = {}
    used = 0
    # Each part of the last pattern with the paths that it led to. The next pattern mostly begins in the same way.
    walked: list[tuple[str, list[str]]] = []
    for index, pattern in enumerate(patterns):
        paths = [""]
        for depth, part in enumerate(filter(None, pattern.split("/"))):
            if depth == len(walked) or walked[depth][0] != part:
                every = (f"{path}/{name}" for path in paths for name in _names(path, part))
                walked[depth:] = [(part, [path for _, path in zip(range(MAX_ENTRIES), every, strict=False)])]
            if not (paths := walked[depth][1]):
                break
        reserved = len(patterns) - index - 1
        room = MAX_NAME_BYTES - min(reserved * 8192, MAX_NAME_BYTES // 2)
        most = MAX_ENTRIES - min(reserved * 64, MAX_ENTRIES // 2)
        for path in paths:
            if used > room or len(found) >= most:
                break
            try:
                status = os.lstat(path)
            except OSError:
                continue
            found[path] = (path, kind_of(status), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            used += len(path)
    return list(found.values())


def running(leave_out: int) -> list[tuple[int, int, str, bool]]:
    alive = {pid: process for pid, process in processes.scan().items() if not process.dead and pid != leave_out}
    if not alive:
        # The kernel takes 10 ms to list even an empty table of sockets.
        return []
    network, unix = processes.listening_sockets()
    return [(pid, each.parent, _command(pid), processes.holds(pid, network | unix)) for pid, each in alive.items()]


def _command(pid: int) -> str:
    line = read(f"/proc/{pid}/cmdline")[:_LONGEST_COMMAND]
    return os.fsdecode(line.rstrip(b"\0").replace(b"\0", b" "))
