"""The base of every model that authors write, and the field types that they share.

YAML scalars arrive as text, so each field decides what `0644` or `no` means.
"""

import posixpath
import re
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue, SkipJsonSchema
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from pytest_termbench.support.lookup import suggestion
from pytest_termbench.support.validation import Blank, Located

WORKDIR = "/workspace"
PLACEHOLDER = re.compile(r"\{\{\s*expected\.([^\s{}]+)\s*\}\}")
_NEEDS_QUOTES = " (if this is part of a text, quote the text: YAML splits it at ': ', and between braces at a comma)"
_LINE = "@line"

T = TypeVar("T")


class PatternText(str):
    """A regular expression."""


class PathText(str):
    """A normalised path or glob, relative to a root that it stays within."""


def key_error(key: str, problem: str) -> PydanticCustomError:
    """Return an error about one key of the mapping that is being validated."""
    return PydanticCustomError("key", "{problem}", {"key": key, "problem": problem})


class Schema(BaseModel):
    """Frozen, and strict about keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    blank_is_absent: ClassVar[bool] = True
    """False where a key that silently vanished would weaken a check."""

    line: SkipJsonSchema[int | None] = Field(default=None, validation_alias=_LINE, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        known = keys_of(cls)
        fields = {_LINE: data.line} if isinstance(data, Located) else {}
        for key, value in data.items():
            if key not in known:
                raise key_error(key, cls.unknown_key(key, known) + (_NEEDS_QUOTES if " " in str(key) else ""))
            if isinstance(value, Blank):
                if cls.blank_is_absent:
                    continue
                if not value:
                    raise key_error(key, 'has no value; write "" for empty text or [] for an empty list')
            fields[key] = value
        return fields

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        """Turn a shorter way to write this model into its mapping."""
        return data

    @classmethod
    def unknown_key(cls, key: str, known: Iterable[str]) -> str:
        return f"unknown key; {suggestion(str(key), known)}"


@cache
def keys_of(model: type[Schema]) -> frozenset[str]:
    """Return the keys that an author may write."""
    return frozenset(model.model_fields) - {"line"}


class OrItem:
    """Tells editors that a list's single item may stand alone."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


class OrShorthand:
    """Tells editors of a further form, one that a validator expands."""

    def __init__(self, *forms: JsonSchemaValue) -> None:
        self.forms = forms

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [handler(core), *self.forms]}


class OnFirstUse:
    """Annotates a field, so that its model's validator is built when a value comes, and not with the outer model's.

    Keys that few scenarios use then do not slow the collection of the rest.
    """

    def __init__(self, model: type[BaseModel]) -> None:
        self.model = model

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.model.model_validate)

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        self.model.model_rebuild()
        return handler(self.model.__pydantic_core_schema__)


def _listed(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else (value,)


def _not_empty(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if not items:
        raise ValueError("needs at least one item")
    return items


def _mode(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"(0o?)?[0-7]{1,4}", value):
        return int(value, 8)
    if type(value) is int and 0 <= value <= 0o7777:
        if 0o777 < value <= 777:
            raise ValueError(f"{value} is a decimal number; write 0o{value}")
        return value
    raise ValueError(f"{value!r} is not an octal mode such as 644 or 0755")


def _pattern(text: str) -> str:
    try:
        re.compile(PLACEHOLDER.sub("x", text), re.MULTILINE)  # As most checks will, which then find it in re's cache.
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from error
    return PatternText(text)


def _script(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    # A space after a backslash or after a here-document's last word cannot be seen, and breaks a script.
    if " \n" in text or "\t\n" in text:
        return "\n".join(line.rstrip(" \t") for line in text.split("\n"))
    return text.rstrip(" \t")


def relative_path(text: str) -> str:
    """Normalize a path, so that `/workspace/a/`, `./a` and `a` are one. Refuse one that leads out."""
    path = posixpath.normpath(text)
    if path == WORKDIR or path.startswith(WORKDIR + "/"):
        path = posixpath.relpath(path, WORKDIR)
    if not text or "\0" in path or path.startswith("/") or path.partition("/")[0] == "..":
        raise ValueError(f"{text!r} must be a relative path that stays inside its folder")
    return PathText(path)


Many = Annotated[tuple[T, ...], BeforeValidator(_listed), OrItem()]
Some = Annotated[tuple[T, ...], BeforeValidator(_listed), AfterValidator(_not_empty), OrItem()]
FileMode = Annotated[int, BeforeValidator(_mode), WithJsonSchema({"type": "string", "pattern": "^(0o?)?[0-7]{1,4}$"})]
Regex = Annotated[str, AfterValidator(_pattern)]
RelativePath = Annotated[str, AfterValidator(relative_path)]
Script = Annotated[str, AfterValidator(_script)]
Level = Annotated[int, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
