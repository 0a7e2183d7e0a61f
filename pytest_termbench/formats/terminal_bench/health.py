"""Waiting for a container to be healthy, by its image's check or by a task's."""

import shlex
import time
from collections.abc import Callable

from pytest_termbench.formats.terminal_bench.config import Healthcheck
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.protocol import Workspace

_NANOSECONDS = 1e9
_DOCKERS_SECONDS = 30.0
_DOCKERS_RETRIES = 3
_POLL_SECONDS = 0.5


def image_check(workspace: Workspace) -> Healthcheck | None:
    """Return the image's HEALTHCHECK. It is tried more often than by Docker, and given as long to succeed."""
    declared = getattr(workspace, "image_healthcheck", {})
    match declared.get("Test"):
        case ["CMD-SHELL", *words] if words:
            command = shlex.join(["/bin/sh", "-c", *words])
        case ["CMD", *words] if words:
            command = shlex.join(words)
        case _:
            return None
    interval, timeout, grace = (declared.get(key, 0) / _NANOSECONDS for key in ("Interval", "Timeout", "StartPeriod"))
    interval, retries = interval or _DOCKERS_SECONDS, declared.get("Retries") or _DOCKERS_RETRIES
    return Healthcheck(
        command=command,
        timeout_sec=timeout or _DOCKERS_SECONDS,
        start_period_sec=grace + interval * retries,
        start_interval_sec=min(interval, _POLL_SECONDS),
        retries=1,
    )


def await_health(
    workspace: Workspace, check: Healthcheck, scale: Callable[[float], float], user: str | None = None
) -> str | None:
    """Return None once the check succeeds, or how it failed when its tries are used up."""
    failures = 0
    with AgentClock(workspace) as clock:
        while True:
            starting = clock.seconds < scale(check.start_period_sec)
            result = workspace.run(check.command, timeout=scale(check.timeout_sec), user=user or workspace.image_user)
            if result.exit_code == 0:
                return None
            failures += not starting
            if not starting and failures >= check.retries:
                ending = "timed out" if result.timed_out else f"exited with {result.exit_code}"
                when = f"on try {failures}" + (f", after {clock.seconds:.0f} s" if check.start_period_sec else "")
                return f"the health check `{check.command}` {ending} {when}\n{result.output[-1000:]}".strip()
            time.sleep(check.start_interval_sec if starting else check.interval_sec)
