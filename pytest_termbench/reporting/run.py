"""Reading a run's folder."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from pytest_termbench.reporting.files import MANIFEST, RESULTS, SUMMARY
from pytest_termbench.support.validation import problems
from pytest_termbench.values.base import FORMAT, Value, validated
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest, Plan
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
        """Return the attempts that this run owes: for a shard, only its own."""
        keys, shard = self.manifest.plan.keys, self.manifest.settings.shard
        return [key for key in keys if shard is None or shard_of(key, shard.count) == shard.index]

    def transcript(self, record: Record) -> Transcript:
        """Read a record's transcript from disk each time, so that a large run is never in memory at once."""
        from pytest_termbench.reporting.atif import from_atif  # Collection reads runs, but none of their transcripts.

        if record.trace is None:
            return Transcript()
        path = self.folder / record.trace
        if not path.resolve().is_relative_to(self._real_folder):
            raise InputError(f"{self.folder / RESULTS}: the trace {record.trace} lies outside the run's folder")
        try:
            return from_atif(json.loads(path.read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read the trace {path}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"the trace {path} is damaged") from error

    @cached_property
    def _real_folder(self) -> Path:
        return self.folder.resolve()


def planned_records(run: Run) -> Iterator[Record]:
    """Return the record of each planned attempt that has one, in the plan's order."""
    return filter(None, map(run.records.get, run.planned))


def agent_builds(manifest: Manifest) -> dict[str, object]:
    """Return the hashes and versions that the agents gave. All results of one run must come from the same ones."""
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
    # Results first: a run that is still going plans an attempt before it stores the result.
    lines = list(_read_lines(folder / RESULTS))
    manifest = read_value(Manifest, folder / MANIFEST)
    return Run(folder, manifest, _standing_records(lines, manifest.plan, folder / RESULTS))


def read_value(kind: type[V], path: Path) -> V:
    """Read a JSON file that a run stored. Any fault in it raises `InputError`, with the line."""
    try:
        return _parse(kind, path.read_bytes(), path, None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); give a run's folder or its {SUMMARY}") from error


def _read_lines(path: Path) -> Iterator[tuple[int, Record]]:
    """Yield each record with its line, but for a last one that a kill left unfinished."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield number, _parse(Record, line, path, number)
                except (ValueError, RecursionError) as error:
                    if line.strip() and any(later.strip() for later in file):
                        problem = "this line is not JSON; delete it, and --bench-resume will repeat that attempt"
                        raise InputError.at(path, number, None, problem) from error
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _standing_records(lines: list[tuple[int, Record]], plan: Plan, path: Path) -> dict[Key, Record]:
    """Keep one record for each key. A later one replaces an error, and never raises a score."""
    planned, digests = set(plan.keys), {(one.pack, one.id): one.digest for one in plan.scenarios}
    records: dict[Key, Record] = {}
    for number, record in lines:
        if record.key not in planned or record.digest != digests[record.pack, record.scenario]:
            problem = f"this result for {record.scenario} is not one that {MANIFEST} planned; is it from another run?"
            raise InputError.at(path, number, None, problem)
        earlier = records.get(record.key, record)
        if not earlier.is_scored or (record.is_scored and (record.score or 0) <= (earlier.score or 0)):
            records[record.key] = record
    return records


def _parse(kind: type[V], text: bytes, path: Path, line: int | None) -> V:
    # JSON has no NaN or Infinity. No field accepts what stands for them here, so the error names their place.
    data = json.loads(text, parse_constant=lambda _: NotImplemented)
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > FORMAT:
        problem = f"it has format {found}, and this release reads up to {FORMAT}; upgrade pytest-termbench"
        raise InputError.at(path, line, None, problem)
    try:
        return validated(kind, data)
    except ValidationError as error:
        details, first = error.errors()[0], problems(error, data)[0]
        message = "is NaN or infinite" if details["input"] is NotImplemented else first.message
        problem = f"{message}, so this is not a {kind.__name__.lower()} that termbench wrote"
        raise InputError.at(path, line or _line_of(details["loc"], text), first.key, problem) from error


def _line_of(steps: Sequence[str | int], text: bytes) -> int | None:
    """Find the line of a value in a JSON document. The YAML parser reads JSON too, and keeps positions."""
    import yaml

    try:
        node: Any = yaml.compose(text.replace(b"\t", b" "), Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        return None
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == str(step)), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
    return int(node.start_mark.line) + 1
