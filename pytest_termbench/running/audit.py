"""`--bench-audit`: holding a scenario's checks against answers whose grade is known."""

from typing import Literal, Self

from pytest_termbench.formats.protocol import Example
from pytest_termbench.values.base import Value
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.score import Score
from pytest_termbench.values.trial import Key, Trial

Problem = Literal["false pass", "false failure", "wrong level", "error"]


def objection(example: Example, score: Score) -> str | None:
    """Say what is wrong with the grade that `example` got, if anything."""
    passed = score.status == "pass"
    if passed and not example.passes:
        found = f"False pass: {example.name!r} is a wrong answer, yet it scores {score.score}."
        return f"{found}\n{example.advice}" if example.advice else found
    if example.passes and not passed:
        return f"False failure: {example.name!r} is a right answer, yet it scores {score.score}."
    for axis, level in example.axes.items():
        if getattr(score, axis) != level:
            return f"Wrong level: {example.name!r} should get {axis} {level}, not {getattr(score, axis)}."
    if example.solution is None and score.score != 100:
        return f"Wrong level: the reference solution scores {score.score}, not 100."
    return None


class AuditRow(Value):
    """How one known answer fared."""

    key: Key
    answer: str
    should_pass: bool
    score: float | None
    problem: Problem | None
    fault: str | None = None
    """The scenario's, against which it was played."""
    category: str
    blind_in: PackInfo | None = None
    """For a blind answer, the pack over which it is totalled."""

    @classmethod
    def of(cls, example: Example, trial: Trial, pack: PackInfo, outcome: Score | AttemptError) -> Self:
        return cls(
            key=trial.key,
            answer=example.name,
            should_pass=example.passes,
            score=outcome.score if isinstance(outcome, Score) else None,
            problem=_problem(example, outcome),
            fault=trial.fault,
            category=trial.scenario.category,
            blind_in=pack if example.blind else None,
        )


def _problem(example: Example, outcome: Score | AttemptError) -> Problem | None:
    if isinstance(outcome, AttemptError):
        return "error"
    if (outcome.status == "pass") != example.passes:
        return "false failure" if example.passes else "false pass"
    return "wrong level" if objection(example, outcome) else None
