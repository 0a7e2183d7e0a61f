"""One item's attempt, from its start to its record."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.agents.scripted import ReferenceAgent, ScriptedAgent
from pytest_termbench.formats.protocol import Example, Stage, Task
from pytest_termbench.plugin.bench import Bench
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.score import Score
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.protocol import Workspace


@dataclass
class Progress:
    """How far an attempt has come. Dropped once it is reported, as pytest keeps every item to the end."""

    started_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    started: float = field(default_factory=time.monotonic)
    setup_seconds: float | None = None
    backend: str | None = None
    stage: Stage[Any] | None = None
    evidence: Evidence | None = None
    score: Score | None = None


class Job:
    def __init__(self, bench: Bench, task: Task[Any], trial: Trial | None, example: Example | None = None) -> None:
        self.bench = bench
        self.task = task
        self.example = example
        self._trial = trial
        self.progress = Progress()

    @property
    def runnable(self) -> bool:
        """False when there is no model or agent to run it with."""
        return self._trial is not None

    @property
    def trial(self) -> Trial:
        assert self._trial is not None
        return self._trial

    @property
    def source(self) -> tuple[Path, int]:
        return self.task.source

    @property
    def agent(self) -> Agent:
        if self.example is None:
            return self.bench.agent(self.trial.variant)
        context, solution = self.bench.context(self.trial.variant), self.example.solution
        return ReferenceAgent(context) if solution is None else ScriptedAgent(context, solution)

    def open_stage(self) -> AbstractContextManager[Stage[Any]]:
        self.progress = Progress(backend=self.bench.backend.name)
        return self.task.stage(self.trial, self.agent, self.bench.backend)

    def staged(self, stage: Stage[Any]) -> Workspace:
        self.progress.stage = stage
        self.progress.setup_seconds = time.monotonic() - self.progress.started
        return stage.workspace

    def assert_passes(self, score: Score) -> None:
        """Keep `score` as the result, and fail the test unless it is good enough."""
        __tracebackhide__ = True
        self.progress.score = score
        if self.example is not None:
            from pytest_termbench.plugin.audit import objection

            complaint = objection(self.example, score)
        elif self.bench.settings.verify_canonical and score.score != 100:
            complaint = f"The reference solution scores {score.score}, not 100."
        else:
            complaint = None if score.status == "pass" else ""
        if complaint is not None:
            pytest.fail("\n\n".join(filter(None, [complaint, self.explain(*self.result(score))])), pytrace=False)

    def explain(self, record: Record, transcript: Transcript) -> str:
        from pytest_termbench.reporting.terminal import explain

        hide = self.bench.secrets.hide_in
        record = Record.model_validate(hide(record.model_dump()))
        return explain(record, Transcript.model_validate(hide(transcript.model_dump())), self.source)

    def result(self, outcome: Score | AttemptError) -> tuple[Record, Transcript]:
        from pytest_termbench.scoring.diff import describe_changes

        evidence = self.progress.evidence
        error = outcome if isinstance(outcome, AttemptError) else None
        if evidence is None:
            transcript = Transcript(attempt=(error and error.attempt) or Attempt())
        else:
            diff = describe_changes(evidence.before, evidence.after)
            transcript = Transcript(prompt=evidence.prompt, attempt=evidence.attempt, diff=diff, logs={**evidence.logs})
        score = outcome if isinstance(outcome, Score) else Score(status="error")
        attempt = transcript.attempt
        record = Record(
            **self._identity(),
            **score.model_dump(exclude={"details"}),
            **_effort(attempt),
            stop_reason=error.stop_reason if error else attempt.stop_reason,
            error=str(error) if error else None,
            seconds=self._seconds(attempt),
            details=attempt.details | score.details,
        )
        return record, transcript

    def _identity(self) -> dict[str, Any]:
        trial, progress = self.trial, self.progress
        return trial.key._asdict() | {
            "agent": trial.variant.agent,
            "model": trial.variant.model,
            "category": trial.scenario.category,
            "digest": trial.scenario.digest,
            "seed": trial.seed,
            "workspace": progress.backend,
            "image": progress.stage.workspace.image if progress.stage else None,
            "started_at": progress.started_at,
        }

    def _seconds(self, attempt: Attempt) -> dict[str, float]:
        progress = self.progress
        seconds = {"setup": progress.setup_seconds or time.monotonic() - progress.started}
        seconds.update(progress.evidence.seconds if progress.evidence else {})
        if replies := [step.seconds for step in attempt.steps if step.seconds is not None]:
            seconds["model"] = sum(replies)
        return {phase: round(amount, 3) for phase, amount in seconds.items()}


JOB = pytest.StashKey[Job]()


def _effort(attempt: Attempt) -> dict[str, Any]:
    replies = [step for step in attempt.steps if step.source == "agent"]
    return {
        "verdict": attempt.verdict,
        "usage": attempt.usage,
        "replies": len(replies),
        "cut_off_replies": sum(step.cut_off for step in replies),
        "calls": len(attempt.calls),
        "sampling": attempt.sampling,
        "adjustments": attempt.adjustments,
    }
