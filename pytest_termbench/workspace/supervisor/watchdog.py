"""Caps on memory and on the numbers of files and processes, where no control group or mount option sets them.

They are checked only while there is a process, as hundreds of workspaces may be waiting for their models.
"""

from __future__ import annotations

import os
import time

from . import processes
from .kernel_files import read
from .linux import signal, wake_promptly
from .wire import MAX_FILES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop

_INTERVAL = 0.1
_BOMB_INTERVAL, _ALERT_SECONDS = 0.01, 1.0


def _total(path: str, *names: bytes) -> int:
    return 1024 * sum(int(line.split()[1]) for line in read(path).splitlines() if line.startswith(names))


def _memory(pid: int) -> int:
    return _total(f"/proc/{pid}/status", b"RssAnon:", b"RssShmem:", b"VmSwap:")


def _own_share(pid: int) -> int:
    """Return a process's memory with each page divided among those that share it, as a server's workers do."""
    return _total(f"/proc/{pid}/smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:") or _memory(pid)


class Watchdog:
    def __init__(self, loop: Loop, memory: int | None, folders: list[str]) -> None:
        self._loop, self._memory = loop, memory
        self._allowed = dict.fromkeys(folders, MAX_FILES)

    def wake(self) -> None:
        self._loop.within(_INTERVAL, self._enforce)

    def _enforce(self) -> None:
        if processes.has_children():
            self.wake()
        # Shares are slow to read, and never add up to more.
        if self._memory and sum(map(_memory, processes.pids())) > self._memory:
            sizes = sorted((_own_share(pid), pid) for pid in processes.pids())
            while sum(size for size, _ in sizes) > self._memory:
                processes.send([sizes.pop()[1]], signal.SIGKILL)
        for folder, allowed in self._allowed.items():
            usage = os.statvfs(folder)
            if usage.f_files - usage.f_ffree > allowed:
                # Nothing tells who made them.
                processes.send([-1], signal.SIGKILL)
                self._allowed[folder] = usage.f_files - usage.f_ffree + 100


class ProcessCap:
    """Kills the largest sessions while there are too many threads. Each command and each service is a session.

    RLIMIT_NPROC would count a user's processes in all of a machine's containers, and does not bind root.
    """

    def __init__(self, loop: Loop, limit: int) -> None:
        self._loop, self._limit = loop, limit
        self._doomed: set[int] = set()
        self._stopped: set[int] = set()
        self._scanned = self._changed = 0.0
        self._last_count = 0
        counters = (f"/sys/fs/cgroup/{folder}pids.current" for folder in ("", "pids/"))
        self._counter = next((path for path in counters if read(path) == b"1\n"), "")  # So it is ours alone.
        wake_promptly()

    def wake(self) -> None:
        """Count often for a while, as a command is beginning."""
        if not self._is_alert():
            self._loop.cancel(self._enforce)
        self._changed = time.monotonic()
        self._loop.within(_BOMB_INTERVAL, self._enforce)

    def _is_alert(self) -> bool:
        return time.monotonic() - self._changed < _ALERT_SECONDS

    def _enforce(self) -> None:
        if (count := self._count()) != self._last_count:
            self._last_count, self._changed = count, time.monotonic()
        if processes.has_children():
            self._loop.within(_BOMB_INTERVAL if self._is_alert() else _INTERVAL, self._enforce)
        self._doomed.clear()
        if count < self._limit:
            if time.monotonic() - self._scanned < 5 * _INTERVAL:
                return
            self._scanned, table = time.monotonic(), processes.scan()
            self._stopped = {pid for pid, each in table.items() if each.stopped}
            if not self._excess(table):
                return
        # First, or a fork bomb would leave a scan no processor, and have filled the memory before its end.
        processes.send([-1], signal.SIGSTOP)
        processes.end(self._excess)
        processes.send(set(processes.pids()) - self._stopped, signal.SIGCONT)

    def _count(self) -> int:
        """Return the number of others, from the control group if it can be read, as a listing takes too long."""
        return int(counted) - 1 if (counted := read(self._counter)) else len(processes.pids())

    def _excess(self, table: processes.Table) -> set[int]:
        sizes: dict[int, int] = {}
        for each in table.values():
            # Zombies count, as they hold a pid, unless they are about to be reaped here.
            if each.session not in self._doomed and not (each.dead and each.parent == 1):
                sizes[each.session] = sizes.get(each.session, 0) + each.threads
        total = sum(sizes.values())
        for size, session in sorted(((size, session) for session, size in sizes.items()), reverse=True):
            if total < self._limit:
                break
            total -= size
            self._doomed.add(session)
        return {pid for pid, each in table.items() if each.session in self._doomed}
