"""A scripted stand-in for Anthropic's Messages API. No model is behind it."""

import json
import uuid

from pytest_termbench.agents.scripted_server import ScriptedServer, raw

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 20


def sse(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return raw(text, headers={"content-type": "text/event-stream"})


def message(request, block, stop_reason="end_turn"):
    """One block as a reply, streamed if the request asks for that."""
    usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request.body["model"]}
    if not request.body.get("stream"):
        usage["output_tokens"] = OUTPUT_TOKENS
        return raw({**head, "content": [block], "stop_reason": stop_reason, "usage": usage})
    if block["type"] == "text":
        empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    return sse(
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    )


def say(request, text, stop_reason="end_turn"):
    return message(request, {"type": "text", "text": text}, stop_reason)


def run(request, command):
    block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "Bash", "input": {"command": command}}
    return message(request, block, "tool_use")


def refuse(status, kind="api_error", text="scripted failure"):
    return raw({"type": "error", "error": {"type": kind, "message": text}}, status)


def messages_api(plan, final="Done."):
    """A server on which the model runs the commands `plan(prompt)`, one for each reply, and then says `final`."""

    def answer(request):
        if not request.body.get("tools"):  # Pilot's effort classifier.
            return say(request, '{"effort": "low", "reason": "scripted"}')
        commands = plan(request.prompt)
        return run(request, commands[request.turn]) if request.turn < len(commands) else say(request, final)

    return ScriptedServer(answer)
