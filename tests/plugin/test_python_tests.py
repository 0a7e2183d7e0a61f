import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, error, solution
from tests.support.project import model

TESTS = """
import pytest
from pytest_termbench import checks

@pytest.mark.termbench(pack="mine", category="text")
@pytest.mark.parametrize("name", ["in.txt"])
def test_sorts(workspace, agent, name):
    workspace.write(name, "b\\na\\n")
    work = agent.solve("Sort it.", reference=["sort in.txt > out.txt"])
    work.assert_solved(
        correctness=[checks.file("out.txt", text="a\\nb\\n"), checks.run("wc -l < out.txt", stdout="2\\n")],
        discipline=[checks.only_changes("out.txt")],
        efficiency=[checks.budget(full=1, half=2)],
    )

def test_plain_asserts(workspace, agent):
    agent.solve("Greet.", reference=["echo hi > hi.txt"])
    assert workspace.text("hi.txt") == "hi\\n"

def test_needs_no_agent(workspace):
    assert workspace.run("pwd").stdout == b"/workspace\\n"
"""


@pytest.mark.heavy
def test_python_tests_run_for_each_variant_and_are_recorded(project):
    project.write("test_mine.py", TESTS)

    result = project.run("--agent", "reference", "--agent", "noop", "-n", "2")

    result.assert_outcomes(passed=3, failed=2)
    assert sorted((r["pack"], r["scenario"], r["variant"], r["score"]) for r in project.records()) == [
        ("mine", "test_mine.py::test_sorts[in.txt]", "noop", 0),
        ("mine", "test_mine.py::test_sorts[in.txt]", "reference", 100),
        ("python", "test_mine.py::test_plain_asserts", "noop", 0),
        ("python", "test_mine.py::test_plain_asserts", "reference", 100),
    ]


def test_with_no_model_only_tests_that_need_an_agent_are_skipped(project):
    project.write("test_mine.py", TESTS)

    project.run().assert_outcomes(passed=1, skipped=2)


@pytest.mark.heavy
def test_a_providers_fault_in_a_python_test_is_an_error(project):
    project.write("test_mine.py", TESTS)

    with ScriptedServer([bash("sort in.txt > out.txt"), solution(), error(400, "bad request")]) as server:
        result = project.run(*model(server))

    result.assert_outcomes(passed=2, errors=1)
    assert [record["score"] for record in project.records()] == [100, None]


@pytest.mark.heavy
def test_a_failed_subtest_is_the_agents_failure_and_a_bug_in_the_test_is_not(project):
    project.write(
        "test_mine.py",
        """
        from pytest_termbench import checks

        def test_subtests(agent, subtests):
            agent.solve("Greet.")
            for number in (0, 1):
                with subtests.test():
                    assert number

        def test_one_check_alone(workspace, agent):
            workspace.write("a", "x")
            agent.solve("Rest.").assert_solved(correctness=checks.file("a", text="x"))

        def test_no_check(agent):
            agent.solve("Rest.").assert_solved(correctness=["a"])

        def test_mistyped(agent):
            agent.solve("Rest.")
            assert wrok
        """,
    )

    project.run("--agent", "noop")

    assert [record["score"] for record in project.records()] == [0, 100, None, None]


@pytest.mark.heavy
def test_an_exception_is_the_agents_failure_only_if_its_work_can_have_caused_it(project):
    project.write(
        "test_mine.py",
        """
        import json, socket
        from pytest_termbench import Agent, AttemptError

        def test_wrote_nothing(workspace, agent):
            agent.solve("Write out.json.")
            workspace.text("out.json")

        def test_wrote_no_json(workspace, agent):
            workspace.write("out.json", "{")
            agent.solve("Mend out.json.")
            json.loads(workspace.text("out.json"))

        def test_mistyped_before_looking(agent):
            agent.solve("Rest.").evidnce

        def test_the_hosts_file_is_missing(workspace, agent):
            agent.solve("Rest.")
            assert workspace.run("true").stdout == open("expected.txt").read()

        def test_catches_the_fault(workspace, agent):
            try:
                agent.solve("There is no reference for this.")
            except Exception:
                pass
            assert workspace.text("out")
        """,
    )

    project.run("--agent=noop", "-k", "not catches", "--bench-dir=noop")
    project.run("--agent=reference", "-k", "catches")

    assert [record["score"] for record in project.records("noop")] == [0, 0, None, None]
    assert [record["stop_reason"] for record in project.records()] == ["unsupported"]
