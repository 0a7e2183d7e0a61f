"""Passing the supervisor's streams on from outside its container, no faster than the host takes them."""

from __future__ import annotations

import os
import select
import time

from .container_wire import DATA, ORDER, SAMPLE, SAMPLE_MARK, TAKEN, WINDOW
from .kernel_files import read
from .memory import FULL
from .wire import PIECE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .container_limits import ControlGroups

_TICK = 1.0
_OOM_SECONDS = 10.0
_NEVER = float("-inf")


def read_plan() -> bytes:
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := os.read(0, size - len(data))):
                raise EOFError("no plan came")
            data += more
        return data

    return exactly(ORDER.unpack(exactly(ORDER.size))[1])


class Streams:
    def __init__(self, pid: int, requests: int, replies: int, remarks: int, groups: ControlGroups) -> None:
        self._pid, self._requests, self._replies, self._remarks = pid, requests, replies, remarks
        self._groups = groups
        self._orders, self._input = bytearray(), bytearray()
        self._room = WINDOW
        self._kills, self._killed_at = 0, _NEVER
        os.set_blocking(requests, False)

    def serve(self) -> int:
        """Return the supervisor's exit status once all its output is passed on, or 0 at the end of our input."""
        remarks = [self._remarks]
        while True:
            readers = [0, *remarks, *([self._replies] if self._room > 0 else [])]
            readable, writable, _ = select.select(readers, [self._requests] if self._input else [], [], _TICK)
            if (kills := self._groups.kills()) != self._kills:
                self._kills, self._killed_at = kills, time.monotonic()
            if 0 in readable and not self._take_orders():
                return 0
            if writable:
                self._pass_input()
            if self._remarks in readable and not _copy(self._remarks, 2, PIECE):
                remarks = []
            if self._replies in readable:
                if not (size := _copy(self._replies, 1, self._room)):
                    return self._exit_status()
                self._room -= size
                self._killed_at = _NEVER  # It has spoken since, so that ended only a command.

    def _take_orders(self) -> bool:
        self._orders += (data := os.read(0, PIECE))
        while len(self._orders) >= ORDER.size:
            kind, number = ORDER.unpack_from(self._orders)
            end = ORDER.size + (number if kind == DATA else 0)
            if len(self._orders) < end:
                break
            if kind == DATA:
                self._input += self._orders[ORDER.size : end]
            elif kind == TAKEN:
                self._room += number
            elif kind == SAMPLE:
                fields = read(f"/proc/{self._pid}/stat").rpartition(b")")[2].split()
                _write(2, SAMPLE_MARK + fields[0] + b" " + fields[9] + b"\n")
            else:
                raise ValueError("the link has damaged an order")
            del self._orders[:end]
        return bool(data)

    def _pass_input(self) -> None:
        try:
            del self._input[: os.write(self._requests, self._input[: PIECE // 16])]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._input.clear()

    def _exit_status(self) -> int:
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        while _copy(self._remarks, 2, PIECE):
            pass
        just_killed = self._groups.kills() != self._kills or time.monotonic() - self._killed_at < _OOM_SECONDS
        if just_killed and not self._groups.memory.host_has_killed():
            _write(2, f"{FULL}\n".encode())
        return code if code >= 0 else 128 - code


def _copy(source: int, target: int, most: int) -> int:
    _write(target, data := os.read(source, most))
    return len(data)


def _write(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]
