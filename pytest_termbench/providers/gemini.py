"""Google's Gemini API, in which the path names the model and says whether to stream."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any
from urllib.parse import quote

from pydantic import JsonValue

from pytest_termbench.providers.api import (
    Api,
    CallParts,
    ModelReply,
    ProgramRequest,
    Question,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    read_finish,
    rename_cap,
)
from pytest_termbench.providers.json_data import Json, as_text, dig, object_at, objects_at, text_at
from pytest_termbench.providers.reasoning import join_thoughts

_CONFIG_NAMES = {
    "max_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "stop": "stopSequences",
}
_PROGRAMS_TOOLS = ("functionDeclarations", "function_declarations", "computerUse", "computer_use")


class GeminiApi(Api):
    route = models_route = "/v1beta/models"
    key_header = "x-goog-api-key"

    def locate(self, model: str, *, stream: bool) -> tuple[str, str]:
        route = f"{self.route}/{quote(model.removeprefix('models/'), safe='/:@')}"
        return (f"{route}:streamGenerateContent", "alt=sse") if stream else (f"{route}:generateContent", "")

    def translate(self, settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
        return rename_cap(settings, "max_tokens")

    def build(self, question: Question, *, stream: bool, omit: frozenset[str]) -> Json:
        history = [content for turn in question.turns for content in _write_turn(turn)]
        body: Json = {"contents": [{"role": "user", "parts": [{"text": question.prompt}]}, *history]}
        if question.system:
            body["systemInstruction"] = {"parts": [{"text": question.system}]}
        if question.tools:
            declared = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in question.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
        return body

    def complete(self, body: Json, model: str, settings: Mapping[str, JsonValue], *, stream: bool) -> Json:
        own = object_at(dict(settings), "generationConfig")
        config = own | {new: settings[name] for name, new in _CONFIG_NAMES.items() if name in settings}
        others = {name: value for name, value in settings.items() if name not in _CONFIG_NAMES}
        return body | others | ({"generationConfig": config} if config else {})

    def optional_fields(self, question: Question, *, stream: bool) -> set[str]:
        return set()

    def read(self, body: Any) -> ModelReply | None:
        if dig(body, "promptFeedback", "blockReason"):
            return ModelReply(finish="filtered", original=[])
        if not isinstance(dig(body, "candidates", 0), dict):
            return None
        parts = _parts(body)
        return ModelReply(
            text="".join(text_at(part, "text") for part in parts if not part.get("thought")),
            reasoning=join_thoughts(text_at(part, "text") for part in parts if part.get("thought")),
            reasoned=any(part.get("thought") for part in parts),
            calls=tuple(_read_call(part["functionCall"]) for part in self.call_parts(body)),
            finish=read_finish(dig(body, "candidates", 0, "finishReason")),
            original=parts,
        )

    def assembler(self) -> "GeminiAssembler":
        return GeminiAssembler()

    def call_parts(self, body: Any) -> list[Json]:
        return list(filter(_is_call, _parts(body)))

    def read_request(self, body: Json) -> ProgramRequest:
        tools = [
            Tool(text_at(declared, "name"), text_at(declared, "description"), _schema(declared))
            for tool in objects_at(body, "tools")
            for declared in objects_at(tool, _spelling(tool, "functionDeclarations"))
        ]
        contents = objects_at(body, "contents")
        return ProgramRequest(tools, contents, list(_history(contents)))

    def add_instructions(self, body: Json, text: str) -> Json:
        name = _spelling(body, "systemInstruction")
        return body | {name: {"parts": [{"text": text}, *objects_at(body, name, "parts")]}}

    def change_model(self, route: str, body: Json, model: str) -> str:
        body.pop("model", None)
        return f"{self.locate(model, stream=False)[0].rpartition(':')[0]}:{route.rpartition(':')[2]}"

    def lower_cap(self, body: Json, cap: int) -> Json | None:
        name = _spelling(body, "generationConfig")
        config = object_at(body, name)
        return body | {name: {"maxOutputTokens": cap}} if _spelling(config, "maxOutputTokens") in config else None

    def add_note(self, result: Json, text: str) -> None:
        own = object_at(result, "response")
        result["response"] = own | {"note": text}

    def remove_provider_tools(self, body: Json) -> list[str]:
        tools = objects_at(body, "tools")
        removed = [name for tool in tools for name in tool if name not in _PROGRAMS_TOOLS]
        if removed:
            kept = ({name: tool[name] for name in _PROGRAMS_TOOLS if name in tool} for tool in tools)
            body["tools"] = list(filter(None, kept))
            if not body["tools"]:
                del body["tools"]
                body.pop(_spelling(body, "toolConfig"), None)
        return removed


class GeminiAssembler:
    """Each event is a reply in itself, which holds the next parts. A call comes whole."""

    def __init__(self) -> None:
        self._top: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._calls = 0

    @property
    def complete(self) -> bool:
        return bool(self._candidate.get("finishReason") or dig(self._top, "promptFeedback", "blockReason"))

    def add(self, event: Json) -> CallParts:
        self._top |= event
        for candidate in objects_at(event, "candidates")[:1]:
            self._candidate |= {name: value for name, value in candidate.items() if value}
        self._parts += _parts(event)
        calls = list(enumerate(filter(_is_call, _parts(event)), self._calls))
        self._calls += len(calls)
        return calls

    def body(self) -> Json:
        parts: list[Json] = []
        for plain, run in groupby(self._parts, key=_kind_of_plain_text):
            alike = list(run)
            parts += [plain | {"text": "".join(text_at(part, "text") for part in alike)}] if plain else alike
        return self._top | {"candidates": [self._candidate | {"content": {"role": "model", "parts": parts}}]}


def _kind_of_plain_text(part: Json) -> Json | None:
    """Return a part without its words, or None if it may not be joined to its neighbour, as a signed one may not."""
    return part | {"text": ""} if "text" in part and part.keys() <= {"text", "thought"} else None


def _write_turn(turn: Turn) -> Iterator[Json]:
    """Yield a reply's parts as they came, since they are signed, and then our answer."""
    calls, parts, answers = zip(turn.calls, turn.results, strict=True), [], []
    for part in turn.original if turn.calls else [{"text": turn.text}]:
        if _is_call(part):
            call, result = next(calls)
            named = {"name": call.name} | ({"id": call.id} if dig(part, "functionCall", "id") else {})
            part = part | {"functionCall": named | {"args": call.parse_arguments() or {}}}
            answers.append({"functionResponse": named | {"response": {"output": result}}})
        parts.append(part)
    yield {"role": "model", "parts": parts}
    yield {"role": "user", "parts": answers + ([{"text": turn.user}] if turn.user else [])}


def _history(contents: list[Json]) -> Iterator[ToolCall | ToolResult]:
    for part in (part for content in contents for part in objects_at(content, "parts")):
        yield from map(_read_call, objects_at(part, _spelling(part, "functionCall")))
        for result in objects_at(part, _spelling(part, "functionResponse")):
            yield ToolResult(text_at(result, "id"), result.get("response"), result)


def _read_call(call: Json) -> ToolCall:
    return ToolCall(text_at(call, "id"), text_at(call, "name"), as_text(call.get("args") or {}))


def _parts(body: Any) -> list[Json]:
    return objects_at(body, "candidates", 0, "content", "parts")


def _is_call(part: Json) -> bool:
    return isinstance(part.get("functionCall"), dict)


def _schema(declared: Json) -> Json:
    schemas = objects_at(declared, _spelling(declared, "parametersJsonSchema")) or objects_at(declared, "parameters")
    return schemas[0] if schemas else {}


def _spelling(holder: Json, name: str) -> str:
    """Return the name as `holder` spells it. A request may have each field in snake case."""
    snake = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)
    return snake if snake in holder else name
