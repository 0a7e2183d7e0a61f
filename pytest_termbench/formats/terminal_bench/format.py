"""Finding Terminal-Bench tasks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_termbench.values.errors import InputError

if TYPE_CHECKING:
    from pytest_termbench.formats.terminal_bench.task import TerminalBenchTask


class TerminalBenchFormat:
    """A folder with a `task.toml` is a task, and the folder above it is its dataset."""

    def load(self, path: Path) -> Sequence[TerminalBenchTask] | None:
        if not is_task_folder(path):
            return None
        from pytest_termbench.formats.terminal_bench.definition import Definition
        from pytest_termbench.formats.terminal_bench.task import TerminalBenchTask

        if not (path / "task.toml").exists():
            raise InputError.at(path / "task.toml", None, None, "is missing; a Terminal-Bench task needs it")
        return [TerminalBenchTask(Definition.read(path))]

    def close(self) -> None:
        pass


def is_task_folder(path: Path) -> bool:
    """A task that has lost its `task.toml` is still known by its other files, so that it is not dropped."""
    if (path / "task.toml").exists():
        return True
    return (path / "instruction.md").is_file() and (path / "tests/test.sh").is_file()
