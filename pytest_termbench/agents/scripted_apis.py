"""A scripted reply, which is a chat completion, as the other APIs and streams would send it."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_termbench.providers.json_data import Json, as_text, dig, objects_at, parse_json, text_at, words_in
from pytest_termbench.providers.registry import APIS
from pytest_termbench.providers.responses import full_name
from pytest_termbench.providers.text import INSTRUCTIONS

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_GEMINI_REASONS = {"tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_GEMINI_COUNTS = {
    "prompt_tokens": "promptTokenCount",
    "completion_tokens": "candidatesTokenCount",
    "total_tokens": "totalTokenCount",
}
_DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


def api_at(path: str) -> str:
    """Return the name of the API that a path belongs to."""
    last = path.partition("?")[0].rpartition("/")[2]
    return "gemini" if ":" in last else last if last in ("messages", "responses") else "chat"


def render(completion: Json, path: str, request: Mapping[str, Any]) -> Json | bytes:
    """Return the body that suits the request: JSON, or the bytes of an event stream."""
    convert, split = _APIS[api_at(path)]
    if INSTRUCTIONS in text_at(request, "messages", 0, "content"):
        convert = _with_calls_in_text
    body = convert(completion)
    if convert is _as_response:
        _use_custom_tools(body, request)
        _add_namespaces(body, request)
    if not (request.get("stream") or ":streamGenerateContent" in path):
        return body
    if split is _gemini_events:
        return "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in split(body)).encode()
    if split is _chat_events:
        counted = dig(request, "stream_options", "include_usage")
        chunks = [json.dumps(chunk) for chunk in split(body) if chunk["choices"] or counted]
        return "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]).encode()
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in split(body)).encode()


def as_chat_messages(request: Mapping[str, Any]) -> list[Json]:
    """Return the messages as they were sent, or for Responses and Gemini as Chat Completions would have them."""
    if "contents" in request:
        return list(_from_gemini(request))
    return _from_responses(request) if "input" in request else list(request.get("messages", []))


def _from_gemini(request: Mapping[str, Any]) -> Iterator[Json]:
    if instructions := words_in(dig(request, "systemInstruction", "parts")):
        yield {"role": "system", "content": instructions}
    for content in objects_at(request, "contents"):
        parts = objects_at(content, "parts")
        text = words_in([part for part in parts if not part.get("thought")])
        calls = [
            _chat_call(text_at(call, "id"), call["name"], as_text(call.get("args")))
            for part in parts
            for call in objects_at(part, "functionCall")
        ]
        for result in (result for part in parts for result in objects_at(part, "functionResponse")):
            output = text_at(result, "response", "output") or as_text(result.get("response"))
            yield {"role": "tool", "tool_call_id": text_at(result, "id"), "content": output}
        if content.get("role") == "model":
            yield {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
        elif text:
            yield {"role": "user", "content": text}


def _chat_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _from_responses(request: Mapping[str, Any]) -> list[Json]:
    """Return a Responses request's conversation as chat messages, with one for each reply."""
    given = request["input"]
    messages = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        if item.get("type") == "additional_tools":
            continue
        if text_at(item, "type").endswith("_call_output"):
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif item.get("role", "assistant") != "assistant":
            messages.append({"role": item["role"], "content": item.get("content")})
        else:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            if item.get("type") in ("function_call", "custom_tool_call"):
                arguments = item.get("arguments", json.dumps({"input": item.get("input")}))
                call = _chat_call(item["call_id"], item["name"], arguments)
                messages[-1].setdefault("tool_calls", []).append(call)
            elif "role" in item:
                messages[-1]["content"] += words_in(item.get("content"))
    return messages


def _with_calls_in_text(completion: Json) -> Json:
    text, reasoning, calls, finish = _parts(completion)
    blocks = [text] if text else []
    for _, name, arguments in calls:
        match parse_json(arguments):
            case {"command": str(command)} as given if name == "bash":
                timeout = f" timeout_seconds={given['timeout_seconds']:.0f}" if given.get("timeout_seconds") else ""
                fence = "`" * (3 + command.count("```") * 3)
                blocks.append(f"{fence}bash{timeout}\n{command}\n{fence}")
            case _:
                blocks.append(f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>")
    message = {"role": "assistant", "content": "\n\n".join(blocks), "reasoning_content": reasoning or None}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if finish == "tool_calls" else finish}
    return completion | {"choices": [choice]} if calls else completion


def _chat_events(completion: Json) -> Iterator[Json]:
    choice = completion["choices"][0]
    head = {"id": completion["id"], "object": "chat.completion.chunk", "created": 0, "model": completion["model"]}
    deltas: list[Json] = []
    for name, value in choice["message"].items():
        if name == "tool_calls":
            for index, call in enumerate(value):
                function = call.get("function", {})
                deltas.append({name: [call | {"index": index, "function": function | {"arguments": ""}}]})
                pieces = _halves(as_text(function.get("arguments")))
                deltas += [{name: [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
        else:
            deltas += [
                {name: part} for part in (_halves(value) if isinstance(value, str) and name != "role" else [value])
            ]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in completion:
        yield head | {"choices": [], "usage": completion["usage"]}


def _as_message(completion: Json) -> Json:
    text, reasoning, calls, finish = _parts(completion)
    blocks: list[Json] = [{"type": "thinking", "thinking": reasoning, "signature": "scripted"}] if reasoning else []
    blocks += [{"type": "text", "text": text}] if text else []
    for call_id, name, arguments in calls:
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": parse_json(arguments) or {}})
    head = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": completion["model"]}
    return head | {"content": blocks, "stop_reason": _STOP_REASONS.get(finish, finish)} | _usage(completion)


def _message_events(message: Json) -> Iterator[Json]:
    usage = message.get("usage", {"input_tokens": 0, "output_tokens": 0})
    start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        empty = {name: {} if name == "input" else "" for name in block.keys() & {*_DELTAS, "input"}}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for name in filter(empty.__contains__, block):
            kind, field = (_DELTAS[name], name) if name in _DELTAS else ("input_json_delta", "partial_json")
            for piece in [block[name]] if name == "signature" else _halves(as_text(block[name])):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _as_response(completion: Json) -> Json:
    text, reasoning, calls, finish = _parts(completion)
    items: list[Json] = []
    if reasoning:
        summary = [{"type": "summary_text", "text": reasoning}]
        items.append({"type": "reasoning", "id": _new_id("rs"), "summary": summary, "encrypted_content": "scripted"})
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"role": "assistant", "status": "completed", "content": content}
        items.append({"type": "message", "id": _new_id("msg"), **message})
    for call_id, name, arguments in calls:
        call = {"call_id": call_id, "name": name, "arguments": arguments, "status": "completed"}
        items.append({"type": "function_call", "id": _new_id("fc"), **call})
    status: Json = {"status": "completed" if finish in ("stop", "tool_calls") else finish or None}
    if finish in _INCOMPLETE:
        status = {"status": "incomplete", "incomplete_details": {"reason": _INCOMPLETE[finish]}}
    head = {"id": _new_id("resp"), "object": "response", "created_at": 0, "model": completion["model"]}
    return head | {"output": items} | status | _usage(completion, "total_tokens")


def _use_custom_tools(response: Json, request: Mapping[str, Any]) -> None:
    """Give a tool that takes plain text its `input` as such."""
    plain = {tool.name for tool in APIS["responses"].read_request(dict(request)).tools if not tool.parameters}
    for item in response["output"]:
        if item.get("name") in plain and (given := text_at(parse_json(item["arguments"]), "input")):
            del item["arguments"]
            item |= {"type": "custom_tool_call", "input": given}


def _add_namespaces(response: Json, request: Mapping[str, Any]) -> None:
    """Give each call the namespace in which its tool is offered, if there is one."""
    groups = objects_at(dict(request), "tools")
    homes = {
        full_name(text_at(group, "name"), text_at(tool, "name")): {
            "namespace": group.get("name"),
            "name": tool.get("name"),
        }
        for group in groups
        for tool in objects_at(group, "tools")
    }
    for item in response["output"]:
        item |= homes.get(item.get("name"), {})


def _response_events(response: Json) -> Iterator[Json]:
    events: list[Json] = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    ]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {name: type(item[name])() for name in item.keys() & {"content", "arguments"}}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        for part in item.get("content", []):
            place["content_index"] = 0
            events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
            delta = {"type": "response.output_text.delta", "logprobs": [], **place}
            events += [delta | {"delta": piece} for piece in _halves(part["text"])]
        for piece in _halves(item["arguments"]) if "arguments" in item else ():
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": piece})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{response['status'] or 'in_progress'}", "response": response})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _as_gemini(completion: Json) -> Json:
    text, reasoning, calls, finish = _parts(completion)
    parts: list[Json] = [{"text": reasoning, "thought": True}] if reasoning else []
    parts += [{"text": text}] if text else []
    for call_id, name, arguments in calls:
        call = {"name": name, "args": parse_json(arguments) or {}} | ({"id": call_id} if call_id else {})
        parts.append({"functionCall": call, "thoughtSignature": "c2NyaXB0ZWQ="})
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    ending = {"finishReason": _GEMINI_REASONS.get(finish, finish.upper())} if finish else {}
    body = {"candidates": [candidate | ending], "modelVersion": completion["model"], "responseId": _new_id("resp")}
    usage = completion.get("usage")
    return body | ({"usageMetadata": {new: usage[old] for old, new in _GEMINI_COUNTS.items()}} if usage else {})


def _gemini_events(reply: Json) -> Iterator[Json]:
    (candidate,) = reply["candidates"]
    *earlier, last = [
        [piece]
        for part in candidate["content"]["parts"]
        for piece in ([part | {"text": half} for half in _halves(part["text"])] if "text" in part else [part])
    ] or [[]]
    head = {name: reply[name] for name in ("modelVersion", "responseId")}
    for parts in earlier:
        yield head | {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]}
    yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": last}}]}


def _parts(completion: Json) -> tuple[str, str, list[tuple[str, str, str]], str]:
    """Return the text, the reasoning, each call's id, name and arguments, and the finish reason."""
    message = dig(completion, "choices", 0, "message")
    calls = [
        (text_at(call, "id"), text_at(call, "function", "name"), as_text(dig(call, "function", "arguments")))
        for call in objects_at(message, "tool_calls")
    ]
    reasoning = text_at(message, "reasoning_content") or text_at(message, "reasoning")
    return words_in(message.get("content")), reasoning, calls, text_at(completion, "choices", 0, "finish_reason")


def _usage(completion: Json, *also: str) -> Json:
    names = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens", **{name: name for name in also}}
    usage = completion.get("usage")
    return {"usage": {new: usage[old] for old, new in names.items()}} if usage else {}


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


_APIS: dict[str, tuple[Callable[[Json], Json], Callable[[Json], Iterator[Json]]]] = {
    "chat": (dict, _chat_events),
    "gemini": (_as_gemini, _gemini_events),
    "messages": (_as_message, _message_events),
    "responses": (_as_response, _response_events),
}
