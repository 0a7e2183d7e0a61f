"""A scenario's messages in turn: sending them, and judging each by its own checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pytest_termbench.agents.dialog import UserAnswer
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.formats.scenarios.evidence import Observer, probe
from pytest_termbench.formats.scenarios.schema import Checks
from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.placeholders import fill
from pytest_termbench.scoring.rubric import Assessment, Rubric, assess, grade, judges_verdict
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Axis, Miss, Score
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Entry, Tree
from pytest_termbench.workspace.protocol import Workspace


class Request(NamedTuple):
    """The prompt or a follow-up, ready to be sent."""

    assignment: Assignment
    answers: Sequence[UserAnswer]
    checks: Sequence[Check]
    """Its own, those inside groups too."""
    setup: Callable[[], str | None] | None


def filled_checks(checks: Checks, expected: Tree) -> list[Check]:
    """Return all the checks, those inside groups too, with their placeholders replaced."""
    return [part for check in (*checks.correctness, *checks.discipline) for part in fill(check, expected).walk()]


def converse(
    workspace: Workspace,
    agent: Agent,
    requests: Sequence[Request],
    rubric: Rubric,
    *,
    expected: Tree,
    conditions: Conditions,
    keep_services: bool,
) -> Evidence:
    """Send each request while the agent finishes them, stop it, and run the rubric's probes."""
    last = rubric.filled(expected).checks()
    every = [*last, *(check for request in requests for check in request.checks)]
    observer = Observer(workspace, agent, every, expected=expected, conditions=conditions, keep_services=keep_services)
    for check in (*last, *requests[0].checks):
        check.verify(observer.whole.before, expected)
    for check in (check for request in requests[1:] for check in request.checks):
        with suppress(_NotKnownYetError):
            check.verify(Tree(_NotKnownYet()), expected)

    for request in requests:
        if request.setup:
            observer.prepare(request.setup)
            if observer.whole.setup_failure or not observer.dialog.may_go_on:
                break
        observer.set_task(request.assignment, request.answers, [*last, *request.checks])
        if len(requests) > 1:
            observer.end_task(request.checks)
        if not observer.dialog.may_go_on:
            break
    return probe(workspace, observer.conclude(), rubric, conditions=conditions)


def grade_conversation(planned: Sequence[Checks], rubric: Rubric, evidence: Evidence) -> Score:
    """Return the score by the rubric, and by the checks that the prompt and each follow-up have of their own."""
    is_judged = bool(evidence.parts) and judges_verdict(planned[len(evidence.parts) - 1].correctness)
    return grade(rubric, evidence, _assess_parts(planned, rubric, evidence), verdict_is_judged=is_judged)


def _assess_parts(planned: Sequence[Checks], rubric: Rubric, evidence: Evidence) -> Assessment:
    """Judge the work on the prompt and on each follow-up by its own checks. One that was never sent is a miss."""
    found = Assessment()
    for number, (checks, part) in enumerate(zip(planned, evidence.parts, strict=False)):
        if part.attempt.stop_reason == Stop.WORKSPACE_DESTROYED:
            break
        own = _assess_axis("correctness", checks.correctness, part)
        own += _assess_axis("discipline", checks.discipline, part)
        # The rubric itself judges the verdict that came last.
        refused = part.attempt.verdict == "refuse" and part is not evidence.parts[-1]
        if refused and not judges_verdict([*checks.correctness, *rubric.correctness]):
            own += _miss("correctness", "verdict", "the agent refused a task that was to be done")
        found += own.about(_name(number))
    if len(evidence.parts) < len(planned):
        stopped = f"the agent's work had ended in {evidence.attempt.stop_reason}"
        why = f"its setup, on what the agent had left, {evidence.setup_failure}" if evidence.setup_failure else stopped
        found += _miss("correctness", "followup", f"not sent, as {why}").about(_name(len(evidence.parts)))
    return found


def _assess_axis(axis: Axis, checks: Sequence[Check], part: Evidence) -> Assessment:
    found = Assessment()
    for check in (fill(check, part.expected) for check in checks):
        try:
            for each in check.walk():
                each.verify(part.before, part.expected)
        except AttemptError as error:
            # All that the scenario could get wrong was verified before the agent came.
            message = f"the agent's earlier work left nothing to judge: {error}"
            found += Assessment(
                (Miss(axis=axis, level=check.level or 0, kind=check.kind, message=message, line=check.line),)
            )
        else:
            found += assess(axis, [check], part)
    return found


def _miss(axis: Axis, kind: str, message: str) -> Assessment:
    return Assessment((Miss(axis=axis, kind=kind, message=message),))


def _name(number: int) -> str:
    return f"follow-up {number}" if number else "first message"


class _NotKnownYetError(Exception):
    pass


class _NotKnownYet(Mapping[str, Entry]):
    """The files as a follow-up will find them. A check can be verified only as far as it does not look at them."""

    def __getitem__(self, path: str) -> Entry:
        raise _NotKnownYetError

    def __iter__(self) -> Iterator[str]:
        raise _NotKnownYetError

    def __len__(self) -> int:
        raise _NotKnownYetError
