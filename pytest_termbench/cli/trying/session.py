"""One attempt by hand, from finding the scenario to the grade. It takes the same path as any other attempt."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.cli.output import hide_secrets_of, print_lines, say
from pytest_termbench.cli.trying.agent import HandAgent
from pytest_termbench.cli.trying.keyboard import Keyboard
from pytest_termbench.formats.discovery import find_tasks
from pytest_termbench.formats.protocol import Task
from pytest_termbench.reporting.failure import describe_grade
from pytest_termbench.reporting.lines import Line
from pytest_termbench.reporting.matching import matches
from pytest_termbench.running.attempt import AttemptRun
from pytest_termbench.running.config import RunConfig
from pytest_termbench.running.coordinator import LocalCoordinator
from pytest_termbench.running.option_values import build, interpret
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import count, listing
from pytest_termbench.values.errors import InputError, TermbenchError
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.trial import Trial

_YOU = Variant(name="you", agent="try")
_EXIT_STATUS = {"pass": 0, "partial": 1, "fail": 1, "error": 3}


class _KeepingCoordinator(LocalCoordinator):
    """Keeps the one result, where a run's coordinator would store it."""

    result: tuple[Record, Transcript]

    def add_result(self, record: Record, transcript: Transcript) -> None:
        self.result = record, transcript


class _HandResources(Resources):
    def ready_agent(self, variant: Variant) -> Agent:
        return HandAgent(self.context(variant), Keyboard())


def find_task(scenario: str, wanted: str | None) -> Task[Any]:
    """Return the one task that a path, a path and an id, or a shipped id names."""
    is_path = bool(wanted) or os.sep in scenario or scenario.endswith((".yaml", ".yml")) or os.path.exists(scenario)
    tasks = find_tasks([Path(scenario)] if is_path else [])
    ids, wanted = [task.scenario.id for task in tasks], wanted if is_path else scenario
    if not tasks:
        raise InputError(f"found no scenario in {scenario}; give a scenario's file or a Terminal-Bench task's folder")
    found = [task for task in tasks if wanted is None or matches(wanted, task.scenario.id)]
    if not found:
        where = f"{scenario} has no scenario" if is_path else "there is no file, and no shipped scenario, called"
        raise InputError(f"{where} {wanted!r}; {suggestion(wanted or '', ids)}")
    if len(found) > 1:
        names = listing([task.scenario.id for task in found])
        raise InputError(f"that is {count(len(found), 'scenario')}; give the id of one: {names}")
    return found[0]


def try_task(task: Task[Any], options: Mapping[str, Any], number: int, report: Path | None) -> int:
    """Let the user work on the task, print the grade, and return the exit status for it."""
    options = interpret(options, Path.cwd())
    settings = build(Settings, options, variants=(_YOU,), conditions=build(Conditions, options))
    _check(task, settings.conditions, number, report)
    hide_secrets_of(settings)
    config = RunConfig(settings=settings)
    coordinator = _KeepingCoordinator(config, Path.cwd(), lambda line: print(line, file=sys.stderr, flush=True))
    with _ending_on_signals(), closing(_HandResources(config, coordinator)) as resources:
        resources.backend.check()
        attempt = AttemptRun(PlannedAttempt(task, Trial(task.scenario, _YOU, number, settings)), resources)
        try:
            attempt.record(attempt.judge(_work(attempt)))
        finally:
            attempt.finish()

    record, transcript = coordinator.result
    told = resources.secrets.hide_in(
        {"record": record.model_dump(mode="json"), "transcript": transcript.model_dump(mode="json")}
    )
    try:
        if report:  # First, so that it is there for whoever has read the last line.
            report.write_text(json.dumps(told, indent=1) + "\n")
    finally:
        _print_grade(Record.model_validate(told["record"]), Transcript.model_validate(told["transcript"]), task)
    return _EXIT_STATUS[record.status]


def _check(task: Task[Any], conditions: Conditions, number: int, report: Path | None) -> None:
    """Refuse now what would otherwise come to light after the work."""
    if number < 1:
        raise InputError("--attempt counts from 1")
    scenario = task.scenario
    if conditions.fault is not None and conditions.fault not in scenario.faults:
        known = suggestion(conditions.fault, scenario.faults) if scenario.faults else "it has none"
        raise InputError(f"{scenario.id} has no fault {conditions.fault!r}; {known}")
    if report and (report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK)):
        raise InputError(f"--json: cannot write {report}; give a file in a folder that exists")


def _work(attempt: AttemptRun) -> TermbenchError | None:
    try:
        attempt.start()
        attempt.work()
        attempt.grade()
    except TermbenchError as error:
        return error
    return None


def _print_grade(record: Record, transcript: Transcript, task: Task[Any]) -> None:
    first, _, rest = describe_grade(record, transcript, task.source).partition("\n")
    print_lines([Line(), Line(first, "good" if record.status == "pass" else "bad")])
    say(f"{rest}\n\n[graded: {record.status}]" if rest else f"[graded: {record.status}]")


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Have SIGTERM and SIGHUP unwind the stack, so that the workspace is removed."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
