"""Getting one reply from a model, and finding out by experiment what is wrong when none comes."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from pydantic import JsonValue

from pytest_termbench.providers.api import ModelReply, Question
from pytest_termbench.providers.endpoint import Endpoint
from pytest_termbench.providers.errors import Fault, explain, names_model
from pytest_termbench.providers.exchange import NO_TOKENS, Exchange, holds_output
from pytest_termbench.providers.http import HttpCall, open_client
from pytest_termbench.providers.json_data import objects_at, text_at
from pytest_termbench.providers.registry import APIS
from pytest_termbench.providers.request import Concessions, ModelRequest, build_request, settings_of
from pytest_termbench.providers.retry import NO_RETRIES, PATIENT, RetryPolicy, retry
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.coordinator import Coordinator
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Conditions, Variant
from pytest_termbench.values.stop import Stop

T = TypeVar("T")

SMALLEST_CAP = 16
REQUEST_SECONDS = 300.0
LONG_REQUEST_SECONDS = 900.0
"""For one request of an attempt that has a time limit of its own."""
LATE_SECONDS = 15.0
"""How long a reply is awaited past the end of the agent's time, before the request is taken as lost."""

_USUAL_APIS = {"openai": "chat", "anthropic": "messages", "gemini": "gemini"}
_AFTER_WAITING = RetryPolicy(failing=3.0, throttled=3.0, loading=3.0, refusals=5)
_AFTER_A_REFUSAL = RetryPolicy(refusals=5)
_MAY_BE_THE_TINY_CAP = (Stop.BAD_REQUEST, Stop.MALFORMED_REPLY, Stop.SERVER_ERROR)
"""It may leave no room to think, or cut a call in half, which some servers choke on."""
_QUIET_SECONDS = 3.0
_SILENT_SECONDS = 1.0
_LISTING_SECONDS = 3.0
_STREAMED = "whole replies were cut off on the way, so replies were streamed"
_REPEATED = "requests were refused, and sent again"
_RETRIED = {
    Stop.THROTTLED: "requests were throttled, and sent again",
    Stop.SERVER_ERROR: "requests met server errors, and were sent again",
    Stop.ENDPOINT_UNREACHABLE: "requests lost their connection, and were sent again",
    Stop.REQUEST_TIMEOUT: "a request timed out, and was sent again",
}


class Method(NamedTuple):
    """How requests are made: a name in `APIS`, and whether replies are streamed."""

    api: str
    stream: bool

    def __str__(self) -> str:
        return f"the {self.api} API" + (", streamed" if self.stream else "")


@dataclass
class RequestLog:
    """What it took to get one attempt's replies."""

    last: ModelRequest | None = None
    retries: int = 0
    adjustments: set[str] = field(default_factory=set)
    spent: list[Usage] = field(default_factory=list)
    """Also for replies that were of no use, as they are paid for too."""
    conceded: Concessions = field(default_factory=Concessions)

    def note_retry(self, fault: Fault) -> None:
        self.retries += 1
        self.adjustments.add(_REPEATED if fault.refusal else _RETRIED.get(fault.stop, _RETRIED[Stop.SERVER_ERROR]))


@dataclass(frozen=True)
class Sending:
    """One question, and the terms on which it is sent."""

    question: Question
    method: Method
    timeout: float
    time_left: float | None = None
    log: RequestLog = field(default_factory=RequestLog)


class ModelClient:
    """One variant's way to its model, for any number of threads. `probe` is the run's small, sound request."""

    def __init__(
        self, endpoint: Endpoint, variant: Variant, conditions: Conditions, coordinator: Coordinator, probe: Question
    ) -> None:
        self.endpoint, self.variant, self.conditions, self.coordinator = endpoint, variant, conditions, coordinator
        self.probe = probe
        self.settings: dict[str, JsonValue] = settings_of(variant)
        usual = _USUAL_APIS[endpoint.family]
        self.method = Method(usual if variant.api == "auto" else variant.api, variant.stream)
        self.may_change_api = variant.api == "auto"
        self._probe_was_accepted = False
        self.http = open_client(endpoint)
        self._lock = threading.Lock()
        self._conceded = Concessions()
        self._turned_to_streaming = False

    def adopt(self, method: Method) -> None:
        """Use the method with which the probe was accepted, here or in another process."""
        self.method, self._probe_was_accepted = method, True

    def ask(self, question: Question, log: RequestLog, timeout: float, time_left: float | None) -> ModelReply | Fault:
        """Return a reply, or a fault that lasts for this request while the probe is accepted.

        If the probe fails too, or the fault is the account's, raise an `AttemptError` that stops the run.
        """
        first_wait = timeout if time_left is None else min(timeout, time_left + self.conditions.scale(LATE_SECONDS))
        sending = Sending(question, self.method, first_wait, time_left, log)
        fault = self.send(sending, PATIENT)
        if isinstance(fault, ModelReply) or fault.stop is Stop.AGENT_TIMEOUT:
            return fault
        self.require_service(fault, log)
        # The fault may have passed just before the probe, so the request itself has the last word.
        log.note_retry(fault)
        sending = replace(sending, timeout=timeout, method=self.method)
        outcome = self._retry(sending, NO_RETRIES)
        if isinstance(outcome, Fault) and outcome.stop not in (fault.stop, Stop.AGENT_TIMEOUT):
            outcome = self.send(sending, PATIENT)
        if isinstance(outcome, Fault) and outcome.of_the_account:
            raise self.error(outcome, fatal=True)
        return outcome

    def try_with_tiny_cap(self, question: Question, log: RequestLog, timeout: float) -> Fault | None:
        """Send a question for its outcome alone, and return the fault if there is one. Only its usage joins `log`."""
        trial = RequestLog(spent=log.spent, conceded=log.conceded)
        sending = Sending(replace(question, cap=SMALLEST_CAP), self.method, timeout, log=trial)
        outcome = self._retry(sending, PATIENT)
        if isinstance(outcome, Fault) and outcome.stop is Stop.BAD_REQUEST and not question.turns:
            outcome = self._retry(replace(sending, question=question), PATIENT)  # The tiny cap may be what is refused.
        return outcome if isinstance(outcome, Fault) and not outcome.blames_reply else None

    def still_refuses(self, question: Question, fault: Fault, log: RequestLog, timeout: float) -> bool:
        """Say whether a question meets `fault` once more, as it is. Only its usage joins `log`."""
        trial = RequestLog(spent=log.spent, conceded=log.conceded)
        outcome = self._retry(Sending(question, self.method, timeout, log=trial), replace(PATIENT, refusals=1))
        return isinstance(outcome, Fault) and outcome.stop is fault.stop

    def require_service(self, fault: Fault, log: RequestLog | None = None) -> None:
        """Send the probe after `fault`, and raise an error that stops the run if that fails too."""
        policy = _AFTER_WAITING if fault.retryable else _AFTER_A_REFUSAL
        outcome = self.send_probe(self.method, policy, spent=log.spent if log else None)
        if isinstance(outcome, ModelReply):
            return
        if self._probe_was_accepted and (outcome.stop is Stop.BAD_REQUEST or outcome.blames_model):
            outcome = replace(outcome, stop=Stop.QUOTA_SPENT)  # The request is the same, so the account has changed.
        raise self.error(outcome, fatal=True)

    def send_probe(
        self, method: Method, policy: RetryPolicy, *, tools: bool = True, spent: list[Usage] | None = None
    ) -> ModelReply | Fault:
        """Send one short user message, with the run's tools and settings and a tiny token cap."""
        # A subscription may serve Claude Code alone, so its refusing us shows nothing about a program.
        may_refuse_us = self.endpoint.oauth and self.variant.agent != "model"
        policy = replace(policy, throttled=0) if may_refuse_us else policy
        question = self.probe if tools else replace(self.probe, tools=())
        log = RequestLog(spent=[] if spent is None else spent)
        sending = Sending(question, method, self.conditions.scale(REQUEST_SECONDS, "agent"), log=log)
        outcome = self.send(replace(sending, question=replace(question, cap=SMALLEST_CAP)), policy)
        if isinstance(outcome, Fault) and outcome.stop in _MAY_BE_THE_TINY_CAP and not outcome.loading:
            outcome = self.send(sending, replace(policy, failing=0, refusals=1))
        harmless = (Stop.MALFORMED_REPLY, *((Stop.BAD_REQUEST, Stop.THROTTLED) if may_refuse_us else ()))
        answered = isinstance(outcome, Fault) and (outcome.stop in harmless or outcome.message == NO_TOKENS)
        return ModelReply() if answered else outcome

    def send(self, sending: Sending, policy: RetryPolicy) -> ModelReply | Fault:
        """Send a question through passing faults, giving way where the server refuses what the user did not ask for."""
        log, before = sending.log, sending.log.conceded
        known, was_repeated = self._conceded, _REPEATED in log.adjustments
        outcome = self._retry(sending, policy)
        if isinstance(outcome, ModelReply) and self._conceded != known and not was_repeated:
            log.adjustments.discard(_REPEATED)  # Another attempt found the concession between two tries of this one.
        if isinstance(outcome, ModelReply) or log.last is None:
            return outcome
        refused = log.last
        for concession, named in refused.concessions_for(outcome):
            log.conceded = before | concession
            if isinstance(tried := self._retry(sending, replace(policy, refusals=1)), Fault):
                # Another refusal may have been waiting behind the first.
                further = named and tried.detail != outcome.detail and any(log.last.concessions_for(tried))
                tried = self.send(sending, policy) if further else tried
            if isinstance(tried, ModelReply):
                log.adjustments.discard(_REPEATED)  # The concession says more, and in every attempt alike.
                if named:  # A guess may owe its success to a shorter request, so it holds for this attempt only.
                    with self._lock:
                        self._conceded |= concession
                return tried
            if tried.stop is Stop.AGENT_TIMEOUT:
                return tried
        log.conceded, log.last = before, refused
        return outcome

    def list_models(self) -> list[str]:
        """Return the names that the server lists, if it does."""
        api = APIS[self.method.api]
        with HttpCall(self.http, _LISTING_SECONDS) as call:
            exchange = Exchange(call, None)
            url = self.endpoint.locate(api.models_route)
            exchange.start(url, self.endpoint.sign(api.headers, api.key_header), None)
        names = [text_at(entry, "id") for entry in objects_at(exchange.data, "data")] or [
            text_at(entry, "name").removeprefix("models/") for entry in objects_at(exchange.data, "models")
        ]
        return sorted(filter(None, names))

    def error(self, fault: Fault, *, fatal: bool = False, remedy: str | None = None) -> AttemptError:
        """Word a fault for which the model is not to blame, whatever the server says."""
        if fault.blames_model:
            stop = Stop.CONTEXT_TOO_SMALL if fault.stop is Stop.CONTEXT_OVERFLOW else Stop.BAD_REQUEST
            fault = replace(fault, stop=stop)
        elif fault.status == 404 and remedy is None and names_model(fault, self.endpoint.model):
            fault = replace(fault, stop=Stop.UNKNOWN_MODEL)
        elif not fatal and fault.refusal and (fault.status == 403 or fault.stop is Stop.ENDPOINT_UNREACHABLE):
            fault = replace(fault, stop=Stop.BAD_REQUEST)  # The same key and route took the probe.
        return AttemptError(fault.stop, explain(fault, self.endpoint, remedy), fatal=fatal)

    def send_with_retries(
        self, send: Callable[[bool], T | Fault], policy: RetryPolicy, log: RequestLog, *, may_turn_to_stream: bool
    ) -> T | Fault:
        """Retry `send`, whose argument says to stream. Keep streaming if a gateway proves to cut silent requests."""
        failures: list[Fault] = []
        streams_refused, said = 0, False

        def send_once() -> T | Fault:
            nonlocal streams_refused
            cut = _are_cut_by_gateway(failures)
            # Quick failures show no cause, so after a few every other try is streamed.
            worth_a_try = cut or (len(failures) >= 3 and len(failures) % 2)
            if not (may_turn_to_stream and worth_a_try) or streams_refused >= policy.refusals:
                return send(False)
            outcome = send(True)
            if isinstance(outcome, Fault) and outcome.refusal:
                streams_refused += 1
                return failures[-1]
            if cut and not isinstance(outcome, Fault):
                self._turn_to_streaming()
            return outcome

        def before_wait(fault: Fault, waited: float) -> None:
            nonlocal said
            log.note_retry(fault)
            if fault.retryable and fault.connected and not fault.loading and fault.stop is not Stop.THROTTLED:
                failures.append(fault)
            if not said and (fault.loading or waited > _QUIET_SECONDS):
                said, why = True, "it is loading" if fault.loading else fault.stop.replace("_", " ")
                self.coordinator.say(f"waiting for model {self.endpoint.model!r} at {self.endpoint.shown}: {why}")

        scale = self.conditions.scale
        return retry(send_once, policy, scale(1.0), scale(REQUEST_SECONDS, "agent"), before_wait)

    def close(self) -> None:
        self.http.close()

    def _turn_to_streaming(self) -> None:
        with self._lock:
            if self.method.stream:
                return
            self.method, self._turned_to_streaming = self.method._replace(stream=True), True
        self.coordinator.say(f"model {self.endpoint.model!r} at {self.endpoint.shown}: {_STREAMED}")

    def _retry(self, sending: Sending, policy: RetryPolicy) -> ModelReply | Fault:
        streamed, log = replace(sending, method=sending.method._replace(stream=True)), sending.log
        outcome = self.send_with_retries(
            lambda stream: self._send_once(streamed if stream else sending),
            policy,
            log,
            may_turn_to_stream=not sending.method.stream,
        )
        if isinstance(outcome, ModelReply) and log.last:
            log.adjustments.update(log.last.adjustments, [_STREAMED] if self._turned_to_streaming else [])
        return outcome

    def _send_once(self, sending: Sending) -> ModelReply | Fault:
        api, log, endpoint = APIS[sending.method.api], sending.log, self.endpoint
        conceded, stream = self._conceded | log.conceded, sending.method.stream
        log.last = build_request(api, endpoint.model, sending.question, self.settings, conceded, stream=stream)
        body = json.dumps(log.last.body, ensure_ascii=False).encode()
        with self.coordinator.request_slot():
            with HttpCall(self.http, sending.timeout) as call:
                exchange = Exchange(call, api)
                url = endpoint.locate(*api.locate(endpoint.model, stream=stream))
                exchange.start(url, endpoint.sign(api.headers, api.key_header), body)
                late = exchange.streamed and _streams_past(sending.time_left, exchange)
            usage = exchange.usage.usage(self.variant.price)
            if exchange.reply or usage.tokens:
                log.spent.append(usage)
                self.coordinator.spend(usage)
            elif late:
                log.spent.append(usage)  # Unknown, since the count comes last.
        if late:
            return Fault(Stop.AGENT_TIMEOUT, "the reply was still coming when the time was up", seconds=call.seconds)
        if exchange.reply is None:
            return exchange.fault or exchange.not_a_reply()
        question = sending.question
        reply = exchange.with_details(exchange.reply, question.find_verbatim(exchange.reply.text), usage)
        return api.find_calls(reply, question.find_verbatim(reply.text)) if question.tools else reply


def _are_cut_by_gateway(failures: list[Fault]) -> bool:
    """Say whether something on the way gave up waiting for a whole reply: it says so, or it failed slowly twice."""
    slow = sum(fault.status != 200 and fault.seconds >= _SILENT_SECONDS for fault in failures)
    return slow >= 2 or any(fault.status in (504, 524) for fault in failures)


def _streams_past(time_left: float | None, exchange: Exchange) -> bool:
    """Read a stream, and stop if the model is still writing when its time is up. Silence shows no such thing."""
    for _, event in exchange.events():
        if holds_output(event) and not exchange.fault and time_left is not None and exchange.call.seconds > time_left:
            return True
    return False
