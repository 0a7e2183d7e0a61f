"""Lines for a terminal of 80 columns. Whoever prints them chooses the colours."""

import textwrap
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pytest_termbench.support.text import one_line, printable, visible

WIDTH = 80

Tone = Literal["plain", "bold", "good", "bad", "warn"]


class Line(NamedTuple):
    text: str = ""
    tone: Tone = "plain"


def wrapped(text: str, tone: Tone = "plain", *, first: str = "", rest: str | None = None) -> list[Line]:
    """Wrap a paragraph that starts with `first`. Long words, such as paths, stay whole."""
    rows = textwrap.wrap(
        visible(" ".join(text.split())),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [Line(printable(row), tone) for row in rows]


def paragraphs(texts: Iterable[str], tone: Tone = "plain", *, indent: str = "") -> list[Line]:
    """Wrap each text, with its further lines set in from its first."""
    return [line for text in texts for line in wrapped(text, tone, first=indent, rest=f"{indent}  ")]


def aligned(rows: list[list[str]], *, left: int = 1, width: int = WIDTH) -> list[str]:
    """Lay out indented columns: `left` of text, then figures. The widest text is shortened to fit."""
    rows = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widest = max(range(left), key=widths.__getitem__)
    excess = sum(widths) + 2 * len(widths) - width
    widths[widest] = min(widths[widest], max(widths[widest] - excess, 12))

    def cell(column: int, text: str) -> str:
        return _middle_cut(text, widths[column]).ljust(widths[column]) if column < left else text.rjust(widths[column])

    return [printable("".join("  " + cell(*each) for each in enumerate(row)).rstrip()) for row in rows]


def _middle_cut(text: str, width: int) -> str:
    """Shorten a text in its middle, as names of models often differ only at their ends."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"
