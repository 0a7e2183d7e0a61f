"""What the user asked for."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from pytest_termbench.values.base import HostPath, Value
from pytest_termbench.values.price import Price


class Variant(Value):
    """One thing under test. It names the variable that holds its key, and never holds the key."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    agent: str = "model"
    model: str | None = None
    base_url: str | None = None
    """None leaves it to the provider's variable, such as `OPENAI_BASE_URL`."""
    key_env: str | None = None
    """None means the provider's usual variable, such as `OPENAI_API_KEY`."""
    api: str = "auto"
    """`auto`, or a name in the providers' table of APIs."""
    stream: bool = False
    """Stream from the start, and not only once a server has shown that it needs it."""
    header: dict[str, str] = {}
    """By request header, the variable that holds its value."""
    system_prompt: str | None = None
    """The user's own instructions: the file's text, so that a stored run needs no file."""
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, gt=0)
    extra_body: dict[str, JsonValue] = {}
    context_window: int | None = Field(default=None, gt=0)
    price: Price | None = None

    replay: HostPath | None = None
    """The run folder that the `replay` agent plays."""
    recipe: HostPath | None = None
    """The recipe file of the user's own. `agent` is then its name without the folder."""
    pilot_binary: HostPath | None = None
    agent_command: str | None = None
    agent_setup: HostPath | None = None
    """A script that joins an agent program's cached image layer."""
    agent_env: tuple[str, ...] = ()
    """Names of host variables that an agent program receives."""
    agent_options: dict[str, JsonValue] = {}
    """Settings that only one agent knows. That agent validates them."""
    direct: bool = False
    """An agent program reaches the provider itself, with the real key, and not through the relay."""


class Gate(Value):
    """What a run must reach."""

    model_config = ConfigDict(allow_inf_nan=False)

    fail_under: tuple[str, ...] = ()
    """Floors as typed: `80` overall, `NAME=70` for a category or an axis."""
    must_pass: tuple[str, ...] = ()
    baseline: HostPath | None = None
    tolerance: float = Field(default=5.0, ge=0)
    significant: bool = False
    """A drop counts only when it is beyond the noise between attempts."""
    compare_open_book: bool = False
    baseline_variant: str | None = None
    """The variant that the others are compared with: one of this run's, or else of the baseline's."""
    max_attempts: int | None = Field(default=None, gt=0)
    """Rounds of attempts are added, up to this many, until the comparison is decided."""

    @property
    def active(self) -> bool:
        return bool(self.fail_under or self.must_pass or self.baseline or self.baseline_variant)


class Caps(Value):
    """Limits on the whole run, across workers."""

    model_config = ConfigDict(allow_inf_nan=False)

    max_time: float | None = Field(default=None, gt=0)
    max_total_tokens: int | None = Field(default=None, gt=0)
    max_cost: float | None = Field(default=None, gt=0)
    max_requests: int | None = Field(default=None, gt=0)
    """Requests in flight at once."""


class Conditions(Value):
    """What, beside the variant and the scenario, decides a score. Runs are comparable when these are equal."""

    model_config = ConfigDict(allow_inf_nan=False)

    seed: int = 0
    fault: str | None = None
    """The one of a scenario's `faults` that it gets, in place of the one that the seed draws."""
    image: str | None = None
    timeout_multiplier: float = Field(default=1.0, gt=0)
    agent_timeout_multiplier: float | None = Field(default=None, gt=0)
    verifier_timeout_multiplier: float | None = Field(default=None, gt=0)
    max_steps: int | None = Field(default=None, gt=0)
    open_book: bool = False
    allow_host: tuple[str, ...] = ()
    """Hosts that are added to each restricted network of a task."""

    def scale(self, seconds: float, phase: Literal["agent", "verifier", "other"] = "other") -> float:
        """Return a time limit under this run's multipliers."""
        own = {"agent": self.agent_timeout_multiplier, "verifier": self.verifier_timeout_multiplier}.get(phase)
        return seconds * (own or self.timeout_multiplier)


class Selection(Value):
    """Which scenarios were asked for."""

    paths: tuple[HostPath, ...] = ()
    markers: str = ""
    keywords: str = ""
    scenario: tuple[str, ...] = ()
    dataset: tuple[str, ...] = ()
    registry: HostPath | None = None


class Shard(Value):
    """Part `index` of `count`, from 1."""

    index: int
    count: int

    @model_validator(mode="after")
    def _is_one_of_the_parts(self) -> Self:
        if not 1 <= self.index <= self.count:
            raise ValueError(f"there is no part {self.index} of {self.count}")
        return self


class Settings(Value):
    variants: tuple[Variant, ...] = ()
    attempts: int = Field(default=1, gt=0)
    workspace: str = "auto"
    allow_env: tuple[str, ...] = ()
    """Host variables that a task's environment templates may read."""
    allow_compose: tuple[str, ...] = ()
    """The kinds of access to the host that a task's Compose file may ask for."""
    verify_canonical: bool = False
    conditions: Conditions = Conditions()
    selection: Selection = Selection()
    leave_out: tuple[str, ...] = ()
    """Ids or globs of scenarios that are not to be run, and of tasks that need not load."""
    shard: Shard | None = None
    caps: Caps = Caps()
    gate: Gate = Gate()
    label: dict[str, str] = {}
    """The user's own notes on the run."""

    @property
    def most_attempts(self) -> int:
        """Return how many attempts a scenario can get, with the rounds that the gate may add."""
        return max(self.attempts, self.gate.max_attempts or 0)
