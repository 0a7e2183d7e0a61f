"""Starting a stdio server so that it can be found again, and ending it with the agent's turn."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from pytest_termbench.agents.protocol import McpServer
from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.workspace.streams import StreamWorkspace

_SECONDS = 60.0
# Descendants inherit the mark, which holds the server's own pid. One that listens on TCP may be what the task asks
# for, and lives on as it would had a command started it.
_END = """\
listening=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | while read -r _ _ _ state _ _ _ _ _ inode _; do
  [ "$state" != 0A ] || echo "socket:[$inode]"
done)
for file in $(grep -l TERMBENCH_MCP_PID= /proc/[0-9]*/environ 2>/dev/null); do
  pid=${file%/*} pid=${pid##*/} mark=
  while IFS= read -r -d '' entry; do [[ $entry != TERMBENCH_MCP_PID=* ]] || mark=${entry#*=}; done < "$file"
  if [ "$mark" = "$pid" ] || ! ls -l "/proc/$pid/fd" | grep -qF "${listening:-socket:none}"; then
    kill -KILL "$pid" && killed+=" $pid"
  fi
done
for pid in $killed; do while kill -0 "$pid" && ((++tries < 500)); do sleep 0.01; done; done
"""


def server_command(server: McpServer) -> str:
    """Return the shell words that start a server. They must follow `exec`."""
    return f"env TERMBENCH_MCP_PID=$$ {shlex.join([server.command or '', *server.args])}"


def end_servers(workspace: StreamWorkspace, servers: Sequence[McpServer]) -> None:
    """End what is left of the stdio servers."""
    if any(server.transport == "stdio" for server in servers):
        with suppress(TermbenchError):  # Nothing is left in a workspace that is lost, and its next use says so.
            workspace.run(_END, timeout=_SECONDS)
