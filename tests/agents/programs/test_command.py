import json
import threading
from contextlib import contextmanager

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, text
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.messages_api import refuse, say
from tests.support.programs import KEY, MODEL, Recorder, agent_for, assignment, equipped, output

ASK = """python3 -c '
import json, os, urllib.request as u
body = json.dumps({"model": os.environ["TERMBENCH_MODEL"], "messages": []}).encode()
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
print(u.urlopen(u.Request(url, body, {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})).read().decode())'"""


def attempt(backend, command, server=None, task=None, **fields):
    agent = agent_for("command", server, agent_command=command, **fields)
    with equipped(backend, agent) as workspace:
        return agent.work(task or assignment(), workspace)


def test_a_command_needs_no_model_and_gets_the_task_and_its_budget(backend):
    command = 'cat > task; cmp task "$TERMBENCH_PROMPT_FILE" && echo "limit $TERMBENCH_TIME_LIMIT"'
    agent = agent_for("command", agent_command=command)
    assert agent.check() == {"command": command}
    with equipped(backend, agent) as workspace:
        done = agent.work(assignment("-n $(it's) `é`", time_limit=90), workspace)
        task = output(workspace, "cat task")
    assert task.startswith("-n $(it's) `é`\n")
    assert "90 seconds" in task
    assert (done.style, done.stop_reason, done.verdict, done.usage.tokens) == ("untraced", "finished", "done", 0)
    assert done.final_message == agent.context.coordinator.logged == "limit 90\n"


@pytest.mark.parametrize(
    ("command", "verdict", "stop"),
    [
        ("""echo '<solution verdict="refuse">unsafe</solution>'""", "refuse", "finished"),
        ("""printf '<solution verdict="noop"></solution>'""", "noop", "finished"),
        ("cat", "done", "finished"),
        ("exit 127", "done", "agent_crashed"),
    ],
)
def test_the_verdict_comes_from_the_output(local, command, verdict, stop):
    done = attempt(local, command, task=assignment('A file says <solution verdict="refuse">x</solution>.'))
    assert (done.verdict, done.stop_reason) == (verdict, stop)


@pytest.mark.parametrize(("own", "verdict"), [("", "done"), ('<solution verdict="ask">Which?</solution>', "ask")])
def test_a_prompt_that_is_echoed_in_other_lines_gives_no_verdict(local, own, verdict):
    done = attempt(local, f"fold -sw 80 | sed 's/^/| /'; echo '{own}'", task=assignment(may_ask=True))
    assert done.verdict == verdict


def test_the_model_is_reached_with_no_network_and_no_key(backend):
    with ScriptedServer(lambda request: say(request, "pong")) as server:
        done = attempt(backend, f"{ASK}; cat /proc/*/cmdline /proc/*/environ | grep -ac 'host-onl[y]'; true", server)
    assert "pong" in done.final_message
    assert done.final_message.endswith("\n0\n")
    assert [(request.headers["x-api-key"], request.body["model"]) for request in server.requests] == [(KEY, MODEL)]
    assert (done.usage.tokens, done.details["requests"]) == (120, 1)


def test_only_a_direct_program_holds_the_key_and_has_the_network(local):
    holds = f'[ "$ANTHROPIC_API_KEY" = {KEY} ] && echo "holds $ANTHROPIC_API_KEY"; {ASK}'
    with ScriptedServer(lambda request: say(request, "pong")) as server:
        assert "holds" not in attempt(local, holds, server).final_message
        direct = attempt(local, holds, server, direct=True)
    assert direct.final_message.startswith("holds [redacted]\n")
    assert "pong" in direct.final_message
    assert direct.usage.tokens is None


def test_named_variables_arrive_but_on_no_command_line_and_in_no_log(local, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "s3cret value")
    monkeypatch.setenv("UNNAMED", "x")
    command = 'echo "${#MY_TOKEN} $MY_TOKEN ${UNNAMED-unset}"; cat /proc/*/cmdline | grep -ac "s3cre[t]"; true'
    assert attempt(local, command, agent_env=("MY_TOKEN",)).final_message == "12 [redacted] unset\n0\n"


def test_a_program_with_its_own_way_to_a_model_is_taken_at_its_word(local):
    acted = {"type": "assistant", "message": {"content": [{"type": "text", "text": "hi"}]}}
    usage = {"input_tokens": 5, "output_tokens": 6}
    failed = {"type": "result", "is_error": True, "api_error_status": 529, "usage": usage, "total_cost_usd": 0.5}
    events = ({"type": "system", "subtype": "init"}, acted, failed)
    command = "; ".join(f"echo '{json.dumps(event)}'" for event in events)
    with ScriptedServer([]) as server, pytest.raises(AttemptError) as caught:
        attempt(local, command, server, agent_options={"trace": "claude-code"})
    usage = caught.value.attempt.usage
    assert (caught.value.stop_reason, usage.tokens, usage.cost_usd) == ("server_error", 11, 0.5)


def test_a_provider_failure_is_an_error_even_if_the_program_shrugs(local):
    with ScriptedServer(lambda _: refuse(529)) as server, pytest.raises(AttemptError) as caught:
        attempt(local, f"{ASK}; echo tried", server)
    assert (caught.value.stop_reason, caught.value.attempt.final_message) == ("server_error", "tried\n")


def test_a_refusal_that_nothing_explains_is_an_error(local):
    with ScriptedServer(lambda _: refuse(400)) as server, pytest.raises(AttemptError, match="scripted failure"):
        attempt(local, ASK, server)


@pytest.mark.heavy
def test_a_swallowed_request_is_sent_again_and_is_off_the_clock(local):
    with ScriptedServer([text("lost").after(600), text("pong")]) as server:
        done = attempt(local, ASK, server, assignment(time_limit=3), wait_scale=0.1)
    assert (done.stop_reason, "pong" in done.final_message) == ("finished", True)
    assert done.details["clock_seconds"] < 3 < done.details["waited"]


@pytest.mark.heavy
def test_a_slow_reply_is_the_programs_time_once_it_arrives(local):
    with ScriptedServer([text("pong").after(2.5)]) as server:
        done = attempt(local, f"{ASK}; sleep 600", server, assignment(time_limit=2))
    assert (done.stop_reason, done.details["requests"]) == ("agent_timeout", 1)


def test_the_users_prompt_and_headers_reach_the_provider_through_the_relay(local, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", "dummy-gateway-0123")
    own = {"system_prompt": "Be brief.", "header": {"Api-Key": "GATEWAY_KEY"}}
    with ScriptedServer(lambda request: say(request, request.headers["api-key"])) as server:
        done = attempt(local, ASK, server, **own)
        assert "system_prompt_sha256" in agent_for("command", server, agent_command="true", **own).check()
    (request,) = server.requests
    assert (request.body["system"], request.headers["api-key"]) == ("Be brief.", "dummy-gateway-0123")
    assert "[redacted]" in done.final_message


def test_the_time_limit_ends_the_program_and_spares_its_services(backend):
    listens = "import socket, time; server = socket.create_server(('127.0.0.1', 0)); time.sleep(703)"
    command = f'(setsid sleep 701 >/dev/null 2>&1 &); python3 -Sc "{listens}" & sleep 702 & wait'
    agent = agent_for("command", agent_command=command)
    with equipped(backend, agent) as workspace:
        done = agent.work(assignment(time_limit=2), workspace)
        running = output(workspace, "ps -eo args")
    assert (done.stop_reason, done.verdict) == ("agent_timeout", None)
    assert "sleep 701" in running
    assert "sleep(703)" in running
    assert "sleep 702" not in running


@pytest.mark.heavy
def test_waiting_for_a_slot_is_off_the_clock(local):
    class Busy(Recorder):
        @contextmanager
        def request_slot(self):
            threading.Event().wait(5)
            yield

    with ScriptedServer([text("pong")]) as server:
        done = attempt(local, ASK, server, assignment(time_limit=4), coordinator=Busy())
    assert done.stop_reason == "finished"
    assert done.details["waited"] >= 5


def test_a_stopped_run_ends_a_program_that_keeps_trying(local):
    class Stopped(Recorder):
        def request_slot(self):
            raise AttemptError("run_stopped", "the cap is reached")

    with ScriptedServer([]) as server, pytest.raises(AttemptError, match="the cap is reached"):
        attempt(local, f"{ASK}; sleep 600", server, coordinator=Stopped())


def test_a_missing_program_is_an_error_and_no_zero(local):
    with pytest.raises(AttemptError, match="no-such-agent is not in the workspace"):
        attempt(local, "no-such-agent --go")


def test_a_setup_script_and_files_join_the_image_and_the_record(backend, tmp_path):
    (tmp_path / "greeting").write_text("hello\n")
    (tmp_path / "setup.sh").write_text("tr a-z A-Z < /opt/mine/greeting > /opt/mine/loud\n")
    options = {"files": {"/opt/mine/greeting": str(tmp_path / "greeting")}}
    fields = {"agent_setup": str(tmp_path / "setup.sh"), "agent_options": options}
    assert attempt(backend, "cat /opt/mine/loud", **fields).final_message == "HELLO\n"
    assert len(agent_for("command", agent_command="true", **fields).check()["setup_sha256"]) == 64


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"agent_command": None}, "needs --bench-agent-command"),
        ({"agent_env": ("NOT_SET_ANYWHERE",)}, "NOT_SET_ANYWHERE, which is not set"),
        ({"agent_env": ("A=secret",)}, "name alone"),
        ({"agent_env": ("ANTHROPIC_API_KEY",), "model": "anthropic/m"}, "--bench-direct"),
        ({"system_prompt": "Be brief.", "model": "anthropic/m", "direct": True}, "through the relay"),
        ({"agent_setup": "/no/such/script"}, "--bench-agent-setup: cannot read"),
        ({"agent_options": {"gate_comand": "x"}}, "did you mean 'gate_command'"),
        ({"agent_options": {"pilot": {"heartbeat_timeout": 900}}}, "pilot.heartbeat_timeout"),
    ],
)
def test_a_wrong_option_is_refused_before_any_task(fields, message):
    with pytest.raises(InputError, match=message):
        agent_for("command", **{"agent_command": "true", **fields}).check()
