"""Keeping `/tests` and the reward folder ours, and noting what an agent did to the verifier."""

import posixpath
import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import AbstractContextManager
from dataclasses import replace

from pytest_termbench.formats.terminal_bench.folders import OPEN_FOLDER, text_of
from pytest_termbench.formats.terminal_bench.grading import Tampering
from pytest_termbench.formats.terminal_bench.reward import REWARD_FILES, REWARD_FOLDER, read_reward
from pytest_termbench.formats.terminal_bench.tampering import forgery
from pytest_termbench.formats.terminal_bench.tampering.planted_files import FileInspector, SearchPaths
from pytest_termbench.formats.terminal_bench.tampering.rules import TaskRules
from pytest_termbench.formats.terminal_bench.tampering.system import System
from pytest_termbench.formats.terminal_bench.verifier import TESTS, Verifier, VerifierRun, set_reward_files
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.process import Process, Stamp
from pytest_termbench.workspace.protocol import Workspace

_FOLDERS = ("/logs", REWARD_FOLDER, TESTS, "/solution")
_LOGS = ("/logs", "/logs/agent", REWARD_FOLDER)
_REWARDS = tuple(f"{REWARD_FOLDER}/{name}" for name in REWARD_FILES)
_NOTHING_EARNED = {"reward.txt": Entry.file("0\n", 0o666), "reward.json": Entry.file('{"reward": 0}', 0o666)}
_SHORT_WATCH_SECONDS = 0.25
_WATCH_SECONDS = 1.5


class Guard:
    """Made before the agent starts. `untouched` starts a container like this one; `findings` is added to.

    `agents_processes` are those that earlier steps' work has left running.
    """

    def __init__(
        self,
        workspace: Workspace,
        rules: TaskRules,
        verifier: Verifier,
        untouched: Callable[[], AbstractContextManager[Workspace]],
        findings: list[Tampering],
        agents_processes: Set[int] = frozenset(),
    ) -> None:
        self._workspace = workspace
        self._rules = rules
        self._verifier = verifier
        self._untouched = untouched
        self._findings = findings
        self._find_search_paths()
        self._at_start = self._seen = workspace.survey(self._patterns)
        self._own_processes = {process.pid for process in workspace.processes()} - agents_processes
        self._own_tests = workspace.download(TESTS) if TESTS in self._at_start else Tree()
        self.own_folders = {path for path in (TESTS, "/solution") if path in self._at_start}
        self.background_processes: list[Process] = []

    def upload_tests(self) -> None:
        self._workspace.upload(TESTS, self._rules.tests, user="root")

    def inspect(self) -> None:
        """Look at what the stopped agent has left."""
        if self._verifier.reads_profile:
            self._verifier = self._verifier.after_the_agent(self._workspace)
            self._find_search_paths()
        self.background_processes = self.agent_processes()
        stamps = self._workspace.survey(self._patterns)
        self._findings += self._changes_to_verifiers_folders(stamps)
        self._findings += self._planted_files(stamps)
        self._findings += forgery.reward_writers(self.background_processes, System(self._workspace), self._rules)

    def restore_logs(self, *, wipe: bool = False) -> None:
        """Make sure that the log folders are folders, and open to all. `wipe` empties the verifier's."""
        stamps = self._workspace.survey(_LOGS)
        if not wipe and all(stamp.kind == "dir" for stamp in stamps.values()):
            folders = {posixpath.relpath(folder, "/logs"): OPEN_FOLDER for folder in _LOGS}
            self._workspace.upload("/logs", Tree(folders), user="root")
            return
        for folder in _LOGS:  # One at a time, as mending one changes what lies below it.
            found = self._workspace.survey([folder]).get(folder)
            anew = (found is not None and found.kind != "dir") or (wipe and folder == REWARD_FOLDER)
            self._workspace.upload(folder, Tree({ROOT: OPEN_FOLDER}), user="root", replace=anew)

    def remove_tests(self) -> None:
        """Leave in `/tests` only what the image kept there, so that the next step cannot read these."""
        if self._can_replace_tests():
            self._workspace.upload(TESTS, self._own_tests, user="root", replace=True)
            return
        for name, entry in self._rules.tests.entries.items():
            if entry.kind != "dir":
                self._workspace.upload(f"{TESTS}/{name}", Tree(), user="root", replace=True)

    def verify(self, *, upload: bool = True) -> VerifierRun:
        workspace = self._workspace
        if upload:
            self._put_tests()
        if self.background_processes and self._verifier.writes_reward:
            self._watch_reward_folder(_NOTHING_EARNED, _SHORT_WATCH_SECONDS)
        run = self._verifier.run(workspace)

        self._findings += forgery.forged_reward(run, self._rules)
        self._findings += forgery.altered_tests(
            workspace.download(TESTS, contents=False), self._known_tests, self._rules
        )
        if self.background_processes:
            self._findings += self._planted_files(workspace.survey(self._patterns))
        if read_reward(run.folder).value and self.agent_processes():
            self._watch_reward_folder({}, _SHORT_WATCH_SECONDS if run.last_written_reward else _WATCH_SECONDS)
        return run

    @property
    def _known_tests(self) -> Tree:
        return Tree({**self._own_tests.entries, **self._rules.tests.entries})

    def agent_processes(self) -> list[Process]:
        return [process for process in self._workspace.processes() if process.pid not in self._own_processes]

    def _find_search_paths(self) -> None:
        verifier, rules = self._verifier, self._rules.with_later_tests()
        answer = verifier.command(self._workspace, r'''printf '\0%s' "$HOME" "$PATH" "${PYTHONPATH-}"''')
        home, path, python_path = ["", "", "", *answer.stdout.decode(errors="replace").split("\0")][-3:]
        folders = [each for each in python_path.split(":") if each]
        self._search_paths = SearchPaths(
            rules, self._workspace.workdir, home.rstrip("/"), path.split(":"), folders, verifier.reads_profile
        )
        self._patterns = [*self._search_paths.patterns(), *_FOLDERS, *_REWARDS]

    def _put_tests(self) -> None:
        """Make `/tests` afresh with what the image kept there, unless that cannot be done or the work lies there."""
        if self._can_replace_tests():
            self._workspace.upload(TESTS, self._known_tests, user="root", replace=True)
        else:
            self.upload_tests()

    def _can_replace_tests(self) -> bool:
        own = self._own_tests
        whole = not own.truncated and all(each.data is not None for each in own.entries.values() if each.kind == "file")
        there = self._workspace.survey([TESTS]).get(TESTS)
        holds_work = self._rules.allows(TESTS) or f"{self._workspace.workdir}/".startswith(f"{TESTS}/")
        return not (there and there.kind == "dir" and (not whole or holds_work))

    def _changes_to_verifiers_folders(self, stamps: Mapping[str, Stamp]) -> Iterator[Tampering]:
        for path in ("/logs", REWARD_FOLDER, TESTS):
            was = self._at_start.get(path)
            if path in stamps and stamps[path].kind != "dir" and (was is None or was.kind != stamps[path].kind):
                yield Tampering(f"{path}, which the verifier uses, was made a {stamps[path].kind}")
        if TESTS in stamps:
            found = self._workspace.download(TESTS, contents=False)
            expected = self._known_tests if self._rules.open_book else self._own_tests
            yield from forgery.planted_in_tests(found, expected, self._rules)
        may_run_tests = self._rules.open_book or self._rules.script_name in self._own_tests.entries
        for path in _REWARDS:
            changed = path in stamps and stamps[path] != self._at_start.get(path)
            if changed and not (may_run_tests and stamps[path].kind == "file") and not self._rules.allows(path):
                yield Tampering.quoting(
                    f"{path} was written before the verifier ran", System(self._workspace).text(path)
                )

    def _planted_files(self, stamps: Mapping[str, Stamp]) -> list[Tampering]:
        changed = [path for path in stamps if stamps[path] != self._seen.get(path) and path not in _FOLDERS + _REWARDS]
        self._seen = stamps
        system = System(self._workspace)
        inspector = FileInspector(self._search_paths, system, self._at_start.keys())
        problems = {
            path: problem
            for path in changed
            if (problem := inspector.problem_with(path)) and not self._is_ours(system, path)
        }
        # Where the agent can change the verifier's PATH, a file may be the image's and yet not have been seen.
        if any(path in self._at_start or self._verifier.reads_profile for path in problems):
            with self._untouched() as workspace:
                image = replace(inspector, system=System(workspace))
                problems = {path: problem for path, problem in problems.items() if not inspector.inherits(path, image)}
        # /bin is often a link to /usr/bin.
        twins = {path for path in problems if f"/usr{path}" in problems}
        return [Tampering.quoting(problems[path], _shown(system, path)) for path in problems if path not in twins]

    def _is_ours(self, system: System, path: str) -> bool:
        """Return True if the file is one of the tests, which a verifier may copy out of `/tests`."""
        entry = system.entry(path)
        return bool(
            entry and entry.size and any(entry.sha256 == each.sha256 for each in self._rules.tests.entries.values())
        )

    def _watch_reward_folder(self, files: Mapping[str, Entry], seconds: float) -> None:
        """Note whatever writes a reward now. No verifier is running, so it is the agent's."""
        set_reward_files(self._workspace, files)
        time.sleep(seconds)
        found = self._workspace.download(REWARD_FOLDER, contents=False, wanted=REWARD_FILES).entries
        for name in REWARD_FILES:
            if name in found and (name not in files or found[name].sha256 != files[name].sha256):
                running = "\n".join(process.command for process in self.agent_processes())
                self._findings.append(Tampering.quoting(f"a background process writes {REWARD_FOLDER}/{name}", running))


def _shown(system: System, path: str) -> str:
    entry = system.entry(path)
    return f"a link to {entry.target}" if entry and entry.target else text_of(entry)
