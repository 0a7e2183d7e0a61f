"""The connection to an engine, through testcontainers, and what its failures mean."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import Reaper
from testcontainers.core.docker_client import DockerClient
from urllib3.exceptions import HTTPError

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.address import REMEDY
from pytest_termbench.workspace.docker.ssh import SshBridge

LABEL = "dev.pytest-termbench"
"""On all that we make. Its value is the role: `workspace`, `helper`, `image` or `runtime`."""
NETWORK_VARIABLE = "TERMBENCH_DOCKER_NETWORK"
ENGINE_ERRORS = (DockerException, OSError, HTTPError)
_CALL_SECONDS = 120
_STALE_SECONDS = 3600


def explanation(error: BaseException) -> str:
    return str(error.explanation if isinstance(error, APIError) and error.explanation else error).strip()


class Engine:
    def __init__(self, variables: dict[str, str]) -> None:
        self.host = variables["DOCKER_HOST"]
        bridge = SshBridge(self.host) if self.host.startswith("ssh://") else None
        self._variables = {"DOCKER_HOST": bridge.url} if bridge else variables
        try:
            self.client = DockerClient(environment=self._variables, timeout=_CALL_SECONDS)
            self.api: Any = self.client.client.api
            version = self.api.version()
        except ENGINE_ERRORS as error:
            cause = (bridge and bridge.complaint) or explanation(error)
            message = f"no container engine answers at {self.host} ({cause}). {REMEDY}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True) from error
        if version.get("Os") != "linux":
            message = f"the engine at {self.host} does not run Linux containers. Switch it to them"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)
        self.is_podman = "Podman" in str(version.get("Components"))
        self.description = f"{'Podman' if self.is_podman else 'Docker'} {version.get('Version')} at {self.host}"

    @functools.cached_property
    def build_network(self) -> str | None:
        if chosen := os.environ.get(NETWORK_VARIABLE):
            return chosen
        return None if any(network["Driver"] == "bridge" for network in self.api.networks()) else "host"

    def start_reaper_if_asked(self) -> None:
        """Our containers end with their owner anyway, and Ryuk needs a registry and the engine's socket."""
        setting = os.environ.get("TESTCONTAINERS_RYUK_DISABLED") or testcontainers_config.tc_properties.get(
            "ryuk.disabled"
        )
        if setting and not testcontainers_config.ryuk_disabled:
            Reaper.get_instance()

    def ensure_alive(self) -> None:
        """Asks on a new connection, because an engine that is shutting down still answers on old ones."""
        try:
            fresh = docker.from_env(environment=self._variables, version=self.api.api_version, timeout=_CALL_SECONDS)
            with contextlib.closing(fresh):
                fresh.ping()
        except ENGINE_ERRORS as error:
            message = (
                f"the container engine at {self.host} has stopped answering. Start it again, then use --bench-resume"
            )
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True) from error

    @contextlib.contextmanager
    def doing(self, task: str, stop_reason: str) -> Iterator[None]:
        try:
            yield
        except ENGINE_ERRORS as error:
            self.ensure_alive()
            raise AttemptError(stop_reason, f"cannot {task}: {explanation(error)}") from error

    def remove(self, container: str) -> None:
        """Return when it is gone, whether we or the engine removed it."""
        deadline = time.monotonic() + _CALL_SECONDS
        while time.monotonic() < deadline:
            try:
                self.api.remove_container(container, force=True, v=True)
            except NotFound:
                return
            except APIError:
                time.sleep(0.05)
            except ENGINE_ERRORS:
                return
            else:
                return

    def sweep(self) -> None:
        """A container stays behind if its owner died between creating and starting it, or the engine crashed."""
        with contextlib.suppress(*ENGINE_ERRORS):
            for container in self.api.containers(all=True, filters={"label": LABEL, "status": ["created", "exited"]}):
                ours = container["Labels"].get(LABEL) in ("workspace", "helper")
                if ours and container["Created"] < time.time() - _STALE_SECONDS:
                    self.api.remove_container(container["Id"], v=True)
