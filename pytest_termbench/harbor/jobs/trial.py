"""The parts of Harbor's `result.json` that an import reads."""

from datetime import datetime
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Span(_Part):
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def seconds(self) -> float | None:
        if self.started_at is None or self.finished_at is None:
            return None
        return round(self.finished_at.timestamp() - self.started_at.timestamp(), 3)


class Model(_Part):
    name: str
    provider: str | None = None


class AgentInfo(_Part):
    name: str
    version: str | None = None
    model_info: Model | None = None

    @property
    def model(self) -> str | None:
        model = self.model_info
        return "/".join(filter(None, (model.provider, model.name))) if model else None


class AgentResult(_Part):
    n_input_tokens: int | None = None
    n_cache_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None
    metadata: dict[str, Any] | None = None


class VerifierResult(_Part):
    rewards: dict[str, float] | None = None


class ExceptionInfo(_Part):
    exception_type: str
    exception_message: str = ""


class TaskId(_Part):
    path: str | None = None
    git_url: str | None = None


class TrialConfig(_Part):
    timeout_multiplier: float = 1.0
    agent_timeout_multiplier: float | None = None
    verifier_timeout_multiplier: float | None = None


class StepResult(_Part):
    step_name: str
    agent_result: AgentResult | None = None
    verifier_result: VerifierResult | None = None
    exception_info: ExceptionInfo | None = None
    agent_execution: Span | None = None
    verifier: Span | None = None


class HarborTrial(Span):
    task_name: str
    trial_name: str
    task_id: TaskId
    task_checksum: str
    source: str | None = None
    config: TrialConfig
    agent_info: AgentInfo
    agent_result: AgentResult | None = None
    verifier_result: VerifierResult | None = None
    reward_valid: bool | None = None
    exception_info: ExceptionInfo | None = None
    environment_setup: Span | None = None
    agent_execution: Span | None = None
    verifier: Span | None = None
    step_results: list[StepResult] | None = None

    @property
    def parts(self) -> "list[HarborTrial | StepResult]":
        """Return what holds the results: the trial itself, and each of its steps."""
        return [self, *(self.step_results or ())]

    @property
    def scenario(self) -> str:
        """Return the name of the task's folder, as in our own runs."""
        return PurePath(self.task_id.path or "").name or self.task_name.rpartition("/")[2]

    @property
    def pack(self) -> str:
        return (self.source or "").rpartition("/")[2] or PurePath(self.task_id.path or "").parent.name or "adhoc"

    @property
    def variant(self) -> str:
        return ":".join(filter(None, (self.agent_info.name, self.agent_info.model)))
