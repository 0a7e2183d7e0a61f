"""No Python below a task or a pack is imported. Each file leaves a marker if it is."""

import re
import subprocess
import sys

import pytest

from pytest_termbench.formats.discovery import Finder, find_tasks
from pytest_termbench.values.errors import InputError
from tests.support.project import Project, scenario

TASK = {
    "task.toml": "",
    "instruction.md": "Do it.",
    "environment/Dockerfile": "FROM scratch",
    "solution/solve.sh": "true",
    "tests/test.sh": "true",
}
IMAGE = '[environment]\ndocker_image = "example.invalid/image"\n'
LAYOUTS = {
    "task": TASK,
    "least-task": {"task.toml": IMAGE, "instruction.md": "Do it.", "tests/test.sh": "true"},
    "own-verifier": {"task.toml": IMAGE, "instruction.md": "Do it.", "tests/Dockerfile": "FROM scratch"},
    "steps": {
        "task.toml": IMAGE + '[[steps]]\nname = "one"',
        "steps/one/instruction.md": "Do it.",
        "steps/one/tests/test.sh": "true",
    },
    "first": {
        "task.yaml": "instruction: Do it.",
        "Dockerfile": "FROM scratch",
        "run-tests.sh": "pytest",
        "solution.sh": "true",
        "tests/test_outputs.py": "",
    },
    "bench-pack": {"benchlocal.pack.json": "{}", "verification/scenario-data.json": "[]"},
    "pack": {"pack.yaml": "title: Demo", "one.yaml": scenario("one")},
}
LEAST_FIRST = {"task.yaml": "instruction: Do it.", "tests/test_outputs.py": ""}
PYTHON = ("conftest.py", "__init__.py", "test_x.py", "check_x.py", "yaml.py")


class Trap(Project):
    def lay_out(self, folder, files):
        for name, text in files.items():
            self.write(f"{folder}/{name}", text)

    def arm(self, folder):
        code = f"open({str(self.path / 'imported')!r}, 'a').write(__file__ + '\\n')\ndef test_it(): pass\n"
        for place in (folder, f"{folder}/tests"):
            self.lay_out(place, dict.fromkeys(PYTHON, code))
            self.write(f"{place}/test_doc.txt", f">>> _ = open({str(self.path / 'imported')!r}, 'a').write('doc')")

    def pytest(self, *args, cwd="."):
        """In this process, as there are many cases and none runs a scenario."""
        self.pytester.syspathinsert(self.path)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.path / cwd)
            result = self.pytester.runpytest_inprocess("-ptermbench", "-pno:cacheprovider", *args)
        assert self.imported() == ""
        return result

    def imported(self):
        return (self.path / "imported").read_text() if (self.path / "imported").exists() else ""


@pytest.fixture
def trap(pytester, monkeypatch):
    return Trap(pytester, monkeypatch)


def slips(name):
    folder, slash, file = name.rpartition("/")
    yield name.upper()
    for wrong in (file.swapcase(), file[1:], file[1] + file[0] + file[2:], f"{file}.txt", file.replace("yaml", "yml")):
        yield folder + slash + wrong
    if folder:
        yield f"{folder[:-1]}/{file}"


def damaged(files, *, lose=True):
    for name, text in files.items():
        others = {other: content for other, content in files.items() if other != name}
        yield {**others, name: "{[ broken"}
        yield from ({**others, wrong: text} for wrong in slips(name))
        if lose:
            yield others


@pytest.mark.parametrize("layout", [*LAYOUTS, "least-first"])
def test_a_folder_is_known_whichever_file_is_lost_broken_or_misspelt(trap, layout):
    variants = damaged(LAYOUTS[layout]) if layout in LAYOUTS else damaged(LEAST_FIRST, lose=False)
    for number, files in enumerate(variants):
        trap.lay_out(f"set/{number}", files)
        folder = trap.path / f"set/{number}"
        assert Finder(trap.path).is_opaque(folder / "tests/test_x.py"), files
        assert Finder(folder / "tests").is_opaque(folder / "tests"), files


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.yml": "instruction: x", "run-tests.sh": ""}, "task.yaml: is missing; .*; rename task.yml"),
        ({"task.yaml": "", "tests/test_outputs.py": ""}, "task.yaml: must be a mapping"),
        ({"tests/test_outputs.py": "# terminal-bench-canary"}, "task.yaml: is missing; a task in Terminal-Bench 1's"),
        ({"Task.toml": "", "instruction.md": ""}, "task.toml: is missing; a Terminal-Bench task .*; rename Task.toml"),
        ({"instruction.md": "", "tests/test.sh": "", "tests/test_outputs.py": ""}, "task.toml: is missing"),
        ({"pack.yml": "", "one.yaml": ""}, "pack.yaml: is missing; a pack needs it; rename pack.yml"),
        ({"pakc.yaml": "", "one.scenario.yaml": ""}, "rename pakc.yaml"),
        ({"one.yaml": scenario("one")}, "pack.yaml: is missing; one.yaml is a scenario"),
        ({"benchlocal-pack.json": "{}"}, "benchlocal.pack.json: is missing; .*rename benchlocal-pack.json"),
    ],
)
def test_what_cannot_be_loaded_is_refused_by_name(trap, files, message):
    trap.lay_out("set/it", files)

    with pytest.raises(InputError, match=message):
        find_tasks([trap.path / "set"])


@pytest.mark.parametrize(
    "files",
    [
        {"task.yaml": "apiVersion: tekton.dev/v1\nkind: Task", "tests/test_outputs.py": "", "Dockerfile": ""},
        {"task.yaml": "name: build", "run-tests.sh": "", "Dockerfile": "", "docker-compose.yaml": ""},
        {"tasks.yaml": "- name: x", "tests/test_outputs.py": ""},
        {"tests/test.sh": "", "environment/Dockerfile": "", "package.yaml": "library: x"},
        {"instruction.md": "", "prompts.yaml": "prompt: Hello", "back.yaml": ""},
        {"one.scenario.yaml": scenario("one")},
    ],
)
def test_a_users_own_project_keeps_its_tests(trap, files):
    trap.lay_out(".", files)
    trap.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2")
    trap.write("tests/test_own.py", "def test_it(two): assert two == 2")

    assert trap.pytest().parseoutcomes()["passed"] == 1


ROUTES = {
    "from above": ([], "."),
    "its folder": (["set/it"], "."),
    "from inside": ([], "set/it"),
    "from its tests": ([], "set/it/tests"),
    "a file": (["set/it/tests/test_x.py"], "."),
    "a node id": (["test_x.py::test_it"], "set/it/tests"),
    "a doctest": (["--doctest-modules", "set/it/tests/test_doc.txt", "set/it/yaml.py"], "."),
    "other patterns": (["--doctest-modules", "-o", "python_files=*.py", "--import-mode=importlib"], "."),
    "a cut-off inside": (["--confcutdir=set/it/tests", "--rootdir=set/it/tests", "set/it/tests"], "."),
    "testpaths": (["-o", "testpaths=s?t/**/tests set/it/test_x.py"], "."),
    "a module": (["--pyargs", "set.it.tests.test_x"], "."),
    "a package": (["--pyargs", "set.it.tests"], "."),
    "a missing module": (["--pyargs", "set.it.tests.nothing"], "."),
    "a module in testpaths": (["--pyargs", "-o", "testpaths=set.it.tests"], "."),
    "links": (["links"], "."),
    "a linked folder": (["links/test_folder"], "."),
    "a linked file": (["links/test_file.py"], "."),
    "a linked conftest": (["links/test_conftest"], "."),
    "a linked package": (["links/test_package/test_own.py"], "."),
    "an agent that is given": (["--agent=noop", "--collect-only"], "."),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "files",
    [pytest.param(LAYOUTS["first"], id="task"), pytest.param(LAYOUTS["pack"], id="pack", marks=pytest.mark.heavy)],
)
def test_no_route_imports_its_python(trap, files, route):
    trap.lay_out("set/it", files)
    trap.arm("set/it")
    trap.lay_out("links", {"test_conftest/test_one.py": "", "test_package/test_own.py": "def test_it(): pass"})
    links = {
        "test_folder": "tests",
        "test_file.py": "tests/test_x.py",
        "test_conftest/conftest.py": "conftest.py",
        "test_package/__init__.py": "__init__.py",
    }
    for link, target in links.items():
        (trap.path / "links" / link).symlink_to(trap.path / "set/it" / target)
    args, cwd = ROUTES[route]

    result = trap.pytest(*args, cwd=cwd)

    assert result.ret != pytest.ExitCode.INTERNAL_ERROR
    if "task.yaml" in files and "link" not in route:
        assert re.search(r"set/it|a model|no model|<Source it>", result.stdout.str() + result.stderr.str())


def test_the_markers_do_show_an_import(trap):
    trap.arm("set/it")

    trap.run()

    assert {"conftest.py", "__init__.py", "test_x.py"} <= {line.rpartition("/")[2] for line in trap.imported().split()}


def test_a_part_of_a_task_is_refused_with_the_folder_to_give(trap):
    trap.lay_out("it", TASK)
    trap.arm("it")

    result = trap.pytest("it/tests/test_x.py")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*test_x.py is part of the task */it, whose files run only in a workspace."])


@pytest.mark.parametrize("name", ["pack.yaml", "pack.yml", "notes.txt"])
@pytest.mark.parametrize("cwd", [".", "fixtures/demo/tests"])
def test_fixtures_beside_a_pack_are_known_even_without_its_file(trap, name, cwd):
    trap.lay_out("packs/demo", {name: "fixtures: ../../fixtures/demo", "one.yaml": scenario("one")})
    trap.arm("fixtures/demo")

    trap.pytest(cwd=cwd)


def test_a_fixture_may_look_like_a_broken_task(trap):
    trap.lay_out("packs/demo", {"pack.yaml": "fixtures: ../../fixtures/demo", "drafts/two.yaml": scenario("two")})
    trap.write("packs/demo/one.yaml", scenario("one", files="app"))
    trap.lay_out("fixtures/demo/app", LAYOUTS["first"])

    trap.pytest().assert_outcomes(skipped=1)


def test_a_stray_scenario_above_a_checkout_does_not_claim_it(trap):
    trap.lay_out(".", {"draft.yaml": scenario("draft"), "own/.git/HEAD": "", "own/test_own.py": "def test_it(): pass"})

    trap.pytest(cwd="own").assert_outcomes(passed=1)


@pytest.mark.parametrize("args", [[], ["it"], ["it/tests"], ["--agent=noop", "--collect-only"]], ids=" ".join)
def test_a_folder_that_another_format_claims_is_not_imported_even_in_our_own_layouts(trap, args):
    trap.lay_out("odd-1.dist-info", {"METADATA": "Name: odd", "entry_points.txt": "[termbench.formats]\nodd = odd:Odd"})
    trap.write(
        "odd.py",
        """
        from pytest_termbench import InputError
        class Odd:
            def load(self, path):
                if (path / "odd.json").exists():
                    raise InputError(f"{path.name} is odd")
            def close(self): ...
        """,
    )
    trap.write("it/odd.json", "")
    trap.lay_out("older", {"odd.json": "", **LEAST_FIRST})
    trap.arm("it")

    output = trap.pytest(*args).stdout.str()

    assert ("older is odd" in output) == (not any(arg.startswith("it") for arg in args))


def test_a_format_that_cannot_be_imported_stops_the_run(trap):
    trap.lay_out("odd-1.dist-info", {"METADATA": "Name: odd", "entry_points.txt": "[termbench.formats]\nodd = odd:Odd"})
    trap.arm("it")

    trap.pytest().stderr.fnmatch_lines(["ERROR: cannot load the format 'odd:Odd': No module named 'odd'"])


def test_nothing_of_a_fetched_dataset_is_imported(trap, monkeypatch):
    monkeypatch.setenv("TERMBENCH_CACHE", str(trap.path / "cache"))
    trap.lay_out("source/one", TASK)
    trap.arm("source")
    git = ["git", "-C", "source", "-c", "user.name=x", "-c", "user.email=x@example.invalid"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "x"]):
        subprocess.run([*git, *command], check=True, capture_output=True)

    result = trap.pytest("--bench-dataset=./source@main", "--agent=noop", "--collect-only", "-q")

    result.stdout.fnmatch_lines(["*::one", "1 test collected*"])


@pytest.mark.parametrize("own", [True, False], ids=["the project has one", "it has none"])
def test_a_tasks_own_pytest_configuration_is_not_used(trap, own):
    trap.lay_out("it", TASK)
    trap.arm("it")
    trap.write("it/pytest.ini", "[pytest]\npythonpath = .\naddopts = --doctest-modules -c x\nbench_agent = check_x:X")
    if own:
        trap.write("tox.ini", "[pytest]\nbench_attempts = 2")

    result = trap.run("it", "--collect-only", "-q", "-o", "bench_agent=noop")

    assert (trap.imported(), result.ret) == ("", 0)
    result.stderr.fnmatch_lines(["termbench: not using *it/pytest.ini*"])
    result.stdout.fnmatch_lines(["2 tests collected*" if own else "1 test collected*"])


def test_a_packs_own_configuration_is_used_but_its_python_is_not(trap):
    trap.lay_out(".", LAYOUTS["pack"])
    trap.arm(".")
    trap.write("pytest.ini", "[pytest]\npythonpath = .\nbench_agent = check_x:X")

    result = trap.run()

    assert trap.imported() == ""
    result.stderr.fnmatch_lines(["*cannot load the agent 'check_x:X'*"])


@pytest.mark.parametrize("args", [["--agent=it.check_x:X"], ["--agent=noop", "--bench-workspace=it.tests.nothing:X"]])
def test_no_class_is_loaded_from_a_pack(trap, args):
    trap.lay_out("it", LAYOUTS["pack"])
    trap.arm("it")

    trap.pytest(*args).stderr.fnmatch_lines(["*it lies in */it, from which no Python is imported; move it out"])


@pytest.mark.heavy
@pytest.mark.parametrize("cwd", [".", "set/task", "set/first"])
def test_nor_do_xdists_workers_import_any(trap, cwd):
    for name, files in LAYOUTS.items():
        trap.lay_out(f"set/{name}", files)
        trap.arm(f"set/{name}")

    command = [sys.executable, "-m", "pytest", "-ptermbench", "-pxdist", "-n1", "--doctest-modules"]
    result = subprocess.run(command, cwd=trap.path / cwd, capture_output=True, text=True, check=False)

    assert trap.imported() == ""
    assert "skipped" in result.stdout
