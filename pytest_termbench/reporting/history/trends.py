"""Each variant's results on each pack, run after run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pytest_termbench.reporting import costs
from pytest_termbench.reporting.baseline import condition_changes, setup_changes
from pytest_termbench.reporting.history.reading import Filter, Grade, LeftOut, PastRun, read_runs
from pytest_termbench.reporting.history.scenarios import STATES, Trend, find_trend
from pytest_termbench.reporting.matching import natural
from pytest_termbench.reporting.stats import shares, unchanged
from pytest_termbench.support.text import count, listing
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.summary import Result

_ENOUGH = 0.75
"""The share of a pack's scenarios that a run must score for its total to stand for the pack."""
_SETTLED = 5
"""Scenarios that this many runs in a row lacked have left the pack, and were not merely passed over."""


@dataclass
class Point:
    """One variant's result on one pack, in one run."""

    run: PastRun
    result: Result
    usage: Usage
    partial: bool = False
    """It scored too few of the pack's scenarios for its total to be set beside the others."""
    change: float | None = None
    """Since the last point that is not partial, over the scenarios that both scored with the same content."""
    comparable: bool = True
    """It scored the very scenarios of that point, under the same conditions."""
    notes: tuple[str, ...] = ()
    setup_changes: tuple[str, ...] = ()
    """How it was made another way than that point."""

    @property
    def grades(self) -> Mapping[str, Grade]:
        return self.run.grades[self.result.pack, self.result.variant]

    @property
    def scored(self) -> dict[str, Grade]:
        return {name: grade for name, grade in self.grades.items() if grade.scored}

    @property
    def cost_per_attempt(self) -> float | None:
        return costs.per_attempt(self.usage.cost_usd, self.result)

    @property
    def tokens_per_attempt(self) -> float | None:
        return costs.per_attempt(self.usage.tokens, self.result)


@dataclass(frozen=True)
class Series:
    pack: str
    variant: str
    open_book: bool
    points: list[Point]
    latest: Point
    """The last point that is not partial, if there is one."""
    trends: list[Trend]

    @property
    def name(self) -> str:
        return f"{self.variant} (open book)" if self.open_book else self.variant


@dataclass(frozen=True)
class History:
    folder: Path
    filter: Filter
    runs: list[PastRun]
    series: list[Series]
    left_out: list[LeftOut]


def build_history(folder: Path, wanted: Filter) -> History:
    """Read the runs below `folder` that the filter admits. Raise `InputError` if there is none."""
    found = read_runs(folder, wanted)
    if not found.runs:
        if found.filtered_out:
            raise InputError(f"none of the {count(found.filtered_out, 'run')} in {folder} has the {wanted}")
        reasons = listing([f"{each.path}: {each.reason}" for each in found.left_out], 3)
        advice = "; join shards with `termbench merge`" * any(each.kind == "shard" for each in found.left_out)
        raise InputError(
            f"{folder} holds no run" + (f" that a history can show ({reasons}){advice}" if reasons else "")
        )
    points: dict[tuple[str, str, bool], list[Point]] = defaultdict(list)
    for run in found.runs:
        usages = {(effort.pack, effort.variant): effort.usage for effort in run.summary.efforts}
        for result in run.summary.results:
            key = (result.pack, result.variant)
            points[*key, run.summary.settings.conditions.open_book].append(Point(run, result, usages[key]))
    series = [_series(*key, points[key]) for key in sorted(points, key=lambda key: (key[0], natural(key[1]), key[2]))]
    return History(folder, wanted, found.runs, series, found.left_out)


def _series(pack: str, variant: str, open_book: bool, points: list[Point]) -> Series:
    _mark_partial(points)
    whole: list[int] = []
    for at, point in enumerate(points):
        point.notes += tuple(_gaps(point))
        if whole:
            _compare(points[whole[-1]], point)
        if not point.partial:
            whole.append(at)
    recent_from = whole[-_SETTLED] if len(whole) >= _SETTLED else 0
    grades = [point.grades for point in points]
    names = {name for each in grades for name in each}
    trends = [find_trend(name, [each.get(name) for each in grades], recent_from) for name in names]
    trends.sort(key=lambda trend: (STATES.index(trend.state), natural(trend.id)))
    return Series(pack, variant, open_book, points, points[whole[-1] if whole else -1], trends)


def _mark_partial(points: Sequence[Point]) -> None:
    """Mark the runs over a selection of the pack, and those that errors or an early end left with few scores."""
    largest = max(len(point.grades) for point in points)
    for small, group in groupby(points, key=lambda point: len(point.grades) < _ENOUGH * largest):
        stretch = list(group)
        for point in stretch:
            selection = point.run.summary.settings.selection
            selected = small and (len(stretch) < _SETTLED or bool(selection.keywords or selection.scenario))
            size, scored = largest if selected else len(point.grades), len(point.scored)
            if scored < _ENOUGH * size:
                point.partial = True
                verb = "run" if scored == len(point.grades) else "scored"
                point.notes += (f"only {scored} of {count(size, 'scenario')} {verb}",)


def _gaps(point: Point) -> Iterator[str]:
    if not point.run.finished:
        yield "unfinished"
    for number, noun in ((point.result.counts["error"], "error"), (point.result.missing, "missing result")):
        if number:
            yield count(number, noun)
    if unchecked := sum(bool(grade.not_checked) for grade in point.grades.values()):
        yield f"{count(unchecked, 'scenario')} not fully checked"
    yield from point.run.summary.problems


def _compare(before: Point, after: Point) -> None:
    """Fill in how `after` differs from `before`."""
    old, new = before.scored, after.scored
    pairs = [
        (old[name], grade) for name, grade in new.items() if name in old and unchanged(old[name].content, grade.content)
    ]
    if pairs:
        weights = shares(after.run.summary.packs[after.result.pack], [grade.content.category for _, grade in pairs])
        moves = ((later.score or 0) - (earlier.score or 0) for earlier, later in pairs)
        after.change = sum(float(weight) * move for weight, move in zip(weights, moves, strict=True))

    conditions = condition_changes(before.run.summary.settings.conditions, after.run.summary.settings.conditions)
    setup = setup_changes(before.run.summary, after.run.summary, before.result, after.result)
    after.setup_changes = (*conditions, *_subject_changes(before.result, after.result), *setup)
    reweighted = _weighting(before) != _weighting(after)
    other_checks = any(earlier.not_checked != later.not_checked for earlier, later in pairs)
    after.comparable = len(pairs) == len(old) == len(new) and not (conditions or reweighted or other_checks)
    if not after.partial:
        after.notes += tuple(_content_changes(before.grades, after.grades))
    after.notes += ("the weights changed",) * reweighted + ("judged by different checks",) * other_checks
    after.notes += after.setup_changes


def _weighting(point: Point) -> object:
    pack = point.run.summary.packs[point.result.pack]
    return pack.total, {name: category.weight for name, category in pack.categories.items() if category.weight != 1}


def _subject_changes(old: Result, new: Result) -> Iterator[str]:
    for name, was, now in (("agent", old.agent, new.agent), ("model", old.model, new.model)):
        if was != now:
            yield f"the {name} was {was or 'unset'} and is now {now or 'unset'}"


def _content_changes(old: Mapping[str, Grade], new: Mapping[str, Grade]) -> Iterator[str]:
    edited = [name for name in old.keys() & new.keys() if not unchanged(old[name].content, new[name].content)]
    for names, verb in ((new.keys() - old.keys(), "added"), (old.keys() - new.keys(), "not run"), (edited, "changed")):
        if names:
            yield f"{listing(sorted(names, key=natural), 3)} {verb}"
