"""Waiting for descriptors, deadlines and children, and speaking to the host."""

from __future__ import annotations

import marshal
import os
import select
import time
from _json import encode_basestring_ascii

from . import linux
from .linux import signal
from .wire import HEADER, PIECE, frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Action = Callable[[], None]

_LONG_SILENCE = 30.0
_REST = 0.05


def _json(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_json, value))}]"
    return "null" if value is None else str(value).lower()


class Loop:
    """Runs callbacks until the host closes the channel or sends a signal. The kernel then ends all other processes.

    The exit status tells the host which it was: 0 for the channel, 128 + N for a signal, and 1 only for a crash.
    """

    def __init__(self) -> None:
        self._requests, self._replies = os.dup(0), os.dup(1)
        os.set_blocking(self._replies, True)
        self._received = bytearray()
        self._readers: dict[int, Action] = {}
        self._writers: dict[int, Action] = {}
        self._timers: dict[Action, float] = {}
        self.on_exit: dict[int, Callable[[int], None]] = {}
        """By pid, what to call with a child's exit code."""
        self.heard = time.monotonic()
        """When the host last sent anything."""
        wake, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)

        def woken() -> None:
            os.read(wake, 4096)
            self.reap()

        self.when_readable(wake, woken)
        signals = linux.open_ending_signals()

        def signalled() -> None:
            if number := linux.read_signal_from_host(signals):
                os._exit(128 + number)

        self.when_readable(signals, signalled)

    def when_readable(self, fd: int, action: Action | None) -> None:
        self._readers.pop(fd, None)
        if action:
            self._readers[fd] = action

    def when_writable(self, fd: int, action: Action | None) -> None:
        self._writers.pop(fd, None)
        if action:
            self._writers[fd] = action

    def close(self, fd: int) -> None:
        self.when_readable(fd, None)
        self.when_writable(fd, None)
        os.close(fd)

    def after(self, seconds: float, action: Action) -> None:
        self._timers[action] = time.monotonic() + seconds

    def within(self, seconds: float, action: Action) -> None:
        """Like `after`, but leave an action that is already due when it is."""
        self._timers.setdefault(action, time.monotonic() + seconds)

    def cancel(self, action: Action) -> None:
        self._timers.pop(action, None)

    def send(self, number: int, *message: object, body: bytes = b"") -> None:
        rest = memoryview(frame(number, _json(message).encode(), body))
        try:
            while rest:
                rest = rest[os.write(self._replies, rest) :]
        except ConnectionError:
            os._exit(0)

    def reap(self) -> None:
        # Bounded, so that a stream of dying orphans cannot hold up a deadline.
        for _ in range(4096):
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if action := self.on_exit.pop(pid, None):
                code = os.waitstatus_to_exitcode(status)
                action(code if code >= 0 else 128 - code)

    def serve(self, handle: Callable[[int, str, dict[str, Any]], None]) -> None:
        self.when_readable(self._requests, lambda: self._receive(handle))
        while True:
            self._turn()
            if time.monotonic() - self.heard > _LONG_SILENCE:
                # Behind a stalled link we must be seen to sleep, even in a flood of output, or we would look stuck.
                time.sleep(_REST)

    def _receive(self, handle: Callable[[int, str, dict[str, Any]], None]) -> None:
        try:
            data = os.read(self._requests, PIECE)
        except ConnectionError:
            data = b""
        if not data:
            os._exit(0)
        self.heard = time.monotonic()
        self._received += data
        while len(self._received) >= HEADER.size:
            number, length, _ = HEADER.unpack_from(self._received)
            end = HEADER.size + length
            if len(self._received) < end:
                return
            try:
                operation, arguments = marshal.loads(self._received[HEADER.size : end])
            except (EOFError, ValueError, TypeError):
                os._exit(0)  # The link has damaged it.
            del self._received[:end]
            handle(number, operation, arguments)

    def _turn(self) -> None:
        poll = select.poll()
        readers, writers = dict(self._readers), dict(self._writers)
        for fd in readers.keys() | writers.keys():
            poll.register(fd, select.POLLIN * (fd in readers) | select.POLLOUT * (fd in writers))
        wait = min(self._timers.values(), default=float("inf")) - time.monotonic()
        for fd, events in poll.poll(min(max(wait, 0), 3600) * 1000):
            # An earlier callback may have closed the descriptor, and another may have its number by now.
            if events & ~select.POLLOUT and fd in readers and self._readers.get(fd) is readers[fd]:
                readers[fd]()
            if events & ~select.POLLIN and fd in writers and self._writers.get(fd) is writers[fd]:
                writers[fd]()
        now = time.monotonic()
        for action in [action for action, due in self._timers.items() if due <= now]:
            if self._timers.pop(action, None) is not None:
                action()
