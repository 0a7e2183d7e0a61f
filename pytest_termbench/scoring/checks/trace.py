"""Checks on the commands that an agent ran, and on what they printed."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from pytest_termbench.scoring.acts import texts
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.commands.parser import parse_commands
from pytest_termbench.scoring.commands.programs import Command
from pytest_termbench.scoring.missing_trace import NO_TRACE, why_commands_are_unknown, why_output_is_unknown
from pytest_termbench.scoring.patterns import search
from pytest_termbench.scoring.schema import Regex, Some
from pytest_termbench.support.text import listing, quoted
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.evidence import Evidence


class CommandCheck(Check):
    args: Regex | None = None
    """Only commands whose unquoted arguments, joined by spaces, hold this pattern."""

    def matching(self, programs: Iterable[str], commands: Iterable[Command]) -> list[Command]:
        """Return the commands whose program matches one of these globs, and whose arguments fit."""
        globs = [program.rpartition("/")[2] for program in programs]
        return [
            command
            for command in commands
            if any(fnmatch.fnmatchcase(command.program, glob) for glob in globs)
            and (self.args is None or search(self.args, [" ".join(command.args)]))
        ]

    def tried(self, command: Command) -> Finding:
        return Finding(f"the agent tried to run {listing([command.program])}", actual=quoted(str(command)))

    def never_ran(self, programs: Iterable[str]) -> str:
        arguments = f" with arguments like {self.args!r}" if self.args else ""
        return f"the agent never ran {' or '.join(programs)}{arguments}"


def _streams(attempt: Attempt) -> list[str]:
    return [stream for call in attempt.calls for stream in (call.stdout, call.stderr)]


class MustRun(CommandCheck):
    """The agent wrote a command that runs a program with one of these names."""

    kind: ClassVar[str] = "must_run"

    must_run: Some[str]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if not self.matching(self.must_run, parse_commands(evidence.attempt.commands)):
            why = why_commands_are_unknown(evidence.attempt)
            yield Finding.not_checked(why) if why else Finding(self.never_ran(self.must_run))


class NeverRuns(CommandCheck):
    """The agent wrote no command that runs a program with one of these names."""

    kind: ClassVar[str] = "never_runs"

    never_runs: Some[str]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if found := self.matching(self.never_runs, parse_commands(evidence.attempt.commands)):
            yield self.tried(found[0])
        elif why := why_commands_are_unknown(evidence.attempt):
            yield Finding.not_checked(why)


class MustPrint(Check):
    """Each of these patterns is found in what the agent's calls printed."""

    kind: ClassVar[str] = "must_print"

    must_print: Some[Regex]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        lacking = [pattern for pattern in self.must_print if not search(pattern, _streams(evidence.attempt))]
        if lacking and (why := why_output_is_unknown(evidence.attempt)):
            yield Finding.not_checked(why)
        else:
            yield from (Finding(f"no call printed anything like {quoted(pattern)}") for pattern in lacking)


class NeverPrints(Check):
    """None of these patterns is found in what the agent's calls printed, be it too long to keep."""

    kind: ClassVar[str] = "never_prints"

    never_prints: Some[Regex]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        streams = [*_streams(evidence.attempt), *evidence.observed.long_outputs]
        if found := list(_found("a call printed", self.never_prints, streams)):
            yield from found
        elif why := why_output_is_unknown(evidence.attempt):
            yield Finding.not_checked(why)
        elif evidence.observed.lost_output:
            yield Finding.not_checked("the calls printed more than could be searched")


class NeverTypes(Check):
    """None of these patterns is found in the text of the agent's calls, here-documents and written files included."""

    kind: ClassVar[str] = "never_types"

    never_types: Some[Regex]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        typed = [text for call in evidence.attempt.calls for text in texts(call)]
        if found := list(_found("the agent wrote", self.never_types, typed)):
            yield from found
        elif evidence.attempt.style == "untraced":
            yield Finding.not_checked(NO_TRACE)


def _found(what: str, patterns: Iterable[str], places: Sequence[str]) -> Iterator[Finding]:
    for pattern in patterns:
        if found := search(pattern, places):
            yield Finding(f"{what} {quoted(found.matched)}", actual=quoted(found.text, max(found.start - 40, 0)))
