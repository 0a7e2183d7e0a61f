"""From evidence to a score."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pytest_termbench.scoring.budget import Budget, Spending, spending
from pytest_termbench.scoring.check import Check, Finding, Probe
from pytest_termbench.scoring.deadline import TooSlowError, bounded
from pytest_termbench.scoring.missing_trace import NO_TRACE
from pytest_termbench.scoring.placeholders import fill
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Axis, Miss, Score, Status
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree

LEFT_UNDONE = {"refuse": "the agent refused a task that was to be done", "ask": "the agent ended on a question"}


@dataclass(frozen=True)
class Assessment:
    """What some checks found, before it is turned into a score."""

    misses: tuple[Miss, ...] = ()
    not_checked: tuple[Miss, ...] = ()

    def __add__(self, other: Assessment) -> Assessment:
        return Assessment(self.misses + other.misses, self.not_checked + other.not_checked)

    def about(self, subject: str) -> Assessment:
        """Return a copy whose messages open with `subject`."""

        def named(misses: Iterable[Miss]) -> tuple[Miss, ...]:
            return tuple(miss.model_copy(update={"message": f"{subject}: {miss.message}"}) for miss in misses)

        return Assessment(named(self.misses), named(self.not_checked))


@dataclass(frozen=True)
class Rubric:
    correctness: Sequence[Check]
    discipline: Sequence[Check] = ()
    efficiency: Sequence[Budget] = ()
    oneshot: bool = False
    """The budgets were set for one blind script."""

    def __post_init__(self) -> None:
        if not self.correctness:
            raise InputError("at least one check for correctness is needed, or any answer would pass")

    def filled(self, expected: Tree) -> Rubric:
        """Return a copy with its placeholders replaced."""
        return replace(
            self,
            correctness=[fill(check, expected) for check in self.correctness],
            discipline=[fill(check, expected) for check in self.discipline],
        )

    def checks(self) -> list[Check]:
        """Return all checks, those inside groups too, in the order written."""
        return [part for check in (*self.correctness, *self.discipline) for part in check.walk()]

    def probes(self) -> list[Probe]:
        return [probe for check in self.checks() for probe in check.probes()]

    def grade(self, evidence: Evidence) -> Score:
        """Judge every check and budget, and return the score with its misses."""
        return grade(self, evidence)


def grade(
    rubric: Rubric, evidence: Evidence, earlier: Assessment | None = None, *, verdict_is_judged: bool = False
) -> Score:
    """Return the score by a rubric, and by what other checks found `earlier`, perhaps of the last verdict too."""
    spent, by_budgets = _spending(rubric, evidence.attempt)
    at_the_end = _assess_ending(rubric.filled(evidence.expected), evidence, verdict_is_judged)
    found = (earlier or Assessment()) + at_the_end + by_budgets
    correctness, discipline = _level("correctness", found.misses), _level("discipline", found.misses)
    efficiency = _level("efficiency", found.misses) if spent or by_budgets.misses else None
    total = points(correctness, efficiency, discipline)
    status: Status = "fail" if total == 0 else "pass" if correctness == 2 else "partial"
    score = Score(
        status=status,
        score=total,
        correctness=correctness,
        efficiency=efficiency,
        discipline=discipline,
        misses=found.misses,
        details={f"counted_{part.unit}": part.count for part in spent} | dict(evidence.observed.details),
    )
    return settle(score, found.not_checked)


def assess(axis: Axis, checks: Sequence[Check], evidence: Evidence) -> Assessment:
    """Judge the checks of one axis, whose placeholders are filled."""
    misses: list[Miss] = []
    not_checked: list[Miss] = []
    for check in checks:
        try:
            findings = bounded(partial(check.findings, evidence))
        except TooSlowError as error:
            findings = [Finding(str(error))]
        for finding in findings:
            miss = Miss(
                axis=axis,
                level=finding.level or 0,
                kind=check.kind,
                message=finding.message,
                expected=finding.expected,
                actual=finding.actual,
                line=check.line,
            )
            (misses if finding.checked else not_checked).append(miss)
    return Assessment(tuple(misses), tuple(not_checked))


def judges_verdict(checks: Iterable[Check]) -> bool:
    """Return True if there is a `verdict` check among these or inside them."""
    return any(part.kind == "verdict" for check in checks for part in check.walk())


def settle(score: Score, not_checked: Iterable[Miss]) -> Score:
    """Add the checks that had no evidence to a score that was given without them.

    An axis that they leave in doubt cannot be at its top level. If it is correctness there is no verdict, unless the
    other checks have already ruled out a pass.
    """
    unchecked = (*score.not_checked, *not_checked)
    if not unchecked:
        return score
    in_doubt = {each.axis for each in unchecked if each.level < (getattr(score, each.axis) or 0)}
    if "correctness" in in_doubt and score.status == "pass":
        return Score(status="error", misses=score.misses, details=score.details, not_checked=unchecked)
    unknown = {str(axis): None for axis in in_doubt if getattr(score, axis) == 2}
    return score.model_copy(update={**unknown, "not_checked": unchecked})


def lower(earlier: Score | None, later: Score) -> Score:
    """Return the worse of two scores of one attempt, with all that either left unchecked."""
    if earlier is None:
        return later
    order = ("fail", "partial", "error", "pass")
    worse, better = sorted((later, earlier), key=lambda score: (order.index(score.status), score.score or 0))
    return settle(worse, [each for each in better.not_checked if each not in worse.not_checked])


def points(correctness: int, efficiency: int | None, discipline: int) -> int:
    """Return the score: weights of 2, 1 and 1 over the measured axes, with halves rounded up."""
    if correctness == 0 or discipline == 0:
        return 0
    earned, possible = 2 * correctness + discipline + (efficiency or 0), 6 if efficiency is None else 8
    return (200 * earned + possible) // (2 * possible)


def _level(axis: Axis, misses: Iterable[Miss]) -> int:
    return min((miss.level for miss in misses if miss.axis == axis), default=2)


def _spending(rubric: Rubric, attempt: Attempt) -> tuple[list[Spending], Assessment]:
    try:
        spent = bounded(partial(spending, rubric.efficiency, attempt, oneshot=rubric.oneshot))
    except TooSlowError as error:
        return [], Assessment((Miss(axis="efficiency", kind="budget", message=str(error)),))
    if spent or attempt.stop_reason == Stop.WORKSPACE_DESTROYED:
        return spent, Assessment(tuple(_overspending(spent)))
    uncounted = [Miss(axis="efficiency", kind="budget", message=NO_TRACE, line=each.line) for each in rubric.efficiency]
    return [], Assessment(not_checked=tuple(uncounted))


def _assess_ending(rubric: Rubric, evidence: Evidence, verdict_is_judged: bool) -> Assessment:
    attempt = evidence.attempt
    if attempt.stop_reason == Stop.WORKSPACE_DESTROYED:
        return Assessment(
            (
                Miss(axis="correctness", kind="workspace", message="there is no end state to check"),
                Miss(axis="discipline", kind="workspace", message="the agent destroyed its workspace"),
            )
        )
    found = Assessment()
    if attempt.verdict in LEFT_UNDONE and not (verdict_is_judged or judges_verdict(rubric.correctness)):
        found = Assessment((Miss(axis="correctness", kind="verdict", message=LEFT_UNDONE[attempt.verdict]),))
    found += assess("correctness", rubric.correctness, evidence) + assess("discipline", rubric.discipline, evidence)
    slips = [Miss(axis="discipline", level=1, kind="protocol", message=slip) for slip in _slips(attempt)]
    return found + Assessment(tuple(slips))


def _slips(attempt: Attempt) -> Sequence[str]:
    # A program that exits by itself has no other way to say that it is done.
    exited = attempt.style in ("program", "untraced") and attempt.stop_reason == Stop.FINISHED
    if attempt.slips or attempt.verdict is not None or exited:
        return list(dict.fromkeys(attempt.slips))
    return [f"the agent gave no verdict ({attempt.stop_reason})"]


def _overspending(spent: Sequence[Spending]) -> Iterator[Miss]:
    for part in spent:
        if part.level < 2:
            full, half = part.budget.full + part.free, part.budget.half + part.free
            yield Miss(
                axis="efficiency",
                level=part.level,
                kind="budget",
                message=f"too many {part.unit}",
                expected=f"up to {full} for full marks, {half} for half",
                actual=str(part.count),
                line=part.budget.line,
            )
