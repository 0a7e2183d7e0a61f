"""What a program's tools do, as far as their shapes tell: which run commands, and which only end the work."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_termbench.agents.relay.mcp_tools import server_of
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.scripts import inner_calls
from pytest_termbench.providers.api import Tool
from pytest_termbench.providers.json_data import Json, dig, text_at
from pytest_termbench.scoring.commands.programs import SHELLS

_COMMAND = re.compile(r"(shell|bash|terminal)?(command|cmd)(s|line|string)?|argv")
_KEYS = re.compile(r"chars|keys|keystrokes")
_TEXT = re.compile(r"input|text|data|stdin")
_SCRIPT = re.compile(r"script|code|input|line|args")
_FILE = re.compile(r"(file)?path|file(name)?")
_SESSION = re.compile(r"(session|process|shell|terminal|command|cell)(id)?|p?id")
_SHELL_NAMES = {*SHELLS, "shell", "terminal", "console", "cmd", "command"}
_OTHER_NAMES = {"slash", "editor", "browser", "sql", "python", "kill"}
_RUNS_COMMANDS = re.compile(r"\W*(run|exec)\w*\b[^.\n]{0,60}\b(bash|shell|terminal|linux|unix)\b", re.IGNORECASE)
_DECLARES_TOOLS = re.compile(r"declare const tools|await tools\.\w+\(")
_ENDS_WORK = re.compile(
    r"(task |attempt |mark |final )?(submit|finish(ed)?|done|complete|completion|terminate|end|stop|exit|answer)"
    r"( task| work| turn| answer| solution| result| output)?"
)
_SAYS_IT_ENDS_WORK = re.compile(r"\W*(submit|finish|signal|call this (\w+ )?when (you|the task))", re.IGNORECASE)
_LITERAL = r"""(?:[^\s$`'"\\;&|<>(){}*?\[~]|'[^']*+'|"(?:[^$`"\\]|\\.)*+")++"""
_ONLY_PRINTS = re.compile(rf"(?:\s*+(?:echo|printf|submit|exit)(?:[ \t]++{_LITERAL})*+[ \t]*+(?:;|&&|\n|\Z))++\s*+")
_MARKER = re.compile(r"[A-Z]+(_[A-Z]+)+|-[neE]+")


@dataclass(frozen=True)
class ShellTool:
    argument: str
    """The one that holds the command."""
    types_input: bool = False
    """It writes to a command that is running."""


@dataclass(frozen=True)
class Effect:
    """What one call does."""

    commands: tuple[str, ...] = ()
    """The shell text of each command that it runs, or types into a running one."""
    session: str | None = None
    """The running command that it turns to, by the program's name for it if there is one, and otherwise ""."""
    last_words: str | None = None
    """What it hands in, if it looks as if it only ends the work."""
    folders: tuple[str, ...] = ()
    """Where a script has its commands run."""
    unreadable: bool = False
    """It may run commands that are only put together as it runs."""

    @property
    def only_waits(self) -> bool:
        return self.session is not None and not self.commands and not self.unreadable


class Toolbox:
    """The tools that one request offers."""

    def __init__(self, tools: Iterable[Tool], rules: RelayRules) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._rules = rules
        self.has_shell = any(runs_scripts(tool) or self._shell(tool, {}) for tool in self.tools.values())

    def read_call(self, name: str, arguments: Json) -> Effect:
        """Say what a call does. One to a tool that is not among those offered does nothing."""
        tool = self.tools.get(name) or self.tools.get(name.rpartition(".")[2])
        if tool is None and self.tools and name not in self._rules.shell_tools:
            return Effect()
        tool = tool or Tool(name, "", {})
        if runs_scripts(tool) and name not in self._rules.shell_tools and not server_of(name, self._rules.mcp_tools):
            return self._read_script("\n".join(_texts(arguments)))
        return self._read_effect(tool, arguments)

    def _read_effect(self, tool: Tool, arguments: Json) -> Effect:
        if server_of(tool.name, self._rules.mcp_tools):
            return Effect()
        shell, name = self._shell(tool, arguments), " ".join(_words(tool.name))
        commands = _commands_in(arguments, shell.argument) if shell else ()
        named = self._rules.submit and re.fullmatch(self._rules.submit, ("\n".join(commands) or tool.name).strip())
        sessions = (str(value or "") for key, value in arguments.items() if _SESSION.fullmatch(_plain(key)))
        if shell is None:
            ends = named or _ENDS_WORK.fullmatch(name) or _says_it_ends_work(tool)
            waits_for = next(sessions, None) if name == "wait" else None
            return Effect(session=waits_for, last_words="\n".join(_texts(arguments)) if ends else None)
        if shell.types_input or str(arguments.get("is_input")).lower() == "true":
            return Effect(tuple(filter(None, commands)), session=next(sessions, ""))
        printed = _printed_by("\n".join(commands))
        return Effect(commands, last_words="" if named and printed is None else printed)

    def _read_script(self, script: str) -> Effect:
        """Join what a script's own calls do. It is one call, as a shell command that runs several is."""
        effects, folders, unreadable = [], [], False
        for inner in inner_calls(script):
            tool, arguments = Tool(inner.name or "", "", {}), inner.arguments
            effects.append(self._read_effect(tool, arguments))
            folders += [text_at(arguments, "workdir")]
            shell = self._shell(tool, arguments)
            absent = "" if shell and shell.types_input and arguments else None
            unreadable |= inner.name is None or (shell is not None and arguments.get(shell.argument, absent) is None)
        session = effects[0].session if len(effects) == 1 else None
        commands = tuple(command for effect in effects for command in effect.commands)
        return Effect(commands, session, folders=tuple(filter(None, folders)), unreadable=unreadable)

    def _shell(self, tool: Tool, arguments: Json) -> ShellTool | None:
        if tool.name in self._rules.shell_tools:
            argument = self._rules.shell_tools[tool.name]
            return ShellTool(argument) if argument else None
        return None if server_of(tool.name, self._rules.mcp_tools) else find_shell(tool, arguments)


def runs_scripts(tool: Tool) -> bool:
    """Say whether a tool takes JavaScript that calls the program's other tools."""
    return bool(_DECLARES_TOOLS.search(tool.description))


def find_shell(tool: Tool, arguments: Json | None = None) -> ShellTool | None:
    """Say how a tool takes a command, if it does. One with no schema is judged by a call's `arguments`."""
    words = set(_words(tool.name))
    if words & _OTHER_NAMES:
        return None
    properties = dig(dict(tool.parameters), "properties")
    schemas = properties if isinstance(properties, dict) and properties else dict.fromkeys(arguments or ())
    required = tool.parameters.get("required", [*schemas])
    required = [name for name in schemas if isinstance(required, list) and name in required]
    texts = [name for name, schema in schemas.items() if _takes_free_text(schema)]

    def named(pattern: re.Pattern[str]) -> str | None:
        return next((name for name in texts if pattern.fullmatch(_plain(name))), None)

    if argument := named(_COMMAND):
        # An editor's `command` says what to do with a file.
        edits = any(_FILE.fullmatch(_plain(name)) for name in required) and not words & _SHELL_NAMES
        return None if edits else ShellTool(argument)
    writes = "stdin" in words or bool(words & {"write", "send", "input"} and words & {*_SHELL_NAMES, "process"})
    if argument := named(_KEYS) or (named(_TEXT) if writes else None):
        in_terminal = writes or words & {*_SHELL_NAMES, "tmux"} or _plain(argument) != "keys"
        return ShellTool(argument, types_input=True) if in_terminal else None
    if writes and (not schemas or any(_SESSION.fullmatch(_plain(name)) for name in schemas)):
        return ShellTool("chars", types_input=True)  # With no text, it only waits.
    if not (words & _SHELL_NAMES or _RUNS_COMMANDS.match(tool.description)):
        return None
    if not schemas:  # The provider defines it, or it takes plain text.
        return ShellTool("command")
    alone = [name for name in required if name in texts and not {"id", "ids", "name"} & set(_words(name))]
    argument = named(_SCRIPT) or (alone[0] if len(alone) == 1 and not _SESSION.fullmatch(_plain(alone[0])) else None)
    return ShellTool(argument) if argument else None


def _takes_free_text(schema: Any) -> bool:
    kinds = str(dig(schema, "type") or "string").lower()
    return not dig(schema, "enum") and ("string" in kinds or "array" in kinds)


def _says_it_ends_work(tool: Tool) -> bool:
    properties = dig(dict(tool.parameters), "properties") or ()
    on_a_file = isinstance(properties, dict) and any(_FILE.fullmatch(_plain(name)) for name in properties)
    return bool(_SAYS_IT_ENDS_WORK.match(tool.description)) and not on_a_file


def _commands_in(arguments: Mapping[str, Any], name: str) -> tuple[str, ...]:
    """Return the shell text of a command that is given as text or as a program's arguments, or of several."""
    given, more = arguments.get(name), arguments.get("args", arguments.get("arguments")) if name != "args" else None
    if isinstance(given, str):
        return (f"{given} {shlex.join(map(str, more))}" if isinstance(more, list) and more else given,)
    if not isinstance(given, list):
        return ()
    several = _plain(name).endswith(("commands", "cmds", "keys", "keystrokes"))
    if several or any(isinstance(each, dict) for each in given):
        return tuple(command for each in given for command in _one_of_several(each))
    match [str(word) for word in given]:
        case [shell, *flags, script] if _is_shell_wrapper(shell, flags):
            return (script,)
        case words:
            return (words[0] if len(words) == 1 else shlex.join(words),)


def _one_of_several(given: Any) -> tuple[str, ...]:
    fields = given if isinstance(given, dict) else {"command": given}
    names = (name for name in fields if _COMMAND.fullmatch(_plain(name)) or _KEYS.fullmatch(_plain(name)))
    return _commands_in(fields, next(names, ""))


def _texts(arguments: Json) -> list[str]:
    return [value for value in arguments.values() if isinstance(value, str)]


def _is_shell_wrapper(program: str, flags: list[str]) -> bool:
    only_flags = all(flag.startswith("-") for flag in flags)
    return program.rpartition("/")[2] in SHELLS and only_flags and bool(re.fullmatch("-[a-z]*c", "".join(flags[-1:])))


def _printed_by(command: str) -> str | None:
    """Return the words of a command that can do nothing but print them, without a marker such as `TASK_DONE`."""
    if not _ONLY_PRINTS.fullmatch(command):
        return None
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&")
    lexer.whitespace_split, lexer.commenters = True, ""
    syntax = ("echo", "printf", "submit", "exit", ";", "&&")
    return " ".join(word for word in lexer if word not in syntax and not _MARKER.fullmatch(word))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _plain(name: str) -> str:
    return "".join(_words(name))
