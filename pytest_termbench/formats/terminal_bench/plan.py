"""A step made ready for one attempt: what the agent is given, how the container is prepared, and what will judge."""

import shlex
from dataclasses import dataclass

from pytest_termbench.agents.protocol import Assignment, McpServer, Solution
from pytest_termbench.agents.scripted import ReferenceAgent
from pytest_termbench.formats.terminal_bench.config import McpServerTable
from pytest_termbench.formats.terminal_bench.containers import Containers
from pytest_termbench.formats.terminal_bench.folders import read_folder
from pytest_termbench.formats.terminal_bench.health import await_health
from pytest_termbench.formats.terminal_bench.steps import TaskStep
from pytest_termbench.formats.terminal_bench.tampering.rules import TaskRules
from pytest_termbench.formats.terminal_bench.verifier import Verifier
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Tree
from pytest_termbench.values.trial import Key
from pytest_termbench.workspace.protocol import Workspace

SOLUTION = "/solution"
SOLVE = f"{SOLUTION}/solve.sh"

_MAX_STEPS = 500
_COMMAND_SECONDS = 300.0
_LONGEST_COMMAND = 24 * 3600.0


@dataclass(frozen=True)
class PlannedStep:
    containers: Containers
    step: TaskStep
    assignment: Assignment
    rules: TaskRules
    verifier: Verifier
    files: Tree
    """For the working directory."""
    before: "PlannedStep | None"

    def prepare(self, workspace: Workspace) -> str | None:
        """Give the step its shell, its files, its setup and its health check. Return what failed, if anything did."""
        step, scale = self.step, self.containers.settings.conditions.scale
        user = step.agent.user or workspace.image_user
        if self.before and (not step.continues or step.agent.user != self.before.step.agent.user):
            self._new_shell(workspace, user)
        if self.files.entries:
            workspace.upload(".", self.files)
        if "setup.sh" in self.files.entries:
            seconds = scale(self.containers.definition.config.environment.build_timeout_sec)
            script = shlex.quote(f"{workspace.workdir.rstrip('/')}/setup.sh")
            result = workspace.run(f"bash {script}", timeout=seconds)
            if result.exit_code != 0:
                ending = f"took more than {seconds:g} s" if result.timed_out else f"exited with {result.exit_code}"
                return f"setup.sh {ending}\n{result.output[-1000:]}".strip()
        return await_health(workspace, step.healthcheck, scale, user) if step.healthcheck else None

    def _new_shell(self, workspace: Workspace, user: str) -> None:
        if new_shell := getattr(workspace, "new_shell", None):
            new_shell(user)
        elif self.before and self.step.agent.user != self.before.step.agent.user:
            problem = f"the workspace {type(workspace).__name__} cannot change the agent's user between steps"
            raise AttemptError(Stop.UNSUPPORTED, problem)


def plan_steps(containers: Containers, key: Key) -> list[PlannedStep]:
    """Read all that the steps need, so that a fault in a late one is found before any work is paid for."""
    definition, conditions = containers.definition, containers.settings.conditions
    tests = [definition.tests(step) for step in definition.steps]
    planned: list[PlannedStep] = []
    for number, step in enumerate(definition.steps, 1):
        verifier = definition.verifier(
            conditions.scale(step.verifier.timeout_sec, "verifier"),
            step.verifier.user,
            containers.variables.fill("verifier.env", step.verifier.env),
        )
        asked = "\n".join(each.instruction for each in definition.steps[:number])
        rules = TaskRules(asked, tests[number - 1], conditions.open_book, verifier.script, tuple(tests[number:]))
        found = read_folder(definition.folder, step.folders("workdir")[-1]).entries if step.name else {}
        files = Tree({name: entry for name, entry in found.items() if name != ROOT})
        assignment = _assign(containers, step, key)
        planned.append(
            PlannedStep(containers, step, assignment, rules, verifier, files, planned[-1] if planned else None)
        )
    return planned


def _assign(containers: Containers, step: TaskStep, key: Key) -> Assignment:
    conditions, definition = containers.settings.conditions, containers.definition
    time_limit = conditions.scale(step.agent.timeout_sec, "agent") if step.agent.timeout_sec else None
    longest = time_limit or _LONGEST_COMMAND
    servers = {table.name: _server(containers, table) for table in definition.config.environment.mcp_servers}
    return Assignment(
        key=key,
        prompt=step.instruction,
        mode="multiround",
        max_steps=conditions.max_steps or _MAX_STEPS,
        command_timeout=min(conditions.scale(_COMMAND_SECONDS, "agent"), longest),
        max_command_timeout=longest,
        time_limit=time_limit,
        needs_verdict=False,
        reference=_reference(containers, step),
        mcp_servers=tuple(servers.values()),
        skills_dir=definition.config.environment.skills_dir,
        has_followups=any(each.continues for each in definition.steps),
    )


def _server(containers: Containers, table: McpServerTable) -> McpServer:
    fill, key = containers.variables.fill_inside, f"environment.mcp_servers.{table.name}.headers"
    return McpServer(
        name=table.name,
        transport="streamable-http" if table.transport == "http" else table.transport,
        url=table.url,
        headers={name: fill(f"{key}.{name}", value) for name, value in table.headers.items()},
        command=table.command,
        args=tuple(table.args),
    )


def _reference(containers: Containers, step: TaskStep) -> Solution | None:
    definition = containers.definition
    if not definition.has_solution(step):
        return None
    try:
        env = containers.variables.fill("solution.env", definition.config.solution.env)
        files = {SOLUTION: definition.solution(step)}
    except (AttemptError, InputError):
        # Other agents can do without the solution.
        if isinstance(containers.agent, ReferenceAgent):
            raise
        return None
    return Solution(commands=(SOLVE,), files=files, env={"DEBIAN_FRONTEND": "noninteractive", **env})
