"""The `Workspace` of every back end: a supervisor at the other end of a channel."""

import contextlib
import os
import posixpath
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.observed import Observed, Watch
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.values.uptime import Uptime, UptimeProbe
from pytest_termbench.workspace import transfer
from pytest_termbench.workspace.blame import ENDING_SIGNALS, KILLED, SETTLING_SECONDS, Loss, not_started
from pytest_termbench.workspace.channel import Channel, Replies, SupervisorClient, malformed
from pytest_termbench.workspace.process import Process, Stamp
from pytest_termbench.workspace.protocol import OnOutput
from pytest_termbench.workspace.services import Service
from pytest_termbench.workspace.spec import Disk, NetworkPolicy, WorkspaceSpec
from pytest_termbench.workspace.supervisor.accounts import AGENT, AGENT_HOME, AGENT_ID
from pytest_termbench.workspace.supervisor.memory import HOST_RAN_OUT
from pytest_termbench.workspace.supervisor.wire import MAX_FILES, TOOLS
from pytest_termbench.workspace.tunnel import Tunnels
from pytest_termbench.workspace.watching import Watching

if TYPE_CHECKING:
    from pytest_termbench.workspace.network.gateway import Gateway

RUNTIME = "/.termbench"
"""Where a back end mounts the folder that holds the `supervisor` package."""
PYTHON_ARGUMENTS = (
    *("-I", "-S", "-B", "-X", "utf8", "-c"),
    f"import sys; sys.path.insert(0, '{RUNTIME}'); from supervisor.main import main; main()",
)
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETPCAP", "SETUID", "SYS_PTRACE")
"""Of a supervisor that is root. It keeps SYS_PTRACE to itself: that shows who listens, and sets it above root."""
ROOT_CAPABILITIES = (*CAPABILITIES, "AUDIT_WRITE", "NET_BIND_SERVICE", "SYS_CHROOT")
"""With what servers such as sshd need. Commands get fewer than an engine gives by default."""
HOSTNAME = "workspace"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SHARED_MEMORY = 64 * 1024 * 1024
GRACE = 90.0
"""How long the host bears silence, and how much longer than the supervisor's own limit it waits."""
_FILE_SECONDS = 240.0
_NOTE_BYTES = 100
_PLAIN_ENVIRONMENT = {"LC_ALL": "C.UTF-8", "TZ": "UTC", "TERM": "dumb", "SHELL": "/bin/bash"}


@dataclass(frozen=True)
class Image:
    """What an image says of itself."""

    identity: str
    env: Mapping[str, str] = field(default_factory=dict)
    user: str = "root"
    workdir: str = "/"
    entrypoint: tuple[str, ...] = ()
    healthcheck: Mapping[str, Any] = field(default_factory=dict)
    """As in an image's configuration."""


def working_directory(spec: WorkspaceSpec, image: Image) -> str:
    chosen = posixpath.normpath(posixpath.join(image.workdir, spec.workdir or "."))
    return "/workspace" if chosen == "/" and not spec.writable_root else chosen


def disks(spec: WorkspaceSpec, image: Image) -> list[Disk]:
    """Return the folders that get a file system of their own, parents first."""
    if spec.disks and not spec.as_root:
        raise AttemptError(Stop.UNSUPPORTED, "`disks` need `user: root`")
    if spec.writable_root:
        return []
    paths = ["/tmp", working_directory(spec, image)]
    if not spec.as_root:
        paths += [AGENT_HOME, *(["/run", "/var/log"] if spec.services else [])]
    found = {disk.path: disk for disk in (*map(Disk, paths), *spec.disks)}
    return [replace(disk, size=disk.size or spec.limits.disk) for _, disk in sorted(found.items())]


def tmpfs_limits(disk: Disk) -> str:
    """Return the mount options that cap a disk's files and bytes."""
    return f"nr_inodes={disk.files or MAX_FILES}" + (f",size={disk.size}" if disk.size else "")


def capabilities(spec: WorkspaceSpec) -> tuple[str, ...]:
    """Return the supervisor's, for a spec without `writable_root`."""
    return ROOT_CAPABILITIES if spec.as_root else CAPABILITIES


def first_open_port(spec: WorkspaceSpec) -> int:
    """Return the lowest port that any user may bind. Engines open all, which a real system does not."""
    return 1024 if spec.as_root else 0


def _command_bytes(command: str) -> bytes:
    """Encode a command. Bash cannot hold a NUL, and a model may send half a surrogate pair."""
    try:
        data = command.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        data = command.encode(errors="replace")
    return data.replace(b"\0", b"")


def _plain(env: Mapping[str, str]) -> dict[str, str]:
    """Copy variables as plain strings, since marshal refuses subclasses of `str`."""
    return {str(name): str(value) for name, value in env.items()}


class SupervisedWorkspace:
    """`confined` means no control groups, so the supervisor keeps the caps, and one user unless `as_root`.

    Such a back end gives `host_has_killed`, which says whether the host has run out of memory since the start.
    `counted` means that nothing else caps its processes and files, so the supervisor counts them, and kills.
    A `gateway` is the workspace's only way out, and is closed with it.
    `put_first` is given where room is scarce. It lets the calling thread's next start pass those that wait.
    """

    def __init__(
        self,
        channel: Channel,
        spec: WorkspaceSpec,
        image: Image,
        *,
        confined: bool = False,
        counted: bool = False,
        host_has_killed: Callable[[], bool] = lambda: False,
        gateway: "Gateway | None" = None,
        put_first: Callable[[], None] | None = None,
    ) -> None:
        self._gateway, self.counted, self._put_first = gateway, counted, put_first
        self.workdir = working_directory(spec, image)
        self.image, self.image_user = image.identity, image.user
        self.image_healthcheck = image.healthcheck
        self._limits, self._confined, self._host_has_killed = spec.limits, confined, host_has_killed
        self._agent_thread: threading.Thread | None = None
        self.as_root, self._has_services = spec.as_root, spec.services
        self._services: set[str] = set()
        self._probes: Sequence[UptimeProbe] = ()
        self._watching: Watching | None = None
        self._tunnels = Tunnels(self._tell_connection)
        self._client = SupervisorClient(channel, self._tunnels.receive)
        try:
            self._start(spec, image)
        except BaseException as error:
            self.close()
            if isinstance(error, AttemptError) and error.stop_reason == Stop.WORKSPACE_FAILED:
                raise not_started(str(error).partition(": ")[2] or str(error), fatal=error.fatal) from error
            raise

    @property
    def paused(self) -> float:
        """The seconds for which the workspace was held up while this process ran and waited for it."""
        return self._client.waiting.paused

    def hand_over(self) -> None:
        """Hold nothing against the agent until the next command or upload, which will be its first."""
        self._client.agent_has_acted, self._agent_thread = False, threading.current_thread()

    def shell(self, command: str, *, timeout: float) -> CommandResult:
        return self._command("shell", command, timeout, self._limits.output, None)

    def run(
        self,
        command: str,
        *,
        timeout: float,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: bytes = b"",
        on_output: OnOutput | None = None,
        output_limit: int | None = None,
    ) -> CommandResult:
        result = self._command(
            "run",
            command,
            timeout,
            self._limits.output if output_limit is None else output_limit,
            on_output,
            cwd=self._absolute(cwd or "."),
            env=_plain(env or {}),
            user=self._user(user),
            stdin=stdin,
            stream=on_output is not None,
        )
        if result.exit_code in ENDING_SIGNALS:
            # As `confirm_alive` does, but for every caller, and with a request that an agent cannot kill.
            time.sleep(SETTLING_SECONDS)
            self.survey([])
        return result

    def upload(self, path: str, tree: Tree, *, user: str | None = None, replace: bool = False) -> None:
        for steps in transfer.upload_batches(self._absolute(path), tree, replace=replace):
            self._note_action()
            try:
                self._call("write", _FILE_SECONDS, user=self._user(user), steps=steps)
            except WorkspaceDestroyedError as error:
                raise WorkspaceDestroyedError(f"cannot upload to {path}, as {error}") from None

    def download(self, path: str = ".", *, contents: bool = True, wanted: Sequence[str] = ()) -> Tree:
        root = self._absolute(path)
        names = [posixpath.normpath(name).removeprefix(f"{root}/") for name in wanted]
        with self._replies("download", 0, _FILE_SECONDS, path=root, contents=contents, wanted=names) as replies:
            return transfer.received_tree(replies)

    def survey(self, patterns: Sequence[str]) -> Mapping[str, Stamp]:
        rows = self._rows("survey", (str, str, int, int, int, int), patterns=[str(pattern) for pattern in patterns])
        return {path: Stamp(*stamp) for path, *stamp in rows}

    def processes(self) -> Sequence[Process]:
        return [Process(*row) for row in self._rows("processes", (int, int, str, bool))]

    def start_watching(self, watch: Watch) -> None:
        self._watching = Watching(watch, self.workdir)
        if watch != Watch():
            self._call("watch", _FILE_SECONDS, **self._watching.request())

    def stop_watching(self) -> Observed:
        watching, self._watching = self._watching, None
        assert watching is not None
        return watching.result(self._rows("acts", (int, int, str, str)) if watching.watch != Watch() else [])

    def stop_agent(self, *, keep_services: bool) -> None:
        self._call("stop", GRACE, keep_services=keep_services)

    def new_shell(self, user: str) -> None:
        """Forget the shell's directory and variables, and make this the user of later commands."""
        self._call("new_shell", GRACE, user=self._user(user))

    def tunnel(self, host_port: int) -> int:
        return self.route("127.0.0.1", host_port)

    def route(self, host: str, port: int, wanted: int = 0) -> int:
        """Return a loopback port in the workspace that leads to this address. It is `wanted` if that can be had."""
        match self._call("listen", GRACE, wanted=wanted):
            case ["done", int(inside)]:
                self._tunnels.routes[inside] = (host, port)
                return inside
        raise self._client.abandon(malformed("no port"))

    def set_network(self, policy: NetworkPolicy) -> None:
        if not self._gateway:
            raise AttemptError(Stop.UNSUPPORTED, "this workspace was started with no network policy")
        self._gateway.set_policy(policy)

    def take_blocked(self) -> Sequence[str]:
        return self._gateway.take_blocked() if self._gateway else []

    def add_service(self, service: Service) -> None:
        if not self._has_services:
            raise AttemptError(
                Stop.UNSUPPORTED, "this workspace has no services; mark the test with termbench(services=True)"
            )
        if service.name in self._services:
            raise AttemptError(Stop.SETUP_FAILED, f"there is already a service {service.name}")
        cwd = self._absolute(service.cwd or ".")
        definition = {name: str(it) if isinstance(it, str) else it for name, it in asdict(service).items()} | {
            "user": self._user(service.user),
            "cwd": cwd,
            "env": _plain(service.env),
            "log": posixpath.join(cwd, service.log or f"/var/log/{service.name}.log"),
            "pidfile": service.pidfile and posixpath.join(cwd, service.pidfile),
        }
        self._services.add(service.name)
        if problem := self._call("add_service", service.timeout + GRACE, definition=definition)[-1]:
            raise AttemptError(Stop.SETUP_FAILED, f"the service {service.name} {problem}")

    def begin_turn(self, probes: Sequence[UptimeProbe]) -> None:
        if unknown := [probe.service for probe in probes if probe.service not in self._services]:
            raise AttemptError(Stop.SETUP_FAILED, f"there is no service {unknown[0]}")
        self._check_services()
        self._probes = probes
        plain = [(str(each.service), each.command and str(each.command), float(each.timeout)) for each in probes]
        self._call("begin_turn", self._sampling_seconds(), probes=plain)

    def end_turn(self) -> Sequence[Uptime]:
        self._sample()
        probes, self._probes = self._probes, ()
        rows = self._rows("end_turn", (int, str, bool, str))
        self._check_services(had_outage=any(outage for _, outage, *_ in rows))
        return [Uptime(probe, *row) for probe, row in zip(probes, rows, strict=False)]

    def service_files(self) -> Sequence[str]:
        return [path for (path,) in self._rows("service_files", (str,))]

    def note_programs(self, script: str) -> None:
        """Note the image's programs that a script names."""
        self._call("note_programs", GRACE, script=str(script))

    def replaced_programs(self) -> Sequence[str]:
        """Return the paths of what has since taken the place of one of those."""
        return [path for (path,) in self._rows("replaced_programs", (str,))]

    def service_logs(self) -> Mapping[str, str]:
        return dict(self._rows("service_logs", (str, str)))

    def close(self) -> None:
        # An agent class can close its workspace. We do so on its thread only when there is nothing left to ask.
        by_agent = threading.current_thread() is self._agent_thread
        self._note_action()
        self._client.close("the workspace was closed", Loss(closed_by_agent=by_agent))
        self._tunnels.close()
        if self._gateway:
            self._gateway.close()

    def close_if_room_is_scarce(self) -> None:
        """Close it for the sake of this thread's next workspace. A later request is an error, and not the agent's."""
        if self._put_first:
            self._put_first()
            self._client.close("the workspace was closed to make room for another")
            self.close()

    def _start(self, spec: WorkspaceSpec, image: Image) -> None:
        own = spec.writable_root
        defaults = {"PATH": PATH, "HOSTNAME": HOSTNAME}
        env = {**defaults, **image.env} if own else {**defaults, **_PLAIN_ENVIRONMENT, **image.env, "HOME": AGENT_HOME}
        if spec.as_root:
            del env["HOME"]  # Each user has their own.
        elif spec.services:
            env["PATH"] = f"{TOOLS}:{env['PATH']}"
        mounted = disks(spec, image)
        folders = [str(disk.path) for disk in mounted]
        # Above any disk, so that one that is full says so. It bounds what a single call can take of the engine's.
        largest_file = spec.limits.disk and 2 * max(spec.limits.disk, *(disk.size or 0 for disk in mounted), 0)
        caps = (spec.limits.processes, [] if spec.as_root else folders)
        self._call(
            "start",
            GRACE,
            user=self._user(spec.user) or ("root" if spec.as_root else image.user if own else None),
            workdir=self.workdir,
            env=_plain({**env, **spec.env}),
            writable_root=own,
            entry=(list(image.entrypoint), image.user, image.workdir) if own and image.entrypoint else None,
            memory=spec.limits.memory,
            caps=caps if self._confined else None,
            own_folders=folders,
            root=(largest_file, None if self._confined else spec.limits.disk) if spec.as_root else None,
            services=spec.services,
            has_gateway=self._gateway is not None,
            counted=(spec.limits.processes, folders) if self.counted else None,
        )

    def _check_services(self, *, had_outage: bool = False) -> None:
        """Raise if a service has failed through no fault of the agent's."""
        for name, code, own_failure in self._rows("ended_services", (str, int, str)):
            if (had_outage or code == KILLED) and self._host_has_killed():
                raise self._client.abandon(f"the workspace was lost: {HOST_RAN_OUT}")
            if own_failure:
                raise AttemptError(Stop.SETUP_FAILED, f"the service {name} {own_failure}")

    def _sample(self) -> None:
        """Have the services sampled, so that what one command breaks and the next mends is never missed."""
        if self._probes:
            self._call("sample", self._sampling_seconds())

    def _sampling_seconds(self) -> float:
        # A sample that is under way comes first, and each has three tries.
        return GRACE + 6 * sum(probe.timeout for probe in self._probes)

    def _command(
        self, operation: str, command: str, timeout: float, limit: int, on_output: OnOutput | None, **more: object
    ) -> CommandResult:
        kept = {"stdout": bytearray(), "stderr": bytearray()}
        dropped = {"stdout": bytearray(), "stderr": bytearray()}
        # What is streamed is an agent program's own output, and not that of the model's commands.
        watching = None if on_output else self._watching
        room = watching.room_for_output if watching else 0
        arguments = {"command": _command_bytes(command), "timeout": float(timeout), "limit": limit, **more}
        self._note_action()
        with self._replies(operation, timeout, GRACE, room=room, **arguments) as replies:
            for message, body in replies:
                match message:
                    case ["output", "stdout" | "stderr" as name] if on_output:
                        on_output(name, body)
                    case ["kept", "stdout" | "stderr" as name] if body and len(kept[name]) <= limit + _NOTE_BYTES:
                        kept[name] += body
                    case ["dropped", "stdout" | "stderr" as name] if 0 < len(body) <= room:
                        dropped[name] += body
                        room -= len(body)
                    case ["done", int() | None as code, bool(truncated), float(seconds)]:
                        if code == KILLED and self._host_has_killed():
                            raise self._client.abandon(f"the workspace was lost: {HOST_RAN_OUT}")
                        if self._gateway:
                            self._gateway.check()
                        if watching and truncated:
                            watching.add_output(kept, dropped, limit)
                        stdout, stderr = bytes(kept["stdout"]), bytes(kept["stderr"])
                        self._sample()
                        return CommandResult(code, stdout, stderr, code is None, truncated, seconds)
                    case _:
                        break
        raise self._client.abandon(malformed("a malformed result"))

    def _note_action(self) -> None:
        if self._client.is_open:
            self._client.agent_has_acted = True

    def _rows(self, operation: str, types: tuple[type, ...], **arguments: object) -> list[Any]:
        with self._replies(operation, 0, _FILE_SECONDS, **arguments) as replies:
            return transfer.received_rows(replies, types)

    @contextlib.contextmanager
    def _replies(self, operation: str, seconds: float, grace: float, **arguments: object) -> Iterator[Replies]:
        with contextlib.closing(self._client.ask(operation, seconds, grace, **arguments)) as replies:
            try:
                yield replies
            except transfer.MalformedError as error:
                raise self._client.abandon(malformed(str(error))) from error

    def _call(self, operation: str, grace: float, **arguments: object) -> list[Any]:
        with self._replies(operation, 0, grace, **arguments) as replies:
            return next(replies)[0]

    def _tell_connection(self, connection: int, event: str, data: bytes) -> None:
        self._client.tell("connection", connection=connection, event=event, data=data)

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.workdir, os.fspath(path)))

    def _user(self, user: str | None) -> str | None:
        if self.as_root or not self._confined or user is None:
            return user and str(user)
        if user in (AGENT, str(AGENT_ID)):
            return None
        raise AttemptError(
            Stop.UNSUPPORTED,
            f"this workspace has only the user {AGENT!r}, not {user!r}; use `user: root` or --bench-workspace=docker",
        )
