"""What a release stored opens in every later one. Never regenerate stored/; add a new format beside the old."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_termbench
from pytest_termbench.agents.scripted_server import ScriptedServer, solution
from pytest_termbench.cli import main
from pytest_termbench.formats.discovery import find_tasks
from tests.support import surface
from tests.support.project import Project

STORED = Path(__file__).with_name("stored") / "format-1"
RELEASE = Path(__file__).with_name("stored") / "0.1.0"
"""Its surface, a program written for it, and a project with the runs and the baseline that it made."""


def holds(whole, part):
    """Later releases may add keys, and may drop none."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.fixture
def project(project, local):
    shutil.copytree(STORED, project.path, dirs_exist_ok=True)
    return project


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


@pytest.mark.heavy
def test_its_summary_serves_as_a_baseline(project):
    baseline = ("--bench-baseline=run/summary.json", "--bench-attempts=2")

    assert project.run("pack", "--agent=reference", *baseline).ret == 0
    assert project.run("pack", "--agent=noop", *baseline).ret == 1


def test_it_replays_to_the_same_scores(project):
    project.run("--bench-replay=run")

    assert [record["score"] for record in project.records()] == [100, 88, None, 0]


def accepts(now, released):
    """Return True if every call that was right for the released parameters is still right, and means the same."""
    if not isinstance(released, list):
        return released in (None, now)
    positional = [[each for each in side if each[1].startswith("positional")] for side in (released, now)]
    kept = {name: (how, default) for name, how, default in now}
    return (
        [name for name, *_ in positional[0]] == [name for name, *_ in positional[1]][: len(positional[0])]
        and all(name in kept or how.startswith("var_") for name, how, _ in released)
        and {how for _, how, _ in released if how.startswith("var_")} <= {how for _, how, _ in now}
        and all(default in (None, kept[name][1]) for name, how, default in released if not how.startswith("var_"))
        and all(
            default is not None or how.startswith("var_") or [name, how, None] in released for name, how, default in now
        )
    )


@pytest.mark.parametrize(
    ("function", "same"),
    [
        (lambda a, b=1, d=4, *, c=2, e=5: None, True),
        (lambda a=0, b=1, c=2: None, True),
        (lambda b=1, a=0, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=3, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_a_changed_signature_is_told_from_a_widened_one(function, same):
    assert accepts(surface.parameters(function), surface.parameters(lambda a, b=1, *, c=2: None)) == same


@pytest.mark.heavy
@pytest.mark.parametrize("file", sorted(RELEASE.parent.glob("*/surface.json")), ids=lambda file: file.parent.name)
def test_all_that_a_release_offered_is_still_there(file):
    released = json.loads(file.read_text())
    now = json.loads(subprocess.check_output([sys.executable, surface.__file__]))

    assert [name for name in released if name not in now] == []
    assert {name: (was, now[name]) for name, was in released.items() if not accepts(now[name], was)} == {}


def test_its_short_flags_and_its_marker_still_work(pytester):
    flags = ("--model=m", "--base-url=u", "--agent=a", "--scenario=s", "--verify-canonical")

    given = pytester.parseconfig(*flags).option

    assert [given.bench_model, given.bench_base_url, given.bench_agent] == [["m"], ["u"], ["a"]]
    assert (given.bench_scenario, given.bench_verify_canonical) == (["s"], True)
    assert any(line.startswith("termbench(") for line in pytester.parseconfigure().getini("markers"))


def test_a_program_written_for_the_release_runs(pytester, monkeypatch):
    shutil.copytree(RELEASE / "program", pytester.path, dirs_exist_ok=True)
    project = Project(pytester, monkeypatch)

    project.run("--agent=toucher", workspace="theirs:InMemory")

    scores = {record["scenario"]: record["score"] for record in project.records()}
    assert scores == {"made": 100, "other": 0, "own-check": 100}


@pytest.fixture
def released(pytester, monkeypatch, local):
    shutil.copytree(RELEASE / "project", pytester.path, dirs_exist_ok=True)
    return Project(pytester, monkeypatch)


def outcomes(project, folder="reports/latest"):
    axes = ("score", "correctness", "efficiency", "discipline", "digest")
    return {(each["scenario"], each["variant"]): [each[axis] for axis in axes] for each in project.records(folder)}


@pytest.mark.parametrize("name", ["run", "task-run"])
def test_the_releases_runs_open_whole_and_their_scenarios_keep_their_digests(name):
    folder = RELEASE / "project" / name
    run = pytest_termbench.load_run(folder)

    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    assert holds([record.model_dump(mode="json") for record in run.records.values()], lines)
    assert holds(run.manifest.model_dump(mode="json"), json.loads((folder / "run.json").read_text()))
    assert all(run.transcript(record).prompt for record in run.records.values() if record.score is not None)
    digests = {task.scenario.id: task.scenario.digest for task in find_tasks([RELEASE / "project"])}
    assert {(line["scenario"], line["digest"]) for line in lines if line["pack"] != "scripts"} <= set(digests.items())


def test_the_releases_run_resumes_its_one_error_and_meets_its_gate(released):
    before = outcomes(released, "run")

    with ScriptedServer([solution("wc -l < app.log > count.txt")], models=["strong", "weak"]) as server:
        result = released.run("--bench-resume=run", "--base-url", server.base_url)

    result.assert_outcomes(passed=1)
    assert result.ret == 0
    changed = {key: value[0] for key, value in outcomes(released, "run").items() if value != before[key]}
    assert changed == {("test_lines.py::test_counts_lines", "weak"): 100}


@pytest.mark.heavy
def test_the_releases_run_replays_to_the_same_grades(released):
    released.run("--bench-replay=run")

    assert outcomes(released) == outcomes(released, "run")


@pytest.mark.heavy
def test_so_does_its_run_of_a_task(released, docker):
    released.run("--bench-replay=task-run", workspace="docker")

    assert outcomes(released) == outcomes(released, "task-run")


@pytest.mark.heavy
@pytest.mark.parametrize(("agent", "status"), [("reference", 0), ("noop", 1)])
def test_the_releases_baseline_gates(released, agent, status):
    result = released.run("-k", "not hello", f"--agent={agent}", "--bench-baseline=baseline.json")

    assert result.ret == status


@pytest.mark.heavy
def test_the_releases_pack_passes_its_audit(released):
    assert released.run("ops", "--bench-audit").ret == 0


def test_the_releases_run_compares_with_its_baseline(released, capsys):
    assert not main(["compare", "baseline.json", "run"])

    compared = re.findall(r"Total +100.0 +100.0 +\+0.0", capsys.readouterr().out)
    assert len(compared) == len(["ops", "scripts"])


@pytest.mark.parametrize("name", ["run", "task-run"])
def test_the_releases_runs_export_and_come_back(released, name):
    assert not main(["export", "--harbor", name, "--dir", "job"])
    assert not main(["import", "--harbor", "job", "--dir", "back"])

    assert outcomes(released, "back") == outcomes(released, name)
