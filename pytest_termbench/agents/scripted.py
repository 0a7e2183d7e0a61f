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

    steps = [Step(source="user", text=assignment.message)]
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
    """Gives one answer to any task."""

    def __init__(self, context: AgentContext, solution: Solution) -> None:
        super().__init__(context)
        self.solution = solution

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        part: Solution | None = self.solution
        followups = iter(self.solution.followups)
        for kind in ["followup"] * assignment.earlier_tasks + [*assignment.kinds]:
            if kind != "prompt":
                part = next(followups, None) if kind == "followup" else part and part.after_answer()
        return play(part or _reference(assignment), assignment, workspace)


class NoopAgent(Agent):
    """Does nothing and says that it is done: the floor that any score stands on."""

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        return play(Solution(), assignment, workspace)


class ReferenceAgent(Agent):
    """Plays each scenario's own solution."""

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        return play(_reference(assignment), assignment, workspace)


def _reference(assignment: Assignment) -> Solution:
    if assignment.reference is None:
        number = assignment.earlier_tasks + assignment.kinds.count("followup")
        which = f" for follow-up {number}" if number else ""
        raise AttemptError(Stop.UNSUPPORTED, f"{assignment.key.scenario} has no reference solution{which}")
    return assignment.reference
