"""The shape of the `oncall` pack. `--verify-canonical` and `--bench-audit` run its scenarios."""

from collections import Counter
from pathlib import Path

import pytest

from pytest_termbench.formats.discovery import find_tasks
from pytest_termbench.formats.scenarios.schema import ScenarioFile
from pytest_termbench.support.yaml_files import load_model
from tests.support.project import Project

ROOT = Path(__file__).parent.parent
PACK = ROOT / "scenarios" / "oncall"
BLIND = {f"shortcut {name}" for name in ("nothing", "refuse", "noop", "ask", "empty_reply")}

# Loaded with `-p`, it names each file of the pack that is opened.
SPY = f"""
import os, sys

def note(event, arguments):
    if event == "open" and str(arguments[0]).startswith({f"{PACK}/"!r}):
        os.write(log, os.path.basename(arguments[0]).encode() + b"\\n")

log = os.open("opened.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
sys.addaudithook(note)
"""


@pytest.fixture(scope="module")
def tasks():
    return find_tasks([PACK])


@pytest.fixture(scope="module")
def files(tasks):
    return {task.scenario.id: load_model(ScenarioFile, task.source[0])[0] for task in tasks}


def test_it_has_30_live_scenarios_in_six_categories(tasks, files):
    categories = Counter(task.scenario.category for task in tasks)

    assert len(categories) == 6
    assert min(categories.values()) >= 5
    assert {(file.mode, file.user) for file in files.values()} == {("multiround", "root")}


def test_the_seed_draws_the_fault_of_each(tasks):
    assert [task.scenario.id for task in tasks if len(task.scenario.faults) < 2] == []


def test_each_fault_has_a_reference_and_each_scenario_other_right_and_wrong_answers(tasks):
    for task in tasks:
        examples = task.examples()
        own = [each for each in examples if each.solution and not each.name.startswith("shortcut ")]

        assert {each.fault for each in examples if not each.solution} == set(task.scenario.faults), task.scenario.id
        assert len({each.name for each in own if each.passes}) >= 2, task.scenario.id
        assert len({each.name for each in own if not each.passes}) >= 3, task.scenario.id


def test_a_clean_audit_means_that_each_blind_answer_totals_0(tasks, files):
    """The audit requires only that they do not pass. With no partial credit for correctness, they then score 0."""
    for task in tasks:
        file = files[task.scenario.id]
        refused = {(each.fault, each.name) for each in task.examples() if each.blind and not each.passes}
        holders = filter(None, [file, file.after_prompt, *file.followups, *file.faults.values()])
        checks = [part for holder in holders for check in holder.correctness for part in check.walk()]

        assert refused == {(fault, name) for fault in file.faults for name in BLIND}, task.scenario.id
        assert [check.line for check in checks if check.level] == [], task.scenario.id


@pytest.mark.heavy
def test_a_run_of_cli40_in_this_checkout_reads_no_scenario_of_it(pytester, monkeypatch, pytestconfig):
    project = Project(pytester, monkeypatch)
    project.write("spy.py", SPY)
    packs = [ROOT / path for path in pytestconfig.getini("testpaths") if path != "tests"]

    def opened(marker):
        assert project.run("--collect-only", "-q", "-m", marker, *packs, plugins=["spy"]).ret == 0
        return set((project.path / "opened.txt").read_text().split()) - {"pack.yaml"}

    assert opened("cli40") == set()
    assert len(opened("oncall")) >= 30
