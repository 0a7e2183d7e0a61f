from collections.abc import Iterator
from typing import ClassVar

from pytest_termbench.scoring.check import Finding
from pytest_termbench.scoring.schema import Some
from pytest_termbench.scoring.trace import CommandCheck
from pytest_termbench.values.evidence import Evidence


class MustRun(CommandCheck):
    """The agent wrote a command that runs a program with one of these names."""

    kind: ClassVar[str] = "must_run"

    must_run: Some[str]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        if evidence.attempt.style != "untraced" and not self.matching(self.must_run, evidence.attempt):
            arguments = f" with arguments like {self.args!r}" if self.args else ""
            yield Finding(f"the agent never ran {' or '.join(self.must_run)}{arguments}")
