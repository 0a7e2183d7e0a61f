"""Faults that the user is told about in plain words, with no traceback."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_termbench.values.attempt import Attempt


class TermbenchError(Exception):
    """Its message names the cause and, where there is one, the remedy."""


class InputError(TermbenchError):
    """An option or a file is wrong, so nothing can start."""

    @classmethod
    def at(cls, path: Path, line: int | None, key: str | None, problem: str) -> InputError:
        """Return an error that opens with the file, the line and the key."""
        place = f"{path}:{line}" if line else str(path)
        return cls(f"{place}: {key}: {problem}" if key else f"{place}: {problem}")


class AttemptError(TermbenchError):
    """No fair attempt was had: our fault, the machine's or the provider's, never the agent's.

    `fatal` says that later attempts would end alike, so the run stops. `attempt` keeps the work done so far.
    """

    def __init__(self, stop_reason: str, message: str, *, fatal: bool = False, attempt: Attempt | None = None) -> None:
        super().__init__(message)
        self.stop_reason = stop_reason
        self.fatal = fatal
        self.attempt = attempt

    def with_attempt(self, attempt: Attempt) -> AttemptError:
        """Return a copy that keeps this work. A coordinator may raise the same error for every attempt."""
        return AttemptError(self.stop_reason, str(self), fatal=self.fatal, attempt=attempt)


class WorkspaceDestroyedError(TermbenchError):
    """The engine or the kernel says that the workspace was wrecked from inside, so the agent has failed.

    Any other loss of a workspace is an `AttemptError`. `blame` decides between the two.
    """


class InputWarning(UserWarning):
    """Something in a file is probably a mistake, but the file can be used."""
