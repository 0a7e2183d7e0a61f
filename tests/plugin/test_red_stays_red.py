"""Nothing that is done to a run makes its verdict greener than an unbroken run's."""

import json
import threading

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error, solution
from pytest_termbench.cli import main
from tests.support.project import model, right, scenario, wait_until, wanted, wrong

FLOOR = "--bench-fail-under=90"


def misses_c(request):
    return (wrong if wanted(request) == "c" else right)(request)


@pytest.fixture
def server():
    with ScriptedServer(misses_c) as server:
        yield server


def score(project, folder="run"):
    return round(project.summary(folder)["results"][0]["score"], 1)


@pytest.fixture
def broken_run(project, server):
    project.pack("a", "b")
    project.write("demo/c.yaml", "prompt: [")
    assert project.run(*model(server), FLOOR, "--continue-on-collection-errors", "--bench-dir=run").ret != 0


@pytest.mark.heavy
@pytest.mark.parametrize("workers", [(), pytest.param(("-n", "2"), marks=pytest.mark.heavy)])
def test_a_mended_files_scenario_joins_the_resumed_run(project, server, broken_run, workers):
    project.pack("c")

    assert project.run("--bench-resume=run", *workers).ret == 1
    assert (score(project), project.summary("run")["complete"]) == (66.7, True)
    assert len(server.requests) == 3


@pytest.mark.heavy
@pytest.mark.parametrize("how", [("-k", "not c"), ("--deselect=demo/c.yaml",), ("demo/a.yaml",), ("--scenario=a",)])
def test_a_resume_that_leaves_the_mended_file_out_is_not_whole(project, broken_run, how):
    project.pack("c")

    assert project.run("--bench-resume=run", *how).ret == 3
    assert project.summary("run")["problems"] == ["demo/c.yaml could not be collected"]


@pytest.mark.heavy
def test_deleting_the_broken_file_or_the_summary_does_not_make_the_run_whole(project, broken_run):
    (project.path / "demo/c.yaml").unlink()
    (project.path / "run/summary.json").unlink()

    assert project.run("--bench-resume=run").ret == 3
    assert project.run("--bench-replay=run", FLOOR).ret == 3


@pytest.mark.heavy
def test_a_run_that_kept_the_broken_file_in_its_summary_alone_owes_it_too(project, broken_run):
    manifest = json.loads((project.path / "run/run.json").read_text())
    del manifest["plan"]["uncollected"]
    (project.path / "run/run.json").write_text(json.dumps(manifest))
    project.pack("c")

    assert (project.run("--bench-resume=run").ret, score(project)) == (1, 66.7)


def test_a_collection_that_is_interrupted_begins_no_run(project):
    project.pack("a")
    project.write("test_z.py", "raise KeyboardInterrupt")

    assert project.run("--agent=reference", FLOOR).ret == pytest.ExitCode.INTERRUPTED
    assert not (project.path / "reports").exists()


@pytest.mark.heavy
def test_a_replay_owes_a_scenario_whose_file_is_gone_and_not_one_that_was_deselected(project, server):
    project.pack("a", "b", "c")
    project.run(*model(server), "--bench-dir=run")
    assert project.run("--bench-replay=run", FLOOR, "--scenario=a").ret == 0
    assert project.run("--bench-replay=run", "-k", "nothing").ret == pytest.ExitCode.NO_TESTS_COLLECTED
    (project.path / "demo/c.yaml").unlink()

    assert project.run("--bench-replay=run", FLOOR).ret == 3
    assert project.summary()["results"][0]["missing"] == 1
    assert project.run("demo", "--bench-replay=run").ret == 1


@pytest.mark.heavy
def test_of_two_resumes_only_one_makes_the_attempt(project):
    project.pack("a")
    with ScriptedServer([error(400)] * 9) as server:
        project.run(*model(server), FLOOR, "--bench-dir=run")
    waiting, go_on = threading.Event(), threading.Event()

    def slow_to_start(request):
        waiting.set()
        go_on.wait(120)
        return right(request) if "Write" in request.prompt else "OK"

    with ScriptedServer(slow_to_start, greet=False) as slow, ScriptedServer(wrong) as quick:
        late = project.start("--bench-resume=run", "--base-url", slow.base_url)
        wait_until(waiting.is_set, "the first request")
        first = project.run("--bench-resume=run", "--base-url", quick.base_url)
        go_on.set()

        assert (first.ret, late.wait(120)) == (1, 1)
    assert len(slow.requests) == 1
    assert [record["score"] for record in project.records("run")] == [0]


def test_a_scenario_that_is_named_twice_gets_one_attempt(project):
    project.pack("a")

    with ScriptedServer([solution("true"), solution("echo ok > a.txt")]) as server:
        result = project.run("demo/a.yaml", "demo/a.yaml", "--keep-duplicates", *model(server), FLOOR)

    assert (result.ret, len(server.requests)) == (1, 1)


@pytest.mark.heavy
@pytest.mark.parametrize("gate", [(), ("--bench-fail-under=10",)])
def test_resuming_does_not_forgive_a_reference_under_100(project, gate):
    project.pack(scenario("wasteful", reference=["ls; ls; ls", "echo ok > wasteful.txt"]))

    assert project.run("--verify-canonical", "--bench-dir=run", *gate).ret == 1
    assert project.run("--bench-resume=run").ret == 1


@pytest.mark.heavy
def test_a_kill_between_two_subtests_leaves_no_pass(project):
    project.write(
        "test_mine.py",
        """
        import os
        def test_it(agent, subtests):
            agent.solve("Rest.")
            with subtests.test():
                assert True
            os._exit(9)
        """,
    )

    project.run("--agent=noop")

    assert project.records() == []


@pytest.mark.heavy
def test_the_order_of_the_arguments_changes_nothing(project):
    weights = {"light": {"weight": 1}, "heavy": {"weight": 9}}
    project.pack(scenario("a", category="heavy"), name="ops", categories=weights, temperature=0.25)
    project.write(
        "test_mine.py",
        """
        import pytest
        @pytest.mark.termbench(pack="ops", category="light", mode="oneshot")
        def test_it(workspace, agent):
            agent.solve("Write ok to c.txt")
            assert workspace.text("c.txt") == "ok\\n"
        """,
    )

    with ScriptedServer(misses_c) as server:
        project.run("ops", "test_mine.py", *model(server), "--bench-dir=one")
        project.run("test_mine.py", "ops", *model(server), "--bench-dir=two")

    assert (score(project, "one"), score(project, "two")) == (90, 90)
    assert [request.body["temperature"] for request in server.requests] == [0.25] * 4


def test_two_packs_of_one_name_that_weigh_differently_are_refused(project):
    for folder, weight in (("one", 1), ("two", 9)):
        project.write(f"{folder}/pack.yaml", {"name": "ops", "categories": {"general": {"weight": weight}}})
        project.write(f"{folder}/{folder}.yaml", scenario(folder, category="general"))

    result = project.run("--agent=reference")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*one.yaml and *two.yaml are in two packs named 'ops'*"])


def test_a_python_test_in_a_shipped_pack_does_not_hide_that_pack(project):
    project.write("test_mine.py", "import pytest\n@pytest.mark.termbench(pack='cli40')\ndef test_it(agent): pass")

    project.run("-m", "cli40", "--agent=noop", "--collect-only").stdout.fnmatch_lines(["*41 tests collected*"])


@pytest.mark.parametrize("workers", [(), pytest.param(("-n", "1"), marks=pytest.mark.heavy)])
def test_a_gate_with_no_model_is_said_not_to_apply_and_is_not_green_by_itself(project, workers):
    project.pack("a")
    project.write("pytest.ini", "[pytest]\nbench_fail_under = 90")

    alone = project.run(*workers)
    project.write("test_unit.py", "def test_it(): assert 1 + 1 == 2")
    beside_other_tests = project.run(*workers)

    assert (alone.ret, beside_other_tests.ret) == (3, 0)
    for result in (alone, beside_other_tests):
        result.stdout.fnmatch_lines(["*the gate was not applied*"])


@pytest.mark.heavy
def test_an_audit_says_what_it_left_out(project):
    project.pack("a")
    project.write("test_mine.py", "def test_it(agent): assert agent.solve('Rest.')")

    result = project.run("--bench-audit", FLOOR, "-n", "1")

    result.stdout.fnmatch_lines(["Not audited: 1 Python scenario.*", "The gate was not applied: an audit*"])


@pytest.mark.heavy
def test_an_edited_constant_is_a_changed_scenario_and_no_regression(project):
    tests = """
        WANTED = "%s"
        def test_it(workspace, agent):
            agent.solve("Greet.", reference=["echo hi > out"])
            assert workspace.text("out").strip() == WANTED
        def test_other(workspace, agent):
            agent.solve("Rest.", reference=[])
        """
    project.write("test_mine.py", tests % "hi")
    project.run("--agent=reference", "--bench-dir=run")
    project.write("test_mine.py", tests % "hello")

    assert project.run("--agent=reference", "--bench-baseline=run").ret == 0
    assert project.summary()["gate"]["comparisons"][0]["left_out"] == {"test_mine.py::test_it": "changed"}
    project.run("--bench-resume=run").stderr.fnmatch_lines(["*test_it changed since the run began*"])


def test_xfail_excuses_the_agents_failure_and_no_error(project):
    project.write(
        "test_mine.py",
        """
        import pytest

        @pytest.mark.xfail
        def test_has_no_reference(agent): agent.solve("Rest.")

        @pytest.mark.xfail(run=False)
        def test_is_not_run(agent): agent.solve("Rest.")
        """,
    )

    result = project.run("--agent=reference")

    result.assert_outcomes(errors=1, xfailed=1)
    assert result.ret == 1
    assert [record["stop_reason"] for record in project.records()] == ["unsupported"]


def test_a_skip_after_a_failure_earns_no_second_try(project):
    project.write(
        "test_mine.py",
        """
        import pytest

        def test_it(agent, subtests):
            agent.solve("Rest.")
            with subtests.test():
                assert False
            pytest.skip("the rest needs a GPU")
        """,
    )

    assert project.run("--agent=noop", FLOOR).ret == 1
    assert [record["score"] for record in project.records()] == [0]


@pytest.mark.heavy
@pytest.mark.parametrize("gate", [(), (FLOOR, "-n", "1")])
def test_an_assertion_that_failed_in_teardown_is_not_forgotten(project, gate):
    project.write(
        "test_mine.py",
        """
        import pytest

        @pytest.fixture
        def guarded(workspace):
            yield
            assert workspace.run("test -e out").exit_code == 0

        def test_it(agent, guarded): agent.solve("Rest.")
        """,
    )

    assert project.run("--agent=noop", *gate, "--bench-dir=run").ret == 1
    assert project.run("--bench-resume=run").ret != 0
    assert main(["merge", "run", "--dir=merged"]) == 3
    assert project.run("--bench-resume=merged").ret != 0
    [problem] = project.summary("merged")["problems"]
    assert "teardown of test_mine.py::test_it" in problem


@pytest.mark.heavy
@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_a_gate_that_stops_early_does_not_lose_a_fixtures_failure(project, workers):
    project.write(
        "test_mine.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def shared():
            yield
            raise RuntimeError("it would not stop")

        def test_it(agent, shared): agent.solve("Rest.")
        """,
    )
    gate = ("--bench-baseline-variant=a", "--bench-max-attempts=9", "--bench-tolerance=50")
    variants = ("--bench-variants={a: {agent: noop}, b: {agent: noop}}", "--bench-variant=a,b")

    result = project.run(*variants, *gate, *workers)

    assert project.summary()["settings"]["attempts"] < 9
    assert (result.ret, result.parseoutcomes().get("errors")) == (1, 1)


@pytest.mark.heavy
def test_gate_options_that_are_not_applied_are_named(project):
    project.pack("a")
    first = project.run("--agent=reference", "--bench-significant", "--bench-dir=run")
    resumed = project.run("--bench-resume=run", "-o", "bench_fail_under=90")

    first.stdout.fnmatch_lines(["*--bench-significant was not applied*"])
    resumed.stdout.fnmatch_lines(["*configuration's --bench-fail-under was not applied*"])


@pytest.mark.heavy
def test_absurd_values_in_a_stored_plan_are_refused_with_their_line(project, capsys):
    project.pack("a", categories={"general": {"weight": 2}})
    project.run("--agent=noop", FLOOR, "--bench-dir=run")
    path = project.path / "run/run.json"
    sound = path.read_text()

    for old, new in [
        ('"shard": null', '"shard": {"index": 5, "count": 2}'),
        ('"shard": null', '"shard": {"index": 1, "count": 0}'),
        ('"weight": 2.0', '"weight": -2.0'),
        ('"weight": 2.0', '"weight": 1e999'),
    ]:
        path.write_text(sound.replace(old, new))
        assert main(["merge", "run"]) == 2
        assert f"{path}:{sound[: sound.index(old)].count(chr(10)) + 1}:" in capsys.readouterr().err
