"""The channel to a sandbox: input by a request for each write, and output by following the process's log."""

import asyncio
import base64
import contextlib
import json
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from daytona import DaytonaError, v2

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.blame import Loss, watch_silent_process
from pytest_termbench.workspace.daytona.service import TRANSIENT, UNANSWERED, Service
from pytest_termbench.workspace.link import Ending, Link
from pytest_termbench.workspace.supervisor import container_wire as wire
from pytest_termbench.workspace.supervisor.wire import MAX_FRAME, PIECE

QUIET_SECONDS = 20.0
"""A stream that is silent for this long is opened anew, as it may have been cut without a word."""
RESUMING_SECONDS = 60.0
_LARGEST_WRITE = PIECE // 2
_SAMPLE_SECONDS = 5.0
_OUTAGE_PAUSES = (1.0, 2.0, 4.0, 8.0, 15.0)
"""An outage stops the whole run, which a short gap in the network should not."""


class SandboxChannel:
    """The `Channel` to a sandbox's supervisor, and the service's `Reports` on it."""

    def __init__(
        self,
        service: Service,
        sandbox: v2.AsyncSandbox,
        process: v2.AsyncProcessHandle,
        *,
        on_use: Callable[[], None],
        on_close: Callable[[], None],
        memory_limited: bool,
    ) -> None:
        self._service, self._sandbox, self._process = service, sandbox, process
        self._on_use, self._on_close = on_use, on_close
        self._link = Link(self, memory_limited=memory_limited)
        self._output: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._samples: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._lines, self._stderr, self._taken = b"", b"", 0
        self._unsent = bytearray()
        self._room_to_send, self._has_unsent = threading.Condition(), asyncio.Event()
        self._over = False
        self._cause = ""
        """Why we gave the link up, if we did."""
        self._result: v2.WaitResult | None = None
        self._work = [service.submit(self._until_failure(work)) for work in (self._read, self._write)]

    def send(self, data: bytes) -> None:
        self._on_use()
        for start in range(0, len(data), _LARGEST_WRITE):
            piece = data[start : start + _LARGEST_WRITE]
            with self._room_to_send:
                self._room_to_send.wait_for(lambda: self._over or len(self._unsent) < _LARGEST_WRITE)
                if self._over:
                    raise BrokenPipeError
                self._order(wire.DATA, len(piece), piece)

    def receive(self) -> bytes:
        data = self._next_output()
        self._taken += len(data)
        if self._taken >= wire.WINDOW // 4:
            self._order(wire.TAKEN, self._taken)
            self._taken = 0
        return data

    def send_plan(self, plan: dict[str, Any]) -> None:
        data = json.dumps(plan).encode()
        self._order(wire.PLAN, len(data), data)

    def receive_line(self, seconds: float) -> dict[str, Any] | None:
        """Return one of the lines that come before the supervisor's output, or None if it does not come."""
        with contextlib.suppress(queue.Empty, ValueError):
            while b"\n" not in self._lines:
                if not (data := self._next_output(seconds)) or len(self._lines) > MAX_FRAME:
                    return None
                self._lines += data
            line, _, self._lines = self._lines.partition(b"\n")
            return dict(json.loads(line))
        return None

    def close(self) -> None:
        self._end()
        for work in self._work:
            work.cancel()
        self._on_close()

    def examine(self, *, ended: bool) -> Loss:
        return self._link.examine(ended=ended)

    def outage(self) -> str | None:
        try:
            with self._service.doing("be reached"):
                self._service.call(self._service.ping(_OUTAGE_PAUSES))
        except AttemptError as error:
            return None if self._service.interrupted else str(error)
        return None

    def ending(self, seconds: float) -> Ending:
        if state := self._state_unless_running():
            return Ending(stopped_by_host=True, cause=state)
        if self._cause:
            return Ending(cause=self._cause)
        if self._result is None:
            with contextlib.suppress(DaytonaError, AttemptError):
                self._result = self._service.call(self._process.wait(timeout=seconds))
        match self._result:
            case v2.WaitResult(reason="exited", exit_code=code):
                return Ending(exit_status=code)
            case v2.WaitResult(reason="signaled", signal=signal):  # The process outside the container.
                return Ending(stopped_by_host=True, cause=f"its process in the sandbox got {signal}")
        return Ending(cause="the sandbox does not say how its process ended")

    def silence(self) -> Loss:
        if state := self._state_unless_running():
            return Loss(stopped_by_host=True, detail=state)
        return watch_silent_process(self._sample)

    def _state_unless_running(self) -> str | None:
        sandbox = self._sandbox
        try:
            self._service.call(sandbox.refresh_data())
        except v2.NotFoundError:
            return f"the sandbox {sandbox.id} has been deleted, or has expired"
        except (DaytonaError, AttemptError):
            return None
        reason = f" ({sandbox.error})" if sandbox.error else ""
        return None if sandbox.state == "started" else f"the sandbox {sandbox.id} is {sandbox.state}{reason}"

    def _sample(self) -> tuple[str, int]:
        self._samples = queue.SimpleQueue()
        self._order(wire.SAMPLE, 0)
        try:
            state, faults = self._samples.get(timeout=_SAMPLE_SECONDS).split()
            return state.decode(), int(faults)
        except (queue.Empty, ValueError):
            return "", 0

    def _next_output(self, seconds: float | None = None) -> bytes:
        if not (data := self._output.get(timeout=seconds)):
            self._output.put(b"")
        return data

    def _order(self, kind: bytes, number: int, data: bytes = b"") -> None:
        with self._room_to_send, contextlib.suppress(RuntimeError):  # The loop may have been closed.
            self._unsent += wire.ORDER.pack(kind, number) + data
            self._service.loop.call_soon_threadsafe(self._has_unsent.set)

    def _end(self, cause: str = "") -> None:
        with self._room_to_send:
            if not self._over:
                self._over, self._cause = True, cause
                self._output.put(b"")
                self._room_to_send.notify_all()

    async def _until_failure(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await work()
        except Exception as error:
            self._end(f"the link to the sandbox failed: {self._service.words(error)}")

    async def _write(self) -> None:
        """Send in one request all that has gathered during the last."""
        while await self._has_unsent.wait():
            with self._room_to_send:
                data = bytes(self._unsent[:_LARGEST_WRITE])
                del self._unsent[:_LARGEST_WRITE]
                if not self._unsent:
                    self._has_unsent.clear()
                self._room_to_send.notify_all()
            try:
                await self._write_once(data)
            except (v2.ProcessTerminalError, v2.StdinClosedError):
                return  # The stream says how it ended.
            except DaytonaError as error:
                # Sent again, it might be carried out twice.
                self._end(f"a write to the sandbox may not have arrived: {self._service.words(error)}")
                return

    async def _write_once(self, data: bytes) -> None:
        deadline = time.monotonic() + RESUMING_SECONDS
        while data:
            try:
                await self._process.write_stdin(data)
                return
            except v2.RateLimitError as refusal:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(min(refusal.retry_after_seconds or 0.5, QUIET_SECONDS))

    async def _read(self) -> None:
        cursor, failures, failing_since = None, 0, 0.0
        while not self._over:
            events = self._process.stream_logs(cursor=cursor, encoding="base64")
            try:
                async with contextlib.aclosing(events), asyncio.timeout(QUIET_SECONDS) as quiet:  # type: ignore[type-var]
                    async for event in events:
                        self._take(event)
                        cursor, failures = event.cursor, 0
                        quiet.reschedule(self._service.loop.time() + QUIET_SECONDS)
            except TRANSIENT as error:
                # A proxy may cut an idle stream again and again, so only a refusal to open one counts in the end.
                failures, failing_since = failures + 1, failing_since if failures else time.monotonic()
                if time.monotonic() - failing_since > RESUMING_SECONDS and not await self._answers(error):
                    raise
                await asyncio.sleep(min(0.1 * (failures - 1), 1.0))
            except TimeoutError:
                failures = 0

    async def _answers(self, error: Exception) -> bool:
        with contextlib.suppress(DaytonaError):
            return isinstance(error, UNANSWERED) and bool(await self._process.get())
        return False

    def _take(self, event: v2.StreamLogEvent) -> None:
        if event.type == "warning":
            self._end(f"the sandbox has dropped some of its output: {event.message}")
        elif event.type == "state":
            self._result = event.result
        elif event.type == "eof":
            self._end()
        elif event.frame.channel == "stdout":
            if (data := base64.b64decode(event.frame.data, validate=True)) and not self._over:
                self._link.note_data()
                self._output.put(data)
        elif event.frame.channel == "stderr":
            *lines, self._stderr = (self._stderr + base64.b64decode(event.frame.data))[-PIECE:].split(b"\n")
            for line in lines:
                remark, mark, sample = line.partition(wire.SAMPLE_MARK)
                self._link.note_stderr(remark if mark else line + b"\n")
                if mark:
                    self._samples.put(sample)
