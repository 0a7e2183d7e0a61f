"""Timing whole commands, and printing what was found."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import ClassVar

# What `pip install pytest-termbench` brings, without the development tools that are installed beside it here.
_PLUGINS = {"termbench", "xdist", "xdist.looponfail", "pytest_jsonreport", "metadata", "anyio"}


@dataclass(frozen=True)
class Setting:
    folder: Path
    """Empty, and removed afterwards."""
    harbor: Path | None
    cli40: Path | None
    cli40_image: str | None


@dataclass(frozen=True)
class Row:
    HEADER: ClassVar[str] = "| Work | Ours | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|"

    work: str
    ours: str
    against: str = ""
    ratio: float | None = None
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        met = {True: "yes", False: "NO", None: ""}[self.met]
        return f"| {self.work} | {self.ours} | {self.against} | {ratio} | {self.target} | {met} |"


def pytest_command(*args: object) -> list[str]:
    others = entry_points(group="pytest11").names - _PLUGINS
    return [sys.executable, "-m", "pytest", *(f"-pno:{name}" for name in others), "-q", *map(str, args)]


def environment() -> dict[str, str]:
    """No provider's variables, and Python's bytecode cache on, as it is for users."""
    dropped = ("OPENAI_", "ANTHROPIC_", "PYTHONDONTWRITEBYTECODE", "GITHUB_STEP_SUMMARY")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | {"TESTCONTAINERS_RYUK_DISABLED": "true"}


def timed(
    command: list[str], folder: Path, *, env: Mapping[str, str] | None = None, codes: tuple[int, ...] = (0,)
) -> float:
    """Seconds from start to exit. A command that fails has measured nothing."""
    started = time.perf_counter()
    result = subprocess.run(command, cwd=folder, env=environment() | dict(env or {}), capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if result.returncode not in codes:
        sys.exit(f"{' '.join(command)} exited {result.returncode}:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return seconds
