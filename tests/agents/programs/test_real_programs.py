"""The real Claude Code and the real Pilot, through pytest, against a scripted Messages API and with a dummy key."""

import json
from dataclasses import replace

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.messages_api import messages_api, refuse, run, say
from tests.support.program_tasks import GATE, plan, write_task
from tests.support.programs import (
    KEY,
    MODEL,
    STAND_IN_CLAUDE,
    STAND_IN_PILOT,
    agent_for,
    assignment,
    equipped,
    given_path,
    install,
    output,
)
from tests.support.project import scenario


@pytest.fixture
def project(project, _claude_code):
    return project


@pytest.fixture(scope="module")
def _claude_code():
    install("claude-code")


@pytest.fixture
def real_pilot():
    return given_path("TERMBENCH_PILOT_BINARY", "a Linux build of Pilot v2.99.4 or later")


def model(server):
    return "--model", f"anthropic/{MODEL}", "--base-url", server.base_url


def statuses(project):
    return {(record["variant"], record["scenario"]): record["status"] for record in project.records()}


def stored(project):
    return "".join(path.read_text() for path in (project.path / "reports").rglob("*.*") if path.is_file())


@pytest.mark.heavy
def test_claude_code_solves_a_scenario_with_no_network_and_no_key(project, backend):
    project.pack(scenario("easy"))
    look = "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs echo interfaces:; echo ok > easy.txt"
    with messages_api(lambda _: [look]) as server:
        result = project.run("demo", "--agent", "claude-code", *model(server), workspace=backend.name)
    result.assert_outcomes(passed=1)
    (record,) = project.records()
    assert (record["score"], record["calls"], record["usage"]["input_tokens"]) == (100, 1, 200)
    assert record["usage"]["cost_usd"] > 0
    assert record["details"]["tokens_not_in_cost"] == 0
    assert record["details"]["claude_code_version"] == agent_for("claude-code").options.claude_code_version
    assert {request.headers["x-api-key"] for request in server.requests} == {KEY}
    assert "interfaces: lo" in json.dumps(server.requests[-1].messages)
    assert KEY not in stored(project)


@pytest.mark.heavy
@pytest.mark.usefixtures("_claude_code")
def test_claude_code_as_root_with_an_oauth_token_leaves_a_service_running(docker, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    with messages_api(lambda _: ["id -u; nohup sleep 703 >/dev/null 2>&1 &"]) as server:
        agent = agent_for("claude-code", server)
        with equipped(docker, agent, replace(WorkspaceSpec(), writable_root=True)) as workspace:
            done = agent.work(assignment(), workspace)
            workspace.stop_agent(keep_services=True)
            assert "sleep 703" in output(workspace, "ps -eo args")
    assert done.calls[0].stdout == "0"
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}


@pytest.mark.heavy
@pytest.mark.usefixtures("_claude_code")
@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (lambda _: refuse(500), "error: server_error"),
        (lambda _: refuse(401, "authentication_error"), "error: auth_failed"),
        (lambda _: refuse(400, "invalid_request_error", "prompt is too long"), "context_overflow"),
        (lambda request: say(request, "and so", "max_tokens"), "cut_off"),
        (lambda request: run(request, "sleep 600"), "agent_timeout"),
    ],
)
def test_each_way_that_claude_code_ends_has_its_reason(local, monkeypatch, reply, stop):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    answered = []

    def answer(request):
        answered.append(request)
        return reply(request) if len(answered) > 1 else run(request, "true")

    with ScriptedServer(answer) as server:
        agent = agent_for("claude-code", server, agent_env=("CLAUDE_CODE_MAX_RETRIES",))
        with equipped(local, agent) as workspace:
            try:
                found = agent.work(assignment(time_limit=5 if stop == "agent_timeout" else 300), workspace).stop_reason
            except AttemptError as error:
                found = f"error: {error.stop_reason}"
    assert found == stop


def beats_stock(project, binary, *arguments, workspace, **options):
    """One command runs both agents. Both pass the easy task, and only a gate retry passes the hard one."""
    agents = "--agent", "pilot", "--agent", "claude-code", f"--bench-pilot-binary={binary}"
    options = json.dumps({"pilot": {"heartbeat_timeout": "10m"}, **options})
    with messages_api(plan) as server:
        result = project.run(*arguments, *agents, *model(server), "--bench-agent-options", options, workspace=workspace)
    result.assert_outcomes(passed=3, failed=1)
    assert statuses(project)["claude-code", "hard"] == "fail"
    pilot = {record["scenario"]: record for record in project.records() if record["variant"] == "pilot"}
    found = {name: (record["score"], record["details"]["gate_retries"]) for name, record in pilot.items()}
    assert found == {"easy": (100, 0), "hard": (100, 1)}
    assert pilot["hard"]["usage"]["cost_usd"] == pytest.approx(2 * pilot["easy"]["usage"]["cost_usd"])
    return [request.prompt for request in server.requests]


def on_scenarios(project, binary, **options):
    project.pack(scenario("easy"), scenario("hard", self_check=GATE))
    beats_stock(project, binary, "demo", workspace="local", **options)


def on_tasks(project, docker, binary, open_book, **options):
    docker.start(WorkspaceSpec()).close()  # Builds the image that the tasks name.
    for name in ("easy", "hard"):
        write_task(project.path / "tasks", name)
    arguments, gate = (["--bench-open-book"], {}) if open_book else ([], {"gate_command": GATE})
    prompts = beats_stock(project, binary, "tasks", *arguments, workspace="docker", **gate, **options)
    assert any("/tests/test_outputs.py" in prompt for prompt in prompts) == open_book


@pytest.mark.heavy
def test_the_stand_ins_on_scenarios(project, local):
    on_scenarios(project, STAND_IN_PILOT, claude_code_binary=str(STAND_IN_CLAUDE))


@pytest.mark.heavy
def test_the_stand_ins_on_open_book_tasks(project, docker):
    on_tasks(project, docker, STAND_IN_PILOT, open_book=True, claude_code_binary=str(STAND_IN_CLAUDE))


@pytest.mark.opt_in
def test_real_pilot_on_scenarios(real_pilot, project, local):
    on_scenarios(project, real_pilot)


@pytest.mark.opt_in
@pytest.mark.parametrize("open_book", [False, True], ids=["sealed", "open-book"])
def test_real_pilot_on_tasks(real_pilot, project, docker, open_book):
    on_tasks(project, docker, real_pilot, open_book)
