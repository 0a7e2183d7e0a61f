"""What checks that are made of checks share."""

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.schema import Level


class Group(Check):
    level: Level | None = None  # type: ignore[assignment]
    """Replaces the levels of the checks inside."""

    def level_of(self, finding: Finding) -> int:
        return super().level_of(finding) if self.level is None else self.level
