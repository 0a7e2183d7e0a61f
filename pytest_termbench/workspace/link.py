"""Judging a lost link to a workspace that a service runs for us: an engine, a cluster or a cloud."""

import time
from dataclasses import dataclass, field
from typing import Protocol

from pytest_termbench.workspace.blame import Loss
from pytest_termbench.workspace.supervisor.memory import FULL

ENDING_SECONDS = 20.0
"""How long a service gets to report an end. After a cut link there may be none."""
_OOM_SECONDS = 10.0
"""The longest time from running out of memory to the end that it caused."""
_CLOCK_SLACK = 0.1
_STDERR_BYTES = 2000


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What a service says of a workspace whose stream has ended. Leave out what it does not say."""

    exit_status: int | None = None
    stopped_by_host: bool = False
    since_out_of_memory: float | None = None
    """The seconds from its last reaching its limit on memory to its end: infinite if it never did."""
    reported: float = field(default_factory=time.monotonic)
    """When the service said so."""
    cause: str = ""
    """The service's own words, such as the reason for an eviction."""


class Reports(Protocol):
    """A service's word on one workspace. Ask over new connections, as the old ones may be at fault."""

    def outage(self) -> str | None:
        """Return a message if the service itself does not answer."""

    def ending(self, seconds: float) -> Ending:
        """Wait at most this long for the service to say how the workspace ended."""

    def silence(self) -> Loss:
        """Find out whether a workspace that does not answer is stopped, is stuck, or neither."""


class Link:
    """Keeps what a channel last heard, and gives the channel its `examine`."""

    def __init__(self, reports: Reports, *, memory_limited: bool) -> None:
        self._reports, self._memory_limited = reports, memory_limited
        self._heard = time.monotonic()
        self._stderr = b""

    def note_data(self) -> None:
        self._heard = time.monotonic()

    def note_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    def examine(self, *, ended: bool) -> Loss:
        if outage := self._reports.outage():
            return Loss(engine_down=True, detail=outage)
        if not ended:
            return self._reports.silence()
        stderr = self._stderr.decode(errors="replace").strip()
        ending = self._reports.ending(ENDING_SECONDS)
        return Loss(
            exit_status=ending.exit_status,
            stopped_by_host=ending.stopped_by_host,
            over_memory_limit=self._memory_limited and self._ran_out_of_memory(ending, stderr),
            detail=": ".join(part for part in (ending.cause, stderr) if part),
        )

    def _ran_out_of_memory(self, ending: Ending, stderr: str) -> bool:
        if ending.since_out_of_memory is None:
            return stderr.endswith(FULL)  # The supervisor's own note stands in.
        # If the supervisor spoke after memory ran out, then that ended only a command.
        return ending.since_out_of_memory <= min(ending.reported - self._heard + _CLOCK_SLACK, _OOM_SECONDS)
