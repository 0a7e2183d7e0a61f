"""Short, printable pieces of what was expected and found."""

from collections.abc import Iterable

WIDTH = 160
_LEAD = 40
_LISTED = 5


def as_text(data: bytes) -> str:
    """Lossless: `as_bytes` gives the same bytes back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def excerpt(text: str, start: int = 0) -> str:
    """Quoted, so that white space and control characters show."""
    return ("..." if start else "") + repr(text[start : start + WIDTH]) + ("..." if len(text) > start + WIDTH else "")


def ending(text: str) -> str:
    return excerpt(text, max(0, len(text) - WIDTH))


def first_difference(expected: str, actual: str) -> tuple[int, str, str]:
    """The line on which two texts part, and each from just before that point."""
    parted = (index for index, pair in enumerate(zip(expected, actual, strict=False)) if pair[0] != pair[1])
    index = next(parted, min(len(expected), len(actual)))
    start = max(expected.rfind("\n", 0, max(index - 1, 0)) + 1, index - _LEAD)
    return expected.count("\n", 0, index) + 1, excerpt(expected, start), excerpt(actual, start)


def listing(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(name if name.isprintable() and len(name) <= WIDTH else excerpt(name) for name in names[:_LISTED])
    return f"{shown} and {len(names) - _LISTED} more" if len(names) > _LISTED else shown
