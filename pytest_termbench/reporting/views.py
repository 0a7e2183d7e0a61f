"""What `termbench show`, `compare` and `analyze` print."""

import textwrap
from collections import defaultdict

from pytest_termbench.reporting import wording
from pytest_termbench.reporting.baseline import check_conditions, check_open_book, pair_results, setup_changes
from pytest_termbench.reporting.causes import find_causes
from pytest_termbench.reporting.conversation import step_roles
from pytest_termbench.reporting.failure import describe_call, describe_miss, describe_unchecked, headline
from pytest_termbench.reporting.lines import Line, Tone, aligned, paragraphs, wrapped
from pytest_termbench.reporting.matching import matches, natural
from pytest_termbench.reporting.run import Run, planned_records
from pytest_termbench.reporting.stats import compare
from pytest_termbench.reporting.summarize import summarize
from pytest_termbench.reporting.terminal import scoreboard
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import count, listing, printable
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.record import Record
from pytest_termbench.values.summary import Result, Summary

_TONES: dict[str, Tone] = {"pass": "good", "partial": "warn", "fail": "bad", "error": "warn"}
_UNBOUNDED = 10**9


def show_run(summary: Summary) -> list[Line]:
    """List every scenario's attempts, then the scoreboard."""
    lines = []
    for result in summary.results:
        rows = [["Scenario", "Category", "Attempts", "Score"]]
        for each in result.scenarios:
            statuses = " ".join(outcome.status + "*" * bool(outcome.not_checked) for outcome in each.attempts)
            if len(each.attempts) > 4:
                statuses = f"{each.passed} of {len(each.attempts)} passed"
                statuses += "*" * any(outcome.not_checked for outcome in each.attempts)
            rows.append([each.id, each.category, statuses, wording.points(each.score)])
        lines += [*wrapped(f"{result.variant} on {result.pack}", "bold"), *map(Line, aligned(rows, left=3))]
        lines += [Line("  * not fully checked", "warn"), Line()] if result.not_fully_checked else [Line()]
    return lines + scoreboard(summary)


def show_scenario(run: Run, pattern: str) -> list[Line]:
    """Give the whole transcript of each attempt at the scenarios that match."""
    keys = sorted(
        (key for key in run.records if matches(pattern, key.scenario)), key=lambda key: (natural(key.scenario), key)
    )
    if not keys:
        known = {key.scenario for key in run.records}
        raise InputError(
            f"{run.folder} has no result for {pattern!r}" + (f"; {suggestion(pattern, known)}" if known else "")
        )
    lines = wrapped(wording.OPEN_BOOK, "warn") if run.manifest.settings.conditions.open_book else []
    return lines + [line for key in keys for line in _attempt(run, run.records[key])]


def _attempt(run: Run, record: Record) -> list[Line]:
    lines = wrapped(f"{record.variant}, attempt {record.attempt}: {headline(record)}", _TONES[record.status])
    lines += wrapped(f"The fault was {record.fault}.") if record.fault else []
    try:
        transcript = run.transcript(record)
    except InputError as error:
        parts = [("transcript", str(error))]
    else:
        parts = [] if transcript.attempt.steps else [("prompt", transcript.prompt)]
        roles = step_roles(transcript.attempt)
        for at, step in enumerate(transcript.attempt.steps):
            calls = [describe_call(call, _UNBOUNDED) for call in step.calls]
            title = f"{step.source}: {roles[at]}" if at in roles else step.source
            parts += [("reasoning", step.reasoning), (title, "\n".join(filter(None, [step.text, *calls])))]
        parts.append(("workspace diff", transcript.diff))
        parts += [(f"log: {name}", text) for name, text in (transcript.attempt.logs | transcript.logs).items()]
    parts += [("error", record.error or ""), ("missed checks", "\n".join(map(describe_miss, record.misses)))]
    parts.append(("not checked", "\n".join(map(describe_unchecked, record.not_checked or ()))))
    for title, text in parts:
        if text.strip():
            lines += [Line(), *wrapped(title, "bold"), Line(printable(textwrap.indent(text.rstrip(), "  ")))]
    return [*lines, Line()]


def show_comparison(before: Summary, after: Summary, *, compare_open_book: bool) -> list[Line]:
    """Say what changed from one run to another, for each variant and pack that they share."""
    old, new = before.settings.conditions, after.settings.conditions
    check_open_book(old, new, compare_open_book)
    sides = {"A": before, "B": after}
    notes = [f"{side}: {note}" for side, each in sides.items() for note in wording.warnings(each)]
    try:
        check_conditions(old, new)
    except InputError as error:
        notes.append(f"Take care: {error}.")
    pairs = pair_results(before, after)
    if not any(earlier for earlier, _ in pairs):
        raise InputError(
            f"the runs share no pack: A has {listing(list(before.packs))} and B {listing(list(after.packs))}"
        )
    paired = {(earlier.pack, earlier.variant) for earlier, _ in pairs if earlier}
    unpaired = [each for each in before.results if (each.pack, each.variant) not in paired]
    notes += [f"{each.variant} on {each.pack} is only in A." for each in unpaired]
    about = (
        [f"{side}: the run of {run.started_at[:16].replace('T', ' ')}", wording.provenance(run)]
        for side, run in sides.items()
    )
    lines = [*paragraphs([", ".join(filter(None, parts)) for parts in about]), Line()]
    for earlier, later in pairs:
        if earlier is None:
            notes.append(f"{later.variant} on {later.pack} is only in B.")
        else:
            lines += _pair(after, earlier, later, setup_changes(before, after, earlier, later))
    return lines + paragraphs(notes, "warn")


def _pair(summary: Summary, before: Result, after: Result, setup: list[str]) -> list[Line]:
    comparison = compare(summary.packs[after.pack], before, after)
    scores = [
        (category.title, before.categories[name].score if name in before.categories else None, category.score)
        for name, category in after.categories.items()
    ]
    scores += [
        (axis.capitalize(), wording.axis_figure(before, axis), wording.axis_figure(after, axis)) for axis in after.axes
    ]
    rows = [["Over all that each scored", "A", "B", "Change"]]
    for title, old, new in [*scores, ("Total", before.score, after.score)]:
        change = "-" if old is None or new is None else f"{new - old:+.1f}"
        rows.append([title, wording.points(old), wording.points(new), change])
    if comparison.left_out:  # The sides are over different scenarios, so one less the other is no change.
        rows = [row[:-1] for row in rows]

    lines = wrapped(f"{after.pack}: A is {before.variant}, B is {after.variant}", "bold", rest="  ")
    lines += [*map(Line, aligned(rows)), Line()]
    notes = wording.movements(comparison, most=_UNBOUNDED)
    if comparison.paired and not comparison.changes:
        notes.insert(0, "Each compared scenario has the same score in both")
    if setup:
        notes.append(f"B was made another way: {'; '.join(setup)}")
    for side, result in (("A", before), ("B", after)):
        if not result.complete:
            notes.append(f"{side} is incomplete: {wording.outcomes(result)}")
    lines += paragraphs(notes, indent="  ")
    tone: Tone = "bold" if not comparison.beyond_noise else "good" if (comparison.difference or 0) > 0 else "bad"
    covered = f"compared {comparison.paired:,} of A's {count(len(before.scenarios), 'scenario')}"
    sides = "B against A" if after.variant == before.variant else f"{after.variant} against {before.variant}"
    answers: list[tuple[str, Tone]] = [
        (f"{sides}: {wording.difference(comparison)}; {covered}", tone),
        (wording.different_checks(comparison, ("A", "B")), "warn"),
        (wording.on_these_scenarios(comparison), tone),
        (wording.in_general(comparison), "plain"),
    ]
    return [*lines, *(line for answer in answers for line in wrapped(*answer, first="  ", rest="    ")), Line()]


def show_analysis(run: Run) -> list[Line]:
    """Group each variant's failures by cause, and count what a retry mended."""
    summary, causes = summarize(run), find_causes(run)
    records: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in planned_records(run):
        records[record.pack, record.variant].append(record)
    lines = paragraphs(wording.warnings(summary), "warn")
    for result in summary.results:
        own, groups = records[result.pack, result.variant], defaultdict(list)
        for key in sorted((record.key for record in own), key=lambda key: natural(key.scenario)):
            if key in causes:
                groups[causes[key].name].append(key)
        lines += wrapped(f"{result.variant} on {result.pack}: {wording.tally(result)}", "bold", rest="  ")
        for name, keys in sorted(groups.items(), key=lambda group: -len(group[1])):
            scenarios = listing(list(dict.fromkeys(key.scenario for key in keys)))
            lines += wrapped(f"{name}: {scenarios}", first=f"{len(keys):>6}  ")
            if evidence := causes[keys[0]].evidence:
                lines += wrapped(f"as in {keys[0].scenario}: {evidence}", first=" " * 10)
        lines += [*paragraphs(_retries(result, own), indent="  "), Line()]
    return lines


def _retries(result: Result, records: list[Record]) -> list[str]:
    """Say how often a later attempt, or a retry that the agent forced on itself, ended in a pass."""
    notes = []
    histories = {each.id: [one.status for one in each.attempts if one.score is not None] for each in result.scenarios}
    retried = {name: statuses for name, statuses in histories.items() if len(statuses) > 1 and statuses[0] != "pass"}
    if retried:
        rescued = [name for name, statuses in retried.items() if "pass" in statuses]
        note = f"A later attempt rescued {len(rescued)} of the {count(len(retried), 'scenario')} that failed at first"
        notes.append(note + (f": {listing(rescued)}" if rescued else ""))
    if gated := [record for record in records if record.details.get("gate_retries")]:
        passed = sum(record.status == "pass" for record in gated)
        notes.append(
            f"The agent's own gates forced a retry in {count(len(gated), 'attempt')}, and {passed} then passed"
        )
    return notes
