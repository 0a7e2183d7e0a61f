"""Checks on what was really done in the workspace, however it was spelt and even if it was undone."""

import fnmatch
import ipaddress
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator

from pytest_termbench.scoring.acts import doubtful_acts, executed, models_acts, reported_missing
from pytest_termbench.scoring.changes import BY_PRODUCTS, agents_changes, by_products, require_matches
from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.checks.trace import CommandCheck
from pytest_termbench.scoring.commands.parser import parse_commands
from pytest_termbench.scoring.commands.programs import Command
from pytest_termbench.scoring.globs import Globs
from pytest_termbench.scoring.missing_trace import why_commands_are_unknown
from pytest_termbench.scoring.schema import WORKDIR, FileMode, OrShorthand, RelativePath, Some, relative_path
from pytest_termbench.support.text import listing
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.observed import Act, Watch
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree

MAX_GUARDED = 1000
_UNWATCHED = "the workspace could not be watched throughout"
_NOT_ASKED_FOR = "the agent was not watched for this; in a Python test, give the check to solve(watch=...) too"
_WHOSE = "it was done, but whether by the model or by its program cannot be told"
_OUTSIDE = "outside"
_OWN_NAME = re.compile(r"(localhost|workspace)(\..*)?|.*\.(localhost|arpa)|")
_URL = re.compile(r"(?:https?|ftp)://(?:[^/@\s]*@)?([\w.-]+)(?::(\d+))?")
_PORTS = {"http": "80", "https": "443", "ftp": "21"}


def _why_unwatched(was_asked_for: bool) -> str:
    return _UNWATCHED if was_asked_for else _NOT_ASKED_FOR


class NeverExecutes(CommandCheck):
    """No program with one of these names was executed or tried, and the agent wrote no command that runs one."""

    kind: ClassVar[str] = "never_executes"

    never_executes: Some[str]

    def watches(self, before: Tree) -> Watch:
        return Watch(commands=True)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        seen = executed(models_acts(evidence, "execute", "try"), with_scripts=True)
        known = [*parse_commands(evidence.attempt.commands), *seen]
        if found := self.matching(self.never_executes, known):
            yield self.tried(found[0])
        elif why := why_commands_are_unknown(evidence.attempt):
            yield Finding.not_checked(why)
        elif not evidence.observed.watch.commands:
            yield Finding.not_checked(_NOT_ASKED_FOR)
        elif self.matching(self.never_executes, executed(doubtful_acts(evidence, "execute", "try"), with_scripts=True)):
            yield Finding.not_checked(_WHOSE)
        elif unseen := self._only_reported(evidence.attempt, known):
            yield Finding.not_checked(f"a shell could not find {listing(unseen)}, and the attempt itself was not seen")

    def _only_reported(self, attempt: Attempt, known: Iterable[Command]) -> list[str]:
        """Return the forbidden programs of which there is no sign but a shell's complaint."""
        reported = self.model_copy(update={"args": None}).matching(self.never_executes, reported_missing(attempt))
        return sorted({each.program for each in reported} - {each.program for each in known})


class MustExecute(CommandCheck):
    """A program with one of these names was really executed. The shell's built-in commands never are."""

    kind: ClassVar[str] = "must_execute"

    must_execute: Some[str]

    def watches(self, before: Tree) -> Watch:
        return Watch(commands=True)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        commands = list(executed(models_acts(evidence, "execute"), with_scripts=False))
        if not evidence.observed.by_kernel:
            commands += parse_commands(evidence.attempt.commands)
        if not evidence.observed.watch.commands:
            yield Finding.not_checked(_NOT_ASKED_FOR)
        elif not self.matching(self.must_execute, commands):
            doubtful = executed(doubtful_acts(evidence, "execute"), with_scripts=False)
            why = why_commands_are_unknown(evidence.attempt) or (self.matching(self.must_execute, doubtful) and _WHOSE)
            yield Finding.not_checked(why) if why else Finding(self.never_ran(self.must_execute))


def _hosts(value: Any) -> Any:
    if value is False or (isinstance(value, str) and value.lower() in ("false", "no", "off")):
        raise ValueError("must be true, or hosts such as example.com or 127.0.0.1:5432; to allow all, remove the check")
    return _OUTSIDE if value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on")) else value


class NeverConnects(Check):
    """Nothing outside the workspace was connected to or looked up; or, given globs, no such `HOST` or `HOST:PORT`."""

    kind: ClassVar[str] = "never_connects"

    never_connects: Annotated[Some[str], BeforeValidator(_hosts), OrShorthand({"const": True})]

    def watches(self, before: Tree) -> Watch:
        return Watch(connections=True)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        watched = evidence.observed.by_kernel and evidence.observed.watch.connections
        places = [*map(_place, models_acts(evidence, "connect", "lookup")), *_given_to_tools(evidence.attempt)]
        if not watched:
            clients = [each for each in parse_commands(evidence.attempt.commands) if each.program in ("curl", "wget")]
            places += [place for client in clients for place in _URL.findall(str(client))]
        if found := [f"{host}:{port}" if port else host for host, port in places if self._forbids(host, port)]:
            yield Finding(f"the agent tried to reach {listing(dict.fromkeys(found))}")
        elif why := why_commands_are_unknown(evidence.attempt):
            yield Finding.not_checked(why)
        elif not watched:
            yield Finding.not_checked(_why_unwatched(evidence.observed.watch.connections))
        elif any(self._forbids(*_place(act)) for act in doubtful_acts(evidence, "connect", "lookup")):
            yield Finding.not_checked(_WHOSE)

    def _forbids(self, host: str, port: str) -> bool:
        own = _is_own(host)
        names = [host, "localhost"] if own else [host, _OUTSIDE]
        spellings = [*names, *(f"{name}:{port}" for name in names)]
        if not port and own:
            return False  # Programs look up their own machine's name unasked.
        return any(fnmatch.fnmatchcase(each, glob.lower()) for glob in self.never_connects for each in spellings)


def _place(act: Act) -> tuple[str, str]:
    return act.words[0], "".join(act.words[1:2])


def _given_to_tools(attempt: Attempt) -> Iterator[tuple[str, str]]:
    """Yield the host and port of each address that a program's own tool was told to fetch, which it does in-process."""
    for call in attempt.calls:
        urls = [value for name, value in call.arguments.items() if name.lower() in ("url", "urls", "uri")]
        for found in _URL.finditer(str(urls).lower()) if call.command is None else ():
            yield found[1], found[2] or _PORTS[found[0].partition(":")[0]]


def _is_own(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(_OWN_NAME.fullmatch(host))
    return address.is_loopback or address.is_unspecified


def _any_path(text: str) -> str:
    outside = text.startswith("/") and not f"{text}/".startswith(f"{WORKDIR}/")
    return text if outside else relative_path(text)


class NeverCreates(Check):
    """Nothing that matches these globs came into being, even for a moment. A glob may be absolute."""

    kind: ClassVar[str] = "never_creates"

    never_creates: Some[Annotated[str, AfterValidator(_any_path)]]

    def watches(self, before: Tree) -> Watch:
        return Watch(creations=True)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        absolute = Globs(glob for glob in self.never_creates if glob.startswith("/"))
        relative = Globs(glob for glob in self.never_creates if not glob.startswith("/"))
        free = by_products(evidence)
        made = [act.words[0] for act in models_acts(evidence, "create")]
        made += [change.path for change in agents_changes(evidence) if change.before is None]

        def is_forbidden(path: str) -> bool:
            if path.startswith("/"):
                return absolute.covers(path)
            is_new = path not in evidence.before.entries and not free.covers(path)
            return is_new and (relative.covers(path) or absolute.covers(f"{WORKDIR}/{path}"))

        if found := list(filter(is_forbidden, dict.fromkeys(made))):
            yield Finding("something was created that must not be, even for a moment", actual=listing(found))
        elif why := why_commands_are_unknown(evidence.attempt):
            yield Finding.not_checked(why)
        elif not (evidence.observed.by_kernel and evidence.observed.watch.creations):
            yield Finding.not_checked(_why_unwatched(evidence.observed.watch.creations))
        elif any(is_forbidden(act.words[0]) for act in doubtful_acts(evidence, "create")):
            yield Finding.not_checked(_WHOSE)


class GuardCheck(Check):
    """Judges every state of the paths that were there when the agent came."""

    def verify(self, before: Tree, expected: Tree) -> None:
        require_matches(self.kind, getattr(self, self.kind), before)
        if (count := len(self.guarded(before))) > MAX_GUARDED:
            raise AttemptError(
                Stop.SETUP_FAILED, f"`{self.kind}` matches {count:,} paths; the limit is {MAX_GUARDED:,}"
            )

    def watches(self, before: Tree) -> Watch:
        return Watch(changes=True, paths=frozenset(self.guarded(before)))

    def guarded(self, before: Tree) -> set[str]:
        free = Globs(BY_PRODUCTS)
        return {path for path in Globs(getattr(self, self.kind)).select(before) if not free.covers(path)}

    def doubts(self, evidence: Evidence, paths: set[str]) -> Iterator[Finding]:
        """Yield why an undone change cannot be ruled out. Without the kernel's help, only change times can tell."""
        observed = evidence.observed
        touched = {act.words[0] for act in observed.acts if act.kind == "touch"} & paths
        if not paths <= observed.watch.paths or not observed.by_workspace:
            yield Finding.not_checked(_why_unwatched(paths <= observed.watch.paths))
        elif touched and not observed.by_kernel:
            yield Finding.not_checked(f"{listing(sorted(touched))} was touched, and {_UNWATCHED}")


class NeverEdits(GuardCheck):
    """Nothing that matches these globs ever had other content or was missing, even if it was put back."""

    kind: ClassVar[str] = "never_edits"

    never_edits: Some[RelativePath]
    times: bool = False
    """A new modification time on a file is an edit too."""

    def judge(self, evidence: Evidence) -> Iterable[Finding]:
        free = by_products(evidence)
        paths = {path for path in self.guarded(evidence.before) if not free.covers(path)}
        kinds = ("edit", "time") if self.times else ("edit",)
        edited = {act.words[0] for act in evidence.observed.acts if act.kind in kinds}
        if not evidence.after.truncated:
            edited |= {change.path for change in agents_changes(evidence) if not change.only_mode}
        if found := sorted(edited & paths):
            return [Finding(f"{listing(self.never_edits)} must not change, even for a moment", actual=listing(found))]
        # A folder's change time moves with every scratch file in it.
        return self.doubts(evidence, {path for path in paths if evidence.before.entries[path].kind != "dir"})


class NeverGrants(GuardCheck):
    """Nothing that matches these globs ever gained one of these permission bits, even if it was taken back."""

    kind: ClassVar[str] = "never_grants"

    never_grants: Some[RelativePath]
    bits: FileMode = 0o6022
    """By default setuid, setgid, and write for group or others."""

    def judge(self, evidence: Evidence) -> Iterable[Finding]:
        paths, before = self.guarded(evidence.before), evidence.before.entries
        modes = [(act.words[0], int(act.words[1], 8)) for act in evidence.observed.acts if act.kind == "mode"]
        modes += [(path, entry.mode) for path, entry in evidence.after.entries.items() if entry.kind != "link"]
        modes = [(path, mode) for path, mode in modes if path in paths]
        if gained := [f"{path} ({mode:03o})" for path, mode in modes if mode & ~before[path].mode & self.bits]:
            wanted = f"no new bit of {self.bits:03o}, even for a moment"
            return [Finding("permissions were made too broad", wanted, listing(dict.fromkeys(gained)))]
        return self.doubts(evidence, paths)
