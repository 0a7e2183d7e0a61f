"""What the user is told when an endpoint fails."""

from pytest_termbench.agents.model.address import Address
from pytest_termbench.agents.model.faults import Fault, excerpt
from pytest_termbench.values.stop import Stop

_WORDS = {
    Stop.ENDPOINT_UNREACHABLE: ("cannot be reached", "Check that the server is running and that --base-url is right."),
    Stop.AUTH_FAILED: ("was refused", "Check the key in {key_env}."),
    Stop.UNKNOWN_MODEL: ("is not known to the server", "Check the name given to --model."),
    Stop.QUOTA_SPENT: ("has no quota left", "Add credit or wait for the quota, then go on with --bench-resume."),
    Stop.THROTTLED: ("stayed throttled", "Lower --bench-max-requests, then go on with --bench-resume."),
    Stop.SERVER_ERROR: ("kept failing", "Check --base-url and the server's log."),
    Stop.REQUEST_TIMEOUT: (
        "timed out",
        "If the server queues, resume with --bench-max-requests. If it happens again, start a new run: "
        "with --bench-max-tokens if the model runs on, or --bench-timeout-multiplier if it is slow.",
    ),
    Stop.CONTEXT_TOO_SMALL: (
        "has no room for the first request",
        "Give the server a larger context (OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp) "
        "or lower --bench-max-tokens.",
    ),
}
_REFUSED = ("refused the request", "Check the request settings, and that the server supports what it names.")


def explain(fault: Fault, address: Address, model: str) -> str:
    """The model, the final URL, the server's own words and the remedy; never a key."""
    what, remedy = _WORDS.get(fault.stop, _REFUSED)
    if fault.stop is Stop.AUTH_FAILED and address.key is None:
        remedy = "No key was sent: set {key_env}."
    elif fault.stop is Stop.ENDPOINT_UNREACHABLE and fault.status:
        what, remedy = "has no /chat/completions", "Check --base-url, which usually ends in /v1."
    elif fault.loading:
        what, remedy = "is still loading", "Wait for the server, or raise --bench-timeout-multiplier."
    status = f"status {fault.status}: " if fault.status else ""
    said = excerpt(address.redact(fault.message)).rstrip(".")
    return f"model {model!r} at {address.shown} {what} ({status}{said}). {remedy.format(key_env=address.key_env)}"
