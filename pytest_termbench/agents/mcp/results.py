"""A tool's result as text."""

import json
from dataclasses import dataclass

from pytest_termbench.providers.json_data import Json, dig, objects_at, text_at

MOST_CHARACTERS = 32 * 1024


@dataclass(frozen=True)
class ToolOutput:
    text: str
    failed: bool = False
    lacks_media: bool = False
    """It held an image, a sound or another binary file, which is only named in the text."""


def read_result(result: Json) -> ToolOutput:
    """Join a result's parts. Its structured content is shown only if no text is, as the text should repeat it."""
    parts = objects_at(result, "content")
    texts = [_as_text(part) for part in parts]
    if "structuredContent" in result and not any(text_at(part, "text") for part in parts):
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    return ToolOutput("\n".join(filter(None, texts)), bool(result.get("isError")), any(map(_binary_data, parts)))


def _as_text(part: Json) -> str:
    if data := _binary_data(part):
        kind = text_at(part, "mimeType") or text_at(part, "resource", "mimeType") or "binary data"
        return f"[{kind} of {len(data.rstrip('=')) * 3 // 4} bytes, which cannot be shown]"
    if part.get("type") == "resource_link":
        return " ".join(filter(None, (text_at(part, name) for name in ("uri", "name", "description"))))
    return text_at(part, "text") or text_at(part, "resource", "text")


def _binary_data(part: Json) -> str:
    return str(part.get("data") or dig(part, "resource", "blob") or "")
