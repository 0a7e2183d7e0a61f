import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error, solution
from pytest_termbench.formats.bench_pack.format import BenchPackFormat
from pytest_termbench.formats.bench_pack.manifest import VerifierContainer
from pytest_termbench.formats.bench_pack.result import PackResult, attempt_of
from pytest_termbench.formats.bench_pack.verifier import VerifierPool
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.settings import Conditions, Settings, Variant
from pytest_termbench.values.trial import Trial
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.project import model

RIGHT = solution("echo ok > /tmp/answer")
CATEGORIES = {"S-1": "A", "S-2": "A", "S-3": "A", "S-4": "E"}
DOCKER = {"buildContext": "./verification", "listenPort": 4040, "healthcheckPath": "/health"}
MANIFEST = {
    "schemaVersion": 1,
    "protocolVersion": 1,
    "id": "cli-40",
    "name": "Stand-in",
    "version": "1.0.0",
    "samplingDefaults": {"temperature": 0},
    "verifiers": [{"transport": "http", "docker": DOCKER}],
}


def write_pack(folder, **changes):
    grader = folder / "verification"
    grader.mkdir(parents=True)
    (folder / "benchlocal.pack.json").write_text(json.dumps(MANIFEST | changes))
    entries = [
        {"id": name, "kind": "oneshot", "categoryId": category, "promptText": name}
        for name, category in CATEGORIES.items()
    ]
    (grader / "scenario-data.json").write_text(json.dumps(entries))
    shutil.copy(Path(__file__).with_name("stand_in_verifier.py"), grader / "server.py")
    (grader / "Dockerfile").write_text(
        'FROM termbench/debian:1\nCOPY server.py /\nUSER 10001\nENTRYPOINT ["python3", "/server.py"]\n'
    )
    return folder


@pytest.fixture
def project(project, docker):
    write_pack(project.path / "pack")
    return project


def outcomes(project):
    return [(record["status"], record["score"], record["stop_reason"]) for record in project.records()]


@pytest.mark.heavy
def test_scores_and_totals_are_the_packs_own_and_the_verifier_never_holds_the_key(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    spy = solution("cat /proc/$VERIFIER/environ; ls /sys/class/net")

    with ScriptedServer([RIGHT, error(503), RIGHT, spy, spy]) as server:
        result = project.run(
            "pack", *model(server), "--bench-max-tokens=77", "--bench-max-requests=1", workspace="docker"
        )

    result.assert_outcomes(passed=2, failed=2)
    assert [record["score"] for record in project.records()] == [100, 100, 50, 50]
    (total,) = project.summary()["results"]
    assert (total["pack"], total["score"]) == ("benchlocal-cli-40", 61)  # (83 * 10 + 50 * 20) / 30
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer sk-dummy-0123456789"}
    last = project.records()[-1]
    assert (last["sampling"], last["usage"]["input_tokens"]) == ({"temperature": 0, "max_tokens": 77}, 100)
    seen = (project.path / "reports/latest" / last["trace"]).read_text()
    assert "PATH=" in seen
    assert "OPENAI" not in seen
    assert "eth0" not in seen


@pytest.mark.heavy
def test_breaking_the_verifier_is_a_failure_and_a_providers_fault_is_an_error(project):
    script = [solution("kill -9 $VERIFIER"), solution("rm /tmp/answer"), error(400, "bad template"), RIGHT]
    script = dict(zip(CATEGORIES, script, strict=True))

    with ScriptedServer(lambda request: script[request.prompt]) as server:
        project.run("pack", *model(server), workspace="docker")

    assert outcomes(project) == [
        ("fail", 0, "workspace_destroyed"),
        ("fail", 0, "no_reward"),
        ("error", None, "bad_request"),
        ("pass", 100, "finished"),
    ]


@pytest.mark.heavy
def test_the_canonical_route_and_doing_nothing_run_with_no_model(project):
    project.run("pack", "--agent=reference", "--agent=noop", "-n", "2", workspace="docker")

    assert {total["variant"]: total["score"] for total in project.summary()["results"]} == {
        "reference": 100,
        "noop": 50,
    }


def test_attempts_in_flight_never_share_a_verifier_and_a_free_one_is_used_again(tmp_path):
    pool = VerifierPool(tmp_path, VerifierContainer(listenPort=4040))
    with pool.borrow() as first, pool.borrow() as second:
        assert first is not second
    with pool.borrow() as later:
        assert later in (first, second)


def test_a_verifier_that_listens_before_it_answers_gets_the_scaled_time(tmp_path, local, monkeypatch):
    monkeypatch.setattr("pytest_termbench.formats.bench_pack.verifier._START_SECONDS", 0.1)
    server = "s = h.HTTPServer(('127.0.0.1', 4040), h.SimpleHTTPRequestHandler); time.sleep(0.4); s.serve_forever()"
    pool = VerifierPool(tmp_path, VerifierContainer(listenPort=4040, healthcheckPath="/"))

    with closing(local.start(WorkspaceSpec())) as workspace, pool.borrow() as verifier:
        workspace.shell(f'python -c "import time, http.server as h; {server}" &', timeout=60)
        stand_in_backend = SimpleNamespace(start=lambda spec: workspace)

        assert verifier.ready(stand_in_backend, Conditions(timeout_multiplier=600)) is workspace


@pytest.mark.heavy
def test_a_server_that_only_streams_serves_the_verifier_with_the_users_prompt(project):
    (project.path / "prompt.md").write_text("Be brief.")

    with ScriptedServer(lambda request: RIGHT if request.body["stream"] else error(400), greet=False) as server:
        result = project.run("pack", *model(server), "--bench-system-prompt=prompt.md", "-k", "S-1", workspace="docker")

    result.assert_outcomes(passed=1)
    assert server.requests[-1].messages[0] == {"role": "system", "content": "Be brief."}


def test_an_agent_program_is_refused_by_name(tmp_path):
    task, *_ = BenchPackFormat().load(write_pack(tmp_path / "pack"))
    trial = Trial(task.scenario, Variant(name="ours", agent="command"), 1, Settings())

    with pytest.raises(AttemptError, match="only the agents model, reference, noop, not command"):
        task.stage(trial, agent=None, backend=None).__enter__()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocolVersion": 2}, "protocolVersion: is 2"),
        ({"id": "toolcall-15"}, "routes of toolcall-15 1.0.0 are not known"),
        ({"version": "2.0.0"}, "routes of cli-40 2.0.0 are not known"),
        ({"requirements": {"hostFeatures": ["gpu"]}}, "'gpu' is not offered"),
        ({"requirements": {"benchlocal": {"minVersion": "0.10.0"}}}, "needs BenchLocal 0.10.0"),
        ({"requirements": {"benchlocal": {"maxVersionExclusive": "0.2"}}}, "before 0.2"),
        ({"verifiers": [{"transport": "http", "cloud": {}}]}, "cloud and custom_url are not offered"),
        ({"verifiers": [{"transport": "http", "docker": DOCKER | {"buildContext": ".."}}]}, "leaves the pack"),
        ({"name": None}, "benchlocal.pack.json: name"),
    ],
)
def test_what_we_do_not_offer_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        BenchPackFormat().load(write_pack(tmp_path / "pack", **changes))


def test_tool_calls_become_our_trace_and_running_out_of_replies_has_its_own_reason():
    result = PackResult.model_validate(
        {
            "status": "fail",
            "score": 0,
            "output": {
                "assistantMessages": ["look", "again"],
                "toolCalls": [
                    {"id": "a", "rawArguments": '{"command": "ls"}', "turn": 1},
                    {"id": "b", "rawArguments": "{", "turn": 2},
                ],
                "toolResults": [{"result": {"stdout": "x\n", "exit_code": 0}}, {"result": {"exit_code": None}}],
            },
            "verifier": {"details": {"verdict": "invalid", "correctness": 0, "efficiency": 0, "discipline": 0}},
        }
    )

    attempt = attempt_of(result, "prompt")

    assert [(call.command, call.stdout) for call in attempt.calls] == [("ls", "x\n"), (None, "")]
    assert (attempt.verdict, attempt.stop_reason) == (None, "step_limit")
