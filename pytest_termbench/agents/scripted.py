"""Agents that play a known answer."""

import shlex

from pytest_termbench.agents.acting import act
from pytest_termbench.agents.protocol import Agent, AgentContext, Assignment, Solution
from pytest_termbench.values.attempt import Attempt, Step
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace


def play(solution: Solution, assignment: Assignment, workspace: Workspace) -> Attempt:
    """Act as a model would that gave this answer: one script in one-shot mode, else a call for each command."""
    oneshot = assignment.mode == "oneshot"
    commands = ["\n".join(solution.commands)] if oneshot and solution.commands else solution.commands
    for path, tree in solution.files.items():
        workspace.upload(path, tree, replace=True)
    if solution.env:
        exports = " ".join(shlex.quote(f"{name}={value}") for name, value in solution.env.items())
        workspace.shell(f"export {exports}", timeout=assignment.command_timeout)

    steps = [Step(source="user", text=assignment.prompt)]
    stop = Stop.FINISHED if solution.verdict else Stop.EMPTY_REPLY
    timeout = assignment.command_timeout if oneshot else assignment.max_command_timeout
    for number, command in enumerate(commands, 1):
        if number > assignment.max_steps:
            stop = Stop.STEP_LIMIT
            break
        call, alive = act(workspace, f"call_{number}", command, timeout)
        steps.append(Step(source="agent", calls=(call,)))
        if not alive or (call.timed_out and number == len(commands)):
            stop = Stop.AGENT_TIMEOUT if alive else Stop.WORKSPACE_DESTROYED
            break
    steps.append(Step(source="agent", text=solution.message))
    return Attempt(
        steps=tuple(steps), verdict=solution.verdict, stop_reason=stop, style="script" if oneshot else "shell"
    )


class ScriptedAgent(Agent):
    """Gives one answer to any assignment."""

    def __init__(self, context: AgentContext, solution: Solution) -> None:
        super().__init__(context)
        self.solution = solution

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        return play(self.solution, assignment, workspace)


class NoopAgent(Agent):
    """Does nothing and says that it is done: the floor that any score stands on."""

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        return play(Solution(), assignment, workspace)


class ReferenceAgent(Agent):
    """Plays each scenario's own solution."""

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        if assignment.reference is None:
            raise AttemptError(Stop.UNSUPPORTED, f"{assignment.key.scenario} has no reference solution")
        return play(assignment.reference, assignment, workspace)
