"""JSON as servers and models really write it, and values that arrive in pieces."""

import json
import math
from typing import Any

Json = dict[str, Any]

_DEEPEST = 50


def parse_json(text: bytes | str) -> Any:
    """Return None where it is not JSON. A cut-off character or a raw line break inside a string is accepted."""
    decoded = text.decode("utf-8-sig", "replace") if isinstance(text, bytes) else text
    try:
        data = json.loads(decoded, strict=False, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        return None
    return None if _deeper_than(_DEEPEST, data) else data


def dig(data: Any, *path: str | int) -> Any:
    """Return what lies at `path`, or None where the data has another shape."""
    for step in path:
        if isinstance(step, int):
            data = data[step] if isinstance(data, list) and step < len(data) else None
        else:
            data = data.get(step) if isinstance(data, dict) else None
    return data


def text_at(data: Any, *path: str | int) -> str:
    found = dig(data, *path)
    return found if isinstance(found, str) else ""


def objects_at(data: Any, *path: str | int) -> list[Json]:
    """Return the objects of the list at `path`. One that stands alone counts as a list."""
    found = dig(data, *path)
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, dict)]


def object_at(data: Any, *path: str | int) -> Json:
    """Return the first object at `path`, or else an empty one."""
    return next(iter(objects_at(data, *path)), {})


def words_in(part: Any) -> str:
    """Return the text of a content part, or of a list of them."""
    if isinstance(part, list):
        return "".join(map(words_in, part))
    if isinstance(part, dict):
        return words_in(part.get("text") or part.get("thinking") or part.get("summary") or part.get("content"))
    return part if isinstance(part, str) else ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class Pieces(list[str]):
    """A text that is still arriving. Adding to a string each time would take quadratic time."""


def extend_text(holder: Json, name: str, piece: str) -> None:
    before = holder.get(name)
    if not isinstance(before, Pieces):
        holder[name] = Pieces([before] if isinstance(before, str) else [])
    holder[name].append(piece)


def join_pieces(data: Any) -> Any:
    if isinstance(data, Pieces):
        return "".join(data)
    if isinstance(data, dict):
        return {name: join_pieces(value) for name, value in data.items()}
    return [join_pieces(item) for item in data] if isinstance(data, list) else data


def _finite(number: str) -> float | None:
    """Drop an infinity, which JSON has no way to send back."""
    return float(number) if math.isfinite(float(number)) else None


def _deeper_than(levels: int, data: Any) -> bool:
    """Find nesting, as a model stuck in a loop writes it, that would overflow the stack of whatever came next."""
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return levels < 0 or any(_deeper_than(levels - 1, child) for child in children)
