"""Starting a project's pod, and then its services in their order."""

import copy
import shlex
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.blame import without_the_agent
from pytest_termbench.workspace.cache import Memo, content_key
from pytest_termbench.workspace.docker.compose import service_images
from pytest_termbench.workspace.docker.compose.main_service import MainService
from pytest_termbench.workspace.docker.compose.model import Model, read_model
from pytest_termbench.workspace.docker.compose.program import find_compose
from pytest_termbench.workspace.docker.compose.wiring import joined, names_of
from pytest_termbench.workspace.kubernetes.cluster import Cluster
from pytest_termbench.workspace.kubernetes.compose import vetting
from pytest_termbench.workspace.kubernetes.compose.containers import Containers, add_hosts
from pytest_termbench.workspace.kubernetes.compose.health import HealthCheck
from pytest_termbench.workspace.kubernetes.compose.sidecar import Sidecar
from pytest_termbench.workspace.kubernetes.compose.workspace import ComposePodWorkspace, failures
from pytest_termbench.workspace.kubernetes.pod import Pod
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.spec import Compose, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image, SupervisedWorkspace

_POLL_SECONDS = 0.2
_HEAD_START = 3.0
"""For sidecars with no health check. Tasks count on the seconds that other harnesses take to begin."""


def start_project(cluster: Cluster, spec: WorkspaceSpec, compose: Compose, known: Memo[Any]) -> ComposePodWorkspace:
    """Return the workspace once every service is ready. `known` keeps what attempts can share."""
    program = known.get("program", find_compose)
    model = copy.deepcopy(known.get((compose, content_key(compose.file)), lambda: read_model(program, compose)))
    vetting.vet(model, spec, compose, cluster.privileges)
    if not vetting.has_network(model):
        spec = replace(spec, network=False)
    cluster.networks.refuse_if_impossible(spec)
    manifest, images = cluster.closing.call(
        lambda: (cluster.manifest(spec), service_images.resolve_each(cluster.images.resolve, model, spec, compose))
    )
    with tempfile.TemporaryFile() as archive:
        containers = Containers(manifest, model, spec, compose, images, archive)
        with cluster.running(manifest, spec, containers.fill if containers.has_files else None) as (pod, gateway):
            add_hosts(pod, list(_hosts(model)))
            described = {name: image.described for name, image in images.items()}
            described[compose.service] = cluster.described(pod, manifest)
            project = _Project(cluster, pod, gateway, spec, compose, containers, described)
            with without_the_agent("the task's container ended as it started", Stop.SETUP_FAILED):
                workspace = project.start({name: image.command for name, image in images.items()})
            cluster.networks.verify(manifest, workspace.network_devices)
            return workspace


def _hosts(model: Model) -> Iterator[str]:
    for name, service in model["services"].items():
        yield from (f"{address}\t{host}" for host, address in vetting.extra_hosts(service))
        names = [each for endpoint in joined(service).values() for each in names_of(model, name, endpoint or {})]
        if names:
            yield f"127.0.0.1\t{' '.join(dict.fromkeys(names))}"


class _Project:
    def __init__(
        self,
        cluster: Cluster,
        pod: Pod,
        gateway: Gateway | None,
        spec: WorkspaceSpec,
        compose: Compose,
        containers: Containers,
        images: dict[str, Image],
    ) -> None:
        self._closing, self._pod, self._gateway = cluster.closing, pod, gateway
        self._spec, self._compose, self._containers, self._images = spec, compose, containers, images
        self._settings, self._main = containers.settings, compose.service
        self._checks = {name: HealthCheck.of(self._settings[name], images[name].healthcheck) for name in images}
        self._sidecars: dict[str, Sidecar] = {}
        self._workspace: ComposePodWorkspace | None = None
        self._main_service: MainService | None = None
        self._started: dict[str, float] = {}
        self._supervised: dict[str, tuple[SupervisedWorkspace, Image]] = {}
        self._healthy: set[str] = set()
        self._failed_checks: dict[str, list[tuple[float, str]]] = {name: [] for name in images}

    def start(self, commands: dict[str, tuple[str, ...]]) -> ComposePodWorkspace:
        """Start the services, given their images' own commands."""
        try:
            self._start_in_order(commands)
        finally:
            if self._workspace and self._main_service:
                self._main_service.check_command(self._workspace, self._main)  # It would be the cause of any other.
        assert self._workspace
        return self._workspace

    def _start_in_order(self, commands: dict[str, tuple[str, ...]]) -> None:
        deadline = time.monotonic() + self._compose.timeout
        while True:
            for name in self._settings:
                if name not in self._started and not any(self._unmet(name)):
                    self._start_service(name, commands[name])
            problems = [*failures(self._sidecars), *self._check_health()]
            awaited = list(self._awaited())
            if awaited and time.monotonic() > deadline:
                problems = [f"it took more than {self._compose.timeout:g} s", *problems, *awaited]
            if problems:
                raise AttemptError(Stop.SETUP_FAILED, "the Compose project did not start: " + "\n".join(problems))
            if not awaited:
                return
            self._closing.sleep(_POLL_SECONDS)

    def _unmet(self, name: str) -> Iterator[str]:
        """Yield the services for which this one still waits."""
        for other, how in self._settings[name]["depends_on"].items():
            if how["condition"] == "service_healthy" and not self._checks[other]:
                message = f"the Compose project did not start: {name} waits for {other}, which has no health check"
                raise AttemptError(Stop.SETUP_FAILED, message)
            met = {
                "service_healthy": other in self._healthy,
                "service_completed_successfully": other in self._sidecars and self._sidecars[other].status == 0,
            }
            if not met.get(how["condition"], other in self._started):
                yield other

    def _start_service(self, name: str, image_command: tuple[str, ...]) -> None:
        settings, limits, is_main = self._settings[name], self._containers.limits[name], name == self._main
        spec = replace(self._spec, limits=limits)
        if not is_main:
            spec = WorkspaceSpec(writable_root=True, workdir=None, limits=limits)
        service = MainService(settings, spec, self._images[name], image_command)
        image = service.image({})
        channel = self._pod.supervisor(
            self._containers.names[name], memory_limited=bool(limits.memory), ends_pod=is_main
        )
        workspace: SupervisedWorkspace
        if is_main:
            workspace = self._workspace = ComposePodWorkspace(channel, spec, image, self._sidecars, self._gateway)
            self._main_service = service
        else:
            workspace = SupervisedWorkspace(channel, spec, replace(image, entrypoint=()), counted=True)
            self._sidecars[name] = Sidecar(name, workspace, service.words, settings)
        self._supervised[name], self._started[name] = (workspace, image), time.monotonic()
        for hook in settings.get("post_start", ()):
            result = workspace.run(
                f"exec {shlex.join(hook['command'])}",
                timeout=self._compose.timeout,
                cwd=hook.get("working_dir") or image.workdir,
                env=hook["environment"],
                user=hook.get("user") or image.user,
            )
            if result.exit_code != 0:
                raise AttemptError(Stop.SETUP_FAILED, f"`post_start` of the service {name} failed\n{result.output}")

    def _check_health(self) -> Iterator[str]:
        """Run the checks that are due, and yield each service that is now unhealthy."""
        for name in self._unready():
            check, failed, (workspace, image) = self._checks[name], self._failed_checks[name], self._supervised[name]
            if not check or (failed and time.monotonic() - failed[-1][0] < min(check.interval, 1)):
                continue
            result = workspace.run(check.command, timeout=check.timeout, cwd=image.workdir, user=image.user)
            if result.exit_code == 0:
                self._healthy.add(name)
                continue
            outcome = "timed out" if result.timed_out else f"gave status {result.exit_code}"
            failed.append((time.monotonic(), f": its health check {outcome}\n{result.output[-500:]}".rstrip()))
            if check.has_failed(len(failed), time.monotonic() - self._started[name]):
                yield self._with_log(name, f"is unhealthy{failed[-1][1]}")

    def _unready(self) -> list[str]:
        """Return the services that run, and are not yet known to be healthy."""
        running = [name for name, sidecar in self._sidecars.items() if sidecar.status is None]
        wanted = self._compose.awaits_service or any(self._main in self._unmet(name) for name in self._settings)
        return [
            name
            for name in (*running, *([self._main] if self._workspace and wanted else ()))
            if name not in self._healthy
        ]

    def _awaited(self) -> Iterator[str]:
        for name in self._settings.keys() - self._started.keys():
            yield f"the service {name} waits for {', '.join(self._unmet(name))}"
        for name in self._unready():
            if self._checks[name]:
                last = "".join(words for _, words in self._failed_checks[name][-1:])
                yield self._with_log(name, f"is not healthy yet{last}")
            elif (sidecar := self._sidecars.get(name)) and time.monotonic() - sidecar.since < _HEAD_START:
                failed = sidecar.last_status
                yield sidecar.with_log(f"keeps ending with status {failed}" if failed else "has only just started")

    def _with_log(self, name: str, problem: str) -> str:
        return self._sidecars[name].with_log(problem) if name in self._sidecars else f"the service {name} {problem}"
