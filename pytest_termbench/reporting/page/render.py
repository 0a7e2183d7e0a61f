"""A run's `report.html`, as a stream of text. Only one transcript is in memory at a time."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pytest_termbench.reporting.causes import Cause, find_causes
from pytest_termbench.reporting.not_checked import in_doubt
from pytest_termbench.reporting.page.details import embedded_details
from pytest_termbench.reporting.page.document import COLOURS, render_document
from pytest_termbench.reporting.page.plot import Plot, plot_costs
from pytest_termbench.reporting.run import Run
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.summary import Change, Comparison, Effort, Result, ScenarioResult, Summary
from pytest_termbench.values.trial import Key


@dataclass
class Cell:
    """One variant's attempts at one scenario."""

    result: ScenarioResult
    changes: list[tuple[Comparison, Change]] = field(default_factory=list)
    """Against what the gate compared it with."""
    outcomes: set[str] = field(default_factory=set)
    """The choices of the outcome filter that show it."""


class PackSection(NamedTuple):
    """A pack's part of the page. Its dictionaries are by variant, unless they say otherwise."""

    pack: PackInfo
    prefix: str
    """Of its filters' names in the address."""
    results: list[Result]
    efforts: dict[str, Effort]
    comparisons: dict[str, Comparison]
    """With the best variant."""
    categories: dict[str, str]
    """Titles by name."""
    rows: list[tuple[ScenarioInfo, dict[str, Cell]]]
    causes: dict[str, Counter[str]]
    """Attempts by cause and variant, the commonest cause first."""
    plot: Plot | None

    @property
    def longest_cause_bar(self) -> int:
        return max(max(tally.values()) for tally in self.causes.values())

    @property
    def weights(self) -> dict[str, float]:
        """Return each category's share of the score."""
        weights = {name: each.weight for result in self.results for name, each in result.categories.items()}
        whole = sum(weights.values())
        return {name: weight / whole for name, weight in weights.items()} if whole else {}


def render_page(run: Run, summary: Summary) -> Iterator[str]:
    """Stream the page. Without a transcript's file it still shows that attempt's grade."""
    causes = find_causes(run)
    numbers = {key: number for number, key in enumerate(sorted(set(run.planned) & set(run.records)))}
    variants = dict.fromkeys(result.variant for result in summary.results)
    return render_document(
        "report",
        summary=summary,
        sections={name: _section(run, summary, name, index, causes) for index, name in enumerate(summary.packs)},
        colours={name: index % COLOURS for index, name in enumerate(variants)},
        colours_repeat=len(variants) > COLOURS,
        causes=causes,
        numbers=numbers,
        details=embedded_details(run, list(numbers), causes),
        drops=lambda comparison: [each for each in comparison.changes if each.after < each.before],
        gains=lambda comparison: [each for each in reversed(comparison.changes) if each.after > each.before],
        count_above_zero=_count_above_zero,
        count_in_doubt=_count_in_doubt,
        as_json=partial(json.dumps, indent=2, ensure_ascii=False),
    )


def _section(run: Run, summary: Summary, pack: str, index: int, causes: Mapping[Key, Cause]) -> PackSection:
    results = summary.ranking(pack)
    efforts = summary.efforts_on(pack)
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for key, cause in causes.items():
        if key.pack == pack:
            tallies[cause.name][key.variant] += 1
    described = {each.id: each for each in run.manifest.plan.scenarios if each.pack == pack}
    return PackSection(
        pack=summary.packs[pack],
        prefix=f"{index + 1}." if index else "",
        results=results,
        efforts=efforts,
        comparisons={each.variant: each for each in summary.comparisons if each.pack == pack},
        categories={name: each.title for result in results for name, each in result.categories.items()},
        rows=[(described[name], cells) for name, cells in _cells(summary, pack, results).items()],
        causes=dict(sorted(tallies.items(), key=lambda tally: (-tally[1].total(), tally[0]))),
        plot=plot_costs(results, efforts),
    )


def _cells(summary: Summary, pack: str, results: list[Result]) -> dict[str, dict[str, Cell]]:
    """Return the grid, by scenario and variant."""
    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for result in results:
        for scenario in result.scenarios:
            rows[scenario.id][result.variant] = Cell(scenario)
    for cells in rows.values():
        differ = len({cell.result.score for cell in cells.values()} - {None}) > 1
        for cell in cells.values():
            holds = {
                "passed": cell.result.passed == len(cell.result.attempts),
                "flaky": 0 < cell.result.passed < cell.result.scored,
                "split": differ,
            }
            cell.outcomes = {outcome for outcome in holds if holds[outcome]}
    for comparison in summary.gate.comparisons if summary.gate else ():
        for change in comparison.changes if comparison.pack == pack else ():
            cell = rows[change.scenario][comparison.variant]
            cell.changes.append((comparison, change))
            cell.outcomes.add("worse" if change.after < change.before else "better")
    return rows


def _count_in_doubt(result: Result, axis: str) -> int:
    return sum(in_doubt(outcome, axis) for scenario in result.scenarios for outcome in scenario.attempts)


def _count_above_zero(result: Result) -> int:
    """Count the attempts in which efficiency earned anything. Failing in few commands is no merit."""
    outcomes = (outcome for scenario in result.scenarios for outcome in scenario.attempts)
    return sum(bool(outcome.score) and outcome.efficiency is not None for outcome in outcomes)
