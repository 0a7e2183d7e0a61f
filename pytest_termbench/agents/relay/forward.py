"""Taking a program's requests to the provider, bringing the answers back without the key, and judging a failure."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import JsonValue

from pytest_termbench.agents.relay.accounting import ApiCall, FailedCall, ProgramClock, RelayAccount, RequestTimes
from pytest_termbench.agents.relay.enforcement import Enforcer, StreamEvent, stream_events
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.providers.client import (
    LATE_SECONDS,
    LONG_REQUEST_SECONDS,
    SMALLEST_CAP,
    ModelClient,
    RequestLog,
)
from pytest_termbench.providers.errors import Fault
from pytest_termbench.providers.exchange import Exchange, holds_output
from pytest_termbench.providers.http import HttpCall
from pytest_termbench.providers.json_data import Json
from pytest_termbench.providers.registry import APIS
from pytest_termbench.providers.retry import NO_RETRIES, RetryPolicy
from pytest_termbench.values.coordinator import Coordinator
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

_MOST_IN_FLIGHT = 8  # Enough for sub-agents, and too few to get the run throttled on purpose.
_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 502: "api_error"}
_NOT_SAMPLING = {"model", "messages", "tools", "stream", "stream_options"}


@dataclass(frozen=True)
class RelayResponse:
    """`body` is whole, or the lines of a stream as they come. A stream that breaks raises `ConnectionError`."""

    status: int
    headers: Mapping[str, str]
    body: bytes | Iterator[bytes]

    @classmethod
    def error(cls, status: int, message: str, *, final: bool = False) -> "RelayResponse":
        """Make an error in a shape that every provider's clients read. A `final` one asks them not to retry."""
        error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "code": status, "message": message}
        headers = {"content-type": "application/json", **({"x-should-retry": "false"} if final else {})}
        return cls(status, headers, json.dumps({"type": "error", "error": error}).encode())


Deliver = Callable[[RelayResponse], None]
_OVER_THE_LIMIT = RelayResponse.error(403, "the attempt is over: the model went past its step limit", final=True)


class Forwarder:
    """Serves one attempt.

    A program sets its own requests and retries them. For a client that does neither, give `settings` to add to each
    request, and a `retry_policy`; its replies are then streamed from a provider that needs it, and handed over whole.
    With `rules`, the client is an agent program: it is held to them, and `trace` is what it did.
    """

    def __init__(
        self,
        client: ModelClient,
        clock: ProgramClock,
        coordinator: Coordinator,
        settings: Mapping[str, JsonValue] | None = None,
        retry_policy: RetryPolicy | None = None,
        *,
        rules: RelayRules | None = None,
    ) -> None:
        self.enforcer = Enforcer(rules or RelayRules(), client.endpoint.model, client.variant.price)
        self.trace = self.enforcer.trace
        self.account = RelayAccount(coordinator, client.endpoint.model, client.variant.price)
        self.sampling: dict[str, JsonValue] = {}
        """With `settings`, those of the last request, as they were really sent."""
        self._client, self._clock, self._coordinator = client, clock, coordinator
        self._settings, self._retry_policy, self._rules = settings, retry_policy, rules
        self._in_flight = threading.Semaphore(_MOST_IN_FLIGHT)
        self._changed = threading.Condition()
        self._calls: set[HttpCall] = set()
        self._closed = self._timed_out = False

    @property
    def must_end(self) -> bool:
        """Say whether the program is to be ended: the run has stopped, or the work is over its steps or context."""
        return self.account.stopped is not None or self.trace.over_limit or self.account.never_fits

    def forward(self, call: ApiCall, request: Json | None, deliver: Deliver) -> None:
        """Send a request, whose parsed body is `request`, and deliver one response to it."""
        if self._rules and call.api and request is not None:
            call = self.enforcer.admit(call.api, call, request)
        if self.trace.over_limit:
            deliver(_OVER_THE_LIMIT)
            return
        if self._rules and self.account.never_fits:
            deliver(RelayResponse.error(403, "the attempt is over: its history never fits the context", final=True))
            return
        failed: list[RelayResponse] = []
        whole = self._retry_policy is not None and not (request or {}).get("stream")

        def send(stream: bool) -> Fault | None:
            amended = self._amend(call, request, stream=whole and (stream or self._client.method.stream))
            return self._send(amended, deliver, failed.append, whole=whole)

        def send_with_retries() -> Fault | None:
            policy = self._retry_policy or NO_RETRIES
            return self._client.send_with_retries(send, policy, RequestLog(), may_turn_to_stream=whole)

        try:
            fault = send_with_retries()
            if fault and fault.stop is Stop.REQUEST_TIMEOUT:  # The program would wait, and never learn of the loss.
                fault = send_with_retries()
            if fault:
                deliver(failed[-1])
        except AttemptError as error:
            deliver(RelayResponse.error(403, f"the run has stopped: {error}", final=True))

    def close(self) -> None:
        """Hang up on the upstream, and wait until what it had sent is in the account."""
        with self._changed:
            self._closed = True
            for call in self._calls:
                call.hang_up()
            self._changed.wait_for(lambda: not self._calls, timeout=30)

    def error(self, *, cut_short: bool = False) -> AttemptError | None:
        """Say why the attempt was not fair, if the run stopped or the last request failed. This may send requests.

        With `cut_short` the program was ended from outside, so a request that was still under way shows nothing.
        """
        account, failure = self.account, self.account.failure
        if account.stopped or self.trace.over_limit:
            return account.stopped
        if failure is None or (cut_short and failure.abandoned):
            if account.refusal is None or (cut_short and account.replies):
                return None
            return AttemptError(Stop.AGENT_SETUP_FAILED, f"the relay refused the request {account.refusal}")
        client, fault = self._client, failure.fault
        try:
            client.require_service(fault)
            if (fault.blames_reply or self._was_answered_before(failure.call)) and self._is_caused_by_program(failure):
                return None
            own_model = failure.call.model == client.endpoint.model
            fatal = own_model and fault.of_the_account and self._fails_again(failure.call, fault)
            return client.error(fault, fatal=fatal)
        except AttemptError as error:
            return error

    def _was_answered_before(self, call: ApiCall) -> bool:
        """Say whether the server took the task without the model's history. A side request does not show that."""
        resumed = self._rules is not None and self._rules.resumed
        return resumed or bool(self.account.working_replies if call.working else self.account.replies)

    def _is_caused_by_program(self, failure: FailedCall) -> bool:
        """Say whether the program asked for a model that it cannot have, or the server blames what its model wrote."""
        call, fault = failure.call, failure.fault
        other_model = call.model != self._client.endpoint.model and fault.refusal
        if not (other_model or fault.blames_model) or not self._fails_again(call, fault):
            return False
        capped = call.api and call.api.lower_cap(json.loads(call.body or b"{}"), SMALLEST_CAP)
        if fault.stop is not Stop.CONTEXT_OVERFLOW or not capped:
            return True
        # If the history fits beside a tiny cap, the cap is what took the room.
        return self._fails_again(replace(call, body=json.dumps(capped).encode()), fault)

    def _fails_again(self, call: ApiCall, fault: Fault) -> bool:
        """Send a request again, for its outcome alone."""
        with self._coordinator.request_slot(), HttpCall(self._client.http, self._longest_wait) as http:
            exchange = Exchange(http, call.api)
            self._start(call, exchange)
            for _ in exchange.events() if exchange.streamed else ():
                pass
        if exchange.fault is None:
            self._coordinator.spend(exchange.usage.usage(self._client.variant.price))
        return exchange.fault is not None and exchange.fault.stop is fault.stop

    def _amend(self, call: ApiCall, request: Json | None, *, stream: bool) -> ApiCall:
        """Add the user's instructions and settings, and ask a chat stream for its usage."""
        if request is None or call.api is None or not call.generates:
            return call
        amended, instructions = request, self._client.variant.system_prompt
        if instructions:
            amended = call.api.add_instructions(amended, instructions)
        if self._settings is not None:
            amended = {name: value for name, value in {**amended, **self._settings}.items() if value is not None}
            self.sampling = {name: amended[name] for name in amended.keys() - _NOT_SAMPLING}
        if stream:
            amended = amended | {"stream": True}
        counted = call.api.ask_for_usage(amended)
        body = call.body if counted == request else json.dumps(counted).encode()
        return replace(call, body=body, usage_added=counted != amended)

    def _send(self, call: ApiCall, deliver: Deliver, keep: Deliver, *, whole: bool) -> Fault | None:
        """Deliver the answer and return None, or else `keep` it and return its fault, as it may yet be retried."""
        times = self._clock.add_request()
        try:
            with self._in_flight, self._coordinator.request_slot(), HttpCall(self._client.http, self._wait) as http:
                with self._changed:
                    if self._closed:
                        deliver(RelayResponse.error(403, "the attempt is over", final=True))
                        return None
                    self._calls.add(http)
                times.sent, replies_before = self._clock.now, self.account.replies
                exchange = Exchange(http, call.api if call.generates else None)
                try:
                    return self._relay(call, exchange, times, deliver, keep, whole=whole)
                finally:
                    self._end_request(call, exchange, times, replies_before)
        except AttemptError as error:
            self.account.stopped = error
            raise
        finally:
            times.over = times.over or self._clock.now

    def _relay(
        self, call: ApiCall, exchange: Exchange, times: RequestTimes, deliver: Deliver, keep: Deliver, *, whole: bool
    ) -> Fault | None:
        self._start(call, exchange)
        hide = self._client.endpoint.secrets.hide
        headers = {name: hide(exchange.headers[name]) for name in _HEADERS if name in exchange.headers}
        if exchange.streamed and not whole:
            lines = self._pass_on(call, exchange, times)
            try:
                deliver(RelayResponse(200, headers, lines))
            finally:
                # A client that hangs up early must not escape the count, which comes last in a stream.
                with suppress(ConnectionError):
                    for _ in lines:
                        pass
            return None
        if exchange.streamed:
            for _ in exchange.events():
                pass
            exchange.body = json.dumps(exchange.data).encode() if exchange.data else b""
            headers["content-type"] = "application/json"
        fault, status = exchange.fault, exchange.status or 502
        if fault is None:
            body = exchange.body
            if call.api and call.traced:
                body = self.enforcer.pass_whole(call.api, call.traced, exchange)
            body = self._hide(b"[%s]" % body if call.in_a_list else body)
            deliver(_OVER_THE_LIMIT if self.trace.over_limit else RelayResponse(status, headers, body))
        elif fault.stop is Stop.AUTH_FAILED:  # These quote parts of the key, which no search would find.
            keep(RelayResponse.error(max(status, 401), "the provider refused the host's credential"))
        elif exchange.body and fault.detail and not 300 <= status < 400:
            keep(RelayResponse(status, headers, self._hide(exchange.body)))
        else:
            keep(RelayResponse.error(status if status >= 400 else 502, f"the upstream failed: {hide(fault.message)}"))
        return fault

    def _pass_on(self, call: ApiCall, exchange: Exchange, times: RequestTimes) -> Iterator[bytes]:
        """Yield a stream's events, and raise `ConnectionError` if it is to break for the client."""
        wait = exchange.call.limit

        def events() -> Iterator[StreamEvent]:
            for event in stream_events(exchange):
                if holds_output(data := event.data):
                    times.answered, exchange.call.limit = self._clock.now, exchange.call.seconds + wait
                if not (call.usage_added and data and data.get("usage") and not data.get("choices")):
                    yield event

        if call.traced:
            yield from map(self._hide, self.enforcer.pass_stream(call.traced, exchange, events()))
        else:
            yield from (self._hide(event.lines) for event in events())
        if exchange.fault and not exchange.fault.detail:
            raise ConnectionError
        if exchange.fault:
            yield b"\n"  # Ends the provider's own error event.

    def _start(self, call: ApiCall, exchange: Exchange) -> None:
        endpoint = self._client.endpoint
        key_header = (call.api or APIS[self._client.method.api]).key_header
        exchange.start(endpoint.locate(call.route, call.query), endpoint.sign(call.headers, key_header), call.body)

    def _end_request(self, call: ApiCall, exchange: Exchange, times: RequestTimes, replies_before: int) -> None:
        fault = exchange.fault
        try:
            abandoned = self._closed and exchange.call.hung_up
            if not abandoned:
                self._timed_out |= fault is not None and fault.stop is Stop.REQUEST_TIMEOUT
                outage = fault is not None and fault.retryable and call.model == self._client.endpoint.model
                self._clock.end_request(times, answered=fault is None, backs_off=outage)
            if call.generates:
                self.account.add(call, exchange, abandoned=abandoned, replies_before=replies_before)
        finally:
            with self._changed:
                self._calls.discard(exchange.call)
                self._changed.notify_all()

    @property
    def _longest_wait(self) -> float:
        return self._client.conditions.scale(LONG_REQUEST_SECONDS, "agent")

    @property
    def _wait(self) -> float:
        """Return how long silence is borne: little beyond the time left, until once that has proved too short."""
        left = None if self._timed_out else self._clock.left
        late = self._client.conditions.scale(LATE_SECONDS)
        return self._longest_wait if left is None else min(max(left, 0.0) + late, self._longest_wait)

    def _hide(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        return self._client.endpoint.secrets.hide(text).encode(errors="surrogateescape")
