"""Attempts on many threads of one process, with no pytest between them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer
from pytest_termbench.formats.discovery import find_tasks
from pytest_termbench.reporting.run import load_run
from pytest_termbench.running import plan
from pytest_termbench.running.attempt import AttemptRun
from pytest_termbench.running.config import make_config
from pytest_termbench.running.coordinator import LocalCoordinator, RunPlan
from pytest_termbench.running.resources import Resources
from tests.support.project import right, scenario, wanted, wrong

AT_ONCE = 6


@pytest.mark.heavy
def test_they_share_one_agent_one_back_end_and_one_folder(tmp_path, backend):
    for name in "abc":
        (tmp_path / f"{name}.scenario.yaml").write_text(json.dumps(scenario(name)))
    together = threading.Barrier(AT_ONCE, timeout=120)

    def answer(request):
        together.wait()
        return (wrong if wanted(request) == "c" else right)(request)

    def attempt(planned):
        assert coordinator.admit(planned.trial.key).answer == "run"
        run = AttemptRun(planned, resources)
        run.start()
        run.work()
        run.grade()
        run.record(run.judge())
        run.finish()
        return run.agent

    with ScriptedServer(answer) as server:
        options = {"model": ["m"], "base_url": [server.base_url], "attempts": 4, "workspace": backend.name}
        config = make_config(options, {}, {}, tmp_path)
        coordinator = LocalCoordinator(config, tmp_path, print)
        tasks = find_tasks([tmp_path])
        due = [each for task in tasks for _, each in plan.attempts_at(task, config.settings, audit=False)]
        with closing(Resources(config, coordinator)) as resources, ThreadPoolExecutor(AT_ONCE) as threads:
            manifest = plan.preflight(resources, plan.make_plan(due, plan.packs_of(tasks), []), due)
            coordinator.begin(RunPlan(manifest=manifest))
            agents = list(threads.map(attempt, due))

    summary = coordinator.results.conclude([])
    assert len(set(map(id, agents))) == 1
    assert [(each.id, each.score) for each in summary.results[0].scenarios] == [("a", 100), ("b", 100), ("c", 0)]
    assert len(load_run(tmp_path / "reports/latest").records) == 12


def test_a_line_that_many_attempts_have_to_say_is_shown_once(tmp_path):
    shown = []
    coordinator = LocalCoordinator(make_config({}, {}, {}, tmp_path), tmp_path, shown.append)

    with ThreadPoolExecutor(AT_ONCE) as threads:
        list(threads.map(coordinator.say, ["throttled"] * 50 + ["building"]))

    assert sorted(shown) == ["building", "throttled"]
