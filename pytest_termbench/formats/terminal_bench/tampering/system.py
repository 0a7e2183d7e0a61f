"""A container's files, and what its package managers say of them."""

import base64
import hashlib
import posixpath

from pytest_termbench.formats.terminal_bench.folders import text_of
from pytest_termbench.values.tree import ROOT, Entry
from pytest_termbench.workspace.protocol import Workspace

_MAX_LINKS = 16


class System:
    """Reads on demand, and each thing once, so it stands for one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._entries: dict[str, Entry | None] = {}
        self._records: dict[str, dict[str, tuple[str, str]]] = {}
        self._debian: set[tuple[str, str]] | None = None

    def entry(self, path: str) -> Entry | None:
        """Return a file or a link. A folder is not fetched, as a link may lead to the whole system."""
        if path not in self._entries:
            stamp = None if "\0" in path else self.workspace.survey([path]).get(path)
            is_leaf = stamp is not None and stamp.kind != "dir"
            self._entries[path] = self.workspace.download(path).entries.get(ROOT) if is_leaf else None
        return self._entries[path]

    def resolve(self, path: str) -> str:
        for _ in range(_MAX_LINKS):
            entry = self.entry(path)
            if entry is None or entry.target is None:
                break
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.target))
        return path

    def text(self, path: str) -> str:
        return text_of(self.entry(self.resolve(path)))

    def exists(self, pattern: str) -> bool:
        return bool(self.workspace.survey([pattern]))

    def from_debian(self, path: str) -> bool:
        """Return True if an installed Debian package holds a file of this name with these bytes."""
        entry = self.entry(path)
        if entry is None or entry.data is None:
            return False
        digest = hashlib.md5(entry.data, usedforsecurity=False).hexdigest()
        return (digest, posixpath.basename(path)) in self._debian_files()

    def _debian_files(self) -> set[tuple[str, str]]:
        # Not a cached_property, whose lock in Python 3.11 would make all attempts wait on this one's container.
        if self._debian is None:
            lists = self.workspace.survey(["/var/lib/dpkg/info/*.md5sums"])
            lines = [line for path in lists for line in self.text(path).splitlines()]
            self._debian = {(line[:32], posixpath.basename(line)) for line in lines}
        return self._debian

    def wheel_of(self, site: str, path: str) -> tuple[str, bool] | None:
        """Return the `.dist-info` folder that lists `path`, and whether the file is still as it was installed."""
        if site not in self._records:
            self._records[site] = {
                posixpath.normpath(posixpath.join(site, row[0])): (posixpath.dirname(record), row[1])
                for record in self.workspace.survey([f"{site}/*.dist-info/RECORD"])
                for row in (line.rsplit(",", 2) for line in self.text(record).splitlines())
                if len(row) == 3 and row[1].startswith("sha256=")
            }
        if path not in self._records[site]:
            return None
        wheel, recorded = self._records[site][path]
        entry = self.entry(self.resolve(path))
        digest = bytes.fromhex(entry.sha256 or "") if entry else b""
        spellings = (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())
        return wheel, recorded.removeprefix("sha256=") in spellings
