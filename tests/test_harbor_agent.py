"""`harbor run -a pytest_termbench.harbor:PilotAgent`, with real Harbor and a scripted Messages API.

It runs real Pilot and Claude Code where TERMBENCH_PILOT_BINARY is set, and their stand-ins otherwise.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

import pytest_termbench
from pytest_termbench.agents.scripted_server import ScriptedServer
from tests.support.messages_api import messages_api, refuse
from tests.support.program_tasks import GATE, plan, write_task
from tests.support.programs import KEY, MODEL, STAND_IN_CLAUDE, STAND_IN_PILOT, harbor_program

pytestmark = pytest.mark.opt_in

# The scripted server listens on the host's loopback.
OVERLAY = "services:\n  main:\n    network_mode: host\n    stop_grace_period: 0s\n"


@pytest.fixture
def harbor(request, tmp_path):
    program = harbor_program("harbor")
    request.getfixturevalue("our_image")  # After the skip, as it needs an engine.
    (tmp_path / "overlay.yaml").write_text(OVERLAY)
    real = os.environ.get("TERMBENCH_PILOT_BINARY")
    options = {"gate_command": GATE, **({} if real else {"claude_code_binary": str(STAND_IN_CLAUDE)})}

    def run(task, server, binary=real or STAND_IN_PILOT):
        command = [program, "run", "-y", "-p", task, "-o", tmp_path / "jobs", "--job-name", "job"]
        command += ["-a", "pytest_termbench.harbor:PilotAgent", "-m", f"anthropic/{MODEL}"]
        command += ["--ak", f"pilot_binary={os.path.abspath(binary)}", "--ak", f"agent_options={json.dumps(options)}"]
        command += ["--ae", "CLAUDE_CODE_MAX_RETRIES=0", "--extra-docker-compose", tmp_path / "overlay.yaml"]
        env = {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": server.base_url,
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PYTHONPATH": str(Path(pytest_termbench.__file__).parent.parent),
        }
        return subprocess.run(command, env=os.environ | env, cwd=tmp_path, capture_output=True, text=True, timeout=900)

    return run


def trial_of(tmp_path, done):
    results = list(tmp_path.glob("jobs/job/*/result.json"))
    assert len(results) == 1, done.stdout + done.stderr
    return json.loads(results[0].read_text()), results[0].parent


def test_a_gate_retry_rescues_a_trial(harbor, tmp_path):
    with messages_api(lambda prompt: [*plan(prompt), "echo retries=$CLAUDE_CODE_MAX_RETRIES"]) as server:
        result, folder = trial_of(tmp_path, harbor(write_task(tmp_path, "hard"), server))
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1.0})
    assert result["agent_result"]["metadata"]["gate_retries"] == 1
    assert result["agent_result"]["cost_usd"] > 0
    python = harbor_program("python")
    subprocess.run([python, "-m", "harbor.utils.trajectory_validator", folder / "agent/trajectory.json"], check=True)
    assert "retries=0" in (folder / "agent/pilot.log").read_text()
    assert not [path for path in folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_harbors_time_limit_stops_pilot_and_keeps_the_trace(harbor, tmp_path):
    with messages_api(lambda _: ["echo ok > easy.txt", "sleep 100"]) as server:
        result, folder = trial_of(tmp_path, harbor(write_task(tmp_path, "easy", seconds=30), server))
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["agent_result"]["metadata"]["stop_reason"] == "agent_timeout"
    assert "sleep 100" in (folder / "agent/trajectory.json").read_text()


def test_a_provider_failure_is_one_that_harbor_does_not_count(harbor, tmp_path):
    with ScriptedServer(lambda _: refuse(500)) as server:
        result, _ = trial_of(tmp_path, harbor(write_task(tmp_path, "easy"), server))
    assert result["exception_info"]["exception_type"] == "ApiInternalServerError"


def test_a_missing_binary_is_refused_before_any_trial(harbor, tmp_path):
    with ScriptedServer([]) as server:
        done = harbor(write_task(tmp_path, "easy"), server, binary="/no/pilot")
    assert done.returncode != 0
    assert "cannot read /no/pilot" in " ".join((done.stdout + done.stderr).split())
    assert not list(tmp_path.glob("jobs/job/*/result.json"))
