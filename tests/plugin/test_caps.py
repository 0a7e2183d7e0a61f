import threading
import time

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error
from pytest_termbench.running.caps import CapTracker
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.settings import Caps
from tests.support.project import model, right


@pytest.mark.heavy
@pytest.mark.parametrize("cap", [["--bench-max-total-tokens=300"], ["--bench-max-cost=3", "--bench-price=10000,10000"]])
def test_a_cap_stops_the_run_across_workers_and_it_can_be_resumed(project, cap):
    project.pack(*"abcdefgh")

    with ScriptedServer(right) as server:
        stopped = project.run(*model(server), "-n", "2", "--bench-fail-under=50", "--bench-dir=run", *cap)
        asked = len(server.requests)
        resumed = project.run("--bench-resume=run", cap[0] + "000")

    assert stopped.ret == 3
    stopped.stdout.fnmatch_lines([f"*{cap[0].partition('=')[0]}*", "*pytest --bench-resume=run"])
    assert 2 <= asked <= 4
    assert (resumed.ret, len(server.requests)) == (0, 8)


def test_a_cost_cap_on_a_model_with_no_known_price_is_refused(project):
    project.pack("a")

    with ScriptedServer(right) as server:
        result = project.run(*model(server), "--bench-max-cost=5")

    assert (result.ret, server.requests) == (pytest.ExitCode.USAGE_ERROR, [])
    result.stderr.fnmatch_lines(["*--bench-price*"])


@pytest.mark.heavy
def test_requests_in_flight_are_capped_across_workers(project):
    project.pack(*"abcdef")
    busy, overlaps = threading.Lock(), []

    def one_slot(request):
        overlaps.append(busy.locked())
        with busy:
            time.sleep(0.3)
        return right(request)

    with ScriptedServer(one_slot) as server:
        project.run(*model(server), "-n", "3", "--bench-max-requests=1").assert_outcomes(passed=6)

    assert overlaps == [False] * 6


@pytest.mark.heavy
def test_spent_quota_stops_the_run_early_and_keeps_its_results(project):
    project.pack(*"abcdef")
    quota = error(429, "You exceeded your quota", code="insufficient_quota")

    with ScriptedServer(lambda request: right(request) if len(server.requests) < 3 else quota) as server:
        result = project.run(*model(server))

    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert [record["stop_reason"] for record in project.records()] == ["finished", "finished", "quota_spent"]


def test_the_time_cap_turns_work_away_once_it_is_used_up():
    now = [0.0]
    caps = CapTracker(Caps(max_time=60), clock=lambda: now[0])

    answers = [caps.refusal() for now[0] in (59.0, 60.0)]

    assert answers[0] is None
    assert "--bench-max-time" in answers[1]


@pytest.mark.parametrize(
    ("cap", "usage", "words"),
    [
        (Caps(max_total_tokens=1000), Usage(), "no token usage"),
        (Caps(max_cost=1), Usage(input_tokens=1, output_tokens=1), "cost of a reply is unknown"),
    ],
)
def test_a_cap_cannot_hold_on_what_is_unknown(cap, usage, words):
    caps = CapTracker(cap)

    caps.spend(usage)

    assert words in caps.acquire()


@pytest.mark.heavy
def test_a_dead_workers_request_slot_goes_to_the_next_in_line(project):
    project.pack(*"abcd")
    project.write(
        "mine.py",
        """
        import os
        from pytest_termbench import Agent, Attempt
        class Mine(Agent):
            def work(self, assignment, workspace):
                with self.context.coordinator.request_slot():
                    if assignment.key.scenario == "a":
                        os._exit(1)
                return Attempt(verdict="done")
        """,
    )

    project.run("--agent=mine:Mine", "-n", "2", "--bench-max-requests=1")

    assert sorted(record["stop_reason"] for record in project.records()) == ["finished"] * 3 + ["worker_crashed"]
