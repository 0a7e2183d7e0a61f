"""Claude Code's event stream: how its runs ended, what they cost, and the trace where no relay saw the calls.

Pilot passes the same stream on, for each of its runs in turn.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pytest_termbench.agents.relay.results import read_output
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.tools import Toolbox
from pytest_termbench.providers.errors import Fault, read_error
from pytest_termbench.providers.json_data import dig, parse_json, text_at
from pytest_termbench.providers.usage import UsageReader
from pytest_termbench.values.attempt import Call, Step, Usage
from pytest_termbench.values.price import Price
from pytest_termbench.values.stop import Stop

_MOST_EVENTS = 100_000
_ANY_TOOLS = Toolbox((), RelayRules())
_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
    "cacheCreationEphemeral1hInputTokens": "ephemeral_1h_input_tokens",
    "costUSD": "cost",
}
_STOPS = {"error_max_turns": Stop.STEP_LIMIT, "max_tokens": Stop.CUT_OFF, "refusal": Stop.CONTENT_FILTER}


@dataclass
class _Message:
    """Each block of a message comes as an event of its own."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    call_ids: list[str] = field(default_factory=list)


class ClaudeEvents:
    """Takes lines as they come. Anything in the workspace can write to the stream, so no shape is assumed."""

    def __init__(self, prompt: str = "") -> None:
        self.version: str | None = None
        self.models: set[str] = set()
        self.tools: set[str] = set()
        self.results: list[dict[str, Any]] = []
        self.api_fault: Fault | None = None
        """The failed request that the stream ends on."""
        self._echoed = {line.strip() for line in prompt.splitlines()}
        self._events = self._turns = 0
        self._spent: dict[str, list[dict[str, Any]]] = {}
        """The results of each session."""
        self._messages: dict[str, _Message] = {}
        self._calls: dict[str, Call] = {}
        self._open: dict[str, tuple[str, float]] = {}

    def feed(self, line: str) -> None:
        line = line.strip()
        if not line.startswith("{") or line in self._echoed or self._events >= _MOST_EVENTS:
            return
        event = parse_json(line)
        match event:
            case {"type": "system", "subtype": "init"}:
                self._turns += 1
                self.version = text_at(event, "claude_code_version") or self.version
                self.models |= set(filter(None, [text_at(event, "model")]))
                self.tools |= set(map(str, tools)) if isinstance(tools := event.get("tools"), list) else set()
            case {"type": "system", "subtype": "api_retry"}:
                self.api_fault = _fault(event.get("error_status"), text_at(event, "error"))
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                return  # Claude Code's own words about an error, which the result repeats.
            case {"type": "assistant", "message": {"content": list(blocks)} as message}:
                self.api_fault = None
                self._reply(f"{self._turns}/{message.get('id', self._events)}", blocks)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._tool_result(block)
            case {"type": "result"}:
                self._result(event)
            case _:
                return
        self._events += 1

    @property
    def steps(self) -> list[Step]:
        return [
            Step(
                source="agent",
                text="\n".join(message.text),
                reasoning="\n".join(message.reasoning),
                calls=tuple(self._calls[call_id] for call_id in message.call_ids),
            )
            for message in self._messages.values()
        ]

    @property
    def runs(self) -> int:
        """Count the processes. One takes a further turn when a sub-agent in the background has finished."""
        return self._turns - sum(map(_is_further_turn, self.results))

    @property
    def acted(self) -> bool:
        return bool(self._messages)

    @property
    def seen(self) -> bool:
        return self._events > 0

    @property
    def answers(self) -> list[str]:
        """Return the final message of each run that had one."""
        lasts = [result for result, after in pairwise([*self.results, {}]) if not _is_further_turn(after)]
        return [text_at(result, "result") for result in lasts if not result.get("is_error")]

    @property
    def stop(self) -> Stop:
        """Say how the last run ended, by its own account."""
        if not self.results or len(self.results) < self._turns:
            return Stop.AGENT_CRASHED
        result = self.results[-1]
        if own := _STOPS.get(text_at(result, "subtype")) or _STOPS.get(text_at(result, "stop_reason")):
            return own
        if not result.get("is_error"):
            return Stop.FINISHED
        if "output token maximum" in text_at(result, "result"):
            return Stop.CUT_OFF
        return self.api_fault.stop if self.api_fault and self.api_fault.blames_model else Stop.AGENT_CRASHED

    def usage(self, price: Price | None = None) -> Usage:
        """Add up the runs. A run that was killed reported nothing, which makes it unknown."""
        if not self.results or len(self.results) < self._turns:
            return Usage()
        return Usage.total(usage for results in self._spent.values() for usage in _usages(results, price))

    def _reply(self, message_id: str, blocks: list[Any]) -> None:
        message = self._messages.setdefault(message_id, _Message())
        for block in blocks:
            match block:
                case {"type": "text", "text": str(text)}:
                    message.text.append(text)
                case {"type": "thinking", "thinking": str(text)}:
                    message.reasoning.append(text)
                case {"type": "tool_use", "id": str(given_id), "name": str(tool), "input": dict(arguments)}:
                    call_id = f"{given_id}_{len(self._calls)}" if given_id in self._calls else given_id
                    command = "\n".join(_ANY_TOOLS.read_call(tool, arguments).commands) or None
                    self._calls[call_id] = Call(
                        id=call_id, tool=tool, arguments=arguments, command=command, output_missing=True
                    )
                    self._open[given_id] = call_id, time.monotonic()
                    message.call_ids.append(call_id)

    def _tool_result(self, block: Any) -> None:
        if not isinstance(block, dict) or (given_id := text_at(block, "tool_use_id")) not in self._open:
            return
        call_id, started = self._open.pop(given_id)
        call, failed = self._calls[call_id], bool(block.get("is_error"))
        output = read_output(block.get("content"), failed=failed, of_command=call.command is not None)
        self._calls[call_id] = output.put_in(call, seconds=time.monotonic() - started)

    def _result(self, event: dict[str, Any]) -> None:
        self.results.append(event)
        self._spent.setdefault(text_at(event, "session_id") or str(self._turns), []).append(event)
        text, status = text_at(event, "result"), event.get("api_error_status")
        if not event.get("is_error"):
            self.api_fault = None
        elif status or text.startswith(("API Error", "Prompt is too long")):
            self.api_fault = _fault(status or (400 if text.startswith("Prompt") else None), text)


def _fault(status: Any, text: str) -> Fault | None:
    return read_error(status if isinstance(status, int) and status >= 400 else 500, text.encode(errors="replace"))


def _is_further_turn(result: dict[str, Any]) -> bool:
    return bool(result.get("result_index"))


def _usages(results: list[dict[str, Any]], price: Price | None) -> Iterator[Usage]:
    """Yield what each result of one session adds. `total_cost_usd` is the total so far, even after resuming."""
    for result in results:
        shares = result.get("model_usage_since_last_result")
        if isinstance(shares, dict):
            counts = [{new: dig(share, old) for old, new in _COUNTS.items()} for share in shares.values()]
            yield from (_read_usage(each, price) for each in counts)
            continue
        usage = _read_usage(result.get("usage"), price)
        total = _read_usage({"cost": result.get("total_cost_usd")}, None).cost_usd if result is results[-1] else 0.0
        yield usage if price else usage.model_copy(update={"cost_usd": total})


def _read_usage(counts: Any, price: Price | None) -> Usage:
    reader = UsageReader()
    reader.read({"usage": counts})
    return reader.usage(price)
