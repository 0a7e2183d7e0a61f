"""Tool calls as servers really send them, and their results."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_termbench.agents.model.faults import excerpt, parse_json
from pytest_termbench.values.base import encodable

BROKEN_ARGUMENTS = "a tool call's arguments were not a JSON object"
NO_COMMAND = "a tool call had no `command` string"
UNKNOWN_TOOL = "a tool call named a tool other than `bash`"


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As received, but always text."""
    command: str = ""
    timeout: float | None = None
    problem: str | None = None
    """Why it cannot be run."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The server's own fields, such as a thought signature, which it may want back."""

    def for_history(self) -> dict[str, Any]:
        """Arguments that are not strict JSON would make the server refuse every later request."""
        parsed = _parse(self.arguments)
        arguments = json.dumps(encodable(parsed), ensure_ascii=False) if isinstance(parsed, dict) else "{}"
        if isinstance(parsed, dict) and _is_strict_object(self.arguments):
            arguments = self.arguments
        return {
            **self.extras,
            "id": self.id,
            "type": "function",
            "function": {"name": self.name, "arguments": arguments},
        }

    @property
    def complaint(self) -> str:
        return f"Not run: {self.problem}. You sent {self.name} these arguments: {excerpt(self.arguments)}"


def read_calls(message: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    calls = message.get("tool_calls")
    if not calls and isinstance(message.get("function_call"), dict):
        calls = [{"function": message["function_call"]}]
    return tuple(_read_call(call) for call in (calls if isinstance(calls, list) else [calls]) if isinstance(call, dict))


def _read_call(call: dict[str, Any]) -> ToolCall:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    name, given = str(function.get("name") or "bash"), function.get("arguments")
    arguments = given if isinstance(given, str) else json.dumps(given)
    parsed = _parse(arguments)
    fields = parsed if isinstance(parsed, dict) else {}
    # Chat templates leave their marks on a name, as in `functions.bash`.
    is_bash = re.search(r"\bbash\b", name, re.IGNORECASE)
    problem = None
    if not is_bash:
        problem = UNKNOWN_TOOL
    elif not isinstance(parsed, dict):
        problem = BROKEN_ARGUMENTS
    elif not isinstance(fields.get("command"), str):
        problem = NO_COMMAND
    own = ("id", "type", "function", "index", "name", "arguments")
    return ToolCall(
        id=call["id"] if isinstance(call.get("id"), str) else "",
        name="bash" if is_bash else re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64],
        arguments=arguments,
        command="" if problem else fields["command"],
        timeout=_seconds(fields.get("timeout_seconds")),
        problem=problem,
        extras={key: value for key, value in call.items() if key not in own and value},
    )


def _parse(arguments: str) -> Any:
    parsed = parse_json(arguments)
    return parse_json(parsed) if isinstance(parsed, str) else parsed  # Some servers encode twice.


def _is_strict_object(arguments: str) -> bool:
    try:
        parsed = json.loads(arguments)
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return False
    return isinstance(parsed, dict)


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if seconds > 0 and not isinstance(value, bool) else None
