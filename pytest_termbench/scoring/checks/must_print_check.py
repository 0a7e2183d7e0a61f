from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.excerpts import excerpt
from pytest_termbench.scoring.schema import Regex, Some
from pytest_termbench.scoring.trace import printed
from pytest_termbench.values.evidence import Evidence


class MustPrint(Check):
    """Each of these patterns is found in what the agent's calls printed."""

    kind: ClassVar[str] = "must_print"

    must_print: Some[Regex]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        for pattern in self.must_print:
            if evidence.attempt.style != "untraced" and not printed(pattern, evidence.attempt):
                yield Finding(f"no call printed anything like {excerpt(pattern)}")
