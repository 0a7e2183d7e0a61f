from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from pytest_termbench.scoring.changes import NOUNS
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.comparison import Comparing
from pytest_termbench.scoring.excerpts import excerpt
from pytest_termbench.scoring.schema import FileMode, RelativePath
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Entry, Tree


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
            yield Finding(f"{self.file} points elsewhere", excerpt(self.target), excerpt(entry.target or ""))
        if self.compares:
            yield from self._content(entry, evidence.expected)

    def _content(self, entry: Entry, expected: Tree) -> Iterator[Finding]:
        if entry.data is not None:
            yield from self.compare(self.file, entry.data, expected)
        elif self.model_copy(update={"sha256": None}).compares:
            yield Finding(f"{self.file} is too large to compare", actual=f"{entry.size} bytes")
        else:
            yield from self.compare_hash(self.file, entry.sha256)
