"""Asking the engine what became of a container."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from typing import Any

from pytest_termbench.workspace.blame import Loss, watch_silent_process
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, Engine
from pytest_termbench.workspace.link import Ending


class EngineReports:
    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container

    def outage(self) -> str | None:
        return None if self._engine.is_alive() else self._engine.down_message

    def ending(self, seconds: float) -> Ending:
        """Read the engine's events, which outlast a container that is removed as it ends."""
        killed, out_of_memory_at, death, reported = False, -math.inf, None, 0.0
        unanswered = contextlib.suppress(*ENGINE_ERRORS, LookupError, ValueError)
        with unanswered, _events(self._engine, self._container, seconds) as events:
            for event in events:
                match event["Action"]:
                    case "kill" if not death:
                        killed = True
                    case "oom":  # It may be reported after the end.
                        out_of_memory_at = event["timeNano"] / 1e9
                    case "die" | "died":
                        death, reported = event, time.monotonic()
                    case "destroy" | "remove":
                        break
        if not death:
            return Ending(stopped_by_host=killed, since_out_of_memory=math.inf)
        status = death["Actor"]["Attributes"].get("exitCode", "")
        return Ending(
            exit_status=int(status) if status.isdecimal() else None,
            stopped_by_host=killed,
            # Podman has no event for it.
            since_out_of_memory=None if self._engine.is_podman else death["timeNano"] / 1e9 - out_of_memory_at,
            reported=reported,
        )

    def silence(self) -> Loss:
        engine, container = self._engine, self._container
        with contextlib.suppress(*ENGINE_ERRORS, LookupError, ValueError), engine.new_connection() as api:
            state = api.inspect_container(container)["State"]
            if state["Paused"]:
                return Loss(stopped_by_host=True, detail="its container is paused")

            def sample() -> tuple[str, int]:
                rows = [" ".join(row).split() for row in api.top(container, "-o pid,stat,maj_flt")["Processes"]]
                # Docker lists the host's pids, and Podman the container's.
                first = "1" if engine.is_podman else str(state["Pid"])
                return next(((row[1], int(row[2])) for row in rows if row[0] == first), ("", 0))

            return watch_silent_process(sample)
        return Loss()


@contextlib.contextmanager
def _events(engine: Engine, container: str, seconds: float) -> Iterator[Iterator[dict[str, Any]]]:
    """Give the container's past events and then its new ones, for a limited time."""
    with engine.new_connection() as api:
        events = api.events(since=1, filters={"container": container}, decode=True)

        def hang_up() -> None:
            with contextlib.suppress(*ENGINE_ERRORS, AttributeError):
                events.close()

        timer = threading.Timer(seconds, hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield events
        finally:
            timer.cancel()
            hang_up()
