"""What a run set out to do, written before its first attempt."""

from collections.abc import Collection, Sequence
from typing import Self

from pydantic import Field, JsonValue, model_validator

from pytest_termbench.values.base import FORMAT, Value
from pytest_termbench.values.scenario import PackInfo, ScenarioInfo
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.trial import Key


class Plan(Value):
    """What collection found. A shard's plan holds every shard's keys, so that a merge can tell what is missing."""

    packs: tuple[PackInfo, ...] = ()
    scenarios: tuple[ScenarioInfo, ...] = ()
    keys: tuple[Key, ...] = ()
    uncollected: tuple[str, ...] = ()
    """The pytest nodes that could not be collected. The run is not whole until their scenarios have joined it."""
    left_out: tuple[tuple[str, str], ...] = ()
    """What `--bench-leave-out` kept out of the run, by pack and id."""

    @model_validator(mode="after")
    def _describes_its_scenarios(self) -> Self:
        if unknown := {key[:2] for key in self.keys} - {(one.pack, one.id) for one in self.scenarios}:
            raise ValueError(f"{min(unknown)[1]} is planned, but is not among the scenarios")
        return self

    def joined(self, other: "Plan") -> "Plan":
        """Return a plan with all of both. Where they describe the same pack or scenario, `other` stands."""
        packs = {pack.name: pack for pack in (*self.packs, *other.packs)}
        scenarios = {(one.pack, one.id): one for one in (*self.scenarios, *other.scenarios)}
        return Plan(
            packs=tuple(packs[name] for name in sorted(packs)),
            scenarios=tuple(scenarios[name] for name in sorted(scenarios)),
            keys=tuple(sorted({*self.keys, *other.keys})),
            uncollected=tuple(sorted({*self.uncollected, *other.uncollected})),
            left_out=tuple(sorted({*self.left_out, *other.left_out})),
        )

    def without(self, names: Collection[tuple[str, str]]) -> "Plan":
        """Return the plan with these scenarios, by pack and id, left out."""
        scenarios = tuple(one for one in self.scenarios if (one.pack, one.id) not in names)
        return Plan(
            packs=tuple(pack for pack in self.packs if any(one.pack == pack.name for one in scenarios)),
            scenarios=scenarios,
            keys=tuple(key for key in self.keys if key[:2] not in names),
            uncollected=self.uncollected,
            left_out=tuple(sorted({*self.left_out, *names})),
        )

    def with_rounds(self, numbers: Sequence[int]) -> "Plan":
        """Return the plan with these attempts added for each of its scenarios and variants."""
        added = {key._replace(attempt=number) for key in self.keys for number in numbers}
        return self.model_copy(update={"keys": tuple(sorted(added.union(self.keys)))})


class Origin(Value):
    """Where a run was made: the state of the user's repository, and the CI job."""

    commit: str | None = None
    branch: str | None = None
    job_url: str | None = None


class Manifest(Value):
    """The file `run.json`."""

    format: int = FORMAT
    id: str
    started_at: str
    origin: Origin = Field(default_factory=Origin)
    settings: Settings
    plan: Plan
    versions: dict[str, str] = {}
    agents: dict[str, dict[str, JsonValue]] = {}
    """By variant, what its agent said of itself, such as a binary's hash."""
    problems: tuple[str, ...] = ()
    """Why the run can never be whole. Resuming and merging keep these."""
