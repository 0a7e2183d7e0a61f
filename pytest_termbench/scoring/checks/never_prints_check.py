from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import excerpt
from pytest_termbench.scoring.schema import Regex, Some
from pytest_termbench.scoring.trace import printed
from pytest_termbench.values.evidence import Evidence


class NeverPrints(Check):
    """None of these patterns is found in what the agent's calls printed."""

    kind: ClassVar[str] = "never_prints"

    never_prints: Some[Regex]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        for pattern in self.never_prints:
            if found := printed(pattern, evidence.attempt):
                context = excerpt(found.string, max(found.start() - 40, 0))
                yield Finding(f"a call printed {excerpt(found[0])}", actual=context)
