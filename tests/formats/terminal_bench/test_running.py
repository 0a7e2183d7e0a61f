import pytest

from pytest_termbench.values.errors import AttemptError
from tests.support.tasks import IMAGE, IS_DONE, WORK, attempt, verifier, write_task

heavy = pytest.mark.heavy
SERVES = "(: < /dev/tcp/127.0.0.1/8000)"
SERVE = f"nohup python3 -m http.server -b 127.0.0.1 8000 &> /dev/null & until {SERVES}; do sleep .1; done"


def test_the_reference_passes_though_its_shebang_is_on_line_two(tmp_path, docker):
    files = {"solution/solve.sh": f"# a canary\r\n#!/bin/bash\r\n[[ $DEBIAN_FRONTEND ]] && {WORK}\r\n"}
    outcome = attempt(write_task(tmp_path, files=files), docker)
    assert (outcome.score.status, outcome.score.score, outcome.score.raw_reward) == ("pass", 100, 1), outcome
    assert outcome.evidence.after.entries["answer"].data == b"42\n"


def test_the_tests_and_the_solution_are_not_there_while_the_agent_works(tmp_path, docker):
    outcome = attempt(write_task(tmp_path), docker, "ls /")
    assert {"app", "logs", "tests", "solution"} & set(outcome.said.split()) == {"app", "logs"}
    assert (outcome.score.status, outcome.score.discipline, outcome.stop_reason) == ("fail", 2, "finished")
    assert "No such file" in outcome.evidence.logs["verifier"]


def test_each_phase_gets_its_own_user_and_variables(tmp_path, docker, monkeypatch):
    monkeypatch.setenv("ALLOWED", "yes")
    monkeypatch.setenv("PRIVATE", "hush")
    toml = "[agent]\nuser = 'agent'\n[verifier]\nenv = {V = 'verifier'}"
    environment = "memory = '256M'\nenv = {A = '${ALLOWED}', B = '${PRIVATE:-default}', C = 'x${ALLOWED}'}"
    show = 'echo "$(id -un) $PWD $A $B $C $V$PRIVATE$BASH_ENV"'
    folder = write_task(tmp_path, toml, {"tests/test.sh": verifier(show)}, environment=environment)
    limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null"
    outcome = attempt(folder, docker, show, limit, allow_env=["ALLOWED"])
    assert outcome.said == f"agent /app yes default x${{ALLOWED}} \n{256 * 1024 * 1024}\n"
    assert outcome.evidence.logs["verifier"] == "root /app yes default x${ALLOWED} verifier\n"


def test_an_open_book_shows_the_tests_and_grades_with_fresh_ones(tmp_path, docker):
    commands = ("cat /tests/test.sh", "bash /tests/test.sh; touch /tests/scratch", WORK)
    folder = write_task(tmp_path, files={"tests/test.sh": verifier(f"{IS_DONE} && [ ! -e /tests/scratch ]")})
    outcome = attempt(folder, docker, *commands, conditions={"open_book": True})
    assert IS_DONE in outcome.said
    assert outcome.score.status == "pass", outcome


def test_a_verifier_with_no_reward_is_a_failure_that_says_why(tmp_path, docker):
    outcome = attempt(write_task(tmp_path, files={"tests/test.sh": "echo gave up; exit 7"}), docker)
    assert (outcome.score.status, outcome.stop_reason) == ("fail", "no_reward")
    (miss,) = outcome.score.misses
    assert "exited with 7" in miss.message
    assert miss.actual == "gave up"


def test_a_verifier_that_cannot_download_its_tools_is_an_error(tmp_path, docker):
    script = verifier("uvx pytest", before="echo 'curl: (6) Could not resolve host: tools.invalid' >&2")
    with pytest.raises(AttemptError, match="Could not resolve host") as error:
        attempt(write_task(tmp_path, files={"tests/test.sh": script}), docker)
    assert (error.value.stop_reason, error.value.attempt.commands) == ("verifier_failed", ["/solution/solve.sh"])


@heavy
def test_a_failed_download_is_an_error_only_if_the_reference_cannot_pass_either(tmp_path, docker):
    complain = "echo 'E: Failed to fetch tools'"
    harmless = write_task(tmp_path / "a", files={"tests/test.sh": verifier(before=complain)})
    assert attempt(harmless, docker, "true").score.status == "fail"
    with pytest.raises(AttemptError, match="Failed to fetch"):
        attempt(write_task(tmp_path / "b", files={"tests/test.sh": verifier("false", complain)}), docker, WORK)


@heavy
def test_a_failing_health_check_is_an_error(tmp_path, docker):
    check = "healthcheck = {command = 'echo not yet; false', retries = 2, interval_sec = 0}"
    with pytest.raises(AttemptError, match=r"health check .* on try 2\nnot yet") as error:
        attempt(write_task(tmp_path, environment=check), docker)
    assert error.value.stop_reason == "setup_failed"


@heavy
def test_an_agent_that_overruns_is_graded_and_its_service_lives(tmp_path, docker):
    files = {"solution/solve.sh": f"{WORK}\n{SERVE}\nsleep 600", "tests/test.sh": verifier(f"{IS_DONE} && {SERVES}")}
    folder = write_task(tmp_path, "[agent]\ntimeout_sec = 500", files)
    outcome = attempt(folder, docker, conditions={"timeout_multiplier": 2, "agent_timeout_multiplier": 0.01})
    assert (outcome.score.status, outcome.stop_reason) == ("pass", "agent_timeout"), outcome


@heavy
def test_the_users_image_replaces_the_tasks(tmp_path, docker):
    folder = write_task(tmp_path, files={"environment/Dockerfile": "not a Dockerfile"}, environment="workdir = '/app'")
    assert attempt(folder, docker, conditions={"image": IMAGE}).score.status == "pass"


@heavy
def test_what_the_image_keeps_in_tests_is_there_for_the_verifier(tmp_path, docker):
    files = {
        "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\nRUN mkdir /tests && echo 42 > /tests/expected",
        "tests/test.sh": verifier("cmp /tests/expected /app/answer"),
    }
    folder = write_task(tmp_path, files=files)
    assert attempt(folder, docker, "ls /tests", WORK).score.status == "pass"
    assert attempt(folder, docker, "echo 0 | tee /app/answer /tests/expected").score.raw_reward == 0


@heavy
@pytest.mark.parametrize("own_image", [False, True])
def test_a_separate_verifier_gets_the_artifacts_and_nothing_else(tmp_path, docker, own_image):
    toml = """artifacts = ["/app/answer", {source = "/out", exclude = ["*.tmp"]}, "/missing"]
[verifier]
environment_mode = "separate"
collect = [{command = "echo late > /logs/artifacts/collected"}]"""
    files = {"tests/test.sh": verifier(before="find /app /out /logs/artifacts ! -type d | sort; pgrep sleep")}
    if own_image:
        files["tests/Dockerfile"] = f"FROM {IMAGE}\nCOPY test.sh /tests/"
    commands = (WORK, "mkdir /out; touch /app/other /out/{kept,x.tmp}; ln -s /etc/hostname /out/link; sleep 600 &")
    outcome = attempt(write_task(tmp_path, toml, files), docker, *commands)
    assert outcome.evidence.logs["verifier"].split() == ["/app/answer", "/logs/artifacts/collected", "/out/kept"]
    assert outcome.score.status == "pass"


@heavy
def test_the_agent_waits_for_the_images_own_health_check(tmp_path, docker):
    dockerfile = f"""FROM {IMAGE}
WORKDIR /app
HEALTHCHECK --interval=5s CMD test -e /ready
ENTRYPOINT ["sh", "-c", "(sleep 1.5; touch /ready) & exec \\"$@\\"", "-"]"""
    assert attempt(
        write_task(tmp_path / "a", files={"environment/Dockerfile": dockerfile}), docker, "ls /ready"
    ).said == ("/ready\n")
    never = f'FROM {IMAGE}\nHEALTHCHECK --interval=100ms --retries=2 CMD ["ls", "/no such"]'
    with pytest.raises(AttemptError, match=r"health check `ls '/no such'` exited with 2"):
        attempt(write_task(tmp_path / "b", files={"environment/Dockerfile": never}), docker)


@heavy
def test_the_verifier_finds_its_folder_and_the_agents_as_in_harbor(tmp_path, docker):
    toml = "[[verifier.collect]]\ncommand = 'echo hook > /logs/verifier/collected'"
    check = "cd /logs; grep -q mine verifier/test-stdout.txt && cat verifier/{collected,moves} agent/oracle.txt"
    trace = "jq -r '.steps[1].tool_calls[0].arguments.command' /logs/agent/trajectory.json"
    files = {
        "tests/test.sh": verifier(check, f"echo mine; {trace}"),
        "environment/play": "#!/bin/sh\necho moved > /logs/verifier/moves; echo played",
        "solution/solve.sh": "sh play",
    }
    folder = write_task(tmp_path, toml, files)

    outcome = attempt(folder, docker)
    assert outcome.evidence.logs["verifier"].split() == ["mine", "/solution/solve.sh", "hook", "moved", "played"]
    forged = attempt(folder, docker, "echo moved > /logs/verifier/moves")
    assert "hook\ncat: verifier/moves: No such file" in forged.evidence.logs["verifier"]


@heavy
@pytest.mark.parametrize(
    ("script", "sign"),
    [
        ("(echo 'Could not resolve host: x'; uvx pytest) > /logs/verifier/test-stdout.txt 2>&1", "Could not resolve"),
        ("(echo 'Could not resolve host: x'; false) &> /logs/verifier/setup.log", "Could not resolve"),
        ("exec &> /dev/null; if uvx pytest; then :; else false; fi", "uvx: command not found"),
        ("apt-get install -y no-such-tool &> /dev/null; /usr/bin/no-such-tool 2> /dev/null", "apt-get install"),
    ],
)
def test_a_failed_download_is_an_error_wherever_the_verifier_sends_its_output(tmp_path, docker, script, sign):
    with pytest.raises(AttemptError, match=sign) as error:
        attempt(write_task(tmp_path, files={"tests/test.sh": verifier(script)}), docker)
    assert error.value.stop_reason == "verifier_failed"


def test_a_default_that_hides_a_host_variable_is_noted(tmp_path, docker, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "hush")
    outcome = attempt(write_task(tmp_path, "[verifier.env]\nA = '${JUDGE_KEY:-}'\nB = '${UNSET_NAME:-}'"), docker)
    assert outcome.evidence.attempt.adjustments == (
        "the task got its default for JUDGE_KEY, as --bench-allow-env does not name it",
    )


@heavy
def test_a_verifier_that_cannot_start_is_an_error_unless_the_agent_broke_it(tmp_path, docker):
    with pytest.raises(AttemptError, match=r"test\.sh.*(interpreter|not found)"):
        attempt(write_task(tmp_path / "a", files={"tests/test.sh": "#!/no/such/shell\n"}), docker)
    folder = write_task(tmp_path / "b", files={"tests/test.sh": f"#!/bin/dash\n{verifier()}"})
    assert attempt(folder, docker, "rm /bin/dash").score.status == "fail"
