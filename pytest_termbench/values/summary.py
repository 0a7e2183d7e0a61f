"""What a run came to: the file `summary.json`. Scores run from 0 to 100 and are not rounded.

A summary may be read back as a baseline, so each figure must lie in its range and each total agree with its parts.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, JsonValue, model_validator

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.base import FORMAT, Value
from pytest_termbench.values.manifest import Origin
from pytest_termbench.values.scenario import PackInfo
from pytest_termbench.values.score import STATUSES, Axis, Level, Miss, Points, Status
from pytest_termbench.values.settings import Settings

Decision = Literal["met", "missed", "undecided"]
Mean = Annotated[float, Field(ge=0, le=100)]
Difference = Annotated[float, Field(ge=-100, le=100)]
Chance = Annotated[float, Field(ge=0, le=1)]


class Interval(Value):
    """A 95% confidence interval, with the scenario as the unit: it says what would hold on others of the kind."""

    low: Difference
    high: Difference


class Outcome(Value):
    """One planned attempt. An error or a missing result has no score."""

    attempt: int
    status: Status | Literal["missing"]
    score: Points | None = None
    correctness: Level | None = None
    efficiency: Level | None = None
    discipline: Level | None = None
    stop_reason: str | None = None
    not_checked: tuple[Miss, ...] | None = None
    """The checks and budgets that had no evidence. None where that was not recorded."""

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if (self.score is None) != (self.status in ("error", "missing")):
            raise ValueError(f"the status is {self.status}, but there is {'no' if self.score is None else 'a'} score")
        return self


class ScenarioResult(Value):
    id: str
    category: str
    digest: str
    inputs_digest: str | None = None
    """A wider hash, which also covers what a Python test uses."""
    score: Mean | None
    """The mean of its scored attempts."""
    attempts: tuple[Outcome, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        _check_distinct("attempt", (outcome.attempt for outcome in self.attempts))
        _check_mean(f"the score of {self.id}", self.score, [(outcome.score, 1) for outcome in self.attempts])
        return self

    @property
    def scored(self) -> int:
        return sum(outcome.score is not None for outcome in self.attempts)

    @property
    def passed(self) -> int:
        return sum(outcome.status == "pass" for outcome in self.attempts)


class CategoryResult(Value):
    title: str
    weight: FiniteFloat
    score: Mean | None
    counts: dict[Status, int]
    axes: dict[Axis, Mean | None]


class Result(Value):
    """One variant on one pack. It follows from the grades alone, so it is the same however the run was divided."""

    pack: str
    variant: str
    agent: str
    model: str | None
    digest: str
    """A hash of the scenarios that were planned."""
    score: Mean | None
    interval: Interval | None
    score_errors_as_zero: Mean
    """With 0 for each error and each missing result."""
    complete: bool
    counts: dict[Status, int]
    missing: int
    axes: dict[Axis, Mean | None]
    """Each axis as a percentage of its top level, weighted like the score."""
    categories: dict[str, CategoryResult]
    pass_at_k: dict[int, Chance]
    """The chance, from 0 to 1, that at least one of k attempts at a scenario passes."""
    pass_hat_k: dict[int, Chance]
    """The chance that all of k attempts pass."""
    flaky: tuple[str, ...]
    stop_reasons: dict[str, int]
    scenarios: tuple[ScenarioResult, ...]
    left_out: tuple[str, ...] = ()
    """The ids that `--bench-leave-out` kept out of these totals."""

    @model_validator(mode="after")
    def _check_totals(self) -> Self:
        _check_distinct("scenario", (scenario.id for scenario in self.scenarios))
        found = Counter(outcome.status for scenario in self.scenarios for outcome in scenario.attempts)
        counted = {status: found[status] for status in STATUSES}, found["missing"]
        if (self.counts, self.missing) != counted or self.complete == bool(self.unscored):
            raise ValueError("counts, missing or complete do not agree with the attempts")
        if set(self.categories) != {scenario.category for scenario in self.scenarios}:
            raise ValueError("the categories are not those of the scenarios")
        for name, category in self.categories.items():
            members = [(scenario.score, 1) for scenario in self.scenarios if scenario.category == name]
            _check_mean(f"the score of the category {name}", category.score, members, may_round=True)
        parts = [(category.score, category.weight) for category in self.categories.values()]
        if any(weight for score, weight in parts if score is not None) or all(score is None for score, _ in parts):
            _check_mean("the score", self.score, parts, may_round=True)
        return self

    @property
    def unscored(self) -> int:
        return self.counts["error"] + self.missing

    @property
    def not_fully_checked(self) -> int:
        """Count the attempts that have a score, though a check or a budget had no evidence."""
        return sum(bool(outcome.not_checked) for scenario in self.scenarios for outcome in scenario.attempts)


class Effort(Value):
    """What one variant spent on one pack, and under which circumstances."""

    pack: str
    variant: str
    usage: Usage
    seconds: dict[str, FiniteFloat]
    """The sum over attempts, by phase."""
    replies: int
    seconds_per_reply: FiniteFloat | None
    cut_off_rate: FiniteFloat | None
    """The share of replies, from 0 to 1, that ran into the token cap."""
    adjustments: dict[str, int]
    """Each with the number of attempts that it touched."""
    errors: dict[str, str]
    """By stop reason, the message of one attempt that ended in that error."""
    sampling: tuple[dict[str, JsonValue], ...]
    workspaces: tuple[str, ...]
    images: tuple[str, ...]
    scenario_errors: dict[str, dict[str, str]] = {}
    """For the stop reasons that lie with a scenario, the first line of each one's own message, by its id."""


class Change(Value):
    scenario: str
    before: Mean
    after: Mean


class Comparison(Value):
    """`variant` less `against`, paired over the scenarios that both scored with the same content."""

    pack: str
    variant: str
    against: str
    paired: int
    difference: Difference | None
    interval: Interval | None
    changes: tuple[Change, ...]
    """The scenarios whose score differs, the worst drop first."""
    left_out: dict[str, Literal["added", "removed", "changed", "unscored"]]
    p_value: Chance | None = None
    """The chance that the noise between attempts alone moves the score this far, in this direction."""
    beyond_noise: bool | None = None
    """The score changed on these very scenarios."""
    same_run: bool = False
    """In a gate: `against` is a variant of this run, not of the baseline."""
    not_checked_for_variant: dict[str, tuple[str, ...]] = {}
    """By scenario, the kinds of check that `against` was judged by and `variant` was not."""
    not_checked_for_against: dict[str, tuple[str, ...]] = {}
    """And the other way round."""

    @property
    def significant(self) -> bool:
        """Return True if the difference would hold on other scenarios of the kind."""
        return self.interval is not None and not self.interval.low <= 0 <= self.interval.high


class Reason(Value):
    """One of the gate's conditions, and how it stands."""

    decision: Decision
    text: str


class BaselineRun(Value):
    """The run that a gate compared with."""

    id: str
    started_at: str
    origin: Origin = Origin()


class GateResult(Value):
    decision: Decision
    exit_code: Literal[0, 1, 3]
    reasons: tuple[Reason, ...]
    comparisons: tuple[Comparison, ...] = ()
    """With the baseline, and with the baseline variant."""
    baseline: BaselineRun | None = None
    remarks: tuple[str, ...] = ()
    """What may explain a change, and decides nothing."""
    needs_another_round: bool = False
    """Every attempt has a score, but `--bench-max-attempts` asks for more."""


class Summary(Value):
    format: int = FORMAT
    id: str
    started_at: str
    origin: Origin = Origin()
    complete: bool
    problems: tuple[str, ...] = ()
    """Why the run is not whole, beyond the errors and missing results that `results` counts."""
    gate: GateResult | None = None
    settings: Settings
    versions: dict[str, str] = {}
    agents: dict[str, dict[str, JsonValue]] = {}
    packs: dict[str, PackInfo]
    results: tuple[Result, ...]
    efforts: tuple[Effort, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    """Each variant against the best on its pack."""

    @model_validator(mode="after")
    def _check_results(self) -> Self:
        _check_distinct("result", (f"{result.variant} on {result.pack}" for result in self.results))
        efforts = {(effort.pack, effort.variant) for effort in self.efforts}
        for result in self.results:
            if result.pack not in self.packs or (result.pack, result.variant) not in efforts:
                raise ValueError(f"packs or efforts lack an entry for {result.variant} on {result.pack}")
            if self.complete and not result.complete:
                raise ValueError(f"the run is called complete, but {result.variant} on {result.pack} is not")
        return self

    def effort(self, result: Result) -> Effort:
        return self.efforts_on(result.pack)[result.variant]

    def efforts_on(self, pack: str) -> dict[str, Effort]:
        """Return each variant's effort on one pack."""
        return {effort.variant: effort for effort in self.efforts if effort.pack == pack}

    def ranking(self, pack: str) -> list[Result]:
        """Return the variants on one pack, the best first."""
        results = [result for result in self.results if result.pack == pack]
        return sorted(results, key=lambda result: (result.score is None, -(result.score or 0)))


def _check_distinct(noun: str, names: Iterable[Hashable]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"the {noun} {name} is there {times} times")


def _check_mean(
    name: str, stated: float | None, parts: Sequence[tuple[float | None, float]], *, may_round: bool = False
) -> None:
    """Raise `ValueError` unless `stated` is the weighted mean of the parts that have a score."""
    scored = [(score, weight) for score, weight in parts if score is not None]
    mean = fmean([score for score, _ in scored], [weight for _, weight in scored]) if scored else None
    if stated is None or mean is None:
        agrees = stated is mean
    else:
        agrees = math.isclose(stated, mean, abs_tol=1e-6 + (0.5 if may_round and stated.is_integer() else 0))
    if not agrees:
        given, due = ("none" if each is None else f"{each:g}" for each in (stated, mean))
        raise ValueError(f"{name} is {given}, but its attempts come to {due}")
