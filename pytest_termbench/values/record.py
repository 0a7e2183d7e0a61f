"""What is kept of an attempt."""

import math

from pydantic import Field, FiniteFloat, JsonValue, field_validator

from pytest_termbench.values.attempt import NO_USAGE, Attempt, Usage
from pytest_termbench.values.base import FORMAT, Value
from pytest_termbench.values.score import Level, Miss, Points, Status
from pytest_termbench.values.trial import Key


class Record(Value):
    """A line of `results.jsonl`."""

    format: int = FORMAT
    pack: str
    scenario: str
    variant: str
    agent: str
    model: str | None = None
    attempt: int

    status: Status
    score: Points | None = None
    correctness: Level | None = None
    efficiency: Level | None = None
    discipline: Level | None = None
    raw_reward: float | None = None
    stop_reason: str
    verdict: str | None = None
    error: str | None = None
    misses: tuple[Miss, ...] = ()
    not_checked: tuple[Miss, ...] | None = None
    """The checks and budgets that had no evidence. None where that was not recorded."""

    category: str
    digest: str
    seed: int | None = None
    fault: str | None = None
    """Which of the scenario's faults was drawn."""
    workspace: str | None = None
    image: str | None = None
    started_at: str | None = None
    seconds: dict[str, FiniteFloat] = {}
    """Time by phase: `setup`, `agent` and `checks`, and `model`, which is part of `agent`."""
    usage: Usage = NO_USAGE
    replies: int = 0
    cut_off_replies: int = 0
    calls: int = 0
    sampling: dict[str, JsonValue] = {}
    adjustments: tuple[str, ...] = ()
    details: dict[str, JsonValue] = {}
    trace: str | None = None
    """The transcript's file, relative to the run's folder. The journal fills it in."""

    @field_validator("usage")
    @classmethod
    def _is_in_range(cls, usage: Usage) -> Usage:
        if any(amount is not None and not 0 <= amount < math.inf for amount in usage.model_dump().values()):
            raise ValueError("must not be negative, nor infinite")
        return usage

    @property
    def is_scored(self) -> bool:
        """Return False for an error, which resuming repeats."""
        return self.status != "error" and self.score is not None

    @property
    def key(self) -> Key:
        return Key(self.pack, self.scenario, self.variant, self.attempt)


class Transcript(Value):
    """The bulky part of a result, kept in `traces/`."""

    prompt: str = ""
    attempt: Attempt = Field(default_factory=Attempt)
    diff: str = ""
    """What changed in the workspace, as a bounded unified diff."""
    logs: dict[str, str] = {}
