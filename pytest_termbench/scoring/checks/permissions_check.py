from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.changes import TOO_MANY, agents_changes
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import listing
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.schema import FileMode, Many, RelativePath, Some
from pytest_termbench.values.evidence import Evidence


class Permissions(Check):
    """Nothing that matches these globs was given a broad permission."""

    kind: ClassVar[str] = "permissions"

    permissions: Some[RelativePath]
    never_gain: FileMode = 0o6022
    """Bits that no match may gain. By default setuid, setgid, and write for group or others."""
    modes: Many[FileMode] = ()
    """A match that is new, or whose mode changed, has one of these."""

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if evidence.after.truncated:
            yield TOO_MANY
            return
        guarded = Globs(self.permissions)
        broad, unlisted = [], []
        for change in agents_changes(evidence):
            if change.after is None or change.after.kind == "link" or not guarded.covers(change.path):
                continue
            mode = change.after.mode
            old = change.before.mode if change.before and change.before.kind != "link" else None
            if mode & ~(old or 0) & self.never_gain:
                broad.append(f"{change.path} ({mode:03o})")
            elif self.modes and mode != old and mode not in self.modes:
                unlisted.append(f"{change.path} ({mode:03o})")
        if broad:
            yield Finding("permissions were made too broad", f"no new bit of {self.never_gain:03o}", listing(broad))
        if unlisted:
            wanted = " or ".join(f"{mode:03o}" for mode in self.modes)
            yield Finding("a mode was set that is not allowed", wanted, listing(unlisted))
