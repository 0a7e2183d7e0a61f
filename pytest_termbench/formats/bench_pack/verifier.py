"""A pack's verifier, in a workspace that lasts from attempt to attempt.

Its port runs any command that it is sent, so it is published nowhere: requests go in through the workspace's channel.
"""

import http.client
import io
import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pytest_termbench.formats.bench_pack.manifest import VerifierContainer
from pytest_termbench.support.clock import Stopwatch
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.settings import Conditions
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.protocol import Backend, Workspace
from pytest_termbench.workspace.spec import MIB, Dockerfile, Limits, NamedImage, WorkspaceSpec

_LIMITS = Limits(processes=1024, memory=2048 * MIB, disk=None)
_LARGEST_REPLY = 32 * MIB
_START_SECONDS = 60.0
_BUILD_SECONDS = 1800.0


class NoReplyError(Exception):
    def __init__(self, message: str, stop: Stop) -> None:
        super().__init__(message)
        self.stop = stop


class PackVerifier:
    """Serves one attempt at a time, since all its scenarios use one folder."""

    def __init__(self, folder: Path, container: VerifierContainer) -> None:
        self._folder = folder
        self._container = container
        self._workspace: Workspace | None = None

    def ready(self, backend: Backend, conditions: Conditions) -> Workspace:
        """Return the running verifier's workspace: a new one if the last has ended."""
        seconds = conditions.scale(_START_SECONDS)
        if self._workspace is not None:
            with suppress(AttemptError):  # A lost link is an error of the attempt that met it, and not of this one.
                if self._healthy(seconds):
                    return self._workspace
            self.close()
        self._workspace = backend.start(self._spec(conditions))
        with Stopwatch() as waited:
            while not self._healthy(seconds):
                if self._workspace is None or waited.seconds > seconds:
                    self.close()
                    where = f"port {self._container.listen_port}, {self._container.healthcheck_path}"
                    problem = f"the verifier never answered on {where}; is its server the image's ENTRYPOINT?"
                    raise AttemptError(Stop.VERIFIER_FAILED, problem, fatal=True)
                time.sleep(0.05)
        return self._workspace

    def call(self, path: str, body: Mapping[str, Any] | None, timeout: float) -> tuple[int, bytes]:
        """POST, or with no body GET. Return the status and the reply's body."""
        assert self._workspace is not None
        data = b"" if body is None else json.dumps(body).encode()
        head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        )
        client = f"exec 3<>/dev/tcp/127.0.0.1/{self._container.listen_port} && cat >&3 && cat <&3"
        try:
            result = self._workspace.run(
                client, timeout=timeout, cwd="/", stdin=head.encode() + data, output_limit=_LARGEST_REPLY
            )
        except WorkspaceDestroyedError as error:
            raise NoReplyError(str(error), Stop.WORKSPACE_DESTROYED) from error
        if result.timed_out:
            self.close()  # It cannot be told to give up, and would hold its lock.
            raise NoReplyError(f"the verifier gave no answer in {timeout:g} s", Stop.VERIFIER_TIMEOUT)
        try:
            response = http.client.HTTPResponse(_Received(result.stdout))  # type: ignore[arg-type]
            response.begin()
            return response.status, response.read()
        except (http.client.HTTPException, OSError) as error:
            raise NoReplyError("the verifier ended before it answered", Stop.WORKSPACE_DESTROYED) from error

    def close(self) -> None:
        workspace, self._workspace = self._workspace, None
        if workspace is not None:
            workspace.close()

    def _healthy(self, timeout: float) -> bool:
        try:
            status, _ = self.call(self._container.healthcheck_path, None, timeout)
        except NoReplyError:
            return False
        return 200 <= status < 300

    def _spec(self, conditions: Conditions) -> WorkspaceSpec:
        named, context = conditions.image or self._container.image, self._container.build_context or "."
        image = NamedImage(named) if named else Dockerfile(self._folder / context, conditions.scale(_BUILD_SECONDS))
        return WorkspaceSpec(image=image, writable_root=True, workdir=None, limits=_LIMITS)


class VerifierPool:
    """One verifier for each attempt in flight, each used again once it is free."""

    def __init__(self, folder: Path, container: VerifierContainer) -> None:
        self._folder, self._container = folder, container
        self._lock = threading.Lock()
        self._all: list[PackVerifier] = []
        self._free: list[PackVerifier] = []

    @contextmanager
    def borrow(self) -> Iterator[PackVerifier]:
        with self._lock:
            if not self._free:
                self._all.append(PackVerifier(self._folder, self._container))
                self._free.append(self._all[-1])
            verifier = self._free.pop()
        try:
            yield verifier
        finally:
            with self._lock:
                self._free.append(verifier)

    def close(self) -> None:
        for verifier in self._all:
            verifier.close()


class _Received:
    """A socket, as far as `http.client` needs one to read a reply."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def makefile(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self._data)
