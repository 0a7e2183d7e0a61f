"""The one HTTP transport: a request with a time limit, which another thread can hang up."""

import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from pytest_termbench.providers.endpoint import Endpoint
from pytest_termbench.providers.errors import Fault
from pytest_termbench.support.clock import Stopwatch
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.stop import Stop

_CONNECT_SECONDS = 10.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class TransportError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class Client(httpx2.Client):
    """Hangs up its requests when it is closed, which the library leaves waiting on other threads."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.calls: set[HttpCall] = set()

    def close(self) -> None:
        for call in list(self.calls):
            call.hang_up()
        super().close()


def open_client(endpoint: Endpoint) -> Client:
    """Make a client that any thread may use. It follows no redirect, so the key goes to this server alone."""
    url = urlsplit(endpoint.url)
    # The library would set up every proxy in the environment, and fail on one that this endpoint does not need.
    proxies = {} if url.hostname in _LOOPBACK or proxy_bypass(url.netloc.rpartition("@")[2]) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    try:
        transport = httpx2.HTTPTransport(
            # Loading certificates that will not be used takes time.
            verify=url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            # The library shows a socket only as it connects, so each request has a connection of its own.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        )
    except (ValueError, httpx2.InvalidURL):
        problem = "is not an http, https or socks5 URL; mend its variable, or put the host in NO_PROXY"
        raise InputError(f"the proxy for {endpoint.shown} {problem}") from None
    except OSError as error:
        raise InputError(f"cannot load the certificates that SSL_CERT_FILE or SSL_CERT_DIR names: {error}") from None
    headers = {"accept-encoding": "identity", "user-agent": "pytest-termbench"}
    return Client(transport=transport, headers=headers, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))


class HttpCall:
    """One request, inside a `with` block. It is hung up once `limit` seconds have passed, which a caller may move.

    A socket's own time-out would count a pause of this process, and would never end a body that drips.
    """

    def __init__(self, client: Client, limit: float) -> None:
        self.limit = limit
        self.hung_up = False
        self._client = client
        self._stopwatch = Stopwatch(self._watch)
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._socket_is_ours = True
        """Once it is closed, its number may be another request's."""
        self._response: httpx2.Response | None = None

    def __enter__(self) -> Self:
        self._resources.enter_context(self._stopwatch)
        self._client.calls.add(self)
        self._resources.callback(self._client.calls.discard, self)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._socket_is_ours = False
        self._resources.close()

    @property
    def seconds(self) -> float:
        return self._stopwatch.seconds

    def send(self, url: str, headers: Mapping[str, str], body: bytes | None) -> tuple[int, Mapping[str, str]]:
        """POST, or with no body GET. Return the status and the headers, or raise `TransportError`."""
        try:
            request = self._client.build_request(
                "GET" if body is None else "POST", url, headers=headers, content=body, extensions={"trace": self._trace}
            )
            self._response = self._client.send(request, stream=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            raise self._failure(error) from error
        self._resources.callback(self._response.close)
        return self._response.status_code, self._response.headers

    def read(self, most: int) -> Iterator[bytes]:
        """Yield the body as it comes. Raise `TransportError` if it breaks off or is over `most` bytes."""
        assert self._response is not None
        size = 0
        try:
            for chunk in self._response.iter_bytes():
                size += len(chunk)
                if size > most:
                    raise TransportError(
                        Fault(Stop.SERVER_ERROR, f"the reply is over {most >> 20} MiB", retryable=True)
                    )
                yield chunk
            if self.hung_up:  # A body with no stated length then seems to end well.
                raise ConnectionAbortedError
        except (httpx2.HTTPError, OSError) as error:
            raise self._failure(error) from error

    def hang_up(self) -> None:
        """End the request, from any thread, so that the server stops generating."""
        with self._lock, suppress(OSError):
            self.hung_up = True
            if self._socket is not None and self._socket_is_ours:
                self._socket.shutdown(socket.SHUT_RDWR)

    def _watch(self) -> None:
        if self.seconds > self.limit:
            self.hang_up()

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            # A copy, as TLS takes the original over.
            self._socket = self._resources.enter_context(info["return_value"].get_extra_info("socket").dup())
            if self.hung_up:
                self.hang_up()

    def _failure(self, error: Exception) -> TransportError:
        words = str(error) or type(error).__name__
        if self.hung_up and self._socket is not None:
            fault = Fault(Stop.REQUEST_TIMEOUT, f"no whole reply came in {self.seconds:.0f} s")
        elif self._response is not None:
            fault = Fault(Stop.SERVER_ERROR, f"the reply broke off: {words}", retryable=True)
        else:
            connected = isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
            fault = Fault(Stop.ENDPOINT_UNREACHABLE, words, retryable=True, connected=connected)
        return TransportError(fault)
