"""A service's health check, which an engine would run."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"([\d.]+)(ns|us|µs|ms|s|m|h)")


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
            given = sum(float(count) * _UNITS[unit] for count, unit in _DURATION.findall(own.get(name, "")))
            return float(given or image.get(in_image, 0) / 1e9)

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
