"""The base of every value that is stored or crosses between processes."""

from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

FORMAT = 1
"""The version of a run folder's files."""


class Value(BaseModel):
    """Frozen and always writable as JSON. Unknown keys are ignored, so that a later release may add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _encodable(cls, value: Any) -> Any:
        return encodable(value)


def encodable(value: Any) -> Any:
    """Spell out lone surrogates, which models and odd file names bring and UTF-8 cannot carry."""
    if isinstance(value, str):
        return str(value) if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encodable(item) for item in value]
    return value
