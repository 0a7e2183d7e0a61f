"""The workspace that is one service of a Compose project."""

from collections.abc import Callable, Sequence

from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.channel import Channel
from pytest_termbench.workspace.docker.compose.sidecars import Sidecars
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.process import Process
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervised import Image, SupervisedWorkspace


class ComposeWorkspace(SupervisedWorkspace):
    def __init__(
        self,
        channel: Channel,
        spec: WorkspaceSpec,
        image: Image,
        sidecars: Sidecars,
        gateway: Gateway | None,
    ) -> None:
        self._sidecars = sidecars
        self._handed_over = False
        self.on_close: Callable[[], object] = lambda: None
        super().__init__(channel, spec, image, gateway=gateway)

    def hand_over(self) -> None:
        """Raise if a sidecar has failed since the start, while no agent can have been the cause."""
        if not self._handed_over:
            self._handed_over = True
            self._sidecars.require_sound()
        super().hand_over()

    def processes(self) -> Sequence[Process]:
        """Leave out what the engine runs here, such as a health check, which would pass for the agent's."""
        found = super().processes()
        outside = {each.pid for each in found if each.parent == 0 and each.pid != 1}
        while children := {each.pid for each in found if each.parent in outside} - outside:
            outside |= children
        return [each for each in found if each.pid not in outside]

    def run_in(self, service: str, command: str, *, timeout: float, user: str | None = None) -> CommandResult:
        return self._sidecars.run(service, command, timeout, user)

    def download_from(self, service: str, path: str) -> Tree:
        return self._sidecars.download(service, path)

    def sidecar_logs(self) -> dict[str, str]:
        return self._sidecars.logs()

    def check_sidecars(self) -> None:
        self._sidecars.check()

    def close(self) -> None:
        super().close()
        self.on_close()
