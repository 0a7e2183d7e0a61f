from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.comparison import TextOrComparison
from pytest_termbench.scoring.excerpts import as_bytes
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Tree


class Message(Check):
    """The agent's last message says this."""

    kind: ClassVar[str] = "message"

    message: TextOrComparison

    @classmethod
    def from_arguments(cls, subjects: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """Also `checks.message(contains="backup")`."""
        if subjects:
            return super().from_arguments(subjects, options)
        own = {key: value for key, value in options.items() if key in cls.model_fields}
        return {"message": {key: value for key, value in options.items() if key not in own}, **own}

    def verify(self, before: Tree, expected: Tree) -> None:
        self.message.wholes(expected)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        return self.message.compare("the last message", as_bytes(evidence.attempt.final_message), evidence.expected)
