"""The score so far, and what is in flight, while a run goes on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import NamedTuple

from pytest_termbench.reporting.costs import dollars
from pytest_termbench.reporting.stats import exact, total
from pytest_termbench.support.text import count, one_line, printable
from pytest_termbench.values.manifest import Plan
from pytest_termbench.values.record import Record
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.trial import Key


class _Tally:
    """One variant on one pack. An attempt costs the same however many came before it."""

    def __init__(self, pack: PackInfo) -> None:
        self._pack = pack
        self._scenarios: dict[str, tuple[Fraction, int]] = {}
        self._sums: dict[str, Fraction] = defaultdict(Fraction)
        self._sizes: Counter[str] = Counter()

    def add(self, scenario: str, category: str, score: float) -> None:
        group = "" if self._pack.total == "flat" else category
        points, attempts = self._scenarios.get(scenario, (Fraction(), 0))
        if attempts:
            self._sums[group] -= points / attempts
        else:
            self._sizes[group] += 1
        points, attempts = self._scenarios[scenario] = points + exact(score), attempts + 1
        self._sums[group] += points / attempts

    @property
    def score(self) -> float:
        return float(total(self._pack, [(name, self._sums[name] / size) for name, size in self._sizes.items()]) or 0)


class RunningScore:
    """The scores so far, which end as the summary's. A later record of a key replaces an error, as on a resumed run."""

    def __init__(self, plan: Plan) -> None:
        self._planned = len(plan.keys)
        self._packs = {pack.name: pack for pack in plan.packs}
        self._tallies: dict[tuple[str, str], _Tally] = {}
        self._scored: set[Key] = set()
        self._errored: set[Key] = set()

    def add(self, record: Record) -> None:
        if record.key in self._scored:
            return
        if record.score is None:
            self._errored.add(record.key)
            return
        self._errored.discard(record.key)
        self._scored.add(record.key)
        tally = _Tally(self._packs.get(record.pack) or PackInfo(name=record.pack))
        self._tallies.setdefault((record.pack, record.variant), tally).add(
            record.scenario, record.category, record.score
        )

    def line(self) -> str:
        """Return the progress and each variant's score, as one line."""
        parts = [f"{len(self._scored) + len(self._errored)}/{self._planned} done"]
        for (pack, variant), tally in sorted(self._tallies.items()):
            parts.append(f"{variant if len(self._packs) < 2 else f'{variant} on {pack}'} {tally.score:.1f}")
        if self._errored:
            parts.append(count(len(self._errored), "error"))
        return printable(one_line(", ".join(parts), 400))


class Activity(NamedTuple):
    """What the jobs of a run have done, and are doing."""

    done: int
    left: int
    ages: Sequence[float]
    """The seconds for which each attempt in flight has run."""
    usual_seconds: float | None
    """The mean of those that are done."""

    def seconds_to_go(self) -> float | None:
        if self.usual_seconds is None or not self.ages:
            return None
        # Quick attempts end first, so those in flight may show that the usual time is longer.
        usual = max(self.usual_seconds, fmean(self.ages))
        rests = [max(usual - age, 0.0) for age in self.ages]
        return max((sum(rests) + self.left * usual) / len(rests), usual if self.left else max(rests))

    def line(self, tokens: int, cost: float | None) -> str:
        parts = [f"{len(self.ages)} in flight", f"{self.left} left"]
        if cost or tokens:
            parts.append(dollars(cost) if cost else f"{tokens:,} tokens")
        if (seconds := self.seconds_to_go()) and seconds >= 1:
            parts.append(f"about {_duration(seconds)} to go")
        return ", ".join(parts)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
