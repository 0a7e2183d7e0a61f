"""Intervals and pass rates.

Scores are bounded, often nearly all alike, and few. A plain t or bootstrap interval then shrinks to nothing and claims
a certainty that the data lack. Both intervals here are adjusted Wald intervals, which add a few imagined scenarios at
each end of the scale. On equally weighted all-or-nothing scores they are the published intervals named below, but for
Bessel's correction, without which three scenarios cover the truth too seldom.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pytest_termbench.values.summary import Interval

Z = NormalDist().inv_cdf(0.975)


def score_interval(scores: Sequence[float], weights: Sequence[float]) -> Interval:
    """For a weighted mean of scenario scores: Agresti and Coull's interval."""
    return _adjusted_wald(scores, weights, ends=(0, 100), imagined=Z**2 / 2)


def difference_interval(differences: Sequence[float], weights: Sequence[float]) -> Interval:
    """For a weighted mean of paired differences: Bonett and Price's interval."""
    return _adjusted_wald(differences, weights, ends=(-100, 100), imagined=1)


def pass_at_k(attempts: int, passed: int, k: int) -> float:
    """The chance that at least one of k attempts, drawn from those made, passed."""
    return 1 - math.comb(attempts - passed, k) / math.comb(attempts, k)


def pass_hat_k(attempts: int, passed: int, k: int) -> float:
    """The chance that all of k attempts, drawn from those made, passed."""
    return math.comb(passed, k) / math.comb(attempts, k)


def _adjusted_wald(
    values: Sequence[float], weights: Sequence[float], *, ends: tuple[float, float], imagined: float
) -> Interval:
    # Scaled so that they add up to Kish's effective sample size: unequal weights carry less information.
    scale = math.fsum(weights) / math.fsum(weight**2 for weight in weights)
    points = [(value, weight * scale) for value, weight in zip(values, weights, strict=True)]
    size = math.fsum(weight for _, weight in points) + 2 * imagined
    centre = (math.fsum(value * weight for value, weight in points) + imagined * sum(ends)) / size
    spread = math.fsum((weight * (value - centre)) ** 2 for value, weight in points)
    spread += imagined * sum((end - centre) ** 2 for end in ends)
    margin = Z * math.sqrt(spread / (size * (size - 1)))
    return Interval(low=max(ends[0], centre - margin), high=min(ends[1], centre + margin))
