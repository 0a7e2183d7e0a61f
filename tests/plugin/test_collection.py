import pytest

from tests.support.project import scenario

BOMB = "import pathlib; pathlib.Path({!r}).touch()\n"


def collected(result):
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


def test_markers_keywords_and_ids_select(project):
    project.pack(
        scenario("A-01", category="text files", tags=["skip"]),
        scenario("A-02", category="repair", mode="multiround"),
        scenario("B-01", category="repair"),
    )

    def select(*args):
        return collected(project.run("--collect-only", "-q", "--strict-markers", *args))

    assert select("-m", "demo and repair and not multiround") == ["B-01"]
    assert select("-m", "text_files and skip_") == ["A-01"]
    assert select("--scenario", "a-2", "--scenario", "B-*") == ["A-02", "B-01"]


def test_a_plan_of_the_set_up_asks_no_model_and_begins_no_run(project):
    project.pack("one")

    assert project.run("--setup-plan", "--model", "unserved").ret == 0
    assert not (project.path / "reports").exists()


def test_plain_pytest_skips_scenarios_and_says_how_to_run_them(project):
    project.pack("one")
    project.write("test_other.py", "def test_it(): assert 1 + 1 == 2")
    project.write("compose.yaml", "not: [a scenario")

    result = project.run("-m", "not slow")

    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["*skipped 1*--model NAME*"])
    assert not (project.path / "reports").exists()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "args",
    [["-m", "demo"], ["demo"], ["-k", "one"], ["--bench-fail-under=50"], ["-m", "cli40", "-n", "1"]],
    ids=" ".join,
)
def test_asking_for_scenarios_with_nobody_to_run_them_is_a_usage_error(project, args):
    project.pack("one")
    project.write("test_other.py", "def test_it(): assert 1 + 1 == 2")

    result = project.run(*args)

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*no model or agent*"])


@pytest.mark.parametrize("args", [[], ["packs/demo", "task", "loose"], ["task/tests", "fixtures/demo"]], ids=" ".join)
def test_no_python_in_a_pack_task_or_fixture_folder_is_imported(project, args):
    project.write("packs/demo/pack.yaml", {"fixtures": "../../fixtures/demo"})
    project.write("packs/demo/one.yaml", scenario("one", files="app/"))
    project.write("loose/two.scenario.yaml", scenario("two", files="test_data/"))
    project.write("task/task.toml", '[environment]\ndocker_image = "example.invalid/image"')
    project.write("task/instruction.md", "Do it.")
    project.write("task/tests/test.sh", "true")
    for folder in (
        "packs/demo",
        "packs/demo/tests",
        "fixtures/demo",
        "fixtures/demo/app",
        "loose/test_data",
        "task/tests",
    ):
        for name in ("conftest.py", "test_x.py", "__init__.py"):
            project.write(f"{folder}/{name}", BOMB.format(str(project.path / "imported")))

    result = project.run("--collect-only", "-q", "--doctest-modules", *args)

    assert not (project.path / "imported").exists()
    assert sorted(collected(result)) == ([] if "task/tests" in args else ["one", "task", "two"])


def test_a_repeated_id_and_a_broken_file_are_collection_errors_without_a_traceback(project):
    project.pack("one", scenario("two", promt="x"))
    project.write("demo/other.yaml", scenario("one"))

    result = project.run("--agent", "reference")

    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines_random(["*other.yaml:*id*already the id of*one.yaml*", "*two.yaml:*promt*prompt*"])
    result.stdout.no_fnmatch_line("*.py:*")


def test_a_scenario_that_matches_nothing_is_named_with_a_suggestion(project):
    project.pack("LOGS-01")

    result = project.run("demo", "--agent", "noop", "--scenario", "LOG-01")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*no scenario matches 'LOG-01'; did you mean 'LOGS-01'?"])


@pytest.mark.heavy
def test_the_shipped_pack_is_found_from_an_empty_folder_only_when_asked_for(project):
    assert len(collected(project.run("--collect-only", "-q", "-m", "cli40"))) == 40
    assert collected(project.run("--collect-only", "-q", "--scenario", "cli-1")) == ["CLI-01"]
    assert "deselected" not in project.run("--collect-only", "-q", "-m", "not cli40").stdout.str()


def test_rounds_come_in_order_and_each_begins_with_the_model_that_is_loaded(project):
    project.pack("a", "b")

    result = project.run("--collect-only", "-q", "--model=x", "--model=y", "--bench-attempts=2", plugins=["randomly"])

    assert [name[2:-1] for name in collected(result)] == ["x-1", "x-1", "y-1", "y-1", "y-2", "y-2", "x-2", "x-2"]


def test_an_unused_plugin_imports_nothing_heavy(project):
    project.write(
        "test_light.py",
        """
        import sys
        def test_it():
            assert not {"pydantic", "yaml", "openai", "docker", "testcontainers", "jinja2"} & set(sys.modules)
        """,
    )
    project.write("fixtures/data/x.txt", "")

    project.run().assert_outcomes(passed=1)


def test_another_distributions_format_is_found_through_its_entry_point(project):
    project.pack("one")
    (project.path / "demo").rename(project.path / ".store")
    project.write("one.odd", "")
    project.write("odd-1.dist-info/METADATA", "Name: odd\nVersion: 1")
    project.write("odd-1.dist-info/entry_points.txt", "[termbench.formats]\nodd = odd:Odd")
    project.write(
        "odd.py",
        """
        from pytest_termbench.formats.scenarios.format import ScenarioFormat
        class Odd(ScenarioFormat):
            def load(self, path):
                return super().load(path.parent / ".store/one.yaml") if path.suffix == ".odd" else None
        """,
    )

    project.run("--agent", "reference").assert_outcomes(passed=1)
