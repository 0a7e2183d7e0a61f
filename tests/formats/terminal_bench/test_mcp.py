"""A task with MCP servers and a skill, from task.toml to the stored trace. The servers are stand-ins."""

import json

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, call, text
from tests.support.mcp import HEADER, SKILL, STAND_IN
from tests.support.project import Project, model
from tests.support.stand_in_mcp_server import SECRET
from tests.support.tasks import IMAGE, verifier, write_task

OFFERED = """\
skills_dir = "/skills"
[[environment.mcp_servers]]
name = "notes"
transport = "http"
url = "http://notes:8000/mcp"
headers = {Authorization = "${NOTES_HEADER}"}
"""
NOTES = {
    "image": IMAGE,
    "command": ["python3", "-c", STAND_IN.read_text().replace("127.0.0.1", "0.0.0.0"), "http", "8000"],
    "environment": {"WANTED_HEADER": HEADER},
}
FILES = {
    "environment/Dockerfile": f"FROM {IMAGE}\nRUN rm /bin/python* /bin/curl\nCOPY skills /skills\nWORKDIR /app\n",
    "environment/skills/greet/SKILL.md": SKILL,
    "environment/docker-compose.yaml": json.dumps({"services": {"notes": NOTES}}),
    "tests/test.sh": verifier(f"grep -x {SECRET} /app/answer"),
}


def uses_the_server(request):
    results = [json.loads(each["content"])["stdout"] for each in request.messages if each["role"] == "tool"]
    match results:
        case []:
            return call("mcp__notes__give", {"kind": "header"})
        case [_]:
            return call("mcp__notes__get_secret", {})
        case [_, secret]:
            return bash(f"echo {secret} > answer")
    return text("Done.")


@pytest.mark.heavy
def test_a_model_uses_a_sidecar_from_an_image_with_no_python_and_a_command_is_refused(compose, pytester, monkeypatch):
    project = Project(pytester, monkeypatch)
    monkeypatch.setenv("NOTES_HEADER", HEADER)
    task = write_task(project.path, files=FILES, environment=OFFERED)
    with ScriptedServer(uses_the_server) as server:
        agents = "--agent=model,command", "--bench-agent-command=true", "--bench-allow-env=NOTES_HEADER"
        project.run(task, *agents, *model(server), workspace="docker").assert_outcomes(passed=1, errors=1)

    used, refused = sorted(project.records(), key=lambda record: record["stop_reason"])
    assert (used["score"], used["calls"], refused["stop_reason"]) == (100, 3, "unsupported")
    assert "/skills/greet/SKILL.md" in server.requests[0].messages[0]["content"]
    run = project.path / "reports/latest"
    steps = json.loads((run / used["trace"]).read_text())["steps"]
    calls = [(each["function_name"], each["arguments"]) for step in steps for each in step.get("tool_calls", ())]
    assert calls[:2] == [("mcp__notes__give", {"kind": "header"}), ("mcp__notes__get_secret", {})]
    stored = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert (b"you sent [redacted]" in stored, HEADER[7:].encode() in stored) == (True, False)
