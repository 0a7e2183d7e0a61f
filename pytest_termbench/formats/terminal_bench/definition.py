"""A task folder, read and checked."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pytest_termbench.formats.layouts import TASK_FILE
from pytest_termbench.formats.terminal_bench.config import TaskConfig
from pytest_termbench.formats.terminal_bench.config_file import read_config, warn_of_ignored_keys
from pytest_termbench.formats.terminal_bench.folders import fingerprint, read_folder
from pytest_termbench.formats.terminal_bench.steps import (
    COMPOSE_FILE,
    ImageSource,
    TaskStep,
    builds,
    read_steps,
    required,
)
from pytest_termbench.formats.terminal_bench.verifier import Verifier
from pytest_termbench.support.places import datasets_folder
from pytest_termbench.support.text_files import naming_pasted_text, read_text
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.tree import Tree

_UNLIMITED_LENGTH = 3600.0
_LEADS_UP = re.compile(r"(?m)^[^#\n]*(?<![\w.])\.\.(?![\w.])")


@dataclass(frozen=True)
class Definition:
    """A task in Harbor's layout. A subclass reads Terminal-Bench 1's."""

    folder: Path
    config: TaskConfig
    steps: tuple[TaskStep, ...]

    dialect: ClassVar[Literal["harbor", "terminal-bench-1"]] = "harbor"
    file: ClassVar[str] = TASK_FILE
    log_folders: ClassVar[tuple[str, ...]] = ("/logs", "/logs/agent", "/logs/artifacts", "/logs/verifier")

    @classmethod
    def read(cls, folder: Path) -> Definition:
        folder = Path(os.path.abspath(folder))
        with naming_pasted_text(folder / TASK_FILE):
            config = read_config(folder / TASK_FILE)
        definition = cls(folder, config, read_steps(folder, config))
        for step in definition.steps:
            scripts = [f"{tests}/test.sh" for tests in step.folders("tests")]
            if config.environment.os == "linux" and not step.verifier_source and not (folder / scripts[0]).is_file():
                required(folder, scripts[-1])
        if not config.environment.docker_image and not builds(folder / "environment"):
            problem = "is not set, and there is no environment/Dockerfile; the task needs one of them"
            raise InputError.at(folder / TASK_FILE, None, "environment.docker_image", problem)
        definition._check_services()
        warn_of_ignored_keys(folder / TASK_FILE, config)
        return definition

    @property
    def source(self) -> ImageSource:
        """Return where the agent's container is described."""
        return ImageSource("environment", self.config.environment.docker_image)

    def compose_file(self, source: ImageSource) -> Path | None:
        path = self.folder / source.folder / COMPOSE_FILE
        return path if path.is_file() else None

    def tests(self, step: TaskStep) -> Tree:
        """Return the task's tests, with the step's laid over them."""
        trees = [read_folder(self.folder, name) for name in step.folders("tests")]
        return Tree({name: entry for tree in trees for name, entry in tree.entries.items()})

    def verifier(self, timeout: float, user: str | None, env: Mapping[str, str]) -> Verifier:
        return Verifier(timeout, user, env)

    def has_solution(self, step: TaskStep) -> bool:
        return (self.folder / self._solution_folder(step) / "solve.sh").is_file()

    def solution(self, step: TaskStep) -> Tree:
        """Return the folder that holds the step's `solve.sh`."""
        return read_folder(self.folder, self._solution_folder(step))

    def pack(self) -> PackInfo:
        above = self.folder.parent
        # Above a task at the root of a fetched repository there is only a hash.
        return PackInfo(
            name=self.folder.name if above.parent == datasets_folder() else above.name or "tasks", total="flat"
        )

    def scenario(self) -> ScenarioInfo:
        config = self.config
        labels = [*_words(config.metadata.get("difficulty")), *_words(config.metadata.get("tags"))]
        category = next(iter(_words(config.metadata.get("category"))), "uncategorized")
        parts = json.dumps(list(self._deciding_parts()), sort_keys=True, default=str)
        return ScenarioInfo(
            pack=self.pack().name,
            id=self.folder.name,
            title=config.task.name if config.task else "",
            category=category,
            mode="multiround",
            tags=tuple(dict.fromkeys(labels + (config.task.keywords if config.task else []))),
            digest=hashlib.sha256(parts.encode()).hexdigest(),
            expected_seconds=sum(step.agent.timeout_sec or _UNLIMITED_LENGTH for step in self.steps),
        )

    def _deciding_parts(self) -> Iterator[object]:
        """Yield all that decides a score."""
        yield from (step.instruction for step in self.steps)
        keys = {"agent", "verifier", "environment", "artifacts", "steps"}
        yield self.config.model_dump(include=keys, exclude_defaults=True)
        folders = ["environment", "tests"]
        if self.config.steps:
            yield self.config.multi_step_reward_strategy or "mean"
            folders += [step.folders(name)[-1] for step in self.steps for name in ("tests", "workdir")]
        yield from (list(fingerprint(self.folder, name)) for name in folders)
        compose = self.compose_file(self.source)
        if compose and _LEADS_UP.search(read_text(compose)):
            others = {"environment", "tests", "steps", "solution", "instruction.md", "README.md", ".git", TASK_FILE}
            yield list(fingerprint(self.folder, ".", leave_out=others))

    def _solution_folder(self, step: TaskStep) -> str:
        own = step.folders("solution")[-1]
        return own if (self.folder / own).is_dir() else "solution"

    def _check_services(self) -> None:
        named = {artifact.service for step in self.steps for artifact in step.artifacts}
        named |= {hook.service for step in self.steps for hook in step.verifier.collect}
        sidecars = sorted(name for name in named if name and name != "main")
        if sidecars and not self.compose_file(self.source):
            problem = f"names the service {sidecars[0]!r}, but there is no environment/{COMPOSE_FILE}"
            raise InputError.at(self.folder / TASK_FILE, None, None, problem)


def _words(value: object) -> list[str]:
    """Return a label's words. Metadata is free-form, so it may be one word or a list of them."""
    values = value if isinstance(value, list) else [value]
    return [word for each in values if isinstance(each, str | int | float) and (word := str(each).strip())]
