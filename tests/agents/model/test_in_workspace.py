from contextlib import closing

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, solution
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.model_agent import call, calling, drive


@pytest.fixture
def workspace(local):
    with closing(local.start(WorkspaceSpec())) as started:
        yield started


def test_a_script_runs_as_the_prompt_promises(workspace):
    run = drive([solution("false\nfalse | true\necho $? $PWD > a\ncat >> a")], "oneshot", workspace=workspace)
    assert run.ended == ("finished", "done")
    assert workspace.download("a").entries["."].data == b"0 /workspace\n"


def test_the_shell_lasts_from_call_to_call_whatever_the_model_sends(workspace):
    odd = calling(call('{"command": "echo \\ud83d \\u0000"}'))
    script = [
        bash("cd /tmp; x=1"),
        bash("sleep 600", timeout_seconds=1),
        odd,
        bash(""),
        bash("echo $x $PWD"),
        solution(),
    ]
    run = drive(script, workspace=workspace)
    assert run.results[1]["timed_out"] is True
    assert run.results[-1] == {"stdout": "1 /tmp\n", "stderr": "", "exit_code": 0, "timed_out": False}


@pytest.mark.heavy
@pytest.mark.usefixtures("local")
def test_a_pack_can_be_tested_with_the_scripted_server_as_the_manual_shows(pytester):
    def model(request):
        return bash("echo hi > a") if request.turn == 0 else solution(verdict="done")

    pack = pytester.mkdir("my-pack")
    (pack / "a.scenario.yaml").write_text("prompt: Write hi to a.\ncorrectness:\n  - run: grep -x hi a\n")
    with ScriptedServer(model) as server:
        result = pytester.runpytest_subprocess(
            pack, "--model", "scripted", "--bench-base-url", server.base_url, "--bench-workspace=local"
        )
    result.assert_outcomes(passed=1)
