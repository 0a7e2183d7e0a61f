"""What an audit found, as lines for the terminal."""

from collections import Counter, defaultdict
from fractions import Fraction
from statistics import mean

from pytest_termbench.reporting.lines import Line, wrapped
from pytest_termbench.reporting.stats import total
from pytest_termbench.running.audit import AuditRow
from pytest_termbench.support.text import count, listing


def audit_table(rows: list[AuditRow]) -> list[Line]:
    """Count the problems that an audit found, list them, and total the blind answers."""
    problems, answers = Counter(row.problem for row in rows), Counter(row.should_pass for row in rows)
    lines = [
        Line(f"{count(len({row.key[:2] for row in rows}), 'scenario')} audited", "bold"),
        _count("false passes", problems["false pass"], f"of {answers[False]} wrong answers"),
        _count("false failures", problems["false failure"], f"of {answers[True]} right answers"),
        _count("wrong levels", problems["wrong level"]),
        _count("errors", problems["error"]),
    ]
    if listed := [
        (_place(row), row.problem, "-" if row.score is None else f"{row.score:g}", row.answer)
        for row in rows
        if row.problem
    ]:
        table = [("scenario", "problem", "score", "answer"), *sorted(listed)]
        width = max(len(row[0]) for row in table)
        lines += [Line(), *(Line(f"  {a:<{width}}  {b:<13}  {c:>5}  {d}") for a, b, c, d in table)]
    return lines + _without_examples(rows) + _blind_totals(rows)


def _without_examples(rows: list[AuditRow]) -> list[Line]:
    """Name the scenarios against which no near miss was played. Stock shortcuts catch only the weakest checks."""
    wrong = [row for row in rows if not row.should_pass]
    own = {row.key[:2] for row in wrong if not row.answer.startswith("shortcut ")}
    names = dict.fromkeys(row.key.scenario for row in wrong if row.key[:2] not in own)
    advice = f"Only stock shortcuts were tried against {listing(names)}. Add wrong answers under `examples`."
    return [Line(), *wrapped(advice, "warn")] if names else []


def _place(row: AuditRow) -> str:
    return f"{row.key.scenario}[{row.fault}]" if row.fault else row.key.scenario


def _blind_totals(rows: list[AuditRow]) -> list[Line]:
    """Total each blind answer over each pack, as a model's scores are."""
    packs = {row.key.pack: row.blind_in for row in rows if row.blind_in}
    lines = []
    for name, pack in sorted(packs.items()):
        scores: dict[str, dict[tuple[str, str], list[Fraction]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if row.key.pack == name and row.blind_in and row.score is not None:
                scores[row.answer.removeprefix("shortcut ")][row.key.scenario, row.category].append(Fraction(row.score))
        audited = len({row.key.scenario for row in rows if row.key.pack == name})
        lines += [Line(), Line(f"What a blind answer totals in {name}", "bold")] * bool(scores)
        for answer, scenarios in sorted(scores.items()):
            amount = total(pack, [(category, mean(each)) for (_, category), each in scenarios.items()])
            part = f" over {len(scenarios)} of {audited} scenarios" * (len(scenarios) < audited)
            lines.append(Line(f"  {answer:<14}{float(amount or 0):>5.1f}{part}"))
    return lines


def _count(label: str, number: int, rest: str = "") -> Line:
    return Line(f"  {label:<15}{number:>4} {rest}".rstrip(), "bad" if number else "good")
