"""How long to wait between tries, and when to give up."""

import random
from dataclasses import dataclass

from pytest_termbench.agents.model.faults import LONGEST_RETRY_AFTER, Fault
from pytest_termbench.values.stop import Stop

_FIRST_WAIT = 0.1
_LONGEST_WAIT = 8.0


@dataclass(frozen=True)
class Patience:
    """Seconds of waiting in all for one request, by what is wrong."""

    failing: float = 30.0
    throttled: float = 120.0
    loading: float = 600.0


class Backoff:
    """For one request. `scale` multiplies every time."""

    def __init__(self, patience: Patience, scale: float) -> None:
        self._patience = patience
        self._scale = scale
        self._next = _FIRST_WAIT
        self._left = 1.0  # A share, so that a long load does not use up the patience for a fault that follows it.

    def wait_after(self, fault: Fault) -> float | None:
        """Seconds to wait before the next try, or None to give up."""
        if not fault.passing or self._left <= 1e-9:
            return None
        # The global generator may be seeded alike in every worker, which would defeat the jitter.
        wait = self._next * random.SystemRandom().uniform(0.75, 1.25) * self._scale
        self._next = min(self._next * 2, _LONGEST_WAIT)
        wait = max(wait, min(fault.retry_after or 0.0, LONGEST_RETRY_AFTER * self._scale))
        patience = self._patience_for(fault) * self._scale
        wait = min(wait, self._left * patience)
        self._left -= wait / patience
        return wait

    def _patience_for(self, fault: Fault) -> float:
        if fault.loading:
            return self._patience.loading
        if fault.stop is Stop.THROTTLED or fault.retry_after:
            return self._patience.throttled
        return self._patience.failing
