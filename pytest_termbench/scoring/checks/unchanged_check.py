from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.changes import TOO_MANY, agents_changes, require_matches, summary
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import listing
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.schema import RelativePath, Some
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Tree


class Unchanged(Check):
    """Nothing that matches these globs was changed, deleted or added."""

    kind: ClassVar[str] = "unchanged"

    unchanged: Some[RelativePath]
    modes: bool = True
    """False allows chmod."""

    def verify(self, before: Tree, expected: Tree) -> None:
        require_matches(self.kind, self.unchanged, before)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if evidence.after.truncated:
            yield TOO_MANY
            return
        guarded = Globs(self.unchanged)
        found = [change for change in agents_changes(evidence) if guarded.covers(change.path)]
        if found := [change for change in found if self.modes or not change.only_mode]:
            yield Finding(f"{listing(self.unchanged)} must not change", actual=summary(found))
