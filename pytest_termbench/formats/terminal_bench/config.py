"""What `task.toml` may say, in both of its dialects."""

from __future__ import annotations

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from pytest_termbench.workspace.network.policy import allowed_host

NetworkMode = Literal["public", "no-network", "allowlist"]

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([GMK])", re.IGNORECASE)
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _megabytes(size: Any) -> int:
    match = _SIZE.fullmatch(size.strip()) if isinstance(size, str) else None
    if match is None:
        raise ValueError(f'{size!r} is not a size such as "2G" or "512M"')
    return int(float(match[1]) * _MEGABYTES[match[2].upper()])


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _spell_out_paths(entries: Any) -> Any:
    if not isinstance(entries, list):
        return entries
    return [{"source": entry} if isinstance(entry, str) else entry for entry in entries]


Size = Annotated[int, BeforeValidator(_megabytes)]
Positive = Annotated[float, BeforeValidator(_not_boolean), Field(gt=0)]
Pause = Annotated[float, Field(ge=0)]
Word = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Variables = dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Annotated[str, Field(pattern=r"^[^\x00]*$")]]


class Table(BaseModel):
    """Unknown keys are kept, so that the reader can warn of them."""

    model_config = ConfigDict(
        frozen=True, extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class Package(Table):
    name: Word
    version: str | None = None
    description: str = ""
    authors: list[Any] = []
    keywords: list[str] = []


class Healthcheck(Table):
    command: Word
    interval_sec: Pause = 5
    timeout_sec: Positive = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = Field(default=3, ge=0)


class Networked(Table):
    network_mode: NetworkMode | None = None
    allowed_hosts: list[Annotated[str, AfterValidator(allowed_host)]] | None = None

    @model_validator(mode="after")
    def _hosts_need_their_mode(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist" in the same table')
        return self


class McpServerTable(Table):
    name: Word
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: Word | None = None
    headers: dict[
        Annotated[str, Field(pattern=r"^[!#$%&'*+.^\w`|~-]+$")], Annotated[str, Field(pattern=r"^[^\r\n]*$")]
    ] = {}
    command: Word | None = None
    args: list[str] = []

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f"the transport {self.transport} needs `{needed}`")
        return self


class Environment(Networked):
    build_timeout_sec: Positive = 600
    docker_image: Word | None = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(_lower)] = "linux"
    cpus: Positive | None = None
    memory_mb: int | None = Field(default=None, gt=0)
    storage_mb: int | None = Field(default=None, ge=0)
    gpus: int | None = Field(default=None, ge=0)
    gpu_types: list[str] | None = None
    tpu: dict[str, Any] | None = None
    workdir: Word | None = None
    env: Variables = {}
    skills_dir: str | None = None
    healthcheck: Healthcheck | None = None
    mcp_servers: list[McpServerTable] = []

    memory: Size | None = None
    storage: Size | None = None
    allow_internet: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_bare_sizes_aside(cls, table: Any) -> Any:
        """Rename a size with no unit, so that it is ignored as in Harbor, but with a warning."""
        if not isinstance(table, dict):
            return table
        bare = {key for key in ("memory", "storage") if isinstance(table.get(key), int | float)}
        return {f"{key} = {value}" if key in bare else key: value for key, value in table.items()}

    @model_validator(mode="after")
    def _dialects_agree(self) -> Self:
        for name, old, new in (("memory", self.memory, self.memory_mb), ("storage", self.storage, self.storage_mb)):
            if old is not None and new is not None and old != new:
                raise ValueError(f"{name} is {old} MB but {name}_mb is {new}; keep one of them")
        return self

    @property
    def network(self) -> NetworkMode:
        return self.network_mode or ("no-network" if self.allow_internet is False else "public")


class AgentPhase(Networked):
    timeout_sec: Positive | None = None
    user: Word | None = None


class Collect(Table):
    command: Word
    service: str = "main"
    timeout_sec: Positive = 60
    user: Word | None = None


class VerifierPhase(Networked):
    timeout_sec: Positive = 600
    user: Word | None = None
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Collect] = []

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        if self.environment_mode == "shared" and self.environment:
            raise ValueError('environment_mode = "shared" contradicts [verifier.environment]')
        return self

    @property
    def separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class SolutionPhase(Table):
    env: Variables = {}


class Artifact(Table):
    source: Word
    destination: str | None = None
    exclude: list[str] = []
    service: str | None = None


Artifacts = Annotated[list[Artifact], BeforeValidator(_spell_out_paths)]


class StepTable(Table):
    name: Word
    agent: AgentPhase = Field(default_factory=AgentPhase)
    verifier: VerifierPhase = Field(default_factory=VerifierPhase)
    healthcheck: Healthcheck | None = None
    artifacts: Artifacts = []
    min_reward: float | dict[str, float] | None = None
    inherit_prior_session: bool = False
    dependencies: list[str] = []
    """Steps run in the order in which they are listed, whatever this says."""

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, name: str) -> str:
        if name in (".", "..") or re.search(r"[/\\]", name):
            raise ValueError(f"{name!r} is not the name of a folder in steps/")
        return name


class TaskConfig(Table):
    schema_version: str | None = None
    version: str | None = None
    source: str | None = None
    task: Package | None = None
    metadata: dict[str, Any] = {}
    agent: AgentPhase = Field(default_factory=AgentPhase)
    verifier: VerifierPhase = Field(default_factory=VerifierPhase)
    solution: SolutionPhase = Field(default_factory=SolutionPhase)
    environment: Environment = Field(default_factory=Environment)
    artifacts: Artifacts = []
    steps: list[StepTable] = []
    multi_step_reward_strategy: Literal["mean", "final"] | None = None

    @field_validator("steps")
    @classmethod
    def _names_differ(cls, steps: list[StepTable]) -> list[StepTable]:
        for name, count in Counter(step.name.casefold() for step in steps).items():
            if count > 1:
                raise ValueError(f"{count} steps are named {name!r}")
        return steps
