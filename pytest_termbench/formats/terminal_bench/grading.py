"""Turning a task's rewards, and what the agent did to its verifier, into a score."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from pytest_termbench.formats.terminal_bench.reward import Reward
from pytest_termbench.scoring.missing_trace import why_commands_are_unknown
from pytest_termbench.scoring.rubric import settle
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Miss, Score, Status

VERIFIER_LOG = "verifier"

_MAX_FINDINGS = 10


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
