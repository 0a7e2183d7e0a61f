"""YAML as mappings, lists and text, with lines kept. The schema gives scalars their types."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, NodeEvent, ScalarEvent, SequenceEndEvent

from pytest_termbench.support.text_files import naming_pasted_text, read_text
from pytest_termbench.support.validation import Blank, Located, problems
from pytest_termbench.values.errors import InputError

MAX_DEPTH = 40
MAX_VALUES = 50_000
MAX_TEXT = 8 * 1024 * 1024
_MAX_PROBLEMS = 8

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HARMLESS_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq"))}
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_PADDED_BLOCK = re.compile(r"(?::|^ *-) +[|>][+\d-]{0,2}[ \t]+$", re.MULTILINE)
_DOTTED_NAME = re.compile(r"\{\{\s*(\w{6,10})\.([^\s{}]+)\s*\}\}")
_QUOTE = "put the value in quotes, or in a block that begins with |"

S = TypeVar("S", bound=BaseModel)


def load_model(model: type[S], path: Path) -> tuple[S, Located]:
    """Return the file as a model, and as the mapping that knows its keys' lines."""
    with naming_pasted_text(path):
        return _validated(model, path)


def _validated(model: type[S], path: Path) -> tuple[S, Located]:
    data = load_yaml(path)
    for key in [key for key in data if key.startswith("x-")]:
        del data[key]
    try:
        return model.model_validate(data), data
    except ValidationError as error:
        found = problems(error, data)
        lines = [str(InputError.at(path, each.line, each.key, each.message)) for each in found[:_MAX_PROBLEMS]]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def load_yaml(path: Path) -> Located:
    """Read a YAML file that holds one mapping. An empty file is an empty one."""
    text = read_text(path)
    # Spaces after a block's `|` show that the lines were padded, so those inside blocks were not meant either.
    if (" \n" in text or "\t\n" in text) and _PADDED_BLOCK.search(text):
        text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    _refuse_mistyped_placeholder(path, text)
    try:
        return _Builder(path, _LOADER(text).get_event).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        problem = f'has the control character U+{error.character:04X}; write it as an escape in "double quotes"'
        raise InputError.at(path, line, None, problem) from None


def _refuse_mistyped_placeholder(path: Path, text: str) -> None:
    """Refuse a near miss of `expected`. It would stay in the text, and a check that looks for it could never miss."""
    for found in _DOTTED_NAME.finditer(text):
        if found[1] != "expected" and difflib.get_close_matches(found[1].lower(), ["expected"], cutoff=0.85):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError.at(
                path, line, None, f"{found[0]} is no placeholder; did you mean {{{{ expected.{found[2]} }}}}?"
            )


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> InputError:
    lines = text.split("\n")
    marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    unclosed = any(word in (error.context or "") for word in ("quoted scalar", "simple key"))
    index = marks[-1] if unclosed else marks[0]
    key = re.match(r"[\s-]*([\w.-]+):(?:\s|$)", lines[index])
    if re.match(r"[ -]*\t", lines[index]):
        problem = "a tab is not allowed in YAML's indentation; use spaces"
    elif "unknown escape" in (error.problem or ""):
        problem = f"not valid YAML: {error.problem}; use 'single quotes', in which a backslash is literal"
    else:
        begun = f" that begins on line {marks[-1] + 1}" if marks[-1] != index else ""
        cause = f"{error.problem} {error.context}{begun}" if error.context else error.problem
        problem = f"not valid YAML: {cause}; check the indentation, or {_QUOTE}"
    return InputError.at(path, index + 1, key[1] if key else None, problem)


class _Builder:
    """Works from the parser's events, so that a limit is met before anything large is made."""

    def __init__(self, path: Path, next_event: Callable[[], Any]) -> None:
        self._path = path
        self._next_event = next_event
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        """A value, with its count of values, its length of text and its height."""
        self._values = self._text = self._deepest = 0

    def document(self) -> Located:
        found = None
        while event := self._next_event():
            if isinstance(event, NodeEvent):
                value = self._node(event, None, 1)
                if isinstance(value, Blank):
                    continue
                if found is not None:
                    raise self._error(event, None, "a second document begins here; keep one in each file")
                if not isinstance(value, Located):
                    raise self._error(event, None, "the file must be a mapping of keys to values")
                found = value
        return _located(1) if found is None else found

    def _node(self, event: Any, key: str | None, depth: int) -> Any:
        """Return the value that begins with `event`. Collection spends most time here, so it makes few calls."""
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, key, depth)
        if event.tag not in _HARMLESS_TAGS:
            raise self._error(event, key, f"YAML reads {event.tag!r} as a tag, and tags are not supported; {_QUOTE}")
        if event.anchor is not None:
            return self._anchored(event, key, depth)
        text = event.value if kind is ScalarEvent else ""
        self._values += 1
        self._text += len(text)
        if depth > self._deepest or self._values > MAX_VALUES or self._text > MAX_TEXT:
            self._check_limits(event, key, depth)
        if kind is ScalarEvent:
            return Blank(text) if text in _NULLS and event.implicit[0] else text
        return self._mapping(event, key, depth + 1) if kind is MappingStartEvent else self._sequence(key, depth + 1)

    def _anchored(self, event: Any, key: str | None, depth: int) -> Any:
        """Read a value, and note its size for the aliases that repeat it."""
        values, text, deepest = self._values, self._text, self._deepest
        anchor, event.anchor, self._deepest = event.anchor, None, 0
        value = self._node(event, key, depth)
        self._anchors[anchor] = value, self._values - values, self._text - text, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, key: str | None, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, key, f"*{event.anchor} names no earlier anchor; if it is a glob, {_QUOTE}")
        value, values, text, height = self._anchors[event.anchor]
        self._values += values
        self._text += text
        self._check_limits(event, key, depth + height)
        return value

    def _check_limits(self, event: Any, key: str | None, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if self._deepest > MAX_DEPTH:
            raise self._error(event, key, f"is nested more deeply than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES or self._text > MAX_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_TEXT >> 20} MiB of text"
            raise self._error(event, key, f"with its aliases expanded, the file is over the limit of {limit}")

    def _sequence(self, key: str | None, depth: int) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not SequenceEndEvent:
            items.append(self._node(event, key, depth))
        return items

    def _mapping(self, start: Any, outer: str | None, depth: int) -> Located:
        mapping = _located(start.start_mark.line + 1)
        merged: list[Any] = []
        while type(event := self._next_event()) is not MappingEndEvent:
            key = self._node(event, outer, depth)
            if type(key) is not str:
                if not isinstance(key, Blank):
                    raise self._error(event, outer, f"YAML reads a value that begins with '{{' as a mapping; {_QUOTE}")
                key = str(key)
            value = self._node(self._next_event(), key, depth)
            if key == "<<" and getattr(event, "implicit", (False,))[0]:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, Located) for source in merged):
                    raise self._error(event, key, "merges only mappings, as in `<<: *name`")
            elif key in mapping:
                raise self._error(event, key, f"is repeated; keep this one or the one on line {mapping.lines[key]}")
            else:
                mapping[key], mapping.lines[key] = value, event.start_mark.line + 1
        for source in merged:
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]
        return mapping

    def _error(self, event: Any, key: str | None, problem: str) -> InputError:
        return InputError.at(self._path, event.start_mark.line + 1, key, problem)


def _located(line: int) -> Located:
    mapping = Located()
    mapping.line, mapping.lines = line, {}
    return mapping
