"""Which processes a command started, and ending them."""

from __future__ import annotations

import os
import time

from .clock import Clock
from .kernel_files import read
from .linux import AsOwnerOf, signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Table = dict[int, "ProcessStat"]

_ROUNDS_BEFORE_STOPPING = 4
_KILL_SECONDS = 10.0
TCP_LISTEN, _UDP_UNCONNECTED, _UNIX_ACCEPTING = b"0A", b"07", b"00010000"


class ProcessStat:
    def __init__(self, pid: int, stat: bytes) -> None:
        fields = stat.rpartition(b")")[2].split()
        self.pid, self.parent, self.session = pid, int(fields[1]), int(fields[3])
        self.stopped = fields[0] == b"T"
        self.threads = int(fields[17])
        self.dead = fields[0] in b"ZX" and self.threads <= 1
        self.identity = (pid, int(fields[19]))
        """With its start time, since pids are used again."""


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def has_children() -> bool:
    """Return True while any process lives, as orphans come to PID 1. A listing could miss one that keeps forking."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def scan() -> Table:
    return {pid: ProcessStat(pid, stat) for pid in pids() if (stat := read(f"/proc/{pid}/stat"))}


def find(pid: int) -> ProcessStat | None:
    """Return a process if it is alive."""
    process = ProcessStat(pid, stat) if (stat := read(f"/proc/{pid}/stat")) else None
    return None if process is None or process.dead else process


def ancestry(table: Table, pid: int) -> list[ProcessStat]:
    """Return the process, then its ancestors up to the one that hangs from PID 1."""
    line: list[ProcessStat] = []
    while pid in table and len(line) <= len(table):
        line.append(table[pid])
        pid = table[pid].parent
    return line


def started_since(table: Table, earlier: set[tuple[int, int]], leader: int, other_sessions: set[int]) -> set[int]:
    """Return what `leader`'s command started: all that is newer than it and cannot be traced to something else."""
    foreign = (other_sessions | {each.session for each in table.values() if each.identity in earlier}) - {leader}
    found = set()
    for pid in table:
        line = ancestry(table, pid)
        if line[-1].session not in foreign and not any(each.identity in earlier for each in line):
            found.add(pid)
    return found


def listening_sockets() -> tuple[set[str], set[str]]:
    """Return the TCP and UDP ones, and the Unix ones, as links in /proc/PID/fd name them."""

    def named(file: str, state_column: int, state: bytes, inode_column: int) -> set[str]:
        rows = [line.split() for line in read(f"/proc/net/{file}").splitlines()]
        rows = [row for row in rows if len(row) > inode_column and row[state_column] == state]
        return {f"socket:[{os.fsdecode(row[inode_column])}]" for row in rows}

    states = {"tcp": TCP_LISTEN, "tcp6": TCP_LISTEN, "udp": _UDP_UNCONNECTED, "udp6": _UDP_UNCONNECTED}
    return {link for file, state in states.items() for link in named(file, 3, state, 9)}, named(
        "unix", 3, _UNIX_ACCEPTING, 6
    )


def open_files(pid: int) -> dict[str, str]:
    """Return what a process has open, by descriptor."""
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return {}
    found = {}
    with AsOwnerOf(pid):
        for name in names:
            try:
                found[name] = os.readlink(f"/proc/{pid}/fd/{name}")
            except OSError:
                continue
    return found


def processor_times(pid: int) -> dict[str, tuple[float, float]]:
    """Return, by thread, the seconds for which it has run and those for which it has queued for a processor."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return {}
    rows = {thread: read(f"/proc/{pid}/task/{thread}/schedstat").split() for thread in threads}
    return {thread: (int(row[0]) / 1e9, int(row[1]) / 1e9) for thread, row in rows.items() if row}


def holds(pid: int, sockets: set[str]) -> bool:
    return bool(sockets) and not sockets.isdisjoint(open_files(pid).values())


def services(table: Table, among: set[int], leader: int) -> set[tuple[int, int]]:
    """Return those that listen. Unix sockets count only for daemons, as agent programs use them internally."""
    network, unix = listening_sockets()
    return {
        table[pid].identity
        for pid in among - {leader}
        if holds(pid, network if ancestry(table, pid)[-1].pid == leader else network | unix)
    }


def send(targets: Iterable[int], number: int) -> None:
    for pid in targets:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def end(choose: Callable[[Table], set[int]]) -> None:
    """Kill what `choose` picks, until it picks nothing alive or new.

    Nothing is reaped meanwhile, so a process that forks and exits faster than a scan still leaves new zombies.
    If they keep coming, the whole workspace is held still for a moment.
    """
    seen: set[int] = set()
    paused: set[int] | None = None
    clock = Clock()
    rounds, deadline = 0, clock.now() + _KILL_SECONDS
    while clock.now() < deadline:
        table = scan()
        chosen = choose(table)
        send(chosen, signal.SIGKILL)
        if chosen <= seen:
            if all(table[pid].dead for pid in chosen):
                break
            time.sleep(0.001)
            continue
        seen |= chosen
        rounds += 1
        if rounds == _ROUNDS_BEFORE_STOPPING:
            paused = {pid for pid, process in table.items() if process.stopped}
            send([-1], signal.SIGSTOP)
    if paused is not None:
        send(set(pids()) - paused, signal.SIGCONT)
