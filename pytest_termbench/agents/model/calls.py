"""What a model meant by its tool calls, and calls that went missing on the way."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pytest_termbench.agents.solution_block import find_blocks
from pytest_termbench.providers.api import ModelReply, ToolCall

BROKEN_ARGUMENTS = "a tool call's arguments were not a JSON object"
NO_COMMAND = "a tool call had no `command` string"
UNKNOWN_TOOL = "a tool call named a tool other than `bash`"
NOT_OFFERED = "a tool call named a tool that was not offered"

_CALL_MARKUP = re.compile(
    r"<(?:\w+:)?tool_call>(?!`)|<function=|<function_calls>|<invoke name=|\[TOOL_CALLS\]|\[TOOL_REQUEST\]"
    r"|<\|python_tag\|>|<.tool.calls?.(?:section.)?begin.>|to=functions\."
    r'|\{\s*"name"\s*:\s*"(?:bash|mcp__\w+)"\s*,\s*"(?:arguments|parameters)"'
)


@dataclass(frozen=True)
class BashRequest:
    command: str = ""
    timeout: float | None = None
    problem: str | None = None
    """Why it cannot be run."""


def with_plain_name(call: ToolCall, others: Collection[str] = ()) -> ToolCall:
    """Give a call a name that servers take back. Chat templates leave their marks on one, as in `functions.bash`."""
    if meant := next((word for word in re.findall(r"\w+", call.name.replace("-", "_")) if word in others), None):
        return replace(call, name=meant)
    is_bash = not call.name or re.search(r"\bbash\b", call.name, re.IGNORECASE)
    return replace(call, name="bash" if is_bash else re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]))


def read_bash_request(call: ToolCall) -> BashRequest:
    if with_plain_name(call).name != "bash":
        return BashRequest(problem=UNKNOWN_TOOL)
    arguments = call.parse_arguments()
    if arguments is None:
        return BashRequest(problem=BROKEN_ARGUMENTS)
    if not isinstance(arguments.get("command"), str):
        return BashRequest(problem=NO_COMMAND)
    return BashRequest(arguments["command"], _seconds(arguments.get("timeout_seconds")))


def has_call_in_text(reply: ModelReply) -> bool:
    """Say whether it holds a tool call that the server did not parse. A solution block may speak of such things."""
    if reply.calls:
        return False
    text = reply.text or reply.reasoning
    blocks = find_blocks(text)
    return bool(_CALL_MARKUP.search(text[: blocks[-1].start] + text[blocks[-1].end :] if blocks else text))


def is_cut_short(reply: ModelReply, cap: int | None) -> bool:
    """Say whether the token cap cut a reply, though the server gives another reason, as Ollama's Responses does."""
    at_cap = cap is not None and reply.usage.output_tokens == cap and reply.finish != "filtered"
    if reply.calls:
        return at_cap and any(call.parse_arguments() is None for call in reply.calls)
    lost_its_call = reply.finish == "calls" and not has_call_in_text(reply)
    return (at_cap or lost_its_call) and not find_blocks(reply.text)


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if seconds > 0 and not isinstance(value, bool) else None
