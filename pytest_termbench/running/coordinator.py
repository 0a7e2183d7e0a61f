"""What attempts ask of the run as a whole, and the object that answers them.

Under xdist that object is in the controller, and `plugin/xdist.py` carries each call to it.
"""

from __future__ import annotations

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import JsonValue

from pytest_termbench.running.audit import AuditRow
from pytest_termbench.running.caps import CapTracker
from pytest_termbench.running.config import RunConfig
from pytest_termbench.support.text import printable
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.base import Value
from pytest_termbench.values.errors import AttemptError, TermbenchError
from pytest_termbench.values.manifest import Manifest
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Key

if TYPE_CHECKING:
    from pytest_termbench.running.results import Results

_SECONDS_BEFORE_REPEATING = 60.0
"""Hundreds of attempts may have the same to say."""


class RunPlan(Value):
    """What collection found. Under xdist the controller collects nothing itself."""

    manifest: Manifest | None = None
    """None where no run is stored: in an audit, or with no scenario."""
    keys: dict[str, Key] = {}
    """By node id, so that a crashed worker's attempt can be recorded."""
    mended: frozenset[str] = frozenset()
    """The nodes that a resumed run could not collect, and whose scenarios have now joined it."""
    unaudited: int = 0
    """The number of Python scenarios that an audit leaves out."""


class Admission(Value):
    """Whether an attempt may start."""

    answer: Literal["run", "has_result", "not_needed", "stopped"]
    reason: str = ""


class RunCoordinator(ABC):
    """Every method is safe to call from any thread. An agent sees only those of `Coordinator`."""

    def __init__(self) -> None:
        self.requests = 0
        """The number of this process's model requests that are under way, or wait for their turn."""
        self._refuses_requests = False
        self._counting = threading.Lock()

    @abstractmethod
    def begin(self, plan: RunPlan) -> str | None:
        """Open the run's folder. Return the reason if the run cannot begin."""

    @abstractmethod
    def facts(self, variant: str) -> dict[str, JsonValue]:
        """Return what the check of this variant's agent found."""

    @abstractmethod
    def admit(self, key: Key) -> Admission:
        """Say whether to make this attempt. For one of a round that the gate may not need, wait until that is known."""

    @abstractmethod
    def acquire_slot(self) -> str | None:
        """Wait for leave to send a request. Return the reason if the run has stopped."""

    @abstractmethod
    def release_slot(self) -> None: ...

    @abstractmethod
    def spend(self, usage: Usage) -> None: ...

    @abstractmethod
    def say(self, line: str) -> None: ...

    @abstractmethod
    def log(self, key: Key, text: str) -> None: ...

    @abstractmethod
    def add_result(self, record: Record, transcript: Transcript) -> None: ...

    @abstractmethod
    def add_audit_row(self, row: AuditRow) -> None: ...

    @abstractmethod
    def stop(self, reason: str) -> None:
        """Let no further attempt or request start."""

    def refuse_requests(self) -> None:
        """Let this process send no more, as its attempts are given up."""
        self._refuses_requests = True

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        with ExitStack() as held:
            self._count_requests(1)
            held.callback(self._count_requests, -1)
            if not (reason := self.acquire_slot()):
                held.callback(self.release_slot)
            if reason or self._refuses_requests:
                raise AttemptError(Stop.RUN_STOPPED, f"the run has stopped: {reason or 'it was interrupted'}")
            yield

    def _count_requests(self, change: int) -> None:
        with self._counting:
            self.requests += change


class LocalCoordinator(RunCoordinator):
    """Holds the run's caps and results. `show` prints a line of progress, and `here` is where `reports/` goes."""

    def __init__(self, run_config: RunConfig, here: Path, show: Callable[[str], None]) -> None:
        super().__init__()
        self.caps = CapTracker(run_config.settings.caps)
        self.plan = RunPlan.model_construct()
        self.results: Results | None = None
        self.audit_rows: list[AuditRow] = []
        self.failures: list[str] = []
        """What could not be stored."""
        self.unneeded = 0
        """The number of attempts in rounds that the gate did not ask for."""
        self._run_config, self._here, self._show = run_config, here, show
        self._secrets = run_config.secrets()
        self._said: dict[str, float] = {}
        self._admitted: set[Key] = set()
        self.changed = threading.Condition()
        """Held while the run's state changes, and notified when a round is decided."""
        self._workers = 0
        self._waiting: list[int] = []
        self._no_more_rounds = self._closed = False

    def begin(self, plan: RunPlan) -> str | None:
        from pytest_termbench.running.results import Results  # Workers need none of the reporting that it imports.

        self.plan = plan
        if plan.manifest is None:
            return None
        try:
            self.results = Results(self._run_config, plan.manifest, plan.mended, self._here)
        except TermbenchError as error:
            self.stop(str(error))
            return str(error)
        for record in self.results.run.records.values():
            if record.usage.tokens is not None:
                self.caps.spend(record.usage.model_copy(update={"cost_usd": record.usage.cost_usd or 0}))
        return None

    def facts(self, variant: str) -> dict[str, JsonValue]:
        return self.plan.manifest.agents.get(variant, {}) if self.plan.manifest else {}

    def admit(self, key: Key) -> Admission:
        with self.changed:
            if not self.await_round(key):
                self.unneeded += 1
                return Admission(answer="not_needed")
            if self.results is not None and (key in self._admitted or self.results.has_score(key)):
                return Admission(answer="has_result")
            if reason := self.caps.refusal():
                return Admission(answer="stopped", reason=reason)
            self._admitted.add(key)
            return Admission(answer="run")

    def await_round(self, key: Key) -> bool:
        """Return True once the attempt's round is planned, and False if it never will be."""
        with self.changed:
            return self.results is None or self._await_round(self.results, self.results.round_of(key))

    def acquire_slot(self) -> str | None:
        return self.caps.acquire()

    def release_slot(self) -> None:
        self.caps.release()

    def spend(self, usage: Usage) -> None:
        self.caps.spend(usage)

    def say(self, line: str) -> None:
        with self.changed:
            if is_new := time.monotonic() - self._said.get(line, -math.inf) >= _SECONDS_BEFORE_REPEATING:
                self._said[line] = time.monotonic()
        if is_new:
            self._show(self._cleaned(line))

    def log(self, key: Key, text: str) -> None:
        self._write(lambda results: results.journal.log(key, self._cleaned(text)))

    def add_result(self, record: Record, transcript: Transcript) -> None:
        self._write(lambda results: results.add(record, transcript))

    def add_crash(self, key: Key, message: str) -> None:
        self._write(lambda results: results.add_crash(key, message))

    def add_problem(self, problem: str) -> None:
        self._write(lambda results: results.add_problem(problem))

    def add_audit_row(self, row: AuditRow) -> None:
        self.audit_rows.append(row)

    def stop(self, reason: str) -> None:
        self.caps.stop(self._cleaned(reason))

    def fail(self, problem: str) -> None:
        """Stop the run for a fault of the controller's own, which must not leave it green."""
        self.failures.append(problem)
        self.stop(problem)

    def count_workers(self, change: int) -> None:
        """Note that workers have come or gone. A round is over when all that there are wait for the next."""
        with self.changed:
            self._workers += change
            self.changed.notify_all()

    def close(self) -> None:
        """Take no more results, as the run is about to be summed up."""
        with self.changed:
            self._no_more_rounds = self._closed = True
            self.changed.notify_all()

    def _await_round(self, results: Results, number: int) -> bool:
        """Wait for the other workers. The last to arrive decides."""
        self._waiting.append(number)
        try:
            while number > (rounds := results.rounds) and not self._no_more_rounds:
                if sum(wanted > rounds for wanted in self._waiting) < self._workers:
                    self.changed.wait()
                    continue
                if results.needs_another_round():
                    self._write(lambda results: results.add_round())
                self._no_more_rounds = results.rounds == rounds
                self.changed.notify_all()
        finally:
            self._waiting.remove(number)
        return number <= results.rounds

    def _write(self, write: Callable[[Results], None]) -> None:
        with self.changed:
            try:
                if self.results is not None and not self._closed:
                    write(self.results)
            except TermbenchError as error:
                self.fail(str(error))

    def _cleaned(self, text: str) -> str:
        return printable(self._secrets.hide(text))
