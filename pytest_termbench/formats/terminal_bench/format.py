"""Loading Terminal-Bench tasks."""

import os
from collections.abc import Sequence
from pathlib import Path

from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.task import TerminalBenchTask
from pytest_termbench.formats.terminal_bench.version_1.definition import Version1Definition


class TerminalBenchFormat:
    """A folder with a `task.toml` or a `task.yaml` is a task, and the folder above it is its dataset."""

    def load(self, path: Path) -> Sequence[TerminalBenchTask] | None:
        for kind in (Definition, Version1Definition):
            if os.path.lexists(path / kind.file):
                return [TerminalBenchTask(kind.read(path))]
        return None

    def close(self) -> None:
        pass
