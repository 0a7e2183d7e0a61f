"""The example package works through its entry points, with the public names alone."""

import ast
import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples/termbench-extras"
PREPARED = ("--agent=prepared", '--bench-agent-options={"folder": "sample/answers"}')


@pytest.fixture
def project(project, monkeypatch, local):
    """A copy of the package, with the record of its entry points that an installer would write."""
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "reports"))
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group, points in groups.items() for name, target in points.items()]
    project.write("termbench_extras-1.0.dist-info/entry_points.txt", "".join(lines))
    project.write("termbench_extras-1.0.dist-info/METADATA", "Name: termbench-extras\nVersion: 1.0\n")
    monkeypatch.setenv("LOGGED_WORKSPACE", "local")
    return project


def test_it_imports_only_the_public_names():
    nodes = [node for path in EXAMPLE.glob("*/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    others = {name for name in modules if name.partition(".")[0] not in {*sys.stdlib_module_names, "termbench_extras"}}
    assert others == {"pytest", "pytest_termbench", "pytest_termbench.testing"}


def test_its_check_agent_back_end_and_format_work_together(project):
    project.write("sample/inventory/files/test_x.py", "raise SystemExit('imported')")
    project.write("sample/answers/port.sh", "sed -i 's/80}/\"8080\"}/' config.json")

    result = project.run("sample", *PREPARED, workspace="logged")

    result.stdout.fnmatch_lines(["*config.json has the wrong value at server.port*"])
    records = {record["scenario"]: (record["score"], record["workspace"]) for record in project.records()}
    assert records == {"port": (0, "logged"), "sold-out": (100, "logged"), "most": (0, "logged")}
    logged = [json.loads(line)["command"] for line in (project.path / "commands.jsonl").read_text().splitlines()]
    assert (EXAMPLE / "sample/answers/most.sh").read_text() in logged


@pytest.mark.heavy
def test_its_samples_pass_their_audit(project):
    result = project.run("sample", "--bench-audit")

    assert result.ret == 0
    assert result.parseoutcomes()["passed"] > 6


@pytest.mark.heavy
def test_it_passes_strict_mypy(project):
    project.write("tests/wrong.py", "from pytest_termbench import NoSuchName\n")

    result = project.pytester.run(sys.executable, "-m", "mypy")

    result.stdout.fnmatch_lines(["tests/wrong.py:1: error: *NoSuchName*", "Found 1 error in 1 file*"])


@pytest.mark.heavy
def test_its_back_end_passes_the_workspace_contract(project):
    result = project.run("tests")

    assert result.ret == 0
    assert result.parseoutcomes()["passed"] > 50
