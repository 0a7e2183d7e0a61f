import subprocess

import pytest

from pytest_termbench.running.origin import find_origin
from pytest_termbench.values.manifest import Origin
from tests.support.project import Project

GITHUB = {
    "GITHUB_SERVER_URL": "https://github.example",
    "GITHUB_REPOSITORY": "acme/agent",
    "GITHUB_RUN_ID": "7",
    "GITHUB_HEAD_REF": "",
    "GITHUB_REF_NAME": "main",
}


@pytest.fixture
def git(pytester):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
        return subprocess.run(command, cwd=pytester.path, check=True, capture_output=True, text=True).stdout.strip()

    git("init", "-b", "tuning")
    git("commit", "--allow-empty", "-m", "first")
    return git


@pytest.mark.heavy
def test_a_run_stores_its_labels_commit_and_branch(pytester, monkeypatch, local, git):
    project = Project(pytester, monkeypatch)
    project.pack("a")
    project.write("pytest.ini", "[pytest]\nbench_label = team=ops")

    project.run("--agent=reference", "--bench-label=prompt=a=b", "--bench-dir=run", "-n", "1")
    project.run("--bench-resume=run", "--bench-label=resumed=yes")

    summary = project.summary("run")
    assert summary["settings"]["label"] == {"team": "ops", "prompt": "a=b", "resumed": "yes"}
    assert summary["origin"] == {"commit": git("rev-parse", "HEAD"), "branch": "tuning", "job_url": None}


def test_on_a_detached_checkout_the_ci_names_the_branch_and_the_job(pytester, monkeypatch, git):
    git("checkout", "--detach")
    for name, value in GITHUB.items():
        monkeypatch.setenv(name, value)

    assert find_origin(pytester.path) == Origin(
        commit=git("rev-parse", "HEAD"), branch="main", job_url="https://github.example/acme/agent/actions/runs/7"
    )


def test_outside_a_repository_and_a_ci_nothing_is_known(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))

    assert find_origin(tmp_path) == Origin()
