"""The connection to a cluster, through the official client, and what its failures mean."""

# The client's own helpers have no annotations.
# mypy: allow-untyped-calls

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kubernetes import client, config
from kubernetes.config.incluster_config import SERVICE_HOST_ENV_NAME, SERVICE_TOKEN_FILENAME
from kubernetes.stream.ws_client import create_websocket, get_websocket_url
from urllib3.exceptions import HTTPError
from websocket import WebSocket, WebSocketException

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.threads import in_thread

Json = dict[str, Any]
_GROUPS = {"jobs": "apis/batch/v1", "networkpolicies": "apis/networking.k8s.io/v1"}
_CALL_SECONDS = 20.0
_AWAY_SECONDS = 30.0
"""A cluster that is back within this time costs no attempt that is starting."""
_KEPT_CONNECTIONS = 64


class ApiError(Exception):
    """The API server's refusal, in its words. With no answer, `status` is 0."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 429) or self.status >= 500 or self.reason == "Conflict"


def _configuration() -> tuple[Any, str]:
    """Return the client's configuration and the namespace that goes with it, as kubectl finds them."""
    configuration = client.Configuration()
    named = os.environ.get("KUBECONFIG")
    files = named or os.path.expanduser("~/.kube/config")
    try:
        if any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep)):
            config.load_kube_config(files, client_configuration=configuration, persist_config=False)
            if configuration.host == client.Configuration().host:
                raise ValueError("its cluster has no `server`")
            return configuration, config.list_kube_config_contexts(files)[1]["context"].get("namespace") or "default"
        if not named and SERVICE_HOST_ENV_NAME in os.environ:
            files = "this pod's service account"
            config.load_incluster_config(configuration)
            return configuration, Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    except Exception as error:  # The client lets through whatever a malformed file causes.
        # A YAML error quotes the file, in which there are keys.
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise AttemptError(Stop.WORKSPACE_FAILED, f"cannot use {files}: {cause}", fatal=True) from None
    message = f"there is no kubeconfig at {files}. Set KUBECONFIG to that of your cluster"
    raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)


class Api:
    def __init__(self, namespace: str | None) -> None:
        self._configuration, usual = _configuration()
        self._configuration.retries = False
        self._configuration.connection_pool_maxsize = _KEPT_CONNECTIONS
        self._client: Any = client.ApiClient(self._configuration)
        self.host: str = self._configuration.host
        self.namespace = namespace or usual

    def path(self, kind: str, name: str = "") -> str:
        return f"/{_GROUPS.get(kind, 'api/v1')}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Ask once, and raise `ApiError` unless that succeeds."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            url, headers = self._address(path, list(query.items()))
            headers |= {"Accept": "application/json", "Content-Type": kind}
            response = self._client.call_api(method, url, headers, body, _request_timeout=_CALL_SECONDS)
            data = response.read()
        except (HTTPError, OSError, ValueError, client.ApiException, config.ConfigException) as error:
            raise ApiError(0, " ".join(str(error).split())) from error
        answer = None
        with contextlib.suppress(ValueError):
            answer = json.loads(data)
        if not isinstance(answer, dict):
            status = response.status if response.status >= 300 else 0
            raise ApiError(status, f"it answered {response.status} {response.reason}, and not as Kubernetes does")
        if response.status >= 300:
            raise ApiError(response.status, str(answer.get("message") or response.reason), answer.get("reason", ""))
        return answer

    def insist(
        self, sleep: Callable[[float], object], method: str, path: str, body: Json | None = None, **query: str
    ) -> Json:
        """Ask again while the failure may pass. Our objects have names, so a second POST makes no second one."""
        deadline, pause = time.monotonic() + _AWAY_SECONDS, 0.1
        while True:
            try:
                return self.call(method, path, body, **query)
            except ApiError as error:
                if error.reason == "AlreadyExists" and body:
                    method, path, body, query = "GET", f"{path}/{body['metadata']['name']}", None, {}
                elif not error.may_pass or time.monotonic() > deadline:
                    raise
            sleep(pause := min(2 * pause, 3))

    def execute(self, pod: str, container: str, command: Sequence[str], seconds: float = _CALL_SECONDS) -> WebSocket:
        """Start a command in a container, and return the connection that carries its streams."""
        streams = [(name, "true") for name in ("stdin", "stdout", "stderr")]
        query = [("container", container), *streams, *(("command", word) for word in command)]
        url, headers = self._address(f"{self.path('pods', pod)}/exec", query)
        # The client connects with no time limit.
        connecting = in_thread(
            lambda: create_websocket(self._configuration, get_websocket_url(url), headers), "connect"
        )
        try:
            connection: WebSocket = connecting.result(seconds)
        except TimeoutError:
            connecting.add_done_callback(lambda late: late.exception() or late.result().shutdown())
            raise ApiError(0, f"there was no answer in {seconds:g} s") from None
        except (WebSocketException, OSError) as error:
            body = getattr(error, "resp_body", None) or b""
            said = body.decode(errors="replace").strip() or str(error).partition(" -+-+- ")[0]
            with contextlib.suppress(ValueError, LookupError, TypeError):
                said = json.loads(body)["message"]
            raise ApiError(getattr(error, "status_code", 0), said) from error
        return connection

    def outage(self) -> str | None:
        """Return a message if the API server does not answer, even after a while."""
        try:
            self.insist(time.sleep, "GET", "/version")
        except ApiError as error:
            if error.may_pass:
                return (
                    f"the cluster at {self.host} has stopped answering ({error}). When it is back, use --bench-resume"
                )
        return None

    @contextlib.contextmanager
    def doing(self, task: str) -> Iterator[None]:
        """Turn a failure of the cluster into an error that names `task`. With no answer or no login, it is fatal."""
        try:
            yield
        except ApiError as error:
            cause = f"the cluster at {self.host} does not answer ({error})" if not error.status else str(error)
            raise AttemptError(
                Stop.WORKSPACE_FAILED, f"cannot {task}: {cause}", fatal=error.status in (0, 401)
            ) from error

    def _address(self, path: str, query: Sequence[tuple[str, str]]) -> tuple[str, dict[str, str]]:
        """Return the URL and the headers, with a token that the client has renewed if need be."""
        _, url, headers, *_ = self._client.param_serialize(
            "GET", path, query_params=query, auth_settings=["BearerToken"]
        )
        return url, headers
