"""Time that this process was running for: a stop, as by Ctrl-Z or a frozen machine, does not count."""

import threading
import time
from collections.abc import Callable
from typing import Self

_TICK = 0.1
_LONGEST_GAP = 1.0
"""A longer gap between two ticks means that the process was not running."""


class _Ticker:
    """One thread for all stopwatches, as hundreds may be running. It ends when none is."""

    def __init__(self) -> None:
        self.stopwatches: set[Stopwatch] = set()
        self._lock = threading.Condition()
        self._thread: threading.Thread | None = None

    def add(self, stopwatch: "Stopwatch") -> None:
        with self._lock:
            self.stopwatches.add(stopwatch)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._keep_ticking, name="termbench-stopwatch", daemon=True)
                self._thread.start()

    def _keep_ticking(self) -> None:
        while True:
            with self._lock:
                self._lock.wait(_TICK)
                if not (running := list(self.stopwatches)):
                    self._thread = None
                    return
            for stopwatch in running:
                stopwatch.tick()
                stopwatch.on_tick()


_ticker = _Ticker()


class Stopwatch:
    """Counts seconds inside a `with` block. Any thread may read it, during the block or after.

    `on_tick` is called ten times a second meanwhile, and must not wait.
    """

    def __init__(self, on_tick: Callable[[], None] = lambda: None) -> None:
        self.on_tick = on_tick
        self._lock = threading.Lock()
        self._stopped = False
        self._seconds = self._paused = 0.0
        self._last = time.monotonic()

    def __enter__(self) -> Self:
        self._last = time.monotonic()
        _ticker.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.tick()
        self._stopped = True
        _ticker.stopwatches.discard(self)

    @property
    def seconds(self) -> float:
        self.tick()
        return self._seconds

    @property
    def paused(self) -> float:
        """Return the seconds that were left out."""
        self.tick()
        return self._paused

    def tick(self) -> None:
        with self._lock:
            if self._stopped:
                return
            now = time.monotonic()
            gap, self._last = now - self._last, now
            counted = gap if gap <= _LONGEST_GAP else _TICK
            self._seconds += counted
            self._paused += gap - counted
