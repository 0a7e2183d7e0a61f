"""Signs that a server did not do as it was asked. They go into the report and never into a score."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_termbench.agents.model.reply import Reply
from pytest_termbench.agents.model.request import Request

TRUNCATING = "the server seems to cut long prompts silently; raise its context size (OLLAMA_CONTEXT_LENGTH for Ollama)"
SHORTENED = "the history was shortened to fit the context window"
NEW_IDS = "missing or repeated tool call ids were replaced"
CALL_IN_TEXT = "a tool call arrived as text and was not run; check the server's tool-call parser setting"
NO_USAGE = "the server reported no token usage"
CAP_IGNORED = "the server ignored the token cap"
THINKING_STAYED_ON = "thinking was switched off, but the server returned reasoning"
THINKING_STAYED_OFF = "thinking was switched on, but the server returned no reasoning"


def noticed(request: Request, replies: Sequence[Reply]) -> set[str]:
    """What an attempt's replies show, taken together."""
    thinking, reasoned = thinking_switch(request.sampling), any(reply.reasoned for reply in replies)
    longest = max((reply.usage.output_tokens or 0 for reply in replies), default=0)
    signs = {
        NO_USAGE: any(reply.usage.tokens is None for reply in replies),
        CAP_IGNORED: request.cap is not None and longest > request.cap + 1,
        THINKING_STAYED_ON: thinking is False and reasoned,
        THINKING_STAYED_OFF: thinking is True and bool(replies) and not reasoned,
    }
    return {notice for notice, seen in signs.items() if seen}


def thinking_switch(settings: Mapping[str, Any]) -> bool | None:
    """Whether the request turns thinking on or off, in any of the usual spellings. An effort is only a hint."""
    match settings:
        case {"enable_thinking": bool(on)} | {"think": bool(on)} | {"thinking": bool(on)}:
            return on
        case {"reasoning": {"enabled": bool(on)}}:
            return on
        case {"thinking": {"type": "enabled"}}:
            return True
        case {"thinking": {"type": "disabled"}} | {"reasoning_effort": "none"} | {"reasoning": {"effort": "none"}}:
            return False
        case {"chat_template_kwargs": dict(nested)}:
            return thinking_switch(nested)
    return None
