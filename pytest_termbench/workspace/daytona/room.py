"""Waiting for room in an account whose limits only a refusal reveals."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

T = TypeVar("T")
POLL_SECONDS = 5.0
PATIENCE = 1800.0
"""How long a start waits while no workspace of this machine is used. One that holds another waits a third of it."""
_NOTING_SECONDS = 30.0


class NoRoomError(Exception):
    """The service's refusal. It may say how much of the limit is `used`, and the `most` that is allowed."""

    def __init__(self, words: str, limit: str = "", used: int | None = None, most: int | None = None) -> None:
        super().__init__(words)
        self.used, self.most = used, most
        self.counts_sandboxes = limit.endswith(("sandboxes", "vms"))


@dataclass(eq=False)
class Place:
    """A sandbox's share of the account, from the wish for it until it is gone. An attempt is known by its thread."""

    owner: threading.Thread | None
    """None once it is being deleted."""
    is_further: bool
    goes_first: bool
    """Its attempt has given up a sandbox for it."""
    freed_before: int = 0
    """How many places had been freed when it was last asked for."""


class Room:
    """One for each account in a process. An attempt that holds a sandbox goes first, as it cannot end without."""

    def __init__(self, account: str) -> None:
        self._changed = threading.Condition()
        self._queue: list[Place] = []
        self._asking: set[Place] = set()
        self._held: set[Place] = set()
        self._first: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._refusal: NoRoomError | None = None
        """Set while the account is taken to be full."""
        self._tries, self._next_try = 0, 0.0
        self._freed = 0
        self._capacity: int | None = None
        self._most_for_one = 1
        self._use_note, self._used_at = cache_folder() / "daytona" / f"{account}.used", 0.0

    def take(
        self, create: Callable[[], T], on_wait: Callable[[str], None], check: Callable[[], None]
    ) -> tuple[T, Place]:
        """Call `create` until it raises no `NoRoomError`. `check` raises to end the wait, after a `wake`."""
        me, since = threading.current_thread(), time.time()
        with self._changed:
            mine = sum(each.owner is me for each in self._held)
            self._most_for_one = max(self._most_for_one, mine + 1)
            self._queue.append(place := Place(me, mine > 0, me in self._first))
            self._first.discard(me)
            self._queue.sort(key=lambda each: (not each.is_further, not each.goes_first))
        try:
            while True:
                self._await_turn(place, since, check)
                try:
                    made = create()
                except NoRoomError as refusal:
                    self._note_refusal(place, refusal)
                    on_wait(str(refusal))
                    continue
                with self._changed:
                    self._held.add(place)
                    self._tries = max(self._tries, 1)  # There may be more room.
                    self._capacity = self._capacity and max(self._capacity, len(self._held))
                self.note_use()
                return made, place
        finally:
            with self._changed:
                self._queue.remove(place)
                self._asking.discard(place)
                self._refusal = self._refusal if self._queue else None
                self._changed.notify_all()

    def put_first(self) -> None:
        """Let this thread's next sandbox come before those of attempts that have yet to begin."""
        with self._changed:
            self._first.add(threading.current_thread())

    def leave(self, place: Place) -> None:
        """Note that the sandbox is being deleted."""
        with self._changed:
            place.owner = None

    def free(self, place: Place) -> None:
        with self._changed:
            self._held.discard(place)
            self._tries, self._freed = self._tries + 1, self._freed + 1
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def note_use(self) -> None:
        """Tell those who wait, in other workers too, that a workspace is at work and so will end."""
        if time.time() - self._used_at > min(_NOTING_SECONDS, PATIENCE / 10):
            self._used_at = time.time()
            with contextlib.suppress(OSError):
                self._use_note.parent.mkdir(parents=True, exist_ok=True)
                self._use_note.touch()

    def _await_turn(self, place: Place, since: float, check: Callable[[], None]) -> None:
        with self._changed:
            while True:
                check()
                if time.monotonic() >= self._next_try:
                    self._tries, self._next_try = max(self._tries, 1), time.monotonic() + POLL_SECONDS
                if self._may_ask(place):
                    self._tries = max(self._tries - 1, 0)
                    self._asking.add(place)
                    place.freed_before = self._freed
                    self._changed.notify_all()
                    return
                self._check_patience(place, since)
                self._changed.wait(self._next_try - time.monotonic())

    def _may_ask(self, place: Place) -> bool:
        if self._capacity and self._most_for_one > 1 and not place.is_further:
            # Leave so much that one of the attempts can always get all that it needs, and end.
            attempts = len({each.owner for each in self._held | self._asking} - {None})
            if attempts and (attempts + 1) * (self._most_for_one - 1) >= self._capacity:
                return False
        first = next(each for each in self._queue if each not in self._asking)
        return self._refusal is None or (self._tries > 0 and place is first)

    def _note_refusal(self, place: Place, refusal: NoRoomError) -> None:
        with self._changed:
            self._asking.discard(place)
            self._refusal, self._next_try = refusal, time.monotonic() + POLL_SECONDS
            self._tries = self._freed - place.freed_before  # The refusal may be older than that room.
            self._changed.notify_all()
            ours = len(self._held | self._asking)
            if refusal.most is not None:
                self._capacity = refusal.most if refusal.counts_sandboxes else ours
            if refusal.most == 0 or (refusal.used == 0 and not ours):
                message = f"this sandbox can never fit in the Daytona account, even with nothing else: {refusal}"
                raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=refusal.counts_sandboxes)
            waiting = {each.owner for each in self._queue if each.is_further}
            all_ours = refusal.counts_sandboxes and refusal.used is not None and refusal.used <= len(self._held)
            if place.is_further and all_ours and not self._asking and {it.owner for it in self._held} <= waiting:
                place.is_further = False  # So that no other gives way too.
                raise _no_further_sandbox(refusal, is_alone=len(waiting) == 1)

    def _check_patience(self, place: Place, since: float) -> None:
        seconds = PATIENCE / 3 if place.is_further else PATIENCE
        if time.time() - max(since, self._used_at) < seconds:
            return
        with contextlib.suppress(OSError):
            if time.time() - self._use_note.stat().st_mtime < seconds:
                return
        refusal = self._refusal
        message = (
            f"the Daytona account has had no room for {seconds / 60:.0f} minutes, in which no workspace of this "
            f"machine was used: {refusal or 'its sandboxes are idle'}. Delete other sandboxes, or have the limit raised"
        )
        fatal = not place.is_further and refusal is not None and refusal.counts_sandboxes
        raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=fatal)


def _no_further_sandbox(refusal: NoRoomError, *, is_alone: bool) -> AttemptError:
    remedy = (
        "This task needs a higher limit, or another back end"
        if is_alone
        else "The others wait for the same, so this one gives way. Later attempts leave room; resume the run to redo it"
    )
    message = f"the attempt needs a further sandbox while it holds one, and the Daytona account is full: {refusal}"
    return AttemptError(Stop.WORKSPACE_FAILED, f"{message}. {remedy}")
