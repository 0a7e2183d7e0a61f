"""A workspace's changes as text for people."""

import difflib
from collections.abc import Iterator
from itertools import islice

from pytest_termbench.scoring.changes import BY_PRODUCTS, FileChange, changes
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.values.base import encodable
from pytest_termbench.values.tree import Entry, Tree

MAX_CHARACTERS = 32_000
MAX_FILE_LINES = 80
MAX_LINE = 300
MAX_COMPARED_LINES = 2000
"""difflib's time grows faster than the square of this."""


def describe_changes(before: Tree, after: Tree) -> str:
    """Return a unified diff of bounded length, with one line for each change that is not to text."""
    free = Globs(BY_PRODUCTS)
    found = [change for change in changes(before, after) if not free.covers(change.path)]
    lines = []
    if before.truncated or after.truncated:
        lines.append("# the workspace holds too many entries; this list is not complete")
        found = [change for change in found if change.after is not None]
    size = 0
    for index, change in enumerate(found):
        if size > MAX_CHARACTERS:
            lines.append(f"# and {len(found) - index} more changes")
            break
        part = [line if len(line) <= MAX_LINE else line[:MAX_LINE] + "..." for line in _describe(change)]
        lines += part
        size += sum(len(line) + 1 for line in part)
    return str(encodable("".join(f"{line}\n" for line in lines)))


def text_lines(entry: Entry | None) -> list[str] | None:
    """Return a text file's lines with their ends; none for a missing one; None for anything else."""
    if entry is None:
        return []
    if entry.data is None or b"\0" in entry.data:
        return None
    return [line.decode(errors="backslashreplace") for line in entry.data.splitlines(keepends=True)]


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """Count the lines that are the same at the start, and then at the end."""
    most = min(len(old), len(new))
    head = next((index for index in range(most) if old[index] != new[index]), most)
    tail = next((index for index in range(most - head) if old[-1 - index] != new[-1 - index]), most - head)
    return head, tail


def _describe(change: FileChange) -> Iterator[str]:
    old, new = text_lines(change.before), text_lines(change.after)
    path = change.path if change.path.isprintable() else repr(change.path)
    if old is None or new is None or old == new:
        target = change.after.target if change.after else None
        yield f"# {FileChange(path, change.before, change.after)}" + (f" -> {target!r}" if target else "")
        return
    if change.before and change.after and change.before.mode != change.after.mode:
        yield f"# {path} (mode {change.before.mode:03o} to {change.after.mode:03o})"
    yield f"--- a/{path}" if change.before else "--- /dev/null"
    yield f"+++ b/{path}" if change.after else "+++ /dev/null"
    hunks = list(islice(_hunks(old, new), MAX_FILE_LINES + 1))
    yield from hunks[:MAX_FILE_LINES]
    if len(hunks) > MAX_FILE_LINES:
        yield "# the rest of this file's diff is left out"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    head, tail = common_ends(old, new)
    start, end = max(head - 3, 0), max(tail - 3, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    cut = max(len(old), len(new)) > MAX_COMPARED_LINES
    old, new = old[:MAX_COMPARED_LINES], new[:MAX_COMPARED_LINES]
    whole = [("replace", 0, len(old), 0, len(new))]  # Most changes are files that came or went.
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes() if old and new else [whole]:
        first, last = group[0], group[-1]
        yield f"@@ -{_range(start + first[1], last[2] - first[1])} +{_range(start + first[3], last[4] - first[3])} @@"
        for action, old_from, old_to, new_from, new_to in group:
            yield from _marked(" " if action == "equal" else "-", old[old_from:old_to])
            if action != "equal":
                yield from _marked("+", new[new_from:new_to])
    if cut:
        yield f"# only {MAX_COMPARED_LINES} lines were compared"


def _range(start: int, length: int) -> str:
    return f"{start + 1 if length else start},{length}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.removesuffix("\n")
        if not line.endswith(("\n", "\r")):
            yield "\\ No newline at end of file"
