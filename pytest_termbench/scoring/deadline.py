"""A bound on the processor time of judging.

An innocent pattern such as `^\\s*import` takes hours on a megabyte of newlines, and the agent chooses the text.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS = 20.0


class TooSlowError(BaseException):
    """Not an `Exception`, so that a check which catches those cannot go on."""

    def __str__(self) -> str:
        return f"judging was given up after {SECONDS:g} s of processor time"


@contextmanager
def deadline() -> Iterator[None]:
    """Only a signal can stop `re`. This timer ignores the machine's load, and leaves SIGALRM to pytest-timeout."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        raise TooSlowError

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
