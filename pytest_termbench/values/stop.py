"""Why an attempt ended: one reason per cause, kept apart from the verdict."""

from enum import StrEnum


class Stop(StrEnum):
    """The reasons that we give. Stored values hold plain text, so other agents and formats may add their own."""

    # The attempt is graded. Give one of these only on evidence that the agent caused it.
    FINISHED = "finished"
    STEP_LIMIT = "step_limit"
    AGENT_TIMEOUT = "agent_timeout"
    CUT_OFF = "cut_off"
    CONTEXT_OVERFLOW = "context_overflow"
    CONTENT_FILTER = "content_filter"
    EMPTY_REPLY = "empty_reply"
    MALFORMED_REPLY = "malformed_reply"
    CALL_IN_TEXT = "call_in_text"
    AGENT_CRASHED = "agent_crashed"
    AGENT_STALLED = "agent_stalled"
    GATES_FAILED = "gates_failed"
    WORKSPACE_DESTROYED = "workspace_destroyed"
    VERIFIER_TIMEOUT = "verifier_timeout"
    NO_REWARD = "no_reward"
    QUESTION_LIMIT = "question_limit"

    # From here on, the attempt is an error.
    ENDPOINT_UNREACHABLE = "endpoint_unreachable"
    AUTH_FAILED = "auth_failed"
    UNKNOWN_MODEL = "unknown_model"
    QUOTA_SPENT = "quota_spent"
    THROTTLED = "throttled"
    SERVER_ERROR = "server_error"
    BAD_REQUEST = "bad_request"
    REQUEST_TIMEOUT = "request_timeout"
    CONTEXT_TOO_SMALL = "context_too_small"
    WORKSPACE_FAILED = "workspace_failed"
    IMAGE_FAILED = "image_failed"
    SETUP_FAILED = "setup_failed"
    AGENT_SETUP_FAILED = "agent_setup_failed"
    VERIFIER_FAILED = "verifier_failed"
    UNSUPPORTED = "unsupported"
    NOT_CHECKED = "not_checked"
    RUN_STOPPED = "run_stopped"
    WORKER_CRASHED = "worker_crashed"
    HARNESS_ERROR = "harness_error"


_ERRORS = frozenset(list(Stop)[list(Stop).index(Stop.ENDPOINT_UNREACHABLE) :])
OF_THE_SCENARIO = (Stop.UNSUPPORTED, Stop.IMAGE_FAILED, Stop.SETUP_FAILED, Stop.VERIFIER_FAILED)
"""The errors of which each scenario may have its own cause."""


def is_graded(stop_reason: str) -> bool:
    """Return False for the reasons that are errors. Another agent's own reasons are its account of its own work."""
    return stop_reason not in _ERRORS
