"""A conversation in no provider's terms, and what a provider's API must do to carry it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from pydantic import JsonValue

from pytest_termbench.providers.json_data import Json, object_at, objects_at, parse_json, text_at
from pytest_termbench.values.attempt import Step, Usage
from pytest_termbench.values.base import encodable

Finish = Literal["stop", "calls", "cut_off", "filtered", "malformed"]
"""Why a reply ended, by the provider's word."""
Spans = Sequence[tuple[int, int]]
CallParts = Sequence[tuple[int, Json]]
"""The objects of an event that belong to calls, each after its call's place in the reply, from 0."""

PROBE_PROMPT = "Reply with the single word OK."
"""The preflight's one message. Users' scripted servers know it by this, and by its having no system prompt."""
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")

# One table for all APIs, since gateways pass on the words of the provider behind them.
_FINISHES: dict[Finish, str] = {
    "stop": "stop end end_turn stop_sequence eos eos_token complete completed",
    "calls": "tool_calls tool_call tool_use function_call",
    "cut_off": "length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn",
    "filtered": "content_filter refusal safety sensitive recitation blocklist prohibited_content spii "
    "guardrail_intervened error_toxic",
    "malformed": "malformed_function_call unexpected_tool_call schema_enforcement_failed",
}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As received, but always text."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The server's own fields, such as a thought signature, which it may want back."""

    def parse_arguments(self) -> Json | None:
        """Return the arguments, or None where they are not a JSON object."""
        parsed = parse_json(self.arguments)
        parsed = parse_json(parsed) if isinstance(parsed, str) else parsed  # Some servers encode twice.
        return parsed if isinstance(parsed, dict) else None

    def strict_arguments(self) -> str:
        """Return them as a strict JSON object. Anything else would make a server refuse every later request."""
        parsed = self.parse_arguments()
        try:
            if parsed is not None and json.loads(self.arguments) == encodable(parsed):
                return self.arguments
        except ValueError:
            pass
        return json.dumps(encodable(parsed or {}), ensure_ascii=False)


@dataclass(frozen=True)
class ToolResult:
    """What a program told the model of a call."""

    id: str
    content: Any
    """Text, content parts or any JSON."""
    source: Json
    """The object of the request that holds it."""
    failed: bool | None = None


@dataclass(frozen=True)
class ProgramRequest:
    """What the relay needs to know of a request that someone else wrote."""

    tools: Sequence[Tool]
    messages: Sequence[Any]
    """The conversation, in the API's own form."""
    history: Sequence[ToolCall | ToolResult]


@dataclass(frozen=True, kw_only=True)
class Turn:
    """An earlier reply and our answer to it: a result for each call, or a message from the user."""

    text: str
    calls: Sequence[ToolCall] = ()
    results: Sequence[str] = ()
    user: str | None = None
    original: Any = None
    """The reply in the API's own form, with the reasoning that it wants back."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """What is to be asked, before the variant's settings are added."""

    prompt: str
    system: str | None = None
    turns: Sequence[Turn] = ()
    tools: Sequence[Tool] = ()
    defaults: Mapping[str, JsonValue] = field(default_factory=dict)
    """The pack's settings."""
    cap: int | None = None
    """A token cap in place of any other."""
    find_verbatim: Callable[[str], Spans] = lambda _: ()
    """Finds the parts of a reply in which no markup counts, such as a script."""


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    text: str = ""
    reasoning: str = ""
    reasoned: bool = False
    """Also true where the reasoning was hidden, and only counted or sealed."""
    calls: tuple[ToolCall, ...] = ()
    finish: Finish | None = None
    original: Any = None
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    provider: str | None = None
    seconds: float = 0.0

    def to_step(self) -> Step:
        """Return the reply as a step of a trace, which has no calls until they are run."""
        return Step(
            source="agent",
            text=self.text,
            reasoning=self.reasoning,
            usage=self.usage,
            seconds=round(self.seconds, 3),
            cut_off=self.finish == "cut_off",
        )


class Assembler(Protocol):
    """Puts a streamed reply together."""

    def add(self, event: Json) -> CallParts:
        """Take the next event, and return what must go from it if the reply is to end before one of its calls."""

    @property
    def complete(self) -> bool:
        """Say whether the stream has told how the reply ended."""

    def body(self) -> Json:
        """Return what the server would have sent had it not streamed."""


class Api(Protocol):
    """One way to talk to a model. An implementation has no state, and is listed in `registry.APIS`."""

    route: ClassVar[str]
    """What follows the base URL."""
    models_route: ClassVar[str] = "/models"
    headers: ClassVar[Mapping[str, str]] = {}
    key_header: ClassVar[str] = "authorization"
    native_tools: ClassVar[bool] = True
    """False where calls are written in the reply. That changes scores, so only the user may choose it."""

    def locate(self, model: str, *, stream: bool) -> tuple[str, str]:
        """Return a request's route and query."""
        return self.route, ""

    def translate(self, settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
        """Give request settings, which users write for Chat Completions, this API's names."""
        return dict(settings)

    def build(self, question: Question, *, stream: bool, omit: frozenset[str]) -> Json:
        """Write the request's body, but for `model`, `stream` and the settings, and without the fields in `omit`."""

    def complete(self, body: Json, model: str, settings: Mapping[str, JsonValue], *, stream: bool) -> Json:
        """Add what `build` leaves out."""
        return {"model": model, **body, "stream": stream, **settings}

    def optional_fields(self, question: Question, *, stream: bool) -> set[str]:
        """Name the fields that `build` writes and a server can do without."""

    def read(self, body: Any) -> ModelReply | None:
        """Read the words, calls and finish of a whole reply. Return None where it is not of this API."""

    def find_calls(self, reply: ModelReply, verbatim: Spans) -> ModelReply:
        """Add any calls that are written in the answer, once the reasoning is split off."""
        return reply

    def assembler(self) -> Assembler: ...

    # The rest is for the relay, whose requests someone else wrote.

    def call_parts(self, body: Any) -> list[Json]:
        """Return the object of each call in a whole reply."""

    def read_request(self, body: Json) -> ProgramRequest: ...

    def add_instructions(self, body: Json, text: str) -> Json:
        """Return the request with more in its system prompt."""

    def ask_for_usage(self, body: Json) -> Json:
        """Return the request so that it reports its usage, if it would not."""
        return body

    def change_model(self, route: str, body: Json, model: str) -> str:
        """Make a request name another model, in place. Return its route."""
        body["model"] = model
        return route

    def lower_cap(self, body: Json, cap: int) -> Json | None:
        """Return the request with this token cap and no thinking budget, or None if it had no cap."""
        caps = dict.fromkeys(body.keys() & CAP_NAMES, cap)
        return {name: value for name, value in body.items() if name != "thinking"} | caps if caps else None

    def add_note(self, result: Json, text: str) -> None:
        """Add words to the `source` of a tool's result, in place."""
        result["content"] = with_text(result.get("content"), text)

    def remove_provider_tools(self, body: Json) -> list[str]:
        """Take out, in place, what would have the provider act for the model, such as web search. Return the names."""


def read_finish(reason: Any) -> Finish | None:
    """Translate a provider's finish reason. Gemini qualifies some, as in `content_filter: RECITATION`."""
    words = str(reason).lower().replace(":", " ").split()[:2]
    found = (finish for word in words for finish, known in _FINISHES.items() if word in known.split())
    return next(found, None)


def with_text(content: Any, text: str, kind: str = "text") -> Any:
    """Add a paragraph to a text, or a part of this kind to a list of parts."""
    if isinstance(content, list):
        return [*content, {"type": kind, "text": text}]
    return f"{text_at(content)}\n\n{text}".lstrip()


def remove_tools(body: Json, is_the_programs: Callable[[Json], bool], *fields: str) -> list[str]:
    """Remove these fields, and each tool that the program does not run itself. Return their names and types."""
    removed = [name for name in fields if body.pop(name, None) not in (None, False, [])]
    tools = objects_at(body, "tools")
    if others := [tool for tool in tools if not is_the_programs(tool)]:
        body["tools"] = list(filter(is_the_programs, tools))
        if not body["tools"]:
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(name, None)
        elif any(_chooses(body.get("tool_choice"), tool) for tool in others):
            del body["tool_choice"]
    return removed + [str(tool.get("type")) for tool in others]


def _chooses(choice: Any, tool: Json) -> bool:
    return any(text_at(choice, key) and choice[key] == tool.get(key) for key in ("type", "name"))


def read_tool(declared: Json, schema: str = "parameters") -> Tool:
    """Read a tool's declaration. One that the provider defines is named by its type."""
    name = text_at(declared, "name") or text_at(declared, "type")
    return Tool(name, text_at(declared, "description"), object_at(declared, schema))


def rename_cap(settings: Mapping[str, JsonValue], name: str) -> dict[str, JsonValue]:
    return {name if key in CAP_NAMES else key: value for key, value in settings.items()}
