"""The difference between two results, scenario by scenario."""

from fractions import Fraction
from typing import Literal

from pytest_termbench.reporting import stats
from pytest_termbench.reporting.means import inexact, scenario_mean, shares, weighted_mean
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.summary import Change, Comparison, Result, ScenarioResult


def compare(pack: PackInfo, before: Result, after: Result) -> Comparison:
    pairs = same_content(before, after)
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
    return Comparison(
        pack=after.pack,
        variant=after.variant,
        against=before.variant,
        paired=len(scored),
        difference=inexact(difference(pack, scored)),
        interval=stats.difference_interval(differences, weights) if scored else None,
        changes=tuple(sorted(moved, key=lambda change: change.after - change.before)),
        left_out=left_out,
    )


def same_content(before: Result, after: Result) -> list[tuple[ScenarioResult, ScenarioResult]]:
    old = {(scenario.id, scenario.digest): scenario for scenario in before.scenarios}
    return [(old[new.id, new.digest], new) for new in after.scenarios if (new.id, new.digest) in old]


def difference(
    pack: PackInfo,
    pairs: list[tuple[ScenarioResult, ScenarioResult]],
    unscored_before: int | None = None,
    unscored_after: int | None = None,
) -> Fraction | None:
    """The weighted mean change, with the errors and missing results of each side counted as given."""
    changes = []
    for old, new in pairs:
        before, after = scenario_mean(old, unscored=unscored_before), scenario_mean(new, unscored=unscored_after)
        if before is not None and after is not None:
            changes.append((new.category, after - before))
    return weighted_mean(pack, changes) if changes else None
