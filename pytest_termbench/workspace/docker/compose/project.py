"""One attempt's Compose project, from its networks to its removal."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from docker.utils import version_lt

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.blame import without_the_agent
from pytest_termbench.workspace.docker.compose import networks, rewriting
from pytest_termbench.workspace.docker.compose.main_service import MainService
from pytest_termbench.workspace.docker.compose.model import Model, as_file
from pytest_termbench.workspace.docker.compose.mounts import Mounts
from pytest_termbench.workspace.docker.compose.program import ComposeError, ComposeProgram
from pytest_termbench.workspace.docker.compose.removal import OWNER_LABEL, PROJECT_LABEL, Owner, remove_labelled
from pytest_termbench.workspace.docker.compose.sidecars import Sidecars
from pytest_termbench.workspace.docker.compose.vetting import is_foreign
from pytest_termbench.workspace.docker.compose.wiring import Wiring, networks_of
from pytest_termbench.workspace.docker.compose.workspace import ComposeWorkspace
from pytest_termbench.workspace.docker.containers import EngineContainers
from pytest_termbench.workspace.docker.engine import LABEL
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.spec import Compose, Limits, NetworkPolicy, WorkspaceSpec
from pytest_termbench.workspace.supervised import HOSTNAME, Image
from pytest_termbench.workspace.threads import in_thread

_POLL_SECONDS = 0.2
_HEAD_START = 3.0
"""For sidecars with no health check. Tasks count on the seconds that other harnesses take to begin."""


@dataclass(frozen=True)
class Plan:
    """A vetted project with its images."""

    spec: WorkspaceSpec
    compose: Compose
    model: Model
    images: Mapping[str, Image]
    sealed: bool
    engine_cpus: int


class Project:
    def __init__(self, containers: EngineContainers, program: str, owner: Owner, plan: Plan) -> None:
        self._containers, self._engine = containers, containers.engine
        self._program, self._owner, self._plan = program, owner, plan
        self._name = f"termbench-{uuid.uuid4().hex[:16]}"
        self._labels = {OWNER_LABEL: owner.name, PROJECT_LABEL: self._name}
        self._main = plan.compose.service
        self._sidecars = Sidecars(self._engine, self._name, self._main, plan.spec.limits.output)
        self._gateway: Gateway | None = None
        self._runner: ComposeProgram | None = None
        self._workspace: ComposeWorkspace | None = None
        self._closed = threading.Event()
        self._starting = threading.Lock()
        self._deadline = 0.0

    def start(self) -> ComposeWorkspace:
        """Return the workspace once every service is ready. The caller closes the project, also if this fails."""
        with self._starting:
            return self._start()

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        with self._starting:  # Or another thread could make more after the removal.
            if self._runner:
                self._runner.cancel()
            for part in (self._workspace, self._gateway):
                if part:
                    part.close()
            remove_labelled(self._engine, PROJECT_LABEL, self._name)

    def _start(self) -> ComposeWorkspace:
        spec, compose, image = self._plan.spec, self._plan.compose, self._plan.images[self._main]
        if self._plan.sealed and (policy := spec.network_policy or self._standing_policy()):
            self._gateway = self._containers.gateway(policy)
        wiring = Wiring(
            self._containers,
            self._plan.model,
            self._name,
            self._labels,
            sealed=self._plan.sealed,
            gateway=self._gateway,
        )
        self._make_networks(wiring)
        self._deadline = time.monotonic() + compose.timeout
        image_command = self._engine.inspect_image(image.identity)["Config"].get("Cmd") or ()
        main = MainService(self._plan.model["services"][self._main], spec, image, image_command)
        model = self._final_model(wiring, main)
        up = self._up(model)
        # A sidecar may wait for what only the supervisor starts, so Compose goes on meanwhile.
        self._wait(up, lambda _: bool(self._sidecars.running(self._main)))
        self._workspace = workspace = self._attach(main, model["services"][self._main].get("mem_limit"))
        with without_the_agent("the task's container ended as it started", Stop.SETUP_FAILED):
            try:
                self._await_services(up, wiring)
            except AttemptError:
                main.check_command(workspace, self._main)  # It would be the cause.
                raise
            main.check_command(workspace, self._main)
        return workspace

    def _standing_policy(self) -> NetworkPolicy | None:
        """Return the policy of a sealed project that has none, if it needs a gateway all the same."""
        if self._plan.spec.network:
            return NetworkPolicy("public")
        # An old Docker gives no answer to a lookup that it cannot pass on, so each would cost the agent 10 s or more.
        is_old = not self._engine.is_podman and version_lt(self._engine.api.api_version, "1.43")
        return NetworkPolicy("no-network") if is_old else None

    def _await_services(self, up: Future[None], wiring: Wiring) -> None:
        self._wait(up, lambda over: over)
        for container in (each for name in wiring.connected_later for each in self._sidecars.running(name)):
            assert self._gateway
            self._containers.connect(self._gateway, f"container:{container}", labels=self._labels | {LABEL: "helper"})
        if self._sidecars.any_unchecked():
            self._closed.wait(_HEAD_START)
        self._wait(up, lambda _: not any(self._sidecars.awaited(with_main=self._plan.compose.awaits_service)))

    def _make_networks(self, wiring: Wiring) -> None:
        deadline = time.monotonic() + self._plan.compose.timeout

        def wait() -> bool:
            return not self._closed.wait(1) and time.monotonic() < deadline

        for name, network in networks_of(self._plan.model).items():
            if not is_foreign(network):
                sealed = self._plan.sealed or bool(network.get("internal"))
                networks.create(
                    self._engine, wiring.network_name(name), network, self._labels, sealed=sealed, wait=wait
                )

    def _final_model(self, wiring: Wiring, main: MainService) -> Model:
        plan = self._plan
        mounts = Mounts(plan.model, plan.compose)
        mounts.copy_in(self._engine, f"{self._name}-files", plan.images[self._main], self._labels)
        # Compose adds the proxies of Docker's settings, which a sealed network does not lead to.
        no_proxies = dict.fromkeys(self._engine.proxy_variables if plan.sealed else ())
        services: dict[str, Any] = {}
        for name, service in plan.model["services"].items():
            is_main = name == self._main
            limits = plan.spec.limits if is_main else Limits(processes=plan.spec.limits.processes, memory=None)
            settings = rewriting.service_settings(service, plan.model, limits, plan.engine_cpus)
            settings |= {
                "image": plan.images[name].identity,
                "environment": no_proxies | settings["environment"],
                "volumes": mounts.of(name),
                "labels": self._labels | {LABEL: "workspace" if is_main else "sidecar"},
            }
            if is_main:
                settings = main.settings(settings, self._name)
            services[name] = wiring.connected(name, settings, HOSTNAME if is_main else None)
        # Under a key that the task's file cannot have used.
        runtime = {self._name: {"external": True, "name": self._containers.runtime.volume}}
        return {
            "services": services,
            "networks": wiring.networks(),
            "volumes": rewriting.volumes(plan.model, self._labels | {LABEL: "compose"}) | runtime,
            "configs": rewriting.configs(plan.model),
        }

    def _up(self, model: Model) -> Future[None]:
        """Have Compose start the services in their order. Its own `--wait` fails on a service that ends well."""
        self._runner = runner = ComposeProgram(
            self._program,
            self._name,
            Path("/"),
            ["-"],
            options=["--progress", "quiet", "--env-file", "/dev/null"],
            environment=self._engine.cli_environment,
            timeout=self._plan.compose.timeout,
            stdin=as_file(model),
            inherited=[self._owner.at_work],
        )
        return in_thread(runner.start, "compose")

    def _wait(self, up: Future[None], is_done: Callable[[bool], bool]) -> None:
        """Wait for `is_done`, which is told whether Compose has finished, or raise with the logs of what failed."""
        with_main = self._plan.compose.awaits_service
        while not self._closed.is_set():
            over = up.done()
            error = up.exception() if over else None
            self._sidecars.find()
            done = is_done(over)
            problems = list(self._sidecars.failures(with_main=with_main or bool(error) or not self._workspace))
            if done and not (error or problems):
                return
            if time.monotonic() > self._deadline:
                late = f"it took more than {self._plan.compose.timeout:g} s"
                problems = [late, *problems, *self._sidecars.awaited(with_main=True)]
            elif error and not problems:
                if not isinstance(error, ComposeError):
                    raise error
                self._engine.ensure_alive()
                problems = [str(error)]
            if problems:
                self._sidecars.check()
                raise AttemptError(Stop.SETUP_FAILED, "the Compose project did not start: " + "\n".join(problems))
            self._closed.wait(_POLL_SECONDS)
        raise AttemptError(Stop.WORKSPACE_FAILED, "the Compose project was closed as it started")

    def _attach(self, main: MainService, memory: int | None) -> ComposeWorkspace:
        spec = replace(self._plan.spec, limits=replace(self._plan.spec.limits, memory=memory))
        image = main.image({} if self._plan.sealed else self._engine.proxy_variables)
        channel = self._containers.attach(self._sidecars.containers[self._main], memory_limited=bool(memory))
        return ComposeWorkspace(channel, spec, image, self._sidecars, self._gateway)
