"""Text from models and users, shortened and made harmless for a terminal, a CI log and an XML file."""

import re
from collections.abc import Iterable

_QUOTED_WIDTH = 160
_LEAD = 40

# Left to `re` to compile on first use: that is slow for these two, and most text needs neither.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_GITHUB_COMMANDS = "error|warning|notice|debug|group|endgroup|echo|stop-commands|(?:add|set|save|remove)-[a-z]+"
# Each alternative ends where a space breaks the command: GitHub's two forms, Azure's and TeamCity's.
_CI_COMMAND = rf"(?mi)^[^\S\n]*:(?=:)|:(?=:(?:{_GITHUB_COMMANDS})(?:::| \w+=))|##(?=(?:vso|teamcity)?\[)"


def visible(text: str) -> str:
    """Spell out control characters, but for tabs and line feeds."""
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def printable(text: str) -> str:
    """Return `text` with no escape codes, no CI workflow commands, and only characters that XML allows."""
    text = visible(text)
    return re.sub(_CI_COMMAND, r"\g<0> ", text) if "::" in text or "##" in text else text


def one_line(text: str, width: int = 200) -> str:
    """Return `text` on one line of at most `width` characters."""
    text = visible(" ".join(text.split()))
    return text if len(text) <= width else text[: width - 1] + "…"


def both_ends(text: str, width: int) -> str:
    """Return `text` on one line, without its middle if it is too long. An error's cause is often its last words."""
    text = visible(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width * 2 // 3]}…{text[width * 2 // 3 - width + 1 :]}"


def excerpt(text: str, *, lines: int, characters: int) -> str:
    """Return the head and the tail of a long text, with a note of what is left out."""
    rows = text.split("\n")
    head, tail = text, text
    if len(rows) > lines + 1:
        head, tail = "\n".join(rows[: lines - lines // 2]), "\n".join(rows[-(lines // 2) :])
    elif len(text) <= characters:
        return text
    head, tail = head[: characters // 2], tail[-(characters // 2) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"


def count(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 file" and "2,000 files"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join the first names with commas and count the rest. One that is long or not printable is quoted."""
    names = list(names)
    shown = [name if name.isprintable() and len(name) <= _QUOTED_WIDTH else quoted(name) for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")


def quoted(text: str, start: int = 0) -> str:
    """Return a short piece from `start` on, in quotes, so that white space and control characters show."""
    end = start + _QUOTED_WIDTH
    return ("..." if start else "") + repr(text[start:end]) + ("..." if len(text) > end else "")


def quoted_end(text: str) -> str:
    return quoted(text, max(0, len(text) - _QUOTED_WIDTH))


def first_difference(expected: str, actual: str) -> tuple[int, str, str]:
    """Return the line on which two texts part, and each quoted from just before that point."""
    parted = (index for index, pair in enumerate(zip(expected, actual, strict=False)) if pair[0] != pair[1])
    index = next(parted, min(len(expected), len(actual)))
    start = max(expected.rfind("\n", 0, max(index - 1, 0)) + 1, index - _LEAD)
    return expected.count("\n", 0, index) + 1, quoted(expected, start), quoted(actual, start)


def as_text(data: bytes) -> str:
    """Decode without loss: `as_bytes` gives the same bytes back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
