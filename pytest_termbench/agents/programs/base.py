"""The steps that every agent program shares."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from typing import ClassVar

from pydantic import JsonValue

from pytest_termbench.agents.programs import access
from pytest_termbench.agents.programs.briefing import brief
from pytest_termbench.agents.programs.events import ClaudeEvents
from pytest_termbench.agents.programs.job import Ending, Job, Launch, Site, prepare
from pytest_termbench.agents.programs.options import ProgramOptions, options_of
from pytest_termbench.agents.programs.outcome import Outcome
from pytest_termbench.agents.programs.running import Output, run_program
from pytest_termbench.agents.programs.user_layer import user_facts, user_layers
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.agents.relay.probe import check_upstream
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.agents.relay.upstream import Api, Upstream, upstream_of
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import InputError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.spec import MIB, Layer, WorkspaceSpec

OPEN_TESTS = "/tests/test_outputs.py"

_DEFAULT_SECONDS = 3600.0
_ROOM = {"memory": 2048 * MIB, "processes": 512, "disk": 512 * MIB}
# The program's own files go in the home folder, unless that is part of what the task judges.
_FIND_HOMES = """\
[ -w "${HOME:-}" ] || HOME=$(mktemp -d)
own=$HOME
case "$HOME/" in "${PWD%/}"/*) [ "$PWD" = / ] || own=$(mktemp -d) ;; esac
mkdir -p "$own/.termbench" && printf '%s\\n' "$HOME" "$own"
"""


class ProgramAgent(Agent):
    """A subclass says what to install, how to start it and how it ended."""

    api: ClassVar[Api | None] = None
    """The API that the program needs. With None it may speak either, or use no model at all."""

    def layers(self) -> list[Layer]:
        return []

    def facts(self) -> dict[str, JsonValue]:
        """Raise `TermbenchError` if the program could not run; return what identifies it."""
        return {}

    @property
    def traced(self) -> bool:
        """Whether the program prints Claude Code's events."""
        return True

    def launch(self, job: Job) -> Launch:
        raise NotImplementedError

    def ending(self, job: Job, result: CommandResult, events: ClaudeEvents) -> Ending:
        # The model cannot have acted before the first event, so silence is not its doing.
        return Ending(events.stop if events.seen else Stop.AGENT_SETUP_FAILED)

    @cached_property
    def options(self) -> ProgramOptions:
        return options_of(self.context.variant)

    @cached_property
    def upstream(self) -> Upstream | None:
        variant = self.context.variant
        if variant.model is None and self.api is not None:
            raise InputError(f"the {variant.agent} agent needs a model: give --model {self.api}/NAME")
        return None if variant.model is None else upstream_of(variant, self.api)

    @property
    def model(self) -> str:
        return self.upstream.model if self.upstream else ""

    def check(self) -> Mapping[str, JsonValue]:
        variant, options = self.context.variant, self.options
        access.passed_environment(variant, self.upstream)
        if self.api and self.context.settings.caps.max_cost and not (variant.price or variant.direct):
            raise InputError(f"--bench-max-cost needs a price for {variant.name!r}: the relay sees tokens, not dollars")
        facts = {**user_facts(variant, options), **self.facts()}
        if self.upstream:
            check_upstream(self.upstream)
            facts |= {"upstream": self.upstream.address.shown, "access": "direct" if variant.direct else "relay"}
        return facts

    def equip(self, spec: WorkspaceSpec) -> WorkspaceSpec:
        variant = self.context.variant
        # The program's own needs come on top of what the task was given.
        room = {name: limit + extra for name, extra in _ROOM.items() if (limit := getattr(spec.limits, name))}
        layers = (*spec.layers, *self.layers(), *user_layers(variant, self.options))
        return replace(spec, layers=layers, limits=replace(spec.limits, **room), network=spec.network or variant.direct)

    def work(self, assignment: Assignment, workspace: Site, time_up: Event | None = None) -> Attempt:
        """`time_up` is for a caller with a clock of its own."""
        variant, coordinator, upstream = self.context.variant, self.context.coordinator, self.upstream
        relay = Relay(upstream, coordinator, variant.price) if upstream and not variant.direct else None
        with relay or nullcontext():
            job = self._job(assignment, workspace, relay)
            launch = self.launch(job)
            env = {**launch.env, **access.passed_environment(variant, upstream), **job.model_environment}
            events, redact = ClaudeEvents(job.prompt), access.redactor(env)
            output = Output(redact, partial(coordinator.log, assignment.key), events.feed if self.traced else None)
            result = run_program(
                job, replace(launch, env=env), output, relay.ledger if relay else None, time_up or Event()
            )
        ending = self._ending(job, result, events)
        ending = replace(ending, logs={name: redact(text) for name, text in ending.logs.items()})
        outcome = Outcome(variant, job, result, ending, output, events if events.seen else None, upstream, relay)
        attempt = outcome.attempt((*launch.by_products, *self.options.by_products))
        if upstream and not relay:
            coordinator.spend(attempt.usage)
        if error := outcome.error():
            error.attempt = attempt
            raise error
        return attempt

    def open_tests(self, site: Site) -> str | None:
        """The grader's tests, in a run that hands them out and a task that has them."""
        if not self.context.settings.conditions.open_book:
            return None
        return prepare(site, f"[ ! -r {OPEN_TESTS} ] || printf %s {OPEN_TESTS}") or None

    def _job(self, assignment: Assignment, site: Site, relay: Relay | None) -> Job:
        seconds = assignment.time_limit or self.context.settings.conditions.scale(_DEFAULT_SECONDS, "agent")
        if relay:
            environment = access.relayed_environment(relay.upstream, site.tunnel(relay.port), relay.token)
        else:
            environment = access.direct_environment(self.upstream) if self.upstream else {}
        home, own_home = prepare(site, _FIND_HOMES).splitlines()[-2:]
        prompt = brief(assignment, seconds, self.open_tests(site))
        return Job(assignment, site, prompt, seconds, home, own_home, environment)

    def _ending(self, job: Job, result: CommandResult | None, events: ClaudeEvents) -> Ending:
        try:
            ending = self.ending(job, result, events) if result else None
        except WorkspaceDestroyedError:
            ending = None
        if result is None or ending is None:
            return Ending(Stop.WORKSPACE_DESTROYED)
        return replace(ending, stop=Stop.AGENT_TIMEOUT) if result.timed_out else ending
