"""What a run is compared with: reading the baseline, checking that it is fair, and pairing its results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_termbench.reporting.stats import unchanged_pairs
from pytest_termbench.reporting.summarize import load_summary
from pytest_termbench.reporting.wording import MOST_CHANGED
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import count, listing
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.manifest import Manifest
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.summary import BaselineRun, Decision, Reason, Result, Summary


class ResultPair(NamedTuple):
    before: Result
    after: Result
    same_run: bool = False


class Pairing(NamedTuple):
    """All that a gate compares, and all that it cannot."""

    pairs: tuple[ResultPair, ...] = ()
    not_compared: tuple[tuple[Result, Reason], ...] = ()
    reference_variant: str | None = None
    """The variant of this run that the others are compared with."""
    baseline: BaselineRun | None = None
    remarks: tuple[str, ...] = ()


def load_baseline(manifest: Manifest) -> Summary | None:
    """Read the gate's baseline, if it has one. Refuse a baseline, or a baseline variant, that cannot be used."""
    settings, path = manifest.settings, manifest.settings.gate.baseline
    if not path:
        _check_baseline_variant(settings, [])
        return None
    try:
        baseline = load_summary(Path(path))
        if baseline.id == manifest.id:
            raise InputError("that is this very run; name an earlier one")
        if not any(result.score is not None for result in baseline.results):
            raise InputError("it holds no score; name a run that finished")
        check_open_book(baseline.settings.conditions, settings.conditions, settings.gate.compare_open_book)
        check_conditions(baseline.settings.conditions, settings.conditions)
        if not _variant_of_baseline(settings):
            pair_variants(variant_names(baseline), [variant.name for variant in settings.variants])
    except InputError as error:
        raise InputError(f"cannot use the baseline {path}: {error}") from error
    _check_baseline_variant(settings, variant_names(baseline))
    return baseline


def _variant_of_this_run(settings: Settings) -> str | None:
    """Return the baseline variant, if this run has it and others to compare with it."""
    names, name = [variant.name for variant in settings.variants], settings.gate.baseline_variant
    return name if name in names and len(names) > 1 else None


def _variant_of_baseline(settings: Settings) -> str | None:
    return None if _variant_of_this_run(settings) else settings.gate.baseline_variant


def _check_baseline_variant(settings: Settings, in_baseline: Sequence[str]) -> None:
    name, own = _variant_of_baseline(settings), [variant.name for variant in settings.variants]
    if not name or name in in_baseline:
        return
    option = f"--bench-baseline-variant={name}"
    if name in own:
        raise InputError(f"{option}: that is the run's only variant; add another, or give a baseline that has it")
    where = "neither this run nor the baseline has" if in_baseline else "this run does not have"
    raise InputError(f"{option}: {where} that variant; {suggestion(name, {*own, *in_baseline})}")


def check_open_book(before: Conditions, after: Conditions, allowed: bool) -> None:
    """Refuse to compare an open-book run with a sealed one, unless that is `allowed`."""
    if before.open_book != after.open_book and not allowed:
        raise InputError("one run is open-book and the other sealed; --bench-compare-open-book compares them anyway")


def check_conditions(before: Conditions, after: Conditions) -> None:
    """Refuse to compare runs with different seeds, images or limits."""
    if changed := condition_changes(before, after):
        raise InputError(f"the runs had different conditions: {'; '.join(changed)}. Run both under the same ones")


def condition_changes(before: Conditions, after: Conditions) -> list[str]:
    """List how the seed, the image and the limits differ."""
    return _changes(_in_effect(before), _in_effect(after))


def _changes(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    def shown(value: object) -> object:
        return "unset" if value is None else value

    differing = [name for name in old if name in new and old[name] != new[name]]
    return [f"{name} was {shown(old[name])} and is now {shown(new[name])}" for name in differing]


def _in_effect(conditions: Conditions) -> dict[str, object]:
    found = conditions.model_dump(exclude={"open_book"})
    for phase in ("agent_timeout_multiplier", "verifier_timeout_multiplier"):
        if found[phase] == conditions.timeout_multiplier:
            found[phase] = None
    return {name.replace("_", "-"): value for name, value in found.items()}


def variant_names(summary: Summary) -> list[str]:
    return list(dict.fromkeys(result.variant for result in summary.results))


def pair_variants(before: Sequence[str], after: Sequence[str]) -> dict[str, str]:
    """Map each later variant to the earlier one that it is compared with: its namesake, or the only one."""
    if len(before) == len(after) == 1:
        return {after[0]: before[0]}
    pairs = {name: name for name in after if name in before}
    if not pairs:
        raise InputError(
            f"no variant is in both runs: one has {listing(list(before))} and the other {listing(list(after))}. "
            "Variants pair by name, unless each run has just one"
        )
    return pairs


def pair_results(before: Summary, after: Summary, variant: str | None = None) -> list[tuple[Result | None, Result]]:
    """Give each later result the earlier one on its pack, if any: that of `variant`, or else by `pair_variants`."""
    later = [each.name for each in after.settings.variants] or variant_names(after)
    names = dict.fromkeys(later, variant) if variant else pair_variants(variant_names(before), later)
    earlier = {(result.pack, result.variant): result for result in before.results}
    return [(earlier.get((result.pack, names.get(result.variant, ""))), result) for result in after.results]


def pair_for_gate(summary: Summary, baseline: Summary | None) -> Pairing:
    """Pair the run's results with its baseline variant's and with the baseline's, and say what is left over."""
    settings, reference = summary.settings, _variant_of_this_run(summary.settings)
    pairs: list[ResultPair] = []
    left: list[tuple[Result, Reason]] = []
    remarks: list[str] = []
    if reference:
        others = [pair for pair in pair_results(summary, summary, reference) if pair[1].variant != reference]
        pairs += [ResultPair(before, after, same_run=True) for before, after in _comparable(others)]
        left += _unpaired(others, reference, settings)
        if not others and not settings.shard:
            alone = Reason(decision="undecided", text="no other variant was run, so nothing was compared with it")
            left += [(result, alone) for result in summary.results]
    if baseline and summary.results:
        chosen = _variant_of_baseline(settings)
        candidates = pair_results(baseline, summary, chosen)
        for before, after in _comparable(candidates):
            pairs.append(ResultPair(before, after))
            if changes := setup_changes(baseline, summary, before, after):
                remarks.append(f"The baseline was made another way than {after.variant}: {'; '.join(changes)}.")
        left += _unpaired(candidates, "the baseline", settings)
        left += _not_run([each for each in baseline.results if chosen in (None, each.variant)], candidates)
    about = BaselineRun.model_validate(baseline, from_attributes=True) if baseline else None
    return Pairing(tuple(pairs), tuple(left), reference, about, tuple(dict.fromkeys(remarks)))


_Candidates = Sequence[tuple[Result | None, Result]]


def _comparable(candidates: _Candidates) -> list[tuple[Result, Result]]:
    return [(before, after) for before, after in candidates if before and unchanged_pairs(before, after)]


def _unpaired(candidates: _Candidates, other: str, settings: Settings) -> Iterator[tuple[Result, Reason]]:
    # A new pack or variant must not break CI, but a gate that compared nothing at all has shown nothing.
    decision: Decision = "met" if settings.shard or _comparable(candidates) else "undecided"
    for before, after in candidates:
        if not before:
            yield after, Reason(decision=decision, text=f"not compared, as {other} has no result for it")
        elif not unchanged_pairs(before, after):
            covered = f"compared 0 of {other}'s {count(len(before.scenarios), 'scenario')}"
            earlier = {each.id for each in before.scenarios}
            if changed := [each.id for each in after.scenarios if each.id in earlier]:
                # The gate was meant to guard this pack, whatever it compared of another.
                text = f"{covered}, as all that are in both have changed: {listing(changed, MOST_CHANGED)}"
                text += ". Renew the baseline"
                yield after, Reason(decision="met" if settings.shard else "undecided", text=text)
            else:
                yield after, Reason(decision=decision, text=f"{covered}, as none is in both")


def _not_run(earlier: Sequence[Result], candidates: _Candidates) -> Iterator[tuple[Result, Reason]]:
    used = {(before.pack, before.variant) for before, _ in candidates if before}
    for result in earlier:
        if (result.pack, result.variant) not in used:
            covered = f"compared 0 of the baseline's {count(len(result.scenarios), 'scenario')}"
            yield result, Reason(decision="met", text=f"{covered}, as this run lacks it")


def setup_changes(before: Summary, after: Summary, old: Result, new: Result) -> list[str]:
    """List how the model was asked in another way than before, or worked elsewhere. That can move a score."""
    one, other = _variant(before, old), _variant(after, new)
    changes = _changes(_way_of_asking(before, one), _way_of_asking(after, other))
    if all(places := [_back_ends(before, old), _back_ends(after, new)]):
        changes += _changes(*({"the back end": place} for place in places))
    if one.system_prompt != other.system_prompt:
        how = "is new" if not one.system_prompt else "differs" if other.system_prompt else "is gone"
        changes.append(f"the system prompt {how}")
    # Only the keys are named, as an old run may hold a secret among the values.
    keys = one.extra_body | other.extra_body
    if differing := [key for key in keys if one.extra_body.get(key, ...) != other.extra_body.get(key, ...)]:
        changes.append(f"extra-body differs in {listing(differing)}")
    return changes


def _back_ends(summary: Summary, result: Result) -> str:
    effort = summary.efforts_on(result.pack).get(result.variant)
    return listing(effort.workspaces if effort else ())


def _variant(summary: Summary, result: Result) -> Variant:
    found = (variant for variant in summary.settings.variants if variant.name == result.variant)
    return next(found, Variant(name=result.variant, agent=result.agent))


def _way_of_asking(summary: Summary, variant: Variant) -> dict[str, object]:
    sampling: dict[str, object] = {"max-tokens": variant.max_tokens, "temperature": variant.temperature}
    if variant.agent != "model":
        return sampling
    facts = summary.agents.get(variant.name, {})  # A run that does not say used chat, and did not stream.
    return {"the API": facts.get("api", "chat"), "streaming": "on" if facts.get("stream") else "off"} | sampling
