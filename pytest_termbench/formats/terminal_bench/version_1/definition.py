"""A Terminal-Bench 1 folder, read as a task with one step."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import yaml
from pydantic import ValidationError, field_validator, model_validator

from pytest_termbench.formats.layouts import TASK_1_FILE
from pytest_termbench.formats.terminal_bench.config import (
    AgentPhase,
    Environment,
    Positive,
    Table,
    TaskConfig,
    VerifierPhase,
)
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.folders import fingerprint, read_folder, read_script
from pytest_termbench.formats.terminal_bench.steps import ImageSource, TaskStep, builds, required
from pytest_termbench.formats.terminal_bench.verifier import TESTS, Verifier
from pytest_termbench.formats.terminal_bench.version_1.keystrokes import typing_script
from pytest_termbench.formats.terminal_bench.version_1.results import PARSERS
from pytest_termbench.formats.terminal_bench.version_1.verifier import Version1Verifier, as_in_a_terminal
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text_files import naming_pasted_text, read_text
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.tree import ROOT, Entry, Tree

_SOLUTIONS = ("solution.sh", "solution.yaml")
# The layout sets no limit on a build.
_BUILD_SECONDS = 3600


class TaskFile(Table):
    """The keys of `task.yaml` that decide anything. Forks add their own, so others are passed over."""

    instruction: str
    parser_name: str = "pytest"
    max_agent_timeout_sec: Positive = 360
    max_test_timeout_sec: Positive = 60
    run_tests_in_same_shell: bool = False

    @model_validator(mode="before")
    @classmethod
    def _read_descriptions(cls, data: Any) -> Any:
        """Take the instruction of an early task from its `base` description."""
        if not isinstance(data, dict) or not isinstance(listed := data.get("descriptions"), list):
            return data
        texts = [each.get("description") for each in listed if isinstance(each, dict) and each.get("key") == "base"]
        return {"instruction": texts[0], **data} if texts else data

    @field_validator("instruction")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("is empty, so the agent would have no task")
        return text

    @field_validator("parser_name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in PARSERS:
            raise ValueError(f"unknown parser {name!r}; {suggestion(name, PARSERS)}")
        return name


@dataclass(frozen=True)
class Version1Definition(Definition):
    task: TaskFile

    dialect: ClassVar[Literal["harbor", "terminal-bench-1"]] = "terminal-bench-1"
    file: ClassVar[str] = TASK_1_FILE
    log_folders: ClassVar[tuple[str, ...]] = ("/logs", "/agent-logs")

    @classmethod
    def read(cls, folder: Path) -> Version1Definition:
        folder = Path(os.path.abspath(folder))
        with naming_pasted_text(folder / TASK_1_FILE):
            task = _read_task(folder / TASK_1_FILE)
        required(folder, Version1Verifier.script)
        if not builds(folder):
            required(folder, "Dockerfile")
        config = TaskConfig(
            metadata=task.model_extra or {},
            agent=AgentPhase(timeout_sec=task.max_agent_timeout_sec),
            verifier=VerifierPhase(
                timeout_sec=task.max_test_timeout_sec, user=None if task.run_tests_in_same_shell else "root"
            ),
            environment=Environment(build_timeout_sec=_BUILD_SECONDS, env={"TEST_DIR": TESTS}),
        )
        return cls(folder, config, (TaskStep(task.instruction, config.agent, config.verifier),), task)

    @property
    def source(self) -> ImageSource:
        return ImageSource(".")

    def tests(self, step: TaskStep) -> Tree:
        script = Version1Verifier.script
        return Tree({script: read_script(self.folder, script), **read_folder(self.folder, "tests").entries})

    def verifier(self, timeout: float, user: str | None, env: Mapping[str, str]) -> Verifier:
        return Version1Verifier(timeout, user, env, self.task.parser_name, self.task.run_tests_in_same_shell)

    def has_solution(self, step: TaskStep) -> bool:
        return any((self.folder / name).is_file() for name in _SOLUTIONS)

    def solution(self, step: TaskStep) -> Tree:
        script, keys = (self.folder / name for name in _SOLUTIONS)
        if script.is_file():
            own = read_script(self.folder, script.name)
        else:
            own = Entry.file(typing_script(keys, _read_yaml(keys)), 0o755)
        start = Entry.file(f"#!/bin/bash\n{as_in_a_terminal('bash /solution/solution.sh')}\n", 0o755)
        return Tree({ROOT: Entry("dir", 0o755), "solve.sh": start, "solution.sh": own})

    def _deciding_parts(self) -> Iterator[object]:
        yield self.task.model_dump(include=set(TaskFile.model_fields))
        yield list(fingerprint(self.folder, ".", leave_out={TASK_1_FILE, *_SOLUTIONS, "README.md", ".git"}))


def _read_task(path: Path) -> TaskFile:
    data = _read_yaml(path)
    try:
        return TaskFile.model_validate(data)
    except ValidationError as error:
        faults = []
        for problem in problems(error, data):
            found = re.match(rf"(?s)(.*?)^{re.escape(problem.key)} *:", read_text(path), re.MULTILINE)
            line = found[1].count("\n") + 1 if found and problem.key else None
            faults.append(str(InputError.at(path, line, problem.key, problem.message)))
        raise InputError("\n".join(faults)) from None


def _read_yaml(path: Path) -> Any:
    """Read with PyYAML's own rules, as Terminal-Bench does. Those for our scenarios are stricter."""
    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"is not valid YAML: {getattr(error, 'problem', None) or error}"
        raise InputError.at(path, mark.line + 1 if mark else None, None, problem) from None
