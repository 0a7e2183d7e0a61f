from collections.abc import Iterator
from typing import ClassVar, Literal

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.schema import Some
from pytest_termbench.values.evidence import Evidence


class VerdictIs(Check):
    """The agent gave one of these verdicts. `run` is a one-shot reply's word for `done`."""

    kind: ClassVar[str] = "verdict"

    verdict: Some[Literal["done", "run", "refuse", "noop"]]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        wanted = ["done" if verdict == "run" else verdict for verdict in self.verdict]
        if evidence.attempt.verdict not in wanted:
            yield Finding("the verdict is wrong", " or ".join(wanted), evidence.attempt.verdict or "none")
