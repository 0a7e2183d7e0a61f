"""What the relay holds a program to, so that it works under the rules of the bare model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass(frozen=True, kw_only=True)
class RelayRules:
    max_steps: int | None = None
    """Tool calls, after which the model may still give its last reply."""
    shell_tools: Mapping[str, str | None] = field(default_factory=dict)
    """For a tool that its shape does not explain: the argument that holds its command, or None if it is no shell."""
    submit: str | None = None
    """A pattern for the whole command, or the tool's name, of a call that only ends the work."""
    other_models: tuple[str, ...] = ()
    """Globs of the models that the program may ask for. A request for any other goes to the run's."""
    resumed: bool = False
    """The model has answered in this conversation before."""
    mcp_tools: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of each MCP server's tools. Whatever they look like, none runs commands or ends the work."""
    prompt: str = ""
    """The task's words. A tool that they name has not for that been offered."""

    def allows_model(self, model: str) -> bool:
        return any(fnmatchcase(model, glob) for glob in self.other_models)
