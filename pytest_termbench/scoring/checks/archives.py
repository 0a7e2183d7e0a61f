"""The check on a tar or zip file that an agent made."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pytest_termbench.scoring import archives
from pytest_termbench.scoring.archives import ArchiveFormat, Member, UnreadableArchiveError
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.entries import compare_entries, compare_names
from pytest_termbench.scoring.placeholders import expected_bytes, expected_entry
from pytest_termbench.scoring.schema import Many, RelativePath
from pytest_termbench.support.text import as_bytes, listing
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Entry, Tree


def _time(value: Any) -> Any:
    if value != "uniform" and not str(value).isdecimal():
        raise ValueError("must be seconds since 1970, or `uniform`")
    return value


class Archive(Check):
    """A tar or zip file has these members. It is read in memory, and never unpacked."""

    kind: ClassVar[str] = "archive"

    archive: RelativePath
    format: ArchiveFormat | None = None
    """By default the file's name says which."""
    same_as: RelativePath | None = None
    """A folder or an archive in $EXPECTED with the same names and contents."""
    members: Many[RelativePath] | None = None
    """The names of all members that are not folders."""
    optional_root: RelativePath | None = None
    """A top folder that names may have or lack."""
    order: Literal["any", "sorted", "same"] = "any"
    modes: bool = False
    """Compare permission bits with `same_as`."""
    mtime: Annotated[int | Literal["uniform"], BeforeValidator(_time)] | None = None
    """Every member's time, in seconds since 1970."""
    owner: Annotated[str, Field(pattern=r"^\d+:\d+$")] | None = None
    """Every member's numeric UID:GID."""

    @model_validator(mode="after")
    def _has_a_standard(self) -> Self:
        if self.order == "same" and self.same_as is None and self.members is None:
            raise ValueError("`order: same` needs `members` or `same_as`")
        if self.modes and self.same_as is None:
            raise ValueError("`modes` needs `same_as`")
        return self

    def outputs(self) -> Iterable[str]:
        return [self.archive]

    def verify(self, before: Tree, expected: Tree) -> None:
        if self.same_as is not None:
            self._expected(expected, self.same_as)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        entry = evidence.after.entries.get(self.archive)
        if entry is None or entry.data is None:
            yield Finding(f"{self.archive} {'is too large, or not a regular file' if entry else 'does not exist'}")
            return
        try:
            members = archives.read_members(entry.data)
        except UnreadableArchiveError as error:
            yield Finding(f"{self.archive} cannot be read as an archive: {error}")
            return
        wanted, found = self.format or archives.format_by_name(self.archive), archives.format_by_content(entry.data)
        if wanted not in (None, found):
            yield Finding(f"{self.archive} has the wrong format", wanted, found)
        yield from self._contents(self._files(members), evidence.expected)
        yield from self._headers(members)

    def _files(self, members: Iterable[Member]) -> list[Member]:
        files = [member for member in members if member.entry.kind != "dir"]
        prefix = f"{self.optional_root}/"
        if self.optional_root and all(member.name.startswith(prefix) for member in files):
            return [member._replace(name=member.name.removeprefix(prefix)) for member in files]
        return files

    def _expected(self, expected: Tree, name: str) -> dict[str, Entry]:
        if expected_entry(expected, name).kind == "dir":
            members = [Member(path, entry, 0) for path, entry in sorted(expected.under(name).entries.items())]
        else:
            try:
                members = archives.read_members(expected_bytes(expected, name))
            except UnreadableArchiveError as error:
                raise AttemptError(Stop.SETUP_FAILED, f"$EXPECTED/{name} is not an archive: {error}") from error
        return {member.name: member.entry for member in self._files(members)}

    def _contents(self, files: Sequence[Member], expected: Tree) -> Iterator[Finding]:
        names = [member.name for member in files]
        order: Sequence[str] = ()
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            yield Finding(f"{self.archive} holds {listing(repeated)} more than once")
        if self.same_as is not None:
            wanted = self._expected(expected, self.same_as)
            order = list(wanted)
            found = {member.name: member.entry for member in files}
            yield from compare_entries(self.archive, wanted, found, modes=self.modes)
        if self.members is not None:
            order = [member.name for member in self._files(Member(name, Entry("file", 0), 0) for name in self.members)]
            yield from compare_names(self.archive, set(order), set(names))
        if self.order == "same" and sorted(names) == sorted(order) and names != order:
            index = next(index for index, name in enumerate(names) if name != order[index])
            message = f"in {self.archive}, the order differs at member {index + 1}"
            yield Finding(message, listing(order[index:]), listing(names[index:]))
        if self.order == "sorted" and names != sorted(names, key=lambda name: as_bytes(name).split(b"/")):
            swapped = next((pair for pair in pairwise(names) if as_bytes(pair[0]) > as_bytes(pair[1])), None)
            if swapped:
                yield Finding(f"the members of {self.archive} are not sorted", listing(swapped[::-1]), listing(swapped))

    def _headers(self, members: Sequence[Member]) -> Iterator[Finding]:
        if self.mtime is not None and members:
            wanted = members[0].mtime if self.mtime == "uniform" else self.mtime
            if odd := [member for member in members if member.mtime != wanted]:
                message = f"in {self.archive}, the time is wrong for {listing(member.name for member in odd)}"
                yield Finding(message, str(wanted), str(odd[0].mtime))
        if self.owner is not None and (odd := [member for member in members if member.owner != self.owner]):
            message = f"in {self.archive}, the owner is wrong for {listing(member.name for member in odd)}"
            yield Finding(message, self.owner, odd[0].owner)
