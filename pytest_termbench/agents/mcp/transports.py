"""The `mcp` client's three transports, led through the workspace.

The host never looks up a server's name, connects to its address or runs its command.
"""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.abc import ByteStream, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from pytest_termbench.agents.mcp.processes import server_command
from pytest_termbench.agents.protocol import McpServer
from pytest_termbench.workspace.streams import Stream, Streams

MOST_BYTES = 32 * 1024 * 1024
"""That a server may send for one request."""
_TOO_MUCH = f"the server sent more than {MOST_BYTES >> 20} MiB for one request"
_EXIT_SECONDS = 2.0
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead)


class Route:
    """The way to one server, for one connection. It knows more of a failure than the client does."""

    def __init__(self, server: McpServer, streams: Streams) -> None:
        self._server, self._streams = server, streams
        self.is_down = False
        """The address took no connection."""
        self._problem = ""
        self._hung_up = False
        self._received = self._connections = 0
        self._process: Stream | None = None

    @property
    def problem(self) -> str:
        return self._problem or (self._process.last_words if self._process else "")

    @property
    def has_ended(self) -> bool:
        """Say whether the server is known to have left the session."""
        return self._hung_up or bool(self._process and self._process.ended.is_set())

    def begin_request(self) -> None:
        self.is_down, self._problem, self._received = False, "", 0

    def transport(self) -> AbstractAsyncContextManager[Any]:
        return self._stdio() if self._server.transport == "stdio" else self._http()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        command = server_command(self._server)
        link, process = await anyio.to_thread.run_sync(self._streams.to_command, command)
        self._process = process
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage | Exception](0)
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage](0)

        async def read(lines: BufferedByteReceiveStream) -> None:
            with to_client, suppress(*_BROKEN):
                try:
                    while True:
                        line = (await lines.receive_until(b"\n", MOST_BYTES)).decode(errors="replace")
                        with suppress(ValueError):  # Servers print banners, though they should not.
                            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                            await to_client.send(SessionMessage(message))
                except anyio.DelimiterNotFound:
                    self._problem = _TOO_MUCH

        async def write(stream: ByteStream) -> None:
            with from_client, suppress(*_BROKEN):
                async for each in from_client:
                    await stream.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        try:
            with to_client, from_server, to_server, from_client:
                async with await _wrap(link) as stream, anyio.create_task_group() as tasks:
                    tasks.start_soon(read, BufferedByteReceiveStream(stream))
                    tasks.start_soon(write, stream)
                    yield from_server, to_server
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):  # Its input has ended, and it may have something to save or to say.
                await anyio.to_thread.run_sync(process.ended.wait, _EXIT_SECONDS)

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        """Give the client a private Unix socket for all its connections, which leaves Host and TLS as the URL says."""
        url = self._server.url or ""
        with tempfile.TemporaryDirectory(prefix="mcp-") as folder:
            path = f"{folder}/s"
            http = httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(uds=path, verify=url.lower().startswith("https:")),
                headers=dict(self._server.headers),
                timeout=None,
                trust_env=False,
                event_hooks={"response": [self._note_status]},
            )
            async with await anyio.create_unix_listener(path) as listener, anyio.create_task_group() as tasks:
                tasks.start_soon(listener.serve, self._forward)
                if self._server.transport == "sse":
                    async with sse_client(
                        url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None
                    ) as ends:
                        yield ends
                else:
                    async with http, streamable_http_client(url, http_client=http, max_sse_event_size=None) as ends:
                        yield ends
                tasks.cancel_scope.cancel()

    async def _note_status(self, response: httpx2.Response) -> None:
        # A server of streamable HTTP need not take a GET.
        if response.is_error and (response.request.method == "POST" or self._server.transport == "sse"):
            self._problem = f"HTTP {response.status_code} {response.reason_phrase}"

    async def _forward(self, near: SocketStream) -> None:
        url = httpx2.URL(self._server.url or "")
        address = url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)
        self._connections += 1
        carries_events = self._server.transport == "sse" and self._connections == 1
        async with near:
            try:
                link = await anyio.to_thread.run_sync(self._streams.to_address, *address, abandon_on_cancel=True)
            except ConnectionError as error:
                self.is_down = True
                self._problem = str(error).partition("\n")[0].removeprefix("bash: ").removeprefix("line 1: ")
                return
            async with await _wrap(link) as far, anyio.create_task_group() as tasks:
                tasks.start_soon(self._copy, near, far, tasks.cancel_scope)
                tasks.start_soon(self._copy, far, near, tasks.cancel_scope)
        self._hung_up |= carries_events

    async def _copy(self, source: ByteStream, target: ByteStream, both_ways: anyio.CancelScope) -> None:
        with suppress(*_BROKEN):
            async for data in source:
                self._received += len(data)
                if self._received > MOST_BYTES:
                    self._problem = _TOO_MUCH
                    break
                await target.send(data)
        both_ways.cancel()


async def _wrap(link: socket.socket) -> SocketStream:
    link.setblocking(False)
    return await SocketStream.from_socket(link)
