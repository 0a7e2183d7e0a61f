"""Whose fault a lost workspace is. Back ends gather the facts, and only `blame` draws the conclusion."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Workspace

KILLED = 137
"""The exit status of a process that got SIGKILL."""
# An uncaught exception, then Linux's SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV. The kernel delivers none of
# those to PID 1 when another process sends it, so the process brought them on itself.
_CRASHES = {1, 132, 133, 134, 135, 136, 139}
ENDING_SIGNALS = {129: "SIGHUP", 130: "SIGINT", KILLED: "SIGKILL", 143: "SIGTERM"}
"""By the exit status that they cause."""
SETTLING_SECONDS = 0.25
_SAMPLES = 6
_SAMPLE_INTERVAL = 0.3


@dataclass(frozen=True, kw_only=True)
class Loss:
    """What the engine or the kernel says about a workspace that cannot be used. Leave out what they do not say."""

    exit_status: int | None = None
    """Of its first process; 128 + N after signal N."""
    stopped_by_host: bool = False
    """It was signalled, paused, evicted or removed from outside."""
    over_memory_limit: bool = False
    """It ran into its own limit on memory as it ended. A host that has run out is not this."""
    stuck: bool = False
    """Its first process no longer answers, and is running or waiting for the kernel, not for us."""
    refusal: str = ""
    """The error with which the kernel, inside the workspace, refused a request, as on a disk that was filled."""
    closed_by_agent: bool = False
    """The agent's own code called `close()`."""
    engine_down: bool = False
    """The engine does not answer at all, so later attempts would fail too."""
    detail: str = ""
    """More words for the user, such as the end of its standard error."""


def blame(symptom: str, loss: Loss, *, agent_has_acted: bool = True) -> AttemptError | WorkspaceDestroyedError:
    """Return the exception to raise: the agent's failure only on evidence of an end from inside, else an error."""
    inside = None if loss.stopped_by_host or loss.engine_down else _cause_inside(loss)
    parts = [symptom, inside or _cause_outside(loss), loss.detail]
    message = ": ".join(part for part in parts if part)
    if inside and agent_has_acted:
        return WorkspaceDestroyedError(message)
    return AttemptError(Stop.WORKSPACE_FAILED, message, fatal=loss.engine_down)


def not_started(cause: str, *, fatal: bool = False) -> AttemptError:
    return AttemptError(Stop.WORKSPACE_FAILED, f"the workspace did not start: {cause}", fatal=fatal)


@contextmanager
def without_the_agent(problem: str, stop_reason: str = Stop.WORKSPACE_FAILED) -> Iterator[None]:
    """Turn a workspace's end into an error, around work that no agent has had a hand in."""
    try:
        yield
    except WorkspaceDestroyedError as error:
        raise AttemptError(stop_reason, f"{problem}: {error}") from error


def hand_over(workspace: object) -> None:
    """Tell the workspace, if it keeps track, that the agent comes next and cannot have caused what happened so far."""
    if tell := getattr(workspace, "hand_over", None):
        tell()


def confirm_alive(workspace: Workspace) -> None:
    """Raise if the workspace is being ended. Call it when a check has failed, and no other request may follow.

    A host that ends a whole tree of processes may reach the check first, and the workspace's first process last.
    """
    time.sleep(SETTLING_SECONDS)
    workspace.run(":", timeout=1, cwd="/")


def watch_silent_process(sample: Callable[[], tuple[str, int]]) -> Loss:
    """Watch a first process that does not answer. `sample` gives its state, as in `ps`, and its major faults."""
    states, faults = set(), set()
    for _ in range(_SAMPLES):
        state, count = sample()
        # One that sleeps is waiting for us, so it is the link that has failed.
        if state[:1] not in ("R", "D"):
            return Loss(stopped_by_host=state[:1] in ("T", "t"))
        states.add(state[0])
        faults.add(count)
        time.sleep(_SAMPLE_INTERVAL)
    # A frozen process shows as D too, but makes no progress.
    return Loss(stuck="R" in states or len(faults) > 1)


def _cause_inside(loss: Loss) -> str | None:
    if loss.refusal:
        return loss.refusal
    if loss.closed_by_agent:
        return "the agent did that itself"
    if loss.exit_status == KILLED and loss.over_memory_limit:
        return "it went over its memory limit"
    if loss.exit_status in _CRASHES:
        return f"its supervisor crashed with status {loss.exit_status}"
    if loss.exit_status is None and loss.stuck:
        return "what runs in it keeps its supervisor from working"
    return None


def _cause_outside(loss: Loss) -> str:
    if loss.engine_down:
        return ""
    if loss.exit_status == KILLED and not loss.stopped_by_host:
        return "it was killed from outside, by a user or because the host ran out of memory"
    if loss.exit_status in ENDING_SIGNALS:
        return f"it got {ENDING_SIGNALS[loss.exit_status]} from outside"
    if loss.stopped_by_host:
        return "it was stopped from outside"
    if loss.exit_status:
        return f"it ended with status {loss.exit_status}"
    return "the link to it was cut" if loss.exit_status == 0 else ""
