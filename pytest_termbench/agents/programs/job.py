"""What passes between the shared steps and one program's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import JsonValue

from pytest_termbench.agents.protocol import Assignment
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import OnOutput

CHORE_SECONDS = 120.0


class Site(Protocol):
    """The part of a workspace that a program needs, which another harness's environment can offer too."""

    @property
    def workdir(self) -> str: ...

    def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        on_output: OnOutput | None = None,
    ) -> CommandResult: ...

    def stop_agent(self, *, keep_services: bool) -> None: ...

    def tunnel(self, host_port: int) -> int: ...


@dataclass(frozen=True)
class Job:
    """One attempt, ready for a program to be set up."""

    assignment: Assignment
    site: Site
    prompt: str
    seconds: float
    """The program's time budget."""
    home: str
    """What `~` means in the model's commands."""
    own_home: str
    """Where a program keeps its own files: `home`, unless that lies in the working directory."""
    model_environment: Mapping[str, str]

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
class Ending:
    """What a program says of its own run."""

    stop: Stop
    answer: str | None = None
    """Its final message, where that is not the last thing that it said."""
    details: Mapping[str, JsonValue] = field(default_factory=dict)
    logs: Mapping[str, str] = field(default_factory=dict)


def prepare(site: Site, command: str, stdin: str = "") -> str:
    """Run a step that comes before the program, whose failure is therefore not the agent's. Return its output."""
    result = site.run(f"set -e\n{command}", timeout=CHORE_SECONDS, stdin=stdin.encode(errors="replace"))
    if result.exit_code != 0:
        raise AttemptError(Stop.AGENT_SETUP_FAILED, f"could not set the agent program up: {result.output.strip()}")
    return result.stdout.decode(errors="replace")
