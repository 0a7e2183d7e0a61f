"""The requests that the supervisor answers. Each ends with one `done` or `failed`."""

from __future__ import annotations

import os
import resource

from . import entrypoint, inspection, linux, processes
from .jobs import ShellJob, ShellJobs
from .kernel_files import read
from .launcher import Launcher
from .linux import signal
from .loop import Loop
from .memory import ControlGroup
from .pipes import Inlet, Outlet
from .shell import Shell
from .snapshot import Snapshot
from .tunnels import TunnelPorts
from .watchdog import ProcessCap, Watchdog
from .wire import EVENTS, NAME_SERVER
from .writing import Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNCLAIMED_SECONDS = 120.0
_LONGEST_ARGUMENT = 100_000
_SCRIPT = 250
_RESOLVER = "/etc/resolv.conf"
_ROWS_AT_ONCE = 100


def _leave() -> None:
    os._exit(0)


def _ensure_name_server() -> None:
    """Name the gateway's server if the engine has named none, as Podman does not for a container with no network."""
    if not any(line.startswith(b"nameserver") for line in read(_RESOLVER).splitlines()):
        with open(_RESOLVER, "a") as file:
            file.write(f"\nnameserver {NAME_SERVER}\n")


class Supervisor:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._tunnels = TunnelPorts(loop)
        self._image_processes: set[tuple[int, int]] = set()
        self._image_session = 0
        # The owner may die before it attaches, and then no end of input ever comes.
        loop.after(_UNCLAIMED_SECONDS, _leave)

    def handle(self, number: int, operation: str, arguments: dict[str, Any]) -> None:
        try:
            getattr(self, f"do_{operation}")(number, **arguments)
        except (OSError, LookupError, ValueError, OverflowError, RecursionError) as error:
            self._loop.send(number, "failed", str(error)[:2000])

    def do_start(
        self,
        number: int,
        user: str | None,
        workdir: str,
        env: dict[str, str],
        writable_root: bool,
        entry: tuple[list[str], str, str] | None,
        memory: int | None,
        caps: tuple[int | None, list[str]] | None,
        own_folders: list[str],
        root: tuple[int | None, int | None] | None,
        services: bool,
        has_gateway: bool,
        counted: tuple[int | None, list[str]] | None,
    ) -> None:
        self._loop.cancel(_leave)
        if has_gateway:
            _ensure_name_server()
        process_limit, folders = caps or (None, [])
        self._launcher = Launcher(user, workdir, env, process_limit)
        self._jobs = ShellJobs(
            self._loop, self._launcher, self._tunnels, ControlGroup(memory), spare_services=writable_root or services
        )
        self._shell = Shell(self._jobs)
        self._writable_root = writable_root
        if not writable_root:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        Writer(self._launcher.user).folder(workdir)
        for folder in own_folders:
            if folder != "/tmp":
                os.chown(folder, self._launcher.user.uid, self._launcher.user.gid)
            os.chmod(folder, 0o1777 if folder == "/tmp" else 0o755)
        if root:
            self._limit_root(*root)
        if services:
            from .control import Control

            self._control = Control(self._loop, self._launcher, as_root=bool(root))
            self._jobs.declared = self._control.services.members
        self._has_services = services
        if caps:
            self._launcher.on_spawn.append(Watchdog(self._loop, memory, folders).wake)
        if counted:
            self._launcher.on_spawn.append(Watchdog(self._loop, None, counted[1]).wake)
            if counted[0]:
                self._launcher.on_spawn.append(ProcessCap(self._loop, counted[0]).wake)
        if entry:
            self._image_session = entrypoint.start(self._launcher, *entry)
            self._image_processes = {process.identity for process in processes.scan().values()}
        self._loop.send(number, "done")

    def do_shell(self, number: int, command: bytes, timeout: float, limit: int, room: int) -> None:
        self._launcher.commands += 1
        for action in self._launcher.on_spawn:  # The shell starts its processes by itself.
            action()
        job = ShellJob(self._jobs, number, timeout, limit, room)
        try:
            self._shell.execute(job, command)
        except OSError as error:
            job.fail(error)

    def do_run(
        self,
        number: int,
        command: bytes,
        timeout: float,
        limit: int,
        room: int,
        cwd: str,
        env: dict[str, str],
        user: str | None,
        stdin: bytes,
        stream: bool,
    ) -> None:
        self._launcher.commands += 1
        job = ShellJob(self._jobs, number, timeout, limit, room, stream=stream)
        try:
            account = self._launcher.account(user)
            stdout, stderr = Outlet(self._loop), Outlet(self._loop)
            fds = {1: stdout.far_end, 2: stderr.far_end}
            if stdin:
                fds[0] = self._feed(stdin)
            if len(command) > _LONGEST_ARGUMENT:
                fds[_SCRIPT] = self._feed(command)
                command = b'eval "$(</dev/fd/%d)" %d<&-' % (_SCRIPT, _SCRIPT)
            pid = self._launcher.bash(["-c", "--", command], fds, account, cwd, env, watcher=self._jobs.watcher)
        except (OSError, LookupError) as error:
            job.fail(error)
            return
        job.follow(pid, stdout, stderr)
        self._loop.on_exit[pid] = job.finish

    def do_write(self, number: int, user: str | None, steps: list[tuple[Any, ...]]) -> None:
        self._launcher.commands += 1
        writer = Writer(self._launcher.account(user))
        for step, *arguments in steps:
            getattr(writer, step)(*arguments)
        self._loop.send(number, "done")

    def do_download(self, number: int, path: str, contents: bool, wanted: list[str]) -> None:
        Snapshot(self._loop, number, contents=contents).send(path, wanted)

    def do_stop(self, number: int, keep_services: bool) -> None:
        if not (keep_services or self._image_session or self._has_services):
            processes.send([-1], signal.SIGKILL)
        for job in list(self._jobs.running):
            job.abort(spare_services=keep_services and self._jobs.spare_services)
        self._shell.end()
        if not keep_services:
            processes.end(self._started_by_commands)
        self._loop.reap()
        if not self._writable_root:
            os.chmod("/tmp", 0o1777)  # In a sandbox with one uid, the agent owns it.
        self._loop.send(number, "done")

    def do_new_shell(self, number: int, user: str | None) -> None:
        self._launcher.user = self._launcher.account(user)
        self._shell.end()
        self._shell = Shell(self._jobs)
        self._loop.send(number, "done")

    def do_add_service(self, number: int, definition: dict[str, Any]) -> None:
        self._control.add(number, definition)

    def do_begin_turn(self, number: int, probes: list[tuple[str, str | None, float]]) -> None:
        self._control.begin_turn(number, probes)

    def do_sample(self, number: int) -> None:
        self._control.sample(number)

    def do_end_turn(self, number: int) -> None:
        self._control.end_turn(number)

    def do_ended_services(self, number: int) -> None:
        self._jobs.memory.check()
        services = self._control.services.by_name.values()
        self._send_rows(number, [(each.name, each.exit_code or 0, each.own_failure) for each in services])

    def do_service_files(self, number: int) -> None:
        self._send_rows(number, [(path,) for path in self._control.services.files_in_use(self._launcher.workdir)])

    def do_watch(self, number: int, **wanted: Any) -> None:
        from .watcher import Watcher  # Few scenarios need it, and those ask before the agent comes.

        self._jobs.watcher = self._jobs.watcher or Watcher(self._loop, self._launcher.sessions)
        self._jobs.watcher.start(**wanted)
        self._loop.send(number, "done")

    def do_acts(self, number: int) -> None:
        self._send_rows(number, self._jobs.watcher.stop() if self._jobs.watcher else [], at_once=1)

    def do_note_programs(self, number: int, script: str) -> None:
        self._programs = self._launcher.programs(script)
        self._loop.send(number, "done")

    def do_replaced_programs(self, number: int) -> None:
        self._send_rows(number, [(path,) for path in self._programs.replaced()])

    def do_service_logs(self, number: int) -> None:
        self._send_rows(number, [(name, each.end_of_log()) for name, each in self._control.services.by_name.items()])

    def do_survey(self, number: int, patterns: list[str]) -> None:
        self._send_rows(number, inspection.survey(patterns))

    def do_processes(self, number: int) -> None:
        self._send_rows(number, inspection.running(leave_out=self._shell.pid))

    def do_network_devices(self, number: int) -> None:
        from .tun import other_devices

        self._send_rows(number, [(name,) for name in other_devices()])

    def do_ping(self, _: int, sent: float) -> None:
        self._jobs.now()
        self._loop.send(EVENTS, "pong", sent, self._jobs.clock.paused)

    def do_listen(self, number: int, wanted: int) -> None:
        self._loop.send(number, "done", self._tunnels.listen(wanted))

    def do_connection(self, _: int, connection: int, event: str, data: bytes) -> None:
        if connection in self._tunnels.connections:
            self._tunnels.receive(connection, event, data)

    def _limit_root(self, largest_file: int | None, quota: int | None) -> None:
        linux.bound_capabilities()
        os.chmod("/", 0o755)  # Podman's is 555.
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        if quota:
            from .quota import Quota

            Quota(self._loop, quota)

    def _send_rows(self, number: int, rows: list[Any], at_once: int = _ROWS_AT_ONCE) -> None:
        for start in range(0, len(rows), at_once):
            self._loop.send(number, "rows", rows[start : start + at_once])
        self._loop.send(number, "done", [])

    def _feed(self, data: bytes) -> int:
        inlet = Inlet(self._loop)
        inlet.write(data, last=True)
        return inlet.far_end

    def _started_by_commands(self, table: processes.Table) -> set[int]:
        started = processes.started_since(table, self._image_processes, 0, {self._image_session})
        return started - self._jobs.declared(table)


def main() -> None:
    if os.getpid() != 1:
        raise SystemExit("the supervisor signals every process that it can see, so it runs only as PID 1")
    os.umask(0o022)
    os.chdir("/")
    loop = Loop()
    linux.protect_supervisor()
    loop.serve(Supervisor(loop).handle)
