"""What an agent may ask of the run as a whole."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.trial import Key


class Coordinator(Protocol):
    """The run as an agent sees it, which may be in another process. Safe to use from any thread."""

    def request_slot(self) -> AbstractContextManager[object]:
        """Hold this around each model request. It waits for a turn, and raises `AttemptError` once the run stops."""

    def spend(self, usage: Usage) -> None:
        """Count one reply against the run's caps."""

    def say(self, line: str) -> None:
        """Show a line of progress to the user."""

    def log(self, key: Key, text: str) -> None:
        """Append to the attempt's live log in the run's folder."""


class NoCoordinator:
    """For an agent that works outside a run: no caps, and nobody to tell."""

    def request_slot(self) -> AbstractContextManager[object]:
        return nullcontext()

    def spend(self, usage: Usage) -> None:
        pass

    def say(self, line: str) -> None:
        pass

    def log(self, key: Key, text: str) -> None:
        pass
