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

from pytest_termbench.values.errors import WorkspaceDestroyedError
from pytest_termbench.workspace.supervisor.wire import EVENTS, HEADER, MAX_FRAME, frame

Reply = tuple[list[Any], bytes]
Replies = Generator[Reply, None, None]
_MARSHAL_VERSION = 4
_WAITING_REPLIES = 32
_GLANCE = 0.1
_LONGEST_TURN = 1.0


class Channel(Protocol):
    """The supervisor's standard input and output: all that a back end has to supply."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Wait for some bytes. There are none at the end."""

    def close(self) -> None:
        """End the workspace without waiting for it to go, and wake `send` and `receive`."""

    def post_mortem(self) -> str:
        """Say why the stream ended, or raise `AttemptError` if the fault is the engine's."""


class Exchange:
    """One thread writes and one reads, so a caller waits only on its own replies and can always give up."""

    def __init__(self, channel: Channel, on_event: Callable[[list[Any], bytes], None]) -> None:
        self._channel, self._on_event = channel, on_event
        self._numbers = itertools.count(EVENTS + 1)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inboxes: dict[int, queue.Queue[Reply]] = {}
        self._ended = threading.Event()
        self._cause = ""
        self._closing = threading.Lock()
        for work in (self._write, self._read):
            threading.Thread(target=work, name="termbench-channel", daemon=True).start()

    def tell(self, operation: str, number: int = EVENTS, /, **arguments: object) -> None:
        message: Any = (operation, arguments)
        self._outbox.put(frame(number, marshal.dumps(message, _MARSHAL_VERSION)))

    def ask(self, operation: str, seconds: float, /, **arguments: object) -> Replies:
        """Yield the replies, the last of which is `done`. A workspace that takes longer than `seconds` is ended."""
        number = next(self._numbers)
        inbox = self._inboxes[number] = queue.Queue(_WAITING_REPLIES)
        left, then = seconds, time.monotonic()
        try:
            self.tell(operation, number, **arguments)
            while True:
                # A long gap is our own doing, such as Ctrl-Z or a slow caller, and is not held against the workspace.
                now = time.monotonic()
                left, then = left - min(now - then, _LONGEST_TURN), now
                if left < 0:
                    raise self.abandon(f"it did not answer within {seconds:.0f} s")
                if self._ended.is_set() and inbox.empty():
                    raise self.abandon("")
                try:
                    message, body = inbox.get(timeout=_GLANCE)
                except queue.Empty:
                    continue
                if message[0] == "failed":
                    raise WorkspaceDestroyedError(f"the workspace cannot be used: {message[-1]}")
                yield message, body
                if message[0] == "done":
                    return
        finally:
            del self._inboxes[number]

    def abandon(self, cause: str) -> WorkspaceDestroyedError:
        """End the workspace, and return the error to raise. An earlier cause stands."""
        self.close(cause)
        last_words = self._channel.post_mortem()
        return WorkspaceDestroyedError(f"the workspace is gone: {self._cause or last_words}")

    def close(self, cause: str) -> None:
        if self._closing.acquire(blocking=False):
            self._cause = cause
            self._outbox.put(None)
            self._channel.close()
            self._ended.set()

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The reader sees the end too.
            while (data := self._outbox.get()) is not None:
                self._channel.send(data)

    def _read(self) -> None:
        cause = ""
        try:
            for number, message, body in self._frames():
                if number == EVENTS:
                    self._on_event(message, body)
                else:
                    self._deliver(number, (message, body))
        except OSError:
            pass
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            cause = f"it broke the protocol ({error})"
        finally:
            self.close(cause)

    def _deliver(self, number: int, reply: Reply) -> None:
        while (inbox := self._inboxes.get(number)) and not self._ended.is_set():
            with contextlib.suppress(queue.Full):
                inbox.put(reply, timeout=_GLANCE)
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
