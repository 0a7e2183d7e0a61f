"""The life of one attempt, in order: `start`, `work`, `grade`, `judge`, `record` and `finish`.

pytest calls the first two from fixtures, the third as the test's body, the next two as it makes the report, and the
last on teardown. With `--bench-jobs`, `running/jobs.py` calls them all, for each attempt on a thread.
"""

import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.agents.replay import ReplayAgent
from pytest_termbench.agents.scripted import ReferenceAgent, ScriptedAgent
from pytest_termbench.formats.protocol import Stage
from pytest_termbench.reporting.failure import explain
from pytest_termbench.running import audit, blame
from pytest_termbench.running.plan import PlannedAttempt
from pytest_termbench.running.resources import Resources
from pytest_termbench.scoring.diff import describe_changes
from pytest_termbench.scoring.missing_trace import NO_TRACE, noting_reads, relied_on_missing_trace
from pytest_termbench.scoring.rubric import lower, settle
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.score import Miss, Score
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

_NO_FILE = "the workspace starts with no file to delete"


class AttemptRun:
    def __init__(self, planned: PlannedAttempt, resources: Resources) -> None:
        self.task, self.trial = planned.task, planned.trial
        self.evidence: Evidence | None = None
        self.output_was_read = False
        self._planned, self._resources = planned, resources
        self._started_at, self._started = datetime.now(UTC), time.monotonic()
        self._setup_seconds: float | None = None
        self._backend_name: str | None = None
        self._opened = ExitStack()
        self._stage: Stage[Any] | None = None
        self._shown: list[Evidence] = []
        self._score: Score | None = None
        self._outcome: Score | AttemptError | None = None

    def start(self) -> Workspace:
        """Start a fresh workspace, with what the agent needs in it, and seed it."""
        backend = self._resources.backend
        self._backend_name = backend.name
        if isinstance(agent := self.agent, ReplayAgent):
            # The scenario may have gained a fault since, and the seed then draws another.
            self.trial = replace(self.trial, chosen_fault=agent.stored_fault(self.trial.key))
        self._stage = self._opened.enter_context(self.task.stage(self.trial, agent, backend))
        if prepare := getattr(agent, "prepare_workspace", None):  # A user's class need not inherit from `Agent`.
            prepare(self._stage.workspace)
        self._setup_seconds = time.monotonic() - self._started
        return self._stage.workspace

    def work(self) -> Evidence:
        """Let the agent work, stop it, and gather the evidence."""
        assert self._stage is not None
        evidence: Evidence = self._stage.run()
        self.evidence = evidence
        return evidence

    def show(self, evidence: Evidence) -> Evidence:
        """Give the evidence to a Python test, which judges by its own asserts."""
        self.output_was_read = True
        self._shown.append(noting_reads(evidence))
        return self._shown[-1]

    def grade(self, score: Score | None = None) -> str | None:
        """Score the evidence, unless a Python test has. Return why the test must fail, or None if it passes."""
        score = score or self.task.grade(self.evidence)
        self._score = lower(self._score, score)
        if score.status == "error":
            return self.explain(self.judge())
        if self._planned.example is not None:
            complaint = audit.objection(self._planned.example, score)
        elif self.trial.settings.verify_canonical and score.score != 100:
            complaint = f"The reference solution scores {score.score}, not 100."
        else:
            complaint = None if score.status == "pass" else ""
        return None if complaint is None else "\n\n".join(filter(None, [complaint, self.explain(score)]))

    def judge(self, error: BaseException | None = None) -> Score | AttemptError:
        """Decide what the attempt comes to. A Python test may go on after a failure, and cannot undo it."""
        ending = blame.Ending(
            error=error,
            evidence=self.evidence,
            score=self._score,
            has_asserts=self._planned.has_asserts,
            output_was_read=self.output_was_read,
        )
        earlier, outcome = self._outcome, blame.judge(ending)
        if isinstance(outcome, Score) and relied_on_missing_trace(*self._shown):
            outcome = settle(outcome, [Miss(axis="discipline", kind="assert", message=NO_TRACE)])
        if isinstance(earlier, Score) and isinstance(outcome, Score):
            outcome = lower(earlier, outcome)
        elif earlier is not None:
            outcome = earlier
        self._outcome = outcome
        return outcome

    def record(self, outcome: Score | AttemptError) -> Record:
        """Hand the result to the run, which stores it at once."""
        coordinator, example = self._resources.coordinator, self._planned.example
        record, transcript = self._result(outcome)
        if example is None:
            coordinator.add_result(record, transcript)
        else:
            coordinator.add_audit_row(audit.AuditRow.of(example, self.trial, self.task.pack, outcome))
        if isinstance(outcome, AttemptError) and outcome.fatal:
            coordinator.stop(str(outcome))
        return record

    def finish(self) -> None:
        """Remove the workspace. Nothing that happens now changes the result."""
        self._opened.close()

    @property
    def agent(self) -> Agent:
        example, variant = self._planned.example, self.trial.variant
        if example is None:
            return self._resources.ready_agent(variant)
        context = self._resources.context(variant)
        return ReferenceAgent(context) if example.solution is None else ScriptedAgent(context, example.solution)

    @property
    def reason_to_skip(self) -> str | None:
        """Return why the example that was played shows nothing here, if it needs a file and there was none."""
        example, evidence = self._planned.example, self.evidence
        return _NO_FILE if example and evidence and example.lacks_files(evidence) else None

    @property
    def met_a_time_limit(self) -> bool:
        if (evidence := self.evidence) is None:
            return False
        calls, probes = evidence.attempt.calls, evidence.probes.values()
        timed_out = any(call.timed_out for call in calls) or any(probe.timed_out for probe in probes)
        return timed_out or evidence.attempt.stop_reason in (Stop.AGENT_TIMEOUT, Stop.VERIFIER_TIMEOUT)

    @property
    def has_failed(self) -> bool:
        """Return True if a Python test has met a failure or an error, whatever it goes on to do."""
        return any(each and getattr(each, "status", "error") != "pass" for each in (self._outcome, self._score))

    @property
    def workspace(self) -> Workspace | None:
        return self._stage.workspace if self._stage else None

    def explain(self, outcome: Score | AttemptError) -> str:
        """Describe a failure or an error for the user."""
        # Before the texts are shortened, which could leave half of a secret.
        record, transcript = (self._resources.secrets.hide_in(part.model_dump()) for part in self._result(outcome))
        return explain(Record.model_validate(record), Transcript.model_validate(transcript), self.task.source)

    def _result(self, outcome: Score | AttemptError) -> tuple[Record, Transcript]:
        trial, evidence = self.trial, self.evidence
        error = outcome if isinstance(outcome, AttemptError) else None
        score = outcome if isinstance(outcome, Score) else Score(status="error")
        if error and self._score and error.stop_reason == Stop.NOT_CHECKED:
            score = self._score
        if evidence is None:
            transcript = Transcript(attempt=(error and error.attempt) or Attempt())
        else:
            diff = describe_changes(evidence.before, evidence.after)
            # In a Python test, a follow-up may have met an error since.
            so_far = (error and error.attempt) or evidence.attempt
            transcript = Transcript(prompt=evidence.prompt, attempt=so_far, diff=diff, logs={**evidence.logs})
        attempt = transcript.attempt
        replies = [step for step in attempt.steps if step.source == "agent"]
        record = Record(
            **trial.key._asdict(),
            **score.model_dump(exclude={"details"}),
            agent=trial.variant.agent,
            model=trial.variant.model,
            stop_reason=error.stop_reason if error else attempt.stop_reason,
            verdict=attempt.verdict,
            error=str(error) if error else None,
            category=trial.scenario.category,
            digest=trial.scenario.digest,
            seed=trial.seed,
            fault=trial.fault,
            workspace=self._backend_name,
            image=self.workspace.image if self.workspace else None,
            started_at=self._started_at.isoformat(timespec="seconds"),
            seconds=self._seconds(attempt),
            usage=attempt.usage,
            replies=len(replies),
            cut_off_replies=sum(step.cut_off for step in replies),
            calls=len(attempt.calls),
            sampling=attempt.sampling,
            adjustments=attempt.adjustments,
            details=attempt.details | score.details,
        )
        return record, transcript

    def _seconds(self, attempt: Attempt) -> dict[str, float]:
        seconds = {"setup": self._setup_seconds or time.monotonic() - self._started}
        seconds.update(self.evidence.seconds if self.evidence else {})
        if replies := [step.seconds for step in attempt.steps if step.seconds is not None]:
            seconds["model"] = sum(replies)
        return {phase: round(amount, 3) for phase, amount in seconds.items()}
