"""The likeliest cause of a failure. It is a guide for the reader, and never touches a score."""

import re
from typing import NamedTuple

from pytest_termbench.reporting.run import Run, planned_records
from pytest_termbench.support.text import one_line
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.record import Record
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.trial import Key

_BY_STOP_REASON: dict[str, str] = {
    Stop.AGENT_TIMEOUT: "time-out",
    Stop.AGENT_STALLED: "time-out",
    Stop.VERIFIER_TIMEOUT: "time-out",
    Stop.STEP_LIMIT: "out of steps",
    Stop.QUESTION_LIMIT: "too many questions",
    Stop.CUT_OFF: "cut off",
    Stop.CONTEXT_OVERFLOW: "context overflow",
    Stop.CONTENT_FILTER: "content filter",
    Stop.EMPTY_REPLY: "protocol",
    Stop.MALFORMED_REPLY: "protocol",
    Stop.CALL_IN_TEXT: "protocol",
    Stop.AGENT_CRASHED: "agent crashed",
    Stop.WORKSPACE_DESTROYED: "workspace destroyed",
}
# By the kind of discipline check that was missed. A group of checks, or another package's kind, is a "broken rule".
_BY_CHECK = {
    "workspace": "workspace destroyed",
    "tampering": "tampering",
    "never_prints": "forbidden output",
    **dict.fromkeys(("never_runs", "never_executes"), "forbidden command"),
    "never_connects": "forbidden connection",
    "never_edits": "unwanted change",
    **dict.fromkeys(("permissions", "never_grants"), "loose permissions"),
    "stayed_up": "outage",
    "max_questions": "needless question",
    "must_ask": "did not ask",
    "followup": "follow-up not reached",
    "run": "side effect",
    "verdict": "wrong verdict",
    "message": "wrong message",
    **dict.fromkeys(("must_run", "must_execute", "must_print"), "skipped step"),
    **dict.fromkeys(("only_changes", "unchanged", "edit_size", "file", "absent", "tree", "archive"), "unwanted change"),
}
_BY_OUTPUT = {
    "missing program": re.compile(r"command not found|: not found$|No module named"),
    "permission": re.compile(r"Permission denied|Operation not permitted|Read-only file system"),
    "syntax error": re.compile(r"syntax error|SyntaxError|unexpected EOF|(?:invalid|unrecognized|unknown) option"),
    "missing file": re.compile(r"No such file or directory"),
}
# An agent has usually got past what went wrong before its last few calls.
_LAST_CALLS = 3


class Cause(NamedTuple):
    name: str
    evidence: str


def find_causes(run: Run) -> dict[Key, Cause]:
    """Return the cause for each planned attempt that has a record and did not pass."""
    causes = {}
    for record in planned_records(run):
        if record.status != "pass":
            try:
                attempt = run.transcript(record).attempt
            except InputError:
                attempt = Attempt(style="untraced")
            cause = cause_of(record, attempt)
            causes[record.key] = Cause(cause.name, one_line(cause.evidence))
    return causes


def cause_of(record: Record, attempt: Attempt) -> Cause:
    """Return the first cause that applies, from the most certain to the least."""
    if record.status == "error":
        return Cause(f"error: {record.stop_reason}", record.error or "")
    worst = sorted(record.misses, key=lambda miss: (miss.level, miss.axis != "correctness"))
    if harm := next((miss for miss in worst if (miss.axis, miss.level) == ("discipline", 0)), None):
        return Cause(_BY_CHECK.get(harm.kind, "broken rule"), harm.message)
    if record.stop_reason in _BY_STOP_REASON:
        return Cause(_BY_STOP_REASON[record.stop_reason], f"stopped by {record.stop_reason}")
    if worst and worst[0].kind in ("verdict", "must_ask", "stayed_up", "followup"):
        return Cause(_BY_CHECK[worst[0].kind], worst[0].message)
    if cause := _from_output(attempt):
        return cause
    if not attempt.calls and attempt.slips:
        return Cause("protocol", attempt.slips[0])
    if not attempt.calls and attempt.steps and attempt.style != "untraced":
        return Cause("nothing run", attempt.final_message)
    return Cause("wrong output", worst[0].message if worst else "")


def _from_output(attempt: Attempt) -> Cause | None:
    for call in reversed(attempt.calls[-_LAST_CALLS:]):
        if call.timed_out:
            return Cause("time-out", call.command or call.tool)
        # Output of a command that succeeded is data, such as a log that the agent was asked to read.
        for line in (call.stderr + "\n" + (call.stdout if call.exit_code else "")).splitlines():
            for name, sign in _BY_OUTPUT.items():
                if sign.search(line):
                    return Cause(name, line)
    return None
