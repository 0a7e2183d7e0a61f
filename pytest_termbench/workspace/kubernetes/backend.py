"""The back end's class, which imports the client only when it is used."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker.backend import DockerBackend
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import ABILITIES, ENGINE_ABILITIES
from pytest_termbench.workspace.spec import WorkspaceSpec

if TYPE_CHECKING:
    from pytest_termbench.workspace.kubernetes.cluster import Cluster


class KubernetesBackend:
    name = "kubernetes"
    abilities = frozenset(ABILITIES | ENGINE_ABILITIES)

    def __init__(self, say: Say) -> None:
        self._say = say
        self._docker = DockerBackend(say)
        self._closing = Closing()
        self._connection: Memo[Cluster] = Memo()
        self._connected: Cluster | None = None
        self._models: Memo[Any] = Memo()

    @property
    def cluster(self) -> Cluster:
        return self._connection.get("cluster", self._connect)

    def check(self) -> None:
        self._connection.get("cluster", self._connect)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        cluster = self.cluster
        self._closing.check()
        if spec.installs:  # It downloads software for an image, and needs the network that builds have.
            return self._docker.start(spec)
        if spec.compose:
            from pytest_termbench.workspace.kubernetes.compose.project import start_project

            return start_project(cluster, spec, spec.compose, self._models)
        return cluster.start(spec)

    def close(self) -> None:
        self._closing.begin()
        if self._connected:
            self._connected.pods.close()
        self._docker.close()

    def _connect(self) -> Cluster:
        if not importlib.util.find_spec("kubernetes"):
            message = "the kubernetes back end needs its client: pip install 'pytest-termbench[kubernetes]'"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)
        from pytest_termbench.workspace.kubernetes.cluster import Cluster

        self._connected = Cluster(self._docker, self._closing, self._say)
        return self._connected
