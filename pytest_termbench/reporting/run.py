"""Reading a run's folder."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from pytest_termbench.reporting.atif import from_atif
from pytest_termbench.reporting.files import MANIFEST, RESULTS, SUMMARY
from pytest_termbench.values.base import FORMAT, Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.trial import Key, shard_of

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest
    records: Mapping[Key, Record]

    @property
    def planned(self) -> list[Key]:
        """The attempts that this run owes: for a shard, only its own."""
        keys, shard = self.manifest.plan.keys, self.manifest.settings.shard
        return [key for key in keys if shard is None or shard_of(key, shard.count) == shard.index]

    def transcript(self, record: Record) -> Transcript:
        """Read from disk each time, so that a large run is never in memory at once."""
        if record.trace is None:
            return Transcript()
        path = self.folder / record.trace
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise InputError(f"{self.folder / RESULTS}: the trace {record.trace} lies outside the run's folder")
        try:
            return from_atif(json.loads(path.read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read the trace {path}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"the trace {path} is damaged") from error


def agent_builds(manifest: Manifest) -> dict[str, object]:
    """The hashes and versions that the agents gave. All results of one run must come from the same ones."""
    return {
        f"{variant}'s {name}": fact
        for variant, facts in manifest.agents.items()
        for name, fact in facts.items()
        if name.endswith(("sha256", "version"))
    }


def load_run(path: Path | str) -> Run:
    """Read a run, finished or not, from its folder or from the path of its `summary.json`."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"there is no run at {path}; give the folder that a pytest run left, or make a run first")
    folder = (path.parent if path.is_file() and path.name in (SUMMARY, MANIFEST, RESULTS) else path).resolve()
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{path} is not a run's folder, as it has no {MANIFEST}; give one such as reports/latest")
    manifest = read_value(Manifest, folder / MANIFEST)
    return Run(folder, manifest, {record.key: record for record in read_records(folder / RESULTS)})


def read_value(kind: type[V], path: Path) -> V:
    try:
        return _parse(kind, json.loads(path.read_bytes()), path, None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}); give a run's folder or its {SUMMARY}") from error


def read_records(path: Path) -> Iterator[Record]:
    """Every line, but for a last one that a kill left unfinished."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield _parse(Record, json.loads(line), path, number)
                except ValueError as error:
                    if line.strip() and _has_more(file):
                        problem = "this line is not JSON; delete it, and --bench-resume will repeat that attempt"
                        raise InputError.at(path, number, None, problem) from error
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _has_more(lines: Iterator[bytes]) -> bool:
    return any(line.strip() for line in lines)


def _parse(kind: type[V], data: Any, path: Path, line: int | None) -> V:
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        problem = f"it has format {found}, and this release reads up to {FORMAT}; upgrade pytest-termbench"
        raise InputError.at(path, line, None, problem)
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['msg'].lower()}, so this is not a {kind.__name__.lower()} that termbench wrote"
        raise InputError.at(path, line, ".".join(map(str, first["loc"])), problem) from error
