"""How an attempt was judged."""

from typing import Literal

from pydantic import JsonValue

from pytest_termbench.values.base import Value

Axis = Literal["correctness", "efficiency", "discipline"]
AXES: tuple[Axis, ...] = ("correctness", "efficiency", "discipline")

Status = Literal["pass", "partial", "fail", "error"]
STATUSES: tuple[Status, ...] = ("pass", "partial", "fail", "error")


class Miss(Value):
    """A check that did not hold. Its texts are excerpts, short enough to print."""

    axis: Axis
    level: int = 0
    """The most that the axis can now be."""
    kind: str
    """The sort of check: `file`, `run`, `only_changes`, `verdict`, `protocol`, `budget`, `reward`, `tampering`, ..."""
    message: str
    expected: str | None = None
    actual: str | None = None
    line: int | None = None
    """Where the check stands in the scenario's file."""


class Score(Value):
    """An axis that cannot be measured is None."""

    status: Status
    score: int | float | None = None
    correctness: int | None = None
    efficiency: int | None = None
    discipline: int | None = None
    raw_reward: float | None = None
    misses: tuple[Miss, ...] = ()
    details: dict[str, JsonValue] = {}
    """Small facts from the grader, such as the number of commands that it counted."""
