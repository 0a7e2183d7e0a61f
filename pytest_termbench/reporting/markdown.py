"""`summary.md`: the scoreboard for a CI job's page or a pull request."""

import re

from pytest_termbench.reporting import wording
from pytest_termbench.reporting.wording import Table, category_table, leaderboard
from pytest_termbench.support.text import one_line, printable
from pytest_termbench.values.summary import Effort, GateResult, Result, Summary

# GitHub drops a step summary of more than 1 MiB.
_MOST_ROWS = 50
_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub links addresses and mentions even when they are escaped, but not inside a code span.
_LINKED = re.compile(r"((?:\w+://|www\.|(?<!\w)@)[^\s`|<>\[\]()\\]+)", re.IGNORECASE)


def render_markdown(summary: Summary) -> str:
    """Return the text of `summary.md`. The gate comes first."""
    about = ", ".join(filter(None, [wording.provenance(summary), summary.origin.job_url]))
    blocks = ["## Termbench", about and escape(f"This run: {about}")]
    blocks += [f"> **{escape(note)}**" for note in wording.warnings(summary)]
    if summary.gate:
        blocks += _gate(summary.gate)
    for pack in summary.packs:
        ranking, efforts = summary.ranking(pack), summary.efforts_on(pack)
        if len(ranking) > 1:
            blocks += [f"### Leaderboard for {escape(pack)}", _table(leaderboard(summary, pack))]
            blocks.append(_bullets([wording.verdict(each) for each in summary.comparisons if each.pack == pack]))
        for result in ranking:
            blocks += _result(summary, result, efforts[result.variant])
    if not summary.results:
        blocks.append("No scenario was run.")
    return printable("\n\n".join(filter(None, blocks))) + "\n"


def escape(text: str) -> str:
    """Return one line that shows as it is written: no markup, no links, no mentions."""
    parts = _LINKED.split(one_line(text, 1000))
    return "".join(
        f"`{part}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", part).translate(_ENTITIES)
        for index, part in enumerate(parts)
    )


def _gate(gate: GateResult) -> list[str]:
    reasons = [f"- **{reason.decision}**: {escape(reason.text)}" for reason in gate.reasons[: _MOST_ROWS * 4]]
    blocks = [f"### Gate {gate.decision}", "\n".join(reasons)]
    if gate.baseline:
        blocks.append(escape(f"{wording.baseline_run(gate.baseline)}."))
    blocks += [f"> {escape(remark)}" for remark in gate.remarks[:_MOST_ROWS]]
    for comparison in gate.comparisons:
        if notes := wording.movements(comparison, _MOST_ROWS):
            blocks += [f"{escape(wording.changes_title(comparison))}:", _bullets(notes)]
    return blocks


def _result(summary: Summary, result: Result, effort: Effort) -> list[str]:
    facts = [wording.outcomes(result)]
    if result.interval:
        facts.append(f"{wording.INTERVAL} {wording.span(result.interval)}")
    facts += wording.result_facts(summary, result, effort)
    facts += wording.cautions(result, effort)
    score = "no score" if result.score is None else wording.points(result.score)
    blocks = [
        f"### {escape(f'{result.variant} on {result.pack}')}: {score}",
        _bullets(facts),
        _table(category_table(result)),
    ]

    failed = sorted((each for each in result.scenarios if each.passed < each.scored), key=lambda each: each.score or 0)
    if failed:
        rows = [[each.id, wording.points(each.score), f"{each.passed}/{each.scored}"] for each in failed[:_MOST_ROWS]]
        shown = f", the lowest {_MOST_ROWS} shown" if len(failed) > _MOST_ROWS else ""
        blocks.append(f"<details><summary>Scenarios that did not always pass: {len(failed)}{shown}</summary>")
        blocks += [_table([["Scenario", "Score", "Passed"], *rows]), "</details>"]
    return blocks


def _bullets(notes: list[str]) -> str:
    return "\n".join(f"- {escape(note)}" for note in notes if note)


def _table(table: Table) -> str:
    header, *rows = ([escape(cell) for cell in row] for row in table)
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
