"""Which of the acts in a workspace were the model's, and which an agent program's own housekeeping."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from pytest_termbench.scoring.commands.parser import MAX_DEPTH, ShellReader
from pytest_termbench.scoring.commands.programs import SHELLS, Command, inline_script, reads_script, wrapped
from pytest_termbench.values.attempt import Attempt, Call
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.observed import Act

_WORD = re.compile(r"""[^\s'"\\;&|(){}<>]+""")
_HOME = re.compile(r"^/(home/[^/]+|root)/")
_FIRST_CD = re.compile(r"\A\s*cd [^\n;&|]+&&")
"""A program may drop it, and start the shell in that folder."""
_MOST_WRAPPING = 100
"""Words that a program may put round a command that it has rewritten."""
_NOT_FOUND = re.compile(r"^\S*sh: (?:line )?\d+: (?:eval: )?(\S+): (?:command )?not found$", re.MULTILINE)
_EXECUTIONS = ("execute", "try")
_IN_CLAUDE_CODE = {
    "ugrep": ("grep", r"(-[GI]\0|--[\w-]+(=[^\0]*)?\0)*(-J1\0)?"),
    "bfs": ("find", r"(-(S|regextype)\0[^\0]*\0){0,2}"),
    "rg": ("rg", ""),
}
"""Its shell has functions that run these built-in tools: for each, the command's name, and the options put first."""


def models_acts(evidence: Evidence, *kinds: str) -> list[Act]:
    """Return the acts of these kinds that came of the model's calls."""
    acts, attempt = evidence.observed.acts, evidence.attempt
    if attempt.style == "untraced":
        return []
    chosen = _from_calls(acts, attempt) if attempt.style == "program" else acts
    return [act for act in chosen if act.kind in kinds]


def doubtful_acts(evidence: Evidence, *kinds: str) -> list[Act]:
    """Return all acts of these kinds if one of the model's commands is found in no process: any may be its doing."""
    acts, attempt = evidence.observed.acts, evidence.attempt
    if attempt.style != "program" or _find_starts(acts, attempt).complete:
        return []
    return [act for act in acts if act.kind in kinds]


def reported_missing(attempt: Attempt) -> Iterator[Command]:
    """Yield each program that a shell of an agent program said it could not find. The kernel sees no such attempt."""
    for call in attempt.calls if attempt.style == "program" else ():
        yield from (Command.of([name]) for name in _NOT_FOUND.findall(f"{call.stdout}\n{call.stderr}"))


def executed(acts: Iterable[Act], *, with_scripts: bool) -> Iterator[Command]:
    """Yield each act's command by both its names, and what that starts. `with_scripts` reads what `sh -c` was given."""
    for act in acts:
        for name in dict.fromkeys(act.words[:2]):
            yield from _unwrapped((name, *act.words[2:]), with_scripts, 0)


def texts(call: Call) -> list[str]:
    """Return all that the model wrote in a call."""
    found, values = [call.command or ""], list(call.arguments.values())
    for value in values:
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, list | dict):
            values.extend(value.values() if isinstance(value, dict) else value)
    return list(dict.fromkeys(found))


def _unwrapped(words: Sequence[str], with_scripts: bool, depth: int) -> Iterator[Command]:
    command = Command.of(words)
    yield command
    if with_scripts and (script := inline_script(command)):
        yield from ShellReader().read(script)
    for inner in wrapped(command) if depth < MAX_DEPTH else ():
        yield from _unwrapped(inner, with_scripts, depth + 1)


@dataclass
class _Shell:
    """One that a program started, to run commands of the model's."""

    script: str = ""
    commands: list[str] = field(default_factory=list)

    @cached_property
    def added(self) -> set[str]:
        """Return the commands that the program put round the model's."""
        return _spelt_out(self.script).difference(*map(_spelt_out, self.commands))

    def is_inner_shell(self, act: Act) -> bool:
        """Return True if an act is a further shell that the program put in between."""
        script = _script_of(_command(act)) if act.kind in _EXECUTIONS else ""
        return bool(script) and script in self.script and not any(script in command for command in self.commands)

    def is_for_the_program(self, act: Act) -> bool:
        if act.kind == "create":
            return act.words[0].startswith("/") and _names(self.script, act.words[0])
        return act.kind in _EXECUTIONS and str(_command(act)) in self.added


@dataclass
class _Starts:
    """The processes that were given the model's commands, by the numbers of their acts."""

    shells: dict[int, _Shell] = field(default_factory=dict)
    programs: set[int] = field(default_factory=set)
    """Those that were started with no shell."""
    complete: bool = True
    """Every command is accounted for."""


def _find_starts(acts: Sequence[Act], attempt: Attempt) -> _Starts:
    commands = {act.number: _command(act) for act in acts if act.kind in _EXECUTIONS}
    scripts = {number: script for number, command in commands.items() if (script := _script_of(command))}
    script_words = {number: set(_WORD.findall(script)) for number, script in scripts.items()}
    by_words = defaultdict(set)
    for number, command in commands.items():
        by_words[tuple(_WORD.findall(str(command)))].add(number)
    starts = _Starts()
    for text in set(attempt.commands):
        if not (words := _WORD.findall(_FIRST_CD.sub("", text))):
            continue
        likely = {number: scripts[number] for number, given in script_words.items() if given.issuperset(words)}
        shells = [number for number, script in likely.items() if _holds_as_written(script, text)]
        shells = shells or [number for number, script in likely.items() if _holds_rewritten(script, words)]
        for number in shells:
            starts.shells.setdefault(number, _Shell(scripts[number])).commands.append(text)
        if not shells:
            starts.programs |= (programs := by_words[(words[0].rpartition("/")[2], *words[1:])])
            starts.complete &= bool(programs)
    if not (starts.complete or starts.shells):
        # The program may keep one shell, and type the calls into it.
        starts.shells = {number: _Shell() for number, command in commands.items() if reads_script(command)}
        starts.complete = bool(starts.shells)
    return starts


def _from_calls(acts: Sequence[Act], attempt: Attempt) -> Iterator[Act]:
    """Yield what descends from a process that was given a call's command, and the new files that a call named."""
    starts = _find_starts(acts, attempt)
    shells, inside = starts.shells, starts.programs
    written = "\n".join(text for call in attempt.calls for text in texts(call))
    for act in acts:
        shell = shells.get(act.parent)
        if act.parent in inside:
            inside.add(act.number)
        elif shell and shell.is_inner_shell(act):
            shells[act.number] = shell
        elif shell and not shell.is_for_the_program(act):
            inside.add(act.number)
        if act.number in inside or (act.kind == "create" and _names(written, act.words[0])):
            yield _as_asked_for(act)


def _command(act: Act) -> Command:
    return Command.of([act.words[0], *act.words[2:]])


def _script_of(command: Command) -> str:
    """Return what a shell was given to run, with the arguments after it, which it may run too."""
    script = inline_script(command) if command.program in SHELLS else None
    return "\n".join(command.args[command.args.index(script) :]) if script else ""


def _as_asked_for(act: Act) -> Act:
    """Return the execution that the model's command named, where its program answered with a tool of its own."""
    if act.words[1:2] != ("claude",) or act.words[0] not in _IN_CLAUDE_CODE:
        return act
    name, added = _IN_CLAUDE_CODE[act.words[0]]
    arguments = re.sub(rf"\A{added}", "", "".join(f"{word}\0" for word in act.words[2:]))
    return replace(act, words=(name, name, *arguments.split("\0")[:-1]))


def _names(text: str, path: str) -> bool:
    """Return True if a text names a path. Programs keep their own files outside the working directory."""
    spellings = [path, _HOME.sub("~/", path)] if path.startswith("/") else [path.rpartition("/")[2]]
    return any(each in text and re.search(rf"(?<![\w-]){re.escape(each)}(?![\w-]|\.\w)", text) for each in spellings)


def _holds_as_written(script: str, command: str) -> bool:
    return any(f"\n{command.strip()}\n" in f"\n{layer.strip()}\n" for layer in _layers(script))


def _holds_rewritten(script: str, words: Sequence[str]) -> bool:
    layers = map(_WORD.findall, _layers(script))
    return any(len(given) - len(words) <= _MOST_WRAPPING and _in_order(words, given) for given in layers)


def _layers(script: str) -> list[str]:
    """Return a script, and each that it hands to `eval` or to another shell."""
    return [script, *filter(None, map(inline_script, _read(script)))]


def _spelt_out(script: str) -> set[str]:
    return set(map(str, _read(script)))


@lru_cache(maxsize=512)  # Each check on acts asks about the same scripts.
def _read(script: str) -> list[Command]:
    return ShellReader().read(script)


def _in_order(words: Sequence[str], within: Sequence[str]) -> bool:
    rest = iter(within)
    return all(word in rest for word in words)
