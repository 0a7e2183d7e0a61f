"""Whose fault a failed request was. A program may send anything, so a refusal alone proves nothing."""

from typing import Literal

from pytest_termbench.agents.model.faults import Fault
from pytest_termbench.agents.relay.ledger import Failure
from pytest_termbench.agents.relay.probe import probe, send
from pytest_termbench.agents.relay.upstream import Upstream
from pytest_termbench.values.stop import Stop

Sender = Literal["unknown", "harness", "harness-first"]
"""Who made the request: any command in the workspace; a known program, which writes sound requests around the
model's words; or such a program before the model had acted at all."""


def providers_fault(upstream: Upstream, failure: Failure, sender: Sender) -> Fault | None:
    """The fault that makes the attempt an error, or None where the failure is the agent's own."""
    fault = failure.fault
    if fault.graded and not (sender == "harness-first" and fault.stop is Stop.CONTEXT_OVERFLOW):
        return None
    if failure.outage or sender == "harness-first":
        return fault
    about_content = fault.status in (400, 422) or fault.stop is Stop.REQUEST_TIMEOUT
    if sender == "harness" and failure.call.model == upstream.model and not about_content:
        return fault
    if confirmed := probe(upstream):
        return confirmed
    # The server is well now. A request that it chokes on again is bad; one that now passes met a passing fault.
    if fault.stop is Stop.SERVER_ERROR and send(upstream, failure.call) is None:
        return fault
    return None
