"""One variant's result on one pack."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from pytest_termbench.reporting import stats
from pytest_termbench.reporting.matching import natural
from pytest_termbench.reporting.not_checked import fully_checked
from pytest_termbench.reporting.stats import attempts_mean, inexact, pack_mean, shares
from pytest_termbench.support.text import both_ends
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.record import Record
from pytest_termbench.values.scenario import Category, PackInfo, ScenarioInfo
from pytest_termbench.values.score import AXES, STATUSES, Axis, Status
from pytest_termbench.values.settings import Variant
from pytest_termbench.values.stop import OF_THE_SCENARIO
from pytest_termbench.values.summary import CategoryResult, Effort, Interval, Outcome, Result, ScenarioResult


def total_scenario(scenario: ScenarioInfo, records: dict[int, Record | None]) -> ScenarioResult:
    """Total one scenario. `records` has an entry for each planned attempt."""
    outcomes = tuple(_outcome(attempt, records[attempt]) for attempt in sorted(records))
    return ScenarioResult(
        id=scenario.id,
        category=scenario.category,
        digest=scenario.digest,
        inputs_digest=scenario.inputs_digest,
        score=inexact(attempts_mean(outcomes)),
        attempts=outcomes,
    )


def total_variant(pack: PackInfo, variant: Variant, scenarios: Sequence[ScenarioResult]) -> Result:
    """Total one variant's scenarios by the pack's rule."""
    scenarios = sorted(scenarios, key=lambda scenario: natural(scenario.id))
    outcomes = [outcome for scenario in scenarios for outcome in scenario.attempts]
    scored = [scenario for scenario in scenarios if scenario.scored]
    contents = "".join(f"{scenario.id}\0{scenario.digest}\0" for scenario in scenarios)
    return Result(
        pack=pack.name,
        variant=variant.name,
        agent=variant.agent,
        model=variant.model,
        digest=hashlib.sha256(contents.encode()).hexdigest(),
        score=inexact(pack_mean(pack, scenarios)),
        interval=_interval(pack, scored),
        score_errors_as_zero=float(pack_mean(pack, scenarios, unscored=0) or 0),
        complete=all(outcome.score is not None for outcome in outcomes),
        counts=_counts(scenarios),
        missing=sum(outcome.status == "missing" for outcome in outcomes),
        axes=_axes(pack, scenarios),
        categories=_categories(pack, scenarios),
        pass_at_k=_rates(stats.pass_at_k, scored),
        pass_hat_k=_rates(stats.pass_hat_k, scored),
        flaky=tuple(scenario.id for scenario in scored if 0 < scenario.passed < scenario.scored),
        stop_reasons=dict(Counter(each.stop_reason for each in outcomes if each.stop_reason).most_common()),
        scenarios=tuple(scenarios),
    )


def _outcome(attempt: int, record: Record | None) -> Outcome:
    if record is None:
        return Outcome(attempt=attempt, status="missing")
    if record.status == "error" or record.score is None:
        return Outcome(attempt=attempt, status="error", stop_reason=record.stop_reason)
    return Outcome.model_validate(record, from_attributes=True)


def _counts(scenarios: Sequence[ScenarioResult]) -> dict[Status, int]:
    found = Counter(outcome.status for scenario in scenarios for outcome in scenario.attempts)
    return {status: found[status] for status in STATUSES}


def _axes(pack: PackInfo, scenarios: Sequence[ScenarioResult]) -> dict[Axis, float | None]:
    return {axis: inexact(pack_mean(pack, fully_checked(scenarios, axis), axis)) for axis in AXES}


def _interval(pack: PackInfo, scored: Sequence[ScenarioResult]) -> Interval | None:
    if not scored:
        return None
    weights = [float(share) for share in shares(pack, [scenario.category for scenario in scored])]
    return stats.score_interval([scenario.score or 0 for scenario in scored], weights)


def _categories(pack: PackInfo, scenarios: Sequence[ScenarioResult]) -> dict[str, CategoryResult]:
    present = {scenario.category for scenario in scenarios}
    names = [name for name in pack.categories if name in present] + sorted(present - set(pack.categories))
    results = {}
    for name in names:
        category = pack.categories.get(name, Category())
        members = [scenario for scenario in scenarios if scenario.category == name]
        results[name] = CategoryResult(
            title=category.title or name,
            weight=len(members) if pack.total == "flat" else category.weight,
            score=inexact(pack_mean(pack, members)),
            counts=_counts(members),
            axes=_axes(pack, members),
        )
    return results


def _rates(rate: Callable[[int, int, int], float], scored: Sequence[ScenarioResult]) -> dict[int, float]:
    """Average the rate for each k that every scenario has enough scored attempts for."""
    tallies = [(scenario.scored, scenario.passed) for scenario in scored]
    most = min((attempts for attempts, _ in tallies), default=0)
    return {k: fmean(rate(attempts, passed, k) for attempts, passed in tallies) for k in range(1, most + 1)}


def total_effort(pack: str, variant: str, records: Sequence[Record]) -> Effort:
    """Add up what one variant's attempts spent."""
    phases = sorted({phase for record in records for phase in record.seconds})
    seconds = {phase: round(math.fsum(record.seconds.get(phase, 0) for record in records), 3) for phase in phases}
    replies = sum(record.replies for record in records)
    sampling = {json.dumps(record.sampling, sort_keys=True): record.sampling for record in records if record.sampling}
    # An attempt that broke off may not know its usage, which is no reason to disown that of all the others.
    counted = [record for record in records if record.status != "error" or record.usage.tokens]
    own_errors: dict[str, dict[str, str]] = {}
    for record in records:
        if record.status == "error" and record.stop_reason in OF_THE_SCENARIO:
            message = both_ends((record.error or "").partition("\n")[0], 400)
            own_errors.setdefault(record.stop_reason, {}).setdefault(record.scenario, message)
    return Effort(
        pack=pack,
        variant=variant,
        usage=Usage.total(record.usage for record in counted),
        seconds=seconds,
        replies=replies,
        seconds_per_reply=seconds["model"] / replies if replies and seconds.get("model") else None,
        cut_off_rate=sum(record.cut_off_replies for record in records) / replies if replies else None,
        adjustments=dict(Counter(note for each in records for note in dict.fromkeys(each.adjustments)).most_common()),
        errors={record.stop_reason: record.error or "" for record in reversed(records) if record.status == "error"},
        sampling=tuple(sampling.values()),
        workspaces=tuple(sorted({record.workspace for record in records if record.workspace})),
        images=tuple(sorted({record.image for record in records if record.image})),
        scenario_errors=own_errors,
    )
