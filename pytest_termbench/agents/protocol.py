"""What an agent is given, and what it must implement."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import JsonValue

from pytest_termbench.values.attempt import Attempt, Verdict
from pytest_termbench.values.coordinator import Coordinator, NoCoordinator
from pytest_termbench.values.scenario import Mode
from pytest_termbench.values.settings import Settings, Variant
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.trial import Key
from pytest_termbench.workspace.protocol import Workspace

if TYPE_CHECKING:
    from pytest_termbench.workspace.spec import WorkspaceSpec

MessageKind = Literal["prompt", "followup", "answer"]


@dataclass(frozen=True)
class Solution:
    """A known answer: commands to run and what to say. No verdict stands for an empty reply."""

    commands: tuple[str, ...] = ()
    verdict: Verdict | None = "done"
    message: str = ""
    files: Mapping[str, Tree] = field(default_factory=dict)
    """Uploaded first, by absolute path."""
    env: Mapping[str, str] = field(default_factory=dict)
    then: Solution | None = None
    """What follows the user's answer, if the verdict is `ask`. With None, the question is asked again."""
    followups: tuple[Solution | None, ...] = ()
    """For each follow-up in turn. None, or none at all, stands for that follow-up's reference."""

    def after_answer(self) -> Solution:
        return self.then or Solution(verdict=self.verdict, message=self.message)


@dataclass(frozen=True)
class Exchange:
    """A message of the user, and the agent's work on it."""

    kind: MessageKind
    message: str
    attempt: Attempt


@dataclass(frozen=True)
class McpServer:
    """A server of tools: a `url` as the workspace sees it, or a `command` to run there."""

    name: str
    transport: Literal["stdio", "sse", "streamable-http"]
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    command: str | None = None
    args: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """What an agent is given. Its time limits already include the run's multipliers."""

    key: Key
    prompt: str
    """All that an agent with no memory needs: after the first message, the story so far and then the new one."""
    mode: Mode
    max_steps: int = 15
    """Tool calls in a multi-round attempt, after which a model may still give its verdict."""
    command_timeout: float = 30.0
    """For a one-shot script, and for a tool call that asks for no other."""
    max_command_timeout: float = 120.0
    time_limit: float | None = None
    """For the work on this message. Waiting for a request slot or backing off does not count."""
    sampling: Mapping[str, JsonValue] = field(default_factory=dict)
    """The pack's request settings, such as its temperature. The variant's win."""
    needs_verdict: bool = True
    """Where only the end state is judged, a final message with no verdict is no slip."""
    self_check: str | None = None
    """A command that the task itself offers the agent for checking its work."""
    reference: Solution | None = None
    """For the reference agent alone."""
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None
    """A folder in the workspace that has a folder for each skill."""
    may_ask: bool = False
    """The user answers questions, so the verdict may be `ask`."""
    has_followups: bool = False
    """Later messages are planned. One may come even if not."""
    kind: MessageKind = "prompt"
    later_message: str | None = None
    """The words of a follow-up or an answer."""
    earlier: tuple[Exchange, ...] = ()
    earlier_tasks: int = 0
    """How many tasks were set in this workspace in earlier conversations, of which the agent knows nothing."""
    memory: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The agent's own, and the same for every message of a conversation."""

    @property
    def message(self) -> str:
        """Return the user's newest words alone, for an agent that remembers the rest."""
        return self.prompt if self.later_message is None else self.later_message

    @property
    def kinds(self) -> list[MessageKind]:
        """Return the kind of each message so far, the newest too."""
        return [*(each.kind for each in self.earlier), self.kind]

    @property
    def is_answer(self) -> bool:
        return self.kind == "answer"


@dataclass(frozen=True)
class AgentContext:
    variant: Variant
    settings: Settings = field(default_factory=Settings)
    coordinator: Coordinator = field(default_factory=NoCoordinator)
    modes: frozenset[Mode] = frozenset({"oneshot", "multiround"})
    """The modes of the scenarios that are to be run."""
    sampling: Mapping[str, JsonValue] = field(default_factory=dict)
    """The request settings of their packs."""
    stored_facts: Mapping[str, JsonValue] = field(default_factory=dict)
    """In a resumed run, what `check` returned when the run began."""


class Agent(Protocol):
    """Built once per worker as `Agent(context)`. A subclass needs only `work`."""

    context: AgentContext

    def __init__(self, context: AgentContext) -> None:
        self.context = context

    def check(self) -> Mapping[str, JsonValue]:
        """Raise `TermbenchError` if no attempt could work, or return facts to record. Called once, before the run."""
        return {}

    def receive_facts(self, facts: Mapping[str, JsonValue]) -> None:
        """Take what `check` returned, perhaps in another process. Called once, before this object's first attempt."""
        return

    def equip(self, spec: WorkspaceSpec) -> WorkspaceSpec:
        """Add what the agent needs in its workspace, such as a layer that installs it."""
        return spec

    def prepare_workspace(self, workspace: Workspace) -> None:
        """Put in the seeded workspace what is to be there from the start, and so is no change of the agent's."""
        return

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        """Work on one message of the user, and return that work alone. A conversation calls this for each message.

        What is the agent's own fault is a stop reason; any other fault raises `AttemptError`.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Release what lasted from attempt to attempt."""
        return
