"""A connection to one server through the official client, for callers that are not asynchronous."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import anyio
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from pytest_termbench.agents.mcp.transports import Route
from pytest_termbench.agents.protocol import McpServer
from pytest_termbench.providers.api import Tool
from pytest_termbench.providers.json_data import Json
from pytest_termbench.support.text import one_line
from pytest_termbench.workspace.streams import Streams

_MOST_PAGES = 100
_RETRY_SECONDS = 0.5
_CLOSING_SECONDS = 3.0


class NotConnectedError(Exception):
    """The server cannot be reached, or its connection broke."""

    def __init__(self, cause: str, *, was_sent: bool = False) -> None:
        super().__init__(cause)
        self.was_sent = was_sent
        """The server may have got the call, which may be what broke it."""


@dataclass(frozen=True)
class Offer:
    """What a server says of itself."""

    tools: tuple[Tool, ...]
    instructions: str


@dataclass
class _Session:
    client: Client
    route: Route
    offer: Offer
    scope: anyio.CancelScope
    closing: anyio.Event = field(default_factory=anyio.Event)
    closed: anyio.Event = field(default_factory=anyio.Event)


class Connection:
    """Connects again when it has been broken, which starts a stdio server anew."""

    def __init__(self, server: McpServer, streams: Streams, portal: BlockingPortal) -> None:
        self._server, self._streams, self._portal = server, streams, portal
        self._session: _Session | None = None
        self._tasks: anyio.abc.TaskGroup
        self._running: Future[None] = portal.start_task(self._keep_tasks)[0]

    def connect(self, seconds: float, *, patient: bool) -> Offer:
        """Return the server's offer within `seconds`. If `patient`, try again while an address gives none."""
        return self._portal.call(self._connect, seconds, patient).offer

    def call(self, tool: str, arguments: Json, seconds: float) -> Json:
        """Return a tool's result as the protocol writes it, or raise `TimeoutError` or `NotConnectedError`."""
        return self._portal.call(self._call, tool, arguments, seconds)

    def close(self) -> None:
        self._portal.call(self._disconnect)
        self._running.cancel()

    async def _keep_tasks(self, *, task_status: TaskStatus[None]) -> None:
        asyncio.get_running_loop().set_exception_handler(_report)
        async with anyio.create_task_group() as self._tasks:
            task_status.started()
            await anyio.sleep_forever()

    async def _connect(self, seconds: float, patient: bool) -> _Session:
        if self._session and not (self._session.closed.is_set() or self._session.route.has_ended):
            return self._session
        await self._disconnect()
        problem, deadline = f"no answer in {seconds:g} s", anyio.current_time() + seconds
        # Some older servers die of the newer handshake, so it is only for one that refuses the older.
        for tries, mode in enumerate(cycle(("legacy", "auto"))):
            route = Route(self._server, self._streams)
            outcome = await self._tasks.start(self._hold, route, mode, deadline)
            if isinstance(outcome, _Session):
                self._session = outcome
                return outcome
            if outcome is not None and (mode == "legacy" or not _is_refusal(outcome)):
                problem = _describe(outcome, route)
            elif tries == 0 and route.problem:
                problem += f": {route.problem}"
            starting = patient and self._server.transport != "stdio"
            if anyio.current_time() >= deadline or not (starting or (tries == 0 and _is_refusal(outcome))):
                break
            await anyio.sleep(_RETRY_SECONDS)
        raise NotConnectedError(problem)

    async def _hold(self, route: Route, mode: str, deadline: float, *, task_status: TaskStatus[Any]) -> None:
        """Keep a session open. Report it, or what prevented it, or None if the time ran out."""
        session, failure = None, None
        try:
            with anyio.CancelScope(deadline=deadline) as scope:
                # A result that breaks the tool's own schema is still what the tool said.
                async with Client(route.transport(), mode=mode, cache=None, validate_tool_results=False) as client:
                    session = _Session(client, route, await _read_offer(client), scope)
                    scope.deadline = float("inf")
                    task_status.started(session)
                    await session.closing.wait()
        except Exception as error:  # The client passes on whatever its transport or a server's data raises.
            failure = _innermost(error)
        if session:
            session.closed.set()
        else:
            task_status.started(failure)

    async def _call(self, tool: str, arguments: Json, seconds: float) -> Json:
        with anyio.fail_after(seconds):
            try:
                return await self._call_once(tool, arguments, seconds)
            except SessionNotFoundError:  # The server was restarted, and has not run the call.
                await self._disconnect()
                with suppress(SessionNotFoundError):
                    return await self._call_once(tool, arguments, seconds)
                raise NotConnectedError("the server forgets its sessions") from None

    async def _call_once(self, tool: str, arguments: Json, seconds: float) -> Json:
        session = await self._connect(seconds + 1, patient=False)
        session.route.begin_request()
        try:
            result = await session.client.call_tool(tool, arguments)
        except SessionNotFoundError:
            raise
        except Exception as error:
            if _is_refusal(error) or isinstance(error, ValueError):
                return {"isError": True, "content": [{"type": "text", "text": str(error)}]}
            await self._disconnect()
            raise NotConnectedError(_describe(error, session.route), was_sent=not session.route.is_down) from None
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def _disconnect(self) -> None:
        if session := self._session:
            self._session = None
            session.scope.deadline = anyio.current_time() + _CLOSING_SECONDS
            session.closing.set()
            await session.closed.wait()


def _describe(error: BaseException, route: Route) -> str:
    return route.problem or one_line(str(error), 500) or type(error).__name__


async def _read_offer(client: Client) -> Offer:
    tools: list[Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools is not None else 0):
        page = await client.list_tools(cursor=cursor)
        tools += [Tool(each.name, each.description or each.title or "", each.input_schema) for each in page.tools]
        if not (cursor := page.next_cursor):
            break
    return Offer(tuple({tool.name: tool for tool in tools}.values()), client.instructions or "")


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # anyio causes this, harmlessly, when a wait on a Unix socket is cancelled just as the socket becomes ready.
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)


def _is_refusal(error: object) -> bool:
    """Say whether the server itself answered with this error."""
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
