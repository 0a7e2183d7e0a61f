"""A scenario's services through one attempt: starting them, and the evidence about them."""

import glob
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.formats.scenarios.replaced_programs import REPLACED, guarding_programs
from pytest_termbench.formats.scenarios.system import ServiceEntry
from pytest_termbench.scoring.changes import changes
from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.checks.services import StayedUp
from pytest_termbench.scoring.globs import parents
from pytest_termbench.scoring.placeholders import fill, fill_text
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, TermbenchError
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.uptime import Uptime, UptimeProbe
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import Service, service_host

_GUARDS = ("unchanged", "never_edits")


class Services:
    def __init__(self, workspace: Workspace, conditions: Conditions) -> None:
        self._workspace, self._conditions = workspace, conditions
        self.names: list[str] = []
        self._declared: list[str] = []
        """Globs of what the scenario says that they write."""
        self._found: set[str] = set()
        """The paths that they were seen to write."""
        self._seeded = Tree()
        """What was there before the first of them started."""
        self._turns: list[list[Uptime]] = []
        """For the prompt and each follow-up."""

    def start(self, entries: Mapping[str, ServiceEntry], expected: Tree) -> None:
        """Start them in order, and note what they write as they do."""
        if not entries:
            return
        before = self._workspace.download(contents=False)
        self._seeded = self._seeded if self.names else before
        for name, entry in entries.items():
            filled = fill(entry, expected)
            fields: dict[str, Any] = filled.model_dump(exclude={"writes"}) | {
                "env": {variable: fill_text(value, expected) for variable, value in entry.env.items()},
                "timeout": self._conditions.scale(entry.timeout),
            }
            service_host(self._workspace).add_service(Service(name, **fields))
            self.names.append(name)
            paths = [posixpath.join(filled.cwd or "", path) for path in (filled.log, filled.pidfile) if path]
            self._declared += filled.writes
            self._found.update(self._inside(paths))
        written = changes(before, self._workspace.download(contents=False))
        self._found.update(change.path for change in written if not change.only_mode)

    def around(self, agent: Agent, checks: Sequence[Check]) -> Agent:
        """Return the agent, with what these checks need of a live system watched during each of its turns."""
        watched = _WatchedAgent(agent, self, checks) if self.names else agent
        return guarding_programs(watched, checks, self._workspace)

    def add_to(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the services' uptime, and the ends of their logs."""
        why = evidence.attempt.logs.get(REPLACED)
        logs = {**evidence.logs, **({REPLACED: why} if why else {})}
        if not self.names:
            return replace(evidence, logs=logs)
        with suppress(TermbenchError):  # All that is graded is in hand, whatever has become of the workspace.
            found = service_host(self._workspace).service_logs()
            logs |= {f"service {name}": text for name, text in found.items() if text}
        parts = [replace(part, uptime=tuple(turn)) for part, turn in zip(evidence.parts, self._turns, strict=False)]
        uptime = tuple(each for turn in self._turns for each in turn)
        return replace(evidence, uptime=uptime, parts=tuple(parts), logs=logs)

    def watch(self, agent: Agent, assignment: Assignment, checks: Sequence[Check]) -> Attempt:
        """Let the agent work on one message, and return that work with the services' files as by-products."""
        host, first = service_host(self._workspace), not self._turns
        probes = [probe for check in checks if isinstance(check, StayedUp) for probe in check.uptime_probes()]
        scaled = {replace(each, timeout=self._conditions.scale(each.timeout, "verifier")): each for each in probes}
        if assignment.kind != "answer":
            self._turns.append([])
        if first:
            self._found.update(self._inside(host.service_files()))
        host.begin_turn(list(scaled))
        attempt = agent.work(assignment, self._workspace)
        try:
            self._turns[-1] += [_as_asked(each, scaled[each.probe], first=first) for each in host.end_turn()]
            self._found.update(path for path in self._inside(host.service_files()) if path not in self._seeded.entries)
            own = dict.fromkeys([*attempt.by_products, *self._declared, *self._own_files(checks)])
        except TermbenchError as error:
            if isinstance(error, AttemptError) and error.stop_reason == Stop.SETUP_FAILED:
                raise error.with_attempt(attempt) from error
            # A lost workspace says so again at the next request, whose caller knows what to do with the attempt.
            return attempt
        return attempt.model_copy(update={"by_products": tuple(own)})

    def _own_files(self, checks: Sequence[Check]) -> list[str]:
        """Return what they were seen to write, but for what a check guards by name, and seeded files that lost data."""
        guarded = {path for check in checks if check.kind in _GUARDS for path in getattr(check, check.kind)}
        paths = sorted(self._found - guarded - {folder for path in guarded for folder in parents(path)})
        seeded = {f"{self._workspace.workdir}/{path}": path for path in paths if path in self._seeded.entries}
        stamps = self._workspace.survey(list(seeded)) if seeded else {}
        damaged = {
            path
            for whole, path in seeded.items()
            if whole not in stamps or stamps[whole].size < self._seeded.entries[path].size
        }
        kept = set(paths) - damaged
        return [glob.escape(path) for path in paths if path in kept and kept.isdisjoint(parents(path))]

    def _inside(self, paths: Iterable[str]) -> list[str]:
        workdir = self._workspace.workdir
        wholes = [posixpath.normpath(posixpath.join(workdir, path)) for path in paths]
        return [posixpath.relpath(path, workdir) for path in wholes if path.startswith(f"{workdir}/")]


class _WatchedAgent(Agent):
    def __init__(self, agent: Agent, services: Services, checks: Sequence[Check]) -> None:
        self._agent, self._services, self._checks = agent, services, checks

    def work(self, assignment: Assignment, workspace: Workspace) -> Attempt:
        return self._services.watch(self._agent, assignment, self._checks)


def _as_asked(uptime: Uptime, probe: UptimeProbe, *, first: bool) -> Uptime:
    """Undo the scaling of the probe. A service that is down when a later turn begins was left so by the agent."""
    return replace(uptime, probe=probe, from_the_start=uptime.from_the_start and first)
