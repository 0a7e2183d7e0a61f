"""Cheap looks at the working directory, since a task's may hold gigabytes."""

from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import MIB

_MAX_ENTRIES = 300
_MAX_BYTES = 2 * MIB


def small_snapshot(workspace: Workspace) -> Tree:
    """Return the working directory, for the report's diff, or nothing if it is large."""
    if workspace.workdir == "/":
        return Tree()
    stamps = workspace.survey(levels(workspace, 4))
    if len(stamps) > _MAX_ENTRIES or sum(stamp.size for stamp in stamps.values()) > _MAX_BYTES:
        return Tree()
    return workspace.download()


def levels(workspace: Workspace, depth: int) -> list[str]:
    """Return patterns for all that lies in the working directory, down to this depth."""
    top = workspace.workdir.rstrip("/")
    return [top + "/*" * level for level in range(1, depth + 1)]
