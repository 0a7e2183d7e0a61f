"""One attempt at a task: its steps in turn, from the container's start to the evidence."""

from collections.abc import Set
from contextlib import ExitStack, nullcontext, suppress

from pytest_termbench.agents.abilities import require_abilities
from pytest_termbench.agents.dialog import Dialog
from pytest_termbench.formats.terminal_bench.containers import Containers
from pytest_termbench.formats.terminal_bench.fresh_verifier import can_be_prepared
from pytest_termbench.formats.terminal_bench.grading import VERIFIER_LOG, RewardEvidence, StepResult, Tampering
from pytest_termbench.formats.terminal_bench.plan import PlannedStep, plan_steps
from pytest_termbench.formats.terminal_bench.reward import Reward, combine
from pytest_termbench.formats.terminal_bench.snapshots import small_snapshot
from pytest_termbench.formats.terminal_bench.step_run import Outcome, StepRun
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, TermbenchError, WorkspaceDestroyedError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.trial import Key
from pytest_termbench.workspace.blame import hand_over, without_the_agent
from pytest_termbench.workspace.clock import AgentClock

_ENDED_EARLY = "the task's container ended before the agent came"


class TaskStage:
    def __init__(self, containers: Containers, key: Key, stack: ExitStack) -> None:
        self._containers = containers
        self._steps = plan_steps(containers, key)
        require_abilities(containers.agent, self._steps[0].assignment)
        self._container = stack.enter_context(containers.for_agent())
        self.workspace = self._container.workspace
        self._dialog = Dialog(containers.agent, self.workspace)
        self._findings: list[Tampering] = []
        self._outcomes: list[Outcome] = []
        self._before = Tree()
        with without_the_agent(_ENDED_EARLY):
            if problem := self._steps[0].prepare(self.workspace):
                raise AttemptError(Stop.SETUP_FAILED, f"step {self._steps[0].step.name}: {problem}")
            self._run = self._begin(self._steps[0], frozenset())

    def run(self) -> RewardEvidence:
        with without_the_agent(_ENDED_EARLY):
            self._before = small_snapshot(self.workspace)
        with AgentClock(self.workspace) as clock:
            for planned in self._steps:
                if ending := self._run_step(planned):
                    break
        return self._evidence(ending, clock.seconds)

    def _run_step(self, planned: PlannedStep) -> str | None:
        """Prepare a step, let the agent work, and check. Return why no further step can follow, if none can."""
        self._outcomes.append(outcome := Outcome())
        try:
            if not planned.before or self._prepare_later_step(planned, outcome):
                attempt = self._work(planned)
                time_left = self._time_left(planned, attempt)
                self._run.check(attempt, outcome, time_left=time_left, snapshot=bool(self._before.entries))
        except WorkspaceDestroyedError as error:
            outcome.reward = Reward(problem=f"the container did not survive the agent's work: {error}")
            outcome.stop, outcome.after = Stop.WORKSPACE_DESTROYED, Tree()
        except AttemptError as error:
            if not self._findings:
                attempt = error.attempt or (self._dialog.attempt if self._dialog.exchanges else Attempt())
                attempt = attempt.model_copy(update={"logs": {**attempt.logs, **self._logs()}})
                raise error.with_attempt(attempt) from error
            outcome.reward, outcome.after = Reward(problem=str(error)), Tree()

        name = f"step {planned.step.name}"
        if self._findings or outcome.late_work:
            return f"the agent broke the rules in {name}"
        if outcome.reward.value is None:
            return f"{name} had no reward"
        shortfall = outcome.reward.shortfall(planned.step.min_reward)
        return shortfall and f"in {name} {shortfall}"

    def _prepare_later_step(self, planned: PlannedStep, outcome: Outcome) -> bool:
        """Prepare a later step. If that fails, find out whether the agent's earlier work is why."""
        agents_processes = self._run.make_room(planned)
        problem = planned.prepare(self.workspace)
        if problem is None:
            self._run = self._begin(planned, agents_processes)
            return True
        with without_the_agent("the task's setup wrecked a container that no agent had touched", Stop.SETUP_FAILED):
            if not can_be_prepared(planned):
                raise AttemptError(Stop.SETUP_FAILED, f"step {planned.step.name}: {problem}")
        outcome.reward = Reward(problem=f"on what the agent had left, {problem}")
        return False

    def _begin(self, planned: PlannedStep, agents_processes: Set[int]) -> StepRun:
        run = StepRun(planned, self._container, self._findings, agents_processes)
        self._container.note_blocked("setup")
        return run

    def _work(self, planned: PlannedStep) -> Attempt:
        dialog = self._dialog
        with without_the_agent(_ENDED_EARLY) if not planned.before else nullcontext():
            self._container.enter(planned.step.agent)
        if not planned.before:
            hand_over(self.workspace)
        if planned.step.continues and dialog.may_go_on:
            dialog.set_task(planned.assignment)
        else:
            # A conversation that was cut off cannot be resumed.
            dialog.begin_anew(planned.assignment, with_story=planned.step.continues)
        return dialog.task_attempt

    def _time_left(self, planned: PlannedStep, attempt: Attempt) -> float | None:
        if (limit := planned.assignment.time_limit) is None:
            return None
        return 0.0 if attempt.stop_reason == Stop.AGENT_TIMEOUT else max(limit - self._dialog.last_seconds, 0.0)

    def _evidence(self, ending: str | None, seconds: float) -> RewardEvidence:
        config, last, attempt = self._containers.definition.config, self._outcomes[-1], self._dialog.attempt
        changes: dict[str, object] = {"adjustments": (*attempt.adjustments, *self._containers.variables.notes())}
        if last.stop:
            details = {**attempt.details, "agent_stop_reason": attempt.stop_reason}
            changes |= {"stop_reason": last.stop.value, "details": details}
        names = [planned.step.name for planned in self._steps]
        steps = [StepResult(name, each.reward, each.output) for name, each in zip(names, self._outcomes, strict=False)]
        steps += [StepResult(name, None, ending or "") for name in names[len(steps) :]]
        return RewardEvidence(
            prompt=self._steps[0].assignment.prompt,
            attempt=attempt.model_copy(update=changes),
            before=self._before if last.after.entries else Tree(),
            after=last.after,
            reward=combine([outcome.reward for outcome in self._outcomes], config.multi_step_reward_strategy),
            steps=tuple(steps) if config.steps else (),
            findings=tuple(dict.fromkeys(self._findings)),
            late_work=last.late_work,
            logs=self._logs(),
            seconds={"agent": self._dialog.seconds, "checks": max(seconds - self._dialog.seconds, 0.0)},
        )

    def _logs(self) -> dict[str, str]:
        outputs = [
            f"--- step {planned.step.name} ---\n{outcome.output}" if planned.step.name else outcome.output
            for planned, outcome in zip(self._steps, self._outcomes, strict=False)
        ]
        logs = {
            "artifacts left behind": "\n".join(line for outcome in self._outcomes for line in outcome.left_behind),
            "blocked connections": "\n".join(dict.fromkeys(self._containers.blocked)),
        }
        if sidecars := self._container.sidecars:
            with suppress(TermbenchError):
                logs |= {f"service {name}": text for name, text in sidecars.sidecar_logs().items()}
        return {VERIFIER_LOG: "\n".join(outputs), **{name: text for name, text in logs.items() if text}}
