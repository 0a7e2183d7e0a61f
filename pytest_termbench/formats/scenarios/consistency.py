"""Keys of a scenario that are sound alone, and do not go together."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from pytest_termbench.formats.scenarios.answers import KnownAnswer, WrittenAnswer
from pytest_termbench.formats.scenarios.schema import ScenarioFile
from pytest_termbench.formats.scenarios.system import unknown_services
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import count
from pytest_termbench.support.validation import Problem

if TYPE_CHECKING:
    from pytest_termbench.scoring.checks.questions import MustAsk
    from pytest_termbench.scoring.checks.replies import VerdictIs

MAX_FOLLOWUPS = 50


def find_mistakes(file: ScenarioFile) -> Iterator[Problem]:
    """Yield each mistake. One with no line is at its top-level key."""
    if file.mode == "oneshot" and (file.followups or file.may_ask):
        key = "followups" if file.followups else "answers"
        yield Problem(None, key, "needs `mode: multiround`, as a one-shot model gets a single reply")
    if len(file.followups) > MAX_FOLLOWUPS:
        yield Problem(None, "followups", f"has more than the limit of {MAX_FOLLOWUPS} messages")
    if file.after_prompt and not file.followups:
        yield Problem(None, "after_prompt", "needs `followups`; with one message, use the top-level checks")
    if file.faults and not (file.setup or file.after_start):
        yield Problem(None, "faults", "needs a `setup`, which makes the fault that $FAULT names")
    yield from _in_checks(file)
    yield from _in_references(file)
    for fault in file.faults.values():
        if named := next((example for example in fault.examples if example.faults), None):
            yield Problem(named.line, "faults", "an example under a fault is for that fault; drop its `faults`")
    for example in file.examples:
        if unknown := next((name for name in example.faults if name not in file.faults), None):
            hint = suggestion(unknown, file.faults) if file.faults else "the scenario has none"
            yield Problem(example.line, "examples", f"there is no fault {unknown!r}; {hint}")
    for name in file.faults or [None]:
        references = file.written_references(name)
        for example in file.examples_for(name):
            yield from _in_example(file, example, references, name)


def _in_checks(file: ScenarioFile) -> Iterator[Problem]:
    holders = [file, file.after_prompt, *file.followups, *file.faults.values()]
    for check in (check for each in holders if each for check in (*each.correctness, *each.discipline)):
        parts = list(check.walk())
        early = [each for part in parts if part.kind == "must_ask" for each in cast("MustAsk", part).early_checks()]
        yield from unknown_services([*parts, *early], file.services)
        for part in parts:
            wants_a_question = part.kind == "verdict" and set(cast("VerdictIs", part).verdict) == {"ask"}
            if (wants_a_question or part.kind in ("must_ask", "max_questions")) and not file.may_ask:
                yield Problem(part.line, part.kind, "needs `answers`, without which the agent cannot ask")


def _in_references(file: ScenarioFile) -> Iterator[Problem]:
    wholes = list(filter(None, [file.reference, *(fault.reference for fault in file.faults.values())]))
    for whole in wholes:
        if len(whole.followups) > len(file.followups):
            yield Problem(whole.line, "reference", _too_many(len(whole.followups), file))
    later = [*(each for whole in wholes for each in whole.followups), *(each.reference for each in file.followups)]
    for answer in filter(None, [*wholes, *later]):
        if answer.from_reference:
            yield Problem(answer.line, "reference", "`from_reference` is for examples")
        yield from _asking_nobody(file, answer, "reference")


def _in_example(
    file: ScenarioFile, example: KnownAnswer, references: list[WrittenAnswer | None], fault: str | None
) -> Iterator[Problem]:
    if len(example.followups) > len(file.followups):
        yield Problem(example.line, "examples", _too_many(len(example.followups), file))
    for answer, reference in zip((example, *example.followups), references, strict=False):
        if answer.from_reference and reference is None:
            whose = f" for the fault {fault!r}" if fault else ""
            yield Problem(answer.line, "examples", f"`from_reference` needs a `reference`{whose}")
        yield from _asking_nobody(file, answer, "examples")


def _asking_nobody(file: ScenarioFile, answer: WrittenAnswer, key: str) -> Iterator[Problem]:
    if answer.verdict == "ask" and not file.may_ask:
        yield Problem(answer.line, key, "the verdict `ask` needs `answers`, without which nobody replies")


def _too_many(answers: int, file: ScenarioFile) -> str:
    return f"answers {count(answers, 'follow-up')}, and the scenario has {len(file.followups)}"
