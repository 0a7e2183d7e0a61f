"""The Compose projects of one run, and what they share."""

import copy
import os
import threading
import uuid
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Memo, content_key
from pytest_termbench.workspace.docker.compose import networks, removal, service_images, vetting
from pytest_termbench.workspace.docker.compose.model import Model, read_model
from pytest_termbench.workspace.docker.compose.program import find_compose
from pytest_termbench.workspace.docker.compose.project import Plan, Project
from pytest_termbench.workspace.docker.compose.wiring import networks_of
from pytest_termbench.workspace.docker.containers import EngineContainers
from pytest_termbench.workspace.docker.engine import NETWORK_VARIABLE
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import Compose, WorkspaceSpec


class Projects:
    def __init__(self, containers: EngineContainers) -> None:
        self._containers, self._engine = containers, containers.engine
        self._once: Memo[Any] = Memo()
        self._lock = threading.Lock()
        self._probing = threading.Lock()
        self._open: set[Project] = set()
        self._owner: removal.Owner | None = None

    def start(self, spec: WorkspaceSpec, compose: Compose) -> Workspace:
        try:
            return self._start(spec, compose)
        except AttemptError as error:
            pruned = self._containers.runtime.volume in str(error) or "no such image" in str(error).lower()
            if error.fatal or not pruned:
                raise
        # Somebody has cleaned up the engine since the last start.
        self._containers.images.forget()
        self._containers.runtime.forget()
        return self._start(spec, compose)

    def close(self) -> None:
        with self._lock:
            projects, owner = list(self._open), self._owner
            self._owner = None
        for project in projects:
            project.close()
        if owner:
            with self._probing:
                owner.close()

    def _start(self, spec: WorkspaceSpec, compose: Compose) -> Workspace:
        program = self._once.get("program", find_compose)
        model = copy.deepcopy(
            self._once.get((compose, content_key(compose.file)), lambda: read_model(program, compose))
        )
        vetting.vet(model, spec, compose, self._engine.host)
        self._containers.require_gpus(spec.gpus)
        _reserve_gpus(model["services"][compose.service], spec.gpus)
        images = service_images.resolve_each(self._containers.images.resolve, model, spec, compose)
        self._containers.runtime.ensure()
        self._once.get("clean-up", lambda: removal.remove_abandoned(self._engine))
        with self._engine.doing("start the Compose project", Stop.WORKSPACE_FAILED):
            cpus = self._containers.engine_cpus()
            plan = Plan(spec, compose, model, images, self._is_sealed(model, spec), cpus)
            project = Project(self._containers, program, self._own(), plan)
            with self._lock:
                self._open.add(project)
            try:
                workspace = project.start()
            except BaseException:
                self._close(project)
                raise
        workspace.on_close = lambda: self._close(project)
        return workspace

    def _close(self, project: Project) -> None:
        project.close()
        with self._lock:
            self._open.discard(project)

    def _own(self) -> removal.Owner:
        with self._lock:
            self._owner = self._owner or removal.Owner(self._engine)
            return self._owner

    def _is_sealed(self, model: Model, spec: WorkspaceSpec) -> bool:
        """Say whether ordinary networks will not do."""
        if spec.network_policy or not spec.network:
            return True
        own = [network for network in networks_of(model).values() if not vetting.is_foreign(network)]
        # An open network gives the host a route to its subnet, which must not be a stranger's choice.
        if any(map(networks.fixed_pools, own)) or os.environ.get(NETWORK_VARIABLE):
            return bool(own)
        return bool(own) and not self._once.get("firewall", self._keeps_bridges_apart)

    def _keeps_bridges_apart(self) -> bool:
        name = f"termbench-{uuid.uuid4().hex[:16]}"
        image = self._containers.images.debian()
        with self._probing:
            labels = {removal.OWNER_LABEL: self._own().name, removal.PROJECT_LABEL: name}
            try:
                return networks.keeps_bridges_apart(self._engine, image, name, labels)
            finally:
                removal.remove_labelled(self._engine, removal.PROJECT_LABEL, name)


def _reserve_gpus(service: dict[str, Any], count: int) -> None:
    """Give the agent's service the spec's GPUs, unless the file says which it gets."""
    if count and not service.get("gpus"):
        reservations = service.setdefault("deploy", {}).setdefault("resources", {}).setdefault("reservations", {})
        reservations.setdefault("devices", [{"driver": "nvidia", "count": count, "capabilities": ["gpu"]}])
