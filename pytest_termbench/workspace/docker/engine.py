"""The connection to an engine, through testcontainers, and what its failures mean."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.tls import TLSConfig
from docker.transport import UnixHTTPAdapter
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import Reaper
from testcontainers.core.docker_client import DockerClient
from testcontainers.core.labels import SESSION_ID
from urllib3.exceptions import HTTPError

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.address import REMEDY, EngineAddress
from pytest_termbench.workspace.docker.client import ClientSettings
from pytest_termbench.workspace.docker.ssh import SshBridge

LABEL = "dev.pytest-termbench"
"""On all that we make. Its value is the role: `workspace`, `helper`, `image` or `runtime`."""
NETWORK_VARIABLE = "TERMBENCH_DOCKER_NETWORK"
ENGINE_ERRORS = (DockerException, OSError, HTTPError)
_CALL_SECONDS = 120
_QUESTION_SECONDS = 30
_AWAY_SECONDS = 10
"""An engine that is back within this time costs only the attempts in flight, and the run goes on."""
_STALE_SECONDS = 3600
_KEPT_CONNECTIONS = 256


def explanation(error: BaseException) -> str:
    return str(error.explanation if isinstance(error, APIError) and error.explanation else error).strip()


class _Client(DockerClient):
    """testcontainers' client, on a connection of ours.

    Its own start sets DOCKER_HOST for the user's other tests, and fails unless DOCKER_AUTH_CONFIG's first login works.
    """

    def __init__(self, client: docker.DockerClient) -> None:
        self.client = client
        api: Any = client.api
        api.headers["x-tc-sid"] = SESSION_ID
        if isinstance(adapter := api.get_adapter(api.base_url), UnixHTTPAdapter):
            # It keeps a pool for each of the last 25 URLs, and closes an older one even as another thread takes it.
            pool = adapter.get_connection(api.base_url)
            adapter.get_connection = lambda *_: pool  # type: ignore[method-assign]


def _tls(address: EngineAddress) -> TLSConfig | bool:
    if not address.certificates:
        return False
    authority, certificate, key = (address.certificates / f"{name}.pem" for name in ("ca", "cert", "key"))
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=address.verify,
    )


class Engine:
    api: Any

    def __init__(self, address: EngineAddress) -> None:
        self.host = address.host
        self.down_message = (
            f"the container engine at {self.host} has stopped answering. Start it again, then use --bench-resume"
        )
        bridge = SshBridge(self.host) if self.host.startswith("ssh://") else None
        self._url = bridge.url if bridge else self.host
        self._reaper_lock = threading.Lock()
        self._down = False
        try:
            self._tls = _tls(address)
            self.client = _Client(self._connect(timeout=_CALL_SECONDS, max_pool_size=_KEPT_CONNECTIONS))
            self.api = self.client.client.api
            version = self.api.version()
        except ENGINE_ERRORS as error:
            cause = (bridge and bridge.stderr) or explanation(error)
            message = f"no container engine answers at {self.host} ({cause}). {REMEDY}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True) from error
        if version.get("Os") != "linux":
            message = f"the engine at {self.host} does not run Linux containers. Switch it to them"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)
        self.settings = ClientSettings(address)
        self.api._auth_configs = self.settings.credentials  # The library has no other way to be given them.
        self.platform = f"linux/{version.get('Arch')}"
        self._per_thread = threading.local()
        self.api.hooks["response"].append(lambda response, **_: setattr(self._per_thread, "response", response))
        self.is_podman = "Podman" in str(version.get("Components"))
        self.description = f"{'Podman' if self.is_podman else 'Docker'} {version.get('Version')} at {self.host}"

    def _connect(self, **options: Any) -> docker.DockerClient:
        return docker.DockerClient(self._url, tls=self._tls, **options)

    @property
    def proxy_variables(self) -> dict[str, str]:
        """The variables that `docker run` and `docker build` add, from the proxies in config.json."""
        return self.settings.proxy_variables

    @property
    def cli_environment(self) -> dict[str, str]:
        """The least environment in which the `docker` command reaches this engine with the user's logins.

        It has paths and addresses but no secret, and still works after this process has been killed.
        """
        return self.settings.environment

    @property
    def last_response(self) -> Any:
        """The HTTP response to this thread's last call, which the client keeps to itself."""
        return self._per_thread.response

    @functools.cached_property
    def build_network(self) -> str | None:
        if chosen := os.environ.get(NETWORK_VARIABLE):
            return chosen
        return None if any(network["Name"] in ("bridge", "podman") for network in self.api.networks()) else "host"

    def start_reaper_if_asked(self) -> None:
        """Start Ryuk only on request. It needs a registry, and our containers end with their owner anyway."""
        setting = os.environ.get("TESTCONTAINERS_RYUK_DISABLED") or testcontainers_config.tc_properties.get(
            "ryuk.disabled"
        )
        if setting and not testcontainers_config.ryuk_disabled:
            with self._reaper_lock:
                Reaper.get_instance()

    @contextlib.contextmanager
    def new_connection(self) -> Iterator[Any]:
        """Give a low-level client with connections of its own, and a short time limit."""
        client = self._connect(version=self.api.api_version, timeout=_QUESTION_SECONDS)
        with contextlib.closing(client):
            yield client.api

    def is_alive(self) -> bool:
        """Ask on a new connection, as an engine that is shutting down still answers on old ones. Allow it a moment."""
        deadline = time.monotonic() + (0 if self._down else _AWAY_SECONDS)
        while True:
            with contextlib.suppress(*ENGINE_ERRORS), self.new_connection() as api:
                api.ping()
                self._down = False
                return True
            if time.monotonic() >= deadline:
                self._down = True
                return False
            time.sleep(0.2)

    def ensure_alive(self) -> None:
        if not self.is_alive():
            raise AttemptError(Stop.WORKSPACE_FAILED, self.down_message, fatal=True)

    @contextlib.contextmanager
    def doing(self, task: str, stop_reason: str) -> Iterator[None]:
        """Turn a failure of the engine into an error that names `task`."""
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

    def remove_stale_containers(self) -> None:
        """Remove old containers whose owner died between creating and starting them, or whose engine crashed."""
        with contextlib.suppress(*ENGINE_ERRORS):
            for container in self.api.containers(all=True, filters={"label": LABEL, "status": ["created", "exited"]}):
                ours = container["Labels"].get(LABEL) in ("workspace", "helper")
                if ours and container["Created"] < time.time() - _STALE_SECONDS:
                    self.api.remove_container(container["Id"], v=True)
