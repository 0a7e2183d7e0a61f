"""OpenAI's Chat Completions, as the many servers that copy it really speak it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pytest_termbench.providers.api import (
    Api,
    CallParts,
    ModelReply,
    ProgramRequest,
    Question,
    ToolCall,
    ToolResult,
    Turn,
    read_finish,
    read_tool,
    remove_tools,
)
from pytest_termbench.providers.json_data import (
    Json,
    Pieces,
    as_text,
    dig,
    extend_text,
    join_pieces,
    object_at,
    objects_at,
    text_at,
    words_in,
)
from pytest_termbench.providers.reasoning import join_thoughts

EMPTY_CONTENT = "empty content"
"""Omitting this swaps null and "" beside a call. Some servers refuse the very one that they sent."""

_REASONING = ("reasoning_content", "reasoning", "reasoning_text", "reasoning_details", "thinking")
_REASONS = ("finish_reason", "native_finish_reason")
_OF_A_MESSAGE = ("role", "content", "tool_calls", "function_call")
_OF_A_CALL = ("id", "type", "function", "index", "name", "arguments")
_SEARCH_FIELDS = ("web_search_options", "search_parameters", "enable_search")
_SENT_WHOLE = ("role", "id", "type", "format", "index")


class ChatApi(Api):
    route = "/chat/completions"

    def build(self, question: Question, *, stream: bool, omit: frozenset[str]) -> Json:
        messages = [{"role": "system", "content": question.system}] if question.system else []
        messages.append({"role": "user", "content": question.prompt})
        body: Json = {"messages": messages + [each for turn in question.turns for each in _write_turn(turn, omit)]}
        if question.tools:
            body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in question.tools]
            body["tool_choice"] = "auto"
        if stream:
            body["stream_options"] = {"include_usage": True}
        return {name: value for name, value in body.items() if name not in omit}

    def optional_fields(self, question: Question, *, stream: bool) -> set[str]:
        # `tool_choice` is not one: without it, a server with no tool parser may answer in text, and be graded.
        names = {"stream_options"} if stream else set()
        for turn in question.turns:
            names |= _extras(turn).keys() | {name for call in turn.calls for name in call.extras}
            if turn.calls and not dig(turn.original, "content"):
                names.add(EMPTY_CONTENT)
        return names

    def add_instructions(self, body: Json, text: str) -> Json:
        messages = objects_at(body, "messages")
        match messages:  # Many chat templates take only one system message.
            case [{"role": "system" | "developer", "content": str(own)} as first, *rest]:
                return body | {"messages": [first | {"content": f"{text}\n\n{own}"}, *rest]}
            case [{"role": "system" | "developer", "content": list(parts)} as first, *rest]:
                return body | {"messages": [first | {"content": [{"type": "text", "text": text}, *parts]}, *rest]}
        return body | {"messages": [{"role": "system", "content": text}, *messages]}

    def ask_for_usage(self, body: Json) -> Json:
        options = object_at(body, "stream_options")
        return body | {"stream_options": options | {"include_usage": True}} if body.get("stream") else body

    def read(self, body: Any) -> ModelReply | None:
        choice = dig(body, "choices", 0)
        if not isinstance(choice, dict):
            return None
        message = choice["message"] if isinstance(choice.get("message"), dict) else {}
        content = message.get("content")
        parts = content if isinstance(content, list) else [content]
        text = words_in([part for part in parts if not _is_thought(part)])
        # Routers repeat one text under several names, so one field is enough.
        in_field = next(filter(None, (words_in(message.get(name)) for name in _REASONING)), "")
        calls, refusal = _read_calls(message), text_at(message, "refusal")
        finish, native = (read_finish(choice.get(name)) for name in _REASONS)
        finish = (native or finish) if finish in (None, "stop") else finish
        return ModelReply(
            text=text or refusal,
            reasoning=join_thoughts([in_field, *map(words_in, filter(_is_thought, parts))]),
            reasoned=bool(message.get("reasoning_details")),
            calls=calls,
            finish="filtered" if refusal and not (text or calls) else finish,
            original=message,
        )

    def assembler(self) -> "ChatAssembler":
        return ChatAssembler()

    def call_parts(self, body: Any) -> list[Json]:
        message = dig(body, "choices", 0, "message")
        return objects_at(message, "tool_calls") or objects_at(message, "function_call")

    def read_request(self, body: Json) -> ProgramRequest:
        tools = [*map(_inner, objects_at(body, "tools")), *objects_at(body, "functions")]
        messages = objects_at(body, "messages")
        return ProgramRequest(list(map(read_tool, tools)), messages, list(_history(messages)))

    def remove_provider_tools(self, body: Json) -> list[str]:
        removed = remove_tools(body, lambda tool: tool.get("type") in (None, "function", "custom"), *_SEARCH_FIELDS)
        plugins = objects_at(body, "plugins")  # OpenRouter's.
        if any(plugin.get("id") == "web" for plugin in plugins):
            body["plugins"] = [plugin for plugin in plugins if plugin.get("id") != "web"]
            removed.append("web")
        return removed


class ChatAssembler:
    def __init__(self) -> None:
        self._top: Json = {}
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._places_by_index: dict[str, int] = {}
        self._reasons: Json = {"finish_reason": None}
        self._counted = False

    @property
    def complete(self) -> bool:
        return bool(self._reasons["finish_reason"]) or self._counted

    def add(self, event: Json) -> CallParts:
        self._top |= {name: value for name, value in event.items() if value}
        choice = dig(event, "choices", 0)
        self._counted = bool(event.get("usage")) and choice is None  # A closing count, not a running one.
        self._reasons |= {name: reason for name in _REASONS if (reason := dig(choice, name))}
        parts = []
        for delta in objects_at(choice, "delta"):
            parts += [(self._add_to_call(piece), piece) for piece in objects_at(delta, "tool_calls")]
            parts += [(0, piece) for piece in objects_at(delta, "function_call")]
            _merge(self._message, {name: value for name, value in delta.items() if name != "tool_calls"})
        return parts

    def body(self) -> Json:
        message = join_pieces(self._message | ({"tool_calls": self._calls} if self._calls else {}))
        choice = {"index": 0, "message": message, **self._reasons}
        return self._top | {"object": "chat.completion", "choices": [choice]}

    def _add_to_call(self, piece: Json) -> int:
        index = str(piece.get("index"))
        place = self._places_by_index.get(index)
        if place is None or _begins_another(piece, self._calls[place]):
            place = self._places_by_index[index] = len(self._calls)
            self._calls.append({"function": {"name": Pieces(), "arguments": Pieces()}})
        call = self._calls[place]
        name, arguments = text_at(piece, "function", "name"), dig(piece, "function", "arguments")
        if name and [name] != call["function"]["name"]:  # Some servers repeat it in every piece.
            call["function"]["name"].append(name)
        if arguments not in (None, ""):
            call["function"]["arguments"].append(as_text(arguments))
        _merge(call, {key: value for key, value in piece.items() if key not in ("index", "function")})
        return place


def _begins_another(piece: Json, call: Json) -> bool:
    """Tell apart calls that share an index or have none, as Gemini's do."""
    if not text_at(piece, "function", "name"):
        return False
    if piece.get("id") and call.get("id") and piece["id"] != call["id"]:
        return True
    so_far = call["function"]["arguments"]
    return len(so_far) == 1 and so_far[0].endswith("}") and text_at(piece, "function", "arguments").startswith("{")


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        before = whole.get(name)
        if value is None:
            continue
        if name in _SENT_WHOLE:
            whole[name] = before or value
        elif isinstance(value, list) or (isinstance(value, str) and type(before) is list):
            whole[name] = _merge_parts(before, value)
        elif isinstance(value, str):
            extend_text(whole, name, value)
        elif isinstance(value, dict):
            whole[name] = before if isinstance(before, dict) else {}
            _merge(whole[name], value)
        else:
            whole[name] = value


def _merge_parts(before: Any, value: list[Any] | str) -> list[Any]:
    """Join neighbouring pieces of one text part, as a signed thought must go back whole."""
    parts = before if type(before) is list else _as_parts(join_pieces(before))
    for part in _as_parts(value):
        last = parts[-1] if parts else None
        same = all(dig(last, key) == dig(part, key) for key in ("type", "index"))
        if same and isinstance(last, dict) and text_at(part, "type").endswith(("text", "summary", "thinking")):
            _merge(last, part)
        else:
            parts.append(dict(part) if isinstance(part, dict) else part)
    return parts


def _as_parts(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [{"type": "text", "text": value}] if value else []


def _write_turn(turn: Turn, omit: frozenset[str]) -> Iterator[Json]:
    message = {name: value for name, value in _extras(turn).items() if name not in omit} | {"role": "assistant"}
    if turn.calls:
        content = dig(turn.original, "content")
        if not content and EMPTY_CONTENT in omit:
            content = "" if content is None else None
        yield message | {"content": content, "tool_calls": [_write_call(call, omit) for call in turn.calls]}
    else:
        yield message | {"content": turn.text}
    for call, result in zip(turn.calls, turn.results, strict=True):
        yield {"role": "tool", "tool_call_id": call.id, "content": result}
    if turn.user:
        yield {"role": "user", "content": turn.user}


def _write_call(call: ToolCall, omit: frozenset[str]) -> Json:
    extras = {name: value for name, value in call.extras.items() if name not in omit}
    function = {"name": call.name, "arguments": call.strict_arguments()}
    return extras | {"id": call.id, "type": "function", "function": function}


def _extras(turn: Turn) -> Json:
    fields = (turn.original or {}).items()
    return {name: value for name, value in fields if name not in _OF_A_MESSAGE and value not in (None, [])}


def _read_calls(message: Json) -> tuple[ToolCall, ...]:
    calls = objects_at(message, "tool_calls") or [{"function": old} for old in objects_at(message, "function_call")]
    return tuple(map(_read_call, calls))


def _read_call(call: Json) -> ToolCall:
    function = _inner(call)
    extras = {name: value for name, value in call.items() if name not in _OF_A_CALL and value}
    arguments = {"input": function["input"]} if "input" in function else function.get("arguments")
    return ToolCall(text_at(call, "id"), text_at(function, "name"), as_text(arguments), extras)


def _inner(holder: Json) -> Json:
    """Return the part of a tool or a call that has its name. A custom tool takes plain text."""
    return (objects_at(holder, "custom") or objects_at(holder, "function") or [holder])[0]


def _history(messages: list[Json]) -> Iterator[ToolCall | ToolResult]:
    for message in messages:
        yield from _read_calls(message)
        if message.get("role") in ("tool", "function"):
            yield ToolResult(text_at(message, "tool_call_id"), message.get("content"), message)


def _is_thought(part: Any) -> bool:
    return dig(part, "type") in ("thinking", "reasoning")
