"""The hooks of `--bench-jobs`. pytest reaches each item in its turn, and waits for the job that makes its attempt."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.plugin.collection import ScenarioItem
from pytest_termbench.plugin.worker import BY_A_JOB, JOB, PLANNED, RUNNING, mark_report, shorten_summary
from pytest_termbench.running.attempt import AttemptRun
from pytest_termbench.running.coordinator import Admission
from pytest_termbench.running.job_queue import Ended, JobQueue, Queued
from pytest_termbench.running.jobs import Jobs
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources, is_thread_safe
from pytest_termbench.support.text import count

_CURRENT_TEST = "PYTEST_CURRENT_TEST"
_ENDED = pytest.StashKey[Ended]()


class JobHooks:
    def __init__(self, config: pytest.Config, resources: Resources, queue: JobQueue) -> None:
        self._config, self._resources, self._queue = config, resources, queue
        self._worker = getattr(config, "workerinput", {})
        self._attempts: list[PlannedAttempt] = []
        self._jobs: Jobs | None = None
        self._while_jobs_run = ExitStack()
        self._admitted: pytest.Item | None = None
        """The item that is to wait for a job, and has not yet."""
        self._met_a_late_skip = False

    @property
    def is_running(self) -> bool:
        return self._jobs is not None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Queue the attempts that jobs can make, and put them after the other tests of their round."""
        if state.only_looks(self._config) or self._config.getoption("setuponly", False):
            return
        items, rounds = session.items, self._resources.settings.attempts
        scenarios = [item for item in items if isinstance(item, ScenarioItem) and PLANNED in item.stash]
        scenarios = [item for item in scenarios if not _may_be_skipped(item)]
        obstacles = [_obstacle(item) for item in scenarios]
        ahead = [item for item, obstacle in zip(scenarios, obstacles, strict=True) if not obstacle]
        for number, item in enumerate(ahead):
            item.stash[JOB] = number
        self._attempts = [item.stash[PLANNED] for item in ahead]
        items.sort(
            key=lambda item: (
                max(item.stash[PLANNED].trial.round, rounds) if PLANNED in item.stash else rounds,
                JOB in item.stash,
            )
        )
        if self._resources.runs_preflight:
            self._queue.fill([_queued(item) for item in ahead], self._max_failures())
            for obstacle in filter(None, dict.fromkeys(obstacles)):
                attempts = count(obstacles.count(obstacle), "attempt")
                self._resources.coordinator.say(f"{attempts} will run in turn, and not on jobs: {obstacle}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
            self._finish()  # Other workers may be waiting to report these attempts.
            return result
        finally:
            jobs, self._jobs = self._jobs, None
            if jobs:
                jobs.cancel()
            self._while_jobs_run.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Have no attempt in flight beside another test, which may change the clock or the network for all threads."""
        if JOB not in item.stash:
            self._finish()
        return (yield)

    def admit(self, item: pytest.Item) -> Admission:
        admission = self._queue.admit(item.stash[JOB])
        self._admitted = item if admission.answer == "run" else None
        return admission

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        try:
            return (yield)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if item is self._admitted:
                self._meet_early_end(item, skipped=isinstance(error, pytest.skip.Exception | pytest.xfail.Exception))
            raise

    def wait(self, item: pytest.Item) -> None:
        """Wait until the item's attempt has ended, and raise what a fixture would have met."""
        __tracebackhide__ = True
        self._admitted = None
        # Not earlier, so that the session's fixtures are in place.
        if self._jobs is None:
            process, processes = self._worker.get("workerid", ""), self._worker.get("workercount", 1)
            self._while_jobs_run.enter_context(_keeping_current_test())
            self._jobs = Jobs(self._attempts, self._queue, self._resources, process, processes)
        if (ended := self._queue.wait(item.stash[JOB])) is None:
            pytest.skip("the worker that was making this attempt was interrupted")
        item.stash[_ENDED] = ended
        if cleanup_error := ended.cleanup_error:
            item.addfinalizer(lambda: pytest.fail(cleanup_error, pytrace=False))
        if ended.error is not None and not ended.has_evidence:
            pytest.fail(ended.error, pytrace=False)

    def conclude(self, item: pytest.Item) -> None:
        """End the item's test as its attempt has ended."""
        __tracebackhide__ = True
        ended = item.stash[_ENDED]
        if ended.skipped:
            pytest.skip(ended.skipped)
        if (failure := ended.error or ended.complaint) is not None:
            pytest.fail(failure, pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (ended := item.stash.get(_ENDED, None)) is None:
            return report
        if call.when == "teardown":
            del item.stash[_ENDED]
            return report
        if call.when == "setup":
            report.duration = ended.seconds  # And not the time for which pytest waited.
        if (call.when == "call" or call.excinfo) and not ended.skipped:
            setattr(report, BY_A_JOB, True)
            mark_report(item, report, ended.record, is_error=ended.error is not None)
            if ended.error is not None:
                report.longrepr = ended.error
            else:
                shorten_summary(report)
        return report

    def _finish(self) -> None:
        if self._jobs:
            self._jobs.finish()
            self._jobs = None
            self._while_jobs_run.close()

    def _meet_early_end(self, item: pytest.Item, *, skipped: bool) -> None:
        """Deal with a hook or a fixture of the user's that has ended the item before it could wait for its job."""
        self._admitted = None
        if skipped and not self._met_a_late_skip:
            self._met_a_late_skip = True
            self._queue.stop_running_ahead()
            self._resources.coordinator.say(
                f"{item.nodeid} was skipped as it was set up, which jobs cannot foresee, so the rest run in turn. "
                "Deselect it, or give it a skip mark"
            )
        if self._queue.withdraw(item.stash[JOB]):
            item.stash[RUNNING] = AttemptRun(item.stash[PLANNED], self._resources)  # To be recorded as with one job.
        else:
            self._resources.coordinator.say(f"a job had begun {item.nodeid} already, and its result counts")

    def _max_failures(self) -> int:
        option = self._config.getoption
        stepwise = (2 if option("stepwise_skip", False) else 1) if option("stepwise", False) else 0
        return min(filter(None, (option("maxfail", 0), stepwise)), default=0)


@contextmanager
def _keeping_current_test() -> Iterator[None]:
    """Have pytest empty its variable after each test, where it would remove it. It has no hook for that.

    A thread that starts a process, or goes through the environment as HTTP clients do, fails if a variable goes.
    """
    pop = os.environ.pop

    def pop_or_empty(name: str, *default: str) -> str:
        if name != _CURRENT_TEST:
            return pop(name, *default)
        value, os.environ[name] = os.environ.get(name, ""), ""
        return value

    vars(os.environ)["pop"] = pop_or_empty
    try:
        yield
    finally:
        del vars(os.environ)["pop"]
        os.environ.pop(_CURRENT_TEST, None)


def _queued(item: pytest.Item) -> Queued:
    trial = item.stash[PLANNED].trial
    return Queued(trial.key, trial.round, may_fail=item.get_closest_marker("xfail") is not None)


def _may_be_skipped(item: pytest.Item) -> bool:
    """Return True unless the item's marks plainly let it run. Only pytest can evaluate a condition that is text."""
    conditions = [
        each for mark in item.iter_markers("skipif") for each in mark.args or [mark.kwargs.get("condition", 1)]
    ]
    not_run = [mark for mark in item.iter_markers("xfail") if not mark.kwargs.get("run", True)]
    return bool(item.get_closest_marker("skip") or any(conditions) or not_run)


def _obstacle(item: ScenarioItem) -> str | None:
    task = item.stash[PLANNED].task
    if "bench_workspace" in item.fixturenames:
        return "a fixture uses their workspace"
    return None if is_thread_safe(task) else f"{type(task).__name__} does not say `thread_safe = True`"
