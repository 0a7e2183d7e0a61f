"""The workspace that is one service of a project in a pod."""

from collections.abc import Mapping

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.channel import Channel
from pytest_termbench.workspace.kubernetes.cluster import PodWorkspace
from pytest_termbench.workspace.kubernetes.compose.sidecar import Sidecar
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervised import Image


class ComposePodWorkspace(PodWorkspace):
    """`sidecars` gains those that start later."""

    def __init__(
        self,
        channel: Channel,
        spec: WorkspaceSpec,
        image: Image,
        sidecars: Mapping[str, Sidecar],
        gateway: Gateway | None,
    ) -> None:
        self._sidecars, self._handed_over = sidecars, False
        super().__init__(channel, spec, image, counted=True, gateway=gateway)

    def hand_over(self) -> None:
        """Raise if a sidecar has failed since the start, while no agent can have been the cause."""
        if not self._handed_over:
            self._handed_over = True
            self.check_sidecars()
            if problems := failures(self._sidecars):
                raise AttemptError(Stop.SETUP_FAILED, "\n".join(problems))
        super().hand_over()

    def run_in(self, service: str, command: str, *, timeout: float, user: str | None = None) -> CommandResult:
        return self._sidecar(service).run(command, timeout, user)

    def download_from(self, service: str, path: str) -> Tree:
        return self._sidecar(service).download(path)

    def sidecar_logs(self) -> dict[str, str]:
        return {name: sidecar.log for name, sidecar in self._sidecars.items()}

    def check_sidecars(self) -> None:
        for sidecar in self._sidecars.values():
            sidecar.check()

    def close(self) -> None:
        for sidecar in list(self._sidecars.values()):
            sidecar.close()
        super().close()

    def _sidecar(self, service: str) -> Sidecar:
        if service not in self._sidecars:
            message = f"the Compose project has no sidecar {service!r}, only {', '.join(self._sidecars)}"
            raise AttemptError(Stop.SETUP_FAILED, message)
        return self._sidecars[service]


def failures(sidecars: Mapping[str, Sidecar]) -> list[str]:
    """Return, with its log, each sidecar that has ended badly."""
    return [each.with_log(f"ended with status {each.status}") for each in sidecars.values() if each.status]
