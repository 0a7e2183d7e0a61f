"""Starting a task's containers as it describes them, and changing their network from phase to phase."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from pytest_termbench.agents.protocol import Agent
from pytest_termbench.formats.terminal_bench.compose import compose_for
from pytest_termbench.formats.terminal_bench.config import Environment, Healthcheck, Networked
from pytest_termbench.formats.terminal_bench.definition import Definition
from pytest_termbench.formats.terminal_bench.folders import OPEN_FOLDER, read_folder
from pytest_termbench.formats.terminal_bench.health import await_health, image_check
from pytest_termbench.formats.terminal_bench.steps import ImageSource, TaskStep, builds
from pytest_termbench.formats.terminal_bench.variables import HostVariables
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Tree
from pytest_termbench.workspace.blame import without_the_agent
from pytest_termbench.workspace.network.policy import NetworkSwitch
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.services import start_workspace
from pytest_termbench.workspace.sidecars import SidecarHost
from pytest_termbench.workspace.spec import MIB, Dockerfile, Limits, NamedImage, NetworkPolicy, WorkspaceSpec

# Tasks set no such limit. This one stops only a fork bomb.
_MAX_PROCESSES = 8192


@dataclass(frozen=True)
class Container:
    """A started workspace. Between phases its network is that of its spec."""

    workspace: Workspace
    spec: WorkspaceSpec
    further_hosts: Sequence[str]
    blocked: list[str]

    @property
    def sidecars(self) -> SidecarHost | None:
        return self.workspace if self.spec.compose and isinstance(self.workspace, SidecarHost) else None

    def enter(self, phase: Networked | None = None) -> None:
        """Give it the network of a phase, or with none, its usual one again."""
        if self.spec.network_policy and isinstance(self.workspace, NetworkSwitch):
            self.workspace.set_network(_policy(phase, self.further_hosts) or self.spec.network_policy)

    def note_blocked(self, who: str) -> None:
        if self.spec.network_policy and isinstance(self.workspace, NetworkSwitch):
            self.blocked.extend(f"{who}: {line}" for line in self.workspace.take_blocked())


@dataclass(frozen=True)
class Containers:
    """Starts the containers of one attempt."""

    definition: Definition
    settings: Settings
    backend: Backend
    agent: Agent
    blocked: list[str] = field(default_factory=list)
    """A line for each connection that a network policy has refused."""

    @cached_property
    def variables(self) -> HostVariables:
        return HostVariables(self.settings.allow_env)

    def for_agent(self) -> AbstractContextManager[Container]:
        definition, steps = self.definition, self.definition.steps
        environment = definition.config.environment
        phases = [*(step.agent for step in steps), *(step.verifier for step in steps if not step.verifier.separate)]
        plain = self._spec(definition.source, environment, phases, steps[0].agent.user)
        spec = self.agent.equip(plain)
        if spec.network and plain.network_policy and not self.settings.conditions.allow_host:
            problem = "the agent needs the network, which the task restricts; name its hosts with --bench-allow-host"
            raise AttemptError(Stop.UNSUPPORTED, problem)
        return self._start(spec, environment, definition.source)

    def for_verifier(self, step: TaskStep) -> AbstractContextManager[Container]:
        """Start a separate verifier's container."""
        environment = step.verifier.environment or self.definition.config.environment
        source = step.verifier_source or self.definition.source
        return self._start(self._spec(source, environment, [step.verifier], None), environment, source)

    def _spec(
        self, source: ImageSource, environment: Environment, phases: Sequence[Networked], user: str | None
    ) -> WorkspaceSpec:
        definition, conditions = self.definition, self.settings.conditions
        seconds = conditions.scale(environment.build_timeout_sec)
        name = (source == definition.source and conditions.image) or source.image
        megabytes = environment.memory_mb or environment.memory
        policy, changes = self._network(environment, phases)
        spec = WorkspaceSpec(
            image=NamedImage(name) if name else Dockerfile(definition.folder / source.folder, seconds),
            writable_root=True,
            user=user,
            workdir=environment.workdir,
            env=self.variables.fill("environment.env", environment.env),
            network=policy.mode == "public" and not changes,
            network_policy=policy if changes or policy.mode == "allowlist" else None,
            limits=Limits(_MAX_PROCESSES, megabytes * MIB if megabytes else None, None, environment.cpus),
            gpus=environment.gpus or 0,
        )
        if (file := definition.compose_file(source)) is None:
            return spec
        return compose_for(
            file, definition.folder, dialect=definition.dialect, spec=spec, settings=self.settings, timeout=seconds
        )

    def _network(self, environment: Environment, phases: Sequence[Networked]) -> tuple[NetworkPolicy, bool]:
        """Return the policy with which a container starts, and whether it changes later."""
        hosts = self.settings.conditions.allow_host
        baseline = _policy(environment.model_copy(update={"network_mode": environment.network}), hosts)
        assert baseline is not None
        policies = {_policy(phase, hosts) or baseline for phase in phases}
        # A back end that cannot change a network can still run a task whose phases agree.
        if len(policies) == 1 and "network_policy" not in getattr(self.backend, "abilities", ()):
            return policies.pop(), False
        return baseline, policies != {baseline}

    @contextmanager
    def _start(self, spec: WorkspaceSpec, environment: Environment, source: ImageSource) -> Iterator[Container]:
        definition, conditions = self.definition, self.settings.conditions
        seeds = source == definition.source and not builds(definition.folder / source.folder)
        files = read_folder(definition.folder, source.folder).entries if seeds else {}
        with closing(start_workspace(self.backend, spec)) as workspace:
            with without_the_agent("the task's container ended as it started", Stop.SETUP_FAILED):
                workspace.upload("/", Tree({path[1:]: OPEN_FOLDER for path in definition.log_folders}), user="root")
                # Compose has waited for the image's own check.
                self._await_health(workspace, None if spec.compose else image_check(workspace))
                if len(files) > 1:
                    workspace.upload(".", Tree({name: entry for name, entry in files.items() if name != ROOT}))
                self._await_health(workspace, environment.healthcheck)
            yield Container(workspace, spec, conditions.allow_host, self.blocked)

    def _await_health(self, workspace: Workspace, check: Healthcheck | None) -> None:
        if check and (problem := await_health(workspace, check, self.settings.conditions.scale)):
            raise AttemptError(Stop.SETUP_FAILED, problem)


def _policy(table: Networked | None, further_hosts: Sequence[str]) -> NetworkPolicy | None:
    """Return the policy that a table sets, if any. The user's hosts are added to one that restricts."""
    if table is None or table.network_mode is None:
        return None
    mode = "allowlist" if further_hosts and table.network_mode == "no-network" else table.network_mode
    return NetworkPolicy(mode, tuple(table.allowed_hosts or ()), tuple(further_hosts))
