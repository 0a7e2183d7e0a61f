"""A task's folders as trees."""

import hashlib
import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pytest_termbench.support.text_files import decode_text, read_text
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.tree import ROOT, Entry, Tree

OPEN_FOLDER = Entry("dir", 0o777)

_IGNORE_FILE = ".harborignore"
_MAX_SCRIPT = 1024 * 1024


def read_folder(task: Path, name: str) -> Tree:
    """Read the task's folder `name`. Its scripts are made runnable; every other byte stays as it is."""
    entries = {ROOT: Entry("dir", 0o755)}
    for relative, path in _walk(task, name):
        with _reading(path):
            entries[relative] = _entry(path)
    return Tree(entries)


def read_script(task: Path, name: str) -> Entry:
    """Read one file of the task, as a script that can be run."""
    path = resolve_inside(task, name, "file")
    with _reading(path):
        return replace(_entry(path), mode=0o755)


def resolve_inside(task: Path, name: str, noun: str) -> Path:
    """Return the real path of a task's file or folder, and refuse one that is not inside the task."""
    path = Path(os.path.realpath(task / name))
    if not path.is_relative_to(task.resolve()):
        raise InputError.at(task / name, None, None, f"is a link that leads out of the task; copy the {noun} in")
    return path


def fingerprint(task: Path, name: str, leave_out: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield each file's path and hash, with no large file held in memory."""
    for relative, path in _walk(task, name, leave_out):
        with _reading(path):
            if path.is_file() and path.stat().st_size > _MAX_SCRIPT:
                with path.open("rb") as file:
                    yield relative, hashlib.file_digest(file, "sha256").hexdigest()
            elif (entry := _entry(path)).kind != "dir":
                yield relative, entry.sha256 or entry.target or ""


def text_of(entry: Entry | None) -> str:
    """Return a text file's content, and nothing for anything else."""
    if entry is None or not entry.data or b"\0" in entry.data[:1024]:
        return ""
    return entry.data[:_MAX_SCRIPT].decode(errors="replace")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError.at(path, None, None, f"cannot be read: {error.strerror}") from error


def _walk(task: Path, name: str, leave_out: Container[str] = ()) -> Iterator[tuple[str, Path]]:
    """Yield all that is in a folder. A link that leads out of the task stays a link, so that no host file is read."""
    inside = task.resolve()
    ignored = _ignore_rules(task, name) if name.rpartition("/")[2] in ("tests", "solution") else lambda _: False

    def visit(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        with _reading(folder):
            children = sorted(folder.iterdir())
        for child in children:
            real = Path(os.path.realpath(child)) if child.is_symlink() else child
            path = real if real.is_relative_to(inside) and real.exists() and real not in above else child
            is_folder = path.is_dir() and not path.is_symlink()
            relative = prefix + child.name
            if child.name == "__pycache__" or relative in leave_out or ignored(f"{name}/{relative}{'/' * is_folder}"):
                continue
            yield relative, path
            if is_folder:
                yield from visit(path, f"{relative}/", (*above, path))

    top = resolve_inside(task, name, "folder")
    if top.is_dir():
        yield from visit(top, "", (inside, top))


def _entry(path: Path) -> Entry:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return Entry("link", 0o777, target=os.readlink(path))
    if stat.S_ISDIR(mode):
        return Entry("dir", 0o755)
    if not stat.S_ISREG(mode):
        raise InputError.at(path, None, None, "is not a regular file")
    data = path.read_bytes()
    if len(data) <= _MAX_SCRIPT and (script := _as_script(path, data)) is not None:
        return Entry.file(script, 0o755)
    return Entry.file(data, 0o755 if mode & 0o100 or path.suffix == ".sh" else 0o644)


def _as_script(path: Path, data: bytes) -> str | None:
    """Return a script, cleaned of what an editor on Windows did to it.

    A carriage return inside a clean script is data.
    """
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        return None
    if path.suffix != ".sh" and not text.startswith("#!"):
        return None
    first_line = data.partition(b"\n")[0]
    damaged = b"\r" in first_line or b"\0" in first_line or first_line.startswith((b"\xef\xbb\xbf", b"\xff", b"\xfe"))
    return text if damaged else None


def _ignore_rules(task: Path, folder: str) -> Callable[[str], bool]:
    """Return a test for `.harborignore` in the task and in `folder`, of which the last match stands."""
    files = [(prefix, task / prefix / _IGNORE_FILE) for prefix in ("", f"{folder}/")]
    files = [(prefix, path) for prefix, path in files if path.is_file()]
    if not files:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    rules = []
    for prefix, path in files:
        try:
            rules.append((prefix, GitIgnoreSpec.from_lines(read_text(path).split("\n"))))
        except ValueError as error:
            raise InputError.at(path, None, None, str(error)) from None

    def ignored(name: str) -> bool:
        verdicts = [spec.check_file(name.removeprefix(at)).include for at, spec in rules if name.startswith(at)]
        return name.endswith(_IGNORE_FILE) or next((each for each in reversed(verdicts) if each is not None), False)

    return ignored
