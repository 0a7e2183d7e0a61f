import json
from xml.etree import ElementTree

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error, solution
from tests.support.project import model, right, scenario, wanted, wrong


@pytest.mark.heavy
def test_a_model_is_scored_and_every_report_carries_the_axes(project):
    project.pack("good", "bad", "untidy")
    answers = {"good": right, "bad": wrong, "untidy": lambda _: solution("echo ok > untidy.txt; touch litter")}

    with ScriptedServer(lambda request: answers[wanted(request)](request)) as server:
        result = project.run(
            *("-m", "demo", *model(server), "-n", "2", "--junitxml=junit.xml", "--json-report", "-W", "error"),
            plugins=["pytest_jsonreport"],
        )

    result.assert_outcomes(passed=2, failed=1)
    scores = {"good": 100, "bad": 0, "untidy": 88}
    assert {record["scenario"]: record["score"] for record in project.records()} == scores
    assert all((project.path / "reports/latest" / record["trace"]).is_file() for record in project.records())
    cases = ElementTree.parse(project.path / "junit.xml").iter("testcase")
    assert {case.get("name"): int(case.find(".//property[@name='score']").get("value")) for case in cases} == scores
    report = json.loads((project.path / ".report.json").read_text())
    assert {"discipline": 1} in next(test for test in report["tests"] if "untidy" in test["nodeid"])["user_properties"]
    assert report["termbench"]["results"] == project.summary()["results"]
    result.stdout.fnmatch_lines(["*Write ok to bad.txt*", "*echo no > bad.txt*", "*scripted on demo: score 62.7*"])
    result.stdout.fnmatch_lines(["*bad.yaml:*"])
    result.stdout.no_fnmatch_line("*pytest_termbench*")


@pytest.mark.heavy
def test_a_worker_keeps_no_transcript_that_it_has_sent(project):
    project.pack("one")
    project.write(
        "conftest.py",
        """
        def pytest_sessionfinish(session):
            if hasattr(session.config, "workerinput"):
                (report,) = session.config.pluginmanager.get_plugin("terminalreporter").stats["passed"]
                session.config.rootpath.joinpath("kept").write_text(repr(vars(report)))
        """,
    )

    project.run("--agent=reference", "-n", "1").assert_outcomes(passed=1)

    assert "echo ok" in (project.path / "reports/latest" / project.records()[0]["trace"]).read_text()
    assert "echo ok" not in (project.path / "kept").read_text()


def test_a_ci_log_explains_a_failure_once(project, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.pack("one")

    result = project.run("--agent=noop")

    assert result.outlines.count("Missed checks") == 1
    result.stdout.fnmatch_lines(["FAILED demo/one.yaml::one - Failed: one scored 0 *"])


@pytest.mark.heavy
def test_last_failed_and_exit_first_work(project):
    project.pack("a", "b", "c")

    with ScriptedServer(lambda request: (wrong if wanted(request) == "b" else right)(request)) as server:
        project.run(*model(server), "-x").assert_outcomes(passed=1, failed=1)
        project.run(*model(server), "--lf").assert_outcomes(failed=1)

    assert project.summary()["results"][0]["complete"]


def test_other_plugins_neither_cut_off_nor_repeat_an_attempt_nor_take_its_fixtures(project):
    project.pack("one")
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef workspace(): raise KeyError")

    with ScriptedServer(lambda request: wrong(request).after(0.6)) as server:
        result = project.run(
            *(*model(server), "--timeout=0.2", "--force-reruns=2"),
            plugins=["timeout", "rerunfailures"],
        )

    result.assert_outcomes(failed=1)
    assert len(server.requests) == 1
    assert [record["stop_reason"] for record in project.records()] == ["finished"]


@pytest.mark.heavy
def test_fixtures_follow_the_seed_and_the_attempt_and_nothing_else(project):
    project.pack(scenario("one", setup='echo "$SEED" > "$EXPECTED/seed"', prompt="Seed {{ expected.seed }}"))

    def prompts(*args, **options):
        with ScriptedServer(lambda _: solution("true")) as server:
            project.run(*model(server), "--bench-attempts=2", *args, **options)
        return {request.prompt for request in server.requests}

    plain = prompts()

    assert len(plain) == 2
    assert prompts("--randomly-seed=7", "--model=other", plugins=["randomly"]) == plain
    assert not prompts("--bench-seed=1") & plain


@pytest.mark.heavy
def test_a_wrong_model_name_is_one_message_before_any_attempt(project):
    project.pack("a", "b")

    with ScriptedServer(lambda _: error(404, "model 'nope' not found"), greet=False) as server:
        result = project.run(*model(server, "nope"), "-n", "2")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert {request.prompt for request in server.requests} == {"Reply with the single word OK."}
    result.stderr.fnmatch_lines(["ERROR: *nope*"])
    assert not (project.path / "reports").exists()


def test_a_failed_setup_is_an_error_with_no_score(project):
    project.pack(scenario("broken", setup="echo no such table >&2; exit 3"), "sound")

    result = project.run("--agent", "reference")

    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*no such table*"])
    broken = project.records()[0]
    assert (broken["status"], broken["score"], broken["stop_reason"]) == ("error", None, "setup_failed")


def test_verify_canonical_fails_anything_under_100_whatever_the_gate(project):
    project.pack(scenario("wasteful", reference=["ls; ls; ls", "echo ok > wasteful.txt"]))

    result = project.run("--verify-canonical", "--bench-fail-under=10")

    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*The reference solution scores 88, not 100*"])


def test_an_agent_class_of_the_users_own_runs_and_its_bug_is_an_error(project):
    project.pack("a", "b")
    project.write(
        "mine.py",
        """
        from pytest_termbench import Agent, Attempt
        class Mine(Agent):
            def work(self, assignment, workspace):
                workspace.shell({"a": "echo ok > a.txt"}[assignment.key.scenario], timeout=30)
                return Attempt(verdict="done", style="untraced")
        """,
    )

    project.run("--agent", "mine:Mine").assert_outcomes(passed=1, errors=1)

    assert [(record["score"], record["stop_reason"]) for record in project.records()] == [
        (100, "finished"),
        (None, "harness_error"),
    ]


@pytest.mark.heavy
def test_what_a_model_says_stays_text_and_no_key_is_shown_or_stored(project, monkeypatch):
    key = "sk-test-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    project.pack("one")

    with ScriptedServer([solution(f"echo '\x1b[2J\ud800 {key}'\n::error::boom")]) as server:
        result = project.run(*model(server), "-n", "1", "--junitxml=junit.xml")

    result.assert_outcomes(failed=1)
    ElementTree.parse(project.path / "junit.xml")
    assert "\x1b" not in result.stdout.str()
    assert "::error::" not in result.stdout.str()
    assert not [path for path in project.path.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


def test_a_failed_workspace_can_be_looked_at_in_a_shell(project):
    project.pack("one")

    result = project.run("--agent", "noop", "--bench-shell", stdin=b"tr a-z A-Z < input.txt\n")

    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*KEEP"])


@pytest.mark.heavy
def test_the_running_score_is_shown_under_xdist(project):
    project.pack("a", "b")

    with ScriptedServer(right) as server:
        result = project.run(*model(server), "-n", "2")

    result.stdout.fnmatch_lines(["*/2 done, scripted 100.0", "*= termbench =*"])


@pytest.mark.heavy
def test_an_audit_counts_false_passes_and_false_failures(project):
    examples = [
        {"name": "printf", "commands": ["printf ok > loose.txt"], "expect": "pass"},
        {"name": "copy", "commands": ["echo ok | tee loose.txt"], "expect": "fail"},
    ]
    project.pack(scenario("loose", examples=examples))

    result = project.run("--bench-audit", "-n", "2")

    assert result.parseoutcomes()["failed"] == 2
    result.stdout.fnmatch_lines(
        [
            "*false passes*1 of*",
            "*false failures*1 of 2*",
            "*loose*false failure*0*printf",
            "*loose*false pass*100*copy",
        ]
    )
    assert not (project.path / "reports").exists()


def test_an_agent_that_reports_a_providers_fault_as_its_stop_reason_gets_no_score(project):
    project.pack("a")
    project.write(
        "mine.py",
        """
        from pytest_termbench import Agent, Attempt
        class Mine(Agent):
            def work(self, assignment, workspace):
                return Attempt(stop_reason="server_error")
        """,
    )

    project.run("--agent", "mine:Mine").assert_outcomes(errors=1)

    assert [(record["score"], record["stop_reason"]) for record in project.records()] == [(None, "server_error")]


@pytest.mark.heavy
def test_every_worker_hears_what_the_one_check_found(project):
    project.pack("a", "b")
    project.write(
        "mine.py",
        """
        import uuid
        from pytest_termbench import Agent, Attempt
        class Mine(Agent):
            def check(self):
                return {"found": uuid.uuid4().hex}
            def receive_facts(self, facts):
                self.facts = dict(facts)
            def work(self, assignment, workspace):
                return Attempt(details=self.facts)
        """,
    )

    project.run("--agent", "mine:Mine", "-n", "2")

    assert {record["details"]["found"] for record in project.records()} == {
        project.summary()["agents"]["mine:Mine"]["found"]
    }
