"""What a container's control group says about processes that were killed for memory."""

from __future__ import annotations

import os

from .kernel_files import counter, read

HOST_RAN_OUT = "the host ran out of memory and killed a process"
FULL, NOT_FULL = "its memory is full", "its memory is no longer full"
_STATUS_IF_HOST_RAN_OUT = 71
_NEARLY = 0.9


class ControlGroup:
    """Knows nothing unless `folder` shows the workspace's own limit, in version 1 or 2 of control groups."""

    def __init__(self, limit: int | None, folder: str = "/sys/fs/cgroup") -> None:
        self._folder, self._limit = folder, limit or 0
        self._version_2 = os.path.exists(f"{folder}/memory.max")
        shown = self._number("memory.max" if self._version_2 else "memory/memory.limit_in_bytes")
        self._is_ours = self._limit * _NEARLY < shown <= self._limit
        self._full: bool | None = None  # So the first kill that is outlived is always noted.

    def host_has_killed(self) -> bool:
        """Return True if a process was killed for memory although the workspace never reached its limit."""
        if not self._kills():
            return False
        if self._version_2:
            return not counter(f"{self._folder}/memory.events", b"oom")
        return self._number("memory/memory.max_usage_in_bytes") < self._limit * _NEARLY

    def check(self) -> None:
        """End the workspace if the host has spoilt its work. Say if its own memory is full, as Podman does not."""
        if not self._kills():
            return
        if self.host_has_killed():
            os.write(2, f"{HOST_RAN_OUT}\n".encode())
            os._exit(_STATUS_IF_HOST_RAN_OUT)
        used = self._number("memory.current" if self._version_2 else "memory/memory.usage_in_bytes")
        if (full := used > self._limit * _NEARLY) != self._full:
            self._full = full
            os.write(2, f"{FULL if full else NOT_FULL}\n".encode())

    def _kills(self) -> int:
        name = "memory.events" if self._version_2 else "memory/memory.oom_control"
        return counter(f"{self._folder}/{name}", b"oom_kill") if self._is_ours else 0

    def _number(self, name: str) -> int:
        text = read(f"{self._folder}/{name}").strip()
        return int(text) if text.isdigit() else 0


def open_counters(folder: str = "/sys/fs/cgroup") -> list[int]:
    """Open the files from which a process in another container can tell whether this one was killed for memory."""
    version_1 = [f"memory/memory.{name}" for name in ("oom_control", "max_usage_in_bytes", "limit_in_bytes")]
    for names in (["memory.events"], version_1):
        if all(os.access(f"{folder}/{name}", os.R_OK) for name in names):
            return [os.open(f"{folder}/{name}", os.O_RDONLY) for name in names]
    return []


def kills_in(counters: list[int]) -> int:
    return _counts(counters).get(b"oom_kill", 0)


def last_word(counters: list[int], earlier_kills: int) -> str:
    """Return a line for a container that has just ended, if it has had a kill. It had `earlier_kills` a moment ago."""
    counts = _counts(counters)
    if not (kills := counts.get(b"oom_kill")):
        return ""
    if kills == earlier_kills:
        return f"{NOT_FULL}\n"
    if sizes := [int(os.pread(fd, 64, 0)) for fd in counters[1:]]:
        return f"{FULL if sizes[0] >= sizes[1] * _NEARLY else HOST_RAN_OUT}\n"
    return f"{FULL if counts.get(b'oom') else HOST_RAN_OUT}\n"


def _counts(counters: list[int]) -> dict[bytes, int]:
    words = os.pread(counters[0], 4096, 0).split() if counters else []
    return dict(zip(words[::2], map(int, words[1::2]), strict=False))
