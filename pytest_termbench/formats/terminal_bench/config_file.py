"""Reading `task.toml`, with each fault traced to its line and key."""

from __future__ import annotations

import re
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path

from pydantic import (
    ValidationError,
)

from pytest_termbench.formats.terminal_bench.config import Table, TaskConfig
from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.text import printable
from pytest_termbench.support.text_files import read_text
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError, InputWarning

KeyPath = tuple[str, ...]

_HEADER = re.compile(r"\s*\[\[?([\w.\"' -]+)\]\]?\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"\s*([\w.\"' -]+?)\s*=")


def read_config(path: Path) -> TaskConfig:
    """Read `task.toml`. A wrong value raises `InputError`."""
    text = read_text(path)
    try:
        data = tomllib.loads(text)
        config = TaskConfig.model_validate(data)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise InputError.at(path, int(line[1]) if line else None, None, f"is not valid TOML: {error}") from None
    except ValidationError as error:
        faults = [_fault(path, text, each.key, each.message) for each in problems(error, data)]
        raise InputError("\n".join(faults)) from None
    return config


def warn_of_ignored_keys(path: Path, config: TaskConfig) -> None:
    if ignored := list(_ignored_keys(config, ())):
        text = read_text(path)
        lines = [printable(_fault(path, text, ".".join(key), problem)) for key, problem in ignored]
        # With no place in Python, which would only hide the place in the task.
        warnings.warn_explicit("\n".join(lines), InputWarning, "termbench", 0)


def _ignored_keys(table: Table, place: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    known = type(table).model_fields
    for extra in table.model_extra or {}:
        key, _, bare_size = extra.partition(" = ")
        if bare_size:
            yield (*place, key), f'{bare_size} has no unit and is ignored; write "{bare_size}M" or use {key}_mb'
        else:
            yield (*place, key), f"unknown key, which is ignored; {suggestion(key, known)}"
    for key in known:
        value = getattr(table, key)
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, Table):
                yield from _ignored_keys(part, (*place, key))


def _fault(path: Path, text: str, key: str, problem: str) -> str:
    return str(InputError.at(path, _line_of(text, re.sub(r"\[\d+\]", "", key).split(".")), key, problem))


def _line_of(text: str, key: list[str]) -> int | None:
    """Return the line that sets `key`, or else the table or inline value that should."""
    table: list[str] = []
    best, best_depth = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            found = table = _names(header[1])
        elif assignment := _ASSIGNMENT.match(line):
            found = table + _names(assignment[1])
        else:
            continue
        if len(found) > best_depth and found == key[: len(found)]:
            best, best_depth = number, len(found)
    return best


def _names(dotted: str) -> list[str]:
    return [name.strip(" \"'") for name in dotted.split(".")]
