"""The back end's class, which costs nothing to import where there is no engine."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker.address import find_engine
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import ABILITIES, ENGINE_ABILITIES
from pytest_termbench.workspace.spec import WorkspaceSpec

if TYPE_CHECKING:
    from pytest_termbench.workspace.docker.compose.projects import Projects
    from pytest_termbench.workspace.docker.containers import EngineContainers


class DockerBackend:
    name = "docker"
    abilities = frozenset(ABILITIES | ENGINE_ABILITIES)

    def __init__(self, say: Say) -> None:
        self._say = say
        self._connection: Memo[EngineContainers] = Memo()
        self._used = False
        self._projects: Projects | None = None
        self._lock = threading.Lock()

    @property
    def containers(self) -> EngineContainers:
        return self._connection.get("engine", self._connect)

    def check(self) -> None:
        self._connection.get("engine", self._connect)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        containers = self.containers
        self._used = True
        if spec.compose:
            return self._compose_projects().start(spec, spec.compose)
        return containers.start(spec)

    def close(self) -> None:
        if self._projects:
            self._projects.close()
        if self._used:
            self.containers.close()

    def _compose_projects(self) -> Projects:
        from pytest_termbench.workspace.docker.compose.projects import Projects

        with self._lock:
            self._projects = self._projects or Projects(self.containers)
            return self._projects

    def _connect(self) -> EngineContainers:
        address = find_engine()
        from pytest_termbench.workspace.docker.containers import EngineContainers
        from pytest_termbench.workspace.docker.engine import Engine

        return EngineContainers(Engine(address), self._say)
