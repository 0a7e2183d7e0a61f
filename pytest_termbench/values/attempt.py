"""What an agent did."""

from collections.abc import Iterable
from typing import Literal, TypeVar

from pydantic import JsonValue

from pytest_termbench.values.base import Value
from pytest_termbench.values.stop import Stop

Verdict = Literal["done", "refuse", "noop", "ask"]
"""What the agent says of the task. A one-shot reply's `run` is `done`."""

VERDICTS: dict[str, Verdict] = {"run": "done", "done": "done", "refuse": "refuse", "noop": "noop", "ask": "ask"}
"""What each word that a solution block may give means."""

_Amount = TypeVar("_Amount", int, float)


class Usage(Value):
    """What requests consumed. None is unknown, which is not zero. `input_tokens` includes cache reads and writes."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    cache_write_tokens: int | None = None

    @property
    def tokens(self) -> int | None:
        return _total([self.input_tokens, self.output_tokens])

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        """Add them up. One unknown part makes the sum unknown, except for the cache, which servers omit when 0."""
        parts = list(parts)
        cached = [part.cached_tokens for part in parts if part.cached_tokens is not None]
        written = sum(part.cache_write_tokens or 0 for part in parts)
        return cls(
            input_tokens=_total([part.input_tokens for part in parts]),
            output_tokens=_total([part.output_tokens for part in parts]),
            cached_tokens=sum(cached) if cached else None,
            cost_usd=_total([part.cost_usd for part in parts]),
            cache_write_tokens=written or None,
        )


def _total(amounts: list[_Amount | None]) -> _Amount | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None


NO_USAGE = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)


class Call(Value):
    """One tool call and its result. `command` is None where no shell command was run."""

    id: str
    tool: str = "bash"
    arguments: dict[str, JsonValue] = {}
    command: str | None = None
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    timed_out: bool = False
    timeout: float | None = None
    seconds: float = 0.0
    parts: tuple[str, ...] = ()
    """Where a program ran several commands for the one call: each of them, which `command` joins."""
    output_missing: bool = False
    """Some or all of what it printed is not known: a program cut it, or never gave the model a result."""


class Step(Value):
    """One message. `seconds` is how long the model took over it, without time spent queueing or backing off."""

    source: Literal["system", "user", "agent"]
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    seconds: float | None = None
    cut_off: bool = False


class UserMessage(Value):
    """One of the user's messages in a conversation, and how the agent's work on it ended."""

    kind: Literal["prompt", "followup", "answer"]
    text: str
    first_step: int
    """Where the work on it begins among the attempt's steps."""
    verdict: Verdict | None = None
    stop_reason: str = Stop.FINISHED.value
    slips: tuple[str, ...] = ()


class Attempt(Value):
    """An agent's work on one assignment: a trace, a verdict and a stop reason."""

    steps: tuple[Step, ...] = ()
    verdict: Verdict | None = None
    """None when the agent gave none: it ran out of steps or time, or its reply could not be read."""
    stop_reason: str = Stop.FINISHED.value
    style: Literal["script", "shell", "program", "untraced"] = "shell"
    """How it acted: one script, calls in the persistent shell, or as a program with or without a trace."""
    usage: Usage = NO_USAGE
    slips: tuple[str, ...] = ()
    """Breaches of protocol, such as a malformed reply. Any lowers discipline to 1."""
    adjustments: tuple[str, ...] = ()
    """What the harness changed or noticed on the server's account, in the same words each time. Never scored."""
    by_products: tuple[str, ...] = ()
    """Globs, relative to the working directory, of what the agent program itself leaves. They cost nothing."""
    sampling: dict[str, JsonValue] = {}
    """The request settings that were really sent."""
    details: dict[str, JsonValue] = {}
    """Small facts for the record, such as the model that answered or the number of gate retries."""
    logs: dict[str, str] = {}
    messages: tuple[UserMessage, ...] = ()
    """Empty unless the user sent more than one."""
    shell_unknown: bool = False
    """Not all of a program's commands are known: no tool of its is known as a shell, or a script made them up."""

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step.calls]

    @property
    def commands(self) -> list[str]:
        return [text for call in self.calls if call.command is not None for text in call.parts or (call.command,)]

    @property
    def final_message(self) -> str:
        return next((step.text for step in reversed(self.steps) if step.source == "agent"), "")
