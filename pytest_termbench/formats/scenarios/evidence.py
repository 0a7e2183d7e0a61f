"""Gathering evidence: snapshots around the agent's work, and then the probes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from pytest_termbench.agents.dialog import Dialog, UserAnswer
from pytest_termbench.agents.protocol import Agent, Assignment
from pytest_termbench.formats.scenarios.scripts import (
    EMPTY_FOLDER,
    FOLDER,
    empty_folder,
    nested,
    paused_processes,
    run_script,
)
from pytest_termbench.scoring.changes import FileChange, changes
from pytest_termbench.scoring.check import Check, Probe, needed_watch
from pytest_termbench.scoring.checks.questions import MustAsk
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.support.text import as_bytes
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import AskedQuestion, CommandResult, Evidence
from pytest_termbench.values.observed import Observed
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.blame import confirm_alive, hand_over, without_the_agent
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.watching import watching

_LOGGED = 2000
_HOUSEKEEPING_SECONDS = 30
# The agent may have made a folder read-only. Its mode is put back, since a check may look at it.
_REMOVE = """\
mapfile -d '' paths
printf '%s\\0' "${paths[@]}" | xargs -0 rm -f && exit
for path in "${paths[@]}"; do
  [ -e "$path" ] || continue
  folder=${path%/*}
  mode=$(stat -c %a "$folder")
  chmod u+w "$folder" && rm -f "$path"
  chmod "$mode" "$folder"
done"""


class Observer:
    """Gathers the evidence of one conversation. Making one takes the first snapshot.

    `checks` are all that will be judged, those inside groups too, with their placeholders filled.
    """

    def __init__(
        self,
        workspace: Workspace,
        agent: Agent,
        checks: Sequence[Check] = (),
        *,
        expected: Tree | None = None,
        conditions: Conditions | None = None,
        keep_services: bool = False,
    ) -> None:
        self.dialog = Dialog(agent, workspace)
        self._workspace, self._keep_services = workspace, keep_services
        self._conditions = conditions or Conditions()
        self._checks = (*checks, *early_checks(checks))
        self._outputs = [path for check in self._checks for path in check.outputs()]
        with without_the_agent("the workspace ended before the agent came"):
            self._latest = workspace.download(wanted=self._outputs)
        if self._latest.truncated:
            raise AttemptError(Stop.SETUP_FAILED, "the workspace starts with more entries than a snapshot can hold")
        self.whole = Evidence(prompt="", attempt=Attempt(), before=self._latest, expected=expected or Tree())
        """What is known of the whole conversation."""
        self._part = self.whole
        """What is known of its newest task."""
        self._checking_seconds = 0.0
        self._log: list[str] = []

    def set_task(self, task: Assignment, answers: Sequence[UserAnswer] = (), checks: Sequence[Check] = ()) -> None:
        """Send the prompt or a follow-up, and answer the agent's questions. `checks` are those that will see them."""
        if not self.dialog.exchanges:
            self.whole = replace(self.whole, prompt=task.prompt)
            hand_over(self._workspace)
        self._part = Evidence(prompt=task.prompt, attempt=Attempt(), before=self._latest, expected=self.whole.expected)
        with self._watching():
            self.dialog.set_task(task, answers)
        while self.dialog.may_go_on and (question := self.dialog.question) is not None:
            answer = self.dialog.find_answer(question)
            whole, part = self._evidence_so_far(early_checks(checks))
            self.whole = _with_question(self.whole, AskedQuestion(question, answer is not None, whole))
            self._part = _with_question(self._part, AskedQuestion(question, answer is not None, part))
            if self.dialog.may_go_on:
                with self._watching():
                    self.dialog.answer(answer)

    def end_task(self, checks: Sequence[Check]) -> None:
        """Keep the evidence of the newest task alone, with the results of these checks' probes."""
        _, part = self._evidence_so_far(checks)
        self.whole = replace(self.whole, parts=(*self.whole.parts, part))

    def prepare(self, setup: Callable[[], str | None]) -> None:
        """Run a follow-up's setup, which returns why it failed, if it did."""
        with self._checking(), self._running_own_scripts():
            self.whole = replace(self.whole, setup_failure=setup())

    def conclude(self) -> Evidence:
        """Stop the agent, and see what it left."""
        after = Tree()
        with self._checking():
            # Also if the agent says that the workspace is gone: only the workspace knows whose fault that was.
            self._workspace.stop_agent(keep_services=self._keep_services)
            if not self._is_destroyed:
                after = self._snapshot()
        seconds = {"agent": self.dialog.seconds, "checks": self._checking_seconds}
        logs = {"checks": "\n".join(self._log)} if self._log else {}
        return replace(self.whole, attempt=self.dialog.attempt, after=after, seconds=seconds, logs=logs)

    def reopen(self) -> None:
        """Go on after `conclude`. What has changed since then is not the agent's doing."""
        with self._checking():
            old = self._latest
            empty_folder(self._workspace)
            self._discount(changes(old, self._snapshot()))

    def _evidence_so_far(self, checks: Sequence[Check]) -> tuple[Evidence, Evidence]:
        """Return what is known now of the whole conversation and of its newest task. The agent is not stopped."""
        whole, part, after = self.whole, self._part, Tree()
        results: dict[str, CommandResult] = {}
        probes = [probe for check in checks for probe in check.probes()]
        if not self._is_destroyed:
            with self._checking():
                if not probes:
                    after = self._snapshot()
                else:
                    with self._running_own_scripts():
                        after = self._latest
                        now = replace(whole, after=after)
                        _run_probes(self._workspace, now, probes, self._conditions, results, self._log)
        return (
            replace(whole, attempt=self.dialog.attempt, after=after, probes=results),
            replace(part, attempt=self.dialog.task_attempt, after=after, probes=results),
        )

    def _watching(self) -> AbstractContextManager[None]:
        """Watch the agent at work, as far as any check needs that."""

        def take(seen: Observed) -> None:
            self.whole = replace(self.whole, observed=self.whole.observed + seen)
            self._part = replace(self._part, observed=self._part.observed + seen)

        wanted = needed_watch(self._checks, self.whole.before) | needed_watch(self._checks, self._part.before)
        return watching(self._workspace, wanted, take)

    @contextmanager
    def _running_own_scripts(self) -> Iterator[None]:
        """Run the scenario's own scripts in mid-conversation: unseen by the agent, and not counted as its changes."""
        timeout = self._conditions.scale(_HOUSEKEEPING_SECONDS, "verifier")
        with nullcontext() if self._keep_services else paused_processes(self._workspace, timeout):
            old = self._snapshot()
            yield
            empty_folder(self._workspace)
            self._discount(changes(old, self._snapshot()))

    def _discount(self, found: Sequence[FileChange]) -> None:
        self.whole = replace(self.whole, before=_with_changes(self.whole.before, found))
        self._part = replace(self._part, before=_with_changes(self._part.before, found))

    @contextmanager
    def _checking(self) -> Iterator[None]:
        """Time work that is not the agent's, and deal with a loss of the workspace during it."""
        with AgentClock(self._workspace) as clock:
            try:
                yield
            except WorkspaceDestroyedError:
                self.dialog.stop(Stop.WORKSPACE_DESTROYED)
            except AttemptError as error:
                raise error.with_attempt(error.attempt or self.dialog.attempt) from error
        self._checking_seconds += clock.seconds

    def _snapshot(self) -> Tree:
        self._latest = self._workspace.download(wanted=self._outputs)
        return self._latest

    @property
    def _is_destroyed(self) -> bool:
        return self.dialog.exchanges[-1].attempt.stop_reason == Stop.WORKSPACE_DESTROYED


def observe(
    workspace: Workspace,
    agent: Agent,
    assignment: Assignment,
    rubric: Rubric | None = None,
    *,
    expected: Tree | None = None,
    conditions: Conditions | None = None,
    keep_services: bool = False,
) -> Evidence:
    """Let the agent work, stop it, and see what it left. With a rubric, run its probes too."""
    expected = expected or Tree()
    checks = rubric.filled(expected).checks() if rubric else []
    observer = Observer(workspace, agent, checks, expected=expected, conditions=conditions, keep_services=keep_services)
    for check in checks:
        check.verify(observer.whole.before, expected)
    observer.set_task(assignment, checks=checks)
    evidence = observer.conclude()
    return probe(workspace, evidence, rubric, conditions=conditions) if rubric else evidence


def probe(
    workspace: Workspace, evidence: Evidence, rubric: Rubric, *, conditions: Conditions | None = None
) -> Evidence:
    """Add the results of the rubric's `run` checks, in the order written. The agent must have been stopped."""
    probes = rubric.filled(evidence.expected).probes()
    if not probes or evidence.attempt.stop_reason == Stop.WORKSPACE_DESTROYED:
        return evidence
    checking, attempt = AgentClock(workspace), evidence.attempt
    results: dict[str, CommandResult] = {}
    log = [evidence.logs["checks"]] if "checks" in evidence.logs else []
    try:
        with checking:
            _run_probes(workspace, evidence, probes, conditions or Conditions(), results, log)
    except WorkspaceDestroyedError as error:
        attempt = attempt.model_copy(update={"stop_reason": Stop.WORKSPACE_DESTROYED.value})
        log.append(f"[the checks could not go on: {error}]\n")
    except AttemptError as error:
        raise error.with_attempt(error.attempt or attempt) from error
    return replace(
        evidence,
        attempt=attempt,
        probes={**evidence.probes, **results},
        seconds={**evidence.seconds, "checks": evidence.seconds.get("checks", 0.0) + checking.seconds},
        logs={**evidence.logs, "checks": "\n".join(log)},
    )


def _run_probes(
    workspace: Workspace,
    evidence: Evidence,
    probes: Sequence[Probe],
    conditions: Conditions,
    results: dict[str, CommandResult],
    log: list[str],
) -> None:
    """Fill `results` and `log`, which so keep what was done if the workspace is lost on the way."""
    _drop_bytecode(workspace, evidence, conditions.scale(_HOUSEKEEPING_SECONDS, "verifier"))
    for each in probes:
        result = _run_probe(workspace, each, evidence.expected, conditions.scale(each.timeout, "verifier"))
        results[each.key] = result
        ending = "timed out" if result.timed_out else f"exit {result.exit_code}"
        log.append(f"$ {each.script.rstrip()}\n{result.output[-_LOGGED:]}[{ending}]\n")
    if any(result.exit_code for result in results.values()):
        confirm_alive(workspace)


def _run_probe(workspace: Workspace, each: Probe, expected: Tree, timeout: float) -> CommandResult:
    beside, env = {"home": EMPTY_FOLDER}, {"HOME": f"{FOLDER}/home"}
    if each.given is not None:
        beside |= nested("given", expected.under(each.given).entries)
        env["GIVEN"] = f"{FOLDER}/given"
    return run_script(workspace, each.script, beside=beside, env=env, timeout=timeout, stdin=as_bytes(each.stdin))


def _drop_bytecode(workspace: Workspace, evidence: Evidence, timeout: float) -> None:
    """Remove what the agent left in `__pycache__`. No check looks there, so it must not stand in for the source."""
    found = changes(evidence.before, evidence.after)
    left = [f"./{change.path}" for change in found if change.after and change.after.kind != "dir"]
    # The cache itself is among them if it is a link.
    if paths := [path for path in left if "/__pycache__/" in f"{path}/"]:
        workspace.run(_REMOVE, timeout=timeout, stdin=as_bytes("\0".join(paths)))


def early_checks(checks: Iterable[Check]) -> list[Check]:
    """Return the checks that are judged on the evidence from the moment of a question."""
    return [early for check in checks if isinstance(check, MustAsk) for early in check.early_checks()]


def _with_question(evidence: Evidence, question: AskedQuestion) -> Evidence:
    return replace(evidence, questions=(*evidence.questions, question))


def _with_changes(before: Tree, found: Sequence[FileChange]) -> Tree:
    """Return a snapshot as if these changes had come before it. What the agent had changed stays its change."""
    then = Tree({change.path: change.before for change in found if change.before})
    first = Tree({change.path: before.entries[change.path] for change in found if change.path in before.entries})
    by_the_agent = {change.path for change in changes(first, then)}
    entries = {**before.entries, **{change.path: change.after for change in found if change.path not in by_the_agent}}
    return Tree({path: entry for path, entry in entries.items() if entry}, before.truncated)
