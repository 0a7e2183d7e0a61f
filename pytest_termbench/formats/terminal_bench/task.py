"""A Terminal-Bench task, and what may keep it from running."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pytest_termbench.agents.protocol import Agent, Solution
from pytest_termbench.formats.protocol import Example, Stage
from pytest_termbench.formats.terminal_bench.compose import compose_needs, compose_problems
from pytest_termbench.formats.terminal_bench.containers import Containers
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.grading import RewardEvidence, grade
from pytest_termbench.formats.terminal_bench.stage import TaskStage
from pytest_termbench.formats.terminal_bench.steps import ImageSource
from pytest_termbench.formats.terminal_bench.variables import HostVariables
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
        self.unsupported = _unsupported(definition)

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
        return _needs(self.definition, settings)

    def base_images(self) -> list[str]:
        """Return the images that its own containers are, or are built on. Those of Compose are not looked for."""
        from pytest_termbench.workspace.docker.build_context import read_build_file
        from pytest_termbench.workspace.docker.dockerfiles import base_images

        images = []
        for source in _sources(self.definition):
            if source.image:
                images.append(source.image)
            elif (file := self.definition.folder / source.folder / "Dockerfile").is_file():
                images += base_images(read_build_file(file))
        return list(dict.fromkeys(images))

    def grade(self, evidence: RewardEvidence) -> Score:
        return grade(evidence)

    def examples(self) -> Sequence[Example]:
        steps = self.definition.steps
        nothing = Example("does nothing", passes=False, solution=Solution(followups=(Solution(),) * (len(steps) - 1)))
        return (
            [Example("reference", passes=True), nothing] if all(map(self.definition.has_solution, steps)) else [nothing]
        )


def _unsupported(definition: Definition) -> list[str]:
    """Return each reason why the task can be run on no machine."""
    environments = [definition.config.environment, *(step.verifier.environment for step in definition.steps)]
    reasons = []
    for environment in filter(None, environments):
        reasons += ["TPUs ([environment.tpu])"] if environment.tpu else []
        reasons += ['Windows containers (os = "windows")'] if environment.os == "windows" else []
    reasons += [problem for file in _compose_files(definition) for problem in compose_problems(file)]
    return list(dict.fromkeys(reasons))


def _needs(definition: Definition, settings: Settings) -> list[str]:
    """Return what the task asks of the machine, or of options that were not given."""
    environment, variables = definition.config.environment, HostVariables(settings.allow_env)
    found = [f"needs an engine with GPUs (gpus = {environment.gpus})"] if environment.gpus else []
    kinds = {kind for file in _compose_files(definition) for kind in compose_needs(file)} - {*settings.allow_compose}
    found += [f"its Compose file needs --bench-allow-compose={','.join(sorted(kinds))}"] if kinds else []
    tables = [("environment.env", environment.env), *(("verifier.env", step.verifier.env) for step in definition.steps)]
    for table, templates in tables:
        for name, template in templates.items():
            try:
                variables.fill(table, {name: template})
            except AttemptError as error:
                found.append(str(error))
    return list(dict.fromkeys(found))


def _sources(definition: Definition) -> list[ImageSource]:
    return list(filter(None, [definition.source, *(step.verifier_source for step in definition.steps)]))


def _compose_files(definition: Definition) -> list[Path]:
    return list(dict.fromkeys(filter(None, map(definition.compose_file, _sources(definition)))))
