"""The scoreboard that ends a run."""

from pytest_termbench.reporting import wording
from pytest_termbench.reporting.lines import Line, Tone, aligned, paragraphs, wrapped
from pytest_termbench.reporting.wording import category_table, leaderboard
from pytest_termbench.values.summary import Decision, Effort, GateResult, Result, Summary

_TONES: dict[Decision, Tone] = {"met": "good", "missed": "bad", "undecided": "warn"}
_BAR = 10


def scoreboard(summary: Summary) -> list[Line]:
    """Return the lines that end a run. The gate comes last, where it is seen first."""
    efforts = {pack: summary.efforts_on(pack) for pack in summary.packs}
    blocks = [wrapped(f"This run: {about}", rest="  ")] if (about := wording.provenance(summary)) else []
    blocks += [_result(summary, result, efforts[result.pack][result.variant]) for result in summary.results]
    blocks += [_leaderboard(summary, pack) for pack in summary.packs if len(summary.ranking(pack)) > 1]
    if not summary.results:
        blocks.append([Line("No scenario was run.", "warn")])
    blocks.append(paragraphs(wording.warnings(summary), "warn"))
    if summary.gate:
        blocks.append(_gate(summary.gate))
    return [line for block in blocks if block for line in (Line(), *block)][1:]


def _result(summary: Summary, result: Result, effort: Effort) -> list[Line]:
    score = "no score"
    if result.score is not None:
        score = f"score {wording.points(result.score)} ({wording.INTERVAL} {wording.span(result.interval)})"
    lines = wrapped(f"{result.variant} on {result.pack}: {score}", "bold", rest="  ")
    lines += wrapped(wording.outcomes(result), "plain" if result.complete else "warn", first="  ")
    if result.score is not None:
        lines += [Line(), *_categories(result)]
    notes = paragraphs([_weights(summary, result), *wording.result_facts(summary, result, effort)], indent="  ")
    notes += paragraphs(wording.cautions(result, effort), "warn", indent="  ")
    return [*lines, Line(), *notes] if notes else lines


def _categories(result: Result) -> list[Line]:
    table = category_table(result)
    table[0][3:] = ["Correct", "Effic.", "Discip."]
    scores = [None, *(category.score for category in result.categories.values()), result.score]
    header, *rows, total = aligned([[row[0], _bar(score), *row[1:]] for row, score in zip(table, scores, strict=True)])
    return [Line(header), *map(Line, rows), Line(total, "bold")]


def _weights(summary: Summary, result: Result) -> str:
    """Say why the total is not the mean of the rows, where their weights differ."""
    weights = [f"{category.weight:g}" for category in result.categories.values()]
    if result.score is None or summary.packs[result.pack].total == "flat" or len(set(weights)) < 2:
        return ""
    return f"The total weighs the rows {', '.join(weights)}"


def _bar(score: float | None) -> str:
    if score is None:
        return ""
    filled = min(round(score / 100 * _BAR), _BAR - (score < 100))  # Only a full score fills the bar.
    return "█" * filled + "░" * (_BAR - filled)


def _leaderboard(summary: Summary, pack: str) -> list[Line]:
    lines = [*wrapped(f"Leaderboard for {pack}", "bold"), *map(Line, aligned(leaderboard(summary, pack))), Line()]
    for comparison in summary.comparisons:
        if comparison.pack == pack:
            tone: Tone = "warn" if wording.different_checks(comparison) else "plain"
            lines += wrapped(wording.verdict(comparison), tone, first="  ", rest="    ")
    return lines


def _gate(gate: GateResult) -> list[Line]:
    lines = []
    for comparison in gate.comparisons:
        if notes := wording.movements(comparison):
            lines += wrapped(wording.changes_title(comparison), "bold")
            lines += [*paragraphs(notes, indent="  "), Line()]
    lines.append(Line(f"Gate {gate.decision}", _TONES[gate.decision]))
    for reason in gate.reasons:
        lines += wrapped(reason.text, _TONES[reason.decision], first=f"  {reason.decision:<11}")
    if gate.baseline:
        lines += wrapped(f"{wording.baseline_run(gate.baseline)}.", first="  ", rest="    ")
    lines += paragraphs(gate.remarks, "warn", indent="  ")
    return lines
