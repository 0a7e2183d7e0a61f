"""The stand-in MCP server and a skill, in a workspace."""

from dataclasses import replace
from pathlib import Path

from pytest_termbench.agents.protocol import McpServer

STAND_IN = Path(__file__).with_name("stand_in_mcp_server.py")
HEADER = "Bearer tok-0123456789abcdef"
SKILL = "---\nname: greet\ndescription: Greets a halberdier.\n---\nSay hello twice.\n"
START = f"WANTED_HEADER='{HEADER}' python3 /tmp/server.py http 8123 >/dev/null 2>&1 &"
SERVERS = {
    "stdio": McpServer("my.notes", "stdio", command="python3", args=("/tmp/server.py", "stdio")),
    "sse": McpServer("events", "sse", "http://127.0.0.1:8123/sse", {"Authorization": HEADER}),
    "streamable-http": McpServer(
        "web-tools", "streamable-http", "http://127.0.0.1:8123/mcp", {"Authorization": HEADER}
    ),
}
STUBBORN = replace(SERVERS["stdio"], args=("/tmp/server.py", "stdio", "stubborn"))
"""It does not end when its input does."""


def furnish(workspace, start=START):
    workspace.run("cat > /tmp/server.py", timeout=60, stdin=STAND_IN.read_bytes())
    workspace.run("mkdir -p /tmp/skills/greet; cat > /tmp/skills/greet/SKILL.md", timeout=60, stdin=SKILL.encode())
    workspace.run(start, timeout=60)
