"""Telling a model's reasoning from its answer. Reasoning is kept for the trace, and never run or graded."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from pytest_termbench.providers.api import Spans

_TAG = re.compile(r"<(/?)(?:think|thinking|seed:think)>|\[(/?)THINK\]")


def split_tags(content: str, verbatim: Spans = ()) -> tuple[str, str]:
    """Split into the answer and what is in `<think>` tags.

    A template may have supplied the opening tag, and a cut may have lost the closing one.
    """
    answer: list[str] = []
    thoughts: list[str] = []
    position, thinking = 0, False
    for tag in outside(verbatim, _TAG.finditer(content)):
        if tag[1] or tag[2]:
            if not thinking:
                thoughts += answer
                answer = []
            thoughts.append(content[position : tag.start()])
            position, thinking = tag.end(), False
        elif not thinking and not content.endswith("`", position, tag.start()):
            answer.append(content[position : tag.start()])
            position, thinking = tag.end(), True
    (thoughts if thinking else answer).append(content[position:])
    return "".join(answer).strip(), "\n".join(thoughts).strip()


def outside(spans: Spans, matches: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
    """Yield the matches that begin in none of the spans, which are in order."""
    edges = [edge for span in spans for edge in span]
    return (match for match in matches if bisect_right(edges, match.start()) % 2 == 0)


def join_thoughts(thoughts: Iterable[str]) -> str:
    return "\n".join(filter(None, map(str.strip, thoughts)))
