"""A Terminal-Bench task behind the format seam."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pytest_termbench.agents.protocol import Agent, Solution
from pytest_termbench.formats.protocol import Example, Stage
from pytest_termbench.formats.terminal_bench.containers import Containers
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.grading import RewardEvidence, grade
from pytest_termbench.formats.terminal_bench.stage import TaskStage
from pytest_termbench.formats.terminal_bench.unsupported import needs, unsupported
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.score import Score
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Backend

_NEEDS_AN_ENGINE = "the local back end (a task needs a Docker engine for its image; see `termbench doctor`)"


class TerminalBenchTask:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.scenario = definition.scenario()
        self.pack = definition.pack()
        self.source: tuple[Path, int] = (definition.folder / definition.file, 1)
        self.unsupported = unsupported(definition)

    @contextmanager
    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> Iterator[Stage[RewardEvidence]]:
        if reasons := [*self.unsupported, *([_NEEDS_AN_ENGINE] if backend.name == "local" else [])]:
            raise AttemptError(Stop.UNSUPPORTED, f"not supported: {'; '.join(reasons)}")
        with ExitStack() as stack:
            try:
                stage = TaskStage(Containers(self.definition, trial.settings, backend, agent), trial.key, stack)
            except InputError as error:
                raise AttemptError(Stop.SETUP_FAILED, str(error)) from error
            yield stage

    def needs(self, settings: Settings) -> list[str]:
        return needs(self.definition, settings)

    def grade(self, evidence: RewardEvidence) -> Score:
        return grade(evidence)

    def examples(self) -> Sequence[Example]:
        steps = self.definition.steps
        nothing = Example("does nothing", passes=False, solution=Solution(followups=(Solution(),) * (len(steps) - 1)))
        return (
            [Example("reference", passes=True), nothing] if all(map(self.definition.has_solution, steps)) else [nothing]
        )
