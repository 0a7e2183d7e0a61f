"""Many attempts in flight in one process, with `--bench-jobs`."""

import bisect
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import trials
from benchmarks.measuring import Row, Setting, pytest_command
from benchmarks.memory import Cost, sampled
from benchmarks.reference_model import ReferenceModel
from pytest_termbench.agents.scripted_server import Reply, Request, ScriptedServer
from pytest_termbench.reporting.run import load_run

_IN_FLIGHT = 200
_WAIT_SECONDS = 30
_MULTI_ROUND = [f"cli-{number}" for number in range(21, 31)]
_TRIALS = 32
_QUOTED_HARBOR = Cost(seconds=65, tree=577)
_SCENARIOS = 40
_SIZES = 400, 4000
_JOBS = 50


def measure(setting: Setting) -> Iterator[Row]:
    yield from _in_flight(setting.folder)
    yield from _docker_trials(setting)
    yield from _growth(setting.folder)


def _in_flight(folder: Path) -> Iterator[Row]:
    model, asked = ReferenceModel(calls=1), []

    def answer(request: Request) -> Reply:
        asked.append(time.perf_counter())
        return model(request).after(_WAIT_SECONDS)

    with ScriptedServer(answer) as server:
        chosen = ("-k", " or ".join(_MULTI_ROUND), f"--bench-attempts={_IN_FLIGHT // len(_MULTI_ROUND)}")
        cost = _run(folder, _IN_FLIGHT, _IN_FLIGHT, *_pack_on_local(server), *chosen)
    if len(asked) != 2 * _IN_FLIGHT:
        raise SystemExit(f"{_IN_FLIGHT} attempts made {len(asked)} requests, and not two each")

    work, ideal = f"{_IN_FLIGHT} in flight on `local`, two replies of {_WAIT_SECONDS} s each", 2 * _WAIT_SECONDS
    ratio, most = cost.seconds / ideal, _most_at_once(sorted(asked))
    yield Row(work, f"{cost.seconds:.0f} s", f"ideal {ideal} s", ratio, "≤ 1.35", ratio <= 1.35)
    yield Row("Requests that the server held at once", str(most), target=str(_IN_FLIGHT), met=most == _IN_FLIGHT)
    beside = f"the sandboxes' {cost.descendants:.0f} MB beside it"
    yield Row("pytest's peak memory", f"{cost.own:.0f} MB", beside, target="< 400", met=cost.own < 400)


def _most_at_once(arrivals: list[float]) -> int:
    """Count the most requests that were waiting together, given when each came, in order."""
    return max(bisect.bisect_left(arrivals, moment + _WAIT_SECONDS) - index for index, moment in enumerate(arrivals))


def _docker_trials(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    trials.write_task(folder, seconds=_WAIT_SECONDS)
    options = ("hello", "--verify-canonical", "--bench-workspace=docker", f"--bench-attempts={_TRIALS}")
    ours = _run(folder, _TRIALS, _TRIALS, *options)
    theirs = trials.run_harbor(setting.harbor, folder, _TRIALS, at_once=_TRIALS) if setting.harbor else _QUOTED_HARBOR

    work, source = f"{_TRIALS} Docker trials of {_WAIT_SECONDS} s at once", "measured" if setting.harbor else "quoted"
    ratio, against = ours.seconds / theirs.seconds, f"tuned Harbor {theirs.seconds:.0f} s ({source})"
    yield Row(work, f"{ours.seconds:.0f} s", against, ratio, "< 0.65", ratio < 0.65)
    ratio, against = ours.tree / theirs.tree, f"tuned Harbor {theirs.tree:.0f} MB ({source})"
    yield Row("Their process tree's peak memory", f"{ours.tree:.0f} MB", against, ratio, "< 200 MB", ours.tree < 200)


def _growth(folder: Path) -> Iterator[Row]:
    def run(attempts: int) -> Cost:
        with ScriptedServer(ReferenceModel()) as server:
            return _run(folder, attempts, _JOBS, *_pack_on_local(server), f"--bench-attempts={attempts // _SCENARIOS}")

    def row(what: str, small: float, large: float, unit: str) -> Row:
        small, large = small * 1000 / few, large * 1000 / many
        work, against = f"{what} per attempt at {many:,} attempts, {_JOBS} jobs", f"{small:.0f} {unit} at {few}"
        return Row(work, f"{large:.0f} {unit}", against, large / small, "≤ 1.1", large / small <= 1.1)

    few, many = _SIZES
    small, large = run(few), run(many)
    yield row("Time", small.seconds, large.seconds, "ms")
    yield row("Memory", small.own, large.own, "kB")
    peaks = f"{large.own:.0f} MB", f"{small.own:.0f} MB at {few}"
    yield Row(f"pytest's peak memory, at {many:,}", *peaks, large.own / small.own)


def _pack_on_local(server: ScriptedServer) -> tuple[str, ...]:
    return "-m", "cli40", "--model=scripted", f"--base-url={server.base_url}", "--bench-workspace=local"


def _run(folder: Path, attempts: int, jobs: int, *options: str) -> Cost:
    cost = sampled(pytest_command(*options, f"--bench-jobs={jobs}"), folder)
    statuses = [record.status for record in load_run(folder / "reports/latest").records.values()]
    if statuses != ["pass"] * attempts:
        raise SystemExit(f"{statuses.count('pass')} of {len(statuses)} attempts passed, where {attempts} should")
    return cost
