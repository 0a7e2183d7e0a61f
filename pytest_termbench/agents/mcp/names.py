"""Names and schemas that every API and program takes, for whatever a server calls itself and its tools."""

import hashlib
import re
from collections.abc import Container, Mapping
from typing import Any

from pytest_termbench.providers.json_data import Json, objects_at

PREFIX = "mcp__"
_LONGEST_NAME = 64
_CHOICES = ("allOf", "anyOf", "oneOf")


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    """Return `mcp__SERVER__TOOL`, made plain. One that is too long or taken ends in a hash."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", f"{PREFIX}{server}__{tool}")
    if len(name) <= _LONGEST_NAME and name not in taken:
        return name
    short = re.sub(r"[^A-Za-z0-9_]", "_", f"{PREFIX}{server[:16]}__{tool}")
    return f"{short[: _LONGEST_NAME - 9]}_{_hash(server, tool)}"


def server_name(server: str) -> str:
    """Return a name that programs take as it is, and that leaves room for the tool's."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,23}", server):
        return server
    return "-".join([*re.findall("[A-Za-z0-9]+", server[:15]), _hash(server)])


def tool_schema(schema: Mapping[str, Any]) -> Json:
    """Return an object's schema with no choice at its top, as OpenAI and Anthropic demand."""
    plain = {key: value for key, value in schema.items() if key not in (*_CHOICES, "not", "enum", "$schema")}
    parts = [*(part for key in _CHOICES for part in objects_at(dict(schema), key)), plain]
    properties = {
        name: value for part in parts for each in objects_at(part, "properties") for name, value in each.items()
    }
    whole: Json = _with_items(plain | {"type": "object", "properties": properties})
    return whole


def _with_items(schema: Any) -> Any:
    """Give every array its `items`, without which OpenAI refuses the request."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kinds = schema.get("type")
    is_array = kinds == "array" or (isinstance(kinds, list) and "array" in kinds)
    return ({"items": {}} if is_array else {}) | {key: _with_items(value) for key, value in schema.items()}


def _hash(*names: str) -> str:
    return hashlib.sha256(repr(names).encode()).hexdigest()[:8]
