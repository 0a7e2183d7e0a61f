"""`solution.yaml`, a list of what to type, as a script that types it into a terminal in the workspace."""

import re
import shlex
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pytest_termbench.formats.terminal_bench.config import Pause, Table
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError

_KEYS = {
    "Enter": "\r", "Escape": "\x1b", "Tab": "\t", "Space": " ", "BSpace": "\x7f",
    "Up": "\x1b[A", "Down": "\x1b[B", "Right": "\x1b[C", "Left": "\x1b[D", "Home": "\x1b[H", "End": "\x1b[F",
}  # fmt: skip
_LAST_WAIT = 30
# The pipe is opened for writing too, so that the terminal and what runs in it outlive this script.
_OPENING = """#!/bin/bash
work=$(mktemp -d) && mkfifo "$work/keys" && exec 3<>"$work/keys" && type script >/dev/null || exit
set -m  # Or all that runs in the terminal would ignore Ctrl-C.
TERM=xterm script -qfc 'stty cols 160 rows 40; bash' /dev/null <&3 >"$work/screen" 2>&1 &
set +m
trap 'cat "$work/screen"' EXIT
type_and_wait() {
  local ended=$work/$((++count)) limit=$((SECONDS + $2))
  printf '%s: >%s\\r' "$1" "$ended" >&3
  until [[ -e $ended ]]; do ((SECONDS <= limit)) || return; sleep 0.05; done
}
type_and_wait '' 60 || exit
"""


class Keys(Table):
    command: str
    min_timeout_sec: Pause = 0
    max_timeout_sec: Pause = 180
    block: bool = False
    append_enter: bool = True


def typing_script(path: Path, data: Any) -> str:
    try:
        entries = TypeAdapter(list[Keys]).validate_python(data)
    except ValidationError as error:
        first = problems(error, data)[0]
        raise InputError.at(path, None, first.key, first.message) from None
    # In Terminal-Bench 1, what still runs gets the time in which the tests install their tools.
    return "\n".join([_OPENING, *map(_line, entries), f"type_and_wait '' {_LAST_WAIT} || :\n"])


def _line(entry: Keys) -> str:
    control = re.fullmatch(r"(?:C-|\^)([a-zA-Z\[\\\]])", entry.command)
    keys = chr(ord(control[1]) & 0x1F) if control else _KEYS.get(entry.command, entry.command)
    if entry.block and (entry.append_enter or keys.endswith("\n")):
        command = keys.rstrip()
        separator = " " if command.endswith(("&", ";")) or not command else "\n" if "\n" in command else "; "
        return f"type_and_wait {shlex.quote(command + separator)} {entry.max_timeout_sec:.0f} || exit"
    keys += "\r" if entry.append_enter else ""
    return f"printf %s {shlex.quote(keys)} >&3; sleep {max(entry.min_timeout_sec, 0.1):g}"
