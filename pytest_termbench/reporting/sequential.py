"""When to stop adding rounds of attempts: a group sequential test with Lan and DeMets's error spending.

Each look at the results may be wrong, so each is given only a part of the two error rates. The parts follow from the
numbers of attempts alone. Both rates hold whichever looks are taken, so a verdict needs no record of earlier ones.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

from pytest_termbench.reporting.noise import FALSE_ALARMS, Noise

MISSES = 1 / 8
"""The most that the chance of ruling out a drop that is real may be."""
MOST_ATTEMPTS = 100
_NORMAL = NormalDist()


class Look(NamedTuple):
    """What one look at the results demands of a comparison."""

    tolerance: float
    level: float
    """The largest p-value of a clear drop."""
    z: float
    """The standard errors that must lie between the result and a drop that is ruled out."""

    def finds_drop(self, noise: Noise) -> bool:
        """Return True for a drop beyond both the tolerance and the noise."""
        return noise.drop > self.tolerance and noise.is_clear_drop(self.level)

    def rules_out_drop(self, noise: Noise) -> bool:
        """Return True if a drop of twice the tolerance is ruled out."""
        return noise.rules_out(2 * self.tolerance, self.z)


def only_look(tolerance: float, comparisons: int = 1) -> Look:
    """Return the look of a run with a fixed number of attempts. Its comparisons share the false alarms equally."""
    return Look(tolerance, FALSE_ALARMS / comparisons, _NORMAL.inv_cdf(1 - MISSES))


@cache
def looks(tolerance: float, most: int, baseline_attempts: int | None, comparisons: int = 1) -> tuple[Look, ...]:
    """Return the look after each of `most` rounds. `baseline_attempts` is None if each round adds to both sides."""
    information = [1 / (1 / rounds + 1 / (baseline_attempts or rounds)) for rounds in range(1, most + 1)]
    times = [each / information[-1] for each in information]
    # Kim and DeMets's power family. Most runs hold no drop, so misses are spent early to end those soon, and false
    # alarms are saved for the late looks, where a small drop can show.
    drop = boundaries(times, [FALSE_ALARMS / comparisons * time**3 for time in times])
    no_drop = boundaries(times, [MISSES * time**0.5 for time in times])
    return tuple(Look(tolerance, _NORMAL.cdf(-one), other) for one, other in zip(drop, no_drop, strict=True))


def boundaries(times: Sequence[float], spent: Sequence[float]) -> list[float]:
    """Return, for each look, the z that chance alone has passed by then with the probability in `spent`.

    `times` are the shares of all information that the looks have. This is the recursive integration of Armitage,
    McPherson and Rowe: it follows, on a grid, the paths of a Brownian motion that have not yet crossed.
    """
    steps = [math.sqrt(time - earlier) for earlier, time in zip([0, *times], times, strict=False)]
    points, masses, found = [0.0], [1.0], []
    for index, (time, step) in enumerate(zip(times, steps, strict=True)):
        edge = _edge(points, masses, step, spent[index] - (spent[index - 1] if index else 0))
        found.append(edge / math.sqrt(time))
        if index + 1 < len(times):
            spacing = min(step, steps[index + 1]) / 3
            points, masses = _advance(points, masses, step, -5 * math.sqrt(time), edge, spacing)
    return found


def _edge(points: list[float], masses: list[float], step: float, chance: float) -> float:
    """Return the height that the paths pass, in one more step, with this chance."""
    low, high = points[0] - 8 * step, points[-1] + 8 * step
    for _ in range(30):
        middle = (low + high) / 2
        near = bisect_left(points, middle - 8 * step)
        passing = sum(
            mass * _NORMAL.cdf((point - middle) / step)
            for point, mass in zip(points[near:], masses[near:], strict=True)
        )
        low, high = (middle, high) if passing > chance else (low, middle)
    return high


def _advance(
    points: list[float], masses: list[float], step: float, low: float, high: float, spacing: float
) -> tuple[list[float], list[float]]:
    """Move the paths on by one step, and return those between `low` and `high`, weighted by Simpson's rule."""
    intervals = 2 * math.ceil((high - low) / spacing / 2)
    spacing = (high - low) / intervals
    new_points, new_masses = [low + index * spacing for index in range(intervals + 1)], []
    for index, point in enumerate(new_points):
        near = range(bisect_left(points, point - 6 * step), bisect_left(points, point + 6 * step))
        density = sum(masses[each] * math.exp(-(((point - points[each]) / step) ** 2) / 2) for each in near)
        simpson = 1 if index in (0, intervals) else 4 if index % 2 else 2
        new_masses.append(density / (step * math.sqrt(math.tau)) * simpson * spacing / 3)
    return new_points, new_masses
