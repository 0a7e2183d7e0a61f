"""Reading the trajectory of any agent that Harbor ran."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_termbench.reporting.atif import from_atif
from pytest_termbench.values.attempt import Attempt, Call, Step, Usage
from pytest_termbench.values.record import Transcript

Json = dict[str, Any]

_LOGS = {"verifier": "verifier/test-stdout.txt", "oracle": "agent/oracle.txt", "exception": "exception.txt"}
_LOG_BYTES = 256 * 1024


def read_transcript(trial: Path, step_names: Sequence[str] = ()) -> Transcript:
    """Read a trial's trajectory and logs, or its steps'. A damaged one costs the trace, and not the result."""
    whole = _read_folder(trial, trial)
    if not step_names:
        return whole
    parts = {name: _read_folder(trial, trial / "steps" / name) for name in step_names}
    steps = tuple(step for part in parts.values() for step in part.attempt.steps)
    logs = {f"{kind} {name}": text for name, part in parts.items() for kind, text in part.logs.items()}
    attempt = Attempt(steps=steps, style="program" if steps else "untraced")
    return Transcript(prompt=parts[step_names[0]].prompt, attempt=attempt, logs=whole.logs | logs)


def _read_folder(trial: Path, folder: Path) -> Transcript:
    logs = {name: _tail(folder / file) for name, file in _LOGS.items() if _is_own_file(trial, folder / file)}
    steps: list[Step] = []
    if _is_own_file(trial, path := folder / "agent/trajectory.json"):
        try:
            trajectory = json.loads(path.read_bytes())
            if "termbench" in (trajectory.get("extra") or {}):
                ours = from_atif(trajectory)
                return ours.model_copy(update={"logs": {**logs, **ours.logs}})
            steps = [_step(step) for step in trajectory["steps"]]
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            logs["import"] = f"agent/trajectory.json could not be read: {error!r}"[:500]
    prompt = next((step.text for step in steps if step.source == "user"), "")
    return Transcript(
        prompt=prompt, attempt=Attempt(steps=tuple(steps), style="program" if steps else "untraced"), logs=logs
    )


def _is_own_file(trial: Path, path: Path) -> bool:
    """Return True for a file within the trial. An agent wrote these folders, so a link may lead anywhere."""
    return path.is_file() and path.resolve().is_relative_to(trial.resolve())


def _tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_BYTES, 0))
            return file.read().decode(errors="replace")
    except OSError as error:  # A container's root may have written it for itself alone.
        return f"{path.name} could not be read: {error.strerror}"


def _step(step: Json) -> Step:
    wanted = step.get("tool_calls") or []
    ids = [call["tool_call_id"] for call in wanted]
    outputs = dict.fromkeys(ids, "")
    loose = ""
    for result in (step.get("observation") or {}).get("results") or []:
        # A terminal's screen after several calls belongs to none of them, and is shown with the last.
        if ids:
            call_id = result["source_call_id"] if result.get("source_call_id") in ids else ids[-1]
            outputs[call_id] += _text(result.get("content"))
        else:
            loose += f"\n\n{_text(result.get('content'))}"
    usage = None
    if metrics := step.get("metrics"):
        usage = Usage(
            input_tokens=metrics.get("prompt_tokens"),
            output_tokens=metrics.get("completion_tokens"),
            cached_tokens=metrics.get("cached_tokens"),
            cost_usd=metrics.get("cost_usd"),
        )
    return Step(
        source=step["source"],
        text=_text(step.get("message")) + loose,
        reasoning=step.get("reasoning_content") or "",
        calls=tuple(_call(call, outputs[call["tool_call_id"]]) for call in wanted),
        usage=usage,
    )


def _call(call: Json, output: str) -> Call:
    arguments = call.get("arguments") or {}
    command = next(
        (arguments[key] for key in ("command", "cmd", "keystrokes") if isinstance(arguments.get(key), str)), None
    )
    return Call(
        id=call["tool_call_id"], tool=call["function_name"], arguments=arguments, command=command, stdout=output
    )


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    return content or ""
