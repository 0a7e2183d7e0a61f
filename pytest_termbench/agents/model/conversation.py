"""One attempt's exchange with the model, and its budgets of calls, time and context."""

import itertools
import time
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_termbench.agents.acting import act
from pytest_termbench.agents.model import notices, prompts
from pytest_termbench.agents.model.calls import ToolCall
from pytest_termbench.agents.model.endpoint import REQUEST_SECONDS, Endpoint
from pytest_termbench.agents.model.faults import Fault
from pytest_termbench.agents.model.history import History, Turn, shortened, size
from pytest_termbench.agents.model.reply import Reply
from pytest_termbench.agents.model.request import Question
from pytest_termbench.agents.model.trace import Trace
from pytest_termbench.agents.model.window import Window
from pytest_termbench.agents.protocol import AgentContext, Assignment
from pytest_termbench.values.attempt import Call
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

_LONG_REQUEST_SECONDS = 900.0
_SHRINK_TO = 0.75
"""Of the room. Shortening seldom and by much lets a server's prompt cache work in between."""
_KEPT_OF_A_BAD_REPLY = 2000


class Conversation:
    def __init__(self, context: AgentContext, endpoint: Endpoint, assignment: Assignment, workspace: Workspace) -> None:
        self.assignment = assignment
        self._endpoint = endpoint
        self._workspace = workspace
        self._long = assignment.time_limit is not None
        system = prompts.system_prompt(assignment, workspace.workdir)
        log = partial(context.coordinator.log, assignment.key) if self._long else None
        self.trace = Trace(assignment.mode, system, assignment.prompt, log)
        self._history = History(system, assignment.prompt)
        self._window = Window(context.variant.context_window)
        self._timeout = context.settings.conditions.scale(
            _LONG_REQUEST_SECONDS if self._long else REQUEST_SECONDS, "agent"
        )
        self._time_left = assignment.time_limit
        self._calls_left = assignment.max_steps
        self._ids: set[str] = set()

    def ask(self) -> Reply | Stop:
        """The model's next reply, or why there is none."""
        while not self._out_of_time:
            self._fit()
            messages = self._history.messages()
            question = Question(messages, self.assignment.mode == "multiround", self.assignment.sampling)
            outcome = self._endpoint.ask(question, self.trace.traffic, self._timeout, self._time_left)
            if isinstance(outcome, Reply):
                outcome = self._take(outcome, size(messages))
            if isinstance(outcome, Reply):
                return Stop.CONTENT_FILTER if outcome.filtered else outcome
            self._blame_set_up(outcome, first=len(messages) == 2 and not self._ids)
            if outcome.stop is not Stop.CONTEXT_OVERFLOW or not self._long:
                return outcome.stop
            self._window.overflowed(size(messages), outcome.context_window)
            if not self._fit():
                return outcome.stop
        return Stop.AGENT_TIMEOUT

    def run_script(self, script: str) -> Stop:
        call, alive = self._act("call_1", script, self.assignment.command_timeout)
        return Stop.WORKSPACE_DESTROYED if not alive else Stop.AGENT_TIMEOUT if call.timed_out else Stop.FINISHED

    def run_calls(self, reply: Reply) -> Stop | None:
        """Answer every call, in order. Return a reason if the attempt cannot go on."""
        if self._calls_left <= 0:
            return Stop.STEP_LIMIT
        calls = [self._with_own_id(call) for call in reply.calls]
        tool_calls = [call.for_history() for call in calls]
        turn = Turn({**reply.extras, "role": "assistant", "content": reply.content, "tool_calls": tool_calls})
        self._history.turns.append(turn)
        for call in calls:
            if self._out_of_time:
                return Stop.AGENT_TIMEOUT
            if self._calls_left <= 0:
                turn.results[call.id] = {"error": f"Not run. {prompts.OUT_OF_CALLS}"}
                continue
            self._calls_left -= 1
            done, alive = self._answer(call)
            if not alive:
                return Stop.WORKSPACE_DESTROYED
            turn.results[call.id] = self._result(done)
        return None

    def nudge(self, reply: Reply | None, text: str) -> None:
        """Tell the model why its reply was of no use. Its calls stay out of the history, as none was run."""
        said = shortened(reply.text, _KEPT_OF_A_BAD_REPLY) if reply else ""
        extras = reply.extras if reply and not reply.cut_off else {}
        # Several servers refuse an assistant message with neither content nor calls.
        self._history.turns.append(Turn({**extras, "role": "assistant", "content": said or "(no answer)"}, nudge=text))
        self.trace.nudged(text)

    @property
    def _out_of_time(self) -> bool:
        return self._time_left is not None and self._time_left <= 0

    def _spend(self, seconds: float) -> None:
        if self._time_left is not None:
            self._time_left -= seconds

    @property
    def _cap(self) -> int | None:
        return self.trace.traffic.last.cap if self.trace.traffic.last else None

    def _fit(self) -> bool:
        """Shorten a long task's history if it has outgrown the window. A short task's is part of the test."""
        room = self._window.room(self._cap) if self._long else None
        if room is None or size(self._history.messages()) <= room or not self._history.shrink(int(room * _SHRINK_TO)):
            return False
        self._window.shortened()
        self.trace.adjust(notices.SHORTENED)
        return True

    def _take(self, reply: Reply, history_size: int) -> Reply | Fault:
        self._spend(reply.seconds)
        self.trace.replied(reply)
        self._window.measured(history_size, reply)
        if self._window.truncating:
            self.trace.adjust(notices.TRUNCATING)
        if self._window.swallowed(reply) or self._window.filled_by_prompt(reply, self._cap):
            return Fault(Stop.CONTEXT_OVERFLOW, f"the prompt's {reply.usage.input_tokens} tokens filled the window")
        return reply

    def _blame_set_up(self, fault: Fault, *, first: bool) -> None:
        """The model had no part in the first request, so a refusal of it is an error."""
        stop = {Stop.CONTEXT_OVERFLOW: Stop.CONTEXT_TOO_SMALL, Stop.CONTENT_FILTER: Stop.BAD_REQUEST}.get(fault.stop)
        if first and stop:
            raise self._endpoint.error(replace(fault, stop=stop))

    def _with_own_id(self, call: ToolCall) -> ToolCall:
        if not call.id or call.id in self._ids:
            self.trace.adjust(notices.NEW_IDS)
            fresh = (
                f"call{number:05}" for number in itertools.count(len(self._ids) + 1)
            )  # Mistral wants 9 characters.
            call = replace(call, id=next(name for name in fresh if name not in self._ids))
        self._ids.add(call.id)
        return call

    def _answer(self, call: ToolCall) -> tuple[Call, bool]:
        if call.problem:
            refused = Call(id=call.id, tool=call.name, arguments={"text": call.arguments}, stderr=call.complaint)
            self.trace.slip(call.problem)
            self.trace.called(refused)
            return refused, True
        asked = call.timeout and min(call.timeout, self.assignment.max_command_timeout)
        return self._act(call.id, call.command, asked or self.assignment.command_timeout)

    def _act(self, call_id: str, command: str, timeout: float) -> tuple[Call, bool]:
        self.trace.note(f"$ {command}")
        started = time.monotonic()
        call, alive = act(self._workspace, call_id, command, min(timeout, max(self._time_left or timeout, 0.001)))
        self._spend(time.monotonic() - started)
        self.trace.called(call)
        return call, alive

    def _result(self, call: Call) -> dict[str, Any]:
        result: dict[str, Any] = call.model_dump(include={"stdout", "stderr", "exit_code", "timed_out"})
        if self._time_left is not None:
            result |= {"seconds_left": max(int(self._time_left), 0), "calls_left": self._calls_left}
        # In the result, since some chat templates refuse a user message straight after one.
        return result if self._calls_left else result | {"note": prompts.OUT_OF_CALLS}
