"""Taking up a stored run: to resume it, or to grade its commands again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pytest_termbench.plugin.parsing import build, flag
from pytest_termbench.plugin.variants import build_variants, shared_fields
from pytest_termbench.reporting.run import Run, load_run
from pytest_termbench.reporting.secrets import HIDDEN
from pytest_termbench.values.base import Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest, Plan
from pytest_termbench.values.settings import Caps, Gate, Selection, Settings, Variant

V = TypeVar("V", bound=Value)

_MAY_MOVE = frozenset({"base_url", "key_env", "price", "pilot_binary", "agent_setup"})
"""Where a variant's parts are found. What they are is compared once the agent has described itself."""
_IDENTIFYING = ("sha256", "version")


def resumed(options: Mapping[str, Any], selection: Selection, root: Path) -> tuple[Settings, dict[str, Any]]:
    """The run's settings with those changes that alter no score, and what the run already holds."""
    run = load_run(Path(options["resume"]))
    old = run.manifest.settings
    new = _overlay(
        old,
        options,
        variants=_resumed_variants(old.variants, options, root),
        selection=old.selection if selection == Selection() else _narrowed(old.selection, selection),
        conditions=_overlay(old.conditions, options),
        caps=_overlay(old.caps, options),
        gate=_overlay(old.gate, options),
    )
    _refuse_changes(old.conditions, new.conditions)
    _refuse_changes(old, new, ignore=Settings.model_fields.keys() - {"shard", "verify_canonical"})
    if new.attempts < old.attempts:
        raise InputError(f"cannot resume with fewer attempts: the run has {old.attempts}")
    done = [key for key, record in run.records.items() if record.status != "error"]
    return new, {"only": _scenarios(run), "done": done, "resume": str(run.folder)}


def replayed(options: Mapping[str, Any], selection: Selection, root: Path) -> tuple[Settings, dict[str, Any]]:
    """The run's seed, attempts and scenarios, under this invocation's gate."""
    run = load_run(Path(options["replay"]))
    old = run.manifest.settings
    new = _overlay(
        old,
        options,
        variants=build_variants(options, root),
        selection=old.selection if selection == Selection() else _narrowed(old.selection, selection),
        conditions=_overlay(old.conditions, options),
        caps=build(Caps, options),
        gate=build(Gate, options),
    )
    if new.conditions.seed != old.conditions.seed:
        raise InputError(f"cannot replay with another seed: the run's commands met seed {old.conditions.seed}")
    return new, {"only": _scenarios(run)}


def continued(old: Manifest, new: Manifest) -> Manifest:
    """The manifest of a resumed run. Refuses if a scenario or an agent is no longer what it was."""
    digests = {(scenario.pack, scenario.id): scenario.digest for scenario in old.plan.scenarios}
    changed = [one.id for one in new.plan.scenarios if digests[one.pack, one.id] != one.digest]
    if changed:
        raise InputError(f"cannot resume, as {', '.join(changed)} changed since the run began; start a new run")
    for variant, facts in new.agents.items():
        for name, fact in facts.items():
            before = old.agents.get(variant, {}).get(name, fact)
            if name.endswith(_IDENTIFYING) and before != fact:
                raise InputError(f"cannot resume, as {variant}'s {name} was {before} and is now {fact}")
    keys = tuple(dict.fromkeys(old.plan.keys + new.plan.keys))
    plan = Plan(packs=old.plan.packs, scenarios=old.plan.scenarios, keys=keys)
    settings = new.settings.model_copy(update={"selection": old.settings.selection})
    return old.model_copy(update={"settings": settings, "plan": plan})


def _scenarios(run: Run) -> list[tuple[str, str]]:
    return [(scenario.pack, scenario.id) for scenario in run.manifest.plan.scenarios]


def _overlay(old: V, options: Mapping[str, Any], **fields: Any) -> V:
    return build(type(old), old.model_dump() | dict(options), **fields)


def _narrowed(old: Selection, typed: Selection) -> Selection:
    """What was typed, with the run's own places to look, unless others were typed."""
    if typed.paths or typed.dataset:
        return typed
    places = {"paths": old.paths, "dataset": old.dataset, "registry": typed.registry or old.registry}
    return typed.model_copy(update=places | {"markers": typed.markers or old.markers})


def _resumed_variants(stored: tuple[Variant, ...], options: Mapping[str, Any], root: Path) -> list[Variant]:
    typed = {variant.name: variant for variant in build_variants(options, root)}
    names = [variant.name for variant in stored]
    if typed and sorted(typed) != sorted(names):
        raise InputError(f"cannot resume with other variants: the run has {', '.join(names)}, not {', '.join(typed)}")
    variants = []
    for old in stored:
        changes = typed[old.name].model_dump(exclude_unset=True) if typed else shared_fields(options)
        variants.append(_overlay(old, changes))
        _refuse_changes(old, variants[-1], ignore=_MAY_MOVE)
        if HIDDEN in (variants[-1].base_url or ""):
            raise InputError(f"the URL of {old.name} holds a secret, which was not stored; give --bench-base-url again")
    return variants


def _refuse_changes(old: Value, new: Value, ignore: frozenset[str] | set[str] = frozenset()) -> None:
    for name in type(old).model_fields:
        before, now = getattr(old, name), getattr(new, name)
        if name not in ignore and before != now:
            raise InputError(
                f"cannot resume with another {flag(name)}, which would alter scores: the run has {before}, not {now}"
            )
