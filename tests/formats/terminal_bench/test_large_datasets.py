"""Datasets in which some tasks are broken, or cannot be run."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_termbench.cli import main
from tests.support.tasks import IMAGE, write_task

TERMBENCH = Path(sys.executable).with_name("termbench")
RUN = ("dataset", "--agent=reference")


@pytest.fixture
def project(project):
    write_task(project.path, name="sound")
    write_task(project.path, "[agent]\ntimeout_sec = 'soon'", name="bad value")
    write_task(project.path, files={"task.toml": None}, name="lost[1]")
    write_task(project.path, environment="os = 'windows'", name="windows")
    write_task(project.path, environment="tpu = {type = 'v4', topology = '2x2'}", name="tpu")
    write_task(project.path, environment="env.TOKEN = '${HOST_TOKEN}'", name="secret")
    return project


def test_list_names_the_base_images_and_then_what_is_broken(project):
    stages = "FROM --platform=linux/amd64 gcc:14 AS Tools\nFROM tools AS more\nFROM scratch\nFROM python:3.11\n"
    write_task(project.path, files={"environment/Dockerfile": stages}, name="built")

    said = subprocess.run(
        [TERMBENCH, "list", "dataset"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout

    images = f"{IMAGE}: secret, sound, tpu, windows gcc:14: built python:3.11: built"
    assert f"Base images {images} tpu cannot be run" in " ".join(said.split())
    assert said.index("windows cannot be run") < said.index("termbench: 2 could not be read")


def test_list_says_what_can_run_and_why_not(project, capsys):
    write_task(project.path, environment="gpus = 1", name="gpu")

    assert main(["list", "--json", "dataset"]) == 0

    rows = json.loads(capsys.readouterr().out)
    assert {(row["pack"], row["path"] == str(project.path / "dataset" / row["id"])) for row in rows} == {
        ("dataset", True)
    }
    reasons = {row["id"]: "; ".join(row["unsupported"]) for row in rows}
    assert [name for name, reason in reasons.items() if not reason] == ["gpu", "secret", "sound"]
    expected = {
        "bad value": "task.toml:2: agent.timeout_sec",
        "lost[1]": "is missing",
        "tpu": "TPUs",
        "windows": "Windows",
    }
    assert {name: words in reasons[name] for name, words in expected.items()} == dict.fromkeys(expected, True)

    assert main(["list", "dataset"]) == 2
    out, err = capsys.readouterr()
    assert ("sound" in out, "tpu cannot be run: TPUs" in out, "agent.timeout_sec" in err) == (True, True, True)


@pytest.mark.heavy
def test_collecting_gives_each_its_own_reason(project):
    write_task(
        project.path, files={"environment/docker-compose.yaml": "services: {main: {privileged: true}}"}, name="root"
    )

    result = project.run(*RUN, "--collect-only", "-q")

    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["*agent.timeout_sec: must be a number*", "*add --bench-leave-out='bad value'"])
    result.stdout.fnmatch_lines(
        [
            "root: its Compose file needs --bench-allow-compose=privileged",
            "secret: *--bench-allow-env HOST_TOKEN",
            "tpu: not supported: TPUs*",
            "windows: not supported: Windows*",
            "bad value: cannot be loaded*",
            "To run without these, add --bench-leave-out='bad value,lost*,root,secret,tpu,windows'",
        ]
    )
    assert project.run(*RUN, "--collect-only", "--scenario=sound").ret == 0
    project.run(*RUN, "--collect-only", "-q", "--scenario=sound,bad*").stdout.fnmatch_lines(["1/5 tests collected*"])


def test_only_tasks_that_load_warn_of_their_unknown_keys_and_each_warns_once(project):
    (project.path / "dataset/tpu/instruction.md").unlink()
    for name in ("sound", "tpu"):
        file = project.path / "dataset" / name / "task.toml"
        file.write_text("title = 'x'\nowner = 'y'\n" + file.read_text())

    result = project.run(*RUN, "--collect-only", "-q")

    assert result.stdout.str().count("InputWarning") == 1
    result.stdout.fnmatch_lines(["*InputWarning: *sound/task.toml:1: title: unknown key*", "*task.toml:2: owner: *"])
    result.stdout.no_fnmatch_line("*.py:*")


def test_a_dataset_is_listed_by_its_url(project, monkeypatch, capsys):
    monkeypatch.setenv("TERMBENCH_CACHE", str(project.path / "cache"))
    git = ["git", "-C", "dataset", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add tasks"], ["tag", "v1"]):
        subprocess.run([*git, *command], check=True)

    assert main(["list", "--json", f"file://{project.path}/dataset@v1"]) == 0
    assert "sound" in [row["id"] for row in json.loads(capsys.readouterr().out)]


@pytest.mark.heavy
@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_the_others_run_and_the_gate_is_green_only_once_the_rest_are_left_out(project, docker, workers):
    gated = (*RUN, "--bench-fail-under=10", *workers)

    result = project.run(*gated, workspace="docker")

    assert (result.ret, project.summary()["gate"]["decision"]) == (3, "undecided")
    assert {r["scenario"]: r["score"] for r in project.records() if r["score"]} == {"sound": 100}
    board = " ".join(result.stdout.str().rpartition("= termbench =")[2].split())
    assert "unsupported (tpu): not supported: TPUs" in board
    assert "unsupported (windows): not supported: Windows" in board
    assert "To run the 1 missing or errored" in board
    _, *hinted = shlex.split(re.search(r"could not be run: (.*)", result.stdout.str())[1])

    result = project.run(*hinted, "--bench-leave-out=secret", *workers)

    result.assert_outcomes()
    assert [each["scenario"] for each in project.records()] == ["sound"]
    assert result.ret == 0
    result.stdout.fnmatch_lines(["  1 passed, 5 scenarios left out"])
    assert project.summary()["results"][0]["left_out"] == ["bad value", "lost[1]", "secret", "tpu", "windows"]
    refused = project.run("--bench-resume=reports/latest", "--bench-leave-out=sound", workspace="docker")
    refused.stderr.fnmatch_lines(["*--bench-leave-out, as the run has a score for sound*"])


@pytest.mark.heavy
def test_a_task_that_does_not_build_says_why_and_can_be_left_out(project, docker):
    dockerfile = "FROM termbench/debian:1\nRUN no-such-installer\n"
    write_task(project.path, files={"environment/Dockerfile": dockerfile}, name="unbuilt")

    result = project.run(*RUN, "--scenario=sound", "--scenario=unbuilt", "--bench-fail-under=10", workspace="docker")

    assert result.ret == 3
    assert "no-such-installer: not found" in " ".join(result.stdout.str().rpartition("= termbench =")[2].split())
    _, *hinted = shlex.split(re.search(r"are at fault: (.*)", result.stdout.str())[1])
    assert project.run(*hinted).ret == 0
    assert project.summary()["results"][0]["left_out"] == ["unbuilt"]
