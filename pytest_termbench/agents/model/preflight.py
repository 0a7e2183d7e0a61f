"""The one real request before a run."""

import difflib
import threading
from dataclasses import replace

from pydantic import JsonValue

from pytest_termbench.agents.model.backoff import Patience
from pytest_termbench.agents.model.endpoint import Endpoint
from pytest_termbench.agents.model.faults import Fault, excerpt
from pytest_termbench.agents.protocol import AgentContext
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.settings import Caps
from pytest_termbench.values.stop import Stop

_FAILING_SECONDS = 2.0
_SLOW_SECONDS = 5.0
_LISTED = 10


def preflight(endpoint: Endpoint, context: AgentContext) -> dict[str, JsonValue]:
    """Raise if no attempt could work. Any reply will do, and getting it also loads the model."""
    say, place = context.coordinator.say, endpoint.address.shown
    line = f"waiting for a first reply from model {endpoint.model!r} at {place}; it may be loading"
    slow = threading.Timer(context.settings.conditions.scale(_SLOW_SECONDS), say, [line])
    slow.start()
    try:
        outcome = endpoint.greet(Patience(failing=_FAILING_SECONDS))
    finally:
        slow.cancel()
    if isinstance(outcome, Fault):
        raise _failure(endpoint, outcome)
    _require_counts(context.settings.caps, outcome.usage, endpoint.model)
    if outcome.model and not _same_model(endpoint.model, outcome.model):
        say(f"asked for model {endpoint.model!r}, but {place} answered as {excerpt(outcome.model)!r}")
    return {"base_url": place, "model_returned": outcome.model}


def _failure(endpoint: Endpoint, fault: Fault) -> AttemptError:
    if fault.stop is Stop.CONTEXT_OVERFLOW:
        fault = replace(fault, stop=Stop.CONTEXT_TOO_SMALL)
    elif fault.graded:
        fault = replace(fault, stop=Stop.BAD_REQUEST)
    message = str(endpoint.error(fault))
    may_be_the_name = fault.status and fault.stop in (Stop.UNKNOWN_MODEL, Stop.BAD_REQUEST, Stop.ENDPOINT_UNREACHABLE)
    names = endpoint.client.models() if may_be_the_name else []
    if names and (fault.stop is Stop.UNKNOWN_MODEL or not any(_same_model(endpoint.model, name) for name in names)):
        nearest = difflib.get_close_matches(endpoint.model, names, n=_LISTED, cutoff=0)
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        message += f" The server lists: {excerpt(endpoint.address.redact(', '.join(nearest)))}{more}."
    return AttemptError(fault.stop, message, fatal=True)


def _require_counts(caps: Caps, usage: Usage, model: str) -> None:
    """A cap cannot hold on what is not counted."""
    if caps.max_total_tokens and usage.tokens is None:
        raise InputError(f"--bench-max-total-tokens cannot hold, as model {model!r} reports no usage; drop the cap")
    if caps.max_cost and usage.cost_usd is None:
        lack = "reports no usage; drop the cap" if usage.tokens is None else "has no known price; give --bench-price"
        raise InputError(f"--bench-max-cost cannot hold, as model {model!r} {lack}")


def _same_model(asked: str, returned: str) -> bool:
    """Servers add or drop a date, a tag or a publisher."""
    asked, returned = asked.lower(), returned.lower()
    return asked in returned or returned in asked
