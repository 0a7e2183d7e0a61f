"""The examples' shell steps, run against stand-ins for `gh`, `curl` and `pytest`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pytest_termbench.plugin.options import OPTIONS
from tests.support.workspaces import cannot

EXAMPLES = Path(__file__).parents[2] / "examples/ci"
GITHUB, GITLAB = EXAMPLES / "github-actions.yml", EXAMPLES / "gitlab-ci.yml"


def pytest_arguments(folder, steps, **stand_ins):
    """What the steps pass to pytest, or None if they fail first."""
    for name, script in {"pytest": 'echo "$@" > arguments', **stand_ins}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    for step in steps:
        if subprocess.run(
            ["bash", "-ec", step], cwd=folder, env={"PATH": str(folder) + os.pathsep + os.defpath}
        ).returncode:
            return None
    return (folder / "arguments").read_text()


def outcome(arguments):
    if arguments is None:
        return "stops"
    assert "--bench-fail-under" in arguments
    return "compares" if "--bench-baseline" in arguments else "floor only"


@pytest.mark.parametrize(
    ("run_list", "api", "expected"),
    [
        ("echo 7", "echo 1", "compares"),
        ("true", "exit 1", "floor only"),
        ("echo 7", "true", "floor only"),
        ("exit 1", "echo 1", "stops"),
        ("echo 7", "exit 1", "stops"),
    ],
)
def test_github_copes_with_no_baseline_but_not_with_an_outage(tmp_path, run_list, api, expected):
    steps = [step["run"] for step in yaml.safe_load(GITHUB.read_text())["jobs"]["bench"]["steps"] if "run" in step]
    gh = f"case $2 in list) {run_list};; download) mkdir baseline;; *) {api};; esac"
    assert outcome(pytest_arguments(tmp_path, steps, gh=gh, pip="true")) == expected


@pytest.mark.parametrize(("status", "expected"), [(200, "compares"), (404, "floor only"), (500, "stops")])
def test_gitlab_copes_with_no_baseline_but_not_with_an_outage(tmp_path, status, expected):
    steps = yaml.safe_load(GITLAB.read_text())["termbench"]["script"]
    assert outcome(pytest_arguments(tmp_path, steps, curl=f"echo {status}")) == expected


def test_the_examples_use_real_options():
    used = set(re.findall(r"--bench-([a-z-]+)", GITHUB.read_text() + GITLAB.read_text()))
    assert used
    assert used <= {option.name for option in OPTIONS}


@pytest.mark.heavy
def test_actionlint_accepts_the_workflow():
    if not shutil.which("actionlint"):
        cannot("needs actionlint on PATH")
    found = subprocess.run(["actionlint", GITHUB], capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (0, "")
