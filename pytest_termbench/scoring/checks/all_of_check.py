from collections.abc import Iterable, Iterator
from typing import ClassVar

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.groups import Group
from pytest_termbench.scoring.registry import AnyCheck
from pytest_termbench.scoring.schema import Some
from pytest_termbench.values.evidence import Evidence


class AllOf(Group):
    """Each of these checks holds. Otherwise the worst level among them stands."""

    kind: ClassVar[str] = "all_of"

    all_of: Some[AnyCheck]

    def parts(self) -> Iterable[Check]:
        return self.all_of

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        for part in self.all_of:
            yield from part.findings(evidence)
