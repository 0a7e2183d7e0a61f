"""Knowing a task's MCP tools under the names that programs give them, such as `mcp__SERVER__TOOL`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_termbench.providers.api import ProgramRequest
from pytest_termbench.providers.json_data import dig

_QUALIFIED = re.compile(r"\bmcp__[\w-]+")


def server_of(name: str, servers: Mapping[str, Sequence[str]]) -> str | None:
    """Return the server that a tool, or a group of tools, of this name belongs to."""
    plain = _plain(name)
    for server in sorted(servers, key=len, reverse=True):
        own = _plain(server)
        if f"{plain}_".startswith(f"mcp_{own}_") or any(
            plain == _plain(f"{server}_{tool}") for tool in servers[server]
        ):
            return server
    return None


def servers_among(names: Iterable[str], servers: Mapping[str, Sequence[str]]) -> set[str]:
    return {server for name in set(names) if (server := server_of(name, servers))}


def servers_offered(request: ProgramRequest, servers: Mapping[str, Sequence[str]], prompt: str) -> set[str]:
    """Return the servers whose tools a request offers, or names as ones that the model may look up."""
    told = [each for each in request.messages if dig(each, "role") in ("system", "developer", "user")]
    text = json.dumps([told, [tool.description for tool in request.tools]], ensure_ascii=False)
    text = text.replace(json.dumps(prompt.strip(), ensure_ascii=False)[1:-1], "").replace("\\n", " ")
    return servers_among([*(tool.name for tool in request.tools), *_QUALIFIED.findall(text)], servers)


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")
