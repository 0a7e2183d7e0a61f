"""The account of an attempt, as it grows. Unlike the history, it is never shortened."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import JsonValue

from pytest_termbench.agents.model.calls import has_call_in_text
from pytest_termbench.providers.api import ModelReply
from pytest_termbench.providers.client import RequestLog
from pytest_termbench.providers.request import ModelRequest
from pytest_termbench.values.attempt import Attempt, Call, Step, Usage, Verdict
from pytest_termbench.values.base import encodable
from pytest_termbench.values.scenario import Mode

# Adjustments go into the report, and never into a score.
TRUNCATING = "the server seems to cut long prompts silently; raise its context size (OLLAMA_CONTEXT_LENGTH for Ollama)"
SHORTENED = "the history was shortened to fit the context window"
NEW_IDS = "missing or repeated tool call ids were replaced"
CALL_IN_TEXT = "a tool call arrived as text and was not run; check the server's tool-call parser setting"
NO_USAGE = "the server reported no token usage"
CAP_IGNORED = "the server ignored the token cap"
THINKING_STAYED_ON = "thinking was switched off, but the server returned reasoning"
THINKING_STAYED_OFF = "thinking was switched on, but the server returned no reasoning"
CAP_LOWERED = "the server had no room for the token cap, so a smaller one was sent"


class Trace:
    """`log` is given each event as it happens, so that a long attempt can be followed."""

    def __init__(self, mode: Mode, system: str, prompt: str, log: Callable[[str], None] | None) -> None:
        self.requests = RequestLog()
        self.replies: list[ModelReply] = []
        self.clock_seconds = 0.0
        """How much of a time limit is used."""
        self._mode = mode
        self._steps = [Step(source="system", text=system), Step(source="user", text=prompt)]
        self._slips: dict[str, None] = {}
        self._log = log
        self._earlier_replies = 0

    def begin_message(self, text: str) -> None:
        """Start the account of a later message. What was learnt of the server is kept."""
        self.requests = replace(self.requests, retries=0, adjustments=set(), spent=[])
        self.clock_seconds, self._earlier_replies = 0.0, len(self.replies)
        self._steps, self._slips = [], {}
        self.add_user_message(text)

    def add_slips(self, *slips: str) -> None:
        self._slips |= dict.fromkeys(slips)

    def add_adjustment(self, adjustment: str) -> None:
        self.requests.adjustments.add(adjustment)

    def add_reply(self, reply: ModelReply) -> None:
        self.replies.append(reply)
        self._steps.append(reply.to_step())
        self.write_log(f"--- reply {len(self.replies)} ({reply.seconds:.1f} s)\n{reply.text}")

    def add_call(self, call: Call) -> None:
        step = self._steps[-1]
        self._steps[-1] = step.model_copy(update={"calls": (*step.calls, call)})
        ending = "timed out" if call.timed_out else "not run" if call.timeout is None else f"exit {call.exit_code}"
        self.write_log("\n".join(filter(None, [call.stdout.rstrip(), call.stderr.rstrip(), f"[{ending}]"])))

    def add_user_message(self, text: str) -> None:
        self._steps.append(Step(source="user", text=text))
        self.write_log(f"--- {text}")

    def write_log(self, text: str) -> None:
        if self._log:
            self._log(encodable(text).rstrip() + "\n")

    def to_attempt(self, stop_reason: str, verdict: Verdict | None = None) -> Attempt:
        self.write_log(f"--- stopped: {stop_reason}")
        request = self.requests.last
        return Attempt(
            steps=tuple(self._steps),
            verdict=verdict,
            stop_reason=stop_reason,
            style="script" if self._mode == "oneshot" else "shell",
            usage=Usage.total(self.requests.spent),
            slips=tuple(self._slips),
            adjustments=tuple(
                sorted(self.requests.adjustments | (_ignored_settings(request, self.replies) if request else set()))
            ),
            sampling=dict(request.sampling) if request else {},
            details=self._details(),
        )

    def _details(self) -> dict[str, JsonValue]:
        new = self.replies[self._earlier_replies :]
        details: dict[str, JsonValue] = {
            "model_returned": ", ".join(sorted({reply.model for reply in self.replies if reply.model})),
            "provider": ", ".join(sorted({reply.provider for reply in self.replies if reply.provider})),
            "clock_seconds": round(self.clock_seconds, 3),
            "retries": self.requests.retries,
            "calls_in_text": sum(has_call_in_text(reply) for reply in new if self._mode == "multiround"),
        }
        reasoned = any(reply.reasoned for reply in self.replies)
        return {"reasoning": reasoned} | {name: value for name, value in details.items() if value}


def _ignored_settings(request: ModelRequest, replies: Sequence[ModelReply]) -> set[str]:
    """Return the signs, over all of an attempt's replies, that the server did not do as it was asked."""
    thinking, reasoned = _thinking_switch(request.sampling), any(reply.reasoned for reply in replies)
    longest = max((reply.usage.output_tokens or 0 for reply in replies), default=0)
    signs = {
        NO_USAGE: any(reply.usage.tokens is None for reply in replies),
        CAP_IGNORED: request.cap is not None and longest > request.cap + 1,
        THINKING_STAYED_ON: thinking is False and reasoned,
        THINKING_STAYED_OFF: thinking is True and bool(replies) and not reasoned,
    }
    return {notice for notice, seen in signs.items() if seen}


def _thinking_switch(settings: Mapping[str, Any]) -> bool | None:
    """Say whether the request turns thinking on or off, in any usual spelling. An effort is only a hint."""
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
            return _thinking_switch(nested)
    return None
