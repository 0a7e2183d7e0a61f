from collections.abc import Iterator
from typing import ClassVar, Literal

from pytest_termbench.scoring.changes import TOO_MANY
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import listing
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.schema import RelativePath, Some
from pytest_termbench.values.evidence import Evidence


class Absent(Check):
    """Nothing matches these globs."""

    kind: ClassVar[str] = "absent"

    absent: Some[RelativePath]
    type: Literal["file", "dir", "link"] | None = None
    """Only entries of this type."""

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        after = evidence.after
        if found := [
            path for path in Globs(self.absent).select(after) if self.type in (None, after.entries[path].kind)
        ]:
            yield Finding(f"{listing(found)} should not exist")
        elif after.truncated:
            yield TOO_MANY
