from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.check import Finding
from pytest_termbench.scoring.excerpts import excerpt, listing
from pytest_termbench.scoring.schema import Some
from pytest_termbench.scoring.trace import CommandCheck
from pytest_termbench.values.evidence import Evidence


class NeverRuns(CommandCheck):
    """The agent wrote no command that runs a program with one of these names."""

    kind: ClassVar[str] = "never_runs"

    never_runs: Some[str]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if found := self.matching(self.never_runs, evidence.attempt):
            yield Finding(f"the agent tried to run {listing([found[0].program])}", actual=excerpt(str(found[0])))
