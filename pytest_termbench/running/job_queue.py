"""The attempts that wait for a job, and how those that jobs have made ended.

There is one queue for the whole run. Under xdist any worker's job may make an attempt that another worker reports,
since a worker cannot see which items it will be sent.
"""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pytest_termbench.reporting.progress import Activity
from pytest_termbench.running.coordinator import Admission, LocalCoordinator
from pytest_termbench.values.base import Value
from pytest_termbench.values.record import Record
from pytest_termbench.values.trial import Key


class Queued(NamedTuple):
    """An attempt that a job may make before pytest reaches it. Its number is its place in the queue."""

    key: Key
    round: int
    may_fail: bool = False
    """Its failure is expected, and does not count towards `--maxfail`."""


class Ended(Value):
    """What pytest is to report of an attempt that a job has made."""

    record: Record | None = None
    error: str | None = None
    """Why the attempt has no score."""
    complaint: str | None = None
    """Why its score fails the test."""
    skipped: str | None = None
    has_evidence: bool = False
    """If not, the error is one of pytest's setup."""
    cleanup_error: str | None = None
    seconds: float = 0.0


class JobQueue(Protocol):
    """Every method is safe to call from any thread. A `process` is a name for the caller's."""

    def fill(self, attempts: list[Queued], max_failures: int) -> None:
        """Take the run's attempts. None starts ahead of pytest after `max_failures` failed tests; 0 is no limit."""

    def admit(self, number: int) -> Admission:
        """Say whether an attempt that pytest has reached is made, as the coordinator does for any other."""

    def withdraw(self, number: int) -> bool:
        """Keep an attempt from being made. Return False if it is too late."""

    def stop_running_ahead(self) -> None:
        """From now on, hand out only attempts that pytest waits for."""

    def join(self, process: str) -> None: ...

    def take(self, process: str) -> int | None:
        """Wait for an attempt to make, and return its number; or None, once the process has left."""

    def end(self, number: int, ended: Ended) -> None: ...

    def wait(self, number: int) -> Ended | None:
        """Put an attempt first in line if no job has it yet, and wait for its end. None says that it was given up."""

    def leave(self, process: str, abandon: bool) -> None:
        """Hand this process no more. With `abandon`, the attempts that it has will not end."""


class LocalJobQueue:
    def __init__(self, coordinator: LocalCoordinator) -> None:
        self._coordinator = coordinator
        # The coordinator's own, so that a job wakes when a round is added.
        self._changed: threading.Condition = coordinator.changed
        self._attempts: Sequence[Queued] = ()
        self._untaken: OrderedDict[int, None] = OrderedDict()
        self._untaken_by_round: Counter[int] = Counter()
        self._awaited: set[int] = set()
        self._admissions: dict[int, Admission] = {}
        self._in_flight: dict[int, tuple[str, float]] = {}
        """By number, the process and the start."""
        self._ended: dict[int, Ended | None] = {}
        self._processes: set[str] = set()
        self._runs_ahead = True
        self._failures = self._max_failures = self._done = 0
        self._seconds = 0.0

    def fill(self, attempts: list[Queued], max_failures: int) -> None:
        with self._changed:
            self._attempts, self._max_failures = attempts, max_failures
            self._untaken = OrderedDict.fromkeys(range(len(attempts)))
            self._untaken_by_round = Counter(each.round for each in attempts)

    def admit(self, number: int) -> Admission:
        with self._changed:
            self._coordinator.await_round(self._attempts[number].key)
            return self._admit(number)

    def withdraw(self, number: int) -> bool:
        with self._changed:
            if in_time := number in self._untaken:
                self._remove(number)
            return in_time

    def stop_running_ahead(self) -> None:
        self._runs_ahead = False

    def count_failure(self) -> None:
        """Note that a test has failed. The queue counts those of its own attempts by itself."""
        with self._changed:
            self._failures += 1
            if self._failures == self._max_failures:
                self.stop_running_ahead()

    def join(self, process: str) -> None:
        with self._changed:
            self._processes.add(process)

    def take(self, process: str) -> int | None:
        with self._changed:
            while process in self._processes:
                if (number := self._next()) is None:
                    self._changed.wait()
                    continue
                self._remove(number)
                if self._admit(number).answer == "run":
                    self._in_flight[number] = process, time.monotonic()
                    return number
            return None

    def end(self, number: int, ended: Ended) -> None:
        with self._changed:
            if self._in_flight.pop(number, None) is None:
                return
            self._ended[number] = ended
            self._done += 1
            self._seconds += ended.seconds
            if ended.error is not None or (ended.complaint is not None and not self._attempts[number].may_fail):
                self.count_failure()
            self._changed.notify_all()

    def wait(self, number: int) -> Ended | None:
        with self._changed:
            if number in self._untaken:
                self._awaited.add(number)
                self._changed.notify_all()
            self._changed.wait_for(lambda: number in self._ended)
            return self._ended.pop(number)

    def leave(self, process: str, abandon: bool) -> None:
        with self._changed:
            self._processes.discard(process)
            for number in self._held_by(process) if abandon else ():
                self.stop_running_ahead()
                del self._in_flight[number]
                self._ended[number] = None
            self._changed.notify_all()

    def lose(self, process: str) -> None:
        """Record as errors the attempts of a worker that has died."""
        with self._changed:
            self.leave(process, abandon=False)
            for number in self._held_by(process):
                message = f"the worker {process} crashed while it made this attempt"
                self._coordinator.add_crash(self._attempts[number].key, message)
                self.end(number, Ended(error=message))

    def activity(self) -> Activity:
        with self._changed:
            now = time.monotonic()
            left = sum(count for number, count in self._untaken_by_round.items() if self._is_planned(number))
            ages = [now - start for _, start in self._in_flight.values()]
            return Activity(self._done, left, ages, self._seconds / self._done if self._done else None)

    def _next(self) -> int | None:
        if self._awaited:
            return min(self._awaited)
        first = next(iter(self._untaken), None)
        return (
            first if first is not None and self._runs_ahead and self._is_planned(self._attempts[first].round) else None
        )

    def _is_planned(self, round_number: int) -> bool:
        results = self._coordinator.results
        return results is None or round_number <= results.rounds

    def _admit(self, number: int) -> Admission:
        if number not in self._admissions:
            self._admissions[number] = self._coordinator.admit(self._attempts[number].key)
        return self._admissions[number]

    def _remove(self, number: int) -> None:
        del self._untaken[number]
        self._awaited.discard(number)
        self._untaken_by_round[self._attempts[number].round] -= 1

    def _held_by(self, process: str) -> list[int]:
        return [number for number, (holder, _) in self._in_flight.items() if holder == process]
