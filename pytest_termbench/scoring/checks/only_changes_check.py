from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.changes import TOO_MANY, Change, agents_changes, summary, without_way_to
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import listing
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.schema import Level, Many, RelativePath
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import ROOT, Tree


class OnlyChanges(Check):
    """Outside these globs, the workspace is as it was."""

    kind: ClassVar[str] = "only_changes"

    only_changes: Many[RelativePath]
    litter: Level = 1
    """The level for a file or folder that was left behind. `level` is for damage."""

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if evidence.after.truncated:
            yield TOO_MANY
            return
        allowed = Globs(self.only_changes)
        found = agents_changes(evidence)
        outside = without_way_to(
            (change for change in found if not allowed.covers(change.path)),
            (change for change in found if allowed.covers(change.path)),
        )
        wanted = f"changes only to {listing(self.only_changes)}" if self.only_changes else "no change"
        if damage := [change for change in outside if not _is_litter(change, evidence.before)]:
            yield Finding("something was changed that should have been left alone", wanted, summary(damage))
        if litter := [change for change in outside if _is_litter(change, evidence.before)]:
            yield Finding("something was left behind", wanted, summary(litter), self.litter)


def _is_litter(change: Change, before: Tree) -> bool:
    if change.before is not None or change.after is None:
        return False
    # A link among the task's own files is a workaround, not a scratch file.
    return change.after.kind != "link" or (change.path.rpartition("/")[0] or ROOT) not in before.entries
