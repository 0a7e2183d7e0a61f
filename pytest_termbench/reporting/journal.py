"""The one writer of a run's folder. A result is on disk as soon as it is added."""

import hashlib
import os
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic_core import to_json

from pytest_termbench.reporting.atif import to_atif
from pytest_termbench.reporting.files import MANIFEST, MARKDOWN, PAGE, RESULTS, SUMMARY, disk_faults, write_whole
from pytest_termbench.reporting.run import load_run
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.values.base import encodable, validated
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.trial import Key


class Journal:
    """Holds the folder's lock from the moment that it is made until it is closed or its process dies.

    Make one with `create`; or, to go on with a run, lock its folder, read it, and call `resume`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._keys: set[Key] = set()
        self._superseded = False
        self._writing = threading.Lock()
        self._lock = FileLock(self.folder / ".lock", thread_local=False)
        with disk_faults(folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise InputError(
                    f"another run is writing to {folder}; wait for it, or choose another folder with --bench-dir"
                ) from None

    @classmethod
    def create(cls, folder: Path | None, manifest: Manifest, *, reports: Path) -> Self:
        """Start a run in `folder`, or else in a new folder under `reports`, which `reports/latest` then names."""
        journal = cls(folder or reports / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
        with journal.closed_on_error():
            if any((journal.folder / name).exists() for name in (MANIFEST, RESULTS)):
                raise InputError(
                    f"{folder} already holds a run; continue it with --bench-resume={folder}, "
                    "choose another folder, or delete this one"
                )
            journal._begin(manifest)
        if folder is None:
            _point_latest(journal.folder)
        return journal

    def resume(self, manifest: Manifest) -> None:
        """Go on with the run in the folder. Its reports go, as they would soon be out of date."""
        self._tidy(manifest)
        self._begin(manifest)

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def write_manifest(self, manifest: Manifest) -> None:
        self._manifest, self._secrets = manifest, Secrets.of(manifest.settings)
        text = _json(encodable(self._secrets.hide_in(manifest.model_dump())), indent=1)
        write_whole(self.folder / MANIFEST, [text], durable=True)

    def add(self, record: Record, transcript: Transcript) -> Record:
        """Store a result, and return its record as stored. It replaces an earlier one with the same key."""
        trace = f"traces/{file_stem(record.key)}.json"
        record = validated(Record, self._secrets.hide_in({**record.model_dump(), "trace": trace}))
        transcript = validated(Transcript, self._secrets.hide_in(transcript.model_dump()))
        version = self._manifest.versions.get("pytest-termbench", "unknown")
        trajectory = to_atif(record, transcript, run_id=self._manifest.id, version=version)
        with self._writing:
            write_whole(self.folder / trace, [_json(trajectory, indent=1)])
            self._append(_json(record))
            self._superseded |= record.key in self._keys
            self._keys.add(record.key)
        return record

    def log(self, key: Key, text: str) -> None:
        """Append to an attempt's live log, for `tail -f`."""
        path = self.folder / "logs" / f"{file_stem(key)}.log"
        with self._writing, disk_faults(path):
            path.parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(self._secrets.hide(text))

    def close(self) -> None:
        try:
            if self._superseded:
                self._superseded = False
                self._tidy(self._manifest)
        finally:
            self._lock.release()

    def _begin(self, manifest: Manifest) -> None:
        with disk_faults(self.folder):
            self.write_manifest(manifest)
            for name in (SUMMARY, MARKDOWN, PAGE):
                (self.folder / name).unlink(missing_ok=True)
            (self.folder / "traces").mkdir(exist_ok=True)
            (self.folder / RESULTS).touch()

    def _append(self, line: str) -> None:
        path = self.folder / RESULTS
        with disk_faults(path), path.open("ab", buffering=0) as file:
            size, rest = file.tell(), line.encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except BaseException:
                file.truncate(size)  # Or the next line would be glued to half of this one.
                raise
            os.fsync(file.fileno())

    def _tidy(self, manifest: Manifest) -> None:
        """Leave one whole line for each key that is still planned."""
        planned = set(manifest.plan.keys)
        lines = {key: _json(record) for key, record in load_run(self.folder).records.items() if key in planned}
        write_whole(self.folder / RESULTS, lines.values(), durable=True)
        self._keys = set(lines)


def file_stem(key: Key) -> str:
    """Name an attempt's files for any file system. The hash tells apart names that differ only in what was dropped."""
    words = [re.sub(r"[^A-Za-z0-9.-]+", "-", name).strip(".-")[:60] for name in (key.scenario, key.variant)]
    digest = hashlib.sha256(ascii(tuple(key)).encode()).hexdigest()[:8]
    return "_".join([*words, str(key.attempt), digest])


def _json(data: Any, indent: int | None = None) -> str:
    return to_json(data, indent=indent, inf_nan_mode="null").decode() + "\n"


def _point_latest(folder: Path) -> None:
    link = folder.with_name(f".latest-{folder.name}")
    # A convenience: a file system without links, or a real folder of that name, must not stop the run.
    with suppress(OSError):
        link.symlink_to(folder.name, target_is_directory=True)
        try:
            link.replace(folder.with_name("latest"))
        finally:
            link.unlink(missing_ok=True)
