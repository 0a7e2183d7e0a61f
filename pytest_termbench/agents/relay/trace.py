"""A program's trace, as the relay sees it, and the limit on its calls.

Calls are taken from the model's replies, each of which passes once. A request's history only gives the results. So a
history that is repeated, compacted, forked or resumed changes no count.
"""

import hashlib
import json
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from pytest_termbench.agents.relay.mcp_tools import servers_offered
from pytest_termbench.agents.relay.results import Output, read_output
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.tools import Effect, Toolbox
from pytest_termbench.providers.api import Finish, ModelReply, ProgramRequest, ToolCall, ToolResult
from pytest_termbench.providers.json_data import dig, words_in
from pytest_termbench.values.attempt import Call, Step
from pytest_termbench.values.stop import Stop

_MOST_RETRIES = 3
"""Of a request that was answered. A program that repeats it more often acts on each reply, and keeps no history."""
_STOPS: dict[Finish | None, Stop] = {
    "cut_off": Stop.CUT_OFF,
    "filtered": Stop.CONTENT_FILTER,
    "malformed": Stop.MALFORMED_REPLY,
}

_Answer = tuple[ToolCall, ToolResult]


@dataclass(eq=False)
class _Call:
    asked: ToolCall
    effect: Effect
    reply: "_Reply" = field(repr=False)
    presumed: bool
    """It counts before any result shows that it was run."""
    counted: bool = False
    outputs: list[Output] = field(default_factory=list)
    """Its result, and those of the calls that only waited for it."""
    seconds: float = 0.0
    waits_for: "_Call | None" = None


@dataclass(eq=False)
class _Reply:
    step: Step
    shown: bool
    """It is a step even if none of its calls counts."""
    calls: list[_Call] = field(default_factory=list)
    at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class TracedRequest:
    toolbox: Toolbox
    working: bool
    """It is part of the work, as opposed to one on the side, such as for a title."""
    continues: bool
    """It brought a result that no request had brought before."""
    replies: list[_Reply] = field(repr=False)
    """To this request and to any that was the same."""
    reserved: int = 0
    """Calls that its reply has begun to pass to the program."""


class RelayTrace:
    """Safe to use from any thread. It keeps each call once, and a digest of each request."""

    def __init__(self, rules: RelayRules) -> None:
        self.over_limit = False
        """The model went on after its last call, so the attempt is over."""
        self.concluded = False
        """The last reply left the program nothing to do."""
        self.mcp_servers: set[str] = set()
        """Those whose tools the program has offered the model."""
        self._has_shell = False
        self._rules = rules
        self._lock = threading.Lock()
        self._replies: list[_Reply] = []
        self._used = 0
        self._worked = False
        self._last_finish: Finish | None = None
        self._replies_by_request: dict[bytes, list[_Reply]] = defaultdict(list)
        self._positions: set[bytes] = set()
        self._by_id: dict[str, list[_Call]] = defaultdict(list)
        self._waiting: dict[tuple[str, ...], list[_Call]] = defaultdict(list)
        self._result_ids: set[str] = set()
        self._running: dict[str, _Call] = {}

    @property
    def traced(self) -> bool:
        """Say whether the program works by tool calls, so that having none in the trace means that it made none."""
        return self._worked or self._used > 0

    @property
    def lacks_shell(self) -> bool:
        """Say whether there were calls, and yet no tool is known as a shell."""
        effects = self._effects()
        return bool(effects) and not (self._has_shell or any(effect.commands for effect in effects))

    @property
    def has_unreadable_commands(self) -> bool:
        return any(effect.unreadable for effect in self._effects())

    @property
    def out_of_calls(self) -> bool:
        return self._rules.max_steps is not None and self._used >= self._rules.max_steps

    @property
    def stop(self) -> Stop | None:
        """Return how the model brought the work to an early end, if its last reply shows that."""
        return Stop.STEP_LIMIT if self.over_limit else _STOPS.get(self._last_finish)

    @property
    def steps(self) -> list[Step]:
        with self._lock:
            ids = Counter[str]()
            return [step for reply in self._replies if (step := _to_step(reply, ids))]

    def add_request(self, request: ProgramRequest) -> TracedRequest:
        """Take the results that a request brings. If it repeats another, that one's reply was not used."""
        toolbox, answers = Toolbox(request.tools, self._rules), list(_pair(request.history))
        digest, position = _digest(request.messages), _position(request, answers)
        unseen = self._rules.mcp_tools.keys() - self.mcp_servers
        offered = servers_offered(request, self._rules.mcp_tools, self._rules.prompt) if unseen else set()
        with self._lock:
            self.mcp_servers = self.mcp_servers | offered
            same = self._replies_by_request[digest]
            loops = len(same) > _MOST_RETRIES
            for reply in same[-1:] if len(same) != _MOST_RETRIES + 1 else same:
                reply.shown = loops
                for call in reply.calls:
                    self._set_counted(call, call.counted if call.outputs else call.presumed and loops)
            continues = self._take_results(answers, is_new=loops or position not in self._positions)
            self._positions.add(position)
            self.concluded &= not continues
            working = toolbox.has_shell or len(toolbox.tools) > 1 or bool(toolbox.tools and answers)
            self._has_shell |= toolbox.has_shell
        return TracedRequest(toolbox, working, continues, same)

    def reserve(self, request: TracedRequest, calls: int) -> bool:
        """Say whether a reply that is still coming may pass this many calls to the program, and if so count them."""
        with self._lock:
            while request.working and request.reserved < calls and not self.out_of_calls:
                request.reserved, self._used = request.reserved + 1, self._used + 1
            return not request.working or request.reserved >= calls

    def add_reply(self, request: TracedRequest, reply: ModelReply | None, *, whole: bool) -> int:
        """Record a reply, and return how many of its calls the program may have."""
        toolbox, sound = request.toolbox, whole and reply is not None and reply.finish != "cut_off"
        effects = [
            toolbox.read_call(call.name, call.parse_arguments() or {}) for call in (reply.calls if reply else ())
        ]
        with self._lock:
            self._used, request.reserved = self._used - request.reserved, 0
            if reply is None:
                return 0
            added = _Reply(reply.to_step(), shown=whole and (request.working or request.continues))
            for number, (asked, effect) in enumerate(zip(reply.calls, effects, strict=True), 1):
                waits_for = self._running.get(effect.session or "") if effect.only_waits else None
                free = waits_for is not None or (effect.last_words is not None and number == len(effects))
                if request.working and not free and self.out_of_calls:
                    break
                self._add_call(_Call(asked, effect, added, sound and request.working and not free, waits_for=waits_for))
            self._replies.append(added)
            if whole:
                request.replies.append(added)
            if whole and request.working:
                self._worked, self._last_finish = True, reply.finish
                self.concluded = all(call.effect.last_words is not None for call in added.calls)
            self.over_limit |= sound and bool(reply.calls) and not added.calls
            return len(added.calls)

    def _effects(self) -> list[Effect]:
        with self._lock:
            return [call.effect for reply in self._replies for call in reply.calls if call.counted]

    def _add_call(self, call: _Call) -> None:
        call.reply.calls.append(call)
        self._set_counted(call, call.presumed)
        self._by_id[call.asked.id].append(call)
        for key in _keys(call.asked):
            self._waiting[key].append(call)

    def _set_counted(self, call: _Call, counted: bool) -> None:
        self._used += counted - call.counted
        call.counted = counted

    def _take_results(self, answers: list[_Answer], *, is_new: bool) -> bool:
        """Give each call its result, the first time that it comes. Say whether any did."""
        found: dict[_Call, ToolResult] = {}
        uses = Counter(result.id for _, result in answers)
        for _, result in answers:
            match self._by_id.get(result.id):
                case [only] if result.id and uses[result.id] == 1 and not only.outputs and is_new:
                    found[only] = result
        # Where ids are reused, missing or the program's own, only the end of a new history can answer a reply.
        last: _Reply | None = None
        for asked, result in reversed(answers) if is_new else ():
            known = self._by_id.get(result.id, [])
            call = known[0] if len(known) == 1 and found.get(known[0]) is result else None
            if call is None and not (result.id in self._result_ids and len(known) < 2):
                call = self._find_waiting(asked, found)
            if call is None or last not in (None, call.reply):
                break
            found[call], last = result, call.reply
        for call in sorted(found, key=lambda call: (call.reply.at, call.reply.calls.index(call))):
            self._add_result(call, found[call])
        return bool(found)

    def _find_waiting(self, asked: ToolCall, taken: dict[_Call, ToolResult]) -> _Call | None:
        """Return the latest call with no result that is most like `asked`."""
        for key in _keys(asked):
            calls = self._waiting.get(key, [])
            while calls and calls[-1].outputs:
                calls.pop()
            if call := next((call for call in reversed(calls) if not (call.outputs or call in taken)), None):
                return call
        return None

    def _add_result(self, call: _Call, result: ToolResult) -> None:
        effect, target = call.effect, call.waits_for or call
        of_command = bool(effect.commands) or effect.session is not None or effect.unreadable
        output = read_output(result.content, failed=result.failed, of_command=of_command)
        call.outputs.append(output)
        target.seconds = time.monotonic() - target.reply.at
        if result.id:
            self._result_ids.add(result.id)
        if of_command and output.exit_code is None:
            self._running |= {output.session or "": target, "": target}
        if call.waits_for:
            target.outputs.append(output)
            return
        if not call.counted and self.out_of_calls:
            # It was let through as free. One that only printed a marker is as if it had been held back.
            self.over_limit |= effect.last_words is None or call is call.reply.calls[0]
            if effect.last_words is not None:
                return
        self._set_counted(call, True)


def _to_step(reply: _Reply, ids: Counter[str]) -> Step | None:
    """Return a reply's step. What a call only submitted joins its words. `ids` counts the ids given so far."""
    calls = tuple(_to_call(call, ids) for call in reply.calls if call.counted)
    submitted = [call.effect.last_words for call in reply.calls if not (call.counted or call.outputs) and reply.shown]
    text = "\n".join(filter(None, [reply.step.text, *submitted]))
    if calls or (reply.shown and (text or not reply.calls)):
        return reply.step.model_copy(update={"text": Step(source="agent", text=text).text, "calls": calls})
    return None


def _to_call(call: _Call, ids: Counter[str]) -> Call:
    asked, outputs, name = call.asked, call.outputs, call.asked.id or "call"
    ids[name] += 1
    arguments, commands = asked.parse_arguments(), call.effect.commands
    arguments = {"text": asked.arguments} if arguments is None else arguments
    traced = Call(
        id=name if asked.id and ids[name] == 1 else f"{name}#{ids[name]}",
        tool=asked.name,
        arguments=arguments | ({"workdir": list(call.effect.folders)} if call.effect.folders else {}),
        command="\n".join(commands) if commands else None,
        parts=commands if len(commands) > 1 else (),
        output_missing=True,
    )
    return reduce(Output.followed_by, outputs).put_in(traced, call.seconds) if outputs else traced


def _pair(history: Sequence[ToolCall | ToolResult]) -> Iterator[_Answer]:
    """Yield each result with its call: the first of the last reply that has its id and no result yet."""
    open_calls: dict[str, deque[ToolCall]] = defaultdict(deque)
    answering = False
    for entry in history:
        if isinstance(entry, ToolCall):
            if answering:
                open_calls.pop(entry.id, None)
            open_calls[entry.id].append(entry)
        elif calls := open_calls.get(entry.id) or open_calls.get(""):
            yield calls.popleft(), entry
        else:
            yield ToolCall(entry.id, "", ""), entry
        answering = isinstance(entry, ToolResult)


def _keys(call: ToolCall) -> list[tuple[str, ...]]:
    """Return what a call can be known by, the surest first. Programs change ids, and some tidy the arguments."""
    content = _digest([call.name, call.parse_arguments()]).hex()
    return [("both", call.id, content), ("content", content), ("id", call.id), ("name", call.name)]


def _position(request: ProgramRequest, answers: list[_Answer]) -> bytes:
    """Return what tells one point of one conversation from another, whatever is asked at that point."""
    first = next((each for each in request.messages if dig(each, "role") not in ("system", "developer")), None)
    opening = words_in(dig(first, "parts") or first)
    calls = [(call.id, call.name, call.arguments) for call, _ in answers]
    return _digest([opening, calls, [words_in(last.content) or last.content for _, last in answers[-1:]]])


def _digest(data: Any) -> bytes:
    return hashlib.blake2b(json.dumps(data, sort_keys=True).encode(), digest_size=16).digest()
