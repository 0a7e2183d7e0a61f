"""The steps that every agent program shares."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from shlex import quote
from threading import Event

from pydantic import JsonValue

from pytest_termbench.agents.mcp.names import server_name
from pytest_termbench.agents.mcp.processes import end_servers
from pytest_termbench.agents.mcp.servers import header_secrets
from pytest_termbench.agents.programs import credentials
from pytest_termbench.agents.programs.claude_events import ClaudeEvents
from pytest_termbench.agents.programs.given_files import GivenFiles
from pytest_termbench.agents.programs.launch import (
    STEP_SECONDS,
    Launch,
    ProgramEnding,
    ProgramOutput,
    ProgramSetup,
    ProgramWorkspace,
    run_program,
    run_setup_step,
)
from pytest_termbench.agents.programs.options import ProgramOptions, options_of
from pytest_termbench.agents.programs.outcome import ProgramOutcome
from pytest_termbench.agents.programs.prompt import write_prompt
from pytest_termbench.agents.programs.task_tools import (
    SERVERS_NOT_SEEN,
    TaskTools,
    copy_skills,
    find_task_tools,
    servers_not_seen,
)
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.agents.relay.accounting import ProgramClock
from pytest_termbench.agents.relay.resuming import ResumingRelay
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.agents.skills import tell_skills
from pytest_termbench.providers.api import PROBE_PROMPT, ModelReply, Question
from pytest_termbench.providers.client import Method, ModelClient
from pytest_termbench.providers.endpoint import Endpoint, Family, program_endpoint
from pytest_termbench.providers.preflight import preflight
from pytest_termbench.providers.request import system_prompt_facts
from pytest_termbench.providers.retry import NO_RETRIES
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.coordinator import NoCoordinator
from pytest_termbench.values.errors import AttemptError, InputError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.settings import Caps
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.spec import MIB, Layer, WorkspaceSpec

OPEN_TESTS = "/tests/test_outputs.py"

API_NAMES = {
    "chat": "the Chat Completions API",
    "responses": "the Responses API",
    "messages": "Anthropic's Messages API",
    "gemini": "Gemini's API",
}

_MAY_BE_THE_API = (Stop.ENDPOINT_UNREACHABLE, Stop.BAD_REQUEST, Stop.UNKNOWN_MODEL, Stop.SERVER_ERROR)
_NOT_RESUMED = "the program could not resume its conversation, and was told the story so far"
_DEFAULT_SECONDS = 3600.0
_ROOM = {"memory": 2048 * MIB, "processes": 512, "disk": 512 * MIB}
# The program's own files go in the home folder, unless that is part of what the task judges.
_FIND_HOMES = """\
[ -w "${HOME:-}" ] || HOME=$(mktemp -d)
own=$HOME
case "$HOME/" in "${PWD%/}"/*) [ "$PWD" = / ] || own=$(mktemp -d) ;; esac
mkdir -p "$own/.termbench" && printf '%s\\n' "$HOME" "$own"
"""
_KEEP_HOME = "mkdir -p {0}/.termbench && [ -w {0}/.termbench ]"


class ProgramAgent(Agent):
    """A subclass says what to install, how to start it and how it ended."""

    family: Family | None = None
    """Whose API the program needs. With None it may speak any, or use no model at all."""

    api: str | None = None
    """The one API that the program speaks, by its name in `APIS`."""
    needs_model: bool = True
    """If it ends before a model has answered, it was not set up right."""
    can_resume: bool = False
    """It can continue its last conversation. Otherwise it is told the story so far."""
    offers_mcp_tools: bool = True
    """It names a server's tools to the model. If it has not, it started without that server."""
    abilities_remedy = ""

    @property
    def abilities(self) -> tuple[str, ...]:
        """Say what it can use of a task's. Any program can be told of skills, and read them."""
        return ("skills",)

    def skills_folder(self, setup: ProgramSetup) -> str | None:
        """Return where the program looks for skills. With None, the prompt tells of them."""
        return None

    @property
    def shell_tools(self) -> Mapping[str, str | None]:
        return self.options.shell_tools

    @property
    def submit(self) -> str | None:
        return self.options.submit

    @property
    def other_models(self) -> tuple[str, ...]:
        return ()

    def relay_rules(self, assignment: Assignment, *, resumed: bool = False) -> RelayRules:
        """Return what the relay holds the program to. A pack's own step limit is meant for the `model` agent's loop."""
        steps = self.context.settings.conditions.max_steps
        return RelayRules(
            max_steps=steps and min(steps, assignment.max_steps),
            shell_tools=self.shell_tools,
            submit=self.submit,
            other_models=self.other_models,
            resumed=resumed,
        )

    def layers(self) -> list[Layer]:
        """Return the image layers that install the program."""
        return []

    def facts(self) -> dict[str, JsonValue]:
        """Raise `TermbenchError` if the program could not run; return what identifies it."""
        return {}

    @property
    def traced(self) -> bool:
        """Say whether the program prints Claude Code's events."""
        return True

    def launch(self, setup: ProgramSetup) -> Launch:
        """Set the program up in its workspace, and return the command that starts it."""
        raise NotImplementedError

    def read_ending(self, setup: ProgramSetup, result: CommandResult, events: ClaudeEvents) -> ProgramEnding:
        """Read how the program ended."""
        # The model cannot have acted before the first event, so silence is not its doing.
        return ProgramEnding(events.stop if events.seen else Stop.AGENT_SETUP_FAILED)

    @cached_property
    def options(self) -> ProgramOptions:
        return options_of(self.context.variant)

    @cached_property
    def given(self) -> GivenFiles:
        return GivenFiles(self.options.files, self.context.variant.agent_setup)

    @cached_property
    def endpoint(self) -> Endpoint | None:
        variant = self.context.variant
        if variant.model is None and self.needs_model:
            prefix = f"{self.family}/" if self.family else ""
            raise InputError(f"the {variant.agent} agent needs a model: give --model {prefix}NAME")
        return None if variant.model is None else program_endpoint(variant, self.family)

    @cached_property
    def client(self) -> ModelClient | None:
        """Make the way to the provider, for the relay and for requests of our own."""
        if self.endpoint is None:
            return None
        context = self.context
        # The program chooses its own API and settings, so our requests must not depend on the variant's.
        api = self.api or ("messages" if self.endpoint.family == "anthropic" else "auto")
        variant = context.variant.model_copy(
            update={"api": api, "temperature": None, "max_tokens": None, "extra_body": {}}
        )
        probe = Question(prompt=PROBE_PROMPT)
        # A direct program reports its own cost, so a probe's unknown one must not stop a run that has a cap.
        coordinator = NoCoordinator() if variant.direct else context.coordinator
        return ModelClient(self.endpoint, variant, context.settings.conditions, coordinator, probe)

    @property
    def model(self) -> str:
        return self.endpoint.model if self.endpoint else ""

    def check(self) -> Mapping[str, JsonValue]:
        variant, caps = self.context.variant, self.context.settings.caps
        credentials.passed_environment(variant, self.endpoint)
        if self.needs_model and caps.max_cost and not (variant.price or variant.direct):
            raise InputError(f"--bench-max-cost needs a price for {variant.name!r}: the relay sees tokens, not dollars")
        if (variant.system_prompt or variant.header) and (variant.direct or self.endpoint is None):
            raise InputError(
                f"variant {variant.name!r}: --bench-system-prompt and --bench-header reach a program through the "
                "relay, so they need --model and cannot go with --bench-direct"
            )
        facts = {**self.given.facts(), **self.facts(), **system_prompt_facts(variant)}
        if self.client:
            self.check_endpoint(self.client)
            facts |= {"upstream": self.client.endpoint.shown, "access": "direct" if variant.direct else "relay"}
            facts["preflight"] = list(self.client.method)
        self.layers()  # A program that cannot be installed stops the run before any attempt.
        return facts

    def check_endpoint(self, client: ModelClient) -> None:
        """Send the preflight's request. If the server serves another API and not the program's, say so."""
        variant = self.context.variant
        try:
            preflight(client, Caps() if variant.direct else self.context.settings.caps)
        except AttemptError as error:
            if self.api is None or error.stop_reason not in _MAY_BE_THE_API:
                raise
            need = f"{variant.agent} speaks only {API_NAMES[self.api]}"
            others = (api for api in API_NAMES if api != self.api)
            if served := next((api for api in others if _answers(client, api)), None):
                need += (
                    f", which {client.endpoint.shown} does not serve for this model, though it serves "
                    f"{API_NAMES[served]}. The relay does not translate: use a server or a gateway that has both"
                )
            raise AttemptError(error.stop_reason, f"{need}. The first request failed: {error}", fatal=True) from error

    def receive_facts(self, facts: Mapping[str, JsonValue]) -> None:
        match facts:
            case {"preflight": [str(api), bool(stream)]} if self.client:
                self.client.adopt(Method(api, stream))

    def equip(self, spec: WorkspaceSpec) -> WorkspaceSpec:
        variant = self.context.variant
        # The program's own needs come on top of what the task was given.
        room = {name: limit + extra for name, extra in _ROOM.items() if (limit := getattr(spec.limits, name))}
        layers = (*spec.layers, *self.layers(), *self.given.layers())
        return replace(spec, layers=layers, limits=replace(spec.limits, **room), network=spec.network or variant.direct)

    def prepare_workspace(self, workspace: ProgramWorkspace) -> None:
        self.given.place(workspace)

    def work(self, assignment: Assignment, workspace: ProgramWorkspace, time_up: Event | None = None) -> Attempt:
        """Run the program on one message. `time_up` is for a caller with a clock of its own."""
        if not (self.can_resume and assignment.earlier):
            return self._run(assignment, workspace, time_up, resumed=False)
        try:
            return self._run(assignment, workspace, time_up, resumed=True)
        except AttemptError as error:
            # The model may have deleted the saved conversation, which must not turn its attempt into an error.
            if error.stop_reason != Stop.AGENT_SETUP_FAILED or (error.attempt and error.attempt.calls):
                raise
        attempt = self._run(assignment, workspace, time_up, resumed=False)
        return attempt.model_copy(update={"adjustments": (*attempt.adjustments, _NOT_RESUMED)})

    def _run(
        self, assignment: Assignment, workspace: ProgramWorkspace, time_up: Event | None, *, resumed: bool
    ) -> Attempt:
        variant, coordinator, client = self.context.variant, self.context.coordinator, self.client
        seconds = assignment.time_limit or self.context.settings.conditions.scale(_DEFAULT_SECONDS, "agent")
        tools = find_task_tools(assignment, workspace, self.context.settings.conditions)
        stopwatch = AgentClock(workspace)
        clock = ProgramClock(stopwatch, seconds)
        rules = replace(
            self.relay_rules(assignment, resumed=resumed), mcp_tools=tools.tool_names, prompt=assignment.message
        )
        relay = self._relay(assignment, clock, rules)

        def must_end() -> bool:
            return clock.expired or bool(time_up and time_up.is_set()) or bool(relay and relay.must_end)

        result = error = None
        headers = header_secrets(assignment.mcp_servers)
        with relay or nullcontext():
            setup = self._set_up(assignment, workspace, seconds, relay, rules, tools)
            launch = self.launch(setup)
            env = {**launch.env, **credentials.passed_environment(variant, self.endpoint), **setup.model_environment}
            events, hide = ClaudeEvents(setup.prompt), _hider(Secrets.in_environment(env), headers)
            output = ProgramOutput(hide, partial(coordinator.log, assignment.key), events.feed if self.traced else None)
            try:
                with stopwatch:
                    result = run_program(setup, replace(launch, env=env), output, must_end)
            except AttemptError as raised:
                error = raised
            finally:
                end_servers(workspace, assignment.mcp_servers)
        if isinstance(relay, ResumingRelay) and relay.began_anew:
            raise error or AttemptError(Stop.AGENT_SETUP_FAILED, _NOT_RESUMED)
        try:
            ending = ProgramEnding(Stop.WORKSPACE_FAILED) if error else self._find_ending(setup, result, events)
        except AttemptError as raised:
            ending, error = ProgramEnding(Stop.WORKSPACE_FAILED), raised
        ending = replace(ending, logs={name: hide(text) for name, text in ending.logs.items()})
        trace = events if events.seen else None
        outcome = ProgramOutcome(
            variant, setup, result, ending, output, trace, client, clock, relay, self.needs_model, rules.max_steps
        )
        error = error or outcome.find_error()
        attempt = outcome.to_attempt((*launch.by_products, *self.options.by_products), is_error=error is not None)
        if assignment.mcp_servers:  # The model can read the program's settings, which hold the headers.
            attempt = Attempt.model_validate(headers.hide_in(attempt.model_dump()))
        unseen, could_see = servers_not_seen(tools, relay.trace if relay else None, events)
        left_out = unseen if could_see and self.offers_mcp_tools else []
        unchecked = [SERVERS_NOT_SEEN] if unseen and not left_out else []
        attempt = attempt.model_copy(update={"adjustments": (*attempt.adjustments, *tools.adjustments, *unchecked)})
        if client and not relay:
            coordinator.spend(attempt.usage)
        if error := error or _started_without(left_out, variant.agent, output):
            raise error.with_attempt(attempt) from error
        return attempt

    def _relay(self, assignment: Assignment, clock: ProgramClock, rules: RelayRules) -> Relay | None:
        client, coordinator = self.client, self.context.coordinator
        if client is None or self.context.variant.direct:
            return None
        if rules.resumed:
            return ResumingRelay(client, clock, coordinator, rules, assignment.earlier)
        return Relay(client, clock, coordinator, rules=rules)

    def close(self) -> None:
        if client := vars(self).get("client"):
            client.close()

    def open_tests(self, workspace: ProgramWorkspace) -> str | None:
        """Return the path of the grader's tests, in a run that hands them out and a task that has them."""
        if not self.context.settings.conditions.open_book:
            return None
        return run_setup_step(workspace, f"[ ! -r {OPEN_TESTS} ] || printf %s {OPEN_TESTS}") or None

    def _set_up(
        self,
        assignment: Assignment,
        workspace: ProgramWorkspace,
        seconds: float,
        relay: Relay | None,
        rules: RelayRules,
        tools: TaskTools,
    ) -> ProgramSetup:
        if relay and self.endpoint:
            environment = credentials.relayed_environment(self.endpoint, workspace.tunnel(relay.port), relay.token)
        else:
            environment = credentials.direct_environment(self.endpoint, self.api) if self.endpoint else {}
        home, own_home = self._find_homes(assignment, workspace)
        servers = tuple(each for each in assignment.mcp_servers if server_name(each.name) in tools.tool_names)
        setup = ProgramSetup(assignment, workspace, "", seconds, home, own_home, environment, rules.resumed, servers)
        folder = self.skills_folder(setup)
        if folder and tools.skills:
            copy_skills(setup, tools.skills, folder)
        skills, tests = "" if folder else tell_skills(tools.skills), self.open_tests(workspace)
        prompt = write_prompt(assignment, seconds, tests, rules.max_steps, resumed=rules.resumed, skills=skills)
        return replace(setup, prompt=prompt)

    def _find_homes(self, assignment: Assignment, workspace: ProgramWorkspace) -> tuple[str, str]:
        """Return `~` and the folder for the program's own files, which are kept from message to message if they can."""
        known = assignment.memory.get("homes") if assignment.earlier else None
        if known and not workspace.run(_KEEP_HOME.format(quote(known[1])), timeout=STEP_SECONDS).exit_code:
            return known[0], known[1]
        home, own_home = assignment.memory["homes"] = run_setup_step(workspace, _FIND_HOMES).splitlines()[-2:]
        if own_home != home:
            self.given.place_in_own_home(workspace, own_home)
        return home, own_home

    def _find_ending(self, setup: ProgramSetup, result: CommandResult | None, events: ClaudeEvents) -> ProgramEnding:
        try:
            ending = self.read_ending(setup, result, events) if result else None
        except WorkspaceDestroyedError:
            ending = None
        if result is None or ending is None:
            return ProgramEnding(Stop.WORKSPACE_DESTROYED)
        return replace(ending, stop=Stop.AGENT_TIMEOUT) if result.timed_out else ending


def _started_without(servers: list[str], agent: str, output: ProgramOutput) -> AttemptError | None:
    said = [line for line in output.tails["stderr"].splitlines() if "mcp" in line.lower()]
    problem = f"{agent} did not offer the model the tools of the MCP server {', '.join(servers)}, though it answers"
    return AttemptError(Stop.AGENT_SETUP_FAILED, ": ".join([problem, *said[-1:]])[:1000]) if servers else None


def _hider(first: Secrets, second: Secrets) -> Callable[[str], str]:
    return lambda text: second.hide(first.hide(text))


def _answers(client: ModelClient, api: str) -> bool:
    return isinstance(client.send_probe(Method(api, stream=False), NO_RETRIES), ModelReply)
