"""The hooks around each attempt, in the process that makes it."""

from __future__ import annotations

import os
import signal
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources
from pytest_termbench.support.text import printable
from pytest_termbench.values.errors import AttemptError, TermbenchError
from pytest_termbench.values.record import Record
from pytest_termbench.values.score import AXES, Score
from pytest_termbench.workspace.protocol import Workspace

if TYPE_CHECKING:
    from pytest_termbench.running.attempt import AttemptRun
    from pytest_termbench.running.coordinator import Admission

RESOURCES = pytest.StashKey[Resources]()
PLANNED = pytest.StashKey[PlannedAttempt]()
"""On each item that is an attempt."""
RUNNING = pytest.StashKey["AttemptRun"]()
"""On that item, while it runs."""
JOB = pytest.StashKey[int]()
"""On each item whose attempt a job makes: its number in the queue."""
JOBS = pytest.StashKey["JobRunner"]()
"""With more than one job."""
BY_A_JOB = "termbench_by_a_job"
"""The attribute of a report on such an attempt."""
STATUS = "termbench_status"
"""The attribute of a test report that speaks for an attempt."""
LATE_FAILURE = "termbench_late_failure"
"""The attribute of a teardown's report in which one of the test's own assertions failed."""

_PROPERTIES = ("score", *AXES, "status", "stop_reason", "pack", "scenario", "variant", "attempt", "not_checked")


class JobRunner(Protocol):
    """What `plugin/jobs.py` does for the other hooks."""

    @property
    def is_running(self) -> bool: ...

    def admit(self, item: pytest.Item) -> Admission: ...

    def wait(self, item: pytest.Item) -> None: ...

    def conclude(self, item: pytest.Item) -> None: ...


class Worker:
    def __init__(self, config: pytest.Config, resources: Resources) -> None:
        self._config = config
        self._resources = resources
        self._busy = self._in_test_body = self._is_over = False

    @staticmethod
    def interrupt_attempt(config: pytest.Config) -> None:
        """End the attempt under way, and its workspace, as Ctrl-C would."""
        worker = config.pluginmanager.get_plugin(state.RUNNER)
        jobs = config.stash.get(JOBS, None)
        if (isinstance(worker, Worker) and worker._busy) or (jobs and jobs.is_running):
            os.kill(os.getpid(), signal.SIGINT)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        planned = item.stash.get(PLANNED, None)
        if planned is None:
            return None
        by_a_job = JOB in item.stash
        admission = (
            self._config.stash[JOBS].admit(item) if by_a_job else self._resources.coordinator.admit(planned.trial.key)
        )
        if admission.answer == "run" and not by_a_job:
            from pytest_termbench.running.attempt import AttemptRun  # xdist's controller and collection need none.

            item.stash[RUNNING], self._busy = AttemptRun(planned, self._resources), True
        elif admission.answer == "has_result":
            item.add_marker(pytest.mark.skip(reason="this attempt has a result already"))
        elif admission.answer == "stopped":
            item.session.shouldstop = admission.reason.splitlines()[0]
        if admission.answer not in ("stopped", "not_needed"):
            return None
        if not self._is_over:
            self._is_over = True
            _tear_down_fixtures(item)
        return True  # No test comes after one that is stopped or not needed, so pytest need not hear of it.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        self._in_test_body = True
        try:
            return (yield)
        finally:
            self._in_test_body = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = item.stash.get(RUNNING, None)
        error = call.excinfo.value if call.excinfo else None
        if isinstance(report.longrepr, tuple) and Path(report.longrepr[0]).parent == Path(__file__).parent:
            file, line, _ = item.reportinfo()  # A skip of ours points to the scenario, and not to our code.
            report.longrepr = (str(file), (line or 0) + 1, report.longrepr[2])
        if attempt is None:
            if isinstance(error, TermbenchError) and "bench_workspace" in getattr(item, "fixturenames", ()):
                report.longrepr = str(error)
        elif call.when == "teardown":
            del item.stash[RUNNING]
            self._busy = False
            if isinstance(_as_plain_error(error), AssertionError):
                setattr(report, LATE_FAILURE, True)
        elif isinstance(error, pytest.skip.Exception) or (
            isinstance(error, pytest.xfail.Exception) and attempt.evidence is None
        ):
            if attempt.has_failed and not self._in_test_body:  # Or resuming would give it a second try.
                self._report_result(item, attempt, report, None)
        elif self._in_test_body:  # A subtest's report. The attempt's own comes later.
            if error is not None:
                attempt.judge(_as_plain_error(error))
                setattr(report, STATUS, "fail")
        elif call.when == "call" or error:
            self._report_result(item, attempt, report, error)
        return report

    def pytest_keyboard_interrupt(self) -> None:
        self._busy = False

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        try:
            state.finder(self._config).close()
        finally:
            self._resources.close()

    def _report_result(
        self, item: pytest.Item, attempt: AttemptRun, report: pytest.TestReport, error: BaseException | None
    ) -> None:
        outcome = attempt.judge(_as_plain_error(error))
        record = attempt.record(outcome)
        is_error = isinstance(outcome, AttemptError)
        mark_report(item, report, record, is_error=is_error)
        if is_error and (error is None or isinstance(error, TermbenchError | pytest.fail.Exception)):
            report.longrepr = attempt.explain(outcome)
        elif isinstance(error, pytest.fail.Exception):
            shorten_summary(report)
        if report.failed and self._resources.run_config.shell and attempt.workspace is not None:
            self._open_shell(attempt.workspace, report)

    def _open_shell(self, workspace: Workspace, report: pytest.TestReport) -> None:
        from pytest_termbench.workspace.interactive import interact

        with ExitStack() as restore:
            if capture := self._config.pluginmanager.get_plugin("capturemanager"):
                capture.suspend_global_capture(in_=True)
                restore.callback(capture.suspend_global_capture)
                restore.callback(capture.resume_global_capture)
            print(f"\n\n{printable(self._resources.secrets.hide(report.longreprtext))}\n")
            interact(workspace)


def mark_report(item: pytest.Item, report: pytest.TestReport, record: Record | None, *, is_error: bool) -> None:
    """Make a report speak for the attempt."""
    if is_error:
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)  # What was expected is the agent's failure, and this is none.
    if item.stash[PLANNED].example is None:
        setattr(report, STATUS, record.status if record else "error")
        others = [pair for pair in item.user_properties if pair[0] not in _PROPERTIES]
        item.user_properties[:] = others + (_properties(record) if record else [])
        report.user_properties = list(item.user_properties)


def shorten_summary(report: pytest.TestReport) -> None:
    """Keep the first line of a failure's message, since in CI pytest's summary repeats all of it."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = crash.message.partition("\n")[0]


def fail_unless_passed(attempt: AttemptRun, score: Score | None = None) -> None:
    """Grade the attempt, and fail its test unless the grade is good enough."""
    __tracebackhide__ = True
    if (complaint := attempt.grade(score)) is not None:
        pytest.fail(complaint, pytrace=False)


def _tear_down_fixtures(item: pytest.Item) -> None:
    """End the wider fixtures that pytest kept for an item that will not run, and report a failure among them.

    Left to the session's end, it would be a traceback with no reports, or under xdist nothing at all.
    """
    item.add_marker(pytest.mark.skip)
    interruptions = (KeyboardInterrupt, pytest.exit.Exception)
    # Other plugins' teardown hooks expect their setup hooks to have run.
    pytest.CallInfo.from_call(lambda: item.ihook.pytest_runtest_setup(item=item), "setup", interruptions)
    call = pytest.CallInfo.from_call(
        lambda: item.ihook.pytest_runtest_teardown(item=item, nextitem=None), "teardown", interruptions
    )
    if call.excinfo:
        item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))


def _as_plain_error(error: BaseException | None) -> BaseException | None:
    """Turn `pytest.fail` into the assertion that it stands for, as `running/` does not know pytest."""
    return AssertionError(str(error)) if isinstance(error, pytest.fail.Exception) else error


def _properties(record: Record) -> list[tuple[str, object]]:
    """List the record's figures as plain values: anything else kills an xdist worker on its way out."""
    from pytest_termbench.reporting.failure import describe_unchecked

    figures = record.model_dump(mode="json", include=set(_PROPERTIES), exclude={"not_checked"})
    return [*figures.items(), *(("not_checked", describe_unchecked(each)) for each in record.not_checked or ())]
