"""Drives the real model agent against a scripted server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from pytest_termbench.agents.model.agent import ModelAgent
from pytest_termbench.agents.protocol import AgentContext, Assignment
from pytest_termbench.agents.scripted_server import ScriptedServer, text
from pytest_termbench.providers.registry import APIS
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.settings import Caps, Conditions, Settings, Variant
from pytest_termbench.values.trial import Key

METHODS = [(api, stream) for api in APIS for stream in (False, True)]
PROMPT = "Tidy up {this} folder.\n  It holds <odd> names: é."


class StandInWorkspace:
    """Runs nothing. It notes each command and answers with `respond(command, timeout)`."""

    workdir = "/workspace"

    def __init__(self, respond=lambda command, timeout: CommandResult(0, b"out\n")):
        self.respond = respond
        self.commands, self.timeouts = [], []

    def shell(self, command, *, timeout):
        self.commands.append(command)
        self.timeouts.append(timeout)
        return self.respond(command, timeout)


@dataclass
class StandInCoordinator:
    spent: list = field(default_factory=list)
    said: list = field(default_factory=list)
    logged: list = field(default_factory=list)
    in_slot: bool = False
    slots: int = 0

    def before_slot(self):
        pass

    @contextmanager
    def request_slot(self):
        self.before_slot()
        self.slots += 1
        self.in_slot = True
        try:
            yield
        finally:
            self.in_slot = False

    def spend(self, usage):
        self.spent.append(usage)

    def say(self, line):
        self.said.append(line)

    def log(self, key, text):
        self.logged.append(text)


@dataclass
class Driven:
    attempt: Attempt
    error: AttemptError | None
    requests: list
    workspace: StandInWorkspace
    coordinator: StandInCoordinator

    @property
    def ended(self):
        return self.attempt.stop_reason, self.attempt.verdict

    @property
    def ran(self):
        return self.workspace.commands

    @property
    def history(self):
        return self.requests[-1].messages

    @property
    def results(self):
        return [json.loads(message["content"]) for message in self.history if message["role"] == "tool"]

    def adjusted(self, words):
        return any(words in adjustment for adjustment in self.attempt.adjustments)


def make_agent(base_url, *, coordinator=None, wait_scale=0.001, request_scale=1.0, caps=None, context=None, **variant):
    """Back-off shrinks by `wait_scale`, while a request keeps its generous limit unless `request_scale` is given."""
    conditions = Conditions(timeout_multiplier=wait_scale, agent_timeout_multiplier=request_scale)
    settings = Settings(conditions=conditions, caps=caps or Caps())
    variant = Variant(**{"name": "m", "model": "m", "base_url": base_url, **variant})
    return closing(ModelAgent(AgentContext(variant, settings, coordinator or StandInCoordinator(), **context or {})))


def assign(mode="multiround", **fields):
    return Assignment(**{"key": Key("pack", "S-1", "m", 1), "prompt": PROMPT, "mode": mode, **fields})


def drive(
    script, mode="multiround", *, agent=None, workspace=None, coordinator=None, greet=True, checked=False, **assignment
):
    workspace, coordinator = workspace or StandInWorkspace(), coordinator or StandInCoordinator()
    with (
        ScriptedServer(script, greet=greet) as server,
        make_agent(server.base_url, coordinator=coordinator, **agent or {}) as model,
    ):
        try:
            if checked:
                model.check()
            attempt, error = model.work(assign(mode, **assignment), workspace), None
        except AttemptError as raised:
            attempt, error = raised.attempt, raised
    assert attempt is None or Attempt.model_validate_json(attempt.model_dump_json()) == attempt
    return Driven(attempt, error, server.requests, workspace, coordinator)


def at_once(function, cases):
    """Return the function's result for each case. Cases that mostly wait take no longer than one."""
    with ThreadPoolExecutor(len(cases)) as threads:
        return list(threads.map(function, cases))


def call(arguments, *, name="bash", **fields):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def calling(*calls, **options):
    return text(None, **{"finish_reason": "tool_calls", "tool_calls": list(calls), **options})
