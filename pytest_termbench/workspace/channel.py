"""Requests and replies over one byte stream to a supervisor. Nothing that comes from it is trusted."""

import contextlib
import itertools
import json
import marshal
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol

from pytest_termbench.values.errors import TermbenchError
from pytest_termbench.workspace.blame import Loss, blame
from pytest_termbench.workspace.supervisor.wire import EVENTS, HEADER, LATE, MAX_FRAME, PING_INTERVAL, frame

Reply = tuple[list[Any], bytes]
Replies = Generator[Reply, None, None]
_MARSHAL_VERSION = 4
_WAITING_REPLIES = 32
_POLL_SECONDS = 0.1
_LONGEST_STEP = 1.0
_LONGEST_EXTENSION = 3600.0
_LONGEST_UNCONFIRMED_PAUSE = 90.0


class Channel(Protocol):
    """The supervisor's standard input and output: all that a back end has to supply."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Wait for some bytes. There are none at the end."""

    def close(self) -> None:
        """End the workspace without waiting for it to go, and wake `send` and `receive`."""

    def examine(self, *, ended: bool) -> Loss:
        """Ask the engine or the kernel why the stream has ended or, if it has not, why it is silent. Change nothing."""


class Waiting:
    """How long the host has waited for the supervisor, and how far behind its pings the supervisor is.

    The callers that wait advance it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ticked = time.monotonic()
        self._pinged = self._answered = self._late = 0.0
        self.now = 0.0
        self.reported_pauses = 0.0

    @property
    def lag(self) -> float:
        return self.now - self._answered

    @property
    def paused(self) -> float:
        """The seconds of pause. A silence counts while it lasts, and afterwards only if the supervisor confirms it."""
        return min(self._late, self.reported_pauses + min(self.lag, _LONGEST_UNCONFIRMED_PAUSE))

    def resume(self) -> None:
        """Go on after a time in which nothing was asked."""
        with self._lock:
            self._ticked, self._pinged, self._answered = time.monotonic(), self.now, self.now

    def tick(self) -> bool:
        """Advance the time, and return True if a ping is due."""
        with self._lock:
            ticked = time.monotonic()
            # A long gap is our own doing, such as Ctrl-Z or a slow caller, and is not held against the workspace.
            step, self._ticked = min(ticked - self._ticked, _LONGEST_STEP), ticked
            self.now += step
            self._late += step if self.lag > LATE else 0.0
            if due := self.now - self._pinged >= PING_INTERVAL:
                self._pinged = self.now
            return due

    def note_answer(self, pinged: float, paused: float) -> None:
        with self._lock:
            self._answered, self.reported_pauses = max(self._answered, min(pinged, self.now)), paused


class SupervisorClient:
    """One thread writes and one reads, so a caller waits only on its own replies and can always give up."""

    def __init__(self, channel: Channel, on_event: Callable[[list[Any], bytes], None]) -> None:
        self._channel, self._on_event = channel, on_event
        self._numbers = itertools.count(EVENTS + 1)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inboxes: dict[int, queue.Queue[Reply]] = {}
        self._closing, self._closed = threading.Lock(), threading.Event()
        self._stream_ended_at: float | None = None
        self._symptom, self._loss = "", Loss()
        self.waiting = Waiting()
        self.agent_has_acted = False
        for work in (self._write, self._read):
            threading.Thread(target=work, name="termbench-channel", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return self._stream_ended_at is None and not self._closed.is_set()

    def tell(self, operation: str, number: int = EVENTS, /, **arguments: object) -> None:
        message: Any = (operation, arguments)
        self._outbox.put(frame(number, marshal.dumps(message, _MARSHAL_VERSION)))

    def ask(self, operation: str, seconds: float, grace: float, /, **arguments: object) -> Replies:
        """Yield the replies, the last of which is `done`.

        Give the workspace up if it overruns `seconds` by `grace`, or is silent for `grace` without being busy.
        """
        waiting, number = self.waiting, next(self._numbers)
        if not self._inboxes:
            waiting.resume()
        inbox = self._inboxes[number] = queue.Queue(_WAITING_REPLIES)
        asked, earlier_pauses, next_look = waiting.now, waiting.reported_pauses, 0.0
        try:
            self.tell(operation, number, **arguments)
            while not (self._closed.is_set() and inbox.empty()):
                if waiting.tick():
                    self.tell("ping", sent=waiting.now)
                extension = min(waiting.reported_pauses - earlier_pauses, _LONGEST_EXTENSION)
                overdue = waiting.now - asked > seconds + grace + extension
                if overdue or (waiting.lag > grace and waiting.now > next_look):
                    self._give_up_unless_busy(grace, overdue=overdue)
                    next_look = waiting.now + grace
                try:
                    message, body = inbox.get(timeout=PING_INTERVAL)
                except queue.Empty:
                    continue
                if not message:
                    continue
                if message[0] == "failed":
                    refusal = Loss(refusal=str(message[-1]) or "no reason given")
                    raise blame("the workspace cannot be used", refusal, agent_has_acted=self.agent_has_acted)
                yield message, body
                if message[0] == "done":
                    return
            raise self._error()
        finally:
            del self._inboxes[number]

    def abandon(self, symptom: str) -> TermbenchError:
        """End the workspace with no evidence against the agent, and return the error to raise."""
        self.close(symptom)
        self._closed.wait()
        return self._error()

    def close(self, symptom: str, loss: Loss | None = None) -> None:
        """End the workspace. Every request fails from now on, for the first reason that was given."""
        if self._closing.acquire(blocking=False):
            self._symptom, self._loss = symptom, loss or Loss()
            self._outbox.put(None)
            try:
                self._channel.close()
            finally:
                self._closed.set()
                for inbox in list(self._inboxes.values()):
                    with contextlib.suppress(queue.Full):
                        inbox.put_nowait(([], b""))  # Wakes its caller.

    def _error(self) -> TermbenchError:
        return blame(self._symptom, self._loss, agent_has_acted=self.agent_has_acted)

    def _give_up_unless_busy(self, grace: float, *, overdue: bool) -> None:
        if self._stream_ended_at is not None:
            # The reader is asking why.
            if self.waiting.now - self._stream_ended_at > grace:
                self.close("the workspace was lost")
            return
        loss = self._channel.examine(ended=False) if self.waiting.lag > min(LATE, grace) else Loss()
        # Asking takes a while, in which the link may have come back.
        still_silent = self.waiting.lag > grace
        if (overdue or (still_silent and not loss.stuck)) and self._stream_ended_at is None:
            self.close("the workspace did not answer in time", loss)

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The reader sees the end too.
            while (data := self._outbox.get()) is not None:
                self._channel.send(data)

    def _read(self) -> None:
        try:
            with contextlib.suppress(OSError):
                for number, message, body in self._frames():
                    self._deliver(number, message, body)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            self.close(malformed(str(error)))
        else:
            self._stream_ended_at = self.waiting.now
            if not self._closing.locked():
                # At once, and before closing: an engine soon forgets, and closing is itself a kill from the host.
                self.close("the workspace was lost", self._channel.examine(ended=True))
        finally:
            self.close("the workspace was lost")

    def _deliver(self, number: int, message: list[Any], body: bytes) -> None:
        if number == EVENTS and message[0] == "pong":
            self.waiting.note_answer(float(message[1]), float(message[2]))
        elif number == EVENTS:
            self._on_event(message, body)
        while (inbox := self._inboxes.get(number)) and not self._closed.is_set():
            with contextlib.suppress(queue.Full):
                inbox.put((message, body), timeout=_POLL_SECONDS)
                return

    def _frames(self) -> Iterator[tuple[int, list[Any], bytes]]:
        buffer = bytearray()
        while data := self._channel.receive():
            buffer += data
            while len(buffer) >= HEADER.size:
                number, message_size, body_size = HEADER.unpack_from(buffer)
                if message_size + body_size > MAX_FRAME:
                    raise ValueError("a frame is too long")
                middle = HEADER.size + message_size
                if len(buffer) < middle + body_size:
                    break
                message = json.loads(buffer[HEADER.size : middle])
                if not isinstance(message, list) or not message:
                    raise ValueError("a message is not a list")
                yield number, message, bytes(buffer[middle : middle + body_size])
                del buffer[: middle + body_size]


def malformed(problem: str) -> str:
    return f"the workspace broke the protocol ({problem})"
