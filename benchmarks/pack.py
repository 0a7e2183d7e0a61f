"""The shipped pack against scripted models: an instant one, and a slow one on many workers."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.bench_pack import direct_run
from benchmarks.measuring import Row, Setting, pytest_command, timed
from benchmarks.reference_model import ReferenceModel
from pytest_termbench.agents.scripted_server import Reply, Request, ScriptedServer

_QUOTED_VERIFIER_SECONDS = 6.9
_REPLY_SECONDS = 5.0
_WORKERS = 16


def _command(server: ScriptedServer, *args: str) -> list[str]:
    model = ("--model=scripted", f"--base-url={server.base_url}")
    return pytest_command("-m", "cli40", *model, "--bench-workspace=local", *args)


def instant_model(setting: Setting) -> Iterator[Row]:
    with ScriptedServer(ReferenceModel()) as server:
        _, *times = (timed(_command(server, "-n2"), setting.folder) for _ in range(6))
    ours = statistics.median(times)
    if setting.cli40:
        theirs, source = statistics.median(direct_run(setting).seconds for _ in range(3)), "measured"
    else:
        theirs, source = _QUOTED_VERIFIER_SECONDS, "quoted"
    against = f"CLI-40's verifier {theirs:.1f} s ({source})"
    yield Row(
        "40 scenarios, instant model, `local`, `-n 2`", f"{ours:.1f} s", against, ours / theirs, "< 1", ours < theirs
    )


def slow_model(setting: Setting) -> Iterator[Row]:
    model, asked = ReferenceModel(calls=3), []

    def slowly(request: Request) -> Reply:
        asked.append(time.perf_counter())
        return model(request).after(_REPLY_SECONDS)

    with ScriptedServer(slowly) as server:
        started = time.perf_counter()
        whole = timed(_command(server, f"-n{_WORKERS}", "--bench-attempts=5"), setting.folder)
    start_up, ideal = asked[0] - started, len(asked) * _REPLY_SECONDS / _WORKERS
    ours = whole - start_up
    measured = f"{ours:.0f} s, after {start_up:.0f} s of start-up"
    yield Row(
        "200 attempts, 5 s a reply, `-n 16`",
        measured,
        f"ideal {ideal:.0f} s",
        ours / ideal,
        "≤ 1.2",
        ours <= 1.2 * ideal,
    )
