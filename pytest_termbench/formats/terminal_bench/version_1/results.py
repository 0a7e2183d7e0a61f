"""Reading a reward from a test run's output, as each `parser_name` does."""

import re
from collections.abc import Callable
from functools import partial

from pytest_termbench.formats.terminal_bench.reward import Reward

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_SUMMARY = re.compile(r"=+ *short test summary info *=+(.*?)(?=^[=!]+ |\Z)", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_OUTCOME = re.compile(r"^(PASSED|SKIPPED|XFAIL|FAILED|ERROR|XPASS)\b:? +\S", re.MULTILINE)
_TOTALS = re.compile(r"^(?:=+ )?((?:\d+ [a-z]+(?:, )?)+) in [\d.]+ ?s", re.MULTILINE)
_FAILING = {"FAILED", "ERROR", "XPASS"}


def read_output(parser: str, output: str) -> Reward:
    passed = PARSERS[parser](_COLOURS.sub("", output).replace("\r\n", "\n"))
    if passed is None:
        return Reward(problem=f"its output has no results that the parser {parser} can read")
    return Reward({"reward": float(passed)})


def _pytest(output: str) -> bool | None:
    """Require every test of every pytest run to pass."""
    outcomes = {outcome for summary in _SUMMARY.findall(output) for outcome in _OUTCOME.findall(summary)}
    if outcomes & _FAILING:
        return False
    # Without `-rA` only the last line tells, and a run that was interrupted has none.
    totals = _TOTALS.findall(output)
    if not totals:
        return None
    return bool(outcomes or re.search(r"\bpassed", totals[-1])) and not re.search(r"\b(?:failed|error)", totals[-1])


def _between_markers(name: str, success: str, output: str) -> bool | None:
    _, began, rest = output.partition(f"{name} results starts here")
    result, ended, _ = rest.rpartition(f"{name} results ends here")
    return result.strip() == success if began and ended else None


def _swelancer(output: str) -> bool | None:
    said = re.findall(r"swe lancer (success|failure)", output.lower())
    return "success" in said if said else None


PARSERS: dict[str, Callable[[str], bool | None]] = {
    "pytest": _pytest,
    "swebench": partial(_between_markers, "SWEBench", "PASSED"),
    "sweperf": partial(_between_markers, "SWE-Perf", "PASSED"),
    "mlebench": partial(_between_markers, "MLEBench", "ALL TESTS PASSED"),
    "swelancer": _swelancer,
}
