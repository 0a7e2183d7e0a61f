"""The connection to an engine, through testcontainers, and what its failures mean."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import docker
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.errors import APIError, DockerException, InvalidConfigFile, NotFound
from docker.tls import TLSConfig
from docker.transport import UnixHTTPAdapter
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import Reaper
from testcontainers.core.docker_client import DockerClient
from testcontainers.core.labels import SESSION_ID
from urllib3.exceptions import HTTPError

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.address import REMEDY, EngineAddress, config_folder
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


def stream_error(event: Any) -> str:
    """Return the failure that an event of a build or a pull reports, if any. The API is dropping the field `error`."""
    detail = event.get("errorDetail") or {}
    return str(detail.get("message") or event.get("error") or detail or "")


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


def _bad_settings(error: Exception) -> AttemptError:
    message = f"{config_folder() / 'config.json'} has an entry that cannot be read ({error}). Correct or remove it"
    return AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)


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
        except InvalidConfigFile as error:
            raise _bad_settings(error) from error
        except ENGINE_ERRORS as error:
            cause = (bridge and bridge.stderr) or explanation(error)
            message = f"no container engine answers at {self.host} ({cause}). {REMEDY}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True) from error
        except (ValueError, TypeError, AttributeError) as error:
            raise _bad_settings(error) from error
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

    def _connect(self, version: str | None = None, **options: Any) -> docker.DockerClient:
        client = docker.DockerClient(self._url, tls=self._tls, version=version or MINIMUM_DOCKER_API_VERSION, **options)
        api: Any = client.api
        # Set before the first request, or REQUESTS_CA_BUNDLE would replace the engine's authority.
        api.trust_env = False
        api._version = version or api._retrieve_server_version()
        return client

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

    @functools.cached_property
    def has_containerd_store(self) -> bool:
        """Whether one image can hold several platforms."""
        return "io.containerd.snapshotter" in str(self.api.info().get("DriverStatus"))

    def inspect_image(self, reference: str) -> dict[str, Any]:
        """Return the engine's description of an image, or raise `NotFound`.

        The containerd store leaves it blank if it had a layer unpacked already, and so did not fetch that. A container
        that is never started then shows the image's settings.
        """
        details: dict[str, Any] = self.api.inspect_image(reference)
        if details.get("Architecture") or not self.has_containerd_store:
            return details
        made = self.api.create_container(details["Id"], ["true"], labels={LABEL: "helper"}, use_config_proxy=False)
        try:
            container = self.api.inspect_container(made)
        finally:
            self.remove(made["Id"])
        platform = (container.get("ImageManifestDescriptor") or {}).get("platform") or {}
        architecture = platform.get("architecture") or self.platform.partition("/")[2]
        return details | {"Config": container["Config"], "Os": "linux", "Architecture": architecture}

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
