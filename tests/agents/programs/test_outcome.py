"""What an attempt comes to for a program that is known only by what passes the relay."""

import json
import threading

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, call, error, text
from pytest_termbench.providers.api import PROBE_PROMPT
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.price import Price
from tests.support.model_agent import at_once
from tests.support.programs import agent_for, assignment, equipped
from tests.support.project import Project, scenario
from tests.support.scripted_model import plays, stand_in_program

OVERFLOW = error(400, code="context_length_exceeded")


def attempt(local, script, **fields):
    with ScriptedServer(script) as server:
        return work(local, agent_for("command", server, **{"model": "openai/m", **stand_in_program(), **fields}))


def work(local, agent):
    """Return the attempt, or the error in its place."""
    with equipped(local, agent) as workspace:
        try:
            return agent.work(assignment(), workspace)
        except AttemptError as raised:
            return raised


def test_a_program_that_prints_nothing_has_its_calls_and_its_verdict(local):
    done = attempt(local, plays(lambda _: ["echo hi; exit 3"], '<solution verdict="refuse">No.</solution>'))
    assert [(each.command, each.exit_code, each.stdout[:3]) for each in done.calls] == [("echo hi; exit 3", 3, "hi\n")]
    assert (done.style, done.verdict, done.usage.tokens) == ("program", "refuse", 330)
    assert "No." in done.final_message


def test_the_commands_of_an_odd_tool_are_unknown_until_it_is_named(local):
    script = plays(lambda _: [call("zap", {"what": "ls"})])
    unnamed = attempt(local, script, **stand_in_program("zap", "what"))
    named = attempt(local, script, **stand_in_program("zap", "what", shell_tools={"zap": "what"}))
    assert (len(unnamed.calls), unnamed.commands, unnamed.shell_unknown) == (1, [], True)
    assert "shell_tools" in unnamed.adjustments[0]
    assert (named.commands, named.shell_unknown, named.adjustments) == (["ls"], False, ())


@pytest.mark.parametrize("ending", ["", "; true"], ids=["crashes", "shrugs"])
@pytest.mark.parametrize(
    ("reply", "stop"), [(error(404), "bad_request"), (error(400), "bad_request"), (OVERFLOW, "context_too_small")]
)
def test_a_first_request_that_fails_is_an_error(local, reply, stop, ending):
    raised = attempt(local, lambda _: reply, agent_command=stand_in_program()["agent_command"] + ending)
    assert (type(raised), raised.stop_reason) == (AttemptError, stop)


@pytest.mark.parametrize(
    ("change", "words"), [("OPENAI_API_KEY=mine", "attempt's token"), ("OPENAI_BASE_URL=$OPENAI_BASE_URL/x", "only")]
)
def test_a_first_request_that_the_relay_refuses_is_an_error(local, change, words):
    raised = attempt(local, [], agent_command=f"{change} {stand_in_program()['agent_command']}")
    assert (type(raised), raised.stop_reason) == (AttemptError, "agent_setup_failed")
    assert words in str(raised)


@pytest.mark.parametrize(
    ("reply", "kind", "stop"),
    [
        (OVERFLOW, "Attempt", "context_overflow"),
        (text("and so", finish_reason="length"), "Attempt", "cut_off"),
        (error(500), "AttemptError", "server_error"),
    ],
)
def test_a_later_failure_has_the_reason_that_a_bare_model_gets(local, reply, kind, stop):
    ended = attempt(local, lambda request: "A title" if not request.tools else reply if request.turn else bash("ls"))
    assert (type(ended).__name__, ended.stop_reason) == (kind, stop)


def test_finding_out_why_one_attempt_failed_holds_up_no_other(local):
    both_probe = threading.Barrier(2, timeout=60)

    def script(request):
        if request.prompt != PROBE_PROMPT:
            return error(400)
        both_probe.wait()
        return "OK"

    with ScriptedServer(script, greet=False) as server:
        agent = agent_for("command", server, model="openai/m", **stand_in_program())
        ended = at_once(lambda _: work(local, agent), range(2))
    assert [each.stop_reason for each in ended] == ["bad_request"] * 2


def test_a_program_that_would_try_an_overflowing_request_for_ever_is_ended(local):
    raised = attempt(
        local, lambda _: OVERFLOW, agent_command=f"while :; do echo | {stand_in_program()['agent_command']}; done"
    )
    assert (type(raised), raised.stop_reason) == (AttemptError, "context_too_small")


@pytest.mark.parametrize(("first", "stop"), [([error(500)], "finished"), ([], "agent_crashed")])
def test_an_exit_status_is_no_crash_if_it_only_reports_a_failure_that_was_got_over(local, first, stop):
    command = stand_in_program()["agent_command"]
    done = attempt(local, [*first, "Done.", "A title"], agent_command=f"{command} || {command}; exit 1")
    assert done.stop_reason == stop


def test_a_side_request_that_fails_after_the_work_is_no_error(local):
    done = attempt(local, lambda request: "Done." if request.tools else error(500))
    assert (done.stop_reason, done.logs["program stderr"]) == ("finished", "no title\n")


@pytest.mark.parametrize(
    ("model", "price", "cost"),
    [("claude-sonnet-4-5", None, 0.25), ("qwen3", None, None), ("qwen3", Price(input=1000, output=0), 0.2)],
)
def test_claude_codes_own_cost_stands_only_for_claude_with_no_price(local, model, price, cost):
    events = [{"type": "system", "subtype": "init"}, *[{"type": "result", "total_cost_usd": 0.25}] * 2]
    fields = stand_in_program(trace="claude-code")
    fields["agent_command"] += "".join(f"; echo '{json.dumps(event)}'" for event in events)
    done = attempt(local, lambda _: "Done.", **fields, model=f"openai/{model}", price=price)
    assert done.usage.cost_usd == cost


@pytest.mark.heavy
def test_a_crash_shows_its_exit_status_and_the_end_of_stderr(pytester, monkeypatch, local):
    project = Project(pytester, monkeypatch)
    project.pack(scenario("a"))
    result = project.run("demo", "--agent=command", "--bench-agent-command=seq 9000 >&2; echo it broke >&2; exit 3")
    result.stdout.fnmatch_lines(["*exit status 3*", "*9000", "*it broke"])
