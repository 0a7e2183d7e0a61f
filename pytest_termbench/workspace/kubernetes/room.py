"""Waiting for room in a cluster.

An attempt, which is known by its thread, may need a further pod while it holds one, as between a task's steps. It
then goes first. If all that hold a pod wait for another, one gives way, and later attempts leave room.
"""

import contextlib
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_termbench.workspace.blame import not_started
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.settings import WAIT_VARIABLE

DEADLOCK_SECONDS = 300.0
"""An autoscaler adds a node within this time."""


def pause(began: float) -> float:
    """Return the time until the next look, which grows so that a crowd that waits does not load the API server."""
    return min(max((time.monotonic() - began) / 12, 0.2), 5.0)


@dataclass(eq=False)
class Claim:
    """The wish for a pod, and then the pod. One that serves the whole run has no attempt."""

    attempt: threading.Thread | None
    is_further: bool
    goes_first: bool
    """Its attempt has given up a pod for it."""
    began: float = field(default_factory=time.monotonic)
    asking: bool = False
    refused: bool = False
    held: bool = False


class Room:
    def __init__(self, patience: float, closing: Closing, say: Say) -> None:
        self._patience, self._closing, self._say = patience, closing, say
        self._lock = threading.Lock()
        self._claims: set[Claim] = set()
        self._first: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._moved = 0.0
        """When a pod of ours last began to run or ended."""
        self._most_attempts = float("inf")
        self._once: Memo[None] = Memo()

    @contextlib.contextmanager
    def claim(self, *, for_attempt: bool) -> Iterator[Claim]:
        """Give a claim. If the block succeeds, it is held until `release`."""
        me = threading.current_thread() if for_attempt else None
        with self._lock:
            self._claims.add(claim := Claim(me, me in self._holders(), me in self._first))
            if me:
                self._first.discard(me)
        try:
            yield claim
        except BaseException:
            self.release(claim)
            raise
        with self._lock:
            claim.held, claim.refused, self._moved = True, False, time.monotonic()

    def put_first(self) -> None:
        """Let this thread's next pod come before those of attempts that have yet to begin."""
        with self._lock:
            self._first.add(threading.current_thread())

    def release(self, claim: Claim) -> None:
        with self._lock:
            self._claims.discard(claim)
            self._moved = time.monotonic() if claim.held else self._moved

    def may_ask(self, claim: Claim) -> bool:
        """Say whether this pod may now be with the cluster, where it could take the room that another needs more."""
        with self._lock:
            others = {each.attempt for each in self._claims if each.asking and each is not claim} - {None}
            must_wait = not claim.goes_first and any(each.goes_first and each.refused for each in self._claims)
            crowded = must_wait or self._stalled() or len(others) >= self._most_attempts
            claim.asking = claim.is_further or not claim.attempt or not crowded
            return claim.asking

    def wait(self, claim: Claim, cause: str) -> None:
        """Wait a moment, or raise if it has been too long."""
        self._once.get("said", lambda: self._say(f"waiting for room in the cluster, off the agents' clocks ({cause})"))
        with self._lock:
            claim.refused, holders = True, self._holders()
            waited = time.monotonic() - max(claim.began, self._moved)
            if claim.is_further and waited > DEADLOCK_SECONDS and len(holders) > 1 and holders <= self._stalled():
                self._most_attempts, self._moved = len(holders) - 1, time.monotonic()
                problem = f"all {len(holders)} attempts that hold a pod wait for another ({cause})"
                raise not_started(f"{problem}, so this one gives way. Later ones leave room; use --bench-resume")
        if waited > self._patience:
            raise not_started(f"there was no room for {self._patience:g} s ({cause}). {WAIT_VARIABLE} sets that time")
        self._closing.sleep(pause(claim.began))

    def _holders(self) -> set[threading.Thread | None]:
        return {each.attempt for each in self._claims if each.held} - {None}

    def _stalled(self) -> set[threading.Thread | None]:
        """Return the attempts that have found no room for a further pod."""
        return {each.attempt for each in self._claims if each.is_further and each.refused}
