"""The gate's verdict on one result against another: by the tolerance alone, or allowing for the noise."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_termbench.reporting import not_checked, sequential, stats, wording
from pytest_termbench.reporting.baseline import ResultPair
from pytest_termbench.reporting.noise import Noise
from pytest_termbench.reporting.sequential import Look
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.summary import Comparison, Decision, Reason, Summary


class PairVerdict(NamedTuple):
    pair: ResultPair
    comparison: Comparison
    reason: Reason
    open: bool
    """More attempts are needed, and allowed."""


def judge_pairs(summary: Summary, pairs: Sequence[ResultPair]) -> list[PairVerdict]:
    """Judge each pair, all of which have an unchanged scenario. Together they have the error rate of one."""
    return [_Change(summary.settings, summary.packs[pair.after.pack], pair, len(pairs)).judge() for pair in pairs]


class _Change:
    """One pair. An attempt with no score may have been anything, so each rule is tried on both extremes."""

    def __init__(self, settings: Settings, pack: PackInfo, pair: ResultPair, comparisons: int) -> None:
        self._gate, self._rounds, self._pack, self._pair = settings.gate, settings.attempts, pack, pair
        self._scenarios = stats.unchanged_pairs(pair.before, pair.after)
        self._comparison = stats.compare(pack, pair.before, pair.after).model_copy(update={"same_run": pair.same_run})
        self._whole = all(each.scored == len(each.attempts) for both in self._scenarios for each in both)
        self._worst = Noise(stats.samples(pack, self._scenarios, 100, 0))
        self._best = self._worst if self._whole else Noise(stats.samples(pack, self._scenarios, 0, 100))
        self._tolerance = f"the tolerance of {self._gate.tolerance:g}"
        self._more_allowed = self._rounds < (self._gate.max_attempts or 0)
        self._look = self._this_look(comparisons)

    def _this_look(self, comparisons: int) -> Look:
        if not (most := self._gate.max_attempts):
            return sequential.only_look(self._gate.tolerance, comparisons)
        stored = None if self._pair.same_run else max(len(old.attempts) for old, _ in self._scenarios)
        return sequential.looks(self._gate.tolerance, most, stored, comparisons)[self._rounds - 1]

    def judge(self) -> PairVerdict:
        gate, comparison = self._gate, self._comparison
        decision, why = self._by_noise() if gate.significant or gate.max_attempts else self._by_tolerance()
        if comparison.beyond_noise and (comparison.p_value or 0) > self._look.level:
            comparison = comparison.model_copy(update={"beyond_noise": False})
        change = "no score yet" if comparison.difference is None else f"{comparison.difference:+.1f} points"
        rounds = f" after {self._rounds} of at most {gate.max_attempts} rounds" if gate.max_attempts else ""
        still_open = decision == "undecided" and self._more_allowed
        if decision == "met" and any(map(not_checked.can_hide_a_failure, comparison.not_checked_for_variant.values())):
            decision, why = "undecided", f"what was not checked may hide a drop beyond {self._tolerance}"
        text = f"against {wording.reference(comparison)}, {change}{rounds} ({wording.coverage(comparison)}): {why}"
        if different := wording.different_checks(comparison, (wording.reference(comparison), comparison.variant)):
            text += f". {different}"
        return PairVerdict(self._pair, comparison, Reason(decision=decision, text=text), still_open)

    def _by_tolerance(self) -> tuple[Decision, str]:
        worst, best = (stats.drop(self._pack, self._scenarios, *unscored) for unscored in ((100, 0), (0, 100)))
        allowed = stats.exact(self._gate.tolerance)
        if worst <= allowed:
            why = f"no drop beyond {self._tolerance}"
            if self._whole and self._worst.varies and not self._look.rules_out_drop(self._worst):
                why += (
                    f". That is within the noise between attempts, which could hide a drop of {self._missable()}; "
                    "--bench-max-attempts adds attempts until it is clear"
                )
            return "met", why
        if best <= allowed:
            return self._hidden()
        why = f"{self._drop(float(best))}, beyond {self._tolerance}"
        if self._whole and not self._look.finds_drop(self._best):
            why += (
                ". That is within the noise between attempts; --bench-significant counts only a drop beyond the noise, "
                "and --bench-max-attempts adds attempts until it is clear"
            )
        return "missed", why

    def _by_noise(self) -> tuple[Decision, str]:
        look, worst = self._look, self._worst
        if look.finds_drop(self._best):
            chance = wording.p_value(self._best.p_value())
            return "missed", (
                f"{self._drop(self._best.drop)}, beyond {self._tolerance} and the noise between attempts ({chance})"
            )
        if not self._whole and look.finds_drop(worst):
            return self._hidden()
        if look.rules_out_drop(worst):
            return "met", f"a drop of {2 * look.tolerance:g} or more on these scenarios is ruled out"
        if self._more_allowed:
            return "undecided", f"no clear drop so far, but one of up to {self._missable()} is not ruled out"
        if self._best.drop > look.tolerance:
            found = f"beyond {self._tolerance}, but within the noise between attempts"
        else:
            found = f"no drop beyond {self._tolerance}"
        return "met", f"{found}; a drop of up to {self._missable()} could have been missed"

    def _hidden(self) -> tuple[Decision, str]:
        return "undecided", f"attempts with no score, here or in the baseline, may hide a drop beyond {self._tolerance}"

    def _drop(self, points: float) -> str:
        return f"a drop of {'' if self._whole else 'at least '}{wording.points_near(points, self._gate.tolerance)}"

    def _missable(self) -> str:
        return wording.points(self._worst.largest_drop(self._look.z))
