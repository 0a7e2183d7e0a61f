from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.changes import TOO_MANY, by_products
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.entries import compare_entries
from pytest_termbench.scoring.globs import Globs, parents
from pytest_termbench.scoring.placeholders import expected_folder
from pytest_termbench.scoring.schema import Many, RelativePath
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import ROOT, Entry, Tree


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
