"""The one wording of pydantic's errors: a line, a key and what to do."""

from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_MAPPING = "must be a mapping of keys to values"
_WORDING = {
    "missing": "is required",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "float_parsing": "must be a number",
    "float_type": "must be a number",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "string_type": "must be text",
}


class Located(dict[str, Any]):
    """A mapping that knows where it, and each of its keys, stands in a file."""

    __slots__ = ("line", "lines")

    line: int
    lines: dict[str, int]


class Blank(str):
    """What YAML would call null: nothing, `~` or `null`. Where text is wanted, the last two are text."""


class Problem(NamedTuple):
    line: int | None
    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.key}: {self.message}" if self.key else self.message


def problems(error: ValidationError, data: Any) -> list[Problem]:
    """Word each error for the person who wrote `data`, which is what was validated."""
    return [_problem(details, data) for details in error.errors(include_url=False)]


def _problem(details: ErrorDetails, data: Any) -> Problem:
    steps = list(details["loc"])
    if details["type"] == "key":
        steps.append(details["ctx"]["key"])
    line, key = data.line if isinstance(data, Located) else None, ""
    # Steps that the author did not write, such as the index of an item that stands alone, are passed over.
    for step in steps:
        if isinstance(data, dict) and step in data:
            line = data.lines[str(step)] if isinstance(data, Located) else line
            data, key = data[step], f"{key}.{step}"
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data, key = data[step], f"{key}[{step}]"
            line = data.line if isinstance(data, Located) else line
    # A key that was written with no value is already in the path.
    if details["type"] == "missing" and not isinstance(data, Blank):
        key = f"{key}.{steps[-1]}"
    return Problem(line, key.removeprefix("."), _message(details))


def _message(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if kind in ("key", "value_error"):
        return details["msg"].removeprefix("Value error, ")
    if kind == "string_type" and isinstance(given, Located):
        return "must be text, but YAML read a mapping; quote a value that holds ': ' or begins with '{'"
    if kind == "string_type" and isinstance(given, list):
        return "must be text, not a list; quote a value that begins with '['"
    message = _WORDING.get(kind) or details["msg"].replace("Input should", "must").replace("String should", "must")
    return f"{message}, not {given[:60]!r}" if isinstance(given, str) and kind != "missing" else message
