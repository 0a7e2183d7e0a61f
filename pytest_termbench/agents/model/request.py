"""The one place where requests are built, and where they are adapted to what a server refuses."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from pytest_termbench.agents.model.faults import Fault
from pytest_termbench.agents.model.prompts import BASH_TOOL
from pytest_termbench.values.base import encodable
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant
from pytest_termbench.values.stop import Stop

Message = dict[str, Any]

_OURS = ("model", "messages", "tools", "stream")
_CAPS = ("max_tokens", "max_completion_tokens")
_STANDARD = frozenset({"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"})
_UNSUPPORTED = re.compile(r"unsupported|not supported|does not support|deprecated|only the default", re.IGNORECASE)
_WANTED = re.compile(r"missing|must be (passed|sent|preserved)", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """What is to be asked, before the variant's settings are added."""

    messages: Sequence[Message]
    tools: bool = False
    defaults: Mapping[str, JsonValue] = field(default_factory=dict)
    """The pack's settings."""
    cap: int | None = None
    """A token cap in place of any other."""


@dataclass(frozen=True)
class Request:
    body: Mapping[str, Any]
    sampling: Mapping[str, JsonValue]
    adjustments: tuple[str, ...]

    @property
    def cap(self) -> int | None:
        return next((cap for name in _CAPS if isinstance(cap := self.sampling.get(name), int) and cap > 0), None)


class RequestBuilder:
    """Remembers each refusal, so that a worker meets it once."""

    def __init__(self, variant: Variant) -> None:
        for name in _OURS:
            if variant.extra_body.get(name):
                raise InputError(f"extra-body cannot set {name!r}, which the model agent decides; remove it")
        self._model = variant.model
        given = {"temperature": variant.temperature, "max_tokens": variant.max_tokens}
        self._settings = {name: value for name, value in given.items() if value is not None} | variant.extra_body
        self._renames_cap = False
        self._refused_defaults: set[str] = set()
        self._refused_fields: set[str] = set()

    def build(self, question: Question) -> Request:
        sampling = {**question.defaults, **self._settings}
        # A null takes a setting out, so that the server's default applies.
        sampling = {name: value for name, value in sampling.items() if value is not None and name not in _OURS}
        if question.cap:
            sampling |= dict.fromkeys([name for name in _CAPS if name in sampling] or ["max_tokens"], question.cap)
        adjustments = []
        if self._renames_cap and "max_tokens" in sampling:
            sampling.setdefault("max_completion_tokens", sampling.pop("max_tokens"))
            adjustments.append("the server refused max_tokens, so max_completion_tokens was sent")
        for name in sorted(self._refused_defaults & sampling.keys()):
            del sampling[name]
            adjustments.append(f"the server refused the pack's {name}, so its own default applied")
        messages = question.messages
        if refused := self._refused_fields and self._refused_fields.intersection(_extra_fields(messages)):
            messages = [_without(refused, message) for message in messages]
            adjustments += [f"the server refused {name} in the history, so it was left out" for name in sorted(refused)]
        tools = {"tools": [BASH_TOOL], "tool_choice": "auto"} if question.tools else {}
        body = {"model": self._model, "messages": messages, **tools, "stream": False, **sampling}
        return Request(encodable(body), sampling, tuple(adjustments))

    def adapt(self, request: Request, fault: Fault) -> bool:
        """Give way if the server refused something that the user did not ask for. Say whether anything changed."""
        if fault.stop is not Stop.BAD_REQUEST:
            return False
        named = set(re.findall(r"\w+", fault.detail))
        unsupported = _UNSUPPORTED.search(fault.detail)
        if "max_tokens" in named & request.sampling.keys() and (unsupported or "max_completion_tokens" in named):
            self._renames_cap = True
            return True
        if defaults := named & (request.sampling.keys() - self._settings.keys() - set(_CAPS)):
            self._refused_defaults |= defaults
            return True
        fields = set() if _WANTED.search(fault.detail) else named.intersection(_extra_fields(request.body["messages"]))
        self._refused_fields |= fields
        return bool(fields)


def _extra_fields(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        for part in (message, *message.get("tool_calls", ())):
            yield from part.keys() - _STANDARD


def _without(names: set[str], message: Message) -> Message:
    kept = {name: value for name, value in message.items() if name not in names}
    if "tool_calls" in kept:
        kept["tool_calls"] = [_without(names, call) for call in kept["tool_calls"]]
    return kept
