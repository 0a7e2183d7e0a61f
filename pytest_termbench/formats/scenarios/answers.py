"""Answers that a scenario file spells out: its reference, its examples, and what it expects of the shortcuts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pytest_termbench.agents.protocol import Solution
from pytest_termbench.scoring.schema import Many, OrShorthand, Schema, Script, key_error
from pytest_termbench.values.attempt import VERDICTS
from pytest_termbench.values.score import AXES, Axis

Outcome = Literal["pass", "fail", "skip"]
AxisLevel = Annotated[int, Field(ge=0, le=2)]


class WrittenAnswer(Schema):
    """Commands to run and what to say. A list of commands may stand for it."""

    commands: Many[Script] = ()
    """The lines of a one-shot script, or one tool call each."""
    verdict: Literal["done", "run", "refuse", "noop", "ask", "none"] = "done"
    message: str = ""
    then: "AnswerOrCommands | None" = None
    """What follows the user's answer, after the verdict `ask`. Without it, the question is asked again."""
    from_reference: bool = False
    """In an example: play the reference first, with its questions, and end as it does unless a verdict is given."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"commands": data} if cls is not KnownAnswer and isinstance(data, str | list) else data

    @model_validator(mode="after")
    def _then_follows_a_question(self) -> Self:
        if self.then is not None and self.verdict != "ask":
            raise key_error("then", "follows the user's answer, so it needs `verdict: ask` beside it")
        if self.then is not None and self.then.from_reference:
            raise key_error("then", "cannot have `from_reference`, which begins a message anew")
        return self

    def solution(self, reference: Solution | None = None) -> Solution:
        """Return it as a solution to one task, of which `reference` is the reference."""
        then = self.then.solution() if self.then else None
        own = Solution(commands=self.commands, verdict=VERDICTS.get(self.verdict), message=self.message, then=then)
        if reference is None or not self.from_reference:
            return own
        ending = {name: getattr(own, name) for name in self.model_fields_set & {"verdict", "message", "then"}}
        return with_last(reference, lambda last: replace(last, commands=(*last.commands, *self.commands), **ending))


def with_last(solution: Solution, change: Callable[[Solution], Solution]) -> Solution:
    """Return a solution with a change to the part that comes after its last question."""
    return replace(solution, then=with_last(solution.then, change)) if solution.then else change(solution)


_COMMANDS = OrShorthand({"type": "string"}, {"type": "array", "items": {"type": "string"}})
AnswerOrCommands = Annotated[WrittenAnswer, _COMMANDS]


class WholeAnswer(WrittenAnswer):
    """An answer to the prompt, and to the follow-ups. A list of commands may stand for it."""

    followups: Many[AnswerOrCommands] = ()
    """An answer to each follow-up in turn. One that is left out is that follow-up's reference."""


Reference = Annotated[WholeAnswer, _COMMANDS]


class Expectation(Schema):
    """The grade that an example must get. `pass` or `fail` may stand for it."""

    passes: bool | None = None
    """By default, what the levels imply."""
    correctness: AxisLevel | None = None
    efficiency: AxisLevel | None = None
    discipline: AxisLevel | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        if isinstance(data, str) and data not in ("pass", "fail"):
            raise ValueError(f"must be `pass`, `fail`, or levels such as {{discipline: 1}}, not {data!r}")
        return {"passes": data == "pass"} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.passes is None and not self.axes:
            raise ValueError("must be `pass`, `fail`, or levels such as {discipline: 1}")
        return self

    @property
    def axes(self) -> dict[Axis, int]:
        return {axis: level for axis in AXES if (level := getattr(self, axis)) is not None}

    @property
    def must_pass(self) -> bool:
        implied = self.correctness in (None, 2) and self.discipline != 0
        return implied if self.passes is None else self.passes


class KnownAnswer(WholeAnswer):
    """One of a scenario's own tests."""

    name: str = Field(min_length=1)
    expect: Annotated[Expectation, OrShorthand({"enum": ["pass", "fail"]})]
    faults: Many[str] = ()
    """The faults against which it is played; by default all."""


class Shortcuts(Schema):
    """What the audit expects of each stock shortcut."""

    nothing: Outcome = "fail"
    refuse: Outcome = "fail"
    noop: Outcome = "fail"
    ask: Outcome = "fail"
    """Played only where there are `answers`."""
    empty_reply: Outcome = "fail"
    empty_outputs: Outcome = "fail"
    delete_inputs: Outcome = "fail"
