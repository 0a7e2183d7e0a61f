"""One attempt's exchange with the model, and its budgets of calls, time and context."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_termbench.agents.acting import act, has_acted
from pytest_termbench.agents.mcp.servers import McpServers
from pytest_termbench.agents.model import prompts, trace
from pytest_termbench.agents.model.calls import (
    BROKEN_ARGUMENTS,
    NOT_OFFERED,
    UNKNOWN_TOOL,
    is_cut_short,
    read_bash_request,
    with_plain_name,
)
from pytest_termbench.agents.model.context_window import ContextWindow, HistoryEntry, MessageHistory, shorten
from pytest_termbench.agents.protocol import Assignment
from pytest_termbench.agents.skills import NONE_FOUND, find_skills, tell_skills
from pytest_termbench.agents.solution_block import find_block_spans
from pytest_termbench.providers.api import ModelReply, Question, ToolCall, Turn
from pytest_termbench.providers.client import LONG_REQUEST_SECONDS, REQUEST_SECONDS, SMALLEST_CAP, ModelClient
from pytest_termbench.providers.errors import Fault
from pytest_termbench.providers.registry import APIS
from pytest_termbench.support.text import one_line
from pytest_termbench.values.attempt import Call
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.protocol import Workspace

_SHRINK_TO = 0.75
"""Of the room. Shortening seldom and by much lets a server's prompt cache work in between."""
_KEPT_OF_A_BAD_REPLY = 2000
_NO_ANSWER = "(no answer)"
"""Several servers refuse an assistant message with neither content nor calls."""


class Conversation:
    def __init__(self, client: ModelClient, assignment: Assignment, workspace: Workspace, servers: McpServers) -> None:
        self.assignment = assignment
        self._client = client
        self._workspace = workspace
        self._servers = servers
        self._has_acted = has_acted(assignment)
        self._long = assignment.time_limit is not None
        skills = find_skills(assignment, workspace)
        offered = [prompts.mcp_servers(assignment, servers.instructions), tell_skills(skills)]
        system = prompts.system_prompt(assignment, workspace.workdir, client.variant.system_prompt, offered)
        log = partial(client.coordinator.log, assignment.key) if self._long else None
        self.trace = trace.Trace(assignment.mode, system, assignment.prompt, log)
        self._history = MessageHistory(system, assignment.prompt)
        self._window = ContextWindow(client.variant.context_window)
        self._timeout = client.conditions.scale(LONG_REQUEST_SECONDS if self._long else REQUEST_SECONDS, "agent")
        self._time_left = assignment.time_limit
        self._calls_left = assignment.max_steps
        self._lowered_cap: int | None = None
        self._ids: set[str] = set()
        if assignment.skills_dir and not skills:
            self.trace.add_adjustment(NONE_FOUND)

    def go_on(self, assignment: Assignment, servers: McpServers) -> None:
        """Take the user's next message after the model's final reply, with the budgets that come with it."""
        self.assignment, self._servers = assignment, servers
        self._time_left, self._calls_left = assignment.time_limit, assignment.max_steps
        text = assignment.message if assignment.is_answer else prompts.followup(assignment)
        reply = self.trace.replies[-1]
        self._remember(Turn(text=reply.text or _NO_ANSWER, user=text, original=reply.original), reply).from_user = True
        self.trace.begin_message(text)

    def ask(self) -> ModelReply | Stop:
        """Return the model's next reply, or how it brought about that there is none. Other faults raise."""
        while not self._out_of_time:
            self._fit()
            outcome = self._client.ask(self._question(), self.trace.requests, self._timeout, self._time_left)
            if isinstance(outcome, ModelReply):
                reply = self._take(outcome)
                if self._out_of_time:
                    break
                if not self._window.is_filled_by_prompt(reply, self._cap):
                    return self._usable(reply)
                full = Fault(Stop.CONTEXT_OVERFLOW, f"the prompt's {reply.usage.input_tokens} tokens filled the window")
                if not self._shorten_after(full):
                    return self._blame(full, confirmed=True)
            elif outcome.stop is Stop.AGENT_TIMEOUT:
                break
            elif not self._make_room(outcome):
                return self._blame(outcome, confirmed=False)
        return Stop.AGENT_TIMEOUT

    def run_script(self, script: str) -> Stop:
        call, alive = self._act("call_1", script, self.assignment.command_timeout)
        return Stop.WORKSPACE_DESTROYED if not alive else Stop.AGENT_TIMEOUT if call.timed_out else Stop.FINISHED

    def run_calls(self, reply: ModelReply) -> Stop | None:
        """Answer every call, in order. Return a reason if the attempt cannot go on."""
        if self._calls_left <= 0:
            return Stop.STEP_LIMIT
        calls = [self._with_own_id(with_plain_name(call, self._servers.names)) for call in reply.calls]
        entry = self._remember(Turn(text=reply.text, calls=calls, original=reply.original), reply)
        for call in calls:
            if self._out_of_time:
                return Stop.AGENT_TIMEOUT
            if self._calls_left <= 0:
                entry.results.append({"error": f"Not run. {prompts.OUT_OF_CALLS}"})
                continue
            self._calls_left -= 1
            done, alive = self._answer(call)
            if not alive:
                return Stop.WORKSPACE_DESTROYED
            entry.results.append(self._result(done))
        return None

    def ask_again(self, reply: ModelReply | None, text: str) -> None:
        """Tell the model why its reply was of no use. Its calls stay out of the history, as none was run."""
        said = shorten(reply.text, _KEPT_OF_A_BAD_REPLY) if reply else ""
        whole = reply if reply and reply.finish != "cut_off" else None
        self._remember(Turn(text=said or _NO_ANSWER, user=text, original=whole and whole.original), whole)
        self.trace.add_user_message(text)

    def _question(self) -> Question:
        return Question(
            system=self._history.system,
            prompt=self._history.prompt,
            turns=[entry.to_turn() for entry in self._history.entries],
            tools=[prompts.BASH_TOOL, *self._servers.tools] if self.assignment.mode == "multiround" else [],
            defaults=self.assignment.sampling,
            cap=self._lowered_cap,
            find_verbatim=find_block_spans,
        )

    def _remember(self, turn: Turn, reply: ModelReply | None) -> HistoryEntry:
        self._history.entries.append(HistoryEntry(turn, len(reply.reasoning) if reply else 0))
        return self._history.entries[-1]

    def _take(self, reply: ModelReply) -> ModelReply:
        reply = replace(reply, finish="cut_off") if is_cut_short(reply, self._cap) else reply
        self._spend(reply.seconds)
        self.trace.add_reply(reply)
        self._window.learn_from_reply(self._history.size, reply)
        if self._window.truncating:
            self.trace.add_adjustment(trace.TRUNCATING)
        return reply

    def _usable(self, reply: ModelReply) -> ModelReply | Stop:
        if reply.finish == "cut_off" and self._lowered_cap:
            words = f"a reply was cut off at {self._lowered_cap} tokens, as the server took no larger cap"
            raise self._client.error(Fault(Stop.CONTEXT_TOO_SMALL, words))
        if reply.finish == "malformed" and not reply.calls:
            return Stop.MALFORMED_REPLY
        return Stop.CONTENT_FILTER if reply.finish == "filtered" else reply

    def _make_room(self, fault: Fault) -> bool:
        """Make the request smaller, since any fault that lasts for it alone may be a limit. Say if that was done."""
        if fault.stop in (Stop.REQUEST_TIMEOUT, Stop.MALFORMED_REPLY, Stop.CONTENT_FILTER):
            return False
        window = self._window
        cap, window.tokens = self._cap or 0, fault.context_window or window.tokens
        cap_crowds_history = window.tokens is not None and cap > window.tokens // 2
        if not cap_crowds_history and self._shorten_after(fault):
            return True
        if cap > SMALLEST_CAP and (fault.refusal or fault.blames_model) and self._may_be_the_cap(fault):
            self._lowered_cap = max(min(cap, window.tokens or cap) // 2, SMALLEST_CAP)
            self.trace.add_adjustment(trace.CAP_LOWERED)
            return True
        return cap_crowds_history and self._shorten_after(fault)

    def _shorten_after(self, fault: Fault) -> bool:
        if not (self._may_shorten and self._history.entries):
            return False
        self._window.learn_from_refusal(self._history.size, overflow=fault.stop is Stop.CONTEXT_OVERFLOW)
        return self._fit()

    def _blame(self, fault: Fault, *, confirmed: bool) -> Stop:
        """Return the model's failure if the server names one and its own history is the cause, and otherwise raise."""
        if fault.blames_reply:
            return fault.stop
        if fault.blames_model and self._history.entries and (confirmed or self._is_caused_by_history(fault)):
            return fault.stop
        raise self._client.error(fault)

    def _is_caused_by_history(self, fault: Fault) -> bool:
        """Try the user's words alone, and then the history again, since the fault may have passed in between."""
        question = self._question()
        later = [Turn(text=_NO_ANSWER, user=each.turn.user) for each in self._history.entries if each.from_user]
        task_passes = self._try(replace(question, turns=later)) is None
        return task_passes and self._client.still_refuses(question, fault, self.trace.requests, self._timeout)

    def _may_be_the_cap(self, fault: Fault) -> bool:
        """Say no only if a tiny cap meets the same fault. One below a thinking budget is refused in its own right."""
        with_tiny_cap = self._try(self._question())
        return with_tiny_cap is None or with_tiny_cap.stop is not fault.stop

    def _try(self, question: Question) -> Fault | None:
        return self._client.try_with_tiny_cap(question, self.trace.requests, self._timeout)

    def _fit(self) -> bool:
        """Shorten a long task's history if it has outgrown the window. A short task's is part of the test."""
        room = self._window.room(self._cap) if self._may_shorten else None
        if room is None or self._history.size <= room or not self._history.shrink(int(room * _SHRINK_TO)):
            return False
        self._window.forget_counts()
        self.trace.add_adjustment(trace.SHORTENED)
        return True

    @property
    def _may_shorten(self) -> bool:
        return self._long or self.assignment.has_followups or "followup" in self.assignment.kinds

    @property
    def _cap(self) -> int | None:
        return self.trace.requests.last.cap if self.trace.requests.last else None

    @property
    def _out_of_time(self) -> bool:
        return self._time_left is not None and self._time_left <= 0

    def _spend(self, seconds: float) -> None:
        if self._time_left is not None:
            self._time_left -= seconds
            self.trace.clock_seconds += seconds

    def _with_own_id(self, call: ToolCall) -> ToolCall:
        if not call.id or call.id in self._ids:
            if APIS[self._client.method.api].native_tools:
                self.trace.add_adjustment(trace.NEW_IDS)
            # Mistral wants 9 characters.
            fresh = (f"call{number:05}" for number in itertools.count(len(self._ids) + 1))
            call = replace(call, id=next(name for name in fresh if name not in self._ids))
        self._ids.add(call.id)
        return call

    def _answer(self, call: ToolCall) -> tuple[Call, bool]:
        if call.name in self._servers.names:
            return self._call_server(call), True
        asked = read_bash_request(call)
        if asked.problem:
            has_others = asked.problem == UNKNOWN_TOOL and self._servers.names
            return self._refuse(call, NOT_OFFERED if has_others else asked.problem), True
        timeout = asked.timeout and min(asked.timeout, self.assignment.max_command_timeout)
        return self._act(call.id, asked.command, timeout or self.assignment.command_timeout)

    def _refuse(self, call: ToolCall, problem: str) -> Call:
        sent = one_line(call.arguments[:4000], 400)
        complaint = f"Not run: {problem}. You sent {call.name} these arguments: {sent}"
        refused = Call(id=call.id, tool=call.name, arguments={"text": call.arguments}, stderr=complaint)
        self.trace.add_slips(problem)
        self.trace.add_call(refused)
        return refused

    def _call_server(self, asked: ToolCall) -> Call:
        # Servers send no arguments at all for a tool that takes none.
        arguments = asked.parse_arguments() if asked.arguments.strip() else {}
        if arguments is None:
            return self._refuse(asked, BROKEN_ARGUMENTS)
        self.trace.write_log(f"{asked.name} {asked.arguments}")
        timeout = self._within_time_left(self.assignment.max_command_timeout)
        first_act, self._has_acted = not self._has_acted, True
        with AgentClock(self._workspace) as clock:
            call = self._servers.call(asked.id, asked.name, arguments, timeout, first_act=first_act)
        self._spend(timeout if call.timed_out else clock.seconds)
        call = call.model_copy(update={"seconds": round(clock.seconds, 3)})
        self.trace.add_call(call)
        return call

    def _within_time_left(self, timeout: float) -> float:
        return min(timeout, max(self._time_left or timeout, 0.001))

    def _act(self, call_id: str, command: str, timeout: float) -> tuple[Call, bool]:
        self.trace.write_log(f"$ {command}")
        timeout, self._has_acted = self._within_time_left(timeout), True
        with AgentClock(self._workspace) as clock:
            call, alive = act(self._workspace, call_id, command, timeout)
        # Another package's back end may not time its commands.
        self._spend(timeout if call.timed_out else call.seconds or clock.seconds)
        self.trace.add_call(call)
        return call, alive

    def _result(self, call: Call) -> dict[str, Any]:
        result: dict[str, Any] = call.model_dump(include={"stdout", "stderr", "exit_code", "timed_out"})
        if self._time_left is not None:
            result |= {"seconds_left": max(int(self._time_left), 0), "calls_left": self._calls_left}
        # In the result, since some chat templates refuse a user message straight after one.
        return result if self._calls_left else result | {"note": prompts.OUT_OF_CALLS}
