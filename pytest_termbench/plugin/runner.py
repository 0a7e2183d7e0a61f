"""The hooks around each attempt, in the process that makes it."""

from collections.abc import Generator

import pytest

from pytest_termbench.plugin import state
from pytest_termbench.plugin.bench import Bench
from pytest_termbench.plugin.job import JOB, Job, Progress
from pytest_termbench.plugin.parcel import Parcel
from pytest_termbench.plugin.python_tests import PythonTask
from pytest_termbench.values.errors import AttemptError, InputError, TermbenchError
from pytest_termbench.values.record import Record
from pytest_termbench.values.score import AXES, Miss, Score
from pytest_termbench.values.stop import Stop

_PROPERTIES = ("score", *AXES, "status", "stop_reason", "pack", "scenario", "variant", "attempt")


class Runner:
    def __init__(self, config: pytest.Config, bench: Bench) -> None:
        self._config = config
        self._bench = bench
        self.busy = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        job = item.stash.get(JOB, None)
        if job is None or not job.runnable:
            return None
        if reason := self._bench.link.why_stopped():
            item.session.shouldstop = reason.splitlines()[0]
            return True
        self.busy = True
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        job = item.stash.get(JOB, None)
        error = call.excinfo.value if call.excinfo else None
        if job is None or not job.runnable:
            if isinstance(error, TermbenchError) and "bench_workspace" in getattr(item, "fixturenames", ()):
                report.longrepr = str(error)
        elif call.when == "teardown":
            job.progress, self.busy = Progress(), False
        elif (call.when == "call" or error) and not isinstance(error, pytest.skip.Exception):
            self._conclude(item, job, report, error)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """A worker too keeps every report to the end, and by now has sent this one."""
        yield
        Parcel.drop_from(report)

    def pytest_keyboard_interrupt(self) -> None:
        self.busy = False

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        try:
            state.finder(self._config).close()
        finally:
            self._bench.close()

    def _conclude(self, item: pytest.Item, job: Job, report: pytest.TestReport, error: BaseException | None) -> None:
        outcome = _outcome(job, error)
        record, transcript = job.result(outcome)
        if isinstance(outcome, Score) and error is not None:
            job.progress.score = outcome  # A test goes on after a failed subtest, and must not then pass.
        if isinstance(outcome, AttemptError):
            report.outcome = "failed"
            if error is None or isinstance(error, TermbenchError):
                report.longrepr = job.explain(record, transcript)
            else:
                report.longrepr = self._bench.secrets.hide(str(report.longrepr))
            if outcome.fatal:
                self._bench.link.stop(str(outcome))
        elif isinstance(error, pytest.fail.Exception) and (crash := getattr(report.longrepr, "reprcrash", None)):
            crash.message = crash.message.partition("\n")[0]  # In CI, pytest's summary repeats all of this message.
        if job.example is None:
            others = [pair for pair in item.user_properties if pair[0] not in _PROPERTIES]
            item.user_properties[:] = others + _properties(record)
            report.user_properties = list(item.user_properties)
        Parcel.of(job.example, record, transcript).attach_to(report)
        if report.failed and self._bench.wishes.shell and job.progress.stage is not None:
            from pytest_termbench.plugin.shell import open_shell

            open_shell(self._config, job.progress.stage.workspace, report)


def _outcome(job: Job, error: BaseException | None) -> Score | AttemptError:
    """A collected scenario has a score or an error. A Python test may also pass or fail by its own asserts."""
    score, evidence = job.progress.score, job.progress.evidence
    if isinstance(error, AttemptError):
        return error
    if isinstance(error, InputError):
        return AttemptError(Stop.SETUP_FAILED, str(error))
    # These two are the test's own bugs. Whatever else it raises, the agent's output may have caused.
    if isinstance(error, NameError | ImportError):
        score = evidence = None
    if isinstance(job.task, PythonTask) and evidence is not None:
        if error is None:
            return score or Score(status="pass", score=100, correctness=2)
        if score is None or score.status == "pass":
            message = str(error).partition("\n")[0][:500] or type(error).__name__
            miss = Miss(axis="correctness", kind="assert", message=message)
            return Score(status="fail", score=0, correctness=0, misses=(miss,))
    if score is not None:
        return score
    if error is None:
        return AttemptError(Stop.SETUP_FAILED, "the test takes `agent` but never called `agent.solve()`")
    return AttemptError(Stop.HARNESS_ERROR, f"{type(error).__name__}: {error}")


def _properties(record: Record) -> list[tuple[str, object]]:
    """Plain values only: anything else kills an xdist worker on its way out."""
    return list(record.model_dump(mode="json", include=set(_PROPERTIES)).items())
