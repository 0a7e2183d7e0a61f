from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.groups import Group
from pytest_termbench.scoring.registry import AnyCheck
from pytest_termbench.scoring.schema import Some
from pytest_termbench.values.evidence import Evidence


class AnyOf(Group):
    """One of these checks holds. Otherwise the best level among them stands."""

    kind: ClassVar[str] = "any_of"

    any_of: Some[AnyCheck]

    def parts(self) -> Iterable[Check]:
        return self.any_of

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        ways = [part.findings(evidence) for part in self.any_of]
        if all(ways):
            worst = [min(findings, key=self.level_of) for findings in ways]
            best = max(map(self.level_of, worst))
            for number, finding in enumerate(worst, 1):
                yield replace(finding, message=f"way {number} of {len(ways)}: {finding.message}", level=best)
