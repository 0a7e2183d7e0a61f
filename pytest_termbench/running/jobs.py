"""`--bench-jobs`: the threads of one process that make attempts ahead of pytest."""

import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from pytest_termbench.running.attempt import AttemptRun
from pytest_termbench.running.job_queue import Ended, JobQueue
from pytest_termbench.running.open_files import room_for_jobs
from pytest_termbench.running.pacing import Pacer, is_overloaded
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources
from pytest_termbench.values.errors import AttemptError, TermbenchError

_ENDING_SECONDS = 2.0
"""How long cancelled jobs get to put away what is theirs."""


class Jobs:
    """Starts at once, and takes from the queue until `finish` or `cancel`. `attempts` are the queue's, by number."""

    def __init__(
        self, attempts: Sequence[PlannedAttempt], queue: JobQueue, resources: Resources, process: str, processes: int
    ) -> None:
        self._attempts, self._queue, self._resources, self._process = attempts, queue, resources, process
        self._most = min(resources.run_config.jobs, len(attempts))
        self._threads: list[threading.Thread] = []
        self._in_flight: dict[int, AttemptRun] = {}
        self._pacer = Pacer(lambda: len(self._in_flight) - resources.coordinator.requests, processes)
        self._turn, self._lock = threading.Lock(), threading.Lock()
        self._cancelled = False
        self._held = ExitStack()
        self._held.enter_context(room_for_jobs(self._most))
        queue.join(process)
        with self._turn:
            self._add_thread()

    def finish(self) -> None:
        """Start no more attempts, and wait for those in flight."""
        self._queue.leave(self._process, False)
        self._pacer.cancel()
        for thread in self._threads:
            thread.join()
        self._held.close()

    def cancel(self) -> None:
        """End the attempts in flight, with no result."""
        with self._lock:
            self._cancelled = True
        self._queue.leave(self._process, True)
        if not self._in_flight:
            self.finish()
            return
        self._pacer.cancel()
        self._resources.coordinator.refuse_requests()
        self._resources.close_ours()
        deadline = time.monotonic() + _ENDING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        for attempt in list(self._in_flight.values()):
            if workspace := attempt.workspace:
                with suppress(Exception):  # Its job may be closing it too.
                    workspace.close()
        self._held.close()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._work, name=f"termbench-job-{len(self._threads) + 1}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _work(self) -> None:
        while (number := self._take()) is not None:
            try:
                ended = self._make(self._in_flight[number])
            except BaseException:  # Or pytest would wait for ever.
                ended = Ended(error=traceback.format_exc())
            self._pacer.note_started()
            del self._in_flight[number]
            self._queue.end(number, ended)
        try:
            self._resources.close_own()
        except Exception as error:
            self._resources.coordinator.say(f"a job could not close its agent or back end: {error!r}")

    def _take(self) -> int | None:
        with self._turn:
            self._pacer.wait_for_turn()
            number = self._queue.take(self._process)
            with self._lock:
                if number is None or self._cancelled:
                    return None
                self._in_flight[number] = AttemptRun(self._attempts[number], self._resources)
            self._pacer.note_start()
            if len(self._in_flight) == len(self._threads) < self._most:
                self._grow()
            return number

    def _grow(self) -> None:
        try:
            self._add_thread()
        except RuntimeError as error:
            self._most = len(self._threads)
            self._resources.coordinator.say(f"going on with {self._most} jobs: {error}")

    def _make(self, attempt: AttemptRun) -> Ended:
        """Take an attempt through its life, as pytest does with one job."""
        began, cleanup_error = time.monotonic(), None
        try:
            ended = self._conclude(attempt)
        finally:
            try:
                attempt.finish()
            except Exception:
                cleanup_error = traceback.format_exc()
        return ended.model_copy(update={"cleanup_error": cleanup_error, "seconds": time.monotonic() - began})

    def _conclude(self, attempt: AttemptRun) -> Ended:
        complaint, error = None, None
        try:
            attempt.start()
            self._pacer.note_started()
            if not self._cancelled:
                attempt.work()
                if skipped := attempt.reason_to_skip:
                    return Ended(skipped=skipped)
                complaint = attempt.grade()
        except BaseException as raised:
            error = raised
        outcome = attempt.judge(error)
        with self._lock:
            if self._cancelled:  # Our own closing of its workspace may be what it met.
                return Ended()
            record = attempt.record(outcome)
        if record.score != 100 and attempt.met_a_time_limit and is_overloaded():
            self._resources.coordinator.say(
                f"{record.scenario} met a time limit on an overloaded machine, so its score is in doubt; use fewer jobs"
            )
        if not isinstance(outcome, AttemptError):
            return Ended(record=record, complaint=complaint, has_evidence=True)
        is_a_bug = error is not None and not isinstance(error, TermbenchError)
        text = "".join(traceback.format_exception(error)) if is_a_bug else attempt.explain(outcome)
        return Ended(record=record, error=text, has_evidence=attempt.evidence is not None)
