"""`--bench-max-attempts` in real pytest runs, with a scripted model that is flaky on two of eight scenarios."""

import json
import shutil
from collections import Counter

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error
from tests.support.project import model, right, wanted, wrong

pytestmark = pytest.mark.heavy

SURE = [f"sure{number}" for number in range(6)]
SCENARIOS = [*SURE, "odd", "even"]
GATE = "--bench-baseline=main", "--bench-max-attempts=6", "--bench-tolerance=10"
ROUNDS = 2
"""What the unchanged model takes."""


class Flaky:
    """Passes `odd` and `even` on every other try. A model named `worse` also fails three sure scenarios."""

    def __init__(self):
        self.tries = Counter()
        self.refuses = None

    def __call__(self, request):
        name, scenario = request.body["model"], wanted(request)
        if (scenario, self.tries[name, scenario] + 1) == self.refuses:
            return error(400)
        self.tries[name, scenario] += 1
        fails = {"even" if self.tries[name, scenario] % 2 else "odd", *(SURE[:3] if name == "worse" else ())}
        return wrong(request) if scenario in fails else right(request)


@pytest.fixture
def script():
    return Flaky()


@pytest.fixture
def server(script):
    with ScriptedServer(script, models=["before", "same", "worse"]) as server:
        yield server


@pytest.fixture
def project(project, local):
    project.pack(*SCENARIOS)
    return project


@pytest.fixture
def baseline(project, server, tmp_path_factory):
    kept = tmp_path_factory.getbasetemp() / "flaky-baseline"  # It is made once, as it takes 32 attempts.
    if not kept.exists():
        project.run("demo", *model(server, "before"), "--bench-attempts=4", f"--bench-dir={kept}")
        server.requests.clear()
    assert project.summary(kept)["results"][0]["score"] == 87.5
    shutil.copytree(kept, project.path / "main")


def said(result):
    return " ".join(result.stdout.str().split())


def scored(project):
    return sorted((each["attempt"], each["scenario"]) for each in project.records() if each["status"] != "error")


def whole_rounds(rounds):
    return [(attempt, scenario) for attempt in range(1, rounds + 1) for scenario in sorted(SCENARIOS)]


@pytest.mark.parametrize("how", [("-n", "2"), ("--bench-jobs=20",), ("-n", "2", "--bench-jobs=3")])
@pytest.mark.parametrize(
    ("name", "status", "rounds", "words"),
    [("same", 0, ROUNDS, "a drop of 20 or more on these scenarios is ruled out"), ("worse", 1, 3, "a drop of 37.5")],
)
def test_a_flaky_model_stops_early_both_ways_in_parallel(project, server, baseline, name, status, rounds, words, how):
    result = project.run("demo", *model(server, name), *GATE, *how)

    assert (result.ret, scored(project), len(server.requests)) == (status, whole_rounds(rounds), 8 * rounds)
    assert f"after {rounds} of at most 6 rounds" in said(result)
    assert words in said(result)
    assert project.summary()["complete"]


@pytest.mark.parametrize(
    ("cap", "reached", "raised"),
    [("--bench-max-total-tokens", 8 * 110, 10_000), ("--bench-max-cost", 1.1, 100)],
    ids=["tokens, between rounds", "cost, within a round"],
)
def test_a_cap_leaves_it_undecided_and_resuming_ends_as_an_unbroken_run(
    project, server, baseline, cap, reached, raised
):
    capped = project.run("demo", *model(server, "same"), *GATE, "--bench-price=1000,0", f"{cap}={reached}", "-n", "2")
    assert (capped.ret, project.summary()["gate"]["decision"]) == (3, "undecided")
    assert len(scored(project)) < 8 * 2

    resumed = project.run("--bench-resume=reports/latest", f"{cap}={raised}", "-n", "2")
    assert (resumed.ret, scored(project), len(server.requests)) == (0, whole_rounds(ROUNDS), 8 * ROUNDS)


def test_no_round_follows_one_with_an_error_until_resuming_has_repeated_it(project, server, script, baseline):
    script.refuses = "sure0", 2
    assert project.run("demo", *model(server, "same"), *GATE, "-n", "2").ret == 3
    assert len(scored(project)) == 8 * 2 - 1

    script.refuses = None
    assert (project.run("--bench-resume=reports/latest").ret, scored(project)) == (0, whole_rounds(ROUNDS))


def test_a_replay_with_too_few_rounds_is_undecided(project, server, baseline):
    project.run("demo", *model(server, "same"), "--bench-dir=once")

    assert project.run("--bench-replay=once", *GATE).ret == 3


def test_two_models_of_one_run_are_gated_against_each_other(project, server):
    models = *model(server, "same"), "--model", "worse"
    result = project.run("demo", *models, "--bench-baseline-variant=same", "--bench-max-attempts=6", "-n", "2")

    assert result.ret == 1
    assert "worse: against same, -37.5 points after 4 of at most 6 rounds" in said(result)
    assert len(json.loads((project.path / "reports/latest/run.json").read_text())["plan"]["keys"]) == 2 * 8 * 4
