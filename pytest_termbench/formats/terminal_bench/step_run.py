"""One step of an attempt, from the agent's turn to the verifier's reward."""

import json
from collections.abc import Set
from dataclasses import dataclass, field

from pytest_termbench.formats.terminal_bench import fresh_verifier
from pytest_termbench.formats.terminal_bench.artifacts import Artifacts
from pytest_termbench.formats.terminal_bench.containers import Container
from pytest_termbench.formats.terminal_bench.folders import OPEN_FOLDER
from pytest_termbench.formats.terminal_bench.grading import Tampering
from pytest_termbench.formats.terminal_bench.late_work import late_work
from pytest_termbench.formats.terminal_bench.plan import SOLUTION, SOLVE, PlannedStep
from pytest_termbench.formats.terminal_bench.reward import REWARD_FOLDER, Reward
from pytest_termbench.formats.terminal_bench.snapshots import small_snapshot
from pytest_termbench.formats.terminal_bench.tampering.forbidden_reads import find_forbidden_reads
from pytest_termbench.formats.terminal_bench.tampering.guard import Guard
from pytest_termbench.formats.terminal_bench.verifier import VerifierRun
from pytest_termbench.reporting.atif import trajectory_of
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.blame import without_the_agent

_AGENT_LOGS = "/logs/agent"


@dataclass
class Outcome:
    """What is known of a step. It is filled in as the checks go, as they may not get to their end."""

    reward: Reward = field(default_factory=Reward)
    stop: Stop | None = None
    """Why there is no reward."""
    output: str = ""
    after: Tree = field(default_factory=Tree)
    late_work: str = ""
    left_behind: list[str] = field(default_factory=list)


class StepRun:
    """Made once the step is prepared, just before the agent comes."""

    def __init__(
        self, planned: PlannedStep, container: Container, findings: list[Tampering], agents_processes: Set[int]
    ) -> None:
        self._planned, self._container, self._findings = planned, container, findings
        self._workspace, self._step = container.workspace, planned.step
        self._is_last = planned.step is planned.containers.definition.steps[-1]
        self._conditions = planned.containers.settings.conditions
        self._guard = Guard(
            self._workspace,
            planned.rules,
            planned.verifier,
            lambda: fresh_verifier.workspace_of(planned.containers.for_agent()),
            findings,
            agents_processes,
        )
        if self._conditions.open_book:
            self._guard.upload_tests()

    def check(self, attempt: Attempt, outcome: Outcome, *, time_left: float | None, snapshot: bool) -> None:
        """Stop the agent, look for tampering, and run the verifier."""
        workspace, container, rules = self._workspace, self._container, self._planned.rules
        workspace.stop_agent(keep_services=True)
        container.note_blocked("agent")
        given = self._guard.own_folders | ({SOLUTION} if self._played_reference(attempt) else set())
        self._findings += find_forbidden_reads(attempt, rules, given, workspace.workdir)
        self._guard.inspect()
        outcome.after = small_snapshot(workspace) if snapshot else Tree()

        # The task's own programs may have left the verifier something there, but the agent has no business to.
        meddled = any(REWARD_FOLDER in f"{call.command} {call.arguments}" for call in attempt.calls)
        self._guard.restore_logs(wipe=meddled and REWARD_FOLDER not in rules.instruction)
        self._leave_trace(attempt)
        run = self._verify(outcome, time_left)
        if container.sidecars:
            container.sidecars.check_sidecars()
        outcome.output = run.output
        self._read_reward(run, outcome)

    def make_room(self, following: PlannedStep) -> set[int]:
        """Remove what the next step must not see, and return the processes that the agent has left running."""
        self._guard.remove_tests()
        self._guard.restore_logs(wipe=True)
        for folder in ("/logs/artifacts", *([] if following.step.continues else [_AGENT_LOGS])):
            self._workspace.upload(folder, Tree({ROOT: OPEN_FOLDER}), user="root", replace=True)
        return {process.pid for process in self._guard.agent_processes()}

    def _verify(self, outcome: Outcome, time_left: float | None) -> VerifierRun:
        workspace, container, step, artifacts = self._workspace, self._container, self._step, Artifacts()
        outcome.left_behind = artifacts.left_behind
        container.enter()
        run = None
        with late_work(workspace, step.instruction, self._guard.background_processes, time_left) as late:
            artifacts.collect(workspace, step, self._conditions)
            if not step.verifier.separate:
                artifacts.collect_from_sidecars(container.sidecars, step, self._conditions)
                container.enter(step.verifier)
                run = self._guard.verify()
                container.note_blocked("verifier")
                container.enter()
        outcome.late_work = "".join(late)
        if run:
            return run
        if self._is_last:
            workspace.stop_agent(keep_services=False)
            if not container.sidecars and (close := getattr(workspace, "close_if_room_is_scarce", None)):
                close()
        artifacts.collect_from_sidecars(container.sidecars, step, self._conditions)
        return fresh_verifier.verify_separately(self._planned, artifacts, self._findings)

    def _played_reference(self, attempt: Attempt) -> bool:
        return SOLVE in attempt.commands and bool(self._workspace.survey([SOLVE]))

    def _leave_trace(self, attempt: Attempt) -> None:
        """Put the agent's trajectory where Harbor's agents leave theirs, as some verifiers judge it."""
        variant, key = self._planned.containers.agent.context.variant, self._planned.assignment.key
        agent = {
            "name": variant.agent,
            "version": "unknown",
            **({"model_name": variant.model} if variant.model else {}),
        }
        trajectory = trajectory_of(attempt, self._step.instruction, "/".join(map(str, key)), agent)
        files = {"trajectory.json": Entry.file(json.dumps(trajectory))}
        if attempt.commands == [SOLVE]:
            files["oracle.txt"] = Entry.file("".join(call.stdout + call.stderr for call in attempt.calls))
        self._workspace.upload(_AGENT_LOGS, Tree(files), user="root")

    def _read_reward(self, run: VerifierRun, outcome: Outcome) -> None:
        verifier, reward, code = self._planned.verifier, run.reward, run.result.exit_code
        if code is None:
            reward = Reward(problem=f"{verifier.script} was stopped at its limit of {verifier.timeout:g} s")
        elif reward.value is None:
            reward = Reward(problem=f"{verifier.script} exited with {code}, and {reward.problem}")
        elif run.was_cut_short(self._planned.rules.script):
            reward = Reward(problem=f"{verifier.script} exited with {code} before it gave the reward that was found")
        if not reward.value and not self._findings and fresh_verifier.setup_failure_in(self._planned, run):
            self._raise_if_verifier_is_broken()
        outcome.reward = reward
        if reward.value is None:
            outcome.stop = Stop.VERIFIER_TIMEOUT if run.result.timed_out else Stop.NO_REWARD

    def _raise_if_verifier_is_broken(self) -> None:
        # Before a separate verifier the agent was stopped already, and its workspace may have been closed.
        if self._is_last and not self._step.verifier.separate:
            self._workspace.stop_agent(keep_services=False)
        with without_the_agent("the verifier wrecked a container that no agent had touched", Stop.VERIFIER_FAILED):
            found = fresh_verifier.confirm_setup_failure(self._planned)
        if found:
            message = (
                f"the verifier could not run its tests, even in a container that no agent had touched: {found.line}\n"
                "A verifier that downloads its tools needs the network while it runs."
            )
            raise AttemptError(Stop.VERIFIER_FAILED, message)
