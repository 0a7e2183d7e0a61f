"""The run's caps, held in one place for all workers."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.settings import Caps

Answer = Callable[[str | None], None]
"""Called with None to say "go on", or with the reason why the run has stopped."""


class Governor:
    """Never blocks, as it is called from the threads that receive workers' messages."""

    def __init__(self, caps: Caps, clock: Callable[[], float] = time.monotonic) -> None:
        self._caps = caps
        self._clock = clock
        self._started = clock()
        self._tokens = 0
        self._cost = 0.0
        self._reason: str | None = None
        self._holders: Counter[Hashable] = Counter()
        self._waiting: deque[tuple[Hashable, Answer]] = deque()
        self._lock = threading.RLock()
        self.turned_away: str | None = None
        """Set once work was refused. A cap that is reached with the last reply has stopped nothing."""

    def admit(self, answer: Answer) -> None:
        with self._lock:
            if self._caps.max_time and self._clock() - self._started >= self._caps.max_time:
                self.stop(f"the time cap of {self._caps.max_time:g} s (--bench-max-time) is used up")
            self.turned_away = self._reason
            answer(self._reason)

    def acquire(self, worker: Hashable, answer: Answer) -> None:
        """Answer when `worker` may send a request."""
        with self._lock:
            self._waiting.append((worker, answer))
            self._serve()

    def release(self, worker: Hashable) -> None:
        with self._lock:
            self._holders -= Counter([worker])
            self._serve()

    def forget(self, worker: Hashable) -> None:
        """Free all that a dead worker held."""
        with self._lock:
            del self._holders[worker]
            self._waiting = deque(waiter for waiter in self._waiting if waiter[0] != worker)
            self._serve()

    def spend(self, usage: Usage) -> None:
        max_tokens, max_cost = self._caps.max_total_tokens, self._caps.max_cost
        with self._lock:
            self._tokens += usage.tokens or 0
            self._cost += usage.cost_usd or 0.0
            if (max_tokens and usage.tokens is None) or (max_cost and usage.cost_usd is None):
                self.stop("the server reports no token usage, so a cap on tokens or cost cannot hold")
            elif max_tokens and self._tokens >= max_tokens:
                self.stop(
                    f"{self._tokens:,} tokens are used of {max_tokens:,}; raise --bench-max-total-tokens to go on"
                )
            elif max_cost and self._cost >= max_cost:
                self.stop(f"${self._cost:.4g} is spent of ${max_cost:g}; raise --bench-max-cost to go on")

    def stop(self, reason: str) -> None:
        with self._lock:
            self._reason = self._reason or reason
            self._serve()

    def _serve(self) -> None:
        limit = self._caps.max_requests
        while self._waiting and (self._reason or not limit or self._holders.total() < limit):
            worker, answer = self._waiting.popleft()
            self._grant(worker, answer)

    def _grant(self, worker: Hashable, answer: Answer) -> None:
        def counted(reason: str | None) -> None:
            if reason is None:
                self._holders[worker] += 1
            answer(reason)

        self.admit(counted)
