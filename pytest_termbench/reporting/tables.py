"""The tables that the terminal and Markdown reports share. A table is a header and rows of text."""

from pytest_termbench.reporting import wording
from pytest_termbench.values.score import AXES, Status
from pytest_termbench.values.summary import CategoryResult, Result, Summary

Table = list[list[str]]


def category_table(result: Result) -> Table:
    """The last row is the total."""
    rows = [["Category", "Score", "Passed", *(axis.capitalize() for axis in AXES)]]
    parts: list[tuple[str, CategoryResult | Result]] = [(each.title, each) for each in result.categories.values()]
    for title, part in [*parts, ("Total", result)]:
        axes = ["-" if part.axes[axis] is None else f"{part.axes[axis]:.0f}%" for axis in AXES]
        rows.append([title, wording.points(part.score), _passed(part.counts), *axes])
    return rows


def leaderboard(summary: Summary, pack: str) -> Table:
    """Columns that no variant has a figure for are left out."""
    rows = [["Variant", "Score", "95% interval", "Errors as 0", "Tokens", "Cost", "s/reply", "Cut off"]]
    for result in summary.ranking(pack):
        effort = summary.effort(result)
        rows.append(
            [
                result.variant,
                wording.points(result.score),
                wording.span(result.interval),
                wording.points(None if result.complete else result.score_errors_as_zero),
                wording.amount(effort.usage.tokens or None),
                wording.dollars(effort.usage.cost_usd),
                wording.points(effort.seconds_per_reply),
                wording.percent(effort.cut_off_rate),
            ]
        )
    kept = [column for column in range(len(rows[0])) if column < 2 or any(row[column] != "-" for row in rows[1:])]
    return [[row[column] for column in kept] for row in rows]


def _passed(counts: dict[Status, int]) -> str:
    return f"{counts['pass']}/{sum(counts.values())}"
