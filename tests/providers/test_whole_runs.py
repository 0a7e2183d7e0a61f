"""What only a whole run shows."""

import sys
from pathlib import Path

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error, raw, text
from tests.support.project import model, right


@pytest.fixture
def project(project, local):
    project.pack("a", "b", "c")
    return project


@pytest.mark.heavy
def test_what_auto_found_reaches_every_worker_and_is_stored(project):
    def script(request):
        if not (request.path.endswith("/responses") and request.body["stream"]):
            return error(400, "not like that")
        return right(request) if "instructions" in request.body else "OK"

    with ScriptedServer(script, greet=False) as server:
        result = project.run(*model(server), "-n", "2")

    result.assert_outcomes(passed=3)
    result.stderr.fnmatch_lines(["*using the responses API, streamed*"])
    assert sum("instructions" in request.body or len(request.messages) > 1 for request in server.requests) == 3
    assert '"api": "responses"' in (project.path / "reports/latest/run.json").read_text()


@pytest.mark.heavy
def test_a_resumed_run_keeps_the_api_that_auto_found(project):
    def first(request):
        return "OK" if request.path.endswith("/responses") and "instructions" not in request.body else error(400)

    with ScriptedServer(first, greet=False) as server:
        project.run(*model(server), "--bench-dir=run")
    with ScriptedServer(right) as server:
        project.run("--bench-resume=run", f"--bench-base-url={server.base_url}", "-n", "2").assert_outcomes(passed=3)

    assert {request.path for request in server.requests} == {"/v1/responses"}


@pytest.mark.heavy
def test_a_cap_counts_what_a_router_leaves_to_the_users_own_key(project):
    def script(request):
        asked = len(request.messages) > 1
        costs = {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 5 if asked else 0.001}}
        body = (right(request) if asked else text("OK")).body
        return raw({**body, "usage": body["usage"] | costs})

    with ScriptedServer(script, greet=False) as server:
        project.run(*model(server), "--bench-max-cost=1")

    assert [record["usage"]["cost_usd"] for record in project.records()] == [5]


@pytest.mark.heavy
def test_doctor_tries_the_tools_and_the_runs_settings(pytester, monkeypatch, local):
    monkeypatch.setenv("GATEWAY_KEY", "dummy-gateway-0123")
    with ScriptedServer(lambda request: error(400) if "tools" in request.body else "OK", greet=False) as server:
        doctor = [Path(sys.executable).with_name("termbench"), "doctor", "--model=m", f"--base-url={server.base_url}"]
        refused = pytester.run(*doctor)
        flags = ["--api=text", "--stream", "--header=api-key=GATEWAY_KEY", '--extra-body={"top_k": 3}']
        accepted = pytester.run(*doctor, *flags)

    assert (refused.ret, accepted.ret) == (1, 0)
    assert "--bench-api=text" in "".join(map(str.strip, refused.outlines))
    assert (server.requests[-1].headers["api-key"], server.requests[-1].body["top_k"]) == ("dummy-gateway-0123", 3)
