"""Finds YAML scenarios."""

import os
from collections.abc import Sequence
from pathlib import Path

from pytest_termbench.formats.scenarios.pack import PACK_FILE, Pack, pack_folder
from pytest_termbench.formats.scenarios.task import ENDINGS, ScenarioTask


class ScenarioFormat:
    def __init__(self) -> None:
        self._packs: dict[Path, Pack] = {}

    def load(self, path: Path) -> Sequence[ScenarioTask] | None:
        path = Path(os.path.abspath(path))
        if not _is_scenario(path):
            return None
        folder = pack_folder(path)
        if folder not in self._packs:
            self._packs[folder] = Pack(folder)
        return [ScenarioTask(path, self._packs[folder])]

    def close(self) -> None:
        self._packs.clear()


def _is_scenario(path: Path) -> bool:
    name = path.name.lower()
    if not name.endswith((".yaml", ".yml")) or name == PACK_FILE or name.startswith("."):
        return False
    return not os.path.isdir(path) and (name.endswith(ENDINGS) or os.path.isfile(path.parent / PACK_FILE))
