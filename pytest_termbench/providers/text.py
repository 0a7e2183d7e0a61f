"""Chat Completions with calls written in the reply, for a model or a server that has no tools."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from pytest_termbench.providers.api import ModelReply, Question, Spans, ToolCall, Turn
from pytest_termbench.providers.chat import ChatApi
from pytest_termbench.providers.json_data import Json, as_text, dig, parse_json, text_at
from pytest_termbench.providers.reasoning import outside

INSTRUCTIONS = """\
To call the `bash` tool, write the command in a fenced block, and end your reply there:

```bash
the command
```

Each such block is one call and is run, so never use one to quote a command. To set a time limit, open the block \
with ```bash timeout_seconds=60. The next message holds the result, as JSON."""
"""Part of the system prompt, so a change here can change scores."""
_OTHER_TOOLS = """\
To call any of the tools below, write its name and arguments like this, and end your reply there:

<tool_call>{"name": "the tool", "arguments": {}}</tool_call>
"""

# Models that were trained on tools fall back on their own markup, whatever they are told.
_OPENING = re.compile(r"(?<!`)(?P<fence>`{3,}+)(?P<info>[^`\n]*+)\n|<tool_call>(?=\s{0,20}\{)")
_SHELL = re.compile(r"\s*(?:bash|sh|shell)(?:\s+timeout_seconds=(\d{1,9}))?\s*", re.IGNORECASE)
_CLOSING_FENCE = re.compile(r"^[ \t]*+(`{3,}+)[ \t\r]*+$", re.MULTILINE)


class TextApi(ChatApi):
    native_tools = False

    def build(self, question: Question, *, stream: bool, omit: frozenset[str]) -> Json:
        return super().build(_without_tools(question), stream=stream, omit=omit)

    def optional_fields(self, question: Question, *, stream: bool) -> set[str]:
        return super().optional_fields(_without_tools(question), stream=stream)

    def find_calls(self, reply: ModelReply, verbatim: Spans) -> ModelReply:
        calls = reply.calls or tuple(_read_calls(reply.text, verbatim))
        return replace(reply, calls=tuple(replace(call, id="") for call in calls))


def _without_tools(question: Question) -> Question:
    system = f"{question.system}\n\n{INSTRUCTIONS}" if question.system and question.tools else question.system
    if others := [json.dumps(asdict(tool), ensure_ascii=False) for tool in question.tools if tool.name != "bash"]:
        system = "\n".join([f"{system or ''}\n", _OTHER_TOOLS, *others])
    return replace(question, system=system, tools=(), turns=[_as_messages(turn) for turn in question.turns])


def _as_messages(turn: Turn) -> Turn:
    # A server may have taken the model's own markup out of the text, and made calls of it.
    text = turn.text or "\n".join(f"<tool_call>{_written(call)}</tool_call>" for call in turn.calls)
    return Turn(text=text, user="\n".join(filter(None, [*turn.results, turn.user])), original=turn.original)


def _written(call: ToolCall) -> str:
    named = f'{{"name": "{call.name}", "arguments": {call.strict_arguments()}}}'
    return named if call.name.startswith("mcp__") else call.arguments


def _read_calls(text: str, verbatim: Spans) -> Iterator[ToolCall]:
    """Yield each call. One that is never closed may be half a command, so its arguments are left unreadable."""
    position = 0
    for opening in outside(verbatim, _OPENING.finditer(text)):
        if opening.start() < position:
            continue
        end, position = _find_closing(text, opening) or (None, len(text))
        body = text[opening.end() : end]
        if not opening["fence"]:
            call = parse_json(body) if end else None
            name = text_at(call, "name")
            takes_none = name.startswith("mcp__") and set(call or ()) <= {"name", "arguments"}
            yield ToolCall("", name, as_text(dig(call, "arguments") or ("{}" if takes_none else body)))
        elif shell := _SHELL.fullmatch(opening["info"]):
            timeout = {"timeout_seconds": int(shell[1])} if shell[1] else {}
            arguments = json.dumps({"command": body.rstrip(), **timeout}) if end else opening[0] + body
            yield ToolCall("", "bash", arguments)


def _find_closing(text: str, opening: re.Match[str]) -> tuple[int, int] | None:
    if not opening["fence"]:
        start = text.find("</tool_call>", opening.end())
        return (start, start + 1) if start >= 0 else None
    fences = _CLOSING_FENCE.finditer(text, opening.end())
    return next((fence.span() for fence in fences if len(fence[1]) >= len(opening["fence"])), None)
