"""Noticing a background job that finishes the agent's work after its time is up."""

import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

from pytest_termbench.formats.terminal_bench.snapshots import levels
from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.process import Process
from pytest_termbench.workspace.protocol import Workspace

_CLOCK = "/logs/.clock"
_PATH = re.compile(r"(?<![\w./:~])/(?!(?:proc|dev|sys|logs|tests)(?![\w-]))\w[\w./-]*")


@contextmanager
def late_work(
    workspace: Workspace, prompt: str, background_processes: Sequence[Process], time_left: float | None
) -> Iterator[list[str]]:
    """Give a list that, after the block, describes any such job. A service does not finish, so it is spared."""
    late: list[str] = []
    if time_left is None or not background_processes:
        yield late
        return
    # Files are dated by the container's clock, which need not be ours.
    workspace.upload(_CLOCK, Tree({ROOT: Entry.file("")}), user="root", replace=True)
    clock = workspace.survey([_CLOCK]).get(_CLOCK)
    checks_ended = Event()
    with ThreadPoolExecutor(1, "termbench-late-work") as pool:
        watch = pool.submit(_running_at_the_limit, workspace, time_left, checks_ended)
        try:
            yield late
        finally:
            checks_ended.set()
    paused, running = watch.result()
    overdue = [process for process in background_processes if process.pid in running]
    pids = {process.pid for process in overdue}
    jobs = [process for process in overdue if process.parent not in pids]
    if clock is None or not jobs:
        return
    alive = {process.pid for process in workspace.processes()}
    serving = {pid for process in background_processes if process.listening for pid in (process.pid, process.parent)}
    ended = [job for job in jobs if job.pid not in alive | serving]
    if not ended:
        return
    named = [path.rstrip("./") + inside for path in _PATH.findall(prompt)[:100] for inside in ("", "/*")]
    stamps = workspace.survey([*named, *levels(workspace, 1 if workspace.workdir == "/" else 3)])
    limit = clock.ctime_ns + (time_left + paused) * 1e9
    if written := sorted(path for path, stamp in stamps.items() if stamp.kind != "dir" and stamp.ctime_ns >= limit):
        late.append(
            f"the background job `{ended[0].command[:200]}` ended after the time limit and {written[0]} changed"
        )


def _running_at_the_limit(workspace: Workspace, time_left: float, cancelled: Event) -> tuple[float, set[int]]:
    """Wait out the agent's time. Return by how much pauses put that moment off, and the processes alive at it."""
    started = time.time()  # Like the dates of files, and unlike the monotonic clock, it goes on in a sleeping machine.
    with AgentClock(workspace) as clock, suppress(TermbenchError):  # The verifier's run reports the same fault.
        while (left := time_left - clock.seconds) > 0:
            if cancelled.wait(left):
                return 0.0, set()
        paused = time.time() - started - clock.seconds
        # A process with no command line is already on its way out.
        return paused, {process.pid for process in workspace.processes() if process.command}
    return 0.0, set()
