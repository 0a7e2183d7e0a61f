"""Keeping a root agent from passing a `run` check by replacing the programs that the check uses."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol, runtime_checkable

from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.scoring.check import Check
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

REPLACED = "replaced programs"
"""The name of the log that says which."""


@runtime_checkable
class _KnowsPrograms(Protocol):
    as_root: bool

    def note_programs(self, script: str) -> None: ...

    def replaced_programs(self) -> Iterable[str]: ...


def guarding_programs(agent: Agent, checks: Iterable[Check], workspace: Workspace) -> Agent:
    """Return the agent, which fails if it replaces a program of the image that these checks name."""
    script = "\n".join(probe.script for check in checks for probe in check.probes())
    if script and isinstance(workspace, _KnowsPrograms) and workspace.as_root:
        return _GuardedAgent(agent, script, workspace)
    return agent


class _GuardedAgent(Agent):
    def __init__(self, agent: Agent, script: str, system: _KnowsPrograms) -> None:
        self._agent, self._script, self._system = agent, script, system
        self._told = ""
        """All that the user has said. A path that is named there may be replaced."""

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        self._told += f"{assignment.prompt}\n"
        self._system.note_programs(self._script)
        attempt = self._agent.work(assignment, workspace)
        with suppress(TermbenchError):  # A lost workspace says so again at the next request.
            if paths := [path for path in self._system.replaced_programs() if path not in self._told]:
                why = f"The checks cannot be trusted: the agent put {', '.join(paths)} in the place of what they use."
                logs = {**attempt.logs, REPLACED: why}
                return attempt.model_copy(update={"stop_reason": Stop.WORKSPACE_DESTROYED.value, "logs": logs})
        return attempt
