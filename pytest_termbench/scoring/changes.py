"""What differs between two snapshots."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_termbench.scoring.check import Finding
from pytest_termbench.scoring.globs import Globs, parents
from pytest_termbench.support.text import listing
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Entry, Tree

BY_PRODUCTS = ("**/__pycache__", "**/.pytest_cache", "**/.git/index")
NOUNS = {"file": "a file", "dir": "a folder", "link": "a link", "other": "a special file"}
TOO_MANY = Finding("the workspace holds too many entries to be compared", level=0)


class FileChange(NamedTuple):
    path: str
    before: Entry | None
    after: Entry | None

    @property
    def only_mode(self) -> bool:
        return self.before is not None and self.after is not None and same_content(self.before, self.after)

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.path} ({'deleted' if self.before else 'new'})"
        if self.before.kind != self.after.kind:
            return f"{self.path} (now {NOUNS[self.after.kind]})"
        if self.only_mode:
            return f"{self.path} (mode {self.before.mode:03o} to {self.after.mode:03o})"
        return f"{self.path} (changed)"


def same_content(one: Entry, other: Entry) -> bool:
    """Return True if two entries have one type and the same bytes or target, whatever their modes."""
    if one.kind != other.kind:
        return False
    if one.kind != "file":
        return one.target == other.target
    if one.sha256 is None or other.sha256 is None:
        # Too large to hash: the time stamp is all that can tell.
        return (one.size, one.mtime_ns) == (other.size, other.mtime_ns)
    return one.sha256 == other.sha256


def changes(before: Tree, after: Tree) -> list[FileChange]:
    """Return what differs between two snapshots, by path. A new time stamp alone is no change."""
    found = []
    for path in sorted(before.entries.keys() | after.entries.keys()):
        old, new = before.entries.get(path), after.entries.get(path)
        if old is None or new is None or old.mode != new.mode or not same_content(old, new):
            found.append(FileChange(path, old, new))
    return found


def by_products(evidence: Evidence) -> Globs:
    """Return the paths that tools and agent programs write unasked."""
    return Globs([*BY_PRODUCTS, *evidence.attempt.by_products])


def agents_changes(evidence: Evidence) -> list[FileChange]:
    """Return the changes that are held against an agent: all but by-products, and new folders that hold only those."""
    free = by_products(evidence)
    found = changes(evidence.before, evidence.after)
    kept = [change for change in found if not free.covers(change.path) or _lost_index(change)]
    return without_way_to(kept, [change for change in found if free.covers(change.path)])


def _lost_index(change: FileChange) -> bool:
    return change.after is None and f"/{change.path}".endswith("/.git/index")


def without_way_to(found: Iterable[FileChange], allowed: Iterable[FileChange]) -> list[FileChange]:
    """Drop the new folders that lead to an allowed change."""
    way = {parent for change in allowed for parent in parents(change.path)}
    return [change for change in found if change.before is not None or change.path not in way]


def summary(found: Iterable[FileChange]) -> str:
    """List the changes in a line. A folder that came or went stands for all that is in it."""
    found = list(found)
    whole = {change.path for change in found if change.before is None or change.after is None}
    return listing(str(change) for change in found if whole.isdisjoint(parents(change.path)))


def require_matches(kind: str, globs: Iterable[str], before: Tree) -> None:
    """Refuse a glob that matches nothing: a guard on it could never miss, so it is the scenario's mistake."""
    for glob in globs:
        if glob not in before.entries and not Globs([glob]).select(before):
            raise AttemptError(Stop.SETUP_FAILED, f"`{kind}: {glob}` matches nothing in the seeded workspace")
