"""A service's health check, which an engine would run."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_termbench.workspace.docker.dockerfiles import nanoseconds


@dataclass(frozen=True)
class HealthCheck:
    command: str
    """For bash."""
    timeout: float
    interval: float
    retries: int
    start_period: float

    @classmethod
    def of(cls, service: Mapping[str, Any], image: Mapping[str, Any]) -> "HealthCheck | None":
        """Return the service's check, with its image's settings and then Docker's for what it leaves out."""
        own = service.get("healthcheck", {})
        kind, *words = own.get("test") or image.get("Test") or ["NONE"]
        if own.get("disable") or kind == "NONE":
            return None

        def seconds(name: str, in_image: str) -> float:
            return float(nanoseconds(own.get(name, "")) or image.get(in_image, 0)) / 1e9

        return cls(
            f"exec {shlex.join(['/bin/sh', '-c', *words] if kind == 'CMD-SHELL' else words)}",
            seconds("timeout", "Timeout") or 30,
            seconds("interval", "Interval") or 30,
            own.get("retries") or image.get("Retries") or 3,
            seconds("start_period", "StartPeriod"),
        )

    def has_failed(self, failures: int, seconds: float) -> bool:
        """Say whether an engine would by now call the service unhealthy. We ask more often than it does."""
        return failures >= self.retries and seconds > self.start_period + self.retries * self.interval
