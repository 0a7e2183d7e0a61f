"""Starting processes as the workspace's users."""

from __future__ import annotations

import fcntl
import os
import resource
import time

from . import accounts, linux
from .linux import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .programs import Programs
    from .watcher import Watcher

RUNTIME = "/.termbench"
_FILE_LOCKS = 10
_FILE_CLOCK = 5
"""The coarse clock, from which files get their times."""
_SPARE_BASH = [f"{RUNTIME}/bin/ld.so", "--library-path", f"{RUNTIME}/lib", f"{RUNTIME}/bin/bash"]
_ABOVE_TARGETS = 300


class Launcher:
    def __init__(self, user: str | None, workdir: str, env: dict[str, str], process_limit: int | None) -> None:
        self.workdir = workdir
        self.user = accounts.unprivileged() if user is None else accounts.find(user)
        self.sessions: set[int] = set()
        """Each process started here leads a session of its own."""
        self.commands = 0
        """How many commands and uploads the host has sent."""
        self.on_spawn: list[Callable[[], None]] = []
        self._env = env
        self._started_ns = time.clock_gettime_ns(_FILE_CLOCK)
        self._process_limit = process_limit
        # Chosen now, so that no later change along PATH can put another in its place.
        places = [f"{folder}/bash" for folder in ("/bin", "/usr/bin", *env["PATH"].split(":"))]
        self._bash = next((place for place in places if os.access(place, os.X_OK)), None)

    def account(self, user: str | None) -> accounts.Account:
        return self.user if user in (None, self.user.name) else accounts.find(str(user))

    def environment(self, account: accounts.Account) -> dict[str, str]:
        return {"HOME": account.home, "USER": account.name, "LOGNAME": account.name, **self._env}

    def programs(self, script: str) -> Programs:
        from .programs import Programs  # Only live systems need it.

        return Programs(script, self._env["PATH"], self._started_ns)

    def bash(
        self,
        arguments: list[str | bytes],
        fds: dict[int, int],
        account: accounts.Account,
        cwd: str,
        env: dict[str, str],
        mark: int = 0,
        watcher: Watcher | None = None,
    ) -> int:
        program, *start = [self._bash, "bash"] if self._bash else [_SPARE_BASH[0], *_SPARE_BASH]
        return self.spawn(program, [*start, "--noprofile", "--norc", *arguments], fds, account, cwd, env, mark, watcher)

    def spawn(
        self,
        program: str,
        argv: list[str | bytes],
        fds: dict[int, int],
        account: accounts.Account,
        cwd: str,
        env: dict[str, str],
        mark: int = 0,
        watcher: Watcher | None = None,
    ) -> int:
        """Start a child with `fds` as its descriptors, and close them here. A child that cannot start says why.

        A `mark` is a number by which all its descendants can be known.
        """
        try:
            pid = os.fork()
            if pid == 0:
                try:
                    _arrange(fds)
                    if mark:
                        resource.setrlimit(_FILE_LOCKS, (mark, mark))
                    self._enter(account, cwd)
                    if watcher and watcher.is_on:
                        env = {**watcher.environment, **env}
                        watcher.enter()
                    os.execve(program, argv, {**self.environment(account), **env})
                except (OSError, ValueError) as error:
                    os.write(2, f"cannot start the command: {error}\n".encode(errors="replace"))
                finally:
                    os._exit(126)
        finally:
            for fd in set(fds.values()):
                os.close(fd)
        self.sessions.add(pid)
        for action in self.on_spawn:
            action()
        return pid

    def _enter(self, account: accounts.Account, cwd: str) -> None:
        os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # A signal that finds the queue full loses its sender, and would pass for the host's.
        if (queue := resource.getrlimit(resource.RLIMIT_SIGPENDING)[0]) > 0:
            resource.setrlimit(resource.RLIMIT_SIGPENDING, (queue // 8, queue // 8))
        if self._process_limit:
            most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
            most = self._process_limit if most < 0 else min(most, self._process_limit)
            resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
        linux.become(account.uid, account.gid, account.groups)
        os.umask(0o022)
        os.chdir(cwd)


def _arrange(fds: dict[int, int]) -> None:
    """Leave the child these descriptors and no others; a standard stream that is not given is /dev/null."""
    signal.set_wakeup_fd(-1)
    fds = dict.fromkeys((0, 1, 2), os.open("/dev/null", os.O_RDWR)) | fds
    copies = {target: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _ABOVE_TARGETS) for target, fd in fds.items()}
    os.closerange(0, _ABOVE_TARGETS)
    for target, fd in copies.items():
        os.dup2(fd, target)
