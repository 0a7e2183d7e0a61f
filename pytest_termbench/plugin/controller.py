"""The controller's hooks: the running score while the run lasts, then the scoreboard and the exit status."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import pytest

from pytest_termbench.plugin import options, state
from pytest_termbench.plugin.collection import BROKEN_TASK
from pytest_termbench.plugin.progress import Progress
from pytest_termbench.plugin.signals import interrupt_on_signals
from pytest_termbench.plugin.worker import BY_A_JOB, LATE_FAILURE, STATUS
from pytest_termbench.reporting.lines import Line, wrapped
from pytest_termbench.reporting.matching import leave_out_option
from pytest_termbench.running.config import RunConfig
from pytest_termbench.running.coordinator import LocalCoordinator
from pytest_termbench.support.text import count, printable
from pytest_termbench.values.base import encodable
from pytest_termbench.values.errors import InputError, TermbenchError

if TYPE_CHECKING:
    from pytest_termbench.plugin.xdist import WorkerConnection
    from pytest_termbench.running.job_queue import LocalJobQueue
    from pytest_termbench.running.results import Results
    from pytest_termbench.values.summary import Summary

ExitCode = pytest.ExitCode

_ORDINARY = (ExitCode.OK, ExitCode.TESTS_FAILED, ExitCode.NO_TESTS_COLLECTED)
_MARKUP = {"plain": {}, "bold": {"bold": True}, "good": {"green": True}, "bad": {"red": True}, "warn": {"yellow": True}}


class Controller:
    def __init__(self, config: pytest.Config, run_config: RunConfig) -> None:
        self._config = config
        self._run_config = run_config
        self._settings = run_config.settings
        self._progress = Progress(config, self._progress_line)
        self.coordinator = LocalCoordinator(run_config, config.invocation_params.dir, self._progress.say)
        self.queue: LocalJobQueue | None = None
        if run_config.jobs > 1:
            from pytest_termbench.running import job_queue

            self.queue = job_queue.LocalJobQueue(self.coordinator)
        self._connections: dict[str, WorkerConnection] = {}
        self._reported: set[str] = set()
        self._broken_tasks: set[str] = set()
        self._for_the_gate = 0
        """The failures of attempts, and the broken tasks: the only ones on which the gate has the last word."""
        self._collection_failed = self._interrupted = self._internal_error = self._undelivered = False
        self._summary: Summary | None = None
        self._notes: list[Line] = []
        if getattr(config.option, "tx", None):
            self._prepare_for_workers()

    def _prepare_for_workers(self) -> None:
        option = self._config.option
        if self._run_config.shell:
            raise InputError("--bench-shell needs the terminal, so it cannot be given with -n")
        if option.dist == "each" and self._settings.variants:
            raise InputError("--dist=each would run every attempt more than once; use --dist=load")
        if option.dist not in ("load", "no") and self._settings.gate.max_attempts:
            raise InputError(f"--bench-max-attempts runs round by round, which --dist={option.dist} does not; use load")
        if option.maxschedchunk is None and (self._settings.variants or self._run_config.audit):
            option.maxschedchunk = 1  # Attempts are long, and their order matters.

    def pytest_sessionstart(self) -> None:
        self._progress.open()

    def pytest_unconfigure(self) -> None:
        self._progress.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        from pytest_termbench.plugin.xdist import WorkerConnection

        interrupt_on_signals(self._config)
        is_first = not self._connections
        connection = WorkerConnection(node, self._run_config, self.coordinator, self.queue, is_first=is_first)
        self._connections[node.gateway.id] = connection

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._connections[node.gateway.id].close()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed
        if name := getattr(report, BROKEN_TASK, None):
            self._broken_tasks.add(name)
            self._for_the_gate += 1

    def pytest_internalerror(self) -> None:
        self._internal_error = True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist raise subclasses to stop in good order, as after `-x`. `pytest.exit` sets any status.
        self._interrupted = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        queue = self.queue
        with self._progress.showing_jobs(lambda: bool(queue.activity().ages)) if queue else nullcontext():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logstart(self) -> Generator[None]:
        self._progress.make_way()
        self._progress.line_is_open = True
        yield
        self._progress.draw()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._progress.make_way()
        if self.queue and report.failed and not hasattr(report, BY_A_JOB):
            self.queue.count_failure()
        if report.when != "setup" or not report.passed:
            self._reported.add(report.nodeid)
        if hasattr(report, LATE_FAILURE):
            self.coordinator.add_problem(
                f"an assertion failed in the teardown of {report.nodeid}, after it was scored; "
                "move it into the test, and start a new run"
            )
        crashed = report.when not in ("setup", "call", "teardown")
        if crashed and (key := self.coordinator.plan.keys.get(encodable(report.nodeid))):
            self.coordinator.add_crash(key, str(report.longrepr))
        elif not hasattr(report, STATUS):
            return
        self._for_the_gate += report.failed and not self._settings.verify_canonical
        self._progress.has_news = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Call an error an error, also in the call phase, where a Python test meets it."""
        return ("error", "E", "ERROR") if getattr(report, STATUS, None) == "error" else None

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self) -> None:
        if self.queue:
            self._progress.draw()
        elif self.coordinator.results is not None:
            self._progress.show_score()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Conclude before the other plugins, so that pytest-json-report records the exit status that the gate gave."""
        self.coordinator.close()
        if results := self.coordinator.results:
            self._conclude(results, self._problems(session))
            session.exitstatus = self._exit_status(session, results)
        elif self._note_that_no_run_was_made(session) and self._settings.gate.active:
            session.exitstatus = state.UNDECIDED
        for connection in self._connections.values() if self._interrupted else ():
            connection.hang_up()
        if self._internal_error:
            session.exitstatus = ExitCode.INTERNAL_ERROR  # Under xdist, pytest may exit 0 after one.
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        if self._summary is not None:
            json_report["termbench"] = self._summary.model_dump(mode="json")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        """Write after pytest's own summary, so that the scoreboard is what stays on the screen."""
        yield
        lines = [*self._result_lines(), *self._notes]
        if lines:
            terminalreporter.write_sep("=", "termbench", bold=True)
        secrets = self._run_config.secrets()
        for line in lines:
            terminalreporter.write_line(printable(secrets.hide(line.text)), **_MARKUP[line.tone])

    def _progress_line(self) -> str:
        results, activity = self.coordinator.results, self.queue.activity() if self.queue else None
        if activity is None:
            return results.progress() if results else ""
        done = results.progress() if results else f"{activity.done} done"
        return f"{done}, {activity.line(*self.coordinator.caps.spent)}"

    def _result_lines(self) -> Iterator[Line]:
        """Yield the scoreboard and the audit's table. Each is imported only by a run that has one."""
        if self._summary:
            from pytest_termbench.reporting.terminal import scoreboard

            yield from scoreboard(self._summary)
        if rows := self.coordinator.audit_rows:
            from pytest_termbench.running.audit_table import audit_table

            yield from audit_table(rows)

    def _problems(self, session: pytest.Session) -> list[str]:
        """List why this invocation left the run less than whole, beyond its errors and missing results."""
        problems = [*self.coordinator.failures, *["pytest met an internal error"] * self._internal_error]
        unrun = session.testscollected - len(self._reported) - self.coordinator.unneeded
        if reason := self.coordinator.caps.stop_reason:
            problems.append(f"the run was stopped: {reason}")
        elif self._interrupted:
            problems.append("the run was interrupted")
        elif unrun > 0 and (session.shouldfail or session.exitstatus == ExitCode.INTERRUPTED):
            problems.append(f"pytest stopped early, with {count(unrun, 'test')} not run")
        return problems

    def _conclude(self, results: Results, problems: list[str]) -> None:
        folder = os.path.relpath(results.journal.folder)
        folder = str(results.journal.folder) if folder.startswith("..") else folder
        try:
            self._summary = results.conclude(problems)
            self._notes.append(Line(f"Report: {os.path.join(folder, 'report.html')}"))
            if url := self._run_config.upload:
                from pytest_termbench.reporting.upload import upload

                self._notes.append(Line(upload(results.journal.folder, url, method=self._run_config.upload_method)))
        except TermbenchError as error:
            self._undelivered = True
            self._notes.append(Line(str(error), "bad"))
        if unused := ", ".join(self._run_config.unused_gate_options):
            note = f"The configuration's {unused} was not applied: a resumed run keeps its gate, but for what is typed."
            self._notes += wrapped(note, "warn")
        command = f"pytest --bench-resume={shlex.quote(folder)}"
        command += f" --bench-jobs={self._run_config.jobs}" if self.queue else ""
        if unable := sorted({*self._broken_tasks, *(key.scenario for key in results.refused())}):
            hint = f"To leave out the {len(unable)} that could not be run: {command} {leave_out_option(unable)}"
            self._notes.append(Line(hint, "warn"))
        if unfinished := results.unfinished():
            self._notes.append(Line(f"To run the {unfinished} missing or errored: {command}", "warn"))
            if suspects := results.suspects().difference(unable):
                option = leave_out_option(sorted({*unable, *suspects}))
                self._notes.append(Line(f"If the scenarios themselves are at fault: {command} {option}", "warn"))
        elif results.run.manifest.plan.uncollected:
            self._notes.append(Line(f"Mend what could not be collected, then: {command}", "warn"))
        elif self._summary and self._summary.gate and self._summary.gate.needs_another_round:
            self._notes.append(Line(f"To run the next round: {command}", "warn"))

    def _exit_status(self, session: pytest.Session, results: Results) -> int:
        status, gate = session.exitstatus, self._summary.gate if self._summary else None
        if gate is not None and status in (*_ORDINARY, ExitCode.INTERRUPTED):
            # pytest-cov, for one, gives its verdict by raising this count.
            others_failed = session.testsfailed > self._for_the_gate
            canonical_failed = self._settings.verify_canonical and gate.exit_code == 0 and not results.all_passed()
            status = ExitCode.TESTS_FAILED if others_failed or canonical_failed else gate.exit_code
        elif status in (ExitCode.OK, ExitCode.NO_TESTS_COLLECTED) and self._speaks_for_other_results():
            manifest = results.run.manifest
            whole = results.all_passed() and not manifest.plan.uncollected and not manifest.problems
            status = ExitCode.OK if whole else ExitCode.TESTS_FAILED
        undelivered = self._undelivered or self.coordinator.failures
        if undelivered and (status == ExitCode.OK or (self._settings.gate.active and gate is None)):
            return state.UNDECIDED
        return status

    def _speaks_for_other_results(self) -> bool:
        """Return True if the run owes attempts that pytest may not have made now, or, as an empty shard, owes none."""
        return self._run_config.stored is not None or self._settings.shard is not None

    def _note_that_no_run_was_made(self, session: pytest.Session) -> bool:
        """Say what was asked for and not done. Return True if scenarios were wanted and none was selected."""
        if state.only_looks(self._config) or session.exitstatus not in _ORDINARY or self._collection_failed:
            return False
        # With a model only in the configuration, `pytest tests/unit` asks for no scenario.
        wanted = bool(self._settings.variants) and (bool(options.typed(self._config)) or not session.testscollected)
        notes = ["No scenario was selected. Add -m cli40, or the path of a pack or task."] * wanted
        if unaudited := self.coordinator.plan.unaudited:
            notes.append(f"Not audited: {count(unaudited, 'Python scenario')}. Check those with --verify-canonical.")
        if self._settings.gate.active and self._run_config.audit:
            notes.append("The gate was not applied: an audit tests the checks, and scores no model.")
        elif self._settings.gate.active and self._settings.variants:
            notes.append("The gate was not applied, as no scenario was run.")
        self._notes += [line for note in notes for line in wrapped(note, "warn")]
        return wanted
