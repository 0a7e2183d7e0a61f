"""The other services of a workspace's Compose project."""

from typing import Protocol, runtime_checkable

from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.tree import Tree

HOST_ACCESS = ("privileged", "host-mounts", "host-namespaces", "devices", "engine-socket")
"""What a Compose file gets only if the user allows it."""


@runtime_checkable
class SidecarHost(Protocol):
    """The further methods of a workspace whose spec has `compose`."""

    def run_in(self, service: str, command: str, *, timeout: float, user: str | None = None) -> CommandResult:
        """Run a command in a sidecar's sh."""

    def download_from(self, service: str, path: str) -> Tree:
        """Return a sidecar's file or folder with its contents, or an empty tree if there is none."""

    def sidecar_logs(self) -> dict[str, str]:
        """Return the end of each sidecar's output."""

    def check_sidecars(self) -> None:
        """Raise `AttemptError` if a sidecar was lost through no fault of the agent's."""
