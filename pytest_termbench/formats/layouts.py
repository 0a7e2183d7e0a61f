"""Telling a task's or a pack's folder by its files, even when one of them is lost or misspelt.

Every pytest run asks this of every folder, so it imports nothing of ours and opens a file only when a name invites it.
"""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

PACK_FILE = "pack.yaml"
TASK_FILE = "task.toml"
TASK_1_FILE = "task.yaml"
BENCH_PACK_FILE = "benchlocal.pack.json"
SCENARIO_ENDINGS = (".scenario.yaml", ".scenario.yml")

SCENARIOS = "pytest_termbench.formats.scenarios.format:ScenarioFormat"
TERMINAL_BENCH = "pytest_termbench.formats.terminal_bench.format:TerminalBenchFormat"
BENCH_PACK = "pytest_termbench.formats.bench_pack.format:BenchPackFormat"

_YAML = (".yaml", ".yml")
_HEAD_BYTES = 64 * 1024
_YAML_FILES_READ = 3
# Most folders are passed over at once, as each layout below needs a name with one of these, even after a misspelling.
_MAY_TELL = re.compile(r"(?m)ya?ml|task|pack|bench|solution|instruction|^(?:tests|steps|verification)$")

# A task is known by one of the files that are rare elsewhere, together with any other of its files.
_TASK_RARE = ("instruction.md", "solution/solve.sh", "steps/*/instruction.md", "steps/*/solution/solve.sh")
_TASK_COMMON = (
    "tests/test.sh",
    "tests/test.bat",
    "tests/dockerfile",
    "tests/test_outputs.py",
    "environment/dockerfile",
    "environment/docker-compose.yaml",
    "steps/*/tests/test.sh",
)
_TASK_1_RARE = ("tests/test_outputs.py", "solution.sh", "solution.yaml")
_TASK_1_COMMON = ("run-tests.sh",)
_TASK_1_KEYS = ("instruction", "descriptions", "parser_name", "max_agent_timeout_sec", "max_test_timeout_sec")


class Layout(NamedTuple):
    """What a folder is. A task is one whole; each other kind is a folder in which to look further."""

    kind: Literal["task", "pack", "dataset", "fixtures"]
    folder: Path
    format: str | None = None
    """The import path of the format that loads it."""
    problem: str = ""
    """Why it cannot be loaded, as a whole message."""
    yields: bool = False
    """It was told by a common file name, so another format's claim or a fixture folder comes first."""


def is_scenario(path: Path) -> bool:
    """Return True for a `*.scenario.yaml` anywhere, and for any YAML file beside a `pack.yaml`."""
    name = path.name.lower()
    if not name.endswith(_YAML) or name == PACK_FILE or name.startswith("."):
        return False
    pack_file = os.path.join(os.path.dirname(path), PACK_FILE)
    return (name.endswith(SCENARIO_ENDINGS) or os.path.isfile(pack_file)) and not os.path.isdir(path)


def recognize(folder: Path, listing: Callable[[Path], frozenset[str]]) -> Layout | None:
    """Return the layout of `folder` itself, or None for an ordinary one. `listing` gives the names in a folder."""
    names = listing(folder)
    if BENCH_PACK_FILE in names:
        return Layout("task", folder, BENCH_PACK)
    if TASK_FILE in names:
        return Layout("task", folder, TERMINAL_BENCH)
    if PACK_FILE in names and os.path.isfile(folder / PACK_FILE):
        return Layout("pack", folder)
    if not _MAY_TELL.search("\n".join(names).lower()):
        return None
    files = _Files(folder, listing)
    return _terminal_bench_1(files) or _broken_task(files) or _broken_bench_pack(files) or _broken_pack(files)


def misnamed_pack_files(names: frozenset[str]) -> list[str]:
    """Return those of `names` that may have been meant for `pack.yaml`."""
    return _resembling(names - {PACK_FILE}, PACK_FILE)


class _Files:
    """The files of one folder, looked up without regard to case."""

    def __init__(self, folder: Path, listing: Callable[[Path], frozenset[str]]) -> None:
        self.folder = folder
        self.names = listing(folder)
        self._lowered = {name.lower() for name in self.names}
        self._listing = listing

    def present(self, *patterns: str) -> list[Path]:
        """Return one path for each of the lower-case `patterns` that matches any."""
        likely = (pattern.split("/") for pattern in patterns if pattern.partition("/")[0] in self._lowered)
        return [path for parts in likely if (path := next(self._matches(self.folder, parts), None))]

    def resembling(self, wanted: str) -> list[Path]:
        return [self.folder / name for name in _resembling(self.names, wanted)]

    def shown(self, paths: list[Path]) -> str:
        return " and ".join(str(path.relative_to(self.folder)) for path in paths[:2])

    def _matches(self, folder: Path, parts: list[str]) -> Iterator[Path]:
        for name in sorted(self._listing(folder)):
            if parts[0] in ("*", name.lower()):
                yield from self._matches(folder / name, parts[1:]) if parts[1:] else [folder / name]


def _terminal_bench_1(files: _Files) -> Layout | None:
    rare = files.present(*_TASK_1_RARE)
    # Tekton, ECS and others have a task.yaml too, so its name alone says little, and nothing in a Kubernetes manifest.
    named = [path for path in files.present(TASK_1_FILE, "task.yml") if not _has_key(path, "apiVersion")]
    candidates = files.resembling(TASK_1_FILE) if rare else named
    by_content = [path for path in candidates if _has_key(path, *_TASK_1_KEYS)]
    marks = list(dict.fromkeys([*by_content, *named, *rare, *files.present(*_TASK_1_COMMON)]))
    if not by_content and not (rare and (len(marks) > 1 or "terminal-bench-canary" in _head(rare[0]))):
        return None
    if not (named or by_content) and (broken := _broken_task(files)):
        return broken
    if TASK_1_FILE in files.names:
        return Layout("task", files.folder, TERMINAL_BENCH, yields=True)
    reason = f"a task in Terminal-Bench 1's layout needs it, and the folder has one's {files.shown(marks)}"
    return _lacking("task", files, TASK_1_FILE, reason)


def _broken_task(files: _Files) -> Layout | None:
    rare = files.present(TASK_FILE, *_TASK_RARE)
    marks = [*rare, *files.present(*_TASK_COMMON)]
    if not (rare and len(marks) > 1) and not files.present(TASK_FILE):
        return None
    return _lacking(
        "task", files, TASK_FILE, f"a Terminal-Bench task needs it, and the folder has a task's {files.shown(marks)}"
    )


def _broken_bench_pack(files: _Files) -> Layout | None:
    marks = [*files.resembling(BENCH_PACK_FILE), *files.present("verification/scenario-data.json")]
    if not marks:
        return None
    return _lacking(
        "task", files, BENCH_PACK_FILE, f"a Bench Pack needs it, and the folder has one's {files.shown(marks)}"
    )


def _broken_pack(files: _Files) -> Layout | None:
    yaml = sorted(name for name in files.names if name.lower().endswith(_YAML))
    loose = [name for name in yaml if name.lower().endswith(SCENARIO_ENDINGS)]
    misspelt = [
        path
        for path in files.resembling(PACK_FILE)
        if loose or path.name.lower() in (PACK_FILE, "pack.yml") or _has_key(path, "categories", "fixtures", "library")
    ]
    if misspelt:
        return _lacking("pack", files, PACK_FILE, "a pack needs it")
    for name in [name for name in yaml if name not in loose][:_YAML_FILES_READ]:
        if _has_key(files.folder / name, "correctness") and _has_key(files.folder / name, "prompt"):
            return _lacking(
                "pack", files, PACK_FILE, f"{name} is a scenario, which needs it or a name ending in .scenario.yaml"
            )
    return None


def _lacking(kind: Literal["task", "pack"], files: _Files, name: str, reason: str) -> Layout:
    near = [path.name for path in files.resembling(name) if path.name != name]
    problem = f"{files.folder / name}: is missing; {reason}" + (f"; rename {near[0]}" if near else "")
    return Layout(kind, files.folder, problem=problem)


def _resembling(names: frozenset[str], wanted: str) -> list[str]:
    return sorted(name for name in names if _resembles(name, wanted))


def _resembles(name: str, wanted: str) -> bool:
    """Return True if `name` is `wanted` in another case, with a further ending, or with one slip of the hand."""
    name = name.lower()
    if name.startswith(wanted) or name == wanted.replace(".yaml", ".yml"):
        return True
    if abs(len(name) - len(wanted)) > 1:
        return False
    start = next((at for at, (one, other) in enumerate(zip(name, wanted, strict=False)) if one != other), len(name))
    ours, theirs = wanted[start:], name[start:]
    return theirs[1:] in (ours, ours[1:]) or theirs in (ours[1:], ours[1:2] + ours[:1] + ours[2:])


def _has_key(path: Path, *keys: str) -> bool:
    """Return True if a YAML file, sound or broken, has one of `keys` at its top level."""
    return re.search(rf"(?m)(?:^|\A\{{.*?)[\"']?(?:{'|'.join(keys)})[\"']? *:", _head(path)) is not None


def _head(path: Path) -> str:
    """Return the ASCII characters at the start of a file, which are the same in each encoding that we read."""
    try:
        if os.path.isfile(path):
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES).decode("ascii", errors="ignore").replace("\0", "")
    except OSError:
        pass
    return ""
