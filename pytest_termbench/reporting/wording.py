"""The phrases that the terminal, Markdown and HTML reports share."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import JsonValue

from pytest_termbench.reporting.costs import dollars
from pytest_termbench.support.text import both_ends, count, listing, one_line
from pytest_termbench.values.manifest import Origin
from pytest_termbench.values.score import AXES, Axis, Status
from pytest_termbench.values.settings import Gate
from pytest_termbench.values.summary import (
    BaselineRun,
    CategoryResult,
    Comparison,
    Effort,
    Interval,
    Result,
    ScenarioResult,
    Summary,
)

OPEN_BOOK = "OPEN BOOK: the agent could see the grader's tests. Do not compare these scores with sealed ones."

INTERVAL = "95% interval over scenarios"
LEFT_OUT_WORDS = {"added": "new", "removed": "no longer run", "changed": "content changed", "unscored": "no score"}

MOST_CHANGED = 50
_MOST_CAUSES = 20
_ERROR_WIDTH = 300
_API_NAMES = {"chat": "Chat Completions", "responses": "Responses", "messages": "Messages", "gemini": "Gemini's API"}
_TEXT_API = "tool calls were written in the reply, not made through the API"
_STATUS_WORDS = {"pass": "passed", "partial": "partial", "fail": "failed", "error": "errored"}
_LARGE_DIFFERENCE = 10
"""In points. To call this much noise would read as "no difference"."""


def points(score: float | None, digits: int = 1) -> str:
    return "-" if score is None else f"{score:.{digits}f}"


def points_near(value: float, limit: float) -> str:
    """Format a value with enough digits that a near miss of `limit` does not read as a tie."""
    digits = next((n for n in range(1, 12) if (round(value, n) - limit) * (value - limit) > 0), 1)
    return points(value, digits)


def span(interval: Interval | None, sign: str = "") -> str:
    return "-" if interval is None else f"{interval.low:{sign}.1f} to {interval.high:{sign}.1f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def amount(number: int | None) -> str:
    if number is None:
        return "-"
    return f"{number / 1e6:.1f}M" if number >= 999_500 else f"{number / 1e3:.0f}k" if number >= 10_000 else str(number)


def tally(result: Result) -> str:
    parts = [f"{number:,} {_STATUS_WORDS[status]}" for status, number in result.counts.items() if number]
    parts += [f"{result.missing:,} missing"] if result.missing else []
    counted = ", ".join(parts + ([f"{count(len(result.left_out), 'scenario')} left out"] if result.left_out else []))
    return counted + (f" ({unchecked:,} not fully checked)" if (unchecked := result.not_fully_checked) else "")


def errors_as_zero(result: Result) -> str:
    what = "errors and missing results" if result.missing else "errors"
    return f"{points(result.score_errors_as_zero)} with {what} as 0"


def outcomes(result: Result) -> str:
    """Give the tally, and for an incomplete result its score with errors as 0."""
    return tally(result) if result.complete else f"{tally(result)}; {errors_as_zero(result)}"


def result_facts(summary: Summary, result: Result, effort: Effort) -> list[str]:
    """List the pass rates, what was spent and what was under test. One with nothing to say is empty."""
    return [pass_rates(result), spending(effort), agent_facts(summary, result)]


def pass_rates(result: Result) -> str:
    """Give pass@k and pass^k, or nothing if there was one attempt."""
    k = max(result.pass_at_k, default=1)
    if k == 1:
        return ""
    first, any_of, all_of = (percent(rate) for rate in (result.pass_at_k[1], result.pass_at_k[k], result.pass_hat_k[k]))
    return f"pass@1 {first}, pass@{k} {any_of} (any attempt), pass^{k} {all_of} (every attempt)"


def spending(effort: Effort) -> str:
    usage = effort.usage
    parts = [
        usage.tokens and f"{amount(usage.input_tokens)} tokens in, {amount(usage.output_tokens)} out",
        usage.cost_usd and dollars(usage.cost_usd),
        effort.seconds_per_reply and f"{effort.seconds_per_reply:.1f} s a reply",
        effort.cut_off_rate and f"{effort.cut_off_rate:.1%} of replies cut off",
    ]
    return ", ".join(str(part) for part in parts if part)


def agent_facts(summary: Summary, result: Result) -> str:
    """Say how the model was reached, or which build of an agent program was under test."""
    facts, parts = summary.agents.get(result.variant, {}), []
    if api := facts.get("api"):
        way = f"Chat Completions as text ({_TEXT_API})" if api == "text" else _API_NAMES.get(str(api), api)
        parts.append(f"reached through {way}, {'streamed' if facts.get('stream') else 'not streamed'}")
    parts += [
        f"{name.replace('_', ' ')} {_short_hash(fact) if name.endswith('sha256') else fact}"
        for name, fact in facts.items()
        if fact and name.endswith(("version", "sha256", "access"))
    ]
    return ", ".join(parts)


def _short_hash(fact: JsonValue) -> str:
    """Shorten a hash. Several, such as one for each file, are first hashed into one."""
    whole = fact if isinstance(fact, str) else hashlib.sha256(json.dumps(fact, sort_keys=True).encode()).hexdigest()
    return whole[:12]


def commit(origin: Origin) -> str:
    """Name the commit and the branch, as far as they are known."""
    if not origin.commit:
        return f"branch {origin.branch}" if origin.branch else ""
    return f"commit {origin.commit[:7]}" + (f" on {origin.branch}" if origin.branch else "")


def provenance(summary: Summary) -> str:
    """Name the run's commit, branch, labels and back end."""
    labels = listing([f"{name}={value}" for name, value in summary.settings.label.items()])
    places = listing(sorted({name for effort in summary.efforts for name in effort.workspaces}))
    parts = [commit(summary.origin), labels and f"labels {labels}", places and f"workspaces on {places}"]
    return ", ".join(filter(None, parts))


def baseline_run(baseline: BaselineRun) -> str:
    """Say when the baseline was made, and at which commit."""
    return ", ".join(filter(None, [f"The baseline is the run of {baseline.started_at[:10]}", commit(baseline.origin)]))


def cautions(result: Result, effort: Effort) -> list[str]:
    """List what a reader must know before trusting this result."""
    notes = _not_checked(result)
    if result.flaky:
        flaky = [f"{each.id} ({each.passed}/{each.scored})" for each in result.scenarios if each.id in result.flaky]
        notes.append(f"Flaky: {listing(flaky, 12)}")
    if result.left_out:
        notes.append(f"Left out by --bench-leave-out, and not in the score: {listing(result.left_out, 12)}")
    for reason, message in effort.errors.items():
        notes += _errors(result, reason, message, effort.scenario_errors.get(reason, {}))
    notes += [f"Adjusted in {count(number, 'attempt')}: {note}" for note, number in effort.adjustments.items()]
    return notes


def _errors(result: Result, reason: str, usual: str, own: Mapping[str, str]) -> list[str]:
    """Give a line for each cause of the errors that have this stop reason."""
    causes = defaultdict(list)
    differ = len(set(own.values())) > 1
    for each in result.scenarios:
        for one in each.attempts:
            if (one.status, one.stop_reason) == ("error", reason):
                causes[own.get(each.id, usual) if differ else usual].append(each.id)
    notes = [
        f"{count(len(ids), 'error')}, {reason} ({listing(dict.fromkeys(ids), 3)}): {_gist(message)}"
        for message, ids in causes.items()
    ]
    more = len(notes) - _MOST_CAUSES
    return notes[:_MOST_CAUSES] + ([f"{count(more, 'more cause')} of {reason}: see each attempt"] if more > 0 else [])


def _gist(error: str) -> str:
    """Shorten an error. The lines after the first are a log, and only fill what room is left."""
    first = error.partition("\n")[0]
    return both_ends(first, _ERROR_WIDTH) if len(first) >= _ERROR_WIDTH else one_line(error, _ERROR_WIDTH)


def _not_checked(result: Result) -> list[str]:
    found = [(each.id, check) for each in result.scenarios for one in each.attempts for check in one.not_checked or ()]
    notes = []
    for axis in AXES:
        if own := [(name, check) for name, check in found if check.axis == axis]:
            where = _kinds_in({check.kind for _, check in own}, list(dict.fromkeys(name for name, _ in own)))
            why = one_line(own[0][1].message, 200)
            notes.append(f"Not checked, so left out of {axis} and the score: {where} ({why})")
    return notes


def not_checked_in(scenarios: Sequence[ScenarioResult], measure: str = "score") -> str:
    """Name the kinds of check that had no evidence in these scenarios, and that bear on an axis or on the score."""
    axes = ("correctness", "discipline") if measure == "score" else (measure,)
    found = (check for each in scenarios for outcome in each.attempts for check in outcome.not_checked or ())
    kinds = {check.kind for check in found if check.axis in axes}
    return f"not checked: {_kinds_in(kinds, [each.id for each in scenarios])}"


def different_checks(comparison: Comparison, names: tuple[str, str] | None = None) -> str:
    """Say so if the two sides were judged by different checks. `names` are those of `against` and `variant`."""
    sides = (comparison.not_checked_for_against, comparison.not_checked_for_variant)
    parts = [
        f"not checked for {name}: {_kinds_in({kind for kinds in side.values() for kind in kinds}, list(side))}"
        for name, side in zip(names or (comparison.against, comparison.variant), sides, strict=True)
        if side
    ]
    return f"Judged by different checks, so the scores are not alike; {'; '.join(parts)}" if parts else ""


def _kinds_in(kinds: Iterable[str], scenarios: Sequence[str]) -> str:
    return f"{listing(sorted(kinds))} in {listing(scenarios, 5)}"


def warnings(summary: Summary) -> list[str]:
    """List the warnings that hold for the run as a whole."""
    settings = summary.settings
    notes = [OPEN_BOOK] if settings.conditions.open_book else []
    if settings.shard:
        shard = settings.shard
        notes.append(f"Shard {shard.index} of {shard.count}: `termbench merge` gives the whole run's scores and gate.")
    notes += [
        f"{variant.name} ran with its own preparation script, {variant.agent_setup}."
        for variant in settings.variants
        if variant.agent_setup
    ]
    gate = settings.gate
    if not (gate.baseline or gate.baseline_variant or settings.shard):  # `merge` may be given the baseline.
        asked = {"significant": gate.significant, "tolerance": gate.tolerance != Gate().tolerance}
        notes += [f"--bench-{name} was not applied, as there is no baseline." for name in asked if asked[name]]
    return notes + [f"Incomplete: {problem}" for problem in summary.problems]


def difference(comparison: Comparison) -> str:
    if comparison.difference is None:
        return "no scenario to compare"
    return f"{comparison.difference:+.1f} points over {count(comparison.paired, 'scenario')}"


def p_value(chance: float) -> str:
    return "p<0.001" if chance < 0.001 else f"p={chance:.3f}"


def on_these_scenarios(comparison: Comparison) -> str:
    """Say if the difference is more than chance would make on the same scenarios."""
    if comparison.p_value is None:
        return ""
    if not comparison.beyond_noise and abs(comparison.difference or 0) >= _LARGE_DIFFERENCE:
        return "On these scenarios: too few attempts to tell it from the noise between them; raise --bench-attempts"
    if not comparison.beyond_noise:
        return "On these scenarios: within the noise between attempts"
    return f"On these scenarios: beyond the noise between attempts ({p_value(comparison.p_value)})"


def in_general(comparison: Comparison) -> str:
    """Say if the difference would hold on other scenarios of the kind."""
    if comparison.interval is None:
        return ""
    found = "a clear difference" if comparison.significant else "no clear difference"
    return f"In general: {found} ({INTERVAL} {span(comparison.interval, '+')})"


def verdict(comparison: Comparison) -> str:
    """Give the difference, and the answer to each of the two questions about it."""
    head = f"{comparison.variant} against {comparison.against}: {difference(comparison)}"
    clauses = [head, different_checks(comparison), on_these_scenarios(comparison), in_general(comparison)]
    return ". ".join(filter(None, clauses)) + "."


def reference(comparison: Comparison) -> str:
    """Name what the gate compared a variant with."""
    if comparison.same_run:
        return comparison.against
    return "the baseline" if comparison.against == comparison.variant else f"the baseline ({comparison.against})"


def changes_title(comparison: Comparison) -> str:
    """Return the heading for a gate's list of the scenarios that moved."""
    return f"{comparison.variant} on {comparison.pack}, against {reference(comparison)}"


def coverage(comparison: Comparison) -> str:
    """Say how many of the earlier side's scenarios were compared."""
    earlier = comparison.paired + sum(why != "added" for why in comparison.left_out.values())
    owner = comparison.against if comparison.same_run else "the baseline"
    return f"compared {comparison.paired:,} of {owner}'s {count(earlier, 'scenario')}"


def movements(comparison: Comparison, most: int = 8) -> list[str]:
    """List which scenarios got worse, which got better, and which were not compared."""
    groups = defaultdict(list)
    for change in comparison.changes:
        label = "Worse" if change.after < change.before else "Better"
        groups[label].append(f"{change.scenario} {change.before:.0f}→{change.after:.0f}")
    groups["Better"].reverse()
    notes = [f"{label}: {listing(names, most)}" for label, names in groups.items() if names]
    for why in dict.fromkeys(comparison.left_out.values()):
        names = [scenario for scenario, reason in comparison.left_out.items() if reason == why]
        # A changed scenario is run and looks compared, so more of those are named.
        named = listing(names, max(most, MOST_CHANGED) if why == "changed" else most)
        notes.append(f"Not compared, {LEFT_OUT_WORDS[why]}: {named}")
    return notes


Table = list[list[str]]


def axis_figure(part: CategoryResult | Result, axis: Axis) -> float | None:
    """Return the figure to show for an axis. Failing everything in few commands is not efficiency."""
    return None if axis == "efficiency" and not part.score else part.axes.get(axis)


def category_table(result: Result) -> Table:
    """Return a row for each category, between a header and the total."""
    rows = [["Category", "Score", "Passed", *(axis.capitalize() for axis in AXES)]]
    parts: list[tuple[str, CategoryResult | Result]] = [(each.title, each) for each in result.categories.values()]
    for title, part in [*parts, ("Total", result)]:
        levels = [axis_figure(part, axis) for axis in AXES]
        axes = ["-" if level is None else f"{level:.0f}%" for level in levels]
        rows.append([title, points(part.score), _passed(part.counts), *axes])
    return rows


def leaderboard(summary: Summary, pack: str) -> Table:
    """Return a row for each variant, the best first. Columns that no variant has a figure for are left out."""
    rows = [["Variant", "Score", "95% interval", "Errors as 0", "Not checked", "Tokens", "Cost", "s/reply", "Cut off"]]
    efforts = summary.efforts_on(pack)
    for result in summary.ranking(pack):
        effort = efforts[result.variant]
        rows.append(
            [
                result.variant,
                points(result.score),
                span(result.interval),
                points(None if result.complete else result.score_errors_as_zero),
                amount(result.not_fully_checked or None),
                amount(effort.usage.tokens or None),
                dollars(effort.usage.cost_usd) if effort.usage.cost_usd else "-",
                points(effort.seconds_per_reply),
                percent(effort.cut_off_rate),
            ]
        )
    kept = [column for column in range(len(rows[0])) if column < 2 or any(row[column] != "-" for row in rows[1:])]
    return [[row[column] for column in kept] for row in rows]


def _passed(counts: dict[Status, int]) -> str:
    """Give the passes among the scored attempts. An error is no failure, and the tally has those."""
    return f"{counts['pass']}/{sum(counts.values()) - counts['error']}"
