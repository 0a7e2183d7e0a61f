"""How attempts add up to a score. The arithmetic is exact, so neither order nor rounding can tip a gate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Literal

from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.score import Axis
from pytest_termbench.values.summary import ScenarioResult

Measure = Axis | Literal["score"]


def exact(number: float) -> Fraction:
    """The number as it was written: 0.1 is a tenth."""
    return Fraction(number) if isinstance(number, int) else Fraction(str(number))


def inexact(number: Fraction | None) -> float | None:
    return None if number is None else float(number)


def scenario_mean(scenario: ScenarioResult, measure: Measure = "score", unscored: int | None = None) -> Fraction | None:
    """From 0 to 100. Errors and missing results count as `unscored`, or not at all."""
    values = []
    for outcome in scenario.attempts:
        if (value := getattr(outcome, measure)) is not None:
            values.append(exact(value) * (1 if measure == "score" else 50))
        elif outcome.score is None and unscored is not None:
            values.append(Fraction(unscored))
    return sum(values, Fraction()) / len(values) if values else None


def pack_mean(
    pack: PackInfo, scenarios: Iterable[ScenarioResult], measure: Measure = "score", unscored: int | None = None
) -> Fraction | None:
    """The total of some or all of a pack's scenarios, by the pack's rule."""
    means = [(scenario.category, scenario_mean(scenario, measure, unscored)) for scenario in scenarios]
    return total(pack, [(category, mean) for category, mean in means if mean is not None])


def total(pack: PackInfo, means: Sequence[tuple[str, Fraction]]) -> Fraction | None:
    """The total of scenario means, each given with its category."""
    if not means:
        return None
    if pack.total == "rounded":
        by_category = defaultdict(list)
        for category, mean in means:
            by_category[category].append(mean)
        rounded = [(category, _half_up(sum(each, Fraction()) / len(each))) for category, each in by_category.items()]
        return _half_up(weighted_mean(pack, rounded))
    return weighted_mean(pack, means)


def weighted_mean(pack: PackInfo, values: Sequence[tuple[str, Fraction]]) -> Fraction:
    weights = shares(pack, [category for category, _ in values])
    return sum((weight * value for weight, (_, value) in zip(weights, values, strict=True)), Fraction())


def shares(pack: PackInfo, categories: Sequence[str]) -> list[Fraction]:
    """Each scenario's part in the total, given its category. Absent categories drop out."""
    sizes = Counter(categories)
    weights = {name: exact(pack.categories[name].weight if name in pack.categories else 1) for name in sizes}
    whole = sum(weights.values())
    if pack.total == "flat" or not whole:
        return [Fraction(1, len(categories))] * len(categories)
    return [weights[name] / whole / sizes[name] for name in categories]


def _half_up(number: Fraction) -> Fraction:
    return Fraction(math.floor(number + Fraction(1, 2)))
