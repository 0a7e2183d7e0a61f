"""Waiting in ways that closing the back end cuts short."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from pytest_termbench.workspace.blame import not_started
from pytest_termbench.workspace.threads import in_thread

T = TypeVar("T")
_STEP = 0.2


class Closing:
    """Once closing has begun, each way of waiting raises `AttemptError`."""

    def __init__(self) -> None:
        self._begun = threading.Event()

    def begin(self) -> None:
        self._begun.set()

    def check(self) -> None:
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._begun.wait(seconds):
            raise not_started("the back end was closed")

    def call(self, work: Callable[[], T]) -> T:
        """Return the result of work that cannot be interrupted, or leave it behind."""
        self.check()
        result = in_thread(work, "kubernetes")
        while not wait([result], _STEP).done:
            self.check()
        return result.result()
