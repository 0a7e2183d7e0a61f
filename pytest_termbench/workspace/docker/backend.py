"""The back end's class, which costs nothing to import where there is no engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker.address import find_engine
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import ABILITIES, ENGINE_ABILITIES
from pytest_termbench.workspace.spec import WorkspaceSpec

if TYPE_CHECKING:
    from pytest_termbench.workspace.docker.containers import EngineContainers


class DockerBackend:
    name = "docker"
    abilities = frozenset(ABILITIES | ENGINE_ABILITIES)

    def __init__(self, say: Say) -> None:
        self._say = say
        self._connection: Memo[EngineContainers] = Memo()
        self._used = False

    @property
    def containers(self) -> EngineContainers:
        return self._connection.get("engine", self._connect)

    def check(self) -> None:
        self._connection.get("engine", self._connect)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        containers = self.containers
        self._used = True
        if spec.compose:
            raise AttemptError(Stop.UNSUPPORTED, "Compose projects cannot be started yet")
        return containers.start(spec)

    def close(self) -> None:
        if self._used:
            self.containers.close()

    def _connect(self) -> EngineContainers:
        address = find_engine()
        from pytest_termbench.workspace.docker.containers import EngineContainers
        from pytest_termbench.workspace.docker.engine import Engine

        return EngineContainers(Engine(address), self._say)
