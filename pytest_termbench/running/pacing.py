"""How fast jobs start attempts. Time limits are by the clock, so a crowd on the processors would run into them."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

_QUICK_START = 0.5
"""A start that takes longer is waiting for something, and no longer holds up the next."""
_LONGEST_HOLD = 5.0
"""For one start on crowded processors, as the crowd may be another program's."""
_POLL = 0.02
_LOAD = Path("/proc/loadavg")


def runnable_tasks() -> int:
    """Return how many threads on this machine want a processor now, or 0 where the system does not say."""
    try:
        return int(_LOAD.read_text().split()[3].partition("/")[0])
    except OSError:
        return 0


def is_overloaded() -> bool:
    """Return True if, over the last minute, a command got less than a quarter of a processor."""
    return hasattr(os, "getloadavg") and os.getloadavg()[0] > 4 * (os.cpu_count() or 1)


class Pacer:
    """Lets a few attempts start at a time, and holds the next back while those at work fill the processors.

    `working` counts this process's attempts that are not waiting for a model. `processes` share the machine.
    """

    def __init__(
        self, working: Callable[[], int], processes: int = 1, runnable: Callable[[], int] = runnable_tasks
    ) -> None:
        self._working, self._runnable = working, runnable
        self._crowd = 2 * (os.cpu_count() or 1)
        self._share = max(self._crowd // processes, 2)
        self._starting: dict[int, float] = {}
        """By thread, when it began."""
        self._changed = threading.Condition()
        self._cancelled = False

    def wait_for_turn(self) -> None:
        """Return when an attempt may start. One thread calls this at a time."""
        with self._changed:
            while not self._cancelled and (delay := self._until_a_place_is_free()) > 0:
                self._changed.wait(delay)
            deadline = time.monotonic() + _LONGEST_HOLD
            while not self._cancelled and self._is_crowded() and time.monotonic() < deadline:
                self._changed.wait(_POLL)

    def note_start(self) -> None:
        with self._changed:
            self._starting[threading.get_ident()] = time.monotonic()

    def note_started(self) -> None:
        """Note that this thread's workspace is seeded, or never will be."""
        with self._changed:
            self._starting.pop(threading.get_ident(), None)
            self._changed.notify()

    def cancel(self) -> None:
        """Hold nothing back from now on."""
        with self._changed:
            self._cancelled = True
            self._changed.notify()

    def _until_a_place_is_free(self) -> float:
        starts = sorted(self._starting.values())
        return starts[-self._share] + _QUICK_START - time.monotonic() if len(starts) >= self._share else 0.0

    def _is_crowded(self) -> bool:
        return self._working() >= self._share and self._runnable() > self._crowd
