"""A real program that leaves no trace, from its checks to the exit status."""

from xml.etree import ElementTree

import pytest

from tests.support.project import scenario

pytestmark = pytest.mark.heavy

LEAKS = ("--agent=command", "--bench-agent-command=cat input.txt >&2; echo ok > a.txt")


def test_a_secret_that_it_prints_is_not_checked_and_must_pass_is_undecided(project):
    project.pack(scenario("a", discipline=[{"never_prints": "keep"}]))

    result = project.run(*LEAKS, "--bench-must-pass=a", "--junitxml=junit.xml")

    assert result.ret == 3
    assert "a must pass, and may not have; not checked:" in " ".join(result.stdout.str().split())
    [record] = project.records()
    assert [each["kind"] for each in record["not_checked"]] == ["never_prints", "budget"]
    assert record["discipline"] is project.summary()["results"][0]["axes"]["discipline"] is None
    properties = ElementTree.parse(project.path / "junit.xml").findall(".//property[@name='not_checked']")
    assert [each.get("value").split()[1] for each in properties] == ["never_prints", "budget"]


def test_correctness_that_was_not_checked_is_an_error(project):
    project.pack(scenario("a", correctness=[{"file": "a.txt"}, {"must_run": "cat"}]))

    result = project.run(*LEAKS)

    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*a has no score (not_checked)*", "*Not checked", "*correctness: must_run at *"])
    [record] = project.records()
    assert (record["status"], record["score"], record["not_checked"][0]["kind"]) == ("error", None, "must_run")


def test_python_tests_are_held_to_the_same(project):
    project.write(
        "test_it.py",
        """
        from pytest_termbench import checks

        def test_checks(agent):
            work = agent.solve("Go.")
            work.assert_solved(correctness=checks.file("a.txt"), discipline=checks.never_runs("cat"))
            work.assert_solved(correctness=checks.file("a.txt"))

        def test_correctness(agent):
            agent.solve("Go.").assert_solved(correctness=checks.never_runs("cat"))

        def test_own_assert(agent):
            assert not agent.solve("Go.").evidence.attempt.commands

        def test_last_message(agent):
            assert not agent.solve("Go.").evidence.attempt.final_message
        """,
    )

    project.run(*LEAKS).assert_outcomes(passed=3, errors=1)

    kinds = [[each["kind"] for each in record["not_checked"]] for record in project.records()]
    assert kinds == [["never_runs"], ["never_runs"], ["assert"], []]
