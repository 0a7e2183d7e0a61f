"""Judging the prompt and each follow-up by its own checks, and the whole by the rubric."""

from collections.abc import Sequence

from pytest_termbench.formats.scenarios.schema import Checks
from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.placeholders import fill
from pytest_termbench.scoring.rubric import LEFT_UNDONE, Assessment, Rubric, assess, grade, judges_verdict
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Axis, Miss, Score
from pytest_termbench.values.stop import Stop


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
            own += _miss("correctness", "verdict", LEFT_UNDONE["refuse"])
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
