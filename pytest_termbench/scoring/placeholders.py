"""`{{ expected.NAME }}`: values that only a scenario's setup knows."""

import re
from typing import Any, TypeVar

from pytest_termbench.scoring.schema import PLACEHOLDER, PathText, PatternText, Schema, relative_path
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import as_text
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Entry, Tree

S = TypeVar("S", bound=Schema)


def expected_entry(expected: Tree, name: str) -> Entry:
    """Return what setup wrote under this name. If it wrote nothing, the scenario is at fault and not the agent."""
    if name in expected.entries:
        return expected.entries[name]
    written = [path for path in expected.entries if path != ROOT and "/" not in path]
    hint = suggestion(name, written[:20]) if written else "it wrote nothing there"
    raise AttemptError(Stop.SETUP_FAILED, f"the scenario's setup did not write $EXPECTED/{name}; {hint}")


def expected_bytes(expected: Tree, name: str) -> bytes:
    data = expected_entry(expected, name).data
    if data is None:
        raise AttemptError(Stop.SETUP_FAILED, f"$EXPECTED/{name} must be a regular file, and small enough to fetch")
    return data


def expected_folder(expected: Tree, name: str) -> Tree:
    if expected_entry(expected, name).kind != "dir":
        raise AttemptError(Stop.SETUP_FAILED, f"$EXPECTED/{name} must be a folder")
    return expected.under(name)


def fill_text(text: str, expected: Tree) -> str:
    """Replace the placeholders in `text`. In a pattern, their values match literally."""

    def value(match: re.Match[str]) -> str:
        found = as_text(expected_bytes(expected, match[1])).rstrip("\n")
        return re.escape(found) if isinstance(text, PatternText) else found

    return PLACEHOLDER.sub(value, text)


def fill(model: S, expected: Tree) -> S:
    """Return the model with every placeholder replaced, at any depth."""
    written = {name: getattr(model, name) for name in model.model_fields_set}
    filled = {name: _fill(value, expected) for name, value in written.items()}
    return model if filled == written else model.model_copy(update=filled)


def _fill(value: Any, expected: Tree) -> Any:
    if isinstance(value, Schema):
        return fill(value, expected)
    if isinstance(value, tuple):
        return tuple(part for item in value for part in _fill_item(item, expected))
    if isinstance(value, str) and "{{" in value:
        return _like(value, fill_text(value, expected))
    return value


def _fill_item(item: Any, expected: Tree) -> list[Any]:
    if not (isinstance(item, str) and PLACEHOLDER.fullmatch(item)):
        return [_fill(item, expected)]
    lines = filter(None, fill_text(str(item), expected).split("\n"))
    return [re.escape(line) if isinstance(item, PatternText) else _like(item, line) for line in lines]


def _like(template: str, text: str) -> str:
    try:
        return relative_path(text) if isinstance(template, PathText) else text
    except ValueError as error:
        raise AttemptError(Stop.SETUP_FAILED, f"the path {template}: {error}") from error
