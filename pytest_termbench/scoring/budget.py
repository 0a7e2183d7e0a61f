"""Efficiency: how much work an agent may spend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from pytest_termbench.scoring.schema import Schema
from pytest_termbench.values.attempt import Attempt

FREE_ONESHOT_CALLS = 3
"""A program looks first and checks afterwards, where a one-shot model answers blind."""


class Budget(Schema):
    """Efficiency is 2 up to `full`, 1 up to `half`, and otherwise 0."""

    full: int = Field(ge=0)
    half: int = Field(ge=0)
    counts: Literal["commands", "calls"] = "commands"
    """Parsed shell commands, or tool calls."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.half < self.full:
            raise ValueError(
                f"`half` ({self.half}) is the larger allowance, so it cannot be below `full` ({self.full})"
            )
        return self


@dataclass(frozen=True)
class Spending:
    """What an attempt used of one budget."""

    budget: Budget
    unit: str
    count: int
    free: int = 0

    @property
    def level(self) -> int:
        charged = self.count - self.free
        return 2 if charged <= self.budget.full else 1 if charged <= self.budget.half else 0


def spending(budgets: Sequence[Budget], attempt: Attempt, *, oneshot: bool) -> list[Spending]:
    """Return what an attempt used of each budget that applies, and nothing when efficiency cannot be measured."""
    calls = len(attempt.calls)
    if attempt.style == "untraced":
        return []
    if attempt.style == "program":
        fitting = [budget for budget in budgets if budget.counts == "calls"] or budgets
        return [Spending(budget, "calls", calls, FREE_ONESHOT_CALLS if oneshot else 0) for budget in fitting]
    from pytest_termbench.scoring.commands.parser import count_commands  # Only these attempts need the shell reader.

    return [
        Spending(budget, budget.counts, calls if budget.counts == "calls" else count_commands(attempt.commands))
        for budget in budgets
    ]
