"""Between collection and the first attempt: is the set-up sound, and what is the plan?"""

import platform
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import pytest

from pytest_termbench.plugin.bench import Bench
from pytest_termbench.plugin.job import JOB, Job
from pytest_termbench.values.base import Value
from pytest_termbench.values.manifest import Manifest, Plan
from pytest_termbench.values.trial import Key


class Announcement(Value):
    """What the leading process tells the controller, which under xdist collects nothing itself."""

    manifest: Manifest
    keys: dict[str, Key]
    """By node id, so that a crashed worker's attempt can be recorded."""


def announce(bench: Bench, planned: Sequence[Job], items: Sequence[pytest.Item]) -> None:
    """Raises `TermbenchError` if no attempt could work."""
    due = {item.nodeid: item.stash[JOB] for item in items if JOB in item.stash}
    due = {nodeid: job for nodeid, job in due.items() if job.runnable}
    variants = {job.trial.variant.name: job.trial.variant for job in due.values() if job.example is None}
    # Every worker builds its agents now, so that slow imports overlap with the leader's checks.
    agents = {name: bench.agent(variant) for name, variant in variants.items()}
    if not bench.leads or not planned:
        return
    if due:
        bench.backend.check()
    if bench.wishes.audit:
        return
    manifest = Manifest(
        id=uuid.uuid4().hex,
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=bench.settings,
        plan=_plan(planned),
        versions=_versions(),
    )
    # Last to first, so that a shared server is left holding the weights that are needed first.
    facts = {name: dict(agent.check()) for name, agent in reversed(agents.items())}
    manifest = manifest.model_copy(update={"agents": facts})
    keys = {nodeid: job.trial.key for nodeid, job in due.items()}
    bench.link.tell("announce", Announcement(manifest=manifest, keys=keys).model_dump_json())


def _plan(jobs: Sequence[Job]) -> Plan:
    """In an order that neither workers nor shuffling plugins change."""
    scenarios = {(job.task.scenario.pack, job.task.scenario.id): job.task.scenario for job in jobs}
    packs = {job.task.pack.name: job.task.pack for job in jobs}
    return Plan(
        packs=tuple(packs[name] for name in sorted(packs)),
        scenarios=tuple(scenarios[name] for name in sorted(scenarios)),
        keys=tuple(sorted({job.trial.key for job in jobs})),
    )


def _versions() -> dict[str, str]:
    return {
        "pytest-termbench": version("pytest-termbench"),
        "pytest": pytest.__version__,
        "openai": version("openai"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
