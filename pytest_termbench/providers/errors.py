"""What a failed request was, by its status, codes and headers, and how the user is told.

This is a first reading. `client.py` repeats the request and tries others before anything is believed.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

from pytest_termbench.providers.endpoint import Endpoint
from pytest_termbench.providers.json_data import dig, parse_json, text_at
from pytest_termbench.support.text import one_line
from pytest_termbench.values.stop import Stop

_LONGEST_DETAIL = 20_000
_SPENT_SECONDS = 3600.0
"""A limit that takes longer than this to clear is a spent quota."""
_BROKEN_OFF = re.compile(r"error(?!_toxic|_limit)|abort|cancel|interrupt|time.?d?.?out|overload|resource|^fail")
"""Matches a reason for a reply's end that is the server's own trouble."""
_ECHOES = ("input", "failed_generation", "flagged_input")

# Codes are a provider's own identifiers, never its prose. The first that matches wins.
_CODES = {
    Stop.QUOTA_SPENT: r"insufficient.?(quota|balance|credit)|billing|current.quota|usage.limit|budget.exceeded",
    Stop.THROTTLED: r"rate.?limit|too.?many.?requests|throttl",
    Stop.CONTEXT_OVERFLOW: r"context.?(length|size|window)|model.max.prompt.tokens",
    Stop.CONTENT_FILTER: r"content.?filter|policy.?violation|(bio|cyber).policy",
    Stop.MALFORMED_REPLY: r"tool.use.failed",
    Stop.AUTH_FAILED: r"invalid.api.key|api.key.invalid|authentication",
    Stop.UNKNOWN_MODEL: r"(model|deployment).?not.?found|model.decommissioned|invalid.model",
}
_STATUSES = {
    **dict.fromkeys((401, 403, 407), Stop.AUTH_FAILED),
    **dict.fromkeys((404, 405, 501, *range(300, 400)), Stop.ENDPOINT_UNREACHABLE),
    **dict.fromkeys((408, 409, 425, 498, 499), Stop.SERVER_ERROR),
    402: Stop.QUOTA_SPENT,
    429: Stop.THROTTLED,
}

# Where there is no code, these are how a server says that the model brought a refusal about.
# They count only after the experiments have borne them out, and a wording that they miss is an error.
_NAMES_WINDOW = re.compile(
    r"context[ _-](length|size|window|limit)|max(imum)?[ _](prompt|model|input|sequence|seq)[ _]len"
    # Any limit may call a prompt too long, so these count only with the model or its maximum, or with no other words.
    r'|(prompt|input) (is )?too long(\.?(\\*"|$)|[^"]{0,60}(maximum|model))|input token count[^"]{0,40}maximum'
    r"|model token limit",
    re.IGNORECASE,
)
_NAMES_ANOTHER_LIMIT = re.compile(
    r"\b(account|organi[sz]ation|plan|tier|subscription|quota|credits?|rate.limit|per.(minute|hour|day)|tpm"
    r"|(api|your|this).key|free.(user|trial)s?|upgrade|team|tenant|workspace|administrator"
    r"|proxy|gateway|shared|kv.cache|memory|context size has been exceeded)\b",  # The last is llama.cpp's shared cache.
    re.IGNORECASE,
)
_NAMES_FILTER = re.compile(r"content[ _](filter|policy|management)|was flagged", re.IGNORECASE)
_NAMES_BAD_CALL = re.compile(r"(error parsing|failed to parse) tool call", re.IGNORECASE)
_WINDOW_SIZE = re.compile(
    r'(?:context (?:length|size|window|limit)(?: is| of only| of)? \(?|n_ctx": |tokens > (?=\d+ maximum))(\d{3,9})\b',
    re.IGNORECASE,
)
_LOADING = re.compile(r"loading model|model is (currently |still )?loading", re.IGNORECASE)


@dataclass(frozen=True)
class Fault:
    """Why a request got no reply. `message` is in the server's words, so it may hold a secret."""

    stop: Stop
    message: str
    status: int | None = None
    retryable: bool = False
    """Waiting may mend it. Otherwise it is a refusal, or a time-out."""
    connected: bool = True
    loading: bool = False
    retry_after: float | None = None
    context_window: int | None = None
    """The window's size, where an overflow names it."""
    detail: str = field(default="", repr=False)
    """The whole error as text, in which to look for the name of a refused field."""
    seconds: float = 0.0

    @property
    def refusal(self) -> bool:
        return not self.retryable and self.stop not in (Stop.REQUEST_TIMEOUT, Stop.AGENT_TIMEOUT)

    @property
    def blames_model(self) -> bool:
        """Say whether the server puts it down to what the model wrote."""
        return self.stop in (Stop.CONTEXT_OVERFLOW, Stop.CONTENT_FILTER, Stop.MALFORMED_REPLY)

    @property
    def blames_reply(self) -> bool:
        """Say whether it is about the reply to this very request, and not about the history."""
        filtered_output = self.stop is Stop.CONTENT_FILTER and "output" in self.message.lower().split()
        return filtered_output or self.stop is Stop.MALFORMED_REPLY

    @property
    def of_the_account(self) -> bool:
        """Say whether it holds for any request. A firewall or a moderator may answer 403 to just one."""
        return self.stop in (Stop.AUTH_FAILED, Stop.UNKNOWN_MODEL, Stop.QUOTA_SPENT) and self.status != 403


def names_model(fault: Fault, model: str) -> bool:
    """Say whether the server's words hold the model's name, as most servers' do when they lack it."""
    return model in re.split(r"""[\s'"`,]+|\.$""", fault.message)


def read_error(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Fault | None:
    """Return the fault in an HTTP response, if it has one. Header names are in lower case."""
    data = parse_json(body)
    if status < 300:
        return read_inner_error(data, headers)
    return _classify(status, _error_in(data) or data or body[:_LONGEST_DETAIL].decode(errors="replace"), headers or {})


def read_inner_error(data: Any, headers: Mapping[str, str] | None = None) -> Fault | None:
    """Return the fault in a reply or an event that came with status 200, if it has one."""
    error = _error_in(data)
    return _classify(200, error, headers or {}) if error else None


def _classify(status: int, error: Any, headers: Mapping[str, str]) -> Fault:
    layers = list(_layers(_without_echo(error)))
    detail = (error if isinstance(error, str) else json.dumps(layers[0], ensure_ascii=False))[:_LONGEST_DETAIL]
    codes = [str(dig(layer, name))[:100] for layer in layers for name in ("code", "type", "status", "reason")]
    inner = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), 500)
    code, wait = inner if status < 300 else status, _retry_after(headers)
    by_code = next((stop for stop, known in _CODES.items() if re.search(known, " ".join(codes), re.IGNORECASE)), None)
    stop = _cause(code, by_code, wait)
    # A 413 is about the request's size, which waiting does not change.
    retryable = stop is Stop.SERVER_ERROR or (stop is Stop.THROTTLED and (code != 413 or wait is not None))
    size = _WINDOW_SIZE.search(detail)
    stop = _with_models_part(stop, detail, gives_size=size is not None)
    return Fault(
        stop,
        next(filter(None, map(_words, reversed(layers))), detail.strip() or "(no body)"),
        status,
        retryable=retryable and stop is not Stop.MALFORMED_REPLY,
        loading=stop is Stop.SERVER_ERROR and bool(_LOADING.search(detail)),
        retry_after=wait,
        context_window=int(size[1]) if size and stop is Stop.CONTEXT_OVERFLOW else None,
        detail=detail,
    )


def _cause(status: int, by_code: Stop | None, wait: float | None) -> Stop:
    by_status = _STATUSES.get(status, Stop.BAD_REQUEST if status < 500 else Stop.SERVER_ERROR)
    limits = (Stop.THROTTLED, Stop.QUOTA_SPENT)
    if by_status not in limits and by_code not in limits:
        return by_code or by_status
    if wait is not None:
        return Stop.QUOTA_SPENT if wait > _SPENT_SECONDS else Stop.THROTTLED
    return Stop.QUOTA_SPENT if Stop.QUOTA_SPENT in (by_status, by_code) else Stop.THROTTLED


def _with_models_part(stop: Stop, detail: str, *, gives_size: bool) -> Stop:
    """Add what the server says of the model's part. A 5xx is the server's own trouble, unless it gives a size."""
    if stop in (Stop.BAD_REQUEST, Stop.SERVER_ERROR) and _NAMES_BAD_CALL.search(detail):
        return Stop.MALFORMED_REPLY  # First, as the rest of this error quotes the model.
    if (stop is Stop.BAD_REQUEST or (stop is Stop.SERVER_ERROR and gives_size)) and _NAMES_WINDOW.search(detail):
        return stop if _NAMES_ANOTHER_LIMIT.search(detail) else Stop.CONTEXT_OVERFLOW
    if stop is Stop.CONTEXT_OVERFLOW and _NAMES_ANOTHER_LIMIT.search(detail):
        return Stop.BAD_REQUEST
    return Stop.CONTENT_FILTER if stop is Stop.BAD_REQUEST and _NAMES_FILTER.search(detail) else stop


def _error_in(data: Any) -> Any:
    data = dig(data, 0) or data  # Gemini wraps its errors in a list.
    for holder in (data, dig(data, "response"), dig(data, "choices", 0), dig(data, "x_groq"), dig(data, "delta")):
        if error := dig(holder, "error"):
            return error
        reason = dig(holder, "finish_reason") or dig(holder, "stop_reason") or dig(holder, "status")
        if _BROKEN_OFF.search(reason := str(reason).lower()[:100]):
            return f"the server broke off the reply, with the reason {reason!r}"
    is_error = dig(data, "object") == "error" or dig(data, "type") in ("error", "response.failed")
    return data if is_error else None


def _layers(error: Any, depth: int = 0) -> Iterator[Any]:
    """Yield an error and then each that it wraps. Routers pass on a provider's error as JSON inside a text."""
    yield error
    places = (("error",), ("innererror",), ("detail",), ("details", 0), ("message",), ("metadata", "raw"), (0,))
    for inner in (dig(error, *place) for place in places) if depth < 8 else ():
        parsed = parse_json(inner) if isinstance(inner, str) else inner
        if isinstance(parsed, dict | list):
            yield from _layers(_without_echo(parsed), depth + 1)
        elif inner and isinstance(inner, str):
            yield inner


def _words(layer: Any) -> str:
    return layer.strip() if isinstance(layer, str) else text_at(layer, "msg") and json.dumps(layer)


def _without_echo(data: Any) -> Any:
    """Drop what a validation error quotes of our request, so that a model's words cannot pass for a cause."""
    if isinstance(data, dict):
        return {key: _without_echo(value) for key, value in data.items() if key not in _ECHOES}
    return [_without_echo(item) for item in data] if isinstance(data, list) else data


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after-ms") or headers.get("retry-after")
    if value is None:
        return None
    try:
        seconds = float(value) / (1000 if headers.get("retry-after-ms") else 1)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None


_ADVICE = {
    Stop.ENDPOINT_UNREACHABLE: ("dropped the connection", ""),
    Stop.AUTH_FAILED: ("was refused", "Check the key in {key_env}."),
    Stop.UNKNOWN_MODEL: ("is not known to the server", "Check the name given to --model."),
    Stop.QUOTA_SPENT: ("takes no more requests", "Add credit or wait for the quota, then go on with --bench-resume."),
    Stop.THROTTLED: ("stayed throttled", "Lower --bench-max-requests, then go on with --bench-resume."),
    Stop.SERVER_ERROR: ("kept failing", ""),
    Stop.REQUEST_TIMEOUT: (
        "timed out",
        "If the server queues, resume with --bench-max-requests. If it happens again, start a new run: "
        "with --bench-max-tokens if the model runs on, or --bench-timeout-multiplier if it is slow.",
    ),
    Stop.CONTEXT_TOO_SMALL: (
        "has no room for the request",
        "Give the server a larger context (OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp) "
        "or lower --bench-max-tokens.",
    ),
}


def explain(fault: Fault, endpoint: Endpoint, remedy: str | None = None) -> str:
    """Name the model, the final URL and the server's innermost words, and a remedy only where there is evidence."""
    what, usual = _ADVICE.get(fault.stop, ("refused the request", ""))
    if fault.stop is Stop.AUTH_FAILED and endpoint.key is None:
        usual = "Check the variables of --bench-header." if endpoint.headers else "No key was sent: set {key_env}."
    elif not fault.connected:
        what, usual = "cannot be reached", "Check that the server is running and that --base-url is right."
    elif fault.stop is Stop.ENDPOINT_UNREACHABLE and fault.status:
        what = "refused the request"
    elif fault.loading:
        what, usual = "is still loading", "Wait for the server, or raise --bench-timeout-multiplier."
    status = f"status {fault.status}: " if fault.status else ""
    said = one_line(endpoint.secrets.hide(fault.message[:_LONGEST_DETAIL]), 400).rstrip(".")
    remedy = usual.format(key_env=endpoint.key_env) if remedy is None else remedy
    return f"model {endpoint.model!r} at {endpoint.shown} {what} ({status}{said}). {remedy}".rstrip()
