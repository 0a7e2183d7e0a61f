"""A process in a workspace."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: str
    """Its arguments joined by spaces, which the process itself can change."""
    listening: bool
    """It holds a listening TCP or Unix socket, or a bound UDP one."""
