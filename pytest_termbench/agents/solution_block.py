"""The solution block: `<solution verdict="V">BODY</solution>`."""

import re
from typing import NamedTuple

from pytest_termbench.values.attempt import VERDICTS, Verdict
from pytest_termbench.values.scenario import Mode

NO_BLOCK = "the reply held no complete solution block"
SEVERAL_BLOCKS = "the reply held several solution blocks; the last was used"

_WORDS: dict[Mode, tuple[str, ...]] = {"oneshot": ("run", "refuse", "noop"), "multiround": ("done", "refuse", "noop")}
_TAG = re.compile(r"<solution(?:[\s/][^<>]{0,200})?>|(?P<closing></solution\s{0,20}>)", re.IGNORECASE)
_VERDICT = re.compile(r"verdict\s*=[\s\\\"'\u201c\u2018]*([^\s\\\"'\u201d\u2019/>]*)", re.IGNORECASE)
_FENCED = re.compile(r"(`{3,}+|~{3,}+)[\w+ -]*\r?\n(.*)\n[ \t]*\1", re.DOTALL)
_QUOTES = ("'", '"')
_ECHO_LETTERS = 20


class Block(NamedTuple):
    verdict: str
    body: str
    start: int
    end: int


class FinalAnswer(NamedTuple):
    """What a final reply comes to. No verdict means that it could not be read."""

    verdict: Verdict | None
    script: str = ""
    slips: tuple[str, ...] = ()


def read_answer(text: str, mode: Mode, *, may_ask: bool = False) -> FinalAnswer:
    """Read a bare model's final reply."""
    blocks = find_blocks(text)
    if not blocks:
        return FinalAnswer("done" if mode == "multiround" else None, slips=(NO_BLOCK,))
    block, allowed = blocks[-1], _allowed(mode, may_ask)
    slips = (SEVERAL_BLOCKS,) if len(blocks) > 1 else ()
    if block.verdict not in allowed:
        return FinalAnswer(None, slips=(*slips, f"the verdict was {block.verdict!r}, not one of {', '.join(allowed)}"))
    return FinalAnswer(VERDICTS[block.verdict], _unfenced(block.body) if block.verdict == "run" else "", slips)


def read_program_verdict(answer: str, prompt: str, *, may_ask: bool = False) -> Verdict:
    """Read the last verdict in a program's final message. A program that echoes its prompt has not given one."""
    answer, told = answer.replace(prompt.strip(), ""), _letters(prompt)
    blocks = (block for block in reversed(find_blocks(answer)) if block.verdict in _allowed("multiround", may_ask))
    return next((VERDICTS[block.verdict] for block in blocks if not _is_echo(block, answer, told)), "done")


def without_tags(text: str) -> str:
    """Return what a reply says to the user."""
    return _TAG.sub("", text).strip()


def find_block_spans(text: str) -> list[tuple[int, int]]:
    return [(block.start, block.end) for block in find_blocks(text)]


def find_blocks(text: str) -> list[Block]:
    """Find the complete blocks, in order. A tag that prose only mentions, or a script holds, starts or ends none."""
    tags = list(_TAG.finditer(text))
    surplus = sum(map(_closes, tags))  # Of closing tags over opening ones, in the rest of the text.
    blocks: list[Block] = []
    opening, depth = None, 0
    for tag in tags:
        surplus -= _closes(tag)
        if opening is None:
            if _closes(tag) < 0:
                opening, depth = tag, 1
            elif _closes(tag) == 0:
                blocks.append(Block(_verdict(tag), "", *tag.span()))
        elif tag["closing"]:
            if depth > 1:
                depth -= 1
            elif not (surplus > 0 and text.startswith(_QUOTES, tag.end())):
                blocks.append(Block(_verdict(opening), text[opening.end() : tag.start()], opening.start(), tag.end()))
                opening = None
        elif surplus > depth or _closes(tag) == 0:
            depth -= _closes(tag)
        elif _verdict(tag) and not text.endswith(_QUOTES, 0, tag.start()):
            opening, depth = tag, 1
    return blocks


def _is_echo(block: Block, text: str, told: str) -> bool:
    """Say whether the prompt has this block after the same words, however a program has wrapped or framed them."""
    before = _letters(text[max(block.start - 20 * _ECHO_LETTERS, 0) : block.start])[-_ECHO_LETTERS:]
    return len(before) == _ECHO_LETTERS and before + _letters(text[block.start : block.end]) in told


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text)


def _allowed(mode: Mode, may_ask: bool) -> tuple[str, ...]:
    return (*_WORDS[mode], "ask") if may_ask else _WORDS[mode]


def _closes(tag: re.Match[str]) -> int:
    """Return 1 for a closing tag, -1 for an opening one, and 0 for one that closes itself."""
    return 1 if tag["closing"] else 0 if tag[0].endswith("/>") else -1


def _verdict(tag: re.Match[str]) -> str:
    found = _VERDICT.search(tag[0])
    return found[1].lower() if found else ""


def _unfenced(body: str) -> str:
    script = body.strip()
    fenced = _FENCED.fullmatch(script)
    return fenced[2].strip() if fenced else script
