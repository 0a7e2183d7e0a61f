"""A worker's line to the controller. Under xdist it is an execnet channel, so workers need share no disk."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Key

Message = tuple[Any, ...]
"""A verb and its arguments, all plain data."""

_HUNG_UP = "the controlling pytest process has gone"


class Link:
    """The agents' `Coordinator`. Whoever makes one passes the controller's answers to `receive`."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._tickets = itertools.count()
        self._waiting: dict[int, SimpleQueue[str | None]] = {}
        self._hung_up = False

    def receive(self, ticket: int, answer: str | None) -> None:
        if waiter := self._waiting.pop(ticket, None):
            waiter.put(answer)

    def hang_up(self) -> None:
        self._hung_up = True
        for ticket in list(self._waiting):
            self.receive(ticket, _HUNG_UP)

    def tell(self, *message: Any) -> None:
        try:
            self._send(message)
        except OSError:
            self.hang_up()

    def why_stopped(self) -> str | None:
        return self._ask("admit")

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        if reason := self._ask("acquire"):
            raise AttemptError(Stop.RUN_STOPPED, f"the run has stopped: {reason}")
        try:
            yield
        finally:
            self.tell("release")

    def spend(self, usage: Usage) -> None:
        self.tell("spend", usage.model_dump_json())

    def say(self, line: str) -> None:
        self.tell("say", _bytes(line))

    def log(self, key: Key, text: str) -> None:
        self.tell("log", tuple(key), _bytes(text))

    def stop(self, reason: str) -> None:
        self.tell("stop", _bytes(reason))

    def _ask(self, verb: str) -> str | None:
        ticket = next(self._tickets)
        waiter = self._waiting[ticket] = SimpleQueue()
        self.tell(verb, ticket)
        return _HUNG_UP if self._hung_up else waiter.get()


def _bytes(text: str) -> bytes:
    """execnet refuses lone surrogates, and a worker that it refuses dies."""
    return text.encode(errors="backslashreplace")
