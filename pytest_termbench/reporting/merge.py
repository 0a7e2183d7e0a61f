"""Shards joined into the run that one machine would have made."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.files import MANIFEST, SUMMARY, disk_faults
from pytest_termbench.reporting.gate import check_gate
from pytest_termbench.reporting.journal import Journal
from pytest_termbench.reporting.run import Run, agent_builds, load_run, planned_records, read_value
from pytest_termbench.support.text import listing
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Plan
from pytest_termbench.values.record import Transcript
from pytest_termbench.values.settings import Gate, Shard
from pytest_termbench.values.summary import Summary

# Each machine may have its own server, key and paths.
_LOCAL_TO_A_MACHINE = {"base_url", "key_env", "header", "pilot_binary", "agent_setup", "replay", "recipe"}


def merge(runs: Sequence[Run], destination: Path | None, gate: Gate) -> tuple[Path, Summary]:
    """Join shards, refusing a doubled or alien one. A missing one leaves the merged run incomplete, and resumable."""
    runs = sorted(runs, key=lambda run: _shard(run).index)
    _check(runs)
    if destination and (destination / MANIFEST).exists():
        raise InputError(f"{destination} already holds a run; choose a new folder with --dir")
    first = runs[0].manifest
    labels = {name: value for run in reversed(runs) for name, value in run.manifest.settings.label.items()}
    manifest = first.model_copy(
        update={
            "id": hashlib.sha256(" ".join(run.manifest.id for run in runs).encode()).hexdigest()[:32],
            "started_at": min(run.manifest.started_at for run in runs),
            "settings": first.settings.model_copy(update={"shard": None, "gate": gate, "label": labels}),
            "plan": reduce(Plan.joined, (run.manifest.plan for run in runs)),
            "agents": {name: facts for run in runs for name, facts in run.manifest.agents.items()},
            "problems": tuple(problem for run in runs for problem in run.manifest.problems),
        }
    )
    check_gate(manifest)
    problems = list(_problems(runs))
    journal = Journal.create(destination, manifest, reports=Path("reports"))
    try:
        for run in runs:
            _copy(run, journal)
    finally:
        journal.close()
    return journal.folder, conclude(load_run(journal.folder), problems=problems)


def shards_gate(runs: Sequence[Run]) -> Gate:
    """Return the shards' own gate. Where theirs differ, the strictest of each setting holds, whatever their order."""
    gates = [run.manifest.settings.gate for run in sorted(runs, key=lambda run: _shard(run).index)]
    compares = [gate for gate in gates if gate.baseline or gate.baseline_variant] or gates
    return compares[0].model_copy(
        update={
            "fail_under": tuple(dict.fromkeys(floor for gate in gates for floor in gate.fail_under)),
            "must_pass": tuple(dict.fromkeys(pattern for gate in gates for pattern in gate.must_pass)),
            "tolerance": min(gate.tolerance for gate in compares),
            "significant": all(gate.significant for gate in compares),
        }
    )


def _shard(run: Run) -> Shard:
    return run.manifest.settings.shard or Shard(index=1, count=1)


def _check(runs: Sequence[Run]) -> None:
    first, seen, builds = _identity(runs[0]), dict[int, Run](), dict[str, object]()
    for run in runs:
        other = _identity(run)
        if differences := [name for name in first | other if first.get(name) != other.get(name)]:
            raise InputError(
                f"{run.folder} and {runs[0].folder} are not shards of one run, as they differ in {listing(differences)}"
            )
        for name, build in agent_builds(run.manifest).items():  # An empty shard has met no agent.
            if builds.setdefault(name, build) != build:
                raise InputError(f"{name} is {build} in {run.folder}, but {builds[name]} in an earlier shard")
        shard = _shard(run)
        if shard.index in seen:
            raise InputError(
                f"shard {shard.index}/{shard.count} is given twice, as {seen[shard.index].folder} and {run.folder}; "
                "leave one out"
            )
        seen[shard.index] = run


def _identity(run: Run) -> dict[str, object]:
    """Return all that the shards of one run have in common, by a name that can be shown."""
    settings, plan = run.manifest.settings, run.manifest.plan
    return {
        "the number of shards": _shard(run).count,
        "attempts": settings.attempts,
        **settings.conditions.model_dump(),
        **{f"the variant {each.name}": each.model_dump(exclude=_LOCAL_TO_A_MACHINE) for each in settings.variants},
        **{f"the pack {each.name}": each for each in plan.packs},
        **{
            f"the scenario {each.pack}/{each.id}": (each.digest, each.inputs_digest, each.category)
            for each in plan.scenarios
        },
        "what was selected": frozenset(plan.keys),
    }


def _problems(runs: Sequence[Run]) -> Iterator[str]:
    count = _shard(runs[0]).count
    given = {_shard(run).index: run for run in runs}
    for index in range(1, count + 1):
        if index not in given:
            yield f"shard {index}/{count} is missing"
        elif (path := given[index].folder / SUMMARY).is_file():
            problems, kept = read_value(Summary, path).problems, given[index].manifest.problems
            yield from (f"shard {index}/{count}: {problem}" for problem in problems if problem not in kept)


def _copy(run: Run, journal: Journal) -> None:
    for record in planned_records(run):
        try:
            transcript = run.transcript(record)
        except InputError as error:  # A CI job may well have kept the results and not the traces.
            transcript = Transcript(logs={"merge": str(error)})
        journal.add(record, transcript)
    with disk_faults(journal.folder):
        for log in (run.folder / "logs").glob("*.log"):
            if not log.is_symlink():
                (journal.folder / "logs").mkdir(exist_ok=True)
                shutil.copyfile(log, journal.folder / "logs" / log.name)
