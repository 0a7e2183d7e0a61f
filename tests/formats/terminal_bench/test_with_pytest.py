"""Task folders as a user runs them."""

import json
import os

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, text
from pytest_termbench.support.places import shipped
from tests.support.project import model
from tests.support.tasks import WORK, write_task


def test_labels_select_and_no_file_of_a_task_is_imported(project):
    traps = dict.fromkeys(["conftest.py", "tests/conftest.py", "tests/test_outputs.py"], "raise SystemExit(9)")
    write_task(project.path, "[metadata]\ncategory = 'data-processing'\ndifficulty = 'hard'", traps, name="chosen")
    write_task(project.path, "[metadata]\ndifficulty = 'hard'\n[agent]\ntimeout_secs = 1", name="mistyped")
    write_task(project.path, "[agent]\ntimeout_sec = 'soon'", name="broken")
    output = project.run("dataset", "--collect-only", "-q", "--agent=noop", "-m", "hard and data_processing").stdout
    output.fnmatch_lines(["*chosen*", "*broken/task.toml:2: agent.timeout_sec: *", "*1/2 tests collected*1 error*"])
    output.fnmatch_lines(["*mistyped/task.toml:4: agent.timeout_secs: unknown key*"])


@pytest.mark.heavy
def test_a_model_solves_a_task_from_a_registry(project, docker):
    write_task(project.path, name="plain")
    write_task(project.path, environment="gpus = 1", name="needs-gpu")
    tasks = [{"name": name, "path": f"dataset/{name}"} for name in ("needs-gpu", "plain")]
    project.write("registry.json", json.dumps([{"name": "mine", "version": "1.0", "tasks": tasks}]))
    with ScriptedServer([bash(WORK), text("It is written.")]) as server:
        project.run("--bench-dataset=mine@1.0", "--bench-registry=registry.json", *model(server), workspace="docker")
    outcomes = {(r["pack"], r["scenario"]): (r["score"], r["stop_reason"]) for r in project.records()}
    assert outcomes == {("mine", "plain"): (100, "finished"), ("mine", "needs-gpu"): (None, "unsupported")}


def rewards(project, tasks):
    project.run(tasks, "--agent=reference", "--agent=noop", workspace="docker")
    return {(r["scenario"], r["agent"]): (r["raw_reward"], r["score"]) for r in project.records()}


def expected(folder):
    names = [path.parent.name for path in folder.glob("*/task.toml")]
    assert names
    return {(name, "reference"): (1, 100) for name in names} | {(name, "noop"): (0, 0) for name in names}


@pytest.mark.heavy
def test_our_tasks_reward_the_reference_and_not_doing_nothing(project, docker):
    pack = shipped("scenarios") / "tb-sampler"
    assert rewards(project, pack) == expected(pack)


@pytest.mark.opt_in
def test_so_do_other_peoples(project, docker):
    folder = os.environ.get("TERMBENCH_REAL_TASKS") or pytest.skip("TERMBENCH_REAL_TASKS names a folder of tasks")
    assert rewards(project, folder) == expected(project.path / folder)
