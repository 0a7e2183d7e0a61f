"""Means, intervals over scenarios, pass rates, and the comparison of two results.

Scores are bounded, often nearly all alike, and few. A plain t or bootstrap interval then shrinks to nothing and claims
a certainty that the data lack. Both intervals here are adjusted Wald intervals, which add a few imagined scenarios at
each end of the scale. On equally weighted all-or-nothing scores they are the published intervals named below, but for
Bessel's correction, without which three scenarios cover the truth too seldom.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from statistics import NormalDist
from typing import Literal

from pytest_termbench.reporting.noise import Noise, Sample
from pytest_termbench.reporting.not_checked import in_doubt, kinds_lacking
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.score import Axis
from pytest_termbench.values.summary import Change, Comparison, Interval, Outcome, Result, ScenarioResult

Z = NormalDist().inv_cdf(0.975)

Measure = Axis | Literal["score"]
ScenarioPairs = Sequence[tuple[ScenarioResult, ScenarioResult]]


def score_interval(scores: Sequence[float], weights: Sequence[float]) -> Interval:
    """Return Agresti and Coull's interval for a weighted mean of scenario scores."""
    return _adjusted_wald(scores, weights, ends=(0, 100), imagined=Z**2 / 2)


def difference_interval(differences: Sequence[float], weights: Sequence[float]) -> Interval:
    """Return Bonett and Price's interval for a weighted mean of paired differences."""
    return _adjusted_wald(differences, weights, ends=(-100, 100), imagined=1)


def pass_at_k(attempts: int, passed: int, k: int) -> float:
    """Return the chance that at least one of k attempts, drawn from those made, passed."""
    return 1 - math.comb(attempts - passed, k) / math.comb(attempts, k)


def pass_hat_k(attempts: int, passed: int, k: int) -> float:
    """Return the chance that all of k attempts, drawn from those made, passed."""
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


def exact(number: float) -> Fraction:
    """Return the number as it was written: 0.1 is a tenth."""
    return Fraction(number) if isinstance(number, int) else Fraction(str(number))


def inexact(number: Fraction | None) -> float | None:
    return None if number is None else float(number)


def attempts_mean(
    attempts: Iterable[Outcome], measure: Measure = "score", unscored: int | None = None
) -> Fraction | None:
    """Average the attempts, from 0 to 100. Errors, missing results and axes not checked count as `unscored`, or not."""
    values: list[int | Fraction] = []
    for outcome in attempts:
        if (value := getattr(outcome, measure)) is not None:
            # Whole numbers are exact as they are, and far quicker to add.
            values.append((value if isinstance(value, int) else exact(value)) * (1 if measure == "score" else 50))
        elif unscored is not None and (outcome.score is None or in_doubt(outcome, measure)):
            values.append(unscored)
    return Fraction(sum(values), len(values)) if values else None


def pack_mean(
    pack: PackInfo, scenarios: Iterable[ScenarioResult], measure: Measure = "score", unscored: int | None = None
) -> Fraction | None:
    """Total some or all of a pack's scenarios, by the pack's rule."""
    means = [(scenario.category, attempts_mean(scenario.attempts, measure, unscored)) for scenario in scenarios]
    return total(pack, [(category, mean) for category, mean in means if mean is not None])


def total(pack: PackInfo, means: Sequence[tuple[str, Fraction]]) -> Fraction | None:
    """Total scenario means, each given with its category."""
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
    """Return each scenario's part in the total, given its category. Absent categories drop out."""
    sizes = Counter(categories)
    weights = {name: exact(pack.categories[name].weight if name in pack.categories else 1) for name in sizes}
    whole = sum(weights.values())
    if pack.total == "flat" or not whole:
        return [Fraction(1, len(categories))] * len(categories)
    each = {name: weights[name] / whole / size for name, size in sizes.items()}
    return [each[name] for name in categories]


def _half_up(number: Fraction) -> Fraction:
    return Fraction(math.floor(number + Fraction(1, 2)))


def compare(pack: PackInfo, before: Result, after: Result) -> Comparison:
    """Compare two results over the scenarios that both scored with the same content."""
    pairs = unchanged_pairs(before, after)
    scored = [(old, new) for old, new in pairs if old.scored and new.scored]
    changes = [Change(scenario=new.id, before=old.score or 0, after=new.score or 0) for old, new in scored]
    differences = [change.after - change.before for change in changes]
    weights = [float(share) for share in shares(pack, [new.category for _, new in scored])] if scored else []

    old_ids, new_ids = ({scenario.id: None for scenario in result.scenarios} for result in (before, after))
    left_out: dict[str, Literal["added", "removed", "changed", "unscored"]] = {
        name: "added" if name not in old_ids else "removed" if name not in new_ids else "changed"
        for name in new_ids | old_ids
    }
    left_out |= {new.id: "unscored" for _, new in pairs}
    for change in changes:
        del left_out[change.scenario]
    moved = [change for change in changes if change.after != change.before]
    difference = -drop(pack, scored) if scored else None
    # The test looks for a drop, so a gain is tested with the runs swapped.
    noise = Noise([each.swapped() if (difference or 0) > 0 else each for each in samples(pack, scored)])
    return Comparison(
        pack=after.pack,
        variant=after.variant,
        against=before.variant,
        paired=len(scored),
        difference=inexact(difference),
        interval=difference_interval(differences, weights) if scored else None,
        changes=tuple(sorted(moved, key=lambda change: change.after - change.before)),
        left_out=left_out,
        p_value=noise.p_value() if scored else None,
        beyond_noise=noise.is_clear_drop() if scored else None,
        not_checked_for_variant=_lacking_checks([(new, old) for old, new in scored], before.agent == after.agent),
        not_checked_for_against=_lacking_checks(scored, before.agent == after.agent),
    )


def _lacking_checks(pairs: ScenarioPairs, same_agent: bool) -> dict[str, tuple[str, ...]]:
    found = {one.id: kinds_lacking(one.attempts, other.attempts, same_agent=same_agent) for one, other in pairs}
    return {name: tuple(sorted(kinds)) for name, kinds in found.items() if kinds}


def unchanged(old: ScenarioResult, new: ScenarioResult) -> bool:
    """Return True if two results are of the same content. The wider digest counts only where both have it."""
    wider = old.inputs_digest is None or new.inputs_digest is None or old.inputs_digest == new.inputs_digest
    return old.digest == new.digest and wider


def unchanged_pairs(before: Result, after: Result) -> ScenarioPairs:
    """Pair the scenarios that both results have, unchanged."""
    old = {scenario.id: scenario for scenario in before.scenarios}
    return [(old[new.id], new) for new in after.scenarios if new.id in old and unchanged(old[new.id], new)]


def drop(
    pack: PackInfo, pairs: ScenarioPairs, unscored_before: int | None = None, unscored_after: int | None = None
) -> Fraction:
    """Return the weighted mean fall in score, with the errors and missing results of each side counted as given."""
    drops = []
    for old, new in pairs:
        before = attempts_mean(old.attempts, unscored=unscored_before)
        after = attempts_mean(new.attempts, unscored=unscored_after)
        if before is not None and after is not None:
            drops.append((new.category, before - after))
    return weighted_mean(pack, drops)


def samples(
    pack: PackInfo, pairs: ScenarioPairs, unscored_before: int | None = None, unscored_after: int | None = None
) -> list[Sample]:
    """Return each pair's weight and scores. Errors and missing results count as given, or not at all."""
    weights = shares(pack, [new.category for _, new in pairs]) if pairs else []
    return [
        Sample(float(weight), _scores(old, unscored_before), _scores(new, unscored_after))
        for weight, (old, new) in zip(weights, pairs, strict=True)
    ]


def _scores(scenario: ScenarioResult, unscored: int | None) -> list[float]:
    scores = (unscored if outcome.score is None else outcome.score for outcome in scenario.attempts)
    return [score for score in scores if score is not None]
