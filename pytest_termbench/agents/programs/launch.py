"""Running a program: what it is given, its clock, its output as it comes, and how it ended."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from shlex import quote
from typing import Protocol

from pydantic import JsonValue

from pytest_termbench.agents.protocol import Assignment, McpServer
from pytest_termbench.values.errors import AttemptError, TermbenchError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.streams import StreamWorkspace

STEP_SECONDS = 120.0
"""For a command of our own, before or after the program."""
LONGEST_WAIT = 6 * 3600.0
"""The most that queueing and outages can add to an attempt."""

_TICK = 0.2
_GRACE = 10.0
_LONGEST_LINE = 16 * 1024 * 1024
_LONGEST_LOG = 64 * 1024 * 1024
_TAIL = 64 * 1024
# The program and its descendants, but for those that listen on TCP. A daemon has left that tree, so it lives on too,
# which `stop_agent` cannot promise.
_END = """\
listening=$(cat /proc/net/tcp /proc/net/tcp6 | while read -r _ _ _ state _ _ _ _ _ inode _; do
  [ "$state" != 0A ] || echo "socket:[$inode]"
done)
end() {{
  kill -STOP "$1"
  for status in $(grep -l "^PPid:.$1\\$" /proc/[0-9]*/status); do status=${{status%/*}}; end "${{status##*/}}"; done
  if [ "$1" != "$pid" ] && ls -l "/proc/$1/fd" | grep -qF "${{listening:-socket:none}}"; then kill -CONT "$1"
  else kill -KILL "$1"; fi
}}
read -r pid < {pid_file} && [ "$pid" -gt 1 ] && end "$pid"
"""


class ProgramWorkspace(StreamWorkspace, Protocol):
    """The part of a workspace that a program needs, which another harness's environment can offer too."""

    @property
    def workdir(self) -> str: ...

    def stop_agent(self, *, keep_services: bool) -> None: ...


@dataclass(frozen=True)
class ProgramSetup:
    """One attempt, ready for a program to be set up."""

    assignment: Assignment
    workspace: ProgramWorkspace
    prompt: str
    seconds: float
    """The program's time budget."""
    home: str
    """What `~` means in the model's commands."""
    own_home: str
    """Where a program keeps its own files: `home`, unless that lies in the working directory."""
    model_environment: Mapping[str, str]
    resumed: bool = False
    """The program is to continue its last conversation, and `prompt` holds only the new message."""
    mcp_servers: tuple[McpServer, ...] = ()
    """Those of the assignment's that answer."""

    @property
    def scratch(self) -> str:
        return f"{self.own_home.rstrip('/')}/.termbench"


@dataclass(frozen=True)
class Launch:
    """A bash command, which gets the prompt on its standard input."""

    command: str
    env: Mapping[str, str] = field(default_factory=dict)
    by_products: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProgramEnding:
    """What a program says of its own run."""

    stop: Stop
    answer: str | None = None
    """Its final message, where that is not the last thing that it said."""
    details: Mapping[str, JsonValue] = field(default_factory=dict)
    logs: Mapping[str, str] = field(default_factory=dict)


def run_setup_step(workspace: ProgramWorkspace, command: str, stdin: str = "") -> str:
    """Run a step that comes before the program, whose failure is therefore not the agent's. Return its output."""
    result = workspace.run(f"set -e\n{command}", timeout=STEP_SECONDS, stdin=stdin.encode(errors="replace"))
    if result.exit_code != 0:
        raise AttemptError(Stop.AGENT_SETUP_FAILED, f"could not set the agent program up: {result.output.strip()}")
    return result.stdout.decode(errors="replace")


class ProgramOutput:
    """Cuts the streams into lines, so that neither a secret nor a character is split."""

    def __init__(
        self, hide: Callable[[str], str], log: Callable[[str], None], on_line: Callable[[str], None] | None
    ) -> None:
        self.tails = {"stdout": "", "stderr": ""}
        self._hide, self._log, self._on_line = hide, log, on_line
        self._partial = {"stdout": bytearray(), "stderr": bytearray()}
        self._logged = 0

    def feed(self, stream: str, data: bytes) -> None:
        partial = self._partial[stream]
        partial += data
        if b"\n" in data or len(partial) > _LONGEST_LINE:
            self._pass_on(stream, partial.rfind(b"\n") + 1 or len(partial))

    def flush(self) -> None:
        for stream, partial in self._partial.items():
            if partial:
                self._pass_on(stream, len(partial))

    def _pass_on(self, stream: str, size: int) -> None:
        text = self._hide(self._partial[stream][:size].decode(errors="replace"))
        del self._partial[stream][:size]
        self.tails[stream] = (self.tails[stream] + text)[-_TAIL:]
        if self._logged <= _LONGEST_LOG:
            self._logged += len(text)
            self._log(text if self._logged <= _LONGEST_LOG else "[the log is full; the rest is left out]\n")
        if stream == "stdout" and self._on_line:
            for line in text.split("\n"):
                self._on_line(line)


def run_program(
    setup: ProgramSetup, launch: Launch, output: ProgramOutput, must_end: Callable[[], bool]
) -> CommandResult | None:
    """Run a program until it ends or `must_end`, which counts as a time-out. Return None if it ended the workspace."""
    workspace, pid_file = setup.workspace, quote(f"{setup.scratch}/pid")
    over, ended = threading.Event(), threading.Event()

    def watch() -> None:
        # A workspace's own limit cannot be paused while the program waits for its model.
        while not must_end():
            if over.wait(_TICK):
                return
        ended.set()
        with suppress(TermbenchError):  # The blocked `run` meets the same fault, and reports it.
            while True:
                workspace.run(_END.format(pid_file=pid_file), timeout=_GRACE)
                if over.wait(2.0):
                    return
                workspace.stop_agent(keep_services=True)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = workspace.run(
            f"echo $$ > {pid_file}; {launch.command}",
            timeout=setup.seconds + LONGEST_WAIT,
            env=launch.env,
            stdin=setup.prompt.encode(errors="replace"),
            on_output=output.feed,
        )
    except WorkspaceDestroyedError:
        return None
    finally:
        over.set()
        watcher.join()
        output.flush()
    if result.timed_out and not ended.is_set():
        raise AttemptError(Stop.REQUEST_TIMEOUT, f"the program waited over {LONGEST_WAIT / 3600:g} hours for its model")
    return replace(result, exit_code=None, timed_out=True) if ended.is_set() else result
