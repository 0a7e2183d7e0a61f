"""A task's steps, with what each inherits from the task. A task with no `[[steps]]` has one, with no name."""

import re
from dataclasses import dataclass
from pathlib import Path

from pytest_termbench.formats.terminal_bench.config import (
    AgentPhase,
    Artifact,
    Healthcheck,
    Networked,
    StepTable,
    TaskConfig,
    VerifierPhase,
)
from pytest_termbench.formats.terminal_bench.folders import resolve_inside
from pytest_termbench.support.text_files import read_text
from pytest_termbench.values.errors import InputError

COMPOSE_FILE = "docker-compose.yaml"

_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE)


@dataclass(frozen=True)
class ImageSource:
    """Where a container is described: by a folder of the task, and perhaps by an image that needs no building."""

    folder: str
    image: str | None = None


@dataclass(frozen=True)
class TaskStep:
    instruction: str
    agent: AgentPhase
    verifier: VerifierPhase
    artifacts: tuple[Artifact, ...] = ()
    verifier_source: ImageSource | None = None
    """Of a separate verifier's own image, which holds `/tests`."""
    name: str = ""
    healthcheck: Healthcheck | None = None
    min_reward: float | dict[str, float] | None = None
    continues: bool = False
    """The conversation of the step before goes on."""

    def folders(self, name: str) -> list[str]:
        """Return the task's folder of this name, and then the step's own."""
        return [name, f"steps/{self.name}/{name}"] if self.name else [name]


def read_steps(task: Path, config: TaskConfig) -> tuple[TaskStep, ...]:
    if config.steps:
        return tuple(_step(task, config, table) for table in config.steps)
    source = _own_image(task, "tests", config.verifier) if config.verifier.separate else None
    instruction = _instruction(task, "instruction.md")
    return (TaskStep(instruction, config.agent, config.verifier, tuple(config.artifacts), source),)


def builds(folder: Path) -> bool:
    """Return True if the folder defines a container."""
    return any((folder / file).is_file() for file in ("Dockerfile", COMPOSE_FILE))


def required(task: Path, name: str) -> Path:
    if not (task / name).is_file():
        raise InputError.at(task / name, None, None, "is missing; a Terminal-Bench task needs it")
    return task / name


def _step(task: Path, config: TaskConfig, table: StepTable) -> TaskStep:
    own, usual = table.verifier, config.verifier
    separate = own.separate or (own.environment_mode is None and usual.separate)
    agent = {
        "timeout_sec": table.agent.timeout_sec or config.agent.timeout_sec,
        "user": table.agent.user or config.agent.user,
        **_network(table.agent, config.agent),
    }
    # Its time limit is not inherited, as in Harbor.
    verifier = {
        "user": own.user or usual.user,
        "env": usual.env | own.env,
        "collect": usual.collect + own.collect,
        "environment_mode": "separate" if separate else "shared",
        "environment": (own.environment or usual.environment) if separate else None,
        **_network(own, usual),
    }
    source = _own_image(task, f"steps/{table.name}/tests", own) or _own_image(task, "tests", usual)
    return TaskStep(
        instruction=_instruction(task, f"steps/{table.name}/instruction.md"),
        agent=table.agent.model_copy(update=agent),
        verifier=own.model_copy(update=verifier),
        artifacts=(*config.artifacts, *table.artifacts),
        verifier_source=source if separate else None,
        name=table.name,
        healthcheck=table.healthcheck,
        min_reward=table.min_reward,
        continues=table.inherit_prior_session and table is not config.steps[0],
    )


def _network(own: Networked, usual: Networked) -> dict[str, object]:
    chosen = own if own.network_mode else usual
    return {"network_mode": chosen.network_mode, "allowed_hosts": chosen.allowed_hosts}


def _own_image(task: Path, folder: str, verifier: VerifierPhase) -> ImageSource | None:
    image = verifier.environment.docker_image if verifier.environment else None
    return ImageSource(folder, image) if image or builds(task / folder) else None


def _instruction(task: Path, name: str) -> str:
    path = required(task, name)
    resolve_inside(task, name, "file")
    instruction = _CANARY.sub("", read_text(path))
    if not instruction.strip():
        raise InputError.at(path, None, None, "is empty, so the agent would have no task")
    return instruction
