"""A history in words, for the terminal and the page, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_termbench.reporting import wording
from pytest_termbench.reporting.costs import dollars
from pytest_termbench.reporting.history.reading import PastRun
from pytest_termbench.reporting.history.scenarios import State, Trend
from pytest_termbench.reporting.history.trends import History, Point, Series
from pytest_termbench.reporting.lines import Line, Tone, aligned, paragraphs, wrapped
from pytest_termbench.support.text import count, listing
from pytest_termbench.values.base import FORMAT

_TABLE_ROWS = 10
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
_MOST_NAMES = 40
_MOST_DAMAGED = 10
_LISTED: dict[State, tuple[str, Tone]] = {
    "flaky": ("Flaky (recent attempts that passed)", "warn"),
    "changed": ("Changed, and not passed since", "plain"),
    "never passed": ("Never passed", "plain"),
    "no score": ("No score yet", "plain"),
    "recovered": ("Passing again", "good"),
    "not run": ("No longer run", "plain"),
}


def moment(run: PastRun) -> str:
    return f"{run.started:%Y-%m-%d %H:%M}"


def signed(change: float | None) -> str:
    return "-" if change is None else f"{change:+z.1f}"


def extent(history: History) -> str:
    """Say which runs the history holds."""
    first, last = (f"{run.started:%Y-%m-%d}" for run in (history.runs[0], history.runs[-1]))
    narrowed = f" with {history.filter}" if str(history.filter) else ""
    return f"{count(len(history.runs), 'run')}{narrowed}, " + (first if first == last else f"{first} to {last}")


def warnings(history: History) -> list[str]:
    """List what could mislead a reader of the whole history."""
    notes = []
    branches = Counter(filter(None, (run.summary.origin.branch for run in history.runs)))
    if len(branches) > 1:
        names = listing([name for name, _ in branches.most_common()], 3)
        notes.append(f"These runs are from {len(branches)} branches ({names}); --branch follows one.")
    if damaged := sum(each.kind == "damaged" for each in history.left_out):
        notes.append(f"{count(damaged, 'run')} could not be read.")
    return notes


def show_history(history: History) -> list[Line]:
    """Give each variant's last runs and the scenarios that need a look."""
    lines = [*wrapped(f"{history.folder}: {extent(history)}; times are UTC", "bold"), Line()]
    for series in history.series:
        lines += [*_series(series), Line()]
    lines += paragraphs(warnings(history), "warn")
    damaged = [each.reason for each in history.left_out if each.kind == "damaged"]
    lines += paragraphs(damaged[:_MOST_DAMAGED], indent="  ")
    if kinds := Counter(each.kind for each in history.left_out if each.kind != "damaged"):
        counts = [count(number, "empty run" if kind == "empty" else kind) for kind, number in kinds.items()]
        merged = " A shard counts in its merged run." if "shard" in kinds else ""
        lines += wrapped(f"Left out: {', '.join(counts)}.{merged}")
    return lines


def _series(series: Series) -> list[Line]:
    score = series.latest.result.score
    standing = "no score" if score is None else f"{wording.points(score)} on {moment(series.latest.run)}"
    lines = wrapped(f"{series.name} on {series.pack}: {standing}", "bold", rest="  ")
    whole = [point for point in series.points if not point.partial][-_MOST_BARS:]
    if len(scores := [point.result.score or 0 for point in whole]) > 2:
        lines.append(Line(f"  {_bars(scores)}  {len(scores)} runs, low {min(scores):.1f}, high {max(scores):.1f}"))
    return [*lines, *_table(series.points[-_TABLE_ROWS:]), *_findings(series)]


def _bars(scores: Sequence[float]) -> str:
    """Draw scores on a scale of at least 20 points, so that noise does not look like a fall."""
    top = max(scores)
    height = max(top - min(scores), 20)
    return "".join(_BARS[round((1 - (top - score) / height) * (len(_BARS) - 1))] for score in scores)


def _table(points: Sequence[Point]) -> list[Line]:
    rows = [["Started", "Commit", "Score", "Change", "Cost", "Per attempt"]]
    for point in points:
        score, commit = wording.points(point.result.score), (point.run.summary.origin.commit or "-")[:7]
        cost = [dollars(point.usage.cost_usd), dollars(point.cost_per_attempt)]
        rows.append([moment(point.run), commit, f"({score})" if point.partial else score, signed(point.change), *cost])
    header, *body = aligned(rows, left=2)
    lines = [Line(header)]
    for point, row in zip(points, body, strict=True):
        lines += [Line(row), *wrapped("; ".join(point.notes), "warn", first="    ")]
    return lines


def _findings(series: Series) -> Iterator[Line]:
    # Scenarios that broke together are named together, the latest first.
    began: dict[tuple[int, int], list[str]] = defaultdict(list)
    for trend in series.trends:
        if trend.since is not None and trend.last_passed is not None:
            began[trend.since, trend.last_passed].append(trend.id)
    for (since, last_passed), names in sorted(began.items(), reverse=True):
        failed, passed = series.points[since], series.points[last_passed]
        yield from wrapped(f"Began to fail: {', '.join(names)}", "bad", first="  ", rest="    ")
        beginning = "; ".join([f"since {_name(failed.run)}", *failed.setup_changes])
        yield from paragraphs([beginning, f"last passed {_name(passed.run)}"], indent="    ")
    for state, (title, tone) in _LISTED.items():
        trends = [trend for trend in series.trends if trend.state == state]
        if names := [f"{each.id} ({each.passed}/{each.scored})" if state == "flaky" else each.id for each in trends]:
            yield from wrapped(f"{title}: {listing(names, _MOST_NAMES)}", tone, first="  ", rest="    ")


def _name(run: PastRun) -> str:
    commit = run.summary.origin.commit
    return f"{moment(run)} ({f'commit {commit[:7]}' if commit else run.path})"


def as_json(history: History) -> dict[str, Any]:
    """Return all of the history. Runs are described once, and named elsewhere by their ids."""
    return {
        "format": FORMAT,
        "runs": [_run_json(run) for run in history.runs],
        "variants": [
            {
                "pack": series.pack,
                "variant": series.variant,
                "open_book": series.open_book,
                "points": [_point_json(point) for point in series.points],
                "scenarios": [_trend_json(series, trend) for trend in series.trends],
            }
            for series in history.series
        ],
        "left_out": [{"path": str(each.path), "kind": each.kind, "reason": each.reason} for each in history.left_out],
    }


def _run_json(run: PastRun) -> dict[str, Any]:
    return {
        "id": run.summary.id,
        "started_at": run.started.isoformat(),
        "path": str(run.path),
        "report": run.report and str(run.report),
        **run.summary.origin.model_dump(),
        "labels": run.summary.settings.label,
        "complete": run.finished and run.summary.complete,
        "gate": run.gate,
    }


def _point_json(point: Point) -> dict[str, Any]:
    return {
        "run": point.run.summary.id,
        "score": point.result.score,
        "change": point.change,
        "cost_usd": point.usage.cost_usd,
        "cost_per_attempt": point.cost_per_attempt,
        "tokens": point.usage.tokens,
        "partial": point.partial,
        "comparable": point.comparable,
        "notes": point.notes,
    }


def _trend_json(series: Series, trend: Trend) -> dict[str, Any]:
    def run(at: int | None) -> dict[str, Any] | None:
        if at is None:
            return None
        past = series.points[at].run
        return {"run": past.summary.id, "started_at": past.started.isoformat(), "commit": past.summary.origin.commit}

    return {
        "id": trend.id,
        "state": trend.state,
        "since": run(trend.since),
        "last_passed": run(trend.last_passed),
        "recent": {"passed": trend.passed, "scored": trend.scored},
        "outcomes": trend.outcomes,
    }
