"""Agent programs with a task's MCP servers and skills. The server is a stand-in, and the model a script."""

import json
import re
from dataclasses import replace

import pytest

from pytest_termbench.agents.abilities import require_abilities
from pytest_termbench.agents.programs.recipe import load_recipe
from pytest_termbench.agents.protocol import Agent
from pytest_termbench.agents.scripted_server import ScriptedServer, bash, call
from pytest_termbench.values.errors import AttemptError, InputError
from tests.support.mcp import HEADER, SERVERS, STUBBORN, furnish
from tests.support.programs import KEY, agent_for, assignment, equipped, need_npm, rarely
from tests.support.scripted_model import plays, stand_in_program
from tests.support.stand_in_mcp_server import SECRET

STDIO, SSE, HTTP = replace(STUBBORN, name="notes"), SERVERS["sse"], replace(SERVERS["streamable-http"], name="web")
NAMES = {"opencode": "{}_{}", "gemini-cli": "mcp_{}_{}"}
RECIPE = """\
version: "1"
api: chat
command: python3 -S /opt/unknown.py run cmd
"""


def calling(name, model, server, tool, arguments):
    full = NAMES.get(name, "mcp__{}__{}").format(server.name, tool.replace("-", "_") if name == "codex" else tool)
    if model == "gpt-6.2-sol":
        return call("exec", {"input": f"text(await tools.{full}({json.dumps(arguments)}))"})
    return call(full, arguments)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param("claude-code", "claude-sonnet-4-5", marks=pytest.mark.heavy),
        pytest.param("codex", "scripted", marks=pytest.mark.heavy),
        *rarely(("codex", "gpt-6.2-sol"), ("opencode", "scripted"), ("gemini-cli", "scripted")),
    ],
)
def test_a_real_program_is_given_servers_and_skills(local, name, model, monkeypatch):
    need_npm()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    servers = (STDIO, HTTP) if name == "codex" else (STDIO, HTTP, SSE)
    replies = [calling(name, model, each, "get_secret", {}) for each in servers]
    replies += [calling(name, model, HTTP, "run-bash", {"command": "ls"}), calling(name, model, HTTP, "submit", {})]
    replies.append(bash("grep -rhosE 'Bearer tok-[0-9a-f]+' ~ | head -1"))
    with ScriptedServer(plays(lambda _: replies)) as server:
        agent = agent_for(name, server, model=model)
        with equipped(local, agent) as workspace:
            furnish(workspace)
            done = agent.work(assignment(mcp_servers=servers, skills_dir="/tmp/skills"), workspace)
            left = [each.command for each in workspace.processes()]

    *secrets, run, submit, look = done.calls
    assert [SECRET in each.stdout for each in secrets] == [True] * len(servers)
    assert ("noted" in run.stdout, "noted" in submit.stdout, len(done.commands)) == (True, True, 1)
    assert (done.stop_reason, done.adjustments, done.shell_unknown) == ("finished", (), False)
    assert re.search(r"greet\W+(Greets a halberdier|file: r\d/greet)|<name>greet<", json.dumps(server.requests[0].body))
    assert "[redacted]" in look.stdout
    assert HEADER[7:] not in done.model_dump_json() + agent.context.coordinator.logged
    assert left == ["python3 /tmp/server.py http 8123"]


def test_a_program_that_starts_without_its_server_is_an_error(local, tmp_path):
    passing = """mcp: {stdio: '{"run": "${COMMAND}"}'}\nenv: {IGNORED: "${TERMBENCH_MCP_SERVERS}"}\n"""
    (tmp_path / "mine.yaml").write_text(RECIPE + passing)
    fields = {"recipe": str(tmp_path / "mine.yaml"), "agent_options": stand_in_program()["agent_options"]}
    with ScriptedServer(plays(lambda _: ["echo $IGNORED"])) as server:
        agent = agent_for("mine", server, model="scripted", **fields)
        with equipped(local, agent) as workspace:
            furnish(workspace, ":")
            task = assignment("Use mcp__notes__give.", mcp_servers=(replace(SERVERS["stdio"], name="notes"),))
            with pytest.raises(
                AttemptError, match="mine did not offer the model the tools of the MCP server notes"
            ) as it:
                agent.work(task, workspace)
    assert json.loads(it.value.attempt.calls[0].stdout.splitlines()[0]) == {
        "notes": {"run": "/home/agent/.termbench/mcp-notes"}
    }


def test_a_command_is_given_a_file_of_servers_and_told_of_skills(local):
    agent = agent_for("command", agent_command='cat "$TERMBENCH_MCP_CONFIG" -', agent_options={"mcp": True})
    with equipped(local, agent) as workspace:
        furnish(workspace)
        done = agent.work(assignment(mcp_servers=(HTTP,), skills_dir="/tmp/skills"), workspace)
    web = {"type": "http", "url": HTTP.url, "headers": {"Authorization": "[redacted]"}}
    assert done.final_message.startswith(json.dumps({"mcpServers": {"web": web}}))
    assert '"description": "Greets a halberdier.", "path": "/tmp/skills/greet/SKILL.md"' in done.final_message
    assert done.adjustments == ("it was not checked that the program took the task's MCP servers",)


def test_an_agent_that_cannot_use_what_the_task_offers_is_refused_by_name():
    class Mine(Agent):
        pass

    def refusal(agent, **offered):
        try:
            return require_abilities(agent, assignment(**offered))
        except AttemptError as error:
            return f"{error.stop_reason}: {error}"

    everything = {"mcp_servers": (STDIO, SSE, HTTP), "skills_dir": "/skills"}
    for name in ("reference", "noop", "claude-code", "pilot", "opencode", "gemini-cli"):
        assert refusal(agent_for(name), **everything) is None
    assert "the agent codex cannot use the task's MCP server events (sse). " in refusal(
        agent_for("codex"), **everything
    )
    for name in ("command", "mini-swe-agent"):
        assert refusal(agent_for(name), skills_dir="/skills") is None
        assert refusal(agent_for(name), mcp_servers=(HTTP,)).startswith(f"unsupported: the agent {name} cannot")
    mine = Mine(agent_for("noop").context)
    assert (refusal(mine), "the task's skills" in refusal(mine, skills_dir="/skills")) == (None, True)
    mine.abilities = ("mcp", "skills")
    assert refusal(mine, **everything) is None


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("""mcp: {sse: '{"url": "${URL}"}'}""", "would not reach the program"),
        ("""mcp: {stdio: '{"url": "${URL}"}'}""", "does not use .{COMMAND}"),
        ("mcp: {stdio: 'command: x'}", "mcp.stdio.*JSON"),
        ("skills: /etc/skills", "skills.*begins with ~/"),
    ],
)
def test_a_recipe_that_could_not_pass_them_on_is_refused(tmp_path, keys, problem):
    (tmp_path / "mine.yaml").write_text(RECIPE + keys)
    with pytest.raises(InputError, match=problem):
        load_recipe(tmp_path / "mine.yaml")
