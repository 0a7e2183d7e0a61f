"""Each attempt as JSON inside the page. The browser parses one only when it is opened."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_termbench.reporting.causes import Cause
from pytest_termbench.reporting.run import Run
from pytest_termbench.reporting.text import excerpt, visible
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.record import Record, Transcript
from pytest_termbench.values.trial import Key

PAGE_BUDGET = 40_000_000
"""Characters for all attempts together, which keeps the largest page quick to open."""

_TEXT_LIMITS = (20_000, 4_000, 1_000, 300)
_UNSAFE_IN_SCRIPT = str.maketrans({"<": "\\u003c", ">": "\\u003e"})


def embedded_details(run: Run, keys: Sequence[Key], causes: Mapping[Key, Cause]) -> Iterator[str]:
    """What one attempt leaves of its share goes to those after it."""
    budget = PAGE_BUDGET
    for index, key in enumerate(keys):
        text = _fit(_details(run, run.records[key], causes.get(key)), budget // (len(keys) - index))
        budget -= len(text)
        yield text


def _details(run: Run, record: Record, cause: Cause | None) -> dict[str, Any]:
    try:
        transcript = run.transcript(record)
    except InputError as error:
        transcript = Transcript(logs={"No transcript": str(error)})
    attempt = transcript.attempt
    steps = [step.model_dump(include={"source", "text", "reasoning", "calls", "cut_off"}) for step in attempt.steps]
    for call in (call for step in steps for call in step["calls"]):
        arguments = call.pop("arguments")
        if call["command"] is None:
            call["command"] = f"{call['tool']} {json.dumps(arguments, ensure_ascii=False)}"
    return {
        **record.model_dump(mode="json", exclude={"format", "digest", "sampling", "details", "image"}),
        "cause": cause and cause.name,
        "steps": steps or [{"source": "user", "text": transcript.prompt}],
        "diff": transcript.diff,
        "logs": attempt.logs | transcript.logs,
    }


def _fit(details: dict[str, Any], budget: int) -> str:
    """Shorten long texts, then drop steps from the middle, until it fits. The page then points to the trace."""
    for limit in _TEXT_LIMITS:
        if len(text := _encode(details, limit)) <= budget:
            return text
    steps = details["steps"]
    kept = len(steps) // 2
    while len(text) > budget and (kept := kept // 2) >= 2:
        gap = {"source": "gap", "text": f"{len(steps) - 2 * kept} steps left out"}
        text = _encode(details | {"steps": [*steps[:kept], gap, *steps[-kept:]]}, _TEXT_LIMITS[-1])
    return text


def _encode(details: dict[str, Any], limit: int) -> str:
    return json.dumps(_shorten(details, limit), ensure_ascii=False, separators=(",", ":")).translate(_UNSAFE_IN_SCRIPT)


def _shorten(data: Any, limit: int) -> Any:
    if isinstance(data, str):
        return visible(data if len(data) <= limit else excerpt(data, lines=limit, characters=limit))
    if isinstance(data, dict):
        return {visible(name): _shorten(item, limit) for name, item in data.items() if item is not None}
    if isinstance(data, list | tuple):
        return [_shorten(item, limit) for item in data]
    return data
