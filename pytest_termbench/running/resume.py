"""Taking up a stored run: to resume it, or to grade its commands again.

Either way the run still owes all that it set out to do, so that neither can end greener than an unbroken run.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import JsonValue

from pytest_termbench.agents.registry import NEED_NO_MODEL
from pytest_termbench.reporting.files import SUMMARY
from pytest_termbench.reporting.matching import matches_any
from pytest_termbench.reporting.run import Run, agent_builds, load_run, read_value
from pytest_termbench.running.option_values import build, flag
from pytest_termbench.running.variants import build_variants, shared_fields
from pytest_termbench.support.secrets import HIDDEN, Secrets
from pytest_termbench.support.text import listing, one_line
from pytest_termbench.values.base import HostPath, Value
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest, Plan
from pytest_termbench.values.scenario import ScenarioInfo
from pytest_termbench.values.settings import Caps, Gate, Selection, Settings, Variant
from pytest_termbench.values.trial import Key, attempts_per_round

V = TypeVar("V", bound=Value)

_MAY_MOVE = frozenset({"base_url", "key_env", "header", "price", "pilot_binary", "agent_setup", "recipe"})
"""Where a variant's parts are found. What they are is compared once the agent has described itself."""
_UNCOLLECTED = " could not be collected"


class StoredScope(Value):
    """What a stored run selected, as far as collection needs to know."""

    folder: HostPath
    scenarios: frozenset[tuple[str, str]]
    """By pack and id."""
    left_out: frozenset[Key]
    """Attempts at those scenarios that `--lf` or `--deselect` kept out of it."""
    uncollected: frozenset[str]
    done: frozenset[Key] = frozenset()
    """What a resumed run has a score for."""
    agents: dict[str, dict[str, JsonValue]] = {}
    """What a resumed run's agents said of themselves."""
    narrowed: bool
    """Another selection was typed, so this invocation may see only a part of the run."""
    other_paths: tuple[HostPath, ...] = ()
    """The paths that were typed, if they are not the run's own."""


def settings_to_resume(
    options: Mapping[str, Any], selection: Selection, root: Path, configured: Mapping[str, Any]
) -> tuple[Settings, StoredScope]:
    """Return the run's settings with those changes that alter no score, and what the run already holds."""
    run = load_run(Path(options["resume"]))
    old = run.manifest.settings
    new = _overlay(
        old,
        options,
        variants=_resumed_variants(old.variants, options, root, configured),
        selection=_narrowed(old.selection, selection),
        conditions=_overlay(old.conditions, options),
        caps=_overlay(old.caps, options),
        gate=_overlay(old.gate, options),
        label=old.label | options.get("label", {}),
        leave_out=sorted({*old.leave_out, *options.get("leave_out", ())}),
    )
    _refuse_changes(old.conditions, new.conditions)
    _refuse_changes(old, new, ignore=Settings.model_fields.keys() - {"shard", "verify_canonical"})
    _refuse_to_drop_scores(run, new.leave_out)
    if new.attempts < old.attempts:
        if not old.gate.max_attempts:
            raise InputError(f"cannot resume with fewer attempts: the run has {old.attempts}")
        new = new.model_copy(update={"attempts": old.attempts})  # The gate has added rounds.
    done = frozenset(key for key, record in run.records.items() if record.is_scored)
    return new, _scope(run, new.selection).model_copy(update={"done": done, "agents": run.manifest.agents})


def settings_to_replay(options: Mapping[str, Any], selection: Selection, root: Path) -> tuple[Settings, StoredScope]:
    """Return the run's seed, attempts and scenarios, under this invocation's gate."""
    run = load_run(Path(options["replay"]))
    old = run.manifest.settings
    new = _overlay(
        old,
        options,
        variants=build_variants(options, root),
        selection=_narrowed(old.selection, selection),
        conditions=_overlay(old.conditions, options),
        caps=build(Caps, options),
        gate=build(Gate, options),
    )
    if new.conditions.seed != old.conditions.seed:
        raise InputError(f"cannot replay with another seed: the run's commands met seed {old.conditions.seed}")
    return new, _scope(run, new.selection)


def resumed_manifest(run: Run, new: Manifest, mended: Collection[str]) -> Manifest:
    """Join this invocation's plan to the stored one. Refuse if a scenario or an agent is no longer what it was."""
    old = run.manifest
    known = {(scenario.pack, scenario.id): scenario for scenario in old.plan.scenarios}
    if changed := [one.id for one in new.plan.scenarios if not one.same_content(known.get((one.pack, one.id), one))]:
        raise InputError(f"cannot resume, as {', '.join(changed)} changed since the run began; start a new run")
    before = agent_builds(old)
    for name, now in agent_builds(new).items():
        if before.get(name, now) != now:
            raise InputError(f"cannot resume, as {name} was {before[name]} and is now {now}")

    # Further attempts are owed for the whole run, even if this invocation was narrowed to a part of it.
    attempts = max(old.settings.attempts, new.settings.attempts)
    plan = new.plan.joined(old.plan).with_rounds(range(old.settings.attempts + 1, attempts + 1))
    plan = plan.without({(one.pack, one.id) for one in plan.scenarios if matches_any(new.settings.leave_out, one.id)})
    uncollected = sorted(_uncollected(run).difference(mended).union(new.plan.uncollected))
    return old.model_copy(
        update={
            "settings": new.settings.model_copy(update={"selection": old.settings.selection, "attempts": attempts}),
            "plan": plan.model_copy(update={"uncollected": tuple(uncollected)}),
            "agents": new.agents | old.agents,
        }
    )


def replayed_plan(scope: StoredScope, settings: Settings, plan: Plan, found: Collection[tuple[str, str]]) -> Plan:
    """Add to a replay's plan the stored scenarios that were not `found`, unless the typed paths leave them out."""
    run = load_run(scope.folder)
    stored, packs_found = run.manifest.plan, {pack for pack, _ in found}
    whole_packs = any(Path(path).is_dir() for path in scope.other_paths)
    lost = {
        (pack, name)
        for pack, name in scope.scenarios.difference(found)
        if not scope.other_paths or (whole_packs and pack in packs_found)
    }
    keys = {key for one in stored.scenarios if (one.pack, one.id) in lost for key in _keys(one, settings)}
    owed = Plan(
        packs=tuple(pack for pack in stored.packs if pack.name in {name for name, _ in lost}),
        scenarios=tuple(one for one in stored.scenarios if (one.pack, one.id) in lost),
        keys=tuple(keys - scope.left_out),
        uncollected=tuple(_uncollected(run)),
    )
    return owed.joined(plan)


def _keys(scenario: ScenarioInfo, settings: Settings) -> list[Key]:
    attempts = range(1, settings.attempts * attempts_per_round(scenario, settings) + 1)
    return [Key(scenario.pack, scenario.id, variant.name, each) for variant in settings.variants for each in attempts]


def _scope(run: Run, selection: Selection) -> StoredScope:
    plan, settings = run.manifest.plan, run.manifest.settings
    scenarios = frozenset((scenario.pack, scenario.id) for scenario in plan.scenarios)
    every = frozenset(key for scenario in plan.scenarios for key in _keys(scenario, settings))
    same_paths = sorted(selection.paths) == sorted(settings.selection.paths)
    return StoredScope(
        folder=str(run.folder),
        scenarios=scenarios,
        left_out=every.difference(plan.keys),
        uncollected=_uncollected(run),
        narrowed=not same_paths
        or selection.model_copy(update={"paths": settings.selection.paths}) != settings.selection,
        other_paths=() if same_paths else selection.paths,
    )


def _uncollected(run: Run) -> frozenset[str]:
    """Return the nodes that the run could not collect. Those of release 0.1 are named in its summary alone."""
    if "uncollected" not in run.manifest.plan.model_fields_set:
        from pytest_termbench.values.summary import Summary  # Slow to import, and workers need it nowhere else.

        with suppress(InputError):
            problems = read_value(Summary, run.folder / SUMMARY).problems
            return frozenset(text.removesuffix(_UNCOLLECTED) for text in problems if text.endswith(_UNCOLLECTED))
    return frozenset(run.manifest.plan.uncollected)


def _overlay(old: V, options: Mapping[str, Any], **fields: Any) -> V:
    return build(type(old), old.model_dump() | dict(options), **fields)


def _narrowed(old: Selection, typed: Selection) -> Selection:
    """Return what was typed, with the run's own places to look unless others were typed."""
    if typed == Selection():
        return old
    if typed.paths or typed.dataset:
        return typed
    places = {"paths": old.paths, "dataset": old.dataset, "registry": typed.registry or old.registry}
    return typed.model_copy(update=places | {"markers": typed.markers or old.markers})


def _resumed_variants(
    stored: tuple[Variant, ...], options: Mapping[str, Any], root: Path, configured: Mapping[str, Any]
) -> list[Variant]:
    typed = {variant.name: variant for variant in build_variants(options, root)}
    names = [variant.name for variant in stored]
    if typed and sorted(typed) != sorted(names):
        raise InputError(f"cannot resume with other variants: the run has {', '.join(names)}, not {', '.join(typed)}")
    urls = {} if typed else _moved_urls(stored, options.get("base_url", []))
    variants = []
    for old in stored:
        changes = typed[old.name].model_dump(exclude_unset=True) if typed else shared_fields(options)
        if url := urls.get(old.name):
            changes["base_url"] = url
        new = _overlay(old, _configured_secrets(old, configured, root) | changes)
        _refuse_changes(_as_stored(old), _as_stored(new), ignore=_MAY_MOVE)
        if hidden := _hidden_fields(new):
            problem = f"{flag(hidden[0])} of {old.name} holds a secret, which was not stored"
            raise InputError(f"{problem}; give {flag(hidden[0])} again")
        variants.append(new)
    return variants


def _as_stored(variant: Variant) -> Variant:
    return Variant.model_validate(Secrets.of(Settings(variants=(variant,))).hide_in(variant.model_dump()))


def _hidden_fields(variant: Variant) -> list[str]:
    return [name for name, value in variant.model_dump().items() if HIDDEN in str(value)]


def _configured_secrets(old: Variant, configured: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Take from the configuration each value that was stored without its secret, if it is otherwise the same."""
    if hidden := _hidden_fields(old):
        named = old.name in configured.get("variants", {})
        with suppress(InputError):
            options = {**configured, "variant": [old.name] * named, "agent": [old.agent] * (not named)}
            for same in build_variants(options | {"model": [old.model] * bool(old.model)}, root):
                stored = _as_stored(same)
                return {name: getattr(same, name) for name in hidden if getattr(stored, name) == getattr(old, name)}
    return {}


def _moved_urls(stored: tuple[Variant, ...], urls: list[str]) -> dict[str, str]:
    """Give each variant its typed URL. They may differ only in their servers, so one URL must not replace several."""
    served = [variant for variant in stored if variant.agent not in NEED_NO_MODEL]
    if len(urls) == len(served):
        return {variant.name: url for variant, url in zip(served, urls, strict=True)}
    if urls and len({variant.base_url for variant in served}) > 1:
        names = ", ".join(variant.name for variant in served)
        raise InputError(f"the run's variants have different URLs; give --bench-base-url once for each of {names}")
    return {}


def _refuse_to_drop_scores(run: Run, leave_out: tuple[str, ...]) -> None:
    """Let a resumed run leave out only what has no score, or a failure could be dropped once it has been seen."""
    named = {one.id for one in run.manifest.plan.scenarios if matches_any(leave_out, one.id)}
    if scored := sorted({key.scenario for key, record in run.records.items() if record.is_scored} & named):
        problem = f"the run has a score for {listing(scored)}"
        raise InputError(f"cannot resume with another --bench-leave-out, as {problem}; start a new run")
    if named and named == {one.id for one in run.manifest.plan.scenarios}:
        raise InputError("--bench-leave-out would leave the run with no scenario")


def _refuse_changes(old: Value, new: Value, ignore: Collection[str] = ()) -> None:
    for name in type(old).model_fields:
        before, now = getattr(old, name), getattr(new, name)
        if name not in ignore and before != now:
            change = f"the run has {one_line(str(before))}, not {one_line(str(now))}"
            raise InputError(f"cannot resume with another {flag(name)}, which would alter scores: {change}")
