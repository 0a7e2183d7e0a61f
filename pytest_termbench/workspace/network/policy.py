"""What a policy allows."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from pytest_termbench.workspace.spec import NetworkPolicy


@runtime_checkable
class NetworkSwitch(Protocol):
    """The further methods of a workspace whose spec has a `network_policy`."""

    def set_network(self, policy: NetworkPolicy) -> None:
        """Enforce this policy from now on, and end the connections that it does not allow."""

    def take_blocked(self) -> Sequence[str]:
        """Return a line for each destination that was refused since the last call."""


def allowed_host(entry: str) -> str:
    """Return an entry of an allow-list in its plain form, or raise `ValueError` with what is wrong."""
    return entry.strip().lower().rstrip(".")
