import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_termbench.scoring import checks, registry
from pytest_termbench.values.errors import InputError

NEW_CHECK = """
from typing import ClassVar
from pytest_termbench.scoring.check import Check, Finding

class Count(Check):
    kind: ClassVar[str] = "files"  # As one of our own modules is called.
    files: int

    def judge(self, evidence):
        if len(evidence.after.entries) != self.files:
            yield Finding("another count")
"""
USE = """
from pathlib import Path
from pytest_termbench.formats.scenarios.authoring import json_schema
from pytest_termbench.formats.scenarios.format import ScenarioFormat
from pytest_termbench.scoring import checks
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.evidence import Evidence
{prepare}
(task,) = ScenarioFormat().load(Path("a.scenario.yaml"))
print(task.grade(Evidence(prompt="", attempt=Attempt(verdict="done"))).misses[0].message)
print(checks.files(2).files, "Count" in json_schema("scenario")["$defs"])
"""


@pytest.mark.parametrize("way", ["module", "entry point"])
def test_a_new_check_is_one_file(way, tmp_path):
    (tmp_path / "count.py").write_text(NEW_CHECK)
    (tmp_path / "a.scenario.yaml").write_text("prompt: x\ncorrectness: {files: 3}\n")
    if way == "entry point":
        info = tmp_path / "counting-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: counting\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[termbench.checks]\nfiles = count:Count\n")
    script = textwrap.dedent(USE).format(prepare="checks.__path__.append('.')" if way == "module" else "")
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "another count\n2 True\n", result.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: checks.file("a", txt="x"), "checks.file: txt: unknown key; did you mean 'text'?"),
        (lambda: checks.file("a", mode=644), "write 0o644"),
        (lambda: checks.file("/etc/passwd"), "must be a relative path"),
        (lambda: checks.absent(), "needs at least one item"),
        (lambda: checks.budget(full=8, half=4), "cannot be below `full`"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    with pytest.raises(InputError) as raised:
        call()
    assert message in str(raised.value)


def test_an_unknown_function_gets_a_suggestion():
    with pytest.raises(AttributeError, match="did you mean 'only_changes'"):
        checks.only_change("a")


def test_kinds_are_found_while_another_thread_imports_into_their_package():
    def bind_names():
        for _ in range(2000):
            for name in (names := [f"module_{number}" for number in range(20)]):
                setattr(checks, name, None)
            for name in names:
                delattr(checks, name)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(1) as pool:
            binding = pool.submit(bind_names)
            while not binding.done():
                assert "file" in registry._kinds_in.__wrapped__("files")
    finally:
        sys.setswitchinterval(usual)
    binding.result()
