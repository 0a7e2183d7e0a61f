"""Writing a run's files, so that a reader never meets half of one and a disk fault names its remedy."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_termbench.values.errors import TermbenchError

MANIFEST = "run.json"
RESULTS = "results.jsonl"
SUMMARY = "summary.json"
MARKDOWN = "summary.md"
PAGE = "report.html"


@contextmanager
def disk_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Finished results are kept: free some space, then continue with --bench-resume"
        else:
            remedy = "Make that place a writable folder, or choose another with --bench-dir"
        raise TermbenchError(f"cannot write {path}: {error.strerror or error}. {remedy}.") from error


def write_whole(path: Path, parts: Iterable[str], *, durable: bool = False) -> None:
    """Replace `path` in one step, or leave it as it was. A `durable` file also outlasts a power cut."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with disk_faults(path):
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines(parts)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
