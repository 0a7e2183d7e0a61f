"""One scenario file as a task."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.formats.protocol import Example, Stage
from pytest_termbench.formats.scenarios import fixtures
from pytest_termbench.formats.scenarios.consistency import find_mistakes
from pytest_termbench.formats.scenarios.examples import examples
from pytest_termbench.formats.scenarios.fixtures import Entries, FixtureError
from pytest_termbench.formats.scenarios.pack import Pack
from pytest_termbench.formats.scenarios.schema import Checks, ScenarioFile
from pytest_termbench.formats.scenarios.system import SystemKeys
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.scoring.schema import PLACEHOLDER
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.validation import Located
from pytest_termbench.support.yaml_files import load_model
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.scenario import ScenarioInfo
from pytest_termbench.values.score import Score
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.trial import Trial

if TYPE_CHECKING:
    from pytest_termbench.workspace.protocol import Backend

_CONVERSING = ("after_prompt", "followups", "answers")
_DECISIVE = {"mode", "prompt", "setup", "keep_services", "self_check", "correctness", "discipline", "efficiency"}
_DECISIVE |= {"faults", *_CONVERSING, *SystemKeys.model_fields}
_MAY_USE_EXPECTED = ("prompt", "self_check", "correctness", "discipline", "reference", "examples", "services")


class ScenarioTask:
    def __init__(self, path: Path, pack: Pack) -> None:
        file, data = load_model(ScenarioFile, path)
        self._file, self._pack, self._lines = file, pack, data.lines
        self.source = path, data.line
        self.pack = pack.info
        self.rubric = Rubric(file.correctness, file.discipline, file.efficiency, oneshot=file.mode == "oneshot")
        if mistake := next(find_mistakes(file), None):
            raise InputError.at(path, mistake.line or self._lines.get(mistake.key), mistake.key, mistake.message)
        if pack.info.categories and file.category not in pack.info.categories:
            hint = suggestion(file.category, pack.info.categories)
            raise self._error("category", f"{file.category!r} is not one of the pack's categories; {hint}")
        if not (file.setup or file.after_start):
            self._refuse_expected(data)
        self.scenario = ScenarioInfo(
            pack=pack.info.name,
            id=file.id or path.stem.removesuffix(".scenario"),
            title=file.title,
            category=file.category,
            mode=file.mode,
            tags=file.tags,
            digest=self._digest(),
            expected_seconds=1.0 if file.mode == "oneshot" else 4.0 * (1 + len(file.followups)),
            faults=tuple(sorted(file.faults)),
        )
        # Only an audit needs the examples, and they are most of a scenario's objects. Every worker holds every task.
        self._file = file.model_copy(update={"examples": ()})

    def stage(self, trial: Trial, agent: Agent, backend: Backend) -> AbstractContextManager[Stage[Evidence]]:
        from pytest_termbench.formats.scenarios.stage import open_stage  # Collection needs none of this.

        fault = trial.fault
        if fault is not None and fault not in self.scenario.faults:
            hint = suggestion(fault, self.scenario.faults) if self.scenario.faults else "it has none"
            raise AttemptError(Stop.UNSUPPORTED, f"{self.scenario.id} has no fault {fault!r}; {hint}")
        try:
            files = self._files(lambda name: fixtures.read_folder(self._pack.folder(name)))
        except InputError as error:
            raise AttemptError(Stop.SETUP_FAILED, str(error)) from None
        return open_stage(self._file, self._pack, files, self._rubric(fault), trial, agent, backend)

    def grade(self, evidence: Evidence) -> Score:
        from pytest_termbench.formats.scenarios.grading import grade_conversation

        file = self._file
        planned = [file.after_prompt or Checks(), *file.followups] if file.followups else []
        return grade_conversation(planned, self._rubric(evidence.fault), evidence)

    def examples(self) -> Sequence[Example]:
        return list(examples(load_model(ScenarioFile, self.source[0])[0], self._lines.get("reference")))

    def _rubric(self, fault: str | None) -> Rubric:
        if fault is None:
            return self.rubric
        own, shared = self._file.faults[fault], self._file
        return replace(
            self.rubric, correctness=shared.correctness + own.correctness, discipline=shared.discipline + own.discipline
        )

    def _files(self, read: Callable[[str], Entries]) -> Tree:
        layers: list[Entries] = []
        try:
            for layer in self._file.files:
                if isinstance(layer, str) and self.source[0].resolve().is_relative_to(self._pack.folder(layer)):
                    raise FixtureError(f"{layer} holds this scenario, whose checks the agent must not see")
                layers.append(read(layer) if isinstance(layer, str) else fixtures.inline_entries(layer))
            return fixtures.overlay(layers)
        except FixtureError as error:
            raise self._error("files", str(error)) from None

    def _digest(self) -> str:
        pack = self._pack.file
        scripts = [self._file.setup, self._file.after_start, *(each.setup for each in self._file.followups)]
        facts = [
            self._file.model_dump(include=_DECISIVE, exclude_defaults=True),
            fixtures.fingerprint(self._files(self._pack.listing).entries),
            self._pack.library_fingerprint if any(scripts) else None,
            self._file.limits.over(pack.limits).model_dump(exclude_none=True),
            [pack.image, sorted(set(pack.packages)), pack.temperature],
            *self._file.services,  # Their order counts.
        ]
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()

    def _refuse_expected(self, data: Located) -> None:
        for key in (*_MAY_USE_EXPECTED, *_CONVERSING):
            if use := _use_of_expected(data.get(key)):
                raise self._error(key, f"{use} needs a `setup` that writes to $EXPECTED")

    def _error(self, key: str, problem: str) -> InputError:
        path, line = self.source
        return InputError.at(path, self._lines.get(key, line), key, problem)


def _use_of_expected(value: Any) -> str | None:
    if isinstance(value, str):
        return found[0] if (found := PLACEHOLDER.search(value)) else None
    if isinstance(value, dict):
        keys = [f"`{key}`" for key in ("same_as", "given") if key in value]
        return keys[0] if keys else _use_of_expected(list(value.values()))
    return next(filter(None, map(_use_of_expected, value or ())), None)
