"""Holding a program's requests and the model's replies to the relay's rules, and putting both in the trace."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pytest_termbench.agents.relay.accounting import ApiCall
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.trace import RelayTrace, TracedRequest
from pytest_termbench.agents.solution_block import find_block_spans
from pytest_termbench.providers.api import Api, CallParts, ToolResult
from pytest_termbench.providers.exchange import Exchange
from pytest_termbench.providers.json_data import Json
from pytest_termbench.support.text import one_line
from pytest_termbench.values.price import Price

OUT_OF_CALLS = "You have used all your tool calls. Finish now: a further call, unless it only submits, is not run."

_MOST_REMARKS = 20


@dataclass(frozen=True)
class StreamEvent:
    """The lines of one server-sent event, or a line between two events."""

    lines: bytes
    data: Json | None = None
    call_parts: CallParts = ()

    def up_to(self, calls: int) -> bytes:
        """Return the lines, without what belongs to any call after the first `calls`."""
        dropped = [part for place, part in self.call_parts if place >= calls]
        if not dropped:
            return self.lines
        if any(part is self.data for part in dropped):
            return b""
        others = (line for line in self.lines.splitlines(keepends=True) if line.startswith((b"event:", b"id:")))
        return b"%sdata: %s\n\n" % (b"".join(others), json.dumps(_without(self.data, dropped)).encode())


def stream_events(exchange: Exchange) -> Iterator[StreamEvent]:
    """Yield whole lines only: a key holds no line break, so it cannot hide across two pieces."""
    lines: list[bytes] = []
    for line, data in exchange.events():
        lines.append(line)
        if data is not None or not line.startswith((b"event:", b"id:", b"data:")):
            yield StreamEvent(b"".join(lines), data, exchange.call_parts if data else ())
            lines.clear()
    if lines:
        yield StreamEvent(b"".join(lines))


class Enforcer:
    """Serves one program, from any number of threads."""

    def __init__(self, rules: RelayRules, model: str, price: Price | None) -> None:
        self.rules = rules
        self.trace = RelayTrace(rules)
        self.remarks: set[str] = set()
        """What was changed or noticed in the program's requests, in the same words each time."""
        self.changed_model = False
        self._model, self._price = model, price

    def admit(self, api: Api, call: ApiCall, request: Json) -> ApiCall:
        """Trace a request, and change it in place so that it gives the model no more than a bare one would have."""
        asked, changed = str(call.model), False
        if asked.removeprefix("models/") == self._model.removeprefix("models/"):
            call = replace(call, model=self._model)
        elif self.rules.allows_model(asked):
            self._remark(f"the program used another model than the run's, {one_line(asked, 80)!r}")
        else:
            self._remark(f"the program asked for the model {one_line(asked, 80)!r}, and got the run's")
            call = replace(call, model=self._model, route=api.change_model(call.route, request, self._model))
            changed = self.changed_model = True
        if call.generates:
            for name in api.remove_provider_tools(request):
                self._remark(f"the provider's own tool {one_line(name, 80)!r} was taken out of the program's requests")
                changed = True
            read = api.read_request(request)
            call = replace(call, traced=self.trace.add_request(read))
            if self.trace.out_of_calls and read.history and isinstance(last := read.history[-1], ToolResult):
                api.add_note(last.source, OUT_OF_CALLS)  # Some chat templates refuse a user message after a result.
                changed = True
        return replace(call, body=json.dumps(request).encode()) if changed else call

    def pass_whole(self, api: Api, request: TracedRequest, exchange: Exchange) -> bytes:
        """Trace a whole reply, and return it with the calls that the step limit allows."""
        withheld = api.call_parts(exchange.data)[self._add_reply(request, exchange) :]
        return json.dumps(_without(exchange.data, withheld)).encode() if withheld else exchange.body

    def pass_stream(self, request: TracedRequest, exchange: Exchange, events: Iterator[StreamEvent]) -> Iterator[bytes]:
        """Trace a stream, and yield it with the calls that the step limit allows.

        A call for which there is no room waits for the end, as it may yet prove to be free. So does the closing event,
        as the program may answer it at once.
        """
        held: list[StreamEvent] = []
        for event in events:
            calls = max((place + 1 for place, _ in event.call_parts), default=0)
            if held or exchange.complete or not self.trace.reserve(request, calls):
                held.append(event)
            else:
                yield event.lines
        allowed = self._add_reply(request, exchange)
        if self.trace.over_limit:
            raise ConnectionError
        yield from filter(None, (event.up_to(allowed) for event in held))

    def _add_reply(self, request: TracedRequest, exchange: Exchange) -> int:
        if reply := exchange.reply or exchange.partial_reply():
            reply = exchange.with_details(reply, find_block_spans(reply.text), exchange.usage.usage(self._price))
        return self.trace.add_reply(request, reply, whole=exchange.fault is None)

    def _remark(self, remark: str) -> None:
        if len(self.remarks) < _MOST_REMARKS:
            self.remarks.add(remark)


def _without(data: Any, parts: list[Json]) -> Any:
    """Copy JSON, leaving out these very objects, and any list that held nothing else."""
    dropped = set(map(id, parts))

    def is_dropped(value: Any) -> bool:
        return id(value) in dropped or (isinstance(value, list) and bool(value) and dropped.issuperset(map(id, value)))

    def copy(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: copy(item) for name, item in value.items() if not is_dropped(item)}
        return [copy(item) for item in value if id(item) not in dropped] if isinstance(value, list) else value

    return copy(data)
