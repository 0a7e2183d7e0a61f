"""Giving a program the task's MCP servers and skills, and seeing that it took the servers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote
from string import Template
from typing import Any

from pytest_termbench.agents.acting import has_acted
from pytest_termbench.agents.mcp.names import server_name
from pytest_termbench.agents.mcp.processes import server_command
from pytest_termbench.agents.mcp.servers import connected
from pytest_termbench.agents.programs.claude_events import ClaudeEvents
from pytest_termbench.agents.programs.launch import STEP_SECONDS, ProgramSetup, ProgramWorkspace, run_setup_step
from pytest_termbench.agents.protocol import Assignment, McpServer
from pytest_termbench.agents.relay.mcp_tools import servers_among
from pytest_termbench.agents.relay.trace import RelayTrace
from pytest_termbench.agents.skills import NONE_FOUND, Skill, find_skills
from pytest_termbench.values.settings import Conditions

SERVERS_NOT_SEEN = "it was not checked that the program took the task's MCP servers"

McpEntries = Mapping[str, Mapping[str, Any]]
"""For each transport, how a program's settings describe a server."""

USUAL_ENTRIES: McpEntries = {
    "stdio": {"type": "stdio", "command": "${COMMAND}", "args": []},
    "sse": {"type": "sse", "url": "${URL}", "headers": "${HEADERS}"},
    "streamable-http": {"type": "http", "url": "${URL}", "headers": "${HEADERS}"},
}
"""Claude Code's, which many other programs read too."""


@dataclass(frozen=True)
class TaskTools:
    """What the task offers, as we found it just before the program started."""

    tool_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each server that answered, by the name that the program is given."""
    skills: Sequence[Skill] = ()
    adjustments: tuple[str, ...] = ()


def find_task_tools(assignment: Assignment, workspace: ProgramWorkspace, conditions: Conditions) -> TaskTools:
    """Wait for each server with a client of our own, as programs go on without one that is late or broken."""
    with connected(assignment, workspace, conditions) as servers:
        names = {
            server_name(name): [tool.name for tool in offer.tools]
            for name, offer in servers.offers.items()
            if name not in servers.unreachable
        }
    skills = find_skills(assignment, workspace)
    missing = [NONE_FOUND] if assignment.skills_dir and not skills else []
    return TaskTools(names, skills, (*sorted(servers.adjustments), *missing))


def servers_not_seen(tools: TaskTools, trace: RelayTrace | None, events: ClaudeEvents) -> tuple[list[str], bool]:
    """Return the servers of whose tools the program showed no sign, and whether we saw what tools it had."""
    seen = servers_among(events.tools, tools.tool_names) | (trace.mcp_servers if trace else set())
    unseen = [server for server, names in tools.tool_names.items() if names and server not in seen]
    return unseen, bool(events.tools or (trace and trace.traced))


def describe_servers(setup: ProgramSetup, entries: McpEntries) -> dict[str, Any]:
    """Return each server's entry by name. A stdio server gets a script, so that no program reads its arguments."""
    described = {}
    for server in setup.mcp_servers:
        name = server_name(server.name)
        script = f"{setup.scratch}/mcp-{name}"
        if server.transport == "stdio":
            text = f"#!/bin/sh\ncd {quote(setup.workspace.workdir)}\nexec {server_command(server)}\n"
            run_setup_step(setup.workspace, f"cat > {quote(script)}; chmod 700 {quote(script)}", text)
        described[name] = _filled(entries[server.transport], server, script)
    return described


def write_usual_config(setup: ProgramSetup) -> str:
    """Write the servers as Claude Code's `--mcp-config` reads them, and return the file's path."""
    path, config = f"{setup.scratch}/mcp.json", {"mcpServers": describe_servers(setup, USUAL_ENTRIES)}
    run_setup_step(setup.workspace, f"umask 077; cat > {quote(path)}", json.dumps(config))
    return path


def copy_skills(setup: ProgramSetup, skills: Sequence[Skill], folder: str) -> None:
    """Copy each skill's folder into the one where a program looks for them."""
    sources = " ".join(quote(skill.path.rpartition("/")[0]) for skill in skills)
    command = (
        f"mkdir -p {quote(folder)}; for skill in {sources}; do target={quote(folder)}/${{skill##*/}}\n"
        '[ "$skill" -ef "$target" ] || { chmod -R u+w "$target" 2>/dev/null || :; rm -rf "$target"; '
        'cp -R "$skill/." "$target"; }; done'
    )
    if has_acted(setup.assignment):  # What the model has done to either folder is no error.
        setup.workspace.run(command, timeout=STEP_SECONDS)
    else:
        run_setup_step(setup.workspace, command)


def as_toml(value: Any) -> str:
    """Write JSON data as a TOML value, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _filled(value: Any, server: McpServer, script: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _filled(item, server, script) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, server, script) for item in value]
    if value == "${HEADERS}":
        return dict(server.headers)
    return Template(value).safe_substitute(URL=server.url or "", COMMAND=script) if isinstance(value, str) else value
