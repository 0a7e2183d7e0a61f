"""Scenario ids as people type them and expect them sorted."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(pattern: str, scenario_id: str) -> bool:
    """Return True if an id or a glob names this scenario. Ignore case, separators and leading zeros."""
    pattern, scenario_id = pattern.strip().casefold(), scenario_id.casefold()
    if pattern == scenario_id or fnmatchcase(scenario_id, pattern):
        return True
    return not set(pattern) & set("*?[") and _words(pattern) == _words(scenario_id) != []


def natural(name: str) -> tuple[list[tuple[int, str]], str]:
    """Return a sort key that puts `task-2` before `task-10`."""
    return [(len(word) if word.isdecimal() else 0, word) for word in _words(name.casefold())], name


def _words(name: str) -> list[str]:
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\d\s_-]+", name)]


def matches_any(patterns: Iterable[str], name: str) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def leave_out_option(names: Iterable[str]) -> str:
    """Return the option that leaves out these scenarios, as it is typed in a shell."""
    patterns = (re.sub(r"[*?[,]", lambda found: "?" if found[0] == "," else f"[{found[0]}]", name) for name in names)
    return f"--bench-leave-out={shlex.quote(','.join(patterns))}"
