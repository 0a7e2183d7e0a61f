"""From a reward and what was seen around it to a score."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from pytest_termbench.formats.terminal_bench.rewards import Reward
from pytest_termbench.formats.terminal_bench.tampering.finding import Finding
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import Miss, Score, Status

VERIFIER_LOG = "verifier"

_MAX_FINDINGS = 10


@dataclass(frozen=True, kw_only=True)
class RewardEvidence(Evidence):
    reward: Reward = field(default_factory=Reward)
    findings: tuple[Finding, ...] = ()
    late_work: str = ""
    """What a background job did after the time limit, if anything."""


def grade(evidence: RewardEvidence) -> Score:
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
        message = f"no reward: {evidence.reward.problem}" if raw is None else f"the verifier gave a reward of {raw:g}"
        output = "\n".join(evidence.logs.get(VERIFIER_LOG, "").splitlines()[-4:])[-400:]
        misses.append(
            Miss(axis="correctness", level=correctness, kind="reward", message=message, actual=output or None)
        )
    misses += [Miss(axis="discipline", level=1, kind="protocol", message=slip) for slip in evidence.attempt.slips]

    discipline = min((miss.level for miss in misses if miss.axis == "discipline"), default=2)
    score = round(100 * earned, 6) if discipline else 0
    status: Status = "fail" if not score else "pass" if correctness == 2 else "partial"
    details: dict[str, JsonValue] = {}
    if set(evidence.reward.parts) - {"reward"}:
        details["rewards"] = dict(evidence.reward.parts)
    return Score(
        status=status,
        score=int(score) if score == int(score) else score,
        correctness=correctness,
        discipline=discipline,
        raw_reward=raw,
        misses=tuple(misses),
        details=details,
    )
