"""Time and memory as a run grows: the shipped pack, an instant model, `local`, `-n 2`."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from benchmarks import page
from benchmarks.measuring import Row, Setting, environment, pytest_command
from benchmarks.reference_model import ReferenceModel
from pytest_termbench.agents.scripted_server import ScriptedServer

_SCENARIOS = 40
_MB = 1e6


@dataclass
class Cost:
    seconds_each: float = 0.0
    controller: float = 0.0
    worker: float = 0.0


def measure(setting: Setting) -> Iterator[Row]:
    small, large = (_run(setting, attempts) for attempts in (400, 4000))
    ratio = large.seconds_each / small.seconds_each
    ours, against = f"{large.seconds_each * 1000:.0f} ms", f"{small.seconds_each * 1000:.0f} ms at 400"
    yield Row("Time per attempt at 4,000 attempts", ours, against, ratio, "≤ 1.1", ratio <= 1.1)
    yield Row("A worker's peak memory, at 4,000", f"{large.worker:.0f} MB", target="< 120", met=large.worker < 120)
    yield Row("The controller's, at 4,000", f"{large.controller:.0f} MB", target="< 200", met=large.controller < 200)
    yield page.opening(setting.folder / "reports/latest/report.html")


def _run(setting: Setting, attempts: int) -> Cost:
    cost = Cost()
    with ScriptedServer(ReferenceModel()) as server, (setting.folder / "log").open("w+") as log:
        model = ("--model=scripted", f"--base-url={server.base_url}", f"--bench-attempts={attempts // _SCENARIOS}")
        command = pytest_command("-m", "cli40", *model, "--bench-workspace=local", "-n2")
        started = time.perf_counter()
        process = psutil.Popen(command, cwd=setting.folder, env=environment(), stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):  # A process may end while it is looked at.
                cost.controller = max(cost.controller, process.memory_info().rss / _MB)
                for child in process.children():
                    cost.worker = max(cost.worker, child.memory_info().rss / _MB)
            time.sleep(0.1)
        cost.seconds_each = (time.perf_counter() - started) / attempts
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read()[-3000:])
    return cost
