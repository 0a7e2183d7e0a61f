"""The relay: a loopback server that lasts for one attempt and swaps a throwaway token for the real key."""

import hmac
import json
import re
import secrets
import socket
import socketserver
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qs, unquote

from pytest_termbench.agents.relay.accounting import ApiCall
from pytest_termbench.agents.relay.forward import Forwarder, RelayResponse
from pytest_termbench.providers.json_data import Json
from pytest_termbench.providers.registry import APIS
from pytest_termbench.support.text import one_line

_LARGEST_BODY = 64 * 1024 * 1024
_MOST_CONNECTIONS = 64
_CLIENT_SILENCE_SECONDS = 120.0
_WAKING_SECONDS = 5.0
# Paths are looked up whole and written anew, so no spelling reaches another route.
_ROUTES = {
    "POST /v1/chat/completions": ("chat", True),
    "POST /v1/responses": ("responses", True),
    "POST /v1/messages": ("messages", True),
    "POST /v1/messages/count_tokens": ("messages", False),
    "GET /v1/models": (None, False),
    "GET /v1beta/models": ("gemini", False),
    "POST /v1beta/models/MODEL:generateContent": ("gemini", True),
    "POST /v1beta/models/MODEL:streamGenerateContent": ("gemini", True),
    "POST /v1beta/models/MODEL:countTokens": ("gemini", False),
}
"""For each, its API and whether it generates a reply."""
_GEMINI_PATH = re.compile(r"/v1(?:alpha|beta)?/models/(?P<model>[^?#]+):(?P<action>\w+)")
_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")
_HEADERS = (
    *("accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "x-app", "x-goog-api-client"),
    "x-openai-internal-codex-responses-lite",  # Says that the tools are among the input's items.
)


class Relay(Forwarder):
    """Serves on `port` inside a `with` block, to clients that present `token` as their API key.

    with Relay(client, clock, coordinator) as relay:
        port = workspace.tunnel(relay.port)
        ...
    if error := relay.error():
        raise error
    """

    token: str
    port: int

    def __enter__(self) -> Self:
        self.token = f"termbench-{secrets.token_hex(16)}"
        self._listener = _RelayListener(self)
        self.port = self._listener.server_address[1]
        self._serving = threading.Thread(target=self._listener.serve_until_woken, name="termbench-relay", daemon=True)
        self._serving.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.wake()
        self._serving.join(_WAKING_SECONDS)
        self._listener.server_close()
        self.close()


class _RefusalError(Exception):
    """The relay answers this request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _admit(method: str, target: str, headers: Mapping[str, str], body: bytes) -> tuple[ApiCall, Json | None]:
    """Return the call that a request stands for, and its parsed body. Header names are in lower case."""
    path, _, query = target.partition("?")
    gemini = _GEMINI_PATH.fullmatch(path)
    model = unquote(gemini["model"]) if gemini else ""
    key = f"{method} /v1beta/models/MODEL:{gemini['action']}" if gemini else f"{method} {path}"
    if key not in _ROUTES or ".." in model:
        raise _RefusalError(404, f"the relay carries only {', '.join(_ROUTES)}")
    name, generates = _ROUTES[key]
    passed = {name: headers[name].strip() for name in _HEADERS if name in headers}
    if not all(value.isascii() and value.isprintable() for value in passed.values()):
        raise _RefusalError(400, "a header holds a control character")
    route = path if name == "gemini" else path.removeprefix("/v1")
    call = ApiCall(route, APIS[name] if name else None, generates, None, passed, query if query == "beta=true" else "")
    if method == "GET":
        return call, None
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise _RefusalError(400, "the request's body must be a JSON object")
    if request.get("background"):
        raise _RefusalError(400, "the relay cannot count the usage of a background request")
    if gemini is None:
        return replace(call, body=body, model=str(request.get("model"))), request
    streams, as_events = gemini["action"] == "streamGenerateContent", "sse" in parse_qs(query).get("alt", ())
    route, query = APIS["gemini"].locate(model, stream=streams and as_events)
    route = route if generates else f"{route.rpartition(':')[0]}:{gemini['action']}"
    return replace(call, route=route, query=query, body=body, model=model, in_a_list=streams and not as_events), request


class _RelayListener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, relay: Relay) -> None:
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.relay = relay
        self.free_connections = threading.Semaphore(_MOST_CONNECTIONS)
        self._woken = False

    def serve_until_woken(self) -> None:
        """Serve without the polling of `serve_forever`, which hundreds of relays would pay for."""
        while not self._woken:
            self.handle_request()

    def wake(self) -> None:
        self._woken = True
        with suppress(OSError):
            socket.create_connection(self.socket.getsockname(), _WAKING_SECONDS).close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return not self._woken and self.free_connections.acquire(blocking=False)


class _RelayHandler(BaseHTTPRequestHandler):
    server: _RelayListener
    connection: socket.socket
    protocol_version = "HTTP/1.1"
    timeout = _CLIENT_SILENCE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            with suppress(OSError):  # The program may end at any moment.
                self.handle_one_request()
        finally:
            self.server.free_connections.release()

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            self._authenticate(headers)
            call, request = _admit(self.command, self.path, headers, self._read_body(headers))
            self.server.relay.forward(call, request, self._write)
        except _RefusalError as refusal:
            account = self.server.relay.account
            if not account.replies or (self.command == "POST" and refusal.status != 401):  # Else it only looked around.
                account.refusal = f"{self.command} {one_line(self.path.partition('?')[0], 100)}: {refusal}"
            self._write(RelayResponse.error(refusal.status, str(refusal), final=True))
            self._drain()

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_POST

    def _authenticate(self, headers: dict[str, str]) -> None:
        offered = [headers.get(name, "") for name in _KEY_HEADERS]
        offered += parse_qs(self.path.partition("?")[2]).get("key", [])
        offered.append(headers.get("authorization", "").removeprefix("Bearer "))
        if not any(hmac.compare_digest(token.encode(), self.server.relay.token.encode()) for token in offered):
            raise _RefusalError(401, "the relay takes only this attempt's token, from the API key variable")

    def _read_body(self, headers: dict[str, str]) -> bytes:
        if headers.get("transfer-encoding", "").lower() != "chunked":
            return self._read(headers.get("content-length", "0"), 10, _LARGEST_BODY)
        body = bytearray()
        while chunk := self._read(self.rfile.readline(64).decode("latin-1"), 16, _LARGEST_BODY - len(body)):
            body += chunk
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, size_text: str, base: int, most: int) -> bytes:
        try:
            size = int(size_text, base)
        except ValueError:
            raise _RefusalError(400, "the request's length is not a number") from None
        if not 0 <= size <= most:
            raise _RefusalError(413, "the request is too large")
        return self.rfile.read(size)

    def _write(self, reply: RelayResponse) -> None:
        body = reply.body
        framing = {"content-length": str(len(body))} if isinstance(body, bytes) else {"transfer-encoding": "chunked"}
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, **framing, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for piece in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def _drain(self) -> None:
        """Read the rest of the request, or closing would reset the connection and the client miss the answer."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(2)
        for _ in range(1024):
            if not self.connection.recv(64 * 1024):
                break

    def log_message(self, format: str, *args: Any) -> None:
        pass
