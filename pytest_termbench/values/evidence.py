"""All that is known when an attempt is over. Grading looks at nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.observed import Observed
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.uptime import Uptime


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. A stream over the output limit keeps its head and tail, with a note between them."""

    exit_code: int | None
    """None after a time-out; 128 + N after signal N."""
    stdout: bytes = b""
    stderr: bytes = b""
    timed_out: bool = False
    truncated: bool = False
    seconds: float = 0.0

    @property
    def output(self) -> str:
        """Return both streams as text, for messages."""
        return (self.stdout + self.stderr).decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A format that knows more, such as a reward, adds fields in a subclass."""

    prompt: str
    attempt: Attempt
    before: Tree = field(default_factory=Tree)
    after: Tree = field(default_factory=Tree)
    expected: Tree = field(default_factory=Tree)
    """What the scenario's setup wrote to `$EXPECTED`."""
    probes: Mapping[str, CommandResult] = field(default_factory=dict)
    """The results of the commands that checks asked for."""
    observed: Observed = field(default_factory=Observed)
    """What the workspace saw while the agent worked."""
    seconds: Mapping[str, float] = field(default_factory=dict)
    """Time by phase: `agent` and `checks`."""
    logs: Mapping[str, str] = field(default_factory=dict)
    """Text for people, by name, such as a verifier's output."""
    fault: str | None = None
    """Which of the scenario's faults was drawn."""
    questions: tuple[AskedQuestion, ...] = ()
    parts: tuple[Evidence, ...] = ()
    """Where follow-ups were planned: the work on the prompt, and on each that was sent, as it stood when that ended."""
    uptime: tuple[Uptime, ...] = ()
    """What was seen of each sampled service, in each of the agent's turns."""
    setup_failure: str | None = None
    """Why the next follow-up's setup failed on what the agent had left."""


@dataclass(frozen=True)
class AskedQuestion:
    """A question that the agent put to the user."""

    text: str
    answered: bool
    """The user's script had an answer for it."""
    evidence: Evidence
    """All that was known when it was asked."""
