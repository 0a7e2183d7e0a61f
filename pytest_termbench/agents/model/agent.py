"""The bare model as an agent: its loop, for one script or for a `bash` tool."""

from collections.abc import Mapping

from pydantic import JsonValue

from pytest_termbench.agents.mcp.servers import McpServers, connected
from pytest_termbench.agents.model import prompts
from pytest_termbench.agents.model.calls import has_call_in_text
from pytest_termbench.agents.model.conversation import Conversation
from pytest_termbench.agents.model.trace import CALL_IN_TEXT, Trace
from pytest_termbench.agents.protocol import Agent, AgentContext, Assignment
from pytest_termbench.agents.solution_block import read_answer
from pytest_termbench.providers.api import PROBE_PROMPT, ModelReply, Question
from pytest_termbench.providers.client import Method, ModelClient
from pytest_termbench.providers.endpoint import model_endpoint
from pytest_termbench.providers.preflight import preflight
from pytest_termbench.providers.registry import APIS
from pytest_termbench.providers.request import system_prompt_facts
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

_CONVERSATION = "model conversation"
_MOST_REMINDERS = 2
"""In a row."""
_REMINDERS = {
    Stop.CUT_OFF: prompts.CUT_OFF,
    Stop.EMPTY_REPLY: prompts.EMPTY,
    Stop.CALL_IN_TEXT: prompts.CALL_IN_TEXT,
    Stop.MALFORMED_REPLY: prompts.UNREADABLE_CALL,
}
_SLIPS = {Stop.EMPTY_REPLY: "a reply was empty", Stop.MALFORMED_REPLY: "the server could not parse a tool call"}


class ModelAgent(Agent):
    """Any number of threads may use one, as all that belongs to an attempt is in its `Conversation`."""

    abilities = ("mcp", "skills")

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        if options := context.variant.agent_options:
            raise InputError(
                f"the model agent has no options, but was given {', '.join(map(repr, options))}; "
                "request settings belong in extra_body"
            )
        tools = [prompts.BASH_TOOL] if "multiround" in context.modes else []
        probe = Question(prompt=PROBE_PROMPT, tools=tools, defaults=context.sampling)
        endpoint, conditions = model_endpoint(context.variant), context.settings.conditions
        self.client = ModelClient(endpoint, context.variant, conditions, context.coordinator, probe)

    def check(self) -> Mapping[str, JsonValue]:
        client, variant = self.client, self.context.variant
        match self.context.stored_facts:
            case {"api": str(api), "stream": bool(stream)} if api in APIS:  # One run's scores come from one API.
                client.method, client.may_change_api = Method(api, stream), False
        reply = preflight(client, self.context.settings.caps)
        if client.method != Method("chat", stream=False):
            self.context.coordinator.say(f"model {variant.model!r} at {client.endpoint.shown}: using {client.method}")
        facts = {"base_url": client.endpoint.shown, "model_returned": reply.model, **client.method._asdict()}
        return facts | system_prompt_facts(variant)

    def receive_facts(self, facts: Mapping[str, JsonValue]) -> None:
        match facts:
            case {"api": str(api), "stream": bool(stream)}:
                self.client.adopt(Method(api, stream))

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        with connected(assignment, workspace, self.context.settings.conditions) as servers:
            attempt = self._converse(assignment, workspace, servers)
        return attempt.model_copy(update={"adjustments": (*attempt.adjustments, *sorted(servers.adjustments))})

    def _converse(self, assignment: Assignment, workspace: Workspace, servers: McpServers) -> Attempt:
        conversation: Conversation | None = assignment.memory.get(_CONVERSATION)
        if conversation is None:
            conversation = assignment.memory[_CONVERSATION] = Conversation(self.client, assignment, workspace, servers)
        else:
            conversation.go_on(assignment, servers)
        try:
            return _oneshot(conversation) if assignment.mode == "oneshot" else _multiround(conversation)
        except AttemptError as error:
            raise error.with_attempt(conversation.trace.to_attempt(error.stop_reason)) from error

    def close(self) -> None:
        self.client.close()


def _oneshot(conversation: Conversation) -> Attempt:
    reply = conversation.ask()
    if isinstance(reply, Stop):
        return conversation.trace.to_attempt(reply)
    if reply.finish == "cut_off" or not (reply.text or reply.calls):
        return conversation.trace.to_attempt(Stop.CUT_OFF if reply.finish == "cut_off" else Stop.EMPTY_REPLY)
    answer = read_answer(reply.text, "oneshot")
    conversation.trace.add_slips(*answer.slips)
    if answer.verdict is None:
        return conversation.trace.to_attempt(Stop.MALFORMED_REPLY)
    return conversation.trace.to_attempt(
        conversation.run_script(answer.script) if answer.script else Stop.FINISHED, answer.verdict
    )


def _multiround(conversation: Conversation) -> Attempt:
    reminders = 0
    while True:
        reply = conversation.ask()
        if isinstance(reply, Stop):
            stop = reply
        elif flaw := _find_flaw(reply):
            stop = flaw
        elif not reply.calls:
            return _conclude(conversation, reply)
        elif limit := conversation.run_calls(reply):
            stop = limit
        else:
            reminders = 0
            continue
        _record_flaw(stop, conversation.trace)
        if stop not in _REMINDERS or reminders == _MOST_REMINDERS:
            return conversation.trace.to_attempt(stop)
        reminders += 1
        conversation.ask_again(reply if isinstance(reply, ModelReply) else None, _REMINDERS[stop])


def _find_flaw(reply: ModelReply) -> Stop | None:
    """Say why a reply is neither a call nor a final answer."""
    if reply.finish == "cut_off":
        return Stop.CUT_OFF
    if has_call_in_text(reply):
        return Stop.CALL_IN_TEXT
    return None if reply.text or reply.calls else Stop.EMPTY_REPLY


def _record_flaw(flaw: Stop, trace: Trace) -> None:
    if flaw in _SLIPS:
        trace.add_slips(_SLIPS[flaw])
    elif flaw is Stop.CALL_IN_TEXT:
        trace.add_adjustment(CALL_IN_TEXT)


def _conclude(conversation: Conversation, reply: ModelReply) -> Attempt:
    answer = read_answer(reply.text, "multiround", may_ask=conversation.assignment.may_ask)
    if not conversation.assignment.needs_verdict:
        return conversation.trace.to_attempt(Stop.FINISHED, answer.verdict or "done")
    conversation.trace.add_slips(*answer.slips)
    return conversation.trace.to_attempt(Stop.FINISHED if answer.verdict else Stop.MALFORMED_REPLY, answer.verdict)
