"""One request to the upstream and its reply, passed on with the key taken out."""

import http.client
import json
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pytest_termbench.agents.model.faults import Fault, classify, parse_json
from pytest_termbench.agents.relay.calls import ApiCall
from pytest_termbench.agents.relay.meter import Meter
from pytest_termbench.agents.relay.upstream import Upstream
from pytest_termbench.values.stop import Stop

LARGEST_BODY = 64 * 1024 * 1024
_SILENCE_SECONDS = 900.0
_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 502: "api_error"}
_STATUS_OF_TYPE = {"overloaded_error": 529, "rate_limit_error": 429}
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


@dataclass(frozen=True)
class Reply:
    """`body` is whole, or the events of a stream as they come. A stream that breaks raises `ConnectionError`."""

    status: int
    headers: Mapping[str, str]
    body: bytes | Iterator[bytes]

    @classmethod
    def error(cls, status: int, message: str, headers: Mapping[str, str] | None = None) -> "Reply":
        """In a shape that both providers' clients read."""
        error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
        body = json.dumps({"type": "error", "error": error}).encode()
        return cls(status, {"content-type": "application/json", **(headers or {})}, body)


class Exchange:
    """Once its reply has been read, `fault` and `meter` say how it went."""

    def __init__(self, upstream: Upstream, call: ApiCall, silence: float = _SILENCE_SECONDS) -> None:
        self.call = call
        self.meter = Meter()
        self.fault: Fault | None = None
        self.accepted = False
        """The upstream began to answer, so tokens may have been spent."""
        self.abandoned = False
        self._address = upstream.address
        self._outgoing = upstream.request(call.route, call.headers, call.query)
        self._silence = silence
        self._socket: socket.socket | None = None

    def start(self) -> Reply:
        try:
            self._outgoing.connect(self._silence)
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            return self._lost(Stop.ENDPOINT_UNREACHABLE, f"cannot connect: {error}")
        self._socket = self._outgoing.connection.sock
        try:
            if self.abandoned:
                raise ConnectionAbortedError
            return self._receive(self._outgoing.send(self.call.body))
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            return self._broken(error)

    def abandon(self) -> None:
        """Hang up, from any thread, so that the upstream stops generating."""
        self.abandoned = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._outgoing.connection.close()

    def _receive(self, response: http.client.HTTPResponse) -> Reply:
        status = response.status
        headers = {name: self._address.redact(value) for name in _HEADERS if (value := response.getheader(name))}
        if 300 <= status < 400:
            return self._lost(Stop.ENDPOINT_UNREACHABLE, f"HTTP {status}: a redirect, which is not followed")
        if response.getheader("content-encoding", "identity") != "identity":
            return self._lost(Stop.SERVER_ERROR, "the reply is compressed, though that was not asked for")
        if status == 200 and "text/event-stream" in headers.get("content-type", ""):
            self.accepted = True
            return Reply(status, headers, self._events(response))
        with response:
            body = response.read(LARGEST_BODY)
            if response.length or response.read(1):
                return self._lost(Stop.SERVER_ERROR, "the reply was cut short, or is too large")
        self.fault = classify(status, body, headers)
        if self.fault is None:
            data = parse_json(body)
            if not isinstance(data, dict):
                return self._lost(Stop.SERVER_ERROR, "the reply is not JSON")
            self.accepted = True
            self.meter.read(data)
        elif self.fault.stop is Stop.AUTH_FAILED:  # These quote parts of the key, which no search would find.
            return Reply.error(status, "the provider refused the host's credential")
        return Reply(status, headers, self._clean(body))

    def _events(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        """Whole lines only: a key holds no line break, so it cannot hide across two pieces."""
        complete = False
        try:
            with response:
                while line := response.readline(LARGEST_BODY):
                    payload = line.removeprefix(b"data:").strip() if line.startswith(b"data:") else b""
                    event = parse_json(payload) if payload else None
                    complete = complete or payload == b"[DONE]" or _is_last(event)
                    if isinstance(event, dict):
                        self.meter.read(event)
                        self.fault = self.fault or _fault_in(event, payload)
                        if self.call.usage_added and event.get("usage") and not event.get("choices"):
                            continue
                    yield self._clean(line)
            if not complete and self.fault is None:
                raise ConnectionError("the stream ended before the reply did")
        except (OSError, http.client.HTTPException) as error:
            if not complete:
                self._broken(error)
                raise ConnectionError from error

    def _broken(self, error: Exception) -> Reply:
        if isinstance(error, TimeoutError):
            return self._lost(Stop.REQUEST_TIMEOUT, f"no answer for {self._silence:g} s")
        if self.abandoned:
            return self._lost(Stop.REQUEST_TIMEOUT, "a request was still unanswered when the program ended")
        return self._lost(Stop.SERVER_ERROR, f"the connection broke: {error}")

    def _lost(self, stop: Stop, message: str) -> Reply:
        self.fault = self.fault or Fault(stop, message, passing=True)
        return Reply.error(502, f"the relay's upstream failed: {self._address.redact(message)}")

    def _clean(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        if key := self._address.key:
            escaped = json.dumps(key)[1:-1]
            for spelling in {escaped, escaped.replace("/", "\\/")} - {key}:
                text = text.replace(spelling, key)
        return self._address.redact(text).encode(errors="surrogateescape")


def _is_last(event: object) -> bool:
    match event:
        case {"type": kind}:
            return kind in _LAST_EVENTS
        case {"choices": [{"finish_reason": str()}, *_]}:
            return True
    return False


def _fault_in(event: Mapping[str, object], payload: bytes) -> Fault | None:
    match event:
        case {"error": {"type": str(kind)}} if kind in _STATUS_OF_TYPE:
            return classify(_STATUS_OF_TYPE[kind], payload)
        case {"type": "error" | "response.failed"}:
            return classify(500, payload)
    return classify(200, payload)
