import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error
from pytest_termbench.cli import main
from tests.support.project import model, right, scenario, wait_until, wanted, wrong


def uneven(request):
    return (wrong if wanted(request) in "be" else right)(request)


@pytest.mark.heavy
def test_a_run_killed_half_way_and_resumed_gives_the_summary_of_an_unbroken_one(project):
    project.pack(*"abcdef")
    project.pack("other", name="unselected")
    settings = (
        "-m",
        "demo",
        "--bench-attempts=2",
        "--bench-seed=5",
        "--bench-temperature=0.5",
        "--bench-fail-under=60",
    )

    with ScriptedServer(uneven) as server:
        project.run(*model(server), *settings, "--bench-dir=unbroken")
    with ScriptedServer(lambda request: uneven(request).after(600 * (len(first.requests) > 5))) as first:
        process = project.start(*model(first), *settings, "--bench-dir=broken")
        wait_until(lambda: len(first.requests) == 6, "the sixth request")
        process.kill()
        process.wait()
    with (project.path / "broken/results.jsonl").open("a") as results:
        results.write('{"format": 1, "pack": "de')
    with ScriptedServer(uneven) as moved:
        result = project.run("--bench-resume", "broken", "--base-url", moved.base_url, "-n", "2")

    assert result.ret == 0
    assert [request.body["temperature"] for request in moved.requests] == [0.5] * 7
    assert project.summary("broken")["results"] == project.summary("unbroken")["results"]
    assert len(project.records("broken")) == 12


@pytest.mark.heavy
def test_resuming_repeats_errors_but_never_failures_and_may_add_attempts(project):
    project.pack("a", "b", "c")
    with ScriptedServer(lambda r: error(400) if len(server.requests) <= 3 else uneven(r)) as server:
        project.run(*model(server))

        assert project.run("--bench-resume=reports/latest").ret == pytest.ExitCode.TESTS_FAILED
        assert [wanted(request) for request in server.requests[5:]] == ["a"]
        project.run("--bench-resume=reports/latest", "--bench-attempts=2").assert_outcomes(passed=2, failed=1)

    assert project.summary()["results"][0]["counts"] == {"pass": 4, "partial": 0, "fail": 2, "error": 0}


@pytest.mark.heavy
def test_a_resume_owes_what_the_run_selected_and_further_attempts_at_all_of_that(project):
    project.pack("a", "b")
    project.run("--agent=reference", "--agent=noop", "--deselect=demo/b.yaml::b[noop]", "--bench-fail-under=0")

    narrowed = project.run(
        "--bench-resume=reports/latest", "--bench-attempts=2", "--scenario=b", "-k", "1 or reference"
    )

    narrowed.assert_outcomes(passed=1)
    assert (narrowed.ret, [result["missing"] for result in project.summary()["results"]]) == (3, [1, 1])


@pytest.mark.heavy
def test_a_change_that_would_alter_scores_is_refused(project):
    project.pack("a")
    project.run("--agent", "reference", "--bench-dir=run")
    before = project.records("run")

    def refusal(*args):
        result = project.run(*args)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        return result.stderr.str()

    assert "--bench-seed" in refusal("--bench-resume=run", "--bench-seed=1")
    assert "other variants" in refusal("--bench-resume=run", "--agent", "noop")
    assert "--bench-resume" in refusal("--bench-dir=run", "--agent", "noop")
    project.pack(scenario("a", prompt="Something else"))
    assert "a changed" in refusal("--bench-resume=run")
    assert project.records("run") == before


@pytest.mark.heavy
def test_replay_grades_stored_commands_under_todays_checks_with_no_model(project):
    project.pack("a", "b")
    with ScriptedServer(uneven) as server:
        project.run("demo", *model(server), "--bench-seed=3", "--bench-dir=run")
    project.pack(scenario("b", correctness=[{"file": "b.txt", "regex": "ok|no"}]), "new")

    project.run("--agent", "replay", "--bench-replay=run").assert_outcomes(passed=2)

    assert [record["seed"] for record in project.records()] == [record["seed"] for record in project.records("run")]


@pytest.mark.heavy
def test_shards_merge_into_the_summary_of_an_unsharded_run(project):
    project.pack(*"abcdef")
    with ScriptedServer(uneven) as server:
        project.run(*model(server), "--bench-dir=whole")
        for index in (1, 2):
            project.run(*model(server), f"--bench-shard={index}/2", f"--bench-dir=part{index}")

    assert len(server.requests) == 12
    main(["merge", "part1", "part2", "--dir", "merged"])
    assert project.summary("merged")["results"] == project.summary("whole")["results"]
