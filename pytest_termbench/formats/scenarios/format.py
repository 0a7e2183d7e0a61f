"""Finds YAML scenarios."""

import os
from collections.abc import Sequence
from pathlib import Path

from pytest_termbench.formats.layouts import is_scenario
from pytest_termbench.formats.scenarios.pack import Pack, pack_folder
from pytest_termbench.formats.scenarios.task import ScenarioTask


class ScenarioFormat:
    def __init__(self) -> None:
        self._packs: dict[Path, Pack] = {}
        """By their own folders, and by those of their scenarios."""

    def load(self, path: Path) -> Sequence[ScenarioTask] | None:
        if not path.is_absolute() or ".." in path.parts:
            path = Path(os.path.abspath(path))
        if not is_scenario(path):
            return None
        return [ScenarioTask(path, self._pack_of(path))]

    def close(self) -> None:
        self._packs.clear()

    def _pack_of(self, scenario: Path) -> Pack:
        if (pack := self._packs.get(scenario.parent)) is None:
            folder = pack_folder(scenario)
            pack = self._packs[folder] = self._packs[scenario.parent] = self._packs.get(folder) or Pack(folder)
        return pack
