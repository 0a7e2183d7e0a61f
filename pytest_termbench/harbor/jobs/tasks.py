"""Recognising the task of a Harbor trial, so that an imported result pairs up with ours."""

import hashlib
import warnings
from pathlib import Path

from pytest_termbench.formats.layouts import TASK_FILE
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.values.errors import InputError, InputWarning
from pytest_termbench.values.scenario import ScenarioInfo


def recognise(folder: Path, checksum: str) -> ScenarioInfo | None:
    """Describe the task in `folder`, if it is still the one that Harbor ran."""
    try:
        if not (folder / TASK_FILE).is_file() or _checksum(folder) != checksum:
            return None
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            return Definition.read(folder).scenario()
    except (InputError, OSError):
        return None


def _checksum(folder: Path) -> str | None:
    """Hash names and contents by the Dirhash standard. A folder with no files has no hash."""
    entries = []
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb") as file:
                entries.append(f"data:{hashlib.file_digest(file, 'sha256').hexdigest()}\0name:{path.name}")
        elif path.is_dir() and (inner := _checksum(path)):
            entries.append(f"dirhash:{inner}\0name:{path.name}")
    return (
        hashlib.sha256("\0\0".join(sorted(entries)).encode(errors="surrogateescape")).hexdigest() if entries else None
    )
