"""Checks on the files and folders that an agent leaves."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from pytest_termbench.scoring.changes import NOUNS, TOO_MANY, by_products
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.comparison import Comparing
from pytest_termbench.scoring.entries import compare_entries
from pytest_termbench.scoring.globs import Globs, parents
from pytest_termbench.scoring.placeholders import expected_folder
from pytest_termbench.scoring.schema import FileMode, Many, RelativePath, Some
from pytest_termbench.support.text import listing, quoted
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import ROOT, Entry, Tree


class File(Check, Comparing):
    """A path has this type, mode and content. A link is never followed."""

    kind: ClassVar[str] = "file"

    file: RelativePath
    type: Literal["file", "dir", "link"] = "file"
    mode: FileMode | None = None
    target: str | None = None
    """Where a link points, as written."""

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        if self.compares and self.type != "file":
            raise ValueError(f"{NOUNS[self.type]} has no content to compare")
        if self.target is not None and self.type != "link":
            raise ValueError("`target` needs `type: link`")
        return self

    def outputs(self) -> Iterable[str]:
        return [self.file] if self.type == "file" else []

    def verify(self, before: Tree, expected: Tree) -> None:
        self.wholes(expected)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        entry = evidence.after.entries.get(self.file)
        if entry is None:
            crowded = ", or is lost among too many entries" if evidence.after.truncated else ""
            yield Finding(f"{self.file} does not exist{crowded}")
            return
        if entry.kind != self.type:
            yield Finding(f"{self.file} has the wrong type", NOUNS[self.type], NOUNS[entry.kind])
            return
        if self.mode is not None and entry.mode != self.mode:
            yield Finding(f"{self.file} has the wrong mode", f"{self.mode:03o}", f"{entry.mode:03o}")
        if self.target is not None and entry.target != self.target:
            yield Finding(f"{self.file} points elsewhere", quoted(self.target), quoted(entry.target or ""))
        if self.compares:
            yield from self._content(entry, evidence.expected)

    def _content(self, entry: Entry, expected: Tree) -> Iterator[Finding]:
        if entry.data is not None:
            yield from self.compare(self.file, entry.data, expected)
        elif self.model_copy(update={"sha256": None}).compares:
            yield Finding(f"{self.file} is too large to compare", actual=f"{entry.size} bytes")
        else:
            yield from self.compare_hash(self.file, entry.sha256)


class Absent(Check):
    """Nothing matches these globs."""

    kind: ClassVar[str] = "absent"

    absent: Some[RelativePath]
    type: Literal["file", "dir", "link"] | None = None
    """Only entries of this type."""

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        after = evidence.after
        matches = Globs(self.absent).select(after)
        if found := [path for path in matches if self.type in (None, after.entries[path].kind)]:
            yield Finding(f"{listing(found)} should not exist")
        elif after.truncated:
            yield TOO_MANY


class SameTree(Check):
    """A folder has the names, types and contents of one in $EXPECTED."""

    kind: ClassVar[str] = "tree"

    tree: RelativePath
    same_as: RelativePath
    """A folder in $EXPECTED."""
    modes: bool = False
    """Compare permission bits too."""
    mtimes: bool = False
    """Compare files' times too, to the second."""
    folders: bool = False
    """Compare empty folders too."""
    allow_extra: bool = False
    """Further entries are no miss."""
    exclude: Many[RelativePath] = ()
    """Globs, relative to the folder, that are not compared."""

    def verify(self, before: Tree, expected: Tree) -> None:
        expected_folder(expected, self.same_as)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        root = evidence.after.entries.get(self.tree)
        if evidence.after.truncated:
            yield TOO_MANY
        elif root is None or root.kind != "dir":
            yield Finding(f"{self.tree} {'is not a folder' if root else 'does not exist'}")
        else:
            wanted = self._compared(expected_folder(evidence.expected, self.same_as), evidence)
            found = self._compared(evidence.after.under(self.tree), evidence)
            if self.allow_extra:
                found = {path: entry for path, entry in found.items() if path in wanted}
            subject = "the workspace" if self.tree == ROOT else self.tree
            yield from compare_entries(subject, wanted, found, modes=self.modes, mtimes=self.mtimes)

    def _compared(self, tree: Tree, evidence: Evidence) -> dict[str, Entry]:
        excluded, free = Globs(self.exclude), by_products(evidence)
        prefix = "" if self.tree == ROOT else f"{self.tree}/"
        entries = {
            path: entry
            for path, entry in tree.entries.items()
            if path != ROOT and not excluded.covers(path) and not free.covers(prefix + path)
        }
        if self.folders:
            return entries
        files = {path for path, entry in entries.items() if entry.kind != "dir"}
        holding = {parent for path in files for parent in parents(path)} if self.modes else set()
        return {path: entry for path, entry in entries.items() if path in files or path in holding}
