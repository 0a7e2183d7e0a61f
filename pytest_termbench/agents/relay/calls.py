"""Which requests a relay carries."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

# Paths are looked up whole and never joined or decoded, so no spelling reaches another route.
_GENERATING = frozenset({"/v1/messages", "/v1/chat/completions", "/v1/responses"})
_ROUTES = {*(("POST", path) for path in _GENERATING), ("POST", "/v1/messages/count_tokens"), ("GET", "/v1/models")}
_HEADERS = ("accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "x-app")


class RefusalError(Exception):
    """The relay answers this request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ApiCall:
    """A request as it goes upstream. `route` follows the base URL, as in `/messages`."""

    route: str
    body: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    query: str = ""
    model: str | None = None
    usage_added: bool = False
    """We asked for a closing usage event that the client does not expect."""

    @property
    def generates(self) -> bool:
        return f"/v1{self.route}" in _GENERATING


def admit(method: str, target: str, headers: Mapping[str, str], body: bytes) -> ApiCall:
    """The call that a client's request stands for, or `RefusalError`. Header names are in lower case."""
    path, _, query = target.partition("?")
    if (method, path) not in _ROUTES:
        offered = ", ".join(sorted(" ".join(route) for route in _ROUTES))
        raise RefusalError(404, f"the relay carries only {offered}")
    passed = {name: headers[name] for name in _HEADERS if name in headers}
    if not all(value.isascii() and value.isprintable() for value in passed.values()):
        raise RefusalError(400, "a header holds a control character")
    call = ApiCall(path.removeprefix("/v1"), headers=passed, query=query if query == "beta=true" else "")
    if method == "GET":
        return call
    request = _parse(body)
    if request.get("background"):
        raise RefusalError(400, "the relay cannot count the usage of a background request")
    options = request.get("stream_options")
    options = options if isinstance(options, dict) else {}
    if call.route == "/chat/completions" and request.get("stream") and not options.get("include_usage"):
        body = json.dumps({**request, "stream_options": {**options, "include_usage": True}}).encode()
        call = replace(call, usage_added=True)
    return replace(call, body=body, model=str(request.get("model")))


def _parse(body: bytes) -> dict[str, Any]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise RefusalError(400, "the request's body must be a JSON object")
    return request
