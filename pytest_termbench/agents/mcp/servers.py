"""A task's servers during one turn of the agent, and whose fault it is when one cannot be reached."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from pytest_termbench.agents.acting import has_acted
from pytest_termbench.agents.mcp.names import tool_name, tool_schema
from pytest_termbench.agents.mcp.processes import end_servers
from pytest_termbench.agents.mcp.results import MOST_CHARACTERS, ToolOutput, read_result
from pytest_termbench.agents.protocol import Assignment, McpServer
from pytest_termbench.providers.api import Tool
from pytest_termbench.providers.json_data import Json
from pytest_termbench.support.secrets import Secrets
from pytest_termbench.support.text import excerpt
from pytest_termbench.values.attempt import Call
from pytest_termbench.values.base import encodable
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.streams import Streams, StreamWorkspace

if TYPE_CHECKING:
    from pytest_termbench.agents.mcp.client import Connection, Offer

START_SECONDS = 60.0
"""For a server to answer, before the run's multiplier."""
MEDIA_LEFT_OUT = "an MCP tool returned an image or other binary data, which the model was not shown"
_OFFERS = "mcp offers"
_LONGEST_DESCRIPTION = 4000


def header_secrets(servers: Sequence[McpServer]) -> Secrets:
    return Secrets([value for server in servers for value in server.headers.values()], urls=[s.url for s in servers])


class McpServers:
    """Connected servers. With none, it has no tools and does nothing."""

    def __init__(self, assignment: Assignment) -> None:
        self.offers: dict[str, Offer] = assignment.memory.setdefault(_OFFERS, {}) if assignment.mcp_servers else {}
        """By the server's name. One that the agent has broken keeps its last."""
        self.unreachable: set[str] = set()
        self.tools: list[Tool] = []
        """Under the names that the model is given."""
        self.adjustments: set[str] = set()
        self._assignment = assignment
        self._hide = header_secrets(assignment.mcp_servers).hide
        self._targets: dict[str, tuple[McpServer, Connection, str]] = {}

    @property
    def instructions(self) -> dict[str, str]:
        """Return what each server says of how to use it, if anything."""
        said = {name: offer.instructions.strip() for name, offer in self.offers.items()}
        return {name: self._shown(text, _LONGEST_DESCRIPTION) for name, text in said.items() if text}

    @property
    def names(self) -> Collection[str]:
        return self._targets.keys()

    def add(self, server: McpServer, connection: Connection, seconds: float) -> None:
        """Connect to a server and take its tools."""
        from pytest_termbench.agents.mcp.client import NotConnectedError

        try:
            self.offers[server.name] = connection.connect(seconds, patient=True)
        except NotConnectedError as error:
            if not has_acted(self._assignment):
                raise self._not_reached(server, error) from None
            self.unreachable.add(server.name)
            self.adjustments.add("an MCP server could no longer be reached after the agent's earlier work")
        for tool in self.offers[server.name].tools if server.name in self.offers else ():
            name = tool_name(server.name, tool.name, self._targets)
            self._targets[name] = server, connection, tool.name
            description = self._shown(tool.description, _LONGEST_DESCRIPTION) or tool.name
            self.tools.append(Tool(name, description, tool_schema(tool.parameters)))

    def call(self, call_id: str, name: str, arguments: Json, timeout: float, *, first_act: bool) -> Call:
        """Call a tool. A broken server is the tool's error, unless the agent's `first_act` finds it gone."""
        from pytest_termbench.agents.mcp.client import NotConnectedError

        server, connection, tool = self._targets[name]
        call = Call(id=call_id, tool=name, arguments=encodable(arguments), timeout=timeout)
        try:
            output = read_result(connection.call(tool, call.arguments, timeout))
        except TimeoutError:
            return call.model_copy(update={"timed_out": True, "stderr": f"No result came in {timeout:g} seconds."})
        except NotConnectedError as error:
            if first_act and not error.was_sent:
                raise self._not_reached(server, error) from None
            output = ToolOutput(f"The connection to the server {server.name} failed: {error}", failed=True)
        if output.lacks_media:
            self.adjustments.add(MEDIA_LEFT_OUT)
        text = self._shown(output.text)
        return call.model_copy(update={"stderr" if output.failed else "stdout": text, "exit_code": int(output.failed)})

    def _shown(self, text: str, limit: int = MOST_CHARACTERS) -> str:
        return excerpt(self._hide(encodable(text)), lines=limit, characters=limit)

    def _not_reached(self, server: McpServer, cause: Exception) -> AttemptError:
        where = f"(the command {server.command}) did not start" if server.transport == "stdio" else f"at {server.url}"
        where += "" if server.transport == "stdio" else " cannot be reached from the workspace"
        return AttemptError(Stop.SETUP_FAILED, self._hide(f"the MCP server {server.name} {where}: {cause}"))


@contextmanager
def connected(assignment: Assignment, workspace: StreamWorkspace, conditions: Conditions) -> Iterator[McpServers]:
    """Connect to the assignment's servers, and afterwards end those that this started."""
    servers = McpServers(assignment)
    with ExitStack() as stack:
        if assignment.mcp_servers:
            # The client takes a second to import.
            from anyio.from_thread import start_blocking_portal

            from pytest_termbench.agents.mcp.client import Connection

            stack.callback(end_servers, workspace, assignment.mcp_servers)
            portal = stack.enter_context(start_blocking_portal())
            streams = stack.enter_context(Streams(workspace))
            for server in assignment.mcp_servers:
                connection = Connection(server, streams, portal)
                stack.callback(connection.close)
                servers.add(server, connection, conditions.scale(START_SECONDS))
        yield servers
