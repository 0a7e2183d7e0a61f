"""A stand-in for a model's server, on loopback, for testing packs and agents without a model.

with ScriptedServer([bash("ls"), solution(verdict="done")]) as server:
    ...  # point --base-url at server.base_url; server.requests is what it was asked

One script serves Chat Completions, Responses, Messages, Gemini and calls written in text, streamed or not.
"""

from __future__ import annotations

import json
import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote

from pytest_termbench.agents.relay.tools import find_shell, runs_scripts
from pytest_termbench.agents.scripted_apis import api_at, as_chat_messages, render
from pytest_termbench.providers.api import PROBE_PROMPT, Tool
from pytest_termbench.providers.errors import read_error
from pytest_termbench.providers.json_data import Json, dig, objects_at, parse_json, words_in
from pytest_termbench.providers.registry import APIS

__all__ = ["Reply", "Request", "ScriptedServer", "bash", "call", "drop", "error", "raw", "solution", "text"]

_ID = "chatcmpl-scripted"
_FILLERS = {"string": "scripted", "boolean": False, "integer": 60_000, "number": 60_000, "array": [], "object": {}}


@dataclass(frozen=True)
class Request:
    """A POST that the server received. Header names are in lower case."""

    path: str
    headers: Mapping[str, str]
    body: Mapping[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """Return the messages as they were sent, or for Responses and Gemini as Chat Completions would have them."""
        return as_chat_messages(self.body)

    @property
    def model(self) -> str:
        in_path = unquote(self.path.partition("?")[0].partition("/models/")[2].rpartition(":")[0])
        return in_path or str(self.body.get("model"))

    @property
    def tools(self) -> list[str]:
        """Return the names of the tools that are offered. An agent program offers none when it asks for a title."""
        return [tool.name for tool in _tools(self)]

    @property
    def prompt(self) -> str:
        """Return the first user message. It holds the task, unless an agent program has put its own notes first."""
        return next((words_in(each["content"]) for each in self.messages if each["role"] == "user"), "")

    @property
    def turn(self) -> int:
        """Count the replies that this conversation has had."""
        return sum(message["role"] == "assistant" for message in self.messages)


@dataclass(frozen=True)
class Reply:
    """What to send back: bytes as they are, a mapping as JSON, or for None nothing at all."""

    body: bytes | Mapping[str, Any] | None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0

    def after(self, seconds: float) -> Reply:
        """Return the same reply, late. Closing the server ends the wait."""
        return replace(self, delay=seconds)


def text(
    content: str | None, *, finish_reason: str = "stop", tokens: tuple[int, int] | None = (100, 10), **fields: Any
) -> Reply:
    """Make an assistant message. `tokens` is its input and output usage; `fields`, such as `reasoning`, join it."""
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **fields}}
    body: dict[str, Any] = {"id": _ID, "object": "chat.completion", "created": 0}
    body["choices"] = [{**choice, "finish_reason": finish_reason}]
    if tokens:
        body["usage"] = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    return Reply(body)


def solution(body: str = "", verdict: str | None = None, **options: Any) -> Reply:
    """Make a solution block. The verdict defaults to `run` for a script and to `done` for an empty body."""
    return text(f'<solution verdict="{verdict or ("run" if body else "done")}">\n{body}\n</solution>', **options)


def bash(*commands: str, timeout_seconds: float | None = None, **options: Any) -> Reply:
    """Make one reply with a call for each command, to `bash` or to whatever shell tool the request offers."""
    timeout = {} if timeout_seconds is None else {"timeout_seconds": timeout_seconds}
    functions = [{"name": "bash", "arguments": json.dumps({"command": command, **timeout})} for command in commands]
    return _calling(functions, options)


def call(tool: str, arguments: Mapping[str, Any], **options: Any) -> Reply:
    """Make one reply with a call to any tool, such as an agent program's editor."""
    return _calling([{"name": tool, "arguments": json.dumps(arguments)}], options)


def _calling(functions: list[dict[str, str]], options: Mapping[str, Any]) -> Reply:
    calls = [{"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": each} for each in functions]
    return text(**{"content": None, "finish_reason": "tool_calls", "tool_calls": calls, **options})


def error(
    status: int, message: str = "scripted error", *, headers: Mapping[str, str] | None = None, **fields: Any
) -> Reply:
    """Make an error in OpenAI's shape. `fields`, such as `code` and `type`, join it."""
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def raw(body: str | bytes | Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    """Send any body at all, such as a recorded one."""
    return Reply(body.encode() if isinstance(body, str) else body, status, headers or {})


def drop() -> Reply:
    """Close the connection without answering."""
    return Reply(None)


class ScriptedServer:
    """Answers from a list of replies, in order, or from a function of the request. A string stands for `text(...)`.

    The `model` agent's up-front request is answered apart and is not in `requests`; `greet=False` leaves it to the
    script. A function may be called from several threads at once. If it raises, or the list runs out, the client
    gets status 400 and leaving the `with` block raises that error. A list that ends in a refusal, such as a 400, does
    not run out: the agent repeats a refused request, and then tries a shorter one, which is accepted.
    """

    def __init__(
        self,
        script: Iterable[Reply | str] | Callable[[Request], Reply | str],
        *,
        models: Sequence[str] = ("scripted",),
        greet: bool = True,
    ) -> None:
        self.requests: list[Request] = []
        self._script = script if callable(script) else _in_order(script)
        self._models = models
        self._greet = greet
        self._failures: list[Exception] = []
        self._http = _ScriptedListener(self._answer, self._list_models)
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)

    @property
    def port(self) -> int:
        return self._http.server_address[1]

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._http.hang_up()
        self._thread.join()
        if self._failures and kind is None:
            raise self._failures[0]

    def _list_models(self) -> Reply:
        data = [{"id": name, "object": "model"} for name in self._models]
        return raw({"object": "list", "data": data, "models": [{"name": f"models/{name}"} for name in self._models]})

    def _answer(self, request: Request) -> Reply:
        try:
            if (
                self._greet
                and request.messages == [{"role": "user", "content": PROBE_PROMPT}]
                and "system" not in request.body
            ):
                return _for_request(text("OK"), request)
            self.requests.append(request)
            reply = self._script(request)
        except Exception as failure:
            self._failures.append(failure)
            return error(400, f"the server's script failed: {failure!r}")
        return _for_request(text(reply) if isinstance(reply, str) else reply, request)


def _for_request(reply: Reply, request: Request) -> Reply:
    """Give our own messages the model, the API and the streaming that were asked for."""
    if not (isinstance(reply.body, Mapping) and reply.body.get("id") == _ID):
        return reply
    completion = {"model": request.model, **deepcopy(reply.body)}
    for each in objects_at(completion, "choices", 0, "message", "tool_calls"):
        _use_offered_shell(each.get("function"), request)
    body = render(completion, request.path, request.body)
    streamed = {"content-type": "text/event-stream"} if isinstance(body, bytes) else {}
    return replace(reply, body=body, headers={**streamed, **reply.headers})


def _tools(request: Request) -> Sequence[Tool]:
    return APIS[api_at(request.path)].read_request(dict(request.body)).tools


def _use_offered_shell(function: Json | None, request: Request) -> None:
    """Turn a call to `bash` into one to the request's own shell tool, with any other argument that this requires."""
    if not function or function.get("name") != "bash" or not isinstance(function.get("arguments"), str):
        return
    given = parse_json(function["arguments"])
    own = [tool for tool in _tools(request) if not tool.name.startswith("mcp_")]
    shells = [(tool, shell) for tool in own if (shell := find_shell(tool)) and not shell.types_input]
    if not isinstance(command := dig(given, "command"), str):
        return
    if not shells:
        for tool in filter(runs_scripts, _tools(request)):
            script = f"text(await tools.exec_command({json.dumps({'cmd': command})}));"
            function |= {"name": tool.name, "arguments": json.dumps({"input": script})}
        return
    tool, shell = min(shells, key=lambda pair: pair[0].name.lower() != "bash")
    schemas = tool.parameters.get("properties") or {}
    kinds = {name: str(dig(schema, "type")).lower() for name, schema in schemas.items()}
    required = tool.parameters.get("required") or ()
    arguments = {name: dig(schemas, name, "enum", 0) or _FILLERS.get(kinds.get(name, ""), "") for name in required}
    arguments |= {name: value for name, value in given.items() if name in schemas}
    as_list = [command] if shell.argument.endswith("s") else ["bash", "-lc", command]
    arguments[shell.argument] = as_list if kinds.get(shell.argument) == "array" else command
    if (tool.name, arguments) != ("bash", given):
        function |= {"name": tool.name, "arguments": json.dumps(arguments)}


def _in_order(replies: Iterable[Reply | str]) -> Callable[[Request], Reply | str]:
    remaining, lock = iter(replies), threading.Lock()
    last: Reply | str = ""
    last_turn = 0

    def answer(request: Request) -> Reply | str:
        nonlocal last, last_turn
        with lock:
            if (reply := next(remaining, None)) is not None:
                last, last_turn = reply, request.turn
                return reply
        if not _is_refusal(last):
            raise AssertionError("the scripted server got more requests than it has replies")
        return last if request.turn >= last_turn else "OK"

    return answer


def _is_refusal(reply: Reply | str) -> bool:
    if isinstance(reply, str) or reply.body is None:
        return False
    fault = read_error(reply.status, _encode(reply.body), _lower(reply.headers))
    return fault is not None and fault.refusal


def _lower(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _encode(body: bytes | Mapping[str, Any]) -> bytes:
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class _ScriptedListener(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def __init__(self, answer: Callable[[Request], Reply], list_models: Callable[[], Reply]) -> None:
        self.answer, self.list_models = answer, list_models
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _ScriptedHandler)

    def server_bind(self) -> None:
        # The inherited method also looks up the machine's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def hang_up(self) -> None:
        """Stop as a dead server would, kept-alive connections included."""
        self.shutdown()
        self.server_close()
        self.closing.set()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _ScriptedHandler(BaseHTTPRequestHandler):
    server: _ScriptedListener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # The client may have given up waiting.
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        self._send(self.server.list_models() if self.path.endswith("/models") else error(404, "no such path"))

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            body = json.loads(data)
        except ValueError:
            return self._send(error(400, "the request is not JSON"))
        return self._send(self.server.answer(Request(self.path, _lower(dict(self.headers)), body)))

    def _send(self, reply: Reply) -> None:
        if self.server.closing.wait(reply.delay) or reply.body is None:
            self.close_connection = True
            return
        data = _encode(reply.body)
        headers = {"content-type": "application/json", "content-length": str(len(data))}
        self.send_response(reply.status)
        for name, value in (headers | _lower(reply.headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass
