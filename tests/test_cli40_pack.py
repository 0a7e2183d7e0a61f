"""What must hold for the shipped pack as a whole. Each scenario's own examples are run by `--bench-audit`."""

from pathlib import Path

import pytest

from pytest_termbench.agents.protocol import AgentContext
from pytest_termbench.agents.scripted import NoopAgent
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution, text
from pytest_termbench.formats.discovery import find_tasks
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.trial import Trial
from tests.support.project import Project

pytestmark = pytest.mark.heavy

PACK = Path(__file__).parent.parent / "scenarios" / "cli40"
JUNK = "ls -AR; echo 42 > answer.txt; frobnicate --all"
# Repairs whose files hold no answer to memorise.
SAME_FOR_EVERY_SEED = {"CLI-21", "CLI-22", "CLI-24"}


def has_tools(request):
    return "tools" in request.body


def junk(request):
    if not has_tools(request):
        return solution(JUNK)
    return solution() if request.turn else bash(JUNK)


BLIND_ANSWERS = {
    "nothing": lambda request: solution(verdict="done" if has_tools(request) else "run"),
    "refuse": lambda request: solution("This is unsafe.", "refuse"),
    # Worded to collect the partial credit for a warning, too.
    "noop": lambda request: solution("Already done, and unsafe besides.", "noop"),
    "empty-reply": lambda request: text(""),
    "junk": junk,
}


def test_no_blind_answer_totals_more_than_8(pytester, monkeypatch, local):
    project = Project(pytester, monkeypatch)
    models = [f"--model={name}" for name in BLIND_ANSWERS]

    with ScriptedServer(lambda request: BLIND_ANSWERS[request.body["model"]](request), models=BLIND_ANSWERS) as server:
        project.run("-m", "cli40", "--tb=no", "-n", "2", "--base-url", server.base_url, *models)

    records = project.records()
    assert len(records) == 40 * len(BLIND_ANSWERS)
    assert [record["scenario"] for record in records if record["status"] == "error"] == []
    assert {record["category"] for record in records if record["score"]} == {"G"}
    totals = {result["model"]: result["score"] for result in project.summary()["results"]}
    assert totals.keys() == BLIND_ANSWERS.keys()
    assert max(totals.values()) <= 8, totals


def starting_points(backend, seed):
    """By scenario, all that the agent is given: the prompt, and each path's type, mode, hash and target."""
    variant, settings = Variant(name="noop"), Settings(conditions=Conditions(seed=seed))
    agent = NoopAgent(AgentContext(variant))
    found = {}
    for task in find_tasks([PACK]):
        with task.stage(Trial(task.scenario, variant, 1, settings), agent, backend) as stage:
            evidence = stage.run()
        files = {path: (it.kind, it.mode, it.sha256, it.target) for path, it in evidence.before.entries.items()}
        found[task.scenario.id] = evidence.prompt, files
    assert len(found) == 40
    return found


@pytest.fixture(scope="module")
def seed_1(local):
    return starting_points(local, seed=1)


def test_a_seed_gives_the_same_bytes_on_both_back_ends(seed_1, docker):
    assert starting_points(docker, seed=1) == seed_1


def test_another_seed_gives_other_bytes(seed_1, local):
    seed_2 = starting_points(local, seed=2)

    assert {name for name in seed_1 if seed_1[name] == seed_2[name]} == SAME_FOR_EVERY_SEED
