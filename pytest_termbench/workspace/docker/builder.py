"""What BuildKit and the classic builder have in common."""

import re
from dataclasses import dataclass
from typing import Protocol

from pytest_termbench.support.text import visible
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.spec import Dockerfile

LOG_CHARACTERS = 64 * 1024
TRIAL_SECONDS = 120.0
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


@dataclass(frozen=True)
class Failure:
    cause: str
    log: str = ""
    timed_out: bool = False
    advice: str = ""
    """What trials have shown to be behind it."""
    last_output: str = ""
    """The last line that the failed step printed, which often says more than the builder does."""

    @classmethod
    def after(cls, seconds: float, log: str) -> "Failure":
        return cls(f"it took more than {seconds:g} s", log, timed_out=True)


class Builder(Protocol):
    def build(self, context: BuildContext, spec: Dockerfile, tag: str) -> Failure | None:
        """Build `context`, with the options and within the time of `spec`."""

    def try_out(self, dockerfile: str) -> Failure | None:
        """Build the stage `trial` of a Dockerfile with no other files, and keep no image."""


def plain(log: str) -> str:
    """Return a log with no colour codes or other control characters."""
    return visible(re.sub(r"\r\n?", "\n", _TERMINAL_CODE.sub("", log)))
