import difflib
from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from pytest_termbench.scoring.changes import TOO_MANY, Change, agents_changes, require_matches, summary
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.diff import MAX_COMPARED_LINES, common_ends, text_lines
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.schema import Level, RelativePath, Some
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Tree


class EditSize(Check):
    """Few lines differ in the files that match. Blank lines and indentation do not count."""

    kind: ClassVar[str] = "edit_size"

    edit_size: Some[RelativePath]
    max_lines: int = Field(ge=0)
    """A replaced line counts once."""
    level: Level = 1
    """A fix that is wider than needed is a slip."""

    def verify(self, before: Tree, expected: Tree) -> None:
        require_matches(self.kind, self.edit_size, before)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if evidence.after.truncated:
            yield TOO_MANY
            return
        watched = Globs(self.edit_size)
        edits = [change for change in agents_changes(evidence) if watched.covers(change.path) and _is_edit(change)]
        sizes = [_changed_lines(change) for change in edits]
        if None in sizes:
            yield Finding("a file that is not text, or is too large to compare, was changed", actual=summary(edits))
        elif (total := sum(filter(None, sizes))) > self.max_lines:
            yield Finding(
                "the fix is wider than needed", f"up to {self.max_lines} lines", f"{total} in {summary(edits)}"
            )


def _is_edit(change: Change) -> bool:
    return not change.only_mode and any(entry and entry.kind == "file" for entry in (change.before, change.after))


def _changed_lines(change: Change) -> int | None:
    old, new = text_lines(change.before), text_lines(change.after)
    if old is None or new is None:
        return None
    old, new = ([line.strip() for line in lines if line.strip()] for lines in (old, new))
    head, tail = common_ends(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    # Its guess at junk lines costs accuracy, and is what keeps it quick on long files.
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=max(len(old), len(new)) > MAX_COMPARED_LINES // 4)
    return sum(max(i2 - i1, j2 - j1) for action, i1, i2, j1, j2 in matcher.get_opcodes() if action != "equal")
