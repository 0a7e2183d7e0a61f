"""A bound on the processor time of judging, on any thread.

An innocent pattern such as `^\\s*import` takes hours on a megabyte of newlines, and the agent chooses the text.
The bound is on the thread's own processor time, so that neither the machine's load nor other attempts use it up.
"""

import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

SECONDS = 20.0
_AGAIN_SECONDS = 1.0
"""Python reports and drops an error in a finalizer, so ours is raised again once there was time for that."""

T = TypeVar("T")


class TooSlowError(BaseException):
    """Not an `Exception`, so that a check which catches those cannot go on."""

    def __str__(self) -> str:
        return f"judging was given up after {SECONDS:g} s of processor time"


class _Deadline(threading.local):
    at: float | None = None
    """By `time.thread_time`."""


_deadline = _Deadline()


def bounded(work: Callable[[], T]) -> T:
    """Return what `work` returns, or raise `TooSlowError` in it."""
    _deadline.at = time.thread_time() + SECONDS
    try:
        return _under_timer(work) if can_interrupt_patterns() else _under_watchdog(work)
    finally:
        _deadline.at = None


def can_interrupt_patterns() -> bool:
    """Return True on the one thread where `re` can be stopped: it heeds only signals, and they go to the main one."""
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


def seconds_left() -> float:
    """Return the processor time that this thread's judging may still take."""
    return SECONDS if _deadline.at is None else _deadline.at - time.thread_time()


def charge(seconds: float) -> None:
    """Count the time that another process has worked for this thread."""
    if _deadline.at is not None:
        _deadline.at -= seconds


def _under_timer(work: Callable[[], T]) -> T:
    """Use the virtual timer, which leaves SIGALRM to pytest-timeout."""

    def give_up(*_: object) -> None:
        # The timer counts all threads' time, so it may be early.
        if seconds_left() <= 0:
            signal.setitimer(signal.ITIMER_VIRTUAL, _AGAIN_SECONDS, _AGAIN_SECONDS)
            raise TooSlowError

    previous = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS, SECONDS / 20)
        return work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _under_watchdog(work: Callable[[], T]) -> T:
    """Have a second thread raise the error in this one, which takes it between any two statements."""
    thread = threading.get_ident()
    working = threading.Lock()  # Not an `Event`, whose `set` the error could interrupt.
    clock = time.process_time  # macOS shows no thread's clock to another.
    if hasattr(time, "pthread_getcpuclockid"):
        clock = partial(time.clock_gettime, time.pthread_getcpuclockid(thread))

    def watch(limit: float) -> None:
        while not working.acquire(timeout=max(limit - clock(), 0.01)):
            if clock() >= limit:
                import ctypes

                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(TooSlowError))
                limit = clock() + _AGAIN_SECONDS

    watchdog = threading.Thread(target=watch, args=[clock() + SECONDS], name="termbench-deadline", daemon=True)
    try:
        with working:
            watchdog.start()
            return work()
    finally:
        watchdog.join()
