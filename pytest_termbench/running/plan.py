"""Between collection and the first attempt: which attempts there are, in what order, and whether any could work."""

import platform
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, NamedTuple

from pytest_termbench.formats.protocol import Example, Task
from pytest_termbench.running.resources import Resources
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest, Plan
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.settings import Settings, Variant
from pytest_termbench.values.trial import Trial, attempts_per_round

_AUDITOR = Variant(name="audit", agent="reference")


class PlannedAttempt(NamedTuple):
    """A task, with who is to try it. Small, as pytest keeps one for every item to the end."""

    task: Task[Any]
    trial: Trial
    example: Example | None = None
    """In an audit, the known answer to play."""
    has_asserts: bool = False
    """It is a Python test, which sets the agent to work and judges by itself."""


def repeats(settings: Settings) -> list[tuple[Variant, int, str]]:
    """List each variant and attempt that a scenario may be run with, and what tells them apart in an item's name."""
    variants, attempts = settings.variants, settings.most_attempts
    return [
        (variant, attempt, "-".join([variant.name] * (len(variants) > 1) + [str(attempt)] * (attempts > 1)))
        for variant in variants
        for attempt in range(1, attempts + 1)
    ]


def attempts_at(task: Task[Any], settings: Settings, *, audit: bool) -> list[tuple[str, PlannedAttempt]]:
    """List the attempts at one task, each with its label."""
    if audit:
        return [
            (
                _label(example.fault, example.name, settings.attempts > 1 and str(attempt)),
                PlannedAttempt(task, Trial(task.scenario, _AUDITOR, attempt, settings, example.fault), example),
            )
            for example in task.examples()
            for attempt in range(1, settings.attempts + 1)
        ]
    if settings.verify_canonical and task.scenario.faults:
        # Attempts take the faults in turn, so each round meets them all.
        attempts = range(1, settings.attempts * attempts_per_round(task.scenario, settings) + 1)
        trials = [Trial(task.scenario, variant, each, settings) for variant in settings.variants for each in attempts]
        return [
            (_label(trial.fault, settings.attempts > 1 and str(trial.round)), PlannedAttempt(task, trial))
            for trial in trials
        ]
    return [
        (label, PlannedAttempt(task, Trial(task.scenario, variant, attempt, settings)))
        for variant, attempt, label in repeats(settings)
    ]


def _label(*parts: str | bool | None) -> str:
    return "-".join(part for part in parts if isinstance(part, str))


def running_order(planned: PlannedAttempt, *, parallel: bool) -> tuple[int, int, float]:
    """Return a sort key: round by round, and within one a variant at a time.

    The next round begins with the weights that are still loaded. In parallel, long scenarios start first.
    """
    if planned.example is not None:
        return 0, 0, 0.0
    trial, variants = planned.trial, planned.trial.settings.variants
    weights = [(variant.base_url, variant.model) for variant in variants]
    block = weights.index((trial.variant.base_url, trial.variant.model)) * len(variants)
    block += [variant.name for variant in variants].index(trial.variant.name)
    return trial.round, block if trial.round % 2 else -block, -trial.scenario.expected_seconds * parallel


def packs_of(tasks: Iterable[Task[Any]]) -> dict[str, PackInfo]:
    """Settle on one description of each pack, whatever the order. One that gives only its name yields to any other."""
    described: dict[str, tuple[PackInfo, Task[Any]]] = {}
    for task in sorted(tasks, key=lambda task: task.source):
        pack = task.pack
        first, its_task = described.setdefault(pack.name, (pack, task))
        if pack is first:
            continue
        bare = PackInfo(name=pack.name)
        if first == bare:
            described[pack.name] = pack, task
        elif pack != bare and (pack.categories, pack.total) != (first.categories, first.total):
            raise InputError(
                f"{its_task.source[0]} and {task.source[0]} are in two packs named {pack.name!r}, "
                "which total their scores differently; rename one"
            )
    return {name: pack for name, (pack, _) in described.items()}


def make_plan(
    attempts: Sequence[PlannedAttempt],
    packs: dict[str, PackInfo],
    uncollected: Iterable[str],
    left_out: Iterable[tuple[str, str]] = (),
) -> Plan:
    """Describe the attempts, in an order that neither workers nor shuffling plugins change."""
    scenarios = {planned.trial.key[:2]: planned.task.scenario for planned in attempts}
    return Plan(
        packs=tuple(packs[name] for name in sorted({planned.task.pack.name for planned in attempts})),
        scenarios=tuple(scenarios[name] for name in sorted(scenarios)),
        keys=tuple(sorted({planned.trial.key for planned in attempts})),
        uncollected=tuple(sorted(uncollected)),
        left_out=tuple(sorted(left_out)),
    )


def build_agents(resources: Resources, due: Sequence[PlannedAttempt]) -> None:
    """Build this process's agents now, so that their slow imports overlap with the preflight in another."""
    resources.expect(planned.task for planned in due)
    for variant in _variants(due):
        resources.agent(variant)


def preflight(resources: Resources, plan: Plan, due: Sequence[PlannedAttempt]) -> Manifest:
    """Check the back end and each agent, and return the run's manifest. Raise if no attempt could work."""
    started_at = datetime.now(UTC).isoformat(timespec="seconds")
    if due:
        resources.backend.check()
    # Last to first, so that a shared server is left holding the weights that are needed first.
    facts = {variant.name: dict(resources.agent(variant).check()) for variant in reversed(_variants(due))}
    versions = {
        **{name: version(name) for name in ("pytest-termbench", "pytest")},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    return Manifest(
        id=uuid.uuid4().hex,
        started_at=started_at,
        settings=resources.settings,
        plan=plan,
        versions=versions,
        agents=facts,
    )


def _variants(attempts: Sequence[PlannedAttempt]) -> list[Variant]:
    return list({each.trial.variant.name: each.trial.variant for each in attempts if each.example is None}.values())
