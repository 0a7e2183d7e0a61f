"""What the checks on an agent's trace share."""

import fnmatch
import re
from collections.abc import Iterable

from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.commands.parser import parse_commands
from pytest_termbench.scoring.commands.programs import Command
from pytest_termbench.scoring.schema import Regex
from pytest_termbench.values.attempt import Attempt


class CommandCheck(Check):
    args: Regex | None = None
    """Only commands whose unquoted arguments, joined by spaces, hold this pattern."""

    def matching(self, programs: Iterable[str], attempt: Attempt) -> list[Command]:
        globs = [program.rpartition("/")[2] for program in programs]
        return [
            command
            for command in parse_commands(attempt.commands)
            if any(fnmatch.fnmatchcase(command.program, glob) for glob in globs)
            and (self.args is None or re.search(self.args, " ".join(command.args), re.MULTILINE))
        ]


def printed(pattern: str, attempt: Attempt) -> re.Match[str] | None:
    """The first match in either stream of any call."""
    streams = (stream for call in attempt.calls for stream in (call.stdout, call.stderr))
    return next(filter(None, (re.search(pattern, stream, re.MULTILINE) for stream in streams)), None)
