"""Transcripts as trajectories in ATIF, the format that Harbor reads. What ATIF has no place for is under `extra`."""

from typing import Any

from pytest_termbench.reporting.conversation import step_roles
from pytest_termbench.values.attempt import Attempt, Call, Step, Usage
from pytest_termbench.values.base import FORMAT, validated
from pytest_termbench.values.record import Record, Transcript

Json = dict[str, Any]

_METRICS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "cached_tokens": "cached_tokens",
    "cost_usd": "cost_usd",
}
_CACHE_WRITES = "cache_creation_input_tokens"


def to_atif(record: Record, transcript: Transcript, *, run_id: str, version: str) -> Json:
    """Write a transcript as a trajectory, losing nothing."""
    attempt = transcript.attempt
    ours = transcript.model_dump(exclude={"attempt": {"steps"}})
    ours |= record.model_dump(mode="json", include={name for name in ("fault", "not_checked") if getattr(record, name)})
    agent = {"name": record.agent, "version": version, **({"model_name": record.model} if record.model else {})}
    return {
        **trajectory_of(attempt, transcript.prompt, "/".join(map(str, (run_id, *record.key))), agent),
        "extra": {"termbench": {"format": FORMAT, **record.key._asdict(), "began": bool(attempt.steps), **ours}},
    }


def trajectory_of(attempt: Attempt, prompt: str, session_id: str, agent: Json) -> Json:
    """Write what an agent did, and nothing of how it was judged."""
    # ATIF wants at least one step, and an attempt that never began has none.
    steps, roles = attempt.steps or (Step(source="user", text=prompt),), step_roles(attempt)
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": session_id,
        "agent": agent,
        "steps": [_write_step(at + 1, step, roles.get(at)) for at, step in enumerate(steps)],
        "final_metrics": {**_metrics(attempt.usage, "total_"), "total_steps": len(steps)},
    }


def from_atif(trajectory: Json) -> Transcript:
    """Read back what `to_atif` wrote."""
    ours = trajectory["extra"]["termbench"]
    steps = [_read_step(step) for step in trajectory["steps"]] if ours["began"] else []
    return validated(Transcript, {**ours, "attempt": {**ours["attempt"], "steps": steps}})


def _metrics(usage: Usage, prefix: str = "") -> Json:
    known = usage.model_dump(exclude_none=True)
    extra = {"extra": {prefix + _CACHE_WRITES: usage.cache_write_tokens}} if usage.cache_write_tokens else {}
    return {prefix + theirs: known[ours] for ours, theirs in _METRICS.items() if ours in known} | extra


def _write_step(number: int, step: Step, role: str | None) -> Json:
    written: Json = {"step_id": number, "source": step.source, "message": step.text}
    placed = {"source", "text"}
    extra: Json = {"role": role} if role else {}
    if step.source == "agent":
        placed |= {"reasoning", "usage", "calls"}
        if step.reasoning:
            written["reasoning_content"] = step.reasoning
        if step.usage is not None:
            written["metrics"] = _metrics(step.usage)
        if step.calls:
            written["tool_calls"] = [
                {"tool_call_id": call.id, "function_name": call.tool, "arguments": call.arguments}
                for call in step.calls
            ]
            results = [{"source_call_id": call.id, "content": call.stdout + call.stderr} for call in step.calls]
            written["observation"] = {"results": results}
            extra["results"] = [_write_result(call) for call in step.calls]
    extra |= step.model_dump(exclude=placed, exclude_defaults=True)
    return {**written, "extra": {"termbench": extra}} if extra else written


def _write_result(call: Call) -> Json:
    rest = call.model_dump(exclude={"id", "tool", "arguments", "stdout", "stderr"}, exclude_defaults=True)
    return {**rest, "stderr_from": len(call.stdout)}


def _read_step(step: Json) -> Json:
    extra = step.get("extra", {}).get("termbench", {})
    fields = {"source": step["source"], "text": step["message"], "reasoning": step.get("reasoning_content", "")}
    if "metrics" in step:
        fields["usage"] = {ours: step["metrics"].get(theirs) for ours, theirs in _METRICS.items()}
        fields["usage"]["cache_write_tokens"] = step["metrics"].get("extra", {}).get(_CACHE_WRITES)
    if "tool_calls" in step:
        parts = zip(step["tool_calls"], step["observation"]["results"], extra["results"], strict=True)
        fields["calls"] = [_read_call(*part) for part in parts]
    return {**fields, **extra}


def _read_call(call: Json, result: Json, rest: Json) -> Json:
    content, cut = result["content"], rest["stderr_from"]
    named = {"id": call["tool_call_id"], "tool": call["function_name"], "arguments": call["arguments"]}
    return {**rest, **named, "stdout": content[:cut], "stderr": content[cut:]}
