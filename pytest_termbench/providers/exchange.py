"""One request to a provider and the reading of its answer, whole or streamed. The relay passes on what is read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from pytest_termbench.providers.api import Api, CallParts, ModelReply, Spans
from pytest_termbench.providers.errors import Fault, read_error, read_inner_error
from pytest_termbench.providers.http import HttpCall, TransportError
from pytest_termbench.providers.json_data import Json, objects_at, parse_json
from pytest_termbench.providers.reasoning import join_thoughts, split_tags
from pytest_termbench.providers.usage import UsageReader
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.stop import Stop

_MIB = 1024 * 1024
_LARGEST_REPLY = 32 * _MIB
_LARGEST_STREAM = 128 * _MIB
"""A stream spends a few hundred bytes on each token."""
_LARGEST_ERROR = _MIB
_ERROR_SECONDS = 3.0
"""For an error's body. The status has already said what matters most."""
_KEEP_ALIVE = ("ping", "keepalive", "keep_alive")
_NO_OUTPUT_YET = ("message_start", "response.created", "response.queued", "response.in_progress")

NO_REASON = "the reply holds nothing, and gives no reason"
NO_TOKENS = "the reply holds nothing, and no token was generated"


class Exchange:
    """Call `start`, and if `streamed`, use up `events`. Then either `fault` is set, or `data` is the whole reply.

    With no `api`, as for a list of models, any JSON will do.
    """

    def __init__(self, call: HttpCall, api: Api | None) -> None:
        self.call = call
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.streamed = False
        self.body = b""
        """What came, unless it was streamed."""
        self.data: Any = None
        self.reply: ModelReply | None = None
        """None too where `data` is not a reply of the API."""
        self.fault: Fault | None = None
        self.usage = UsageReader()
        self.call_parts: CallParts = ()
        """Those of the event that was last yielded."""
        self._api = api
        self._assembler = api.assembler() if api else None
        self._chunks: Iterator[bytes] = iter(())

    def start(self, url: str, headers: Mapping[str, str], body: bytes | None) -> None:
        try:
            self.status, self.headers = self.call.send(url, {"content-type": "application/json", **headers}, body)
            if self.status >= 300:
                self._read_refusal(self.status)
            else:
                self._read_answer(self.status)
        except TransportError as error:
            self._fail(error.fault)

    def events(self) -> Iterator[tuple[bytes, Json | None]]:
        """Yield each line as it comes, with the event that it completes, unless that only keeps the line open."""
        assert self._assembler is not None
        assembler, last_line = self._assembler, b""
        try:
            for line, payload in _payloads(_lines(self._chunks)):
                if line.startswith(b"data:") and line[5:].strip() == b"[DONE]":
                    last_line = line + b"\n"  # Held back, as a client that sees it takes the reply for whole.
                    break
                if payload is not None:
                    self.usage.read(payload)
                    self.call_parts = assembler.add(payload)
                    self._fail(read_inner_error(payload))
                yield line, None if payload is None or payload.get("type") in _KEEP_ALIVE else payload
                if self.fault:
                    return
        except TransportError as error:
            if not (assembler.complete and self.usage.usage().tokens):
                self._fail(error.fault)
                return
        if assembler.complete:
            self._accept(assembler.body())
        else:
            self._fail(_unusable("the stream ended before the reply did"))
        if last_line and not self.fault:
            yield last_line, None

    @property
    def complete(self) -> bool:
        """Say whether the stream has told how the reply ended."""
        return self._assembler is not None and self._assembler.complete

    def partial_reply(self) -> ModelReply | None:
        """Return what came of a stream before it broke."""
        return self._api.read(self._assembler.body()) if self._api and self._assembler and self.streamed else None

    def with_details(self, reply: ModelReply, verbatim: Spans, usage: Usage) -> ModelReply:
        """Add to a reply what is read alike for every API: reasoning in tags, the model, the usage and the time."""
        text, tagged = split_tags(reply.text, verbatim)
        reasoning = join_thoughts([reply.reasoning, tagged])
        return replace(
            reply,
            text=text,
            reasoning=reasoning,
            reasoned=bool(reply.reasoned or reasoning or self.usage.reasoning_tokens),
            usage=usage,
            model=self.usage.model,
            provider=self.usage.provider,
            seconds=self.call.seconds,
        )

    def _read_refusal(self, status: int) -> None:
        self.call.limit = min(self.call.limit, self.call.seconds + min(_ERROR_SECONDS, self.call.limit / 6))
        body = bytearray()
        try:
            for chunk in self.call.read(_LARGEST_ERROR):
                body += chunk
        except TransportError:
            pass  # What came is enough to go with the status.
        self.body = bytes(body) if status >= 400 else b"a redirect, which is not followed"
        self._fail(read_error(status, self.body, self.headers))

    def _read_answer(self, status: int) -> None:
        # The first bytes decide, since servers ignore `stream` and mislabel what they send.
        chunks = self.call.read(_LARGEST_STREAM)
        first = next(filter(bytes.strip, chunks), b"").lstrip()
        labelled = "event-stream" in self.headers.get("content-type", "") and not first.startswith((b"{", b"["))
        if self._api and (labelled or first.startswith((b"data:", b"event:", b":"))):
            self.streamed, self._chunks = True, chain([first], chunks)
            return
        body = bytearray(first)
        for chunk in chunks:
            body += chunk
            if len(body) > _LARGEST_REPLY:
                raise TransportError(_unusable(f"the reply is over {_LARGEST_REPLY // _MIB} MiB"))
        self.body = bytes(body)
        data = parse_json(self.body)
        self.usage.read(data)
        if fault := read_inner_error(data, self.headers):
            self._fail(fault)
        elif isinstance(data, dict):
            self._accept(data)
        else:
            self._fail(self.not_a_reply())

    def not_a_reply(self) -> Fault:
        """Describe an answer that has a good status and no error, and yet is no reply."""
        return _unusable(f"not a model's reply: {self.body[:2000].decode(errors='replace').strip() or '(no body)'}")

    def _accept(self, data: Json) -> None:
        reply = self._api.read(data) if self._api else None
        if reply and not (reply.text.strip() or reply.calls):
            # A model that chooses to say nothing still spends a token on stopping.
            generated = reply.reasoning or reply.reasoned or not self.usage.counted_no_output
            if reply.finish is None or (reply.finish in ("stop", "calls") and not generated):
                self._fail(_unusable(NO_TOKENS if reply.finish else NO_REASON))
                return
        self.data, self.reply = data, reply

    def _fail(self, fault: Fault | None) -> None:
        self.fault = self.fault or (fault and replace(fault, seconds=self.call.seconds))


def holds_output(event: Json | None) -> bool:
    """Say whether an event shows the model at work. Gateways keep a line open with events that hold nothing."""
    if event and "type" in event and "choices" not in event:
        return event["type"] not in _NO_OUTPUT_YET
    deltas = objects_at(event, "choices", 0, "delta") or objects_at(event, "candidates", 0, "content", "parts")
    return any(value for delta in deltas for name, value in delta.items() if name != "role")


def _unusable(message: str) -> Fault:
    return Fault(Stop.SERVER_ERROR, message, 200, retryable=True)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial = bytearray()
    for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for piece in whole:
            yield bytes(partial + piece + b"\n")
            partial.clear()
        partial += rest
        if len(partial) > _LARGEST_REPLY:
            raise TransportError(_unusable(f"an event is over {_LARGEST_REPLY // _MIB} MiB"))
    if partial:
        yield bytes(partial)


def _payloads(lines: Iterable[bytes]) -> Iterator[tuple[bytes, Json | None]]:
    """Pair each line of server-sent events with the JSON that it completes. An event may have several lines."""
    held: list[bytes] = []
    for line in lines:
        payload = None
        if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
            payload = None if held else parse_json(line[5:])
            if payload is None:
                held.append(line[5:])
        elif held and not line.strip():
            payload, held = parse_json(b"".join(held)), []
            if payload is None:
                raise TransportError(_unusable("an event of the stream is not JSON"))
        elif line.startswith((b"{", b"error:")):  # How some servers fail in mid-stream.
            error = parse_json(line.removeprefix(b"error:"))
            payload = {"error": error} if line.startswith(b"error:") else error
        yield line, payload if isinstance(payload, dict) else None
