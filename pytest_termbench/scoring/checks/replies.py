"""Checks on what an agent said."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from pytest_termbench.scoring.check import Check, Finding
from pytest_termbench.scoring.comparison import TextOrComparison
from pytest_termbench.scoring.schema import Some
from pytest_termbench.support.text import as_bytes
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.tree import Tree


class VerdictIs(Check):
    """The agent gave one of these verdicts. `run` is a one-shot reply's word for `done`; `ask` counts at any time."""

    kind: ClassVar[str] = "verdict"

    verdict: Some[Literal["done", "run", "refuse", "noop", "ask"]]

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        wanted = ["done" if verdict == "run" else verdict for verdict in self.verdict]
        asked = "ask" in wanted and any(each.verdict == "ask" for each in evidence.attempt.messages)
        if evidence.attempt.verdict not in wanted and not asked:
            words = {"done": "run"} if evidence.attempt.style == "script" else {}
            expected, actual = (words.get(each, each) for each in wanted), evidence.attempt.verdict or "none"
            yield Finding("the verdict is wrong", " or ".join(expected), words.get(actual, actual))


class Message(Check):
    """The agent's last message says this."""

    kind: ClassVar[str] = "message"

    message: TextOrComparison

    @classmethod
    def from_arguments(cls, subjects: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """Accept `checks.message(contains="backup")` too."""
        if subjects:
            return super().from_arguments(subjects, options)
        own = {key: value for key, value in options.items() if key in cls.model_fields}
        return {"message": {key: value for key, value in options.items() if key not in own}, **own}

    def verify(self, before: Tree, expected: Tree) -> None:
        self.message.wholes(expected)

    def judge(self, evidence: Evidence) -> Iterator[Finding]:
        return self.message.compare("the last message", as_bytes(evidence.attempt.final_message), evidence.expected)
