"""The gate's conditions on a run by itself: least scores, and scenarios that must pass."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from pytest_termbench.reporting import not_checked, wording
from pytest_termbench.reporting.matching import matches
from pytest_termbench.reporting.stats import Measure, exact, pack_mean
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import listing
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Plan
from pytest_termbench.values.scenario import Category, PackInfo, ScenarioInfo
from pytest_termbench.values.score import AXES
from pytest_termbench.values.summary import Reason, Result, ScenarioResult


class Floor(NamedTuple):
    """The least that `measure` may be over some scenarios, given by pack and id."""

    label: str
    least: Fraction
    measure: Measure
    scenarios: frozenset[tuple[str, str]]

    def judge(self, pack: PackInfo, result: Result) -> Iterator[Reason]:
        """Yield how the result stands, unless it has none of the scenarios."""
        members = [each for each in result.scenarios if (result.pack, each.id) in self.scenarios]
        if not members:
            return
        value, best = (pack_mean(pack, members, self.measure, unscored) for unscored in (None, 100))
        least = float(self.least)
        floor = f"the floor of {least:.10g}" + (" out of 100" if 0 < least < 1 else "")  # 0.8 may have meant 80.
        unscored = any(each.scored < len(each.attempts) for each in members)
        unchecked = self._left_open(pack, members)

        def shown(score: Fraction) -> str:
            return wording.points_near(float(score), least)

        if best is None:
            yield Reason(decision="undecided", text=f"{self.label} could not be measured, so {floor} cannot be judged")
        elif best < self.least and (unscored or unchecked):
            most = shown(best)
            unknown = "the unscored attempts would get" if unscored else "was not checked"
            yield Reason(decision="missed", text=f"{self.label} is at most {most}, whatever {unknown}: under {floor}")
        elif unchecked:
            known = "could not be measured" if value is None else f"is at most {shown(best)}"
            text = (
                f"{self.label} {known}, so {floor} cannot be judged; {wording.not_checked_in(unchecked, self.measure)}"
            )
            yield Reason(decision="undecided", text=text)
        elif value is None or unscored:
            so_far = "has no value yet" if value is None else f"is {shown(value)} so far"
            yield Reason(decision="undecided", text=f"{self.label} {so_far}, against {floor}")
        elif value < self.least:
            yield Reason(decision="missed", text=f"{self.label} {shown(value)} is under {floor}")
        else:
            yield Reason(decision="met", text=f"{self.label} {shown(value)} reaches {floor}")

    def _left_open(self, pack: PackInfo, members: list[ScenarioResult]) -> list[ScenarioResult]:
        """Return the scenarios with a check that had no evidence, if this floor needs those checks."""
        if self.measure != "score":
            return [each for each in members if any(not_checked.in_doubt(one, self.measure) for one in each.attempts)]
        found = [each for each in members if any(not_checked.lowest_score(one) != one.score for one in each.attempts)]
        return found if found and (pack_mean(pack, not_checked.at_their_lowest(members)) or 0) < self.least else []


class MustPass(NamedTuple):
    """Scenarios, by pack and id, of which every attempt must pass."""

    label: str
    scenarios: frozenset[tuple[str, str]]

    def judge(self, pack: PackInfo, result: Result) -> Iterator[Reason]:
        """Yield how the result stands, unless it has none of the scenarios."""
        members = [each for each in result.scenarios if (result.pack, each.id) in self.scenarios]
        if failed := [
            f"{each.id} passed {each.passed} of {each.scored}" for each in members if each.passed < each.scored
        ]:
            yield Reason(decision="missed", text=f"{self.label} must pass: {listing(failed)}")
        elif unscored := [each.id for each in members if each.scored < len(each.attempts)]:
            yield Reason(
                decision="undecided", text=f"{self.label} must pass, and a score is lacking for {listing(unscored)}"
            )
        elif unchecked := [each for each in members if any(map(not_checked.may_have_failed, each.attempts))]:
            text = f"{self.label} must pass, and may not have; {wording.not_checked_in(unchecked)}"
            yield Reason(decision="undecided", text=text)
        elif members:
            yield Reason(decision="met", text=f"{self.label} must pass, and did")


def parse_floor(text: str, plan: Plan) -> list[Floor]:
    """Read `80`, or `NAME=70` for an axis, a category or a pack; failing those, for each scenario that NAME matches."""
    option = f"--bench-fail-under={text}"
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        least = exact(float(number.removesuffix("%")))
    except ValueError:
        least = Fraction(-1)
    if not 0 <= least <= 100:
        raise InputError(f"{option}: give a score from 0 to 100, as in 80 or NAME=70")
    if not name or not plan.scenarios:
        return [Floor("score", least, "score", _keys(plan.scenarios))]

    if name.casefold() in AXES and 0 < least <= 2:
        better = f"{name}={float(least * 50):g}"
        raise InputError(f"{option}: an axis's floor is a percentage of its top level; write {better}")
    scenarios = [each for each in plan.scenarios if matches(name, each.id)]
    floors = list(_group_floors(name, least, plan)) or [
        Floor(one.id, least, "score", _keys([one])) for one in scenarios
    ]
    if not floors:
        known = {*AXES, *(each.category for each in plan.scenarios)}
        raise InputError(f"{option}: this run has no axis, category or scenario {name!r}; {suggestion(name, known)}")
    return floors


def _group_floors(name: str, least: Fraction, plan: Plan) -> Iterator[Floor]:
    """Yield the floors for an axis, a pack or a category. Only case is ignored, as `cli-40` is not the pack `cli40`."""
    name = name.casefold()
    yield from (Floor(axis, least, axis, _keys(plan.scenarios)) for axis in AXES if axis == name)
    for pack in plan.packs:
        own = [each for each in plan.scenarios if each.pack == pack.name]
        if name == pack.name.casefold():
            yield Floor("score", least, "score", _keys(own))
        for category in dict.fromkeys(each.category for each in own):
            title = pack.categories.get(category, Category()).title
            if name in (category.casefold(), title.casefold()):
                members = _keys([each for each in own if each.category == category])
                yield Floor(f"category {category}" + (f" ({title})" if title else ""), least, "score", members)


def parse_must_pass(pattern: str, plan: Plan) -> MustPass:
    """Find the scenarios that an id or a glob names, and refuse one that names none."""
    members = [each for each in plan.scenarios if matches(pattern, each.id)]
    if plan.scenarios and not members:
        hint = suggestion(pattern, {each.id for each in plan.scenarios})
        raise InputError(f"--bench-must-pass={pattern}: no scenario of this run matches; {hint}")
    return MustPass(members[0].id if len(members) == 1 else pattern, _keys(members))


def _keys(scenarios: Iterable[ScenarioInfo]) -> frozenset[tuple[str, str]]:
    return frozenset((each.pack, each.id) for each in scenarios)
