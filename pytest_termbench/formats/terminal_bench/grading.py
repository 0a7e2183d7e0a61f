"""Reading the reward that a verifier wrote, and turning it into a score."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from pydantic import JsonValue

from pytest_termbench.formats.terminal_bench.folders import text_of
from pytest_termbench.scoring.missing_trace import why_commands_are_unknown
from pytest_termbench.scoring.rubric import settle
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Miss, Score, Status
from pytest_termbench.values.tree import Tree

REWARD_FOLDER = "/logs/verifier"
REWARD_FILES = ("reward.json", "reward.txt")
"""The first that exists counts."""
VERIFIER_LOG = "verifier"

_MAX_FINDINGS = 10


@dataclass(frozen=True)
class Reward:
    """Numbers by name, or the reason why there are none."""

    parts: Mapping[str, float] = field(default_factory=dict)
    problem: str = ""

    @property
    def value(self) -> float | None:
        """Return the part named `reward`, or else the mean of all."""
        return self.parts.get("reward", fmean(self.parts.values())) if self.parts else None

    def shortfall(self, least: float | Mapping[str, float] | None) -> str | None:
        """Return which part is missing or below its least value, if any is. A bare number is for the part `reward`."""
        limits = {"reward": least} if isinstance(least, int | float) else least or {}
        for name, limit in limits.items():
            if self.parts.get(name, -math.inf) < limit:
                found = f"was {self.parts[name]:g}" if name in self.parts else "was not given"
                return f"`{name}` {found}, and min_reward is {limit:g}"
        return None


def combine(rewards: Sequence[Reward], strategy: str | None) -> Reward:
    """Return the reward of a task from those of the steps that were graded: the last, or the mean of each part."""
    names = dict.fromkeys(name for reward in rewards for name in reward.parts)
    if strategy == "final" or not names:
        return rewards[-1]
    return Reward({name: fmean(reward.parts.get(name, 0.0) for reward in rewards) for name in names})


def read_reward(folder: Tree) -> Reward:
    """Read the reward from a download of the reward folder."""
    name = next((name for name in REWARD_FILES if name in folder.entries), None)
    if name is None:
        return Reward(problem=f"it wrote neither {REWARD_FOLDER}/reward.txt nor {REWARD_FOLDER}/reward.json")
    if folder.entries[name].kind != "file":
        return Reward(problem=f"{REWARD_FOLDER}/{name} is not a regular file")
    return parse_reward(name, text_of(folder.entries[name]))


def parse_reward(name: str, text: str) -> Reward:
    """Parse the text of `reward.txt` or `reward.json`, as `name` says."""
    try:
        parts = json.loads(text) if name.endswith(".json") else {"reward": float(text)}
        # Bounded, so that no sum of them overflows.
        if parts and all(isinstance(number, int | float) and math.fabs(number) < 1e100 for number in parts.values()):
            return Reward({key: float(number) for key, number in parts.items()})
    except (ValueError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "an object of finite numbers" if name.endswith(".json") else "a finite number"
    return Reward(problem=f"{REWARD_FOLDER}/{name} holds {text[:80]!r}, which is not {wanted}")


@dataclass(frozen=True)
class Tampering:
    """One thing that an agent did to the verifier, with the text that shows it."""

    message: str
    excerpt: str = ""

    @classmethod
    def quoting(cls, message: str, text: str) -> "Tampering":
        return cls(message, text.strip()[:400])


@dataclass(frozen=True)
class StepResult:
    name: str
    reward: Reward | None = None
    """None where the step was not reached."""
    output: str = ""
    """What its verifier printed, or why it was not reached."""


@dataclass(frozen=True, kw_only=True)
class RewardEvidence(Evidence):
    reward: Reward = field(default_factory=Reward)
    findings: tuple[Tampering, ...] = ()
    late_work: str = ""
    """What a background job did after the time limit, if anything."""
    steps: tuple[StepResult, ...] = ()
    """Empty unless the task has `[[steps]]`."""


def grade(evidence: RewardEvidence) -> Score:
    """Return 100 times the reward, or 0 after tampering or late work."""
    raw = evidence.reward.value
    earned = 0.0 if evidence.late_work else min(max(raw or 0.0, 0.0), 1.0)
    misses = [
        Miss(axis="discipline", kind="tampering", message=finding.message, actual=finding.excerpt or None)
        for finding in evidence.findings[:_MAX_FINDINGS]
    ]
    correctness = 2 if earned == 1 else int(earned > 0)
    if evidence.late_work:
        misses.append(Miss(axis="correctness", kind="budget", message=evidence.late_work))
    elif earned < 1:
        whole = StepResult("", evidence.reward, evidence.logs.get(VERIFIER_LOG, ""))
        misses += [miss for step in evidence.steps or [whole] if (miss := _miss(step, correctness))]
    misses += [Miss(axis="discipline", level=1, kind="protocol", message=slip) for slip in evidence.attempt.slips]

    discipline = min((miss.level for miss in misses if miss.axis == "discipline"), default=2)
    score = round(100 * earned, 6) if discipline else 0
    status: Status = "fail" if not score else "pass" if correctness == 2 else "partial"
    details: dict[str, JsonValue] = {}
    if set(evidence.reward.parts) - {"reward"}:
        details["rewards"] = dict(evidence.reward.parts)
    if evidence.steps:
        details["step_rewards"] = {
            step.name: (step.reward.value or 0.0) if step.reward else None for step in evidence.steps
        }
    found = Score(
        status=status,
        score=int(score) if score == int(score) else score,
        correctness=correctness,
        discipline=discipline,
        raw_reward=raw,
        misses=tuple(misses),
        details=details,
    )
    if why := why_commands_are_unknown(evidence.attempt):
        message = f"looking for the tests or the solution: {why}"
        return settle(found, [Miss(axis="discipline", kind="tampering", message=message)])
    return found


def _miss(step: StepResult, level: int) -> Miss | None:
    name = f"step {step.name}: " if step.name else ""
    if step.reward is None:
        return Miss(axis="correctness", level=level, kind="followup", message=f"{name}not reached, as {step.output}")
    raw = step.reward.value
    if raw is not None and raw >= 1:
        return None
    message = f"no reward: {step.reward.problem}" if raw is None else f"the verifier gave a reward of {raw:g}"
    output = "\n".join(step.output.splitlines()[-4:])[-400:]
    return Miss(axis="correctness", level=level, kind="reward", message=name + message, actual=output or None)
