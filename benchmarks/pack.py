"""The shipped pack against scripted models: an instant one, and a slow one on many workers."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.bench_pack import direct_run
from benchmarks.measuring import Row, Setting, pytest_command, timed
from benchmarks.reference_model import ReferenceModel
from pytest_termbench.agents.scripted_server import Reply, Request, ScriptedServer

_QUOTED_VERIFIER_SECONDS = 6.9
_REPLY_SECONDS = 5.0
_WORKERS = 16


@dataclass(frozen=True)
class _Run:
    start_up: float
    """Until the first attempt asks the model."""
    rest: float
    replies: int


def _run(setting: Setting, model: ReferenceModel, reply_seconds: float, *args: str) -> _Run:
    asked = []

    def answer(request: Request) -> Reply:
        asked.append(time.perf_counter())
        return model(request).after(reply_seconds)

    with ScriptedServer(answer) as server:
        options = ("--model=scripted", f"--base-url={server.base_url}", "--bench-workspace=local", *args)
        command, started = pytest_command("-m", "cli40", *options), time.perf_counter()
        whole = timed(command, setting.folder)
    return _Run(asked[0] - started, whole - (asked[0] - started), len(asked))


def instant_model(setting: Setting) -> Iterator[Row]:
    _, *runs = (_run(setting, ReferenceModel(), 0, "-n2") for _ in range(8))
    whole = statistics.median(run.start_up + run.rest for run in runs)
    rest = statistics.median(run.rest for run in runs)

    def row(part: str, ours: float, theirs: float, source: str) -> Row:
        work, against = (
            f"40 scenarios, instant model, `local`, `-n 2`: {part}",
            f"CLI-40's verifier {theirs:.1f} s ({source})",
        )
        return Row(work, f"{ours:.1f} s", against, ours / theirs, "< 1", ours < theirs)

    yield row("the whole command", whole, _QUOTED_VERIFIER_SECONDS, "quoted")
    if setting.cli40:
        theirs = statistics.median(direct_run(setting).seconds for _ in range(3))
        yield row("the whole command", whole, theirs, "measured, already started")
        yield row("from the first attempt on", rest, theirs, "measured, already started")


def slow_model(setting: Setting) -> Iterator[Row]:
    run = _run(setting, ReferenceModel(calls=3), _REPLY_SECONDS, f"-n{_WORKERS}", "--bench-attempts=5")
    ideal, ours = run.replies * _REPLY_SECONDS / _WORKERS, f"{run.rest:.0f} s, after {run.start_up:.0f} s of start-up"
    ratio = run.rest / ideal
    yield Row("200 attempts, 5 s a reply, `-n 16`", ours, f"ideal {ideal:.0f} s", ratio, "≤ 1.2", ratio <= 1.2)
