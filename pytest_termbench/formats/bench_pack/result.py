"""A verifier's result, as our trace and score. Its axes, status and score are taken exactly as it gives them."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, JsonValue

from pytest_termbench.formats.bench_pack.manifest import CamelCase
from pytest_termbench.values.attempt import VERDICTS, Attempt, Call, Step
from pytest_termbench.values.evidence import Evidence
from pytest_termbench.values.score import AXES, Miss, Score
from pytest_termbench.values.stop import Stop


class VerifierCall(CamelCase):
    id: str
    name: str = "bash"
    raw_arguments: JsonValue = None
    turn: int = 1


class VerifierCallResult(CamelCase):
    result: dict[str, JsonValue] = {}


class VerifierOutput(CamelCase):
    assistant_messages: tuple[str, ...] = ()
    tool_calls: tuple[VerifierCall, ...] = ()
    tool_results: tuple[VerifierCallResult, ...] = ()


class VerifierDetails(CamelCase):
    verdict: str | None = None
    correctness: int = Field(ge=0, le=2)
    efficiency: int = Field(ge=0, le=2)
    discipline: int = Field(ge=0, le=2)
    command_count: int | None = None
    turns_used: int | None = None


class Judgement(CamelCase):
    details: VerifierDetails


class PackResult(CamelCase):
    status: Literal["pass", "partial", "fail"]
    score: int = Field(ge=0, le=100)
    summary: str = ""
    note: str | None = None
    raw_log: str = ""
    output: VerifierOutput = VerifierOutput()
    verifier: Judgement


@dataclass(frozen=True, kw_only=True)
class VerifierEvidence(Evidence):
    result: PackResult | None
    """None when the model's commands broke the verifier."""
    breakage: str = ""


def attempt_of(result: PackResult, prompt: str) -> Attempt:
    """Turn the verifier's messages and calls into a trace."""
    output = result.output
    calls = list(zip(output.tool_calls, output.tool_results, strict=False))
    steps = [Step(source="user", text=prompt)]
    for turn, text in enumerate(output.assistant_messages, 1):
        made = tuple(_call(call, outcome) for call, outcome in calls if call.turn == turn)
        steps.append(Step(source="agent", text=text, calls=made))
    verdict = VERDICTS.get(result.verifier.details.verdict or "")
    stop = Stop.FINISHED if verdict else Stop.STEP_LIMIT if steps[-1].calls else Stop.MALFORMED_REPLY
    return Attempt(steps=tuple(steps), verdict=verdict, stop_reason=stop)


def score_of(evidence: VerifierEvidence) -> Score:
    """Take the verifier's score, with its note as the miss on the weakest axis."""
    result = evidence.result
    if result is None:
        miss = Miss(
            axis="correctness", kind="workspace", message=f"the attempt broke the verifier: {evidence.breakage}"
        )
        return Score(status="fail", score=0, correctness=0, efficiency=0, discipline=0, misses=(miss,))
    details = result.verifier.details
    levels = {axis: getattr(details, axis) for axis in AXES}
    weakest = min(AXES, key=levels.__getitem__)
    miss = Miss(axis=weakest, level=levels[weakest], kind="verifier", message=result.note or result.summary)
    counts = {"counted_commands": details.command_count, "counted_calls": details.turns_used}
    return Score(
        status=result.status,
        score=result.score,
        **levels,
        misses=(miss,) if miss.level < 2 else (),
        details={name: count for name, count in counts.items() if count is not None},
    )


def _call(call: VerifierCall, outcome: VerifierCallResult) -> Call:
    try:
        arguments = json.loads(call.raw_arguments) if isinstance(call.raw_arguments, str) else None
    except ValueError:
        arguments = None
    arguments = arguments if isinstance(arguments, dict) else {}
    command = arguments.get("command")
    fields = {name: outcome.result.get(name) for name in ("stdout", "stderr", "exit_code", "timed_out")}
    return Call.model_validate(
        {
            "id": call.id,
            "tool": call.name,
            "arguments": arguments,
            "command": command if isinstance(command, str) else None,
        }
        | {name: value for name, value in fields.items() if value is not None}
    )
