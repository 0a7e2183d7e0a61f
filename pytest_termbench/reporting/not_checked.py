"""What the checks that had no evidence leave open, for gates and comparisons."""

from collections.abc import Iterable, Iterator, Sequence

from pytest_termbench.values.score import Miss
from pytest_termbench.values.summary import Outcome, ScenarioResult

_BUDGET = "budget"
_MOST_FOR_A_SLIP = 17
"""One level of discipline is worth a sixth of the score at most."""


def in_doubt(outcome: Outcome, axis: str) -> bool:
    """Return True if a check with no evidence could have lowered this axis."""
    return any(each.axis == axis for each in _open(outcome))


def may_have_failed(outcome: Outcome) -> bool:
    """Return True for a pass that a check with no evidence could have made a failure."""
    return outcome.status == "pass" and lowest_score(outcome) == 0


def lowest_score(outcome: Outcome) -> float | None:
    """Return the score if every check with no evidence had missed. A score is defined without an uncounted budget."""
    levels = [each.level for each in _open(outcome) if each.axis != "efficiency"]
    if outcome.score is None or not levels:
        return outcome.score
    return max(outcome.score - _MOST_FOR_A_SLIP, 0) if min(levels) else 0


def at_their_lowest(scenarios: Iterable[ScenarioResult]) -> Iterator[ScenarioResult]:
    """Yield the scenarios with `lowest_score` for each attempt."""
    for scenario in scenarios:
        attempts = tuple(each.model_copy(update={"score": lowest_score(each)}) for each in scenario.attempts)
        yield scenario.model_copy(update={"attempts": attempts})


def fully_checked(scenarios: Iterable[ScenarioResult], axis: str) -> Iterator[ScenarioResult]:
    """Yield the scenarios without the attempts in which a check of this axis had no evidence.

    Of those attempts only the bad ones have a level, which would pull a mean down.
    """
    for scenario in scenarios:
        kept = [each for each in scenario.attempts if not any(check.axis == axis for check in each.not_checked or ())]
        yield scenario if len(kept) == len(scenario.attempts) else scenario.model_copy(update={"attempts": tuple(kept)})


def kinds(outcomes: Iterable[Outcome]) -> set[str]:
    """Return the kinds of check that had no evidence in any of these attempts."""
    return {each.kind for outcome in outcomes for each in outcome.not_checked or ()}


def kinds_lacking(one: Sequence[Outcome], other: Sequence[Outcome], *, same_agent: bool) -> set[str]:
    """Return the kinds of check that `other` was judged by at a scenario, and that `one` earned its points without."""
    earning = [each for each in one if each.score]
    if any(each.not_checked is None for each in earning):
        # An earlier release did not record them, but it shows an uncounted budget.
        uncounted = any(each.efficiency is None and each.discipline is not None for each in earning)
        return {_BUDGET} if uncounted and any(each.efficiency is not None for each in other) else set()
    unrecorded = [each for each in other if each.score is not None and each.not_checked is None]
    if same_agent and any(each.efficiency is None for each in unrecorded):
        return set()
    return kinds(earning) - kinds(other)


def can_hide_a_failure(lacking: Iterable[str]) -> bool:
    return any(kind != _BUDGET for kind in lacking)


def _open(outcome: Outcome) -> Iterator[Miss]:
    for each in outcome.not_checked or ():
        level = getattr(outcome, each.axis)
        if level is None or each.level < level:
            yield each
