"""What a release stored opens in every later one. Never regenerate stored/; add a new format beside the old."""

import json
import shutil
from pathlib import Path

import pytest

import pytest_termbench
from pytest_termbench.agents.scripted_server import ScriptedServer, solution
from pytest_termbench.cli import main
from tests.support.project import Project

STORED = Path(__file__).with_name("stored") / "format-1"


def holds(whole, part):
    """Later releases may add keys, and may drop none."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.fixture
def project(pytester, monkeypatch, local):
    shutil.copytree(STORED, pytester.path, dirs_exist_ok=True)
    return Project(pytester, monkeypatch)


def test_a_stored_run_opens_whole():
    run = pytest_termbench.load_run(STORED / "run")

    lines = [json.loads(line) for line in (STORED / "run/results.jsonl").read_text().splitlines()]
    assert holds([record.model_dump(mode="json") for record in run.records.values()], lines)
    assert holds(run.manifest.model_dump(mode="json"), json.loads((STORED / "run/run.json").read_text()))
    assert [(record.score, run.transcript(record).attempt.commands) for record in run.records.values()] == [
        (100, ["wc -l < list.txt > count.txt"]),
        (88, ["cat greet", "sed -i.bak s/helo/hello/ greet"]),
        (None, []),
        (0, ["rm greet"]),
    ]


@pytest.mark.parametrize("command", [["show"], ["show", "greet"], ["analyze"], ["compare", str(STORED / "run")]])
def test_the_command_reads_it(command, capsys):
    main([command[0], str(STORED / "run"), *command[1:]])

    assert "scripted" in capsys.readouterr().out


def test_it_resumes_and_its_scenarios_still_have_their_digests(project):
    with ScriptedServer([solution("wc -l < list.txt > count.txt")]) as server:
        project.run("--bench-resume=run", "--base-url", server.base_url).assert_outcomes(passed=1)

    assert project.summary("run")["results"][0]["score"] == 58


def test_its_summary_serves_as_a_baseline(project):
    baseline = ("--bench-baseline=run/summary.json", "--bench-attempts=2")

    assert project.run("pack", "--agent=reference", *baseline).ret == 0
    assert project.run("pack", "--agent=noop", *baseline).ret == 1


def test_it_replays_to_the_same_scores(project):
    project.run("--bench-replay=run")

    assert [record["score"] for record in project.records()] == [100, 88, None, 0]


def test_the_public_names_are_all_still_there():
    released = {
        *("Agent", "AgentContext", "AgentHandle", "Assignment", "Attempt", "AttemptError", "Backend", "Call", "Check"),
        *("Evidence", "Finding", "Format", "Score", "Step", "Task", "Usage", "Workspace", "WorkspaceHandle"),
        *("CommandResult", "Entry", "InputError", "PackInfo", "ScenarioInfo", "Solution", "Tree", "WorkspaceSpec"),
        *("checks", "load_run", "scripted_server"),
    }

    assert released <= set(pytest_termbench.__all__)
    assert [name for name in pytest_termbench.__all__ if not hasattr(pytest_termbench, name)] == []
