"""Getting one reply from a model, through whatever passing faults there are."""

import time
from dataclasses import dataclass, field, replace

from pytest_termbench.agents.model.address import address_of
from pytest_termbench.agents.model.backoff import Backoff, Patience
from pytest_termbench.agents.model.client import Client
from pytest_termbench.agents.model.faults import Fault, parse_json
from pytest_termbench.agents.model.messages import explain
from pytest_termbench.agents.model.prompts import GREETING
from pytest_termbench.agents.model.reply import Reply, read_reply
from pytest_termbench.agents.model.request import Question, Request, RequestBuilder
from pytest_termbench.agents.protocol import AgentContext
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.stop import Stop

REQUEST_SECONDS = 300.0
"""For one request, unless the attempt has a time limit of its own."""

_GREETING_TOKENS = 16
_BRIEF = Patience(failing=3.0, throttled=3.0, loading=3.0)
_QUIET_SECONDS = 3.0
_RETRIED = {
    Stop.THROTTLED: "requests were throttled, and sent again",
    Stop.SERVER_ERROR: "requests met server errors, and were sent again",
    Stop.ENDPOINT_UNREACHABLE: "requests lost their connection, and were sent again",
    Stop.REQUEST_TIMEOUT: "a request timed out, and was sent again",
}


@dataclass
class Traffic:
    """What it took to get an attempt's replies."""

    last: Request | None = None
    retries: int = 0
    adjustments: set[str] = field(default_factory=set)

    def retried(self, fault: Fault) -> None:
        self.retries += 1
        self.adjustments.add(_RETRIED[fault.stop])


class Endpoint:
    def __init__(self, context: AgentContext) -> None:
        variant = context.variant
        if not (variant.model or "").strip():
            raise InputError(f"variant {variant.name!r} names no model: give --model NAME, or try --agent reference")
        self.model = variant.model or ""
        self.address = address_of(variant)
        self._context = context
        self._scale = context.settings.conditions.scale
        self._builder = RequestBuilder(variant)
        self.client = Client(self.address)

    def ask(self, question: Question, traffic: Traffic, timeout: float, time_left: float | None) -> Reply | Fault:
        """A reply, or a fault that is the model's own doing. Any other fault raises `AttemptError`."""
        out_of_time = time_left is not None and time_left <= timeout
        timeout = min(timeout, time_left or timeout)
        resent = False
        while True:
            outcome = self._persist(question, traffic, timeout, Patience())
            if isinstance(outcome, Reply) or outcome.graded:
                return outcome
            timed_out = outcome.stop is Stop.REQUEST_TIMEOUT
            if not (outcome.passing or timed_out):
                raise self.error(outcome, fatal=outcome.fatal)
            # A dead server, and a model that runs on or a request that it chokes on, look alike until it is greeted.
            if isinstance(self.greet(), Fault):
                raise self.error(outcome, fatal=True)
            if timed_out and out_of_time:
                return replace(outcome, stop=Stop.AGENT_TIMEOUT)
            if resent or not timed_out:
                raise self.error(outcome)
            traffic.retried(outcome)
            resent = True

    def greet(self, patience: Patience = _BRIEF) -> Reply | Fault:
        """A tiny real request with the variant's settings."""
        question = Question([{"role": "user", "content": GREETING}], cap=_GREETING_TOKENS)
        timeout = self._scale(REQUEST_SECONDS, "agent")
        outcome = self._persist(question, Traffic(), timeout, patience)
        if isinstance(outcome, Fault) and outcome.stop is Stop.BAD_REQUEST and "token" in outcome.detail:
            # Some reasoning models refuse a cap that leaves no room to think.
            return self._persist(replace(question, cap=None), Traffic(), timeout, patience)
        return outcome

    def error(self, fault: Fault, *, fatal: bool = False) -> AttemptError:
        return AttemptError(fault.stop, explain(fault, self.address, self.model), fatal=fatal)

    def _persist(self, question: Question, traffic: Traffic, timeout: float, patience: Patience) -> Reply | Fault:
        backoff = Backoff(patience, self._scale(1.0))
        waited = wasted = 0.0
        while True:
            request = traffic.last = self._builder.build(question)
            traffic.adjustments.update(request.adjustments)
            outcome, seconds = self._send(request, timeout)
            if isinstance(outcome, Reply):
                return outcome
            if self._builder.adapt(request, outcome):
                continue
            # Slow failures are bounded too: a proxy that gives up on a runaway reply answers 504 every time.
            wasted += seconds
            wait = backoff.wait_after(outcome)
            if wait is None or wasted > max(timeout, self._scale(REQUEST_SECONDS, "agent")):
                return outcome
            if (outcome.loading and not waited) or (not outcome.loading and waited <= _QUIET_SECONDS < waited + wait):
                why = "it is loading" if outcome.loading else outcome.stop.replace("_", " ")
                self._context.coordinator.say(f"waiting for model {self.model!r} at {self.address.shown}: {why}")
            traffic.retried(outcome)
            waited += wait
            time.sleep(wait)

    def _send(self, request: Request, timeout: float) -> tuple[Reply | Fault, float]:
        coordinator = self._context.coordinator
        with coordinator.request_slot():
            started = time.monotonic()
            data = self.client.complete(request.body, timeout)
            seconds = time.monotonic() - started
            if isinstance(data, Fault):
                return data, seconds
            reply = read_reply(parse_json(data), seconds=seconds, cap=request.cap, price=self._context.variant.price)
            if reply is None:
                message = f"not a chat completion: {data.decode(errors='replace').strip() or '(no body)'}"
                return Fault(Stop.SERVER_ERROR, message, 200, passing=True), seconds
            coordinator.spend(reply.usage)
        return reply, seconds
