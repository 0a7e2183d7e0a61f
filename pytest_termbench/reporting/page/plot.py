"""Where each variant stands in the plot of score against cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pytest_termbench.reporting import costs, wording
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.summary import Effort, Result

# Beyond this ratio between the dearest and the cheapest, a linear axis would heap the cheap ones at its start.
_LOGARITHMIC_FROM = 20


class Dot(NamedTuple):
    rank: int
    result: Result
    spent: str
    x: float | None
    """In percent of the axis. None where the cost or the score is unknown."""


class Plot(NamedTuple):
    measure: str
    logarithmic: bool
    ticks: list[tuple[float, str]]
    dots: list[Dot]


def plot_costs(ranking: Sequence[Result], efforts: Mapping[str, Effort]) -> Plot | None:
    """Plot the cost of an attempt, or its tokens if fewer than two costs are known. Return None if nor are those."""
    usages = [efforts[result.variant].usage for result in ranking]
    return _plot("cost", ranking, usages, lambda usage: usage.cost_usd, costs.dollars) or _plot(
        "tokens", ranking, usages, lambda usage: usage.tokens, lambda tokens: wording.amount(round(tokens))
    )


def _plot(
    measure: str,
    ranking: Sequence[Result],
    usages: Sequence[Usage],
    total: Callable[[Usage], float | None],
    write: Callable[[float], str],
) -> Plot | None:
    amounts = [costs.per_attempt(total(usage), result) for result, usage in zip(ranking, usages, strict=True)]
    known = [amount for amount in amounts if amount is not None]
    if len(known) < 2 or max(known) <= 0:
        return None
    logarithmic = 0 < min(known) < max(known) / _LOGARITHMIC_FROM
    ticks = _powers_of_ten(min(known), max(known)) if logarithmic else _round_steps(max(known))
    scale: Callable[[float], float] = math.log10 if logarithmic else float

    def place(amount: float) -> float:
        return round(100 * (scale(amount) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0])), 2)

    dots = [
        Dot(rank, result, f"{measure} unknown", None)
        if amount is None
        else Dot(rank, result, write(amount), place(amount))
        for rank, (result, amount) in enumerate(zip(ranking, amounts, strict=True), 1)
    ]
    return Plot(measure, logarithmic, [(place(tick), write(tick)) for tick in ticks], dots)


def _powers_of_ten(least: float, most: float) -> list[float]:
    return [10.0**power for power in range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)]


def _round_steps(most: float) -> list[float]:
    """Return up to four round steps from 0 that reach `most`."""
    unit = 10.0 ** math.floor(math.log10(most / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 4 * unit * factor >= most)
    return [step * number for number in range(math.ceil(most / step) + 1)]
