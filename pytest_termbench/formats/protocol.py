"""What a format of tasks implements."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pytest_termbench.agents.protocol import Agent, Solution
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.score import Axis, Score
from pytest_termbench.values.trial import Trial

if TYPE_CHECKING:
    from pytest_termbench.workspace.protocol import Backend, Workspace

E = TypeVar("E", bound=Evidence)
E_co = TypeVar("E_co", bound=Evidence, covariant=True)


@dataclass(frozen=True)
class Example:
    """An answer whose grade is known: one of a scenario's own tests."""

    name: str
    passes: bool
    solution: Solution | None = None
    """None is the reference solution."""
    axes: dict[Axis, int] = field(default_factory=dict)
    """Levels that the grade must have, besides."""
    line: int | None = None
    fault: str | None = None
    """The scenario's fault against which it is played."""
    blind: bool = False
    """It can be given to any task without reading it, so the audit totals its scores."""
    needs_files: bool = False
    """It is a wrong answer only where the workspace starts with a file, and is skipped elsewhere."""
    advice: str = ""
    """What to do if it passes and should not."""

    def lacks_files(self, evidence: Evidence) -> bool:
        """Return True if it needs a file at the start, and there was none."""
        return self.needs_files and all(entry.kind != "file" for entry in evidence.before.entries.values())


class Stage(Protocol[E_co]):
    """A task made ready for one attempt."""

    @property
    def workspace(self) -> Workspace: ...

    def run(self) -> E_co:
        """Let the agent work, stop it, and gather the evidence."""


class Task(Protocol[E]):
    """One scenario. Making one is cheap, touches no engine, and runs nothing.

    Two more members are optional: `unsupported`, the reasons why it can be run nowhere, and `needs(settings)`, which
    lists what it asks of the machine or of options that were not given.
    """

    @property
    def scenario(self) -> ScenarioInfo: ...

    @property
    def pack(self) -> PackInfo: ...

    @property
    def source(self) -> tuple[Path, int]:
        """Return the file and line that define it."""

    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> AbstractContextManager[Stage[E]]:
        """Start a workspace and seed it. A fault that is not the agent's, here or later, raises `AttemptError`."""

    def grade(self, evidence: E) -> Score:
        """Return the score that `evidence` earns. This is a pure function."""

    def examples(self) -> Sequence[Example]:
        """Return what an audit runs: the reference, the scenario's own examples and the stock shortcuts."""


class Format(Protocol):
    """Finds tasks on disk. Built with no arguments, once for a run."""

    def load(self, path: Path) -> Sequence[Task[Any]] | None:
        """Return the tasks that this file or folder defines, or None if it is not this format's.

        A broken one raises `InputError`; a doubtful one warns with `InputWarning`.
        """

    def close(self) -> None:
        """Release what its tasks shared."""
