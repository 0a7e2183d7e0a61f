"""What an endpoint's refusal means. Servers disagree on statuses, so the body is read first."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from pytest_termbench.values.stop import Stop

LONGEST_RETRY_AFTER = 60.0
_EXCERPT = 400
_DEEPEST = 50
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "network_error")

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|context_window_exceeded|maximum (context|prompt|model) length"
    r"|(prompt|input) is too long|context (length|size|window) (has been |is |was )?exceeded|context length of only"
    r"|(exceeds?|exceeded|overflows|greater than|longer than) [^.]{0,40}context (length|size|window|limit)"
    r"|input token count [^.]{0,20}exceeds|reduce the length of the messages|too large for model with",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)(?: is| of only| of)? \(?|tokens > (?=\d+ maximum))(\d{3,9})\b", re.IGNORECASE
)
# Never the bare word "quota": some providers use it for a limit per minute.
_SPENT = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance is too low|insufficient (credits|balance)",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per[-_ ]?day|daily (quota|limit|request|token)", re.IGNORECASE)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid|(incorrect|invalid) (x-)?api[- ]key", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|not a valid model|(invalid|unknown|no such) model|no models? (are )?loaded"
    r"|\bmodel\b.{0,120}(not found|not exist)",
    re.IGNORECASE,
)
_WRONG_PATH = re.compile(r"unexpected endpoint", re.IGNORECASE)
_FILTERED = re.compile(r"content_filter|content_policy_violation|invalid_prompt|was flagged", re.IGNORECASE)
_LOADING = re.compile(r"loading model|model is (currently |still )?loading", re.IGNORECASE)
_UNPARSED_CALL = re.compile(r"tool_use_failed|error parsing tool call|failed to parse tool call", re.IGNORECASE)


@dataclass(frozen=True)
class Fault:
    """Why a request got no reply. `message` is in the server's words, so it may hold a secret."""

    stop: Stop
    message: str
    status: int | None = None
    passing: bool = False
    """The same request may succeed later."""
    loading: bool = False
    retry_after: float | None = None
    context_window: int | None = None
    """The window's size, where an overflow names it."""
    detail: str = ""
    """The whole error as text, in which to look for the name of a refused field."""

    @property
    def fatal(self) -> bool:
        """Once retries are over, later attempts would end alike."""
        return self.stop in (Stop.ENDPOINT_UNREACHABLE, Stop.AUTH_FAILED, Stop.UNKNOWN_MODEL, Stop.QUOTA_SPENT)

    @property
    def graded(self) -> bool:
        """The model's own output can bring this about, so it ends an attempt without making it an error."""
        return self.stop in (Stop.CONTEXT_OVERFLOW, Stop.CONTENT_FILTER, Stop.MALFORMED_REPLY)


def classify(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Fault | None:
    """The fault in an HTTP response, if it has one. Status 200 can carry an error too."""
    data = parse_json(body)
    error = _error_in(data)
    if 200 <= status < 300 and not error:
        return None
    detail = json.dumps(_without_echo(error or data), ensure_ascii=False) if data else body.decode(errors="replace")
    inner = error.get("code") if isinstance(error, dict) else None
    code = int(str(inner)) if status < 300 and re.fullmatch(r"[45]\d\d", str(inner)) else status
    wait = _retry_after({name.lower(): value for name, value in (headers or {}).items()})
    stop = _cause(code, detail, wait)
    window = _WINDOW.search(detail) if stop is Stop.CONTEXT_OVERFLOW else None
    return Fault(
        stop,
        _message(error) or detail.strip() or "(no body)",
        status,
        passing=stop in (Stop.THROTTLED, Stop.SERVER_ERROR),
        loading=stop is Stop.SERVER_ERROR and bool(_LOADING.search(detail)),
        retry_after=wait,
        context_window=int(window[1]) if window else None,
        detail=detail,
    )


def parse_json(text: bytes | str) -> Any:
    """None where it is not JSON. A cut-off character or a raw line break inside a string is no reason to refuse it."""
    decoded = text.decode("utf-8-sig", "replace") if isinstance(text, bytes) else text
    try:
        data = json.loads(decoded, strict=False, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        return None
    return None if _deeper_than(_DEEPEST, data) else data


def excerpt(text: str) -> str:
    """One short line with no control characters."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(text[: 8 * _EXCERPT].split()))
    return line if len(line) <= _EXCERPT else line[:_EXCERPT] + "..."


def _finite(number: str) -> float | None:
    """JSON has no way to send an infinity back."""
    return float(number) if math.isfinite(float(number)) else None


def _deeper_than(levels: int, data: Any) -> bool:
    """Nesting that a model stuck in a loop wrote would overflow the stack of whatever handled it next."""
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return levels < 0 or any(_deeper_than(levels - 1, child) for child in children)


def _without_echo(data: Any) -> Any:
    """Validation errors quote our request, and what a task or a model wrote there must not pass for a cause."""
    if isinstance(data, dict):
        return {key: _without_echo(value) for key, value in data.items() if key not in ("input", "failed_generation")}
    return [_without_echo(item) for item in data] if isinstance(data, list) else data


def _cause(code: int, detail: str, wait: float | None) -> Stop:
    if _UNPARSED_CALL.search(detail):  # First, as the rest of this error quotes the model.
        return Stop.MALFORMED_REPLY
    if code == 402:
        return Stop.QUOTA_SPENT if wait is None else Stop.THROTTLED
    if _SPENT.search(detail):
        return Stop.QUOTA_SPENT
    if code == 429:
        clears_soon = wait is not None and wait <= LONGEST_RETRY_AFTER
        return Stop.QUOTA_SPENT if _DAILY.search(detail) and not clears_soon else Stop.THROTTLED
    if code == 413 or _OVERFLOW.search(detail):
        return Stop.CONTEXT_OVERFLOW
    if code in (400, 403) and _FILTERED.search(detail):
        return Stop.CONTENT_FILTER
    if code < 500 and code != 401 and _NO_SUCH_MODEL.search(detail):
        return Stop.UNKNOWN_MODEL
    if code in (401, 403, 407) or _BAD_KEY.search(detail):
        return Stop.AUTH_FAILED
    if code in (404, 405, 501) or 300 <= code < 400 or _WRONG_PATH.search(detail):
        return Stop.ENDPOINT_UNREACHABLE
    return Stop.BAD_REQUEST if 400 <= code < 500 and code not in (408, 409, 425, 499) else Stop.SERVER_ERROR


def _error_in(data: Any) -> Any:
    if isinstance(data, list) and data:  # Gemini wraps its errors in a list.
        data = data[0]
    if not isinstance(data, dict):
        return None
    if data.get("error") or data.get("object") == "error":
        return data.get("error") or data
    match data.get("choices"):
        case [{"finish_reason": reason} as choice, *_] if reason in _BROKEN_OFF:
            return choice.get("error") or f"the server broke off the reply, with finish_reason {reason!r}"
        case [{"error": error}, *_]:
            return error
    return None


def _message(error: Any) -> str:
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after")
    if value is None:
        return None
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
