"""The back end's face, which costs nothing to import where there is no engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker.address import find_engine
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import WorkspaceSpec

if TYPE_CHECKING:
    from pytest_termbench.workspace.docker.containers import Containers


class DockerBackend:
    name = "docker"

    def __init__(self, say: Say) -> None:
        self._say = say
        self._connection: Memo[Containers] = Memo()
        self._used = False

    @property
    def containers(self) -> Containers:
        return self._connection.get("engine", self._connect)

    def check(self) -> None:
        self._connection.get("engine", self._connect)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        containers = self.containers
        if not self._used:
            self._used = True
            containers.engine.sweep()
        return containers.start(spec)

    def close(self) -> None:
        if self._used:
            self.containers.close()

    def _connect(self) -> Containers:
        variables = find_engine()
        from pytest_termbench.workspace.docker.containers import Containers
        from pytest_termbench.workspace.docker.engine import Engine

        return Containers(Engine(variables), self._say)
