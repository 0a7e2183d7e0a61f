"""Globs over a tree's paths."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence

from pytest_termbench.values.tree import ROOT, Tree

_WILDCARDS = frozenset("*?[")


class Globs:
    """`*` stays within a name and `**` crosses folders. A glob that matches a folder covers all that is in it."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._literal: set[str] = set()
        self._wild: list[tuple[list[str], set[str]]] = []
        """The parts of each, and those of them that a path must have as they are."""
        for glob in globs:
            glob = glob.rstrip("/")
            # A name such as `report[1].txt` also stands for itself.
            self._literal.add(glob)
            if not _WILDCARDS.isdisjoint(glob):
                parts = glob.split("/")
                self._wild.append((parts, set(filter(_WILDCARDS.isdisjoint, parts))))

    def covers(self, path: str) -> bool:
        if ROOT in self._literal or path in self._literal or not self._literal.isdisjoint(parents(path)):
            return True
        names = [] if path == ROOT else path.split("/")
        return any(_covers(parts, names) for parts, plain in self._wild if plain.issubset(names))

    def select(self, tree: Tree) -> list[str]:
        return sorted(path for path in tree.entries if self.covers(path))


def parents(path: str) -> Iterator[str]:
    """Yield the folders above `path`, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def _covers(parts: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for index, part in enumerate(parts, 1):
        if part == "**":
            # At the end it means what is inside a folder, not the folder.
            reached = set(range(min(reached) + (index == len(parts)), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatch.fnmatchcase(names[at], part)}
        if not reached:
            return False
    return True
