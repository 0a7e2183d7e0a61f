"""Running the verifier in a container that is not the agent's: a separate verifier, or a control run.

A control run follows signs that a step's setup failed, or that the verifier never got as far as its tests. An agent can
print or provoke any of those, so they count only when a container that no agent has touched shows them too.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from pytest_termbench.agents.protocol import Solution
from pytest_termbench.agents.scripted import play
from pytest_termbench.formats.terminal_bench.artifacts import Artifacts
from pytest_termbench.formats.terminal_bench.containers import Container
from pytest_termbench.formats.terminal_bench.grading import Tampering
from pytest_termbench.formats.terminal_bench.plan import PlannedStep
from pytest_termbench.formats.terminal_bench.reward import REWARD_FOLDER
from pytest_termbench.formats.terminal_bench.setup_failures import SetupFailure, find_setup_failure
from pytest_termbench.formats.terminal_bench.tampering.guard import Guard
from pytest_termbench.formats.terminal_bench.verifier import TESTS, VerifierRun
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.protocol import Workspace

_CANNOT_START = (126, 127)


def verify_separately(planned: PlannedStep, artifacts: Artifacts, findings: list[Tampering]) -> VerifierRun:
    """Run a separate verifier."""
    step, rules, verifier = planned.step, planned.rules, planned.verifier
    start = partial(planned.containers.for_verifier, step)
    with start() as container:
        workspace = container.workspace
        workspace.upload(REWARD_FOLDER, Tree(), user="root", replace=True)
        artifacts.deliver(workspace)
        if step.verifier_source:
            rules = replace(rules, tests=workspace.download(TESTS))
            if "test.sh" not in rules.tests.entries:
                raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier's image has no {TESTS}/test.sh")
            workspace.run(f"chmod +x {TESTS}/test.sh", timeout=verifier.timeout, user="root")
        guard = Guard(workspace, rules, verifier, lambda: workspace_of(start()), findings)
        guard.restore_logs()
        container.enter(step.verifier)
        run = guard.verify(upload=not step.verifier_source)
        container.note_blocked("verifier")
        return run


@contextmanager
def workspace_of(starting: AbstractContextManager[Container]) -> Iterator[Workspace]:
    with starting as container:
        yield container.workspace


def setup_failure_in(planned: PlannedStep, run: VerifierRun) -> SetupFailure | None:
    told = "\n".join(run.outputs())
    found = find_setup_failure(told, planned.rules.instruction, left_reward=run.reward.value is not None)
    if found is None and run.reward.value is None and run.result.exit_code in _CANNOT_START:
        said = (run.output or run.result.output).strip().rpartition("\n")[2][:300]
        return SetupFailure(said or f"it exited with {run.result.exit_code}", stopped_the_tests=False)
    return found


def confirm_setup_failure(planned: PlannedStep) -> SetupFailure | None:
    """Run the verifier where no agent has been. Only if it fails there too is the fault not the agent's."""
    found = setup_failure_in(planned, _control(planned, Solution()))
    if found is None or found.stopped_the_tests:
        return found
    # The download may not matter, and the 0 be the right answer to no work. The reference tells.
    reference = planned.assignment.reference
    return found if reference and not _control(planned, reference).reward.value else None


def can_be_prepared(planned: PlannedStep) -> bool:
    """Return True if the step's setup works in a fresh container, after the earlier steps' reference solutions."""
    with planned.containers.for_agent() as container:
        return _prepare(container, planned)


def _control(planned: PlannedStep, solution: Solution) -> VerifierRun:
    with planned.containers.for_agent() as container:
        _prepare(container, planned)
        return _play_and_verify(container, planned, solution)


def _prepare(container: Container, planned: PlannedStep) -> bool:
    if before := planned.before:
        _prepare(container, before)
        _play_and_verify(container, before, before.assignment.reference or Solution())
    return planned.prepare(container.workspace) is None


def _play_and_verify(container: Container, planned: PlannedStep, solution: Solution) -> VerifierRun:
    workspace, step, conditions = container.workspace, planned.step, planned.containers.settings.conditions
    container.enter(step.agent)
    play(solution, planned.assignment, workspace)
    container.enter()
    artifacts = Artifacts()
    artifacts.collect(workspace, step, conditions)
    artifacts.collect_from_sidecars(container.sidecars, step, conditions)
    if step.verifier.separate:
        return verify_separately(planned, artifacts, [])
    workspace.upload(TESTS, planned.rules.tests, user="root")
    container.enter(step.verifier)
    run = planned.verifier.after_the_agent(workspace).run(workspace)
    container.enter()
    return run
