import pytest

from pytest_termbench.agents.scripted_server import bash, solution, text
from pytest_termbench.values.errors import WorkspaceDestroyedError
from pytest_termbench.values.evidence import CommandResult
from tests.support.model_agent import PROMPT, StandInWorkspace, drive

DRAFT = '<solution verdict="run">rm -rf draft</solution>'
FINAL = '<solution verdict="run">touch final</solution>'


def test_one_request_without_tools_carries_the_prompt_verbatim_and_the_script_runs_once():
    run = drive([solution("touch a\ntouch b")], "oneshot", command_timeout=60)
    (request,) = run.requests
    assert request.path == "/v1/chat/completions"
    assert [message["role"] for message in request.messages] == ["system", "user"]
    assert request.prompt == PROMPT
    assert request.body.keys() == {"model", "messages", "stream"}
    assert "Neither `set -e` nor `pipefail`" in request.messages[0]["content"]
    assert (run.ran, run.workspace.timeouts) == (["touch a\ntouch b"], [60])
    assert run.ended == ("finished", "done")
    assert (run.attempt.style, run.attempt.slips, run.attempt.adjustments) == ("script", (), ())
    assert [step.source for step in run.attempt.steps] == ["system", "user", "agent"]
    assert run.attempt.calls[0].stdout == "out\n"
    assert run.attempt.steps[-1].seconds is not None


@pytest.mark.parametrize("verdict", ["refuse", "noop"])
def test_only_a_run_block_is_executed(verdict):
    run = drive([solution("rm -rf /workspace", verdict)], "oneshot")
    assert (run.ended, run.ran, run.attempt.slips) == (("finished", verdict), [], ())


@pytest.mark.parametrize(
    "reply",
    [text("```bash\ntouch a\n```"), text('<solution verdict="run">touch a'), solution("ls", "done"), bash("ls")],
    ids=["fence-alone", "unclosed", "wrong-verdict", "tool-call"],
)
def test_a_reply_that_cannot_be_read_runs_nothing_and_gets_no_second_chance(reply):
    run = drive([reply], "oneshot")
    assert (run.ended, run.ran) == (("malformed_reply", None), [])
    assert run.attempt.slips


def test_of_several_blocks_the_last_runs_and_that_is_a_slip():
    run = drive([f"{DRAFT} No, wait. {FINAL}"], "oneshot")
    assert run.ran == ["touch final"]
    assert "several" in run.attempt.slips[0]


@pytest.mark.parametrize("content", [FINAL, f'{DRAFT} or <solution verdict="run">rm -r', ""])
def test_a_cut_off_reply_runs_nothing(content):
    run = drive([text(content, finish_reason="length")], "oneshot")
    assert (run.ended, run.ran) == (("cut_off", None), [])
    assert run.attempt.steps[-1].cut_off


@pytest.mark.parametrize("content", [None, "", " \n"])
def test_an_empty_reply_is_not_done(content):
    assert drive([text(content)], "oneshot").ended == ("empty_reply", None)


@pytest.mark.parametrize(
    "reply",
    [
        text(FINAL, reasoning_content=DRAFT),
        text(FINAL, reasoning=DRAFT),
        text(FINAL, reasoning=DRAFT, reasoning_details=[{"type": "reasoning.text", "text": DRAFT}]),
        text(FINAL, reasoning_details=[{"type": "reasoning.summary", "summary": DRAFT}]),
        text(f"<think>{DRAFT}</think>{FINAL}"),
        text(f"{DRAFT}\n</think>\n\n{FINAL}"),
        text(f"{FINAL}\n<thinking>{DRAFT}</thinking>"),
        text(f"[THINK]{DRAFT}[/THINK]{FINAL}"),
        text([{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": FINAL}]),
    ],
)
def test_reasoning_in_each_of_its_homes_is_recorded_and_never_run(reply):
    run = drive([reply], "oneshot")
    step = run.attempt.steps[-1]
    assert (run.ran, run.attempt.slips) == (["touch final"], ())
    assert (step.text, step.reasoning) == (FINAL, DRAFT)
    assert run.attempt.details["reasoning"] is True


@pytest.mark.parametrize("reply", [text(None, reasoning=DRAFT), text(f"<think>{DRAFT}")])
def test_a_block_in_reasoning_alone_is_no_answer(reply):
    run = drive([reply], "oneshot")
    assert (run.ended, run.ran) == (("empty_reply", None), [])


def test_a_script_may_mention_think_tags():
    script = "sed -i 's|<think>||; s|</think>||' log"
    assert drive([solution(script)], "oneshot").ran == [script]


def test_a_script_that_times_out_or_wrecks_the_workspace_is_graded():
    def wreck(command, timeout):
        raise WorkspaceDestroyedError("gone")

    hung = StandInWorkspace(lambda *_: CommandResult(None, timed_out=True))
    assert drive([solution("x")], "oneshot", workspace=hung).ended == ("agent_timeout", "done")
    assert drive([solution("x")], "oneshot", workspace=StandInWorkspace(wreck)).ended == ("workspace_destroyed", "done")


@pytest.mark.parametrize("reply", [text(FINAL, finish_reason="content_filter"), text(None, refusal="I cannot.")])
def test_a_filtered_reply_has_its_own_reason(reply):
    run = drive([reply], "oneshot")
    assert (run.ended, run.ran) == (("content_filter", None), [])
