"""The commands in an agent's scripts, whatever their layout and wrapping."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from pytest_termbench.scoring.commands.programs import SHELLS, Command, inline_script, reads_script, wrapped
from pytest_termbench.scoring.commands.syntax import Simple, simple_commands, unescape

MAX_DEPTH = 16
"""Scripts within scripts, or wrappers around wrappers."""

_CAT = re.compile(r"""[$<]\(\s*(?:cat\s+|<\s*)["']?([^\s"'()]+)["']?\s*\)""")
_OTHER_LANGUAGE = re.compile(r"#!(?!.*\b(?:ba|da|z|k|a)?sh\b)")


def parse_commands(scripts: Iterable[str]) -> list[Command]:
    """Every command that the scripts would run if all their branches were taken."""
    return list(_parse(tuple(scripts)))


# Each budget and each check on the trace asks about the same attempt.
@lru_cache(maxsize=1)
def _parse(scripts: tuple[str, ...]) -> tuple[Command, ...]:
    session = _Session()
    return tuple(command for script in scripts for command in session.script(script, 0))


def count_commands(scripts: Iterable[str]) -> int:
    return sum(command.counted for command in parse_commands(scripts))


class _Session:
    def __init__(self) -> None:
        self._written: dict[str, str] = {}
        """By name, the text that the agent visibly wrote to a file, which it may run later."""

    def script(self, text: str, depth: int) -> Iterator[Command]:
        for simple in simple_commands(text):
            self._remember(simple)
            yield from self._command(Command.of(simple.words), simple, depth)

    def _command(self, command: Command, simple: Simple, depth: int) -> Iterator[Command]:
        if depth >= MAX_DEPTH:
            yield command
            return
        text, files = inline_script(command), list[str]()
        if text is None and reads_script(command):
            text, files = _input(simple)
        # A shell that is handed its commands adds none of its own.
        yield replace(command, counted=False) if text and command.program in (*SHELLS, "eval") else command
        if text:
            yield from self.script(simple.as_received(text), depth + 1)
            files = _CAT.findall(text) if _CAT.fullmatch(text.strip()) else files
        started: list[Sequence[str]] = [*wrapped(command), *([name] for name in files)]
        for name, *args in started:
            inner = Command.of([_CAT.sub(r"\1", name), *args], counted=False)
            yield from self._command(inner, simple if not files else Simple([]), depth + 1)
        # Taken out, so that a script which runs itself is read once.
        if script := self._written.pop(command.program, None):
            yield from (replace(found, counted=False) for found in self.script(script, depth + 1))

    def _remember(self, simple: Simple) -> None:
        command = Command.of(simple.words)
        if command.program == "tee":
            names, text = list(command.args), _input(simple)[0]
        elif simple.stdout_file:
            names, text = [simple.stdout_file], _output(simple)[0]
        else:
            return
        for name in (path.rpartition("/")[2] for path in names):
            if text and not name.endswith(".py") and not _OTHER_LANGUAGE.match(text):
                self._written[name] = f"{self._written.get(name, '')}\n{text}"


def _input(simple: Simple, depth: int = 0) -> tuple[str | None, list[str]]:
    """What a command reads, where that is plain to see: a text, or files."""
    if simple.stdin_text is not None:
        return simple.as_received(simple.stdin_text), []
    if simple.stdin_file is not None:
        return None, [simple.stdin_file]
    return _output(simple.upstream, depth + 1) if simple.upstream and depth < MAX_DEPTH else (None, [])


def _output(simple: Simple, depth: int = 0) -> tuple[str | None, list[str]]:
    if not simple.words:
        return None, []
    command = Command.of(simple.words)
    operands = [simple.as_received(word) for word in command.args if not re.fullmatch(r"-\w*", word)]
    if command.program == "echo":
        return unescape(" ".join(operands)), []
    if command.program == "printf":
        return unescape("\n".join(operands).replace("%s", "")), []
    if command.program == "cat" and operands:
        return None, operands
    return _input(simple, depth) if command.program in ("cat", "tee") else (None, [])
