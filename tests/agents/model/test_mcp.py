"""The bare model with MCP servers and skills. The server is a stand-in, in a real workspace."""

import json
import re
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_termbench.agents.dialog import Dialog
from pytest_termbench.agents.mcp.names import tool_name, tool_schema
from pytest_termbench.agents.protocol import McpServer
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, call, solution, text
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.mcp import HEADER, SERVERS, START, STUBBORN, furnish
from tests.support.model_agent import assign, at_once, drive, make_agent
from tests.support.stand_in_mcp_server import SECRET

PATIENT = {"wait_scale": 1}
PREFIXES = {"stdio": "mcp__my_notes__", "sse": "mcp__events__", "streamable-http": "mcp__web_tools__"}


@pytest.fixture
def workspace(local):
    with closing(local.start(WorkspaceSpec())) as started:
        yield started


def give(kind, transport="stdio"):
    return call(f"{PREFIXES[transport]}give", {"kind": kind})


def use(workspace, transport, script, agent=PATIENT, **fields):
    return drive([*script, solution()], workspace=workspace, agent=agent, mcp_servers=(SERVERS[transport],), **fields)


@pytest.mark.heavy
@pytest.mark.parametrize("transport", SERVERS)
def test_a_server_that_is_still_starting_gives_its_tools_and_results_of_every_kind(workspace, transport):
    furnish(workspace, f"sleep 0.5 && {START}")
    kinds = ("error", "structured", "image", "long", "header")
    script = [call(f"{PREFIXES[transport]}get_secret", {}), *(give(kind, transport) for kind in kinds)]
    run = use(workspace, transport, script)

    assert run.ended == ("finished", "done")
    assert run.requests[0].tools == [
        "bash",
        *(PREFIXES[transport] + n for n in ("get_secret", "run_bash", "submit", "give")),
    ]
    assert "Ask politely." in run.history[0]["content"]
    secret, error, structured, image, long, header = run.results
    assert secret == {"stdout": SECRET, "stderr": "", "exit_code": 0, "timed_out": False}
    assert (error["stderr"], error["exit_code"], structured["stdout"]) == ("no such thing", 1, '{"size": 3}')
    assert (image["stdout"], run.adjusted("image")) == ("[image/png of 3 bytes, which cannot be shown]", True)
    assert re.fullmatch(r"<x{16383}\n\[.* left out .*\]\nx{16383}>", long["stdout"])
    assert header["stdout"] == f"you sent {None if transport == 'stdio' else '[redacted]'}"
    assert (len(run.attempt.calls), run.attempt.commands, run.attempt.slips) == (6, [], ())


@pytest.mark.parametrize("api", ["responses", "messages", "gemini", "text"])
def test_every_api_carries_the_tools(workspace, api):
    furnish(workspace)
    written = text('<tool_call>{"name": "mcp__web_tools__get_secret", "arguments": {}}</tool_call>')
    script = [written if api == "text" else call("mcp__web_tools__get_secret", {})]
    run = use(workspace, "streamable-http", script, {"api": api, **PATIENT})
    assert [(each.tool, each.arguments, each.stdout) for each in run.attempt.calls] == [
        ("mcp__web_tools__get_secret", {}, SECRET)
    ]
    assert "Does run-bash." in json.dumps(run.requests[0].body)
    assert SECRET in json.dumps(run.requests[1].body)


def test_a_server_that_has_only_the_newest_handshake_is_served(workspace):
    furnish(workspace, ":")
    server = McpServer("a", "stdio", command="python3", args=("/tmp/server.py", "stdio", "newest"))
    run = drive([call("mcp__a__get_secret", {}), solution()], workspace=workspace, agent=PATIENT, mcp_servers=(server,))
    assert (run.error, run.results[0]["stdout"]) == (None, SECRET)


def test_the_client_is_not_imported_for_a_task_without_servers():
    script = "import sys; from tests.support.model_agent import *; drive(['Done.']); print('mcp' in sys.modules)"
    root = Path(__file__).parents[3]
    assert subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True).stdout == b"False\n"


def test_calls_are_steps_and_a_tool_is_not_taken_for_bash(workspace):
    furnish(workspace)
    script = [call("functions.mcp__web-tools__run-bash", {"command": "touch x"}), call("other", {}), *[bash("ls")] * 2]
    run = use(workspace, "streamable-http", script, max_steps=3)
    assert run.ended == ("step_limit", None)
    assert [result["stdout"] for result in run.results] == ["noted", "", ""]
    assert run.attempt.slips == ("a tool call named a tool that was not offered",)


@pytest.mark.heavy
@pytest.mark.parametrize("transport", SERVERS)
def test_a_call_ends_at_its_own_limit_and_at_the_tasks(workspace, transport):
    furnish(workspace)
    run = use(workspace, transport, [give("silence", transport), bash("echo on")], max_command_timeout=0.3)
    assert [(each.timed_out, each.stdout) for each in run.attempt.calls] == [(True, ""), (False, "on\n")]
    if transport == "streamable-http":
        assert use(workspace, transport, [give("silence", transport)], time_limit=1).ended == ("agent_timeout", None)


@pytest.mark.parametrize("transport", SERVERS)
def test_a_server_that_the_model_breaks_is_a_tool_error_and_is_found_again(workspace, transport, monkeypatch):
    monkeypatch.setattr("pytest_termbench.agents.mcp.transports.MOST_BYTES", 1_000_000)
    furnish(workspace)
    mend = bash(f"{START} until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.05; done")
    script = [give("long", transport), give("death", transport), mend, call(f"{PREFIXES[transport]}get_secret", {})]
    run = use(workspace, transport, script)
    flood, death, _, secret = run.results
    assert "the server sent more than" in flood["stderr"]
    assert (death["exit_code"], secret["stdout"], run.ended) == (1, SECRET, ("finished", "done"))


@pytest.mark.heavy
def test_a_server_that_cannot_be_reached_is_an_error_with_its_cause(local):
    causes = {
        "no-such-program.*exit status 127": McpServer("a", "stdio", command="no-such-program"),
        r"no module \(exit status 4": McpServer("a", "stdio", command="sh", args=("-c", "echo no module >&2; exit 4")),
        "no answer in 3 s": McpServer("a", "stdio", command="sleep", args=("600",)),
        "Connection refused": McpServer("a", "sse", "http://127.0.0.1:8124/sse"),
        "HTTP 401": replace(SERVERS["streamable-http"], name="a", headers={"Authorization": HEADER + "x"}),
    }

    def reach(server):
        with closing(local.start(WorkspaceSpec())) as workspace:
            if server.transport == "streamable-http":
                furnish(workspace)
            return drive([], workspace=workspace, agent={"wait_scale": 0.05}, mcp_servers=(server,))

    for cause, run in zip(causes, at_once(reach, causes.values()), strict=True):
        assert (run.error.stop_reason, run.requests) == ("setup_failed", [])
        assert re.search(f"the MCP server a .*{cause}", str(run.error))


def test_a_server_that_dies_before_the_model_has_acted_is_an_error(workspace):
    furnish(workspace)

    def model(_):
        workspace.run(
            "pkill -f 'server.py htt[p]'; while pgrep -f 'server.py htt[p]'; do :; done; sleep 0.2", timeout=60
        )
        return give("pid", "streamable-http")

    run = drive(model, workspace=workspace, agent=PATIENT, mcp_servers=(SERVERS["streamable-http"],))
    assert (run.error.stop_reason, "Connection refused" in str(run.error)) == ("setup_failed", True)


def test_an_address_is_the_workspaces_and_never_the_hosts(workspace):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        server = McpServer("a", "streamable-http", f"http://127.0.0.1:{ours.getsockname()[1]}/mcp")
        run = drive([], workspace=workspace, agent={"wait_scale": 0.02}, mcp_servers=(server,))
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()
    assert run.error.stop_reason == "setup_failed"


@pytest.mark.heavy
def test_a_stdio_server_lasts_for_one_turn_and_one_that_the_model_removed_is_no_error(workspace):
    furnish(workspace, ":")
    first = [give("helper"), bash("sleep 600", timeout_seconds=0.2), give("pid"), solution()]
    script = [*first, give("pid"), bash("rm /tmp/server.py"), solution(), give("pid"), solution()]
    with ScriptedServer(script) as server, make_agent(server.base_url, **PATIENT) as agent:
        dialog = Dialog(agent, workspace)
        for _ in range(3):
            dialog.set_task(assign(mcp_servers=(STUBBORN,)))
            assert list(workspace.processes()) == []
            workspace.stop_agent(keep_services=True)
    one, _, same, other, _, gone = dialog.attempt.calls
    assert one.stdout == same.stdout != other.stdout
    assert (gone.exit_code, "No such file" in gone.stderr, dialog.attempt.stop_reason) == (1, True, "finished")


def test_names_and_schemas_are_made_valid_and_kept_apart():
    taken = []
    for server, tool in [
        ("a.b", "c"),
        ("a-b", "c"),
        ("a", "_b__c"),
        ("é" * 99, "x"),
        ("s", "t" * 99),
        ("s", "t" * 100),
    ]:
        taken.append(tool_name(server, tool, taken))
    assert len(set(taken)) == 6
    assert all(re.fullmatch(r"mcp__\w{1,59}", name, re.ASCII) for name in taken)
    choice = {"oneOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": {"type": "string"}}}]}
    properties = {"a": {"type": "array", "items": {}}, "b": {"type": "string"}}
    assert tool_schema(choice) == {"type": "object", "properties": properties}


def test_the_model_is_told_each_skill_however_its_file_was_saved(workspace):
    skill = "---\nname: greet\ndescription: >\n  Greets a\n  guest.\n---\nThe body.\n"
    files = {
        "a": skill.encode(),
        "b c": skill.replace("\n", "\r\n").encode("utf-8-sig"),
        "d": skill.encode("utf-16"),
        "e": b"---\nname: odd\ndescription: Use when: always\n---\n",
        "f": b"No front matter.",
    }
    for name, data in files.items():
        workspace.run(f"mkdir -p 'skills/{name}' skills/none; cat > 'skills/{name}/SKILL.md'", timeout=60, stdin=data)
    system = drive([solution()], workspace=workspace, skills_dir="skills").history[0]["content"]
    told = [tuple(json.loads(line).values()) for line in system.splitlines() if line.startswith("{")]
    said = [*[("greet", "Greets a guest.")] * 3, ("odd", "Use when: always"), ("f", "")]
    assert told == [(*each, f"/workspace/skills/{name}/SKILL.md") for each, name in zip(said, files, strict=True)]

    assert drive([solution()], workspace=workspace, skills_dir="/absent").adjusted("no skills")
    workspace.run("chmod 0 skills/a/SKILL.md", timeout=60)
    assert "Permission denied" in str(drive([], workspace=workspace, skills_dir="skills").error)
