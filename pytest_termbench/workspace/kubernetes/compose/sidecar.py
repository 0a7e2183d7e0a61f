"""A service other than the agent's: its command, which its container's supervisor runs, and its log."""

import posixpath
import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from pytest_termbench.values.errors import AttemptError, TermbenchError, WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import Tree
from pytest_termbench.workspace.blame import KILLED
from pytest_termbench.workspace.supervised import SupervisedWorkspace
from pytest_termbench.workspace.threads import in_thread

_FOR_EVER = 365 * 24 * 3600.0
_LOG_BYTES, _LOG_IN_ERROR = 16 * 1024, 2000
_CANNOT_RUN = 126


class Sidecar:
    def __init__(
        self, name: str, workspace: SupervisedWorkspace, words: Sequence[str], settings: Mapping[str, Any]
    ) -> None:
        self.name, self.workspace = name, workspace
        self._log = b""
        self._closed = threading.Event()
        self._memory_limited = bool(settings.get("mem_limit"))
        policy, _, most = settings["restart"].partition(":")
        self._restarts = 0 if policy == "no" else int(most) if most else float("inf")
        # An input that never ends is how many a container is kept alive.
        stdin = "exec <> <(:); " if settings.get("stdin_open") or settings.get("tty") else ""
        self._command = f"{stdin}exec {shlex.join(words)}"
        self.since = time.monotonic()
        """When its command was last started, or is next to be."""
        self.last_status = 0
        self._end: Future[int] = in_thread(self._serve, "sidecar")

    @property
    def status(self) -> int | None:
        """Its exit status, once it has ended for good. Raise if it was lost through no fault of the agent's."""
        try:
            return self._end.result() if self._end.done() else None
        except AttemptError as error:
            cause = str(error).replace("the workspace", "its container", 1)
            message = f"the service {self.name} was lost: {cause.removeprefix('its container was lost: ')}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=error.fatal) from error

    @property
    def log(self) -> str:
        ended = self._end.done() and not self._end.exception()
        return self._log.decode(errors="replace") + (f"[it ended with status {self.status}]\n" if ended else "")

    def with_log(self, problem: str) -> str:
        log = self._log[-_LOG_IN_ERROR:].decode(errors="replace").strip()
        return f"the service {self.name} {problem}" + (f"\nIts log ends:\n{log}" if log else "")

    def check(self) -> None:
        """Raise if it has been lost, even a moment ago."""
        try:
            self.workspace.survey([])
        except TermbenchError:
            self._end.exception()  # Its command has the same error, and may not have had it yet.
        _ = self.status

    def run(self, command: str, timeout: float, user: str | None) -> CommandResult:
        if self.status is None:
            try:
                return self.workspace.run(f"exec sh -c {shlex.quote(command)}", timeout=timeout, user=user)
            except WorkspaceDestroyedError:
                pass
        return CommandResult(_CANNOT_RUN, stderr=b"cannot start the command: the service is not running\n")

    def download(self, path: str) -> Tree:
        return self.workspace.download(posixpath.join("/", path))

    def close(self) -> None:
        self._closed.set()
        self.workspace.close()

    def _serve(self) -> int:
        pause = 0.1
        try:
            while True:
                code = self.workspace.run(self._command, timeout=_FOR_EVER, on_output=self._note).exit_code or 0
                self.workspace.stop_agent(keep_services=False)  # A container ends with its first process.
                self._restarts -= 1
                self.last_status, self.since = code, time.monotonic() + pause
                if not code or self._restarts < 0 or self._closed.wait(pause):
                    # As on Docker. Only under a limit of its own can the supervisor tell whose memory ran out.
                    if code == KILLED and not self._memory_limited:
                        raise AttemptError(Stop.WORKSPACE_FAILED, "it was killed, as when its node runs out of memory")
                    return code
                pause = min(2 * pause, 60)
        except WorkspaceDestroyedError as error:
            self._note("stderr", f"[{error}]\n".encode())
            return KILLED

    def _note(self, _: str, data: bytes) -> None:
        self._log = (self._log + data)[-_LOG_BYTES:]
