"""Running the verifier in a container that is not the agent's."""

from dataclasses import dataclass, replace

from pytest_termbench.agents.protocol import Assignment, Solution
from pytest_termbench.agents.scripted import play
from pytest_termbench.formats.terminal_bench.artifacts import Artifacts
from pytest_termbench.formats.terminal_bench.containers import Containers
from pytest_termbench.formats.terminal_bench.outage import Outage, outage
from pytest_termbench.formats.terminal_bench.rewards import read_reward
from pytest_termbench.formats.terminal_bench.tampering.finding import Brief, Finding
from pytest_termbench.formats.terminal_bench.tampering.guard import Guard
from pytest_termbench.formats.terminal_bench.verifier import TESTS, Verifier, VerifierRun
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop


@dataclass(frozen=True)
class Elsewhere:
    containers: Containers
    verifier: Verifier
    assignment: Assignment
    brief: Brief

    def verify(self, artifacts: Artifacts, findings: list[Finding]) -> VerifierRun:
        """Run a separate verifier."""
        with self.containers.for_verifier() as workspace:
            artifacts.deliver(workspace)
            brief, brought = self.brief, self.containers.definition.verifier_brings_tests
            if brought:
                brief = replace(brief, tests=workspace.download(TESTS))
                if "test.sh" not in brief.tests.entries:
                    raise AttemptError(Stop.VERIFIER_FAILED, f"the verifier's image has no {TESTS}/test.sh")
                workspace.run(f"chmod +x {TESTS}/test.sh", timeout=self.verifier.timeout, user="root")
            guard = Guard(workspace, brief, self.verifier, self.containers.for_verifier, findings)
            return guard.verify(upload=not brought)

    def outage_in(self, run: VerifierRun) -> Outage | None:
        return outage(run.output, self.assignment.prompt, left_reward=read_reward(run.folder).value is not None)

    def confirm_outage(self) -> Outage | None:
        """Run the verifier where no agent has been. Only if it fails there too is the fault not the agent's."""
        found = self.outage_in(self._control(Solution()))
        if found is None or found.stopped_the_tests:
            return found
        # The download may not matter, and the 0 be the right answer to no work. The reference tells.
        reference = self.assignment.reference
        return found if reference and not read_reward(self._control(reference).folder).value else None

    def _control(self, solution: Solution) -> VerifierRun:
        config, artifacts = self.containers.definition.config, Artifacts()
        with self.containers.for_agent() as workspace:
            play(solution, self.assignment, workspace)
            if not config.verifier.separate:
                workspace.upload(TESTS, self.brief.tests, user="root")
                return self.verifier.run(workspace)
            artifacts.collect(workspace, config, self.containers.settings.conditions)
        return self.verify(artifacts, [])
