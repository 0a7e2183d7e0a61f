"""A request of our own, known to be sound: whatever goes wrong with it is not an agent's doing."""

import json
import time
from contextlib import closing, suppress
from dataclasses import replace

from pytest_termbench.agents.model.faults import Fault, excerpt
from pytest_termbench.agents.model.prompts import GREETING
from pytest_termbench.agents.relay.calls import ApiCall
from pytest_termbench.agents.relay.exchange import Exchange
from pytest_termbench.agents.relay.upstream import Upstream
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

_SILENCE_SECONDS = 300.0  # A local server may first have to load the model.
_PAUSES = (0.5, 2.0, 5.0)
_API_NAMES = {
    "anthropic": "Anthropic's Messages API",
    "openai": "OpenAI's API (for Anthropic's, write the model as anthropic/NAME)",
}
_REMEDIES = {
    Stop.ENDPOINT_UNREACHABLE: "Check --base-url, and that the server runs and speaks {api}.",
    Stop.AUTH_FAILED: "Check {key_env}.",
    Stop.UNKNOWN_MODEL: "Check --model.",
}


def check_upstream(upstream: Upstream) -> None:
    """Turn a wrong URL, key or model into one clear error before any task."""
    fault = probe(upstream)
    for pause in _PAUSES:
        if fault is None or fault.stop not in (Stop.THROTTLED, Stop.SERVER_ERROR):
            break
        time.sleep(pause)
        fault = probe(upstream)
    if fault is not None:
        raise error_for(upstream, fault)


def probe(upstream: Upstream) -> Fault | None:
    body = {"model": upstream.model, "messages": [{"role": "user", "content": GREETING}], "max_tokens": 16}
    if upstream.api == "anthropic":
        call = ApiCall("/messages", json.dumps(body).encode(), {"anthropic-version": "2023-06-01"})
    else:
        call = ApiCall("/chat/completions", json.dumps(body).encode())
    fault = send(upstream, call)
    if fault is None or (fault.stop is Stop.BAD_REQUEST and "max_tokens" in fault.detail):
        return None  # A model that wants another name for the cap is there, and took the key.
    if upstream.oauth and fault.stop in (Stop.BAD_REQUEST, Stop.THROTTLED):
        return None  # A subscription may serve Claude Code alone, so its refusing us shows nothing.
    return fault


def send(upstream: Upstream, call: ApiCall) -> Fault | None:
    """Make a request for its outcome alone."""
    with closing(Exchange(upstream, call, _SILENCE_SECONDS)) as exchange:
        body = exchange.start().body
        if not isinstance(body, bytes):
            with suppress(ConnectionError):
                for _ in body:
                    pass
        return exchange.fault


def error_for(upstream: Upstream, fault: Fault) -> AttemptError:
    if fault.status == 404 and fault.message.startswith("model:"):  # All that Anthropic says of an unknown one.
        fault = replace(fault, stop=Stop.UNKNOWN_MODEL)
    address = upstream.address
    status = f"HTTP {fault.status}: " if fault.status else ""
    remedy = _REMEDIES.get(fault.stop, "").format(api=_API_NAMES[upstream.api], key_env=address.key_env)
    said = excerpt(address.redact(fault.message)).rstrip(".")
    stop = Stop.CONTEXT_TOO_SMALL if fault.stop is Stop.CONTEXT_OVERFLOW else fault.stop
    message = f"model {upstream.model!r} at {address.shown}: {status}{said}. {remedy}"
    return AttemptError(stop, message.strip(), fatal=fault.fatal)
