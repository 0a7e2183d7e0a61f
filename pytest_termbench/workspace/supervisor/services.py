"""Services: starting and stopping them, and knowing their processes whoever started those."""

from __future__ import annotations

import os
import stat
import time

from . import processes, sockets
from .clock import TICK, Clock
from .kernel_files import read
from .linux import AsOwnerOf, signal
from .pipes import Outlet
from .writing import Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator
    from typing import Any, TypeVar

    from .accounts import Account
    from .launcher import Launcher
    from .loop import Loop

    T = TypeVar("T")
    Steps = Generator[float, None, T]
    """Work that yields the seconds for which it has nothing to do."""

_FIRST_MARK = 1 << 40
_STOP_SECONDS = 10.0
_SETTLING_SECONDS = 0.2
_SHOWN = 2000
_MAX_FILES = 1000


def perform(loop: Loop, steps: Iterator[float]) -> None:
    """Carry out `steps` between the loop's other work."""

    def step() -> None:
        if (pause := next(steps, None)) is not None:
            loop.after(pause, step)

    step()


def wait(done: Callable[[], object], seconds: float) -> Steps[bool]:
    """Wait until `done`, for at most this long with pauses of the workspace left out. Return whether it came."""
    clock, pause = Clock(), 0.002
    deadline = clock.now() + seconds
    while not done():
        if clock.now() > deadline:
            return False
        yield pause
        pause = min(pause * 1.5, TICK / 2)
    return True


def _mark(pid: int) -> int:
    """Return the number of the service from which a process descends, or 0.

    It is kept in the hard limit on file locks. Linux ignores that limit, and daemons inherit it and cannot raise it.
    """
    words = read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split()
    return int(words[1]) if words and words[1].isdigit() and int(words[1]) >= _FIRST_MARK else 0


def title(pid: int) -> str:
    return os.fsdecode(read(f"/proc/{pid}/cmdline")[:4096].replace(b"\0", b" ").strip())


def _open_regular(path: str, flags: int) -> int:
    """Open a file that the agent may have made a link or a FIFO."""
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW, 0o644)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not a regular file")
    return fd


def _end_of(path: str, start: int = 0) -> str:
    try:
        with open(_open_regular(path, os.O_RDONLY), "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _SHOWN, start))
            return file.read(_SHOWN).decode(errors="replace").strip()
    except OSError:
        return ""


class Script:
    """A short command about a service, such as its `ready`."""

    def __init__(self, service: Service, command: str, account: Account, env: dict[str, str]) -> None:
        self.code: int | None = None
        self.pid, self._output = 0, b""
        self._outlet = Outlet(service.loop)
        self._outlet.sink = self._take
        fds = dict.fromkeys((1, 2), self._outlet.far_end)
        cwd = service.cwd if os.path.isdir(service.cwd) else "/"
        try:
            self.pid = service.launcher.bash(["-c", "--", command], fds, account, cwd, service.env | env)
            service.loop.on_exit[self.pid] = self._ended
        except OSError as error:
            self.code, self._output = 126, f"cannot start the command: {error}".encode()

    def finish(self, seconds: float, unless: Callable[[], object] = bool) -> Steps[bool]:
        """Wait for it, end it if it takes too long, and return True if it succeeded."""
        yield from wait(lambda: self.code is not None or unless(), seconds)
        self.outcome = "did not end in time" if self.code is None else f"exited with {self.code}"
        if self.code is None:
            processes.send([-self.pid], signal.SIGKILL)
        self._outlet.drain()
        if output := self._output.decode(errors="replace").strip():
            self.outcome += f": {output}"
        return self.code == 0

    def _take(self, data: bytes) -> None:
        self._output = (self._output + data)[-_SHOWN // 4 :]

    def _ended(self, code: int) -> None:
        self.code = code


class Service:
    """Its actions return what went wrong, or nothing."""

    def __init__(self, services: Services, mark: int, definition: dict[str, Any]) -> None:
        self.loop, self.launcher, self._services, self.mark = services.loop, services.launcher, services, mark
        self.definition = definition
        self.name: str = definition["name"]
        self.cwd: str = definition["cwd"]
        self.env: dict[str, str] = definition["env"]
        self.main: tuple[int, int] | None = None
        self.exit_code: int | None = None
        """Of the last main process, unless it was asked to stop."""
        self.own_failure = ""
        """How it failed, if that was before any command had run that could have made it."""
        self._commands = self.launcher.commands
        self.since = time.time()
        self.activity = ""
        """The action under way."""
        self.on_end: list[Callable[[], None]] = []
        """What to call when the main process has ended."""
        self._ports: set[int] = set()
        self._titles = {definition["command"].strip()}
        self._log_start = 0
        self._heirs: set[tuple[int, int]] | None = None
        """The processes that it had when its `ready` first held."""

    def members(self, table: processes.Table) -> set[int]:
        """Return its live processes: what it started, and a copy that was started by hand with its descendants."""
        marks = {pid: _mark(pid) for pid, process in table.items() if not process.dead}
        tops = self._copies(table, marks) | {pid for pid in marks if table[pid].identity == self.main}
        lines = {pid: {each.pid for each in processes.ancestry(table, pid)} for pid in marks}
        return {pid for pid, mark in marks.items() if mark == self.mark or lines[pid] & tops}

    def main_pid(self) -> int:
        """Return the pid of its main process, or 0 if it is down. What a dead one left behind counts if it listens."""
        if self.main and (process := processes.find(self.main[0])) and process.identity == self.main:
            return process.pid
        table = processes.scan()
        marks = {pid: _mark(pid) for pid, process in table.items() if not process.dead}
        left = {pid for pid in sockets.holders(self._ports) if marks.get(pid) == self.mark}
        return self._follow(table, self._copies(table, marks) | left)

    def listeners(self) -> list[sockets.Listener]:
        return sockets.held_by(self.members(processes.scan()))

    def act(self, action: str, seconds: float) -> Steps[str]:
        """Start, stop, restart or reload it, after any action that is under way."""
        if not (yield from wait(lambda: not self.activity, seconds)):
            return f"is still busy with an earlier {self.activity}"
        self.activity = action
        try:
            if action == "reload":
                return (yield from self._reload(seconds))
            if action != "start":
                self.activity = "stop"
                yield from self._stop()
                self.activity = action
            return "" if action == "stop" else (yield from self._start(seconds))
        except (OSError, LookupError, ValueError) as error:
            return f"cannot be given a {action}: {error}"
        finally:
            self.activity = ""

    def describe(self) -> dict[str, Any]:
        main = self.main_pid()
        members = sorted(self.members(processes.scan()))[:50]
        shown = {key: (self.definition[key] or "")[:4000] for key in ("command", "stop", "reload", "log", "pidfile")}
        return shown | {
            "name": self.name,
            "user": self.definition["user"] or self.launcher.user.name,
            "cwd": self.cwd,
            "env": {name: value[:200] for name, value in list(self.env.items())[:50]},
            "main": main,
            "by_hand": bool(main) and _mark(main) != self.mark,
            "exit_code": self.exit_code,
            "since": self.since,
            "processes": [(pid, title(pid)[:200]) for pid in members],
        }

    def end_of_log(self, start: int = 0) -> str:
        return _end_of(self.definition["log"], start)

    def learn(self) -> None:
        """Note the ports and the command lines by which a copy can be known."""
        if not (main := self.main_pid()):
            return
        table = processes.scan()
        members = self.members(table)
        self._ports = {each.port for each in sockets.held_by(members)} or self._ports
        wrapped = title(main).startswith("bash --noprofile")
        tops = [pid for pid in members if table[pid].parent == main] if wrapped else [main]
        self._titles |= {text for text in map(title, tops) if text and not text.startswith("sleep ")}

    def _copies(self, table: processes.Table, marks: dict[int, int]) -> set[int]:
        """Return what its pidfile names, what has its command line, and what the agent has put on its port."""
        free = {pid for pid, mark in marks.items() if not mark and pid not in self.launcher.sessions}
        found = {pid for pid in free if title(pid) in self._titles}
        if free := {pid for pid in free if not self._services.was_there(table, pid)}:
            found |= sockets.holders(self._ports, free)
        named = _end_of(self.definition["pidfile"]).split()[:1] if self.definition["pidfile"] else []
        return found | {pid for pid in marks if [str(pid)] == named}

    def _follow(self, table: processes.Table, candidates: set[int]) -> int:
        """Make the oldest of these the main process."""
        if not candidates:
            return 0
        pid = min(candidates, key=lambda pid: (table[pid].identity[1], pid))
        self.main, self.exit_code, self.since = table[pid].identity, None, time.time()
        if table[pid].parent == 1:
            self.loop.on_exit.setdefault(pid, lambda code: self._ended(table[pid].identity, code))
        return pid

    def _ended(self, identity: tuple[int, int], code: int) -> None:
        if identity != self.main:
            return
        table = processes.scan()
        known = {pid for pid, each in table.items() if self._heirs is None or each.identity in self._heirs}
        heirs = {pid for pid in known if not table[pid].dead and _mark(pid) == self.mark}
        # A program that makes itself a daemon ends well, and leaves its child.
        if code or self.activity == "stop" or not self._follow(table, heirs):
            self.main, self.exit_code, self.since = None, code, time.time()
            if code and not self.activity and self.launcher.commands == self._commands:
                self.own_failure = self._with_log(f"ended by itself with status {code}, before any command had run")
            self._tell_end()

    def _tell_end(self) -> None:
        for action in self.on_end:
            action()

    def _start(self, seconds: float) -> Steps[str]:
        if not self.main_pid():
            self._kill()
            self._launch()
        ready, taken = self.definition["ready"], self._is_port_taken()
        clock, last = Clock(), ""
        deadline = clock.now() + seconds

        def ended() -> bool:
            clock.now()
            self.loop.reap()
            return not self.main and not self.main_pid()

        if not ready:
            yield from wait(ended, _SETTLING_SECONDS)
        while not ended():
            script = Script(self, ready, self.launcher.user, {}) if ready else None
            if script and not (yield from script.finish(max(deadline - clock.now(), 1), ended)):
                last = f"`{ready.strip()}` {script.outcome}"
            elif taken and not self.listeners():
                last = "another process holds its port"  # And it may be that one which has answered.
            elif not ended():
                self.learn()
                if ready and self._heirs is None:
                    self._heirs = {process.identity for process in processes.scan().values()}
                return ""
            if clock.now() > deadline and not ended():
                return self._with_log(f"is running, but was not ready in {seconds:g} s: {last}")
            yield from wait(ended, min((clock.now() - deadline + seconds) / 4, 0.25))
        return self._with_log(f"ended with status {self.exit_code} before it was ready")

    def _is_port_taken(self) -> bool:
        return any(each.port in self._ports for each in sockets.listeners()) if self._ports else False

    def _launch(self) -> None:
        account = self.launcher.account(self.definition["user"])
        log = self._open_log(account)
        arguments = ["-c", "--", self.definition["command"]]
        pid = self.launcher.bash(arguments, {1: log, 2: log}, account, self.cwd, self.env, mark=self.mark)
        identity = processes.ProcessStat(pid, read(f"/proc/{pid}/stat")).identity
        self.main, self.exit_code, self.since, self._heirs = identity, None, time.time(), None
        self.loop.on_exit[pid] = lambda code: self._ended(identity, code)

    def _open_log(self, account: Account) -> int:
        path = self.definition["log"]
        if os.path.realpath(path) == os.devnull:
            return os.open(os.devnull, os.O_WRONLY)
        if not os.path.lexists(path):
            Writer(account).file(path, b"")
            os.chmod(path, 0o644)
        fd = _open_regular(path, os.O_WRONLY | os.O_APPEND)
        self._log_start = os.fstat(fd).st_size
        return fd

    def _with_log(self, problem: str) -> str:
        path, text = self.definition["log"], self.end_of_log(self._log_start)
        return f"{problem}\nThe end of {path}:\n{text}" if text else f"{problem}\nIt wrote nothing to {path}."

    def _stop(self) -> Steps[None]:
        if main := self.main_pid():
            if not (self.definition["stop"] and (yield from self._script("stop", main).finish(_STOP_SECONDS))):
                processes.send([main], signal.SIGTERM)
            processes.send([main], signal.SIGCONT)
            yield from wait(lambda: not processes.find(main), _STOP_SECONDS)
        # A shell that wraps the program does not pass the signal on.
        processes.send(left := self._to_be_ended(processes.scan()) - {main}, signal.SIGTERM)
        yield from wait(lambda: not any(map(processes.find, left)), _STOP_SECONDS / 2)
        self._kill()
        self.main, self.exit_code, self.since = None, None, time.time()
        self._tell_end()

    def _to_be_ended(self, table: processes.Table) -> set[int]:
        """Return all its processes. With a `stop` of its own, only those in a new one's way, so sessions live on."""
        members = self.members(table)
        if not self.definition["stop"]:
            return members
        return sockets.holders(self._ports, members) | {pid for pid in members if table[pid].identity == self.main}

    def _kill(self) -> None:
        processes.end(self._to_be_ended)
        self.main = None
        self.loop.reap()  # A daemon takes a dead one that its pidfile names for a live one.

    def _reload(self, seconds: float) -> Steps[str]:
        if not (main := self.main_pid()):
            return "is not running, so it cannot be reloaded"
        if self.definition["reload"]:
            script = self._script("reload", main)
            return "" if (yield from script.finish(seconds)) else f"was not reloaded: the command {script.outcome}"
        table = processes.scan()
        wrapped = title(main).startswith("bash --noprofile") and "trap" not in self.definition["command"]
        processes.send([pid for pid in table if table[pid].parent == main] if wrapped else [main], signal.SIGHUP)
        died = yield from wait(lambda: not processes.find(main), _SETTLING_SECONDS)
        return "has ended, as it does not handle SIGHUP" if died and not self.main_pid() else ""

    def _script(self, key: str, main: int) -> Script:
        account = self.launcher.account(self.definition["user"])
        return Script(self, self.definition[key], account, {"MAINPID": str(main)})


class Services:
    def __init__(self, loop: Loop, launcher: Launcher) -> None:
        self.loop, self.launcher = loop, launcher
        self.by_name: dict[str, Service] = {}
        self._earlier: set[tuple[int, int]] | None = None

    def add(self, definition: dict[str, Any]) -> Service:
        service = self.by_name[definition["name"]] = Service(self, _FIRST_MARK + len(self.by_name), definition)
        return service

    def members(self, table: processes.Table) -> set[int]:
        return {pid for service in self.by_name.values() for pid in service.members(table)}

    def files_in_use(self, folder: str) -> list[str]:
        """Return the files in a folder that services have open for writing."""
        found = set()
        for pid in self.members(processes.scan()):
            for fd, path in processes.open_files(pid).items():
                with AsOwnerOf(pid):
                    flags = read(f"/proc/{pid}/fdinfo/{fd}").split()[3:4] if path.startswith(f"{folder}/") else []
                if flags and int(flags[0], 8) & os.O_ACCMODE:
                    found.add(path)
        return sorted(found)[:_MAX_FILES]

    def owner(self, pid: int) -> Service | None:
        """Return the service from whose command a process descends."""
        mark = _mark(pid)
        return next((service for service in self.by_name.values() if service.mark == mark), None)

    def hand_over(self) -> None:
        """Note what runs before the agent first comes."""
        if self._earlier is None:
            self._earlier = {process.identity for process in processes.scan().values()}
        for service in self.by_name.values():
            service.learn()

    def was_there(self, table: processes.Table, pid: int) -> bool:
        """Return True for a process that the scenario started, and not the agent."""
        return self._earlier is None or any(each.identity in self._earlier for each in processes.ancestry(table, pid))
