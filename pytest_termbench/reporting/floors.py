"""The gate's conditions on a run by itself: least scores, and scenarios that must pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from pytest_termbench.reporting import wording
from pytest_termbench.reporting.matching import matches
from pytest_termbench.reporting.means import Measure, exact, pack_mean
from pytest_termbench.reporting.text import listing
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.lookup import suggestion
from pytest_termbench.values.manifest import Plan
from pytest_termbench.values.scenario import Category, PackInfo, ScenarioInfo
from pytest_termbench.values.score import AXES
from pytest_termbench.values.summary import Reason, Result


@dataclass(frozen=True)
class Floor:
    """The least that `measure` may be over some scenarios, given by pack and id."""

    label: str
    least: Fraction
    measure: Measure
    scenarios: frozenset[tuple[str, str]]

    def judge(self, pack: PackInfo, result: Result) -> Iterator[Reason]:
        members = [each for each in result.scenarios if (result.pack, each.id) in self.scenarios]
        if not members:
            return
        value, best = (pack_mean(pack, members, self.measure, unscored) for unscored in (None, 100))
        least = float(self.least)
        floor = f"the floor of {least:.10g}"
        unscored = any(each.scored < len(each.attempts) for each in members)
        if best is None:
            yield Reason(decision="undecided", text=f"{self.label} could not be measured, so {floor} cannot be judged")
        elif best < self.least and unscored:
            most = wording.beside(float(best), least)
            yield Reason(
                decision="missed",
                text=f"{self.label} is at most {most}, whatever the unscored attempts would get: under {floor}",
            )
        elif value is None or unscored:
            so_far = "has no value yet" if value is None else f"is {wording.beside(float(value), least)} so far"
            yield Reason(decision="undecided", text=f"{self.label} {so_far}, against {floor}")
        elif value < self.least:
            yield Reason(decision="missed", text=f"{self.label} {wording.beside(float(value), least)} is under {floor}")
        else:
            yield Reason(decision="met", text=f"{self.label} {wording.beside(float(value), least)} reaches {floor}")


@dataclass(frozen=True)
class MustPass:
    """Scenarios, by pack and id, of which every attempt must pass."""

    label: str
    scenarios: frozenset[tuple[str, str]]

    def judge(self, pack: PackInfo, result: Result) -> Iterator[Reason]:
        members = [each for each in result.scenarios if (result.pack, each.id) in self.scenarios]
        if failed := [
            f"{each.id} passed {each.passed} of {each.scored}" for each in members if each.passed < each.scored
        ]:
            yield Reason(decision="missed", text=f"{self.label} must pass: {listing(failed)}")
        elif unscored := [each.id for each in members if each.scored < len(each.attempts)]:
            yield Reason(
                decision="undecided", text=f"{self.label} must pass, and a score is lacking for {listing(unscored)}"
            )
        elif members:
            yield Reason(decision="met", text=f"{self.label} must pass, and did")


def parse_floor(text: str, plan: Plan) -> list[Floor]:
    """`80`, or `NAME=70` for an axis, a category or a pack; failing those, for each scenario that NAME matches."""
    option = f"--bench-fail-under={text}"
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        least = exact(float(number.removesuffix("%")))
    except ValueError:
        least = Fraction(-1)
    if not 0 <= least <= 100:
        raise InputError(f"{option}: give a score from 0 to 100, as in 80 or NAME=70")
    everything = _keys(plan.scenarios)
    if not name or not everything:
        return [Floor("score", least, "score", everything)]

    floors = [Floor(axis, least, axis, everything) for axis in AXES if matches(name, axis)]
    if floors and 0 < least <= 2:
        raise InputError(
            f"{option}: an axis's floor is a percentage of its top level; write {name}={float(least * 50):g}"
        )
    for category in dict.fromkeys(each.category for each in plan.scenarios):
        members = _keys([each for each in plan.scenarios if each.category == category])
        titles = [pack.categories.get(category, Category()).title for pack in plan.packs]
        if any(matches(name, word) for word in (category, *titles) if word):
            floors.append(Floor(f"category {category}", least, "score", members))
    for pack in sorted({each.pack for each in plan.scenarios if matches(name, each.pack)}):
        floors.append(Floor("score", least, "score", frozenset(key for key in everything if key[0] == pack)))
    floors = floors or [
        Floor(each.id, least, "score", _keys([each])) for each in plan.scenarios if matches(name, each.id)
    ]
    if not floors:
        known = {*AXES, *(each.category for each in plan.scenarios)}
        raise InputError(f"{option}: this run has no axis, category or scenario {name!r}; {suggestion(name, known)}")
    return floors


def parse_must_pass(pattern: str, plan: Plan) -> MustPass:
    members = [each for each in plan.scenarios if matches(pattern, each.id)]
    if plan.scenarios and not members:
        hint = suggestion(pattern, {each.id for each in plan.scenarios})
        raise InputError(f"--bench-must-pass={pattern}: no scenario of this run matches; {hint}")
    return MustPass(members[0].id if len(members) == 1 else pattern, _keys(members))


def _keys(scenarios: list[ScenarioInfo] | tuple[ScenarioInfo, ...]) -> frozenset[tuple[str, str]]:
    return frozenset((each.pack, each.id) for each in scenarios)
