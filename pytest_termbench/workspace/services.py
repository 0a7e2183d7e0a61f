"""Long-running programs in a workspace, and what a back end or a workspace must be able to do for a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.uptime import Uptime, UptimeProbe
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.spec import WorkspaceSpec

ABILITIES = {"as_root": "a root user (`user: root`)", "disks": "`disks`", "services": "`services`"}
"""By the field of a spec that asks for it."""
ENGINE_ABILITIES = {
    "compose": "a Compose project",
    "network_policy": "a network allow-list, or a network that changes between phases",
    "gpus": "GPUs",
}
"""Those of which the local back end has none."""


@dataclass(frozen=True)
class Service:
    """A program that the workspace starts and that `service NAME ...` controls. Its commands are for bash."""

    name: str
    command: str
    ready: str | None = None
    """Succeeds once the service is up. None asks only that it is alive."""
    stop: str | None = None
    """None sends SIGTERM to all its processes."""
    reload: str | None = None
    """None sends SIGHUP."""
    user: str | None = None
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    log: str | None = None
    """None is /var/log/NAME.log."""
    pidfile: str | None = None
    start: bool = True
    timeout: float = 60.0
    """The seconds in which it must get ready."""


@runtime_checkable
class ServiceHost(Protocol):
    """The further methods of a workspace whose spec has `services`."""

    def add_service(self, service: Service) -> None:
        """Make it known, start it unless told not to, and wait. Raise `AttemptError` with its log if it fails."""

    def begin_turn(self, probes: Sequence[UptimeProbe]) -> None:
        """Take what runs now as not the agent's, and sample these services until `end_turn`."""

    def end_turn(self) -> Sequence[Uptime]:
        """Stop sampling, and return what each probe saw.

        Like `begin_turn`, raise `AttemptError` if a service has failed with no command run since its start.
        """

    def service_files(self) -> Sequence[str]:
        """Return the absolute paths under `workdir` that services have open for writing."""

    def service_logs(self) -> Mapping[str, str]:
        """Return the end of each service's log."""


def start_workspace(backend: Backend, spec: WorkspaceSpec) -> Workspace:
    """Start one, unless the spec has a field that the back end does not list in `abilities` and so would ignore."""
    for name, wanted in (ABILITIES | ENGINE_ABILITIES).items():
        if getattr(spec, name) and name not in getattr(backend, "abilities", ()):
            its_name = getattr(backend, "name", type(backend).__name__)
            others = "docker or local" if name in ABILITIES else "docker"
            message = f"the {its_name} back end cannot give {wanted}; use --bench-workspace={others}"
            raise AttemptError(Stop.UNSUPPORTED, message)
    return backend.start(spec)


def service_host(workspace: Workspace) -> ServiceHost:
    if not isinstance(workspace, ServiceHost):
        raise AttemptError(Stop.UNSUPPORTED, f"the workspace {type(workspace).__name__} cannot run `services`")
    return workspace
