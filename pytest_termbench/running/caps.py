"""The run's caps on time, tokens, cost and requests in flight."""

import threading
import time
from collections import deque
from collections.abc import Callable

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.settings import Caps


class CapTracker:
    """Counts against the caps for all workers and threads, and stops the run when one is reached."""

    def __init__(self, caps: Caps, clock: Callable[[], float] = time.monotonic) -> None:
        self._caps = caps
        self._clock = clock
        self._started = clock()
        self._tokens = 0
        self._cost = 0.0
        self._cost_is_known = True
        self._in_flight = 0
        self._queue: deque[object] = deque()
        self._reason: str | None = None
        self._changed = threading.Condition()
        self.stop_reason: str | None = None
        """Set once work was refused. A cap that is reached with the last reply has stopped nothing."""

    @property
    def spent(self) -> tuple[int, float | None]:
        """Return the tokens so far, and their cost if all of it is known."""
        return self._tokens, self._cost if self._cost_is_known else None

    def refusal(self) -> str | None:
        """Return why no more work may start, or None if it may."""
        with self._changed:
            if self._caps.max_time and self._clock() - self._started >= self._caps.max_time:
                self.stop(f"the time cap of {self._caps.max_time:g} s (--bench-max-time) is used up")
            self.stop_reason = self._reason
            return self._reason

    def acquire(self) -> str | None:
        """Wait in line for a request slot and take it, or return why the run has stopped."""
        limit, place = self._caps.max_requests, object()
        with self._changed:
            self._queue.append(place)
            try:
                self._changed.wait_for(
                    lambda: self._reason or not limit or (self._queue[0] is place and self._in_flight < limit)
                )
            finally:
                self._queue.remove(place)
                self._changed.notify_all()
            reason = self.refusal()
            self._in_flight += reason is None
            return reason

    def release(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()

    def spend(self, usage: Usage) -> None:
        max_tokens, max_cost = self._caps.max_total_tokens, self._caps.max_cost
        with self._changed:
            self._tokens += usage.tokens or 0
            self._cost += usage.cost_usd or 0.0
            self._cost_is_known &= usage.cost_usd is not None
            if (max_tokens or max_cost) and usage.tokens is None and (max_tokens or usage.cost_usd is None):
                self.stop("the server reports no token usage, so a cap on tokens or cost cannot hold")
            elif max_cost and usage.cost_usd is None:
                self.stop("the cost of a reply is unknown, so --bench-max-cost cannot hold; give --bench-price")
            elif max_tokens and self._tokens >= max_tokens:
                self.stop(
                    f"{self._tokens:,} tokens are used of {max_tokens:,}; raise --bench-max-total-tokens to go on"
                )
            elif max_cost and self._cost >= max_cost:
                self.stop(f"${self._cost:.4g} is spent of ${max_cost:g}; raise --bench-max-cost to go on")

    def stop(self, reason: str) -> None:
        """Refuse all further work. The first reason stands."""
        with self._changed:
            self._reason = self._reason or reason
            self._changed.notify_all()
