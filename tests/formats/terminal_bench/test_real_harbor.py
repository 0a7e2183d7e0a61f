"""Harbor itself as the judge. It needs Docker's Compose plugin."""

import json
import os
import subprocess
import sys

import pytest

from pytest_termbench.harbor.jobs import export_job, import_job
from pytest_termbench.reporting.run import load_run
from pytest_termbench.support.places import shipped
from tests.support.programs import harbor_program
from tests.support.runs import ERROR, on_disk
from tests.support.tasks import IMAGE, IS_DONE, rewarding, verifier, write_steps, write_task

pytestmark = pytest.mark.opt_in

PACK = shipped("scenarios") / "tb-sampler"
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DOCKER_BUILDKIT": "0"}

LOAD_JOB = """
import json, pathlib, sys
from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.utils.trajectory_validator import validate_trajectory

job = pathlib.Path(sys.argv[1])
JobConfig.model_validate_json((job / "config.json").read_text())
stats = JobResult.model_validate_json((job / "result.json").read_text()).stats
trials = [TrialResult.model_validate_json(path.read_text()) for path in job.glob("*/result.json")]
for trial in trials:
    TrialConfig.model_validate_json((job / trial.trial_name / "config.json").read_text())
    assert validate_trajectory(job / trial.trial_name / "agent/trajectory.json")
counts = [
    {key: [each.n_trials, each.n_errors] for key, each in source.evals.items()}
    for source in (stats, JobStats.from_trial_results(trials))
]
assert counts[0] == counts[1], counts
print(json.dumps(counts[0]))
"""


@pytest.fixture(scope="module")
def harbor():
    """Runs Harbor's Python."""
    python = harbor_program("python")

    def run(*arguments):
        done = subprocess.run([python, *arguments], env=os.environ | QUIET, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def ours(harbor, docker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    options = ["--bench-agent=reference", "--bench-agent=noop", "--bench-workspace=docker", "--bench-dir=run"]
    subprocess.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", PACK, *options], cwd=folder)
    return load_run(folder / "run")


@pytest.mark.parametrize(("their_agent", "our_agent"), [("oracle", "reference"), ("nop", "noop")])
def test_harbor_gives_the_same_rewards_and_its_job_imports(harbor, ours, tmp_path, their_agent, our_agent):
    options = ["-p", PACK, "-a", their_agent, "-o", tmp_path, "--job-name", "job", "-y", "-q"]
    harbor("-c", "from harbor.cli.main import app; app()", "run", *options)
    theirs = load_run(import_job(tmp_path / "job", tmp_path / "run"))

    def results(records):
        return {(record.pack, record.scenario): (record.raw_reward, record.score, record.digest) for record in records}

    assert len(theirs.records) == len(list(PACK.glob("*/task.toml")))
    assert results(theirs.records.values()) == results(r for r in ours.records.values() if r.agent == our_agent)


def test_harbor_validates_our_traces_and_loads_our_export(harbor, ours, tmp_path):
    harbor("-m", "harbor.utils.trajectory_validator", ours.folder / next(iter(ours.records.values())).trace)
    counts = json.loads(harbor("-c", LOAD_JOB, export_job(ours, tmp_path / "job")))
    assert counts == {f"{agent}__tb-sampler": [len(ours.records) // 2, 0] for agent in ("reference", "noop")}


def test_harbor_leaves_our_errors_out_of_its_mean(harbor, tmp_path):
    run = on_disk(tmp_path / "run", {"v": {"A-1": [100, 0, ERROR]}})
    assert json.loads(harbor("-c", LOAD_JOB, export_job(run, tmp_path / "job"))) == {"model__pack": [2, 1]}


def write_features(parent):
    """A task for each feature that Harbor can run with no registry. Its own network guard needs one."""
    half = {"steps/one/tests/test.sh": rewarding(0.5)}
    parts = {"steps/one/tests/test.sh": 'echo \'{"reward": 1, "style": 1}\' > /logs/verifier/reward.json'}
    prepared = {"steps/two/workdir/setup.sh": "echo 2 > two", "tests/check.sh": "grep 2 two"}
    write_steps(parent, files=half, name="mean")
    write_steps(parent, "multi_step_reward_strategy = 'final'", half, name="final")
    write_steps(parent, files=half, one="min_reward = 0.6", name="min-reward")
    write_steps(parent, files=parts, name="parts")
    write_steps(parent, files=prepared | {"steps/two/tests/test.sh": verifier("sh /tests/check.sh")}, name="setup")
    write_steps(parent, one="verifier.environment_mode = 'separate'\nartifacts = ['/app/one']", name="separate-step")

    reads_logs = verifier(f"cd /logs/verifier; grep -q mine test-stdout.txt && cat hook && {IS_DONE}", "echo mine")
    hook = "[[verifier.collect]]\ncommand = 'touch /logs/verifier/hook'"
    write_task(parent, hook, {"tests/test.sh": reads_logs}, name="verifier-logs")
    slow = f"""FROM {IMAGE}\nWORKDIR /app\nHEALTHCHECK --interval=1s --retries=30 CMD test -e /ready
ENTRYPOINT ["sh", "-c", "(sleep 4; echo 42 > /ready) & exec \\"$@\\"", "-"]"""
    write_task(parent, files={"environment/Dockerfile": slow, "solution/solve.sh": "cp /ready answer"}, name="health")
    sidecar = f"""services:
  main: {{working_dir: /app, depends_on: {{web: {{condition: service_healthy}}}}}}
  web:
    image: {IMAGE}
    command: sh -c 'cd /tmp; echo 42 > answer; python3 -m http.server 8000'
    healthcheck: {{test: curl -s localhost:8000, interval: 1s, retries: 30}}
networks: {{default: {{internal: true}}}}
"""
    fetches = "curl -so answer web:8000/answer"
    write_task(parent, files={"environment/docker-compose.yaml": sidecar, "solution/solve.sh": fetches}, name="sidecar")
    server = "mcp_servers = [{name = 'tools', transport = 'stdio', command = 'true'}]\nskills_dir = '/app'"
    write_task(parent, environment=server, name="offers-tools")

    # Harbor needs its guard for `no-network`, and does not make the working directory.
    for toml in parent.glob("dataset/*/task.toml"):
        toml.write_text(toml.read_text().replace('network_mode = "no-network"', ""))
        (environment := toml.with_name("environment")).mkdir(exist_ok=True)
        if not (environment / "docker-compose.yaml").exists():
            (environment / "docker-compose.yaml").write_text(
                "services: {main: {network_mode: none, working_dir: /app, stop_grace_period: 0s}}"
            )
    return parent / "dataset"


@pytest.mark.parametrize(("their_agent", "our_agent"), [("oracle", "reference"), ("nop", "noop")])
def test_harbor_gives_the_same_rewards_for_each_feature(harbor, compose, our_image, tmp_path, their_agent, our_agent):
    tasks = write_features(tmp_path)
    options = ["-p", tasks, "-a", their_agent, "-o", tmp_path, "--job-name", "job", "-y", "-q"]
    harbor("-c", "from harbor.cli.main import app; app()", "run", *options)
    options = [f"--bench-agent={our_agent}", "--bench-workspace=docker", "--bench-dir=ours"]
    subprocess.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", tasks, *options], cwd=tmp_path)

    def results(folder):
        records = load_run(folder).records.values()
        return {each.scenario: (each.raw_reward, each.details.get("rewards"), each.digest) for each in records}

    theirs = results(import_job(tmp_path / "job", tmp_path / "theirs"))
    assert None not in [reward for reward, *_ in theirs.values()]
    assert theirs == results(tmp_path / "ours")
