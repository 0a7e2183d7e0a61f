"""The base of every value that is stored or crosses between processes."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainSerializer, ValidationInfo, model_validator

FORMAT = 1
"""The version of a run folder's files."""

_SCALARS = frozenset({type(None), bool, int, float})
_ALREADY_ENCODABLE = object()
"""A validation context that spares each nested value from going through its data again."""


class Value(BaseModel):
    """Frozen and always writable as JSON. Unknown keys are ignored, so that a later release may add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _encodable(cls, data: Any, info: ValidationInfo) -> Any:
        return data if info.context is _ALREADY_ENCODABLE else encodable(data)


V = TypeVar("V", bound=Value)


def validated(kind: type[V], data: Any) -> V:
    """Make a value from nested plain data, going through that data only once."""
    return kind.model_validate(encodable(data), context=_ALREADY_ENCODABLE)


def encodable(value: Any) -> Any:
    """Spell out lone surrogates, which models and odd file names bring and UTF-8 cannot carry."""
    kind = type(value)
    if (kind is str and value.isascii()) or kind in _SCALARS:  # Most values, so they come before the slower tests.
        return value
    if isinstance(value, str):
        return str(value) if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [encodable(item) for item in value]
    return value


def _with_surrogates(path: str) -> str:
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), path)


HostPath = Annotated[str, AfterValidator(_with_surrogates), PlainSerializer(encodable, return_type=str)]
"""A path that still names its file, whatever the locale made of the name's bytes. Only its stored form is spelt out."""
