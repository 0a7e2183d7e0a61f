"""What every check is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, ClassVar

from pytest_termbench.scoring.missing_trace import noting_reads, relied_on_missing_trace, why_commands_are_unknown
from pytest_termbench.scoring.schema import Level, Schema
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.observed import Watch
from pytest_termbench.values.tree import Tree


@dataclass(frozen=True)
class Finding:
    """One way in which a check did not hold. `level` is for a finding that weighs differently from its check."""

    message: str
    expected: str | None = None
    actual: str | None = None
    level: int | None = None
    checked: bool = True
    """False if there was no evidence either way."""

    @classmethod
    def not_checked(cls, reason: str) -> "Finding":
        """Return the finding of a check that had no evidence, which is neither a miss nor a pass."""
        return cls(reason, checked=False)


@dataclass(frozen=True)
class Probe:
    """A command that a check needs to have run. Its result is `Evidence.probes[key]`."""

    key: str
    script: str
    timeout: float
    stdin: str = ""
    given: str | None = None


def needed_watch(checks: Iterable["Check"], before: Tree) -> Watch:
    """Return all that these checks need to have watched."""
    return reduce(or_, (check.watches(before) for check in checks), Watch())


class Check(Schema):
    """A subclass names its `kind`, has a field of that name for its subject, and implements `judge`."""

    kind: ClassVar[str]
    blank_is_absent: ClassVar[bool] = False
    handles_unchecked_parts: ClassVar[bool] = False
    """Its `judge` tells a part's miss from a part that was not checked. Otherwise such a part leaves it not checked."""

    name: str = ""
    """Why it matters; shown on a miss."""
    level: Level = 0
    """What the axis falls to on a miss."""

    def judge(self, evidence: Evidence) -> Iterable[Finding]:
        """Return or yield the ways in which the check does not hold. This is a pure function.

        Where the evidence cannot tell, give `Finding.not_checked(reason)`.
        """
        raise NotImplementedError

    def verify(self, before: Tree, expected: Tree) -> None:
        """Raise `AttemptError`, before the agent comes, if the seeded workspace gives this check nothing to judge."""

    def probes(self) -> Iterable[Probe]:
        """Return the commands that must be run for `judge`, once the agent has stopped."""
        return ()

    def watches(self, before: Tree) -> Watch:
        """Return what must be watched for `judge` while the agent works. It comes back as `Evidence.observed`."""
        return Watch()

    def outputs(self) -> Iterable[str]:
        """Return the files that the agent is to write.

        A snapshot fetches them first, and the audit tries them empty.
        """
        return ()

    def parts(self) -> Iterable["Check"]:
        """Return the checks that this one is made of."""
        return ()

    def walk(self) -> Iterator["Check"]:
        """Yield this check and all that are inside it."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def level_of(self, finding: Finding) -> int:
        return self.level if finding.level is None else finding.level

    def findings(self, evidence: Evidence) -> list[Finding]:
        """Return what `judge` finds, each with its level settled and under this check's name."""
        prefix = f"{self.name}: " if self.name else ""
        return [
            replace(finding, message=prefix + finding.message, level=self.level_of(finding))
            for finding in self._unchecked_parts(evidence) or self._judged(evidence)
        ]

    def _unchecked_parts(self, evidence: Evidence) -> list[Finding]:
        parts = () if self.handles_unchecked_parts else self.parts()
        reasons = [each.message for part in parts for each in part.findings(evidence) if not each.checked]
        return [Finding.not_checked(reason) for reason in dict.fromkeys(reasons)]

    def _judged(self, evidence: Evidence) -> list[Finding]:
        given = noting_reads(evidence)
        found, why = list(self.judge(given)), why_commands_are_unknown(evidence.attempt)
        return [Finding.not_checked(why)] if why and not found and relied_on_missing_trace(given) else found

    @classmethod
    def from_arguments(cls, subjects: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the mapping that a call such as `checks.file(...)` stands for."""
        return {cls.kind: subjects[0] if len(subjects) == 1 else subjects, **options}
