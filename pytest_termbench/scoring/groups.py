"""What checks that are made of checks share."""

from dataclasses import replace

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.schema import Level
from pytest_termbench.values.evidence import Evidence


class Group(Check):
    level: Level | None = None  # type: ignore[assignment]
    """Replaces the levels of the checks inside."""

    def findings_of(self, part: Check, evidence: Evidence) -> list[Finding]:
        """Each with its level settled, and under its own check's name."""
        return [
            replace(
                finding,
                message=f"{part.name}: {finding.message}" if part.name else finding.message,
                level=part.level_of(finding) if self.level is None else self.level,
            )
            for finding in part.judge(evidence)
        ]
