"""OpenAI's Responses API, with nothing stored at the provider: each request carries the whole conversation."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from pydantic import JsonValue

from pytest_termbench.providers.api import (
    Api,
    CallParts,
    Finish,
    ModelReply,
    ProgramRequest,
    Question,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    read_finish,
    read_tool,
    remove_tools,
    rename_cap,
    with_text,
)
from pytest_termbench.providers.json_data import Json, as_text, dig, objects_at, text_at, words_in
from pytest_termbench.providers.reasoning import join_thoughts

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call", "computer_call")
_PROGRAMS_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "tool_search", "computer")


class ResponsesApi(Api):
    route = "/responses"

    def translate(self, settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
        translated = rename_cap(settings, "max_output_tokens")
        if effort := translated.pop("reasoning_effort", None):
            given = translated.get("reasoning")
            translated["reasoning"] = {"effort": effort, **(given if isinstance(given, dict) else {})}
        return translated

    def build(self, question: Question, *, stream: bool, omit: frozenset[str]) -> Json:
        history = [item for turn in question.turns for item in _write_turn(turn)]
        body: Json = {
            "input": [{"role": "user", "content": question.prompt}, *history],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if question.system:
            body["instructions"] = question.system
        if question.tools:
            # Strict mode would make every argument required.
            body["tools"] = [{"type": "function", **asdict(tool), "strict": False} for tool in question.tools]
        return {name: value for name, value in body.items() if name not in omit}

    def optional_fields(self, question: Question, *, stream: bool) -> set[str]:
        return {"store", "include"}

    def add_instructions(self, body: Json, text: str) -> Json:
        return body | {"instructions": f"{text}\n\n{text_at(body, 'instructions')}".strip()}

    def read(self, body: Any) -> ModelReply | None:
        if not isinstance(dig(body, "output"), list) and dig(body, "object") != "response":
            return None
        items = objects_at(body, "output")
        parts = [part for item in _of_type("message", items) for part in objects_at(item, "content")]
        text, refusal = ("".join(text_at(part, name) for part in parts) for name in ("text", "refusal"))
        thoughts = _of_type("reasoning", items)
        calls = tuple(map(_read_call, self.call_parts(body)))
        return ModelReply(
            text=text or refusal,
            reasoning=join_thoughts(words_in(each.get("content") or each.get("summary")) for each in thoughts),
            reasoned=bool(thoughts),
            calls=calls,
            finish="filtered" if refusal and not (text or calls) else _read_status(body),
            original=items,
        )

    def assembler(self) -> "ResponsesAssembler":
        return ResponsesAssembler()

    def call_parts(self, body: Any) -> list[Json]:
        return list(filter(_is_call, objects_at(body, "output")))

    def read_request(self, body: Json) -> ProgramRequest:
        items = objects_at(body, "input")
        tools = [tool for holder in (body, *items) for tool in _tools_in(holder)]  # An item may bring more.
        earlier = [body[name] for name in ("previous_response_id", "conversation") if body.get(name)]
        messages = [*earlier, *items] if items else [*earlier, body.get("input")]
        return ProgramRequest(tools, messages, list(_history(items)))

    def add_note(self, result: Json, text: str) -> None:
        if result.get("type") == "shell_call_output":
            for output in objects_at(result, "output")[-1:]:
                output["stderr"] = with_text(output.get("stderr"), text)
        elif isinstance(result.get("output"), str | list):
            result["output"] = with_text(result["output"], text, "input_text")

    def remove_provider_tools(self, body: Json) -> list[str]:
        bringing = [item for item in objects_at(body, "input") if item.get("type") == "additional_tools"]
        removed = [name for holder in (body, *bringing) for name in remove_tools(holder, _is_the_programs)]
        for item in bringing:
            item.setdefault("tools", [])
        return removed


class ResponsesAssembler:
    """The last event holds the whole response, though some servers leave out the items that they sent before."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None
        self._calls = 0
        self._places: dict[str, int] = {}
        """An item goes with the last call that began, as clients allow no gap among the indexes."""

    @property
    def complete(self) -> bool:
        return self._response is not None

    def add(self, event: Json) -> CallParts:
        match event:
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.completed" | "response.incomplete" as kind, "response": dict(response)}:
                self._response = {"status": kind.removeprefix("response."), **response}
                return list(enumerate(filter(_is_call, objects_at(response, "output"))))
        place = self._place(event)
        return [(place, event)] if place >= 0 else []

    def _place(self, event: Json) -> int:
        """Find an event's call by any name that it gives for its item, as servers leave some of them out."""
        given = [dig(event, *path) for path in (["output_index"], ["item_id"], ["item", "id"], ["item", "call_id"])]
        names = [repr(name) for name in given if name not in (None, "")]
        known = names[:1] if given[0] is not None else names
        place = next((self._places[name] for name in known if name in self._places), None)
        if place is None and isinstance(event.get("item"), dict):
            self._calls += _is_call(event["item"])
            place = self._calls - 1
            self._places |= dict.fromkeys(names, place)
        return -1 if place is None else place

    def body(self) -> Json:
        return (self._response or {}) | {"output": dig(self._response, "output") or self._items}


def _is_call(item: Json) -> bool:
    """Say whether an item is a call for the client to run."""
    kind = item.get("type")
    return kind in _CALLS or (kind == "tool_search_call" and item.get("execution") == "client")


def _read_call(item: Json) -> ToolCall:
    """Read a call. One to a tool that the provider defines is named as that tool is, by its type."""
    own = {"input": item["input"]} if "input" in item else item.get("action") or item.get("operation")
    name = text_at(item, "name") or text_at(item, "type").removesuffix("_call")
    name = full_name(text_at(item, "namespace"), name)
    return ToolCall(text_at(item, "call_id"), name, as_text(item.get("arguments", own)))


def full_name(namespace: str, name: str) -> str:
    """Put an MCP server's namespace before its tool's name, which another server or the program may use too."""
    return f"{namespace.removesuffix('__')}__{name}" if namespace.startswith("mcp__") else name


def _history(items: list[Json]) -> Iterator[ToolCall | ToolResult]:
    for item in items:
        if _is_call(item):
            yield _read_call(item)
        elif text_at(item, "type").endswith("_output"):
            yield ToolResult(text_at(item, "call_id") or text_at(item, "id"), item.get("output"), item)


def _tools_in(holder: Json) -> Iterator[Tool]:
    for tool in objects_at(holder, "tools"):
        if tool.get("type") == "namespace":
            inner = map(read_tool, objects_at(tool, "tools"))
            yield from (replace(each, name=full_name(text_at(tool, "name"), each.name)) for each in inner)
        else:
            yield read_tool(tool)


def _is_the_programs(tool: Json) -> bool:
    if tool.get("type") == "shell":  # The provider also has machines to run it on.
        return dig(tool, "environment", "type") in (None, "local")
    return (text_at(tool, "type") or "function").startswith(_PROGRAMS_TOOLS)


def _write_turn(turn: Turn) -> Iterator[Json]:
    if turn.calls:
        # Reasoning items are refused unless the items that followed them come back too, in order.
        calls = iter(turn.calls)
        for item in turn.original:
            if _is_call(item):
                call = next(calls)
                item = item | {"call_id": call.id, "name": call.name, "arguments": call.strict_arguments()}
            yield item
    else:
        yield {"type": "message", "role": "assistant", "content": turn.text}  # llama.cpp needs the type.
    for call, result in zip(turn.calls, turn.results, strict=True):
        yield {"type": "function_call_output", "call_id": call.id, "output": result}
    if turn.user:
        yield {"role": "user", "content": turn.user}


def _read_status(body: Json) -> Finish | None:
    if body.get("status") == "incomplete":
        return read_finish(dig(body, "incomplete_details", "reason")) or "cut_off"
    # "completed" is said of the request. With no item and no token, it gives no reason for the silence.
    return read_finish(body.get("status")) if body.get("output") or dig(body, "usage", "output_tokens") else None


def _of_type(kind: str, items: list[Json]) -> list[Json]:
    return [item for item in items if item.get("type") == kind]
