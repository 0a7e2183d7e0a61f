"""One pod: looking at it, running commands in it, and the channels to its supervisors."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from pytest_termbench.workspace import runtime
from pytest_termbench.workspace.blame import Loss, not_started, watch_silent_process
from pytest_termbench.workspace.kubernetes import status
from pytest_termbench.workspace.kubernetes.api import Api, ApiError, Json
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.manifest import pod_command
from pytest_termbench.workspace.kubernetes.settings import HELPER
from pytest_termbench.workspace.kubernetes.stream import Stream
from pytest_termbench.workspace.link import Ending, Link
from pytest_termbench.workspace.supervisor.memory import FULL, HOST_RAN_OUT, NOT_FULL

_TRIES = 3
_SAMPLE_SECONDS = 8.0
_POLL_SECONDS = 0.2


class Pod:
    def __init__(self, api: Api, closing: Closing, name: str, on_close: Callable[["Pod"], object]) -> None:
        self.api, self.name, self._closing, self._on_close = api, name, closing, on_close
        self.path = api.path("pods", name)
        self.seen: Json = {}
        """What it was when it was last looked at."""
        self._streams: set[Stream] = set()
        self._lock = threading.Lock()
        self._closed = False

    def look(self, sleep: Callable[[float], object] | None = None) -> Json | None:
        """Return the pod as it is now, or None if it has gone. With `sleep`, ask again while that fails."""
        try:
            self.seen = self.api.insist(sleep, "GET", self.path) if sleep else self.api.call("GET", self.path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return self.seen

    def events(self) -> list[Json]:
        """Return what the cluster has noted about the pod, the latest last. They only ever add to what we know."""
        with contextlib.suppress(ApiError):
            found = self.api.call("GET", self.api.path("events"), fieldSelector=f"involvedObject.name={self.name}")
            return sorted(found["items"], key=lambda each: int(each["metadata"]["resourceVersion"]))
        return []

    def supervisor(self, container: str, *, memory_limited: bool, ends_pod: bool = True) -> "PodChannel":
        command = pod_command("lend_streams", container)
        return PodChannel(self, container, command, memory_limited=memory_limited, ends_pod=ends_pod)

    def router(self) -> "PodChannel":
        return PodChannel(self, HELPER, pod_command("route"), memory_limited=False, ends_pod=False)

    def open(self, container: str, command: Sequence[str], on_stderr: Callable[[bytes], object]) -> Stream:
        """Start a command as the pod starts. Its stream is closed with the pod."""
        for left in reversed(range(_TRIES)):
            try:
                connection = self._closing.call(lambda: self.api.execute(self.name, container, command))
                break
            except ApiError as error:
                # With no answer, the command may be running, and a second would not get the supervisor.
                if not (left and error.status and error.may_pass):
                    raise not_started(f"cannot reach into the pod {self.name}: {error}") from error
                self._closing.sleep(1)
        stream = Stream(connection, on_stderr)
        with self._lock:
            self._streams.add(stream)
            if self._closed:
                stream.close()
        return stream

    def run(self, container: str, command: Sequence[str], stdin: Iterable[bytes] = (), seconds: float = 600) -> str:
        """Return the output of a command of ours that is part of the pod's start."""
        stderr = bytearray()
        with contextlib.closing(self.open(container, command, stderr.extend)) as stream:
            stream.deadline = time.monotonic() + seconds
            with contextlib.suppress(OSError):  # Its end says more.
                for piece in stdin:
                    stream.send(piece)
            output = b"".join(iter(stream.receive, b""))
        with self._lock:
            self._streams.discard(stream)
        if failure := stream.failure:
            cause = stderr.decode(errors="replace").strip()[-1000:] or failure
            raise not_started(f"in its container {container}: {cause}")
        return output.decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            for stream in self._streams:
                stream.close()
        self._on_close(self)


class PodChannel:
    """The channel to a program of ours in a container, and the cluster's word on it (`Reports`)."""

    def __init__(
        self, pod: Pod, container: str, command: Sequence[str], *, memory_limited: bool, ends_pod: bool
    ) -> None:
        self._pod, self._container, self._ends_pod = pod, container, ends_pod
        self._link = Link(self, memory_limited=memory_limited)
        self._has_note = False
        self._stream = pod.open(HELPER, command, self._note_stderr)

    def send(self, data: bytes) -> None:
        self._stream.send(data)

    def receive(self) -> bytes:
        if data := self._stream.receive():
            self._link.note_data()
        return data

    def close(self) -> None:
        (self._pod if self._ends_pod else self._stream).close()

    def examine(self, *, ended: bool) -> Loss:
        return self._link.examine(ended=ended)

    def outage(self) -> str | None:
        with contextlib.suppress(ApiError):
            self._pod.look()  # At once, as an evicted pod is soon gone, and its cause with it.
            return None
        return self._pod.api.outage()

    def ending(self, seconds: float) -> Ending:
        deadline = time.monotonic() + seconds
        while True:
            with contextlib.suppress(ApiError):
                if cause := self._disruption():
                    return Ending(stopped_by_host=True, since_out_of_memory=math.inf, cause=cause)
                if end := status.state(self._pod.seen, self._container, "terminated"):
                    return self._own_ending(end)
            if time.monotonic() > deadline:
                cause = f"the stream from its node {self._node} ended, and the node has reported no end of its pod"
                return Ending(since_out_of_memory=math.inf, cause=cause)
            time.sleep(_POLL_SECONDS)

    def silence(self) -> Loss:
        try:
            if cause := self._disruption():
                return Loss(stopped_by_host=True, detail=cause)
            return watch_silent_process(self._sample)
        except ApiError as error:
            return Loss(detail=f"its node {self._node} cannot be reached ({error})")

    @property
    def _node(self) -> str:
        return str(self._pod.seen["spec"].get("nodeName"))

    def _disruption(self) -> str | None:
        earlier = self._pod.seen
        if pod := self._pod.look():
            return status.disruption(pod)
        return status.disruption(earlier) or f"its pod {self._pod.name} was deleted or evicted"

    def _own_ending(self, end: Json) -> Ending:
        # A container stays `OOMKilled` from the first kill in it, even one that ended only a command or that a full
        # node made. So that counts only where our own programs have left no note.
        since = None if self._has_note else -math.inf if end.get("reason") == "OOMKilled" else math.inf
        cause = "" if end.get("reason") in ("OOMKilled", "Completed", "Error") else status.words(end)
        return Ending(exit_status=end.get("exitCode"), since_out_of_memory=since, cause=cause)

    def _sample(self) -> tuple[str, int]:
        command = [*runtime.BASH, 'read -r stat </proc/1/stat; echo "${stat##*) }"']
        connection = self._pod.api.execute(self._pod.name, self._container, command, _SAMPLE_SECONDS)
        with contextlib.closing(Stream(connection, lambda _: None)) as stream:
            stream.deadline = time.monotonic() + _SAMPLE_SECONDS
            fields = stream.receive().decode(errors="replace").split()
        return (fields[0], int(fields[9])) if len(fields) > 9 and fields[9].isdecimal() else ("", 0)

    def _note_stderr(self, data: bytes) -> None:
        self._has_note |= any(note.encode() in data for note in (FULL, NOT_FULL, HOST_RAN_OUT))
        self._link.note_stderr(data)
