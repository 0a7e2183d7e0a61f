"""A one-line Terminal-Bench task, ten trials, one at a time, on Docker. Each time is a whole command's, over ten."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, Setting, pytest_command, timed
from benchmarks.memory import Cost, sampled
from pytest_termbench.workspace.debian import STABLE_TAG

_TRIALS = 10
_QUOTED_HARBOR_SECONDS = 4.4
_TASK = {
    "task.toml": f'version = "1.0"\n[agent]\ntimeout_sec = 60\n[environment]\ndocker_image = "{STABLE_TAG}"\n',
    "instruction.md": "Write hello to /tmp/hello.\n",
    "environment/Dockerfile": f"FROM {STABLE_TAG}\n",
    "tests/test.sh": "#!/bin/bash\ngrep -c hello /tmp/hello > /logs/verifier/reward.txt\n",
}
_BARE = f"""
from testcontainers.core.container import DockerContainer
for _ in range({_TRIALS}):
    with DockerContainer("{STABLE_TAG}").with_command("sleep 60") as container:
        assert container.exec("true").exit_code == 0
"""
_NO_GRACE = "services:\n  main:\n    stop_grace_period: 0s\n    network_mode: none\n"
_QUIET_HARBOR = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DOCKER_BUILDKIT": "0"}


def measure(setting: Setting) -> Iterator[Row]:
    folder = setting.folder
    write_task(folder)
    commands = (
        pytest_command("hello", "--verify-canonical", "--bench-workspace=docker", f"--bench-attempts={_TRIALS}"),
        [sys.executable, "-c", _BARE],
    )
    _, *rounds = ([timed(command, folder) / _TRIALS for command in commands] for _ in range(4))
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    harbor = run_harbor(setting.harbor, folder, _TRIALS).seconds / _TRIALS if setting.harbor else _QUOTED_HARBOR_SECONDS

    work, measured = "A one-line Terminal-Bench trial", f"{ours:.2f} s"
    against = f"tuned Harbor {harbor:.1f} s ({'measured' if setting.harbor else 'quoted'})"
    yield Row(work, measured, against, ours / harbor, "≤ 0.2", ours <= harbor / 5)
    yield Row(work, measured, f"bare testcontainers {bare:.2f} s", ours / bare, "≤ 1.6", ours <= 1.6 * bare)


def write_task(folder: Path, seconds: int = 0) -> None:
    """Write the task `hello`, whose solution first waits for that long."""
    wait = f"sleep {seconds}\n" if seconds else ""
    for name, text in (_TASK | {"solution/solve.sh": f"#!/bin/bash\n{wait}echo hello > /tmp/hello\n"}).items():
        (folder / "hello" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "hello" / name).write_text(text)


def run_harbor(venv: Path, folder: Path, trials: int, *, at_once: int = 1) -> Cost:
    """Run `hello` with its solution in Harbor, tuned."""
    (folder / "tuned.yaml").write_text(_NO_GRACE)
    work = f"-p hello -a oracle -k {trials} -n {at_once} -y"
    options = f"{work} --jobs-dir jobs --job-name job --extra-docker-compose tuned.yaml"
    cost = sampled([str(venv / "bin/harbor"), "run", *options.split()], folder, env=_QUIET_HARBOR)
    rewards = [json.loads(path.read_text())["verifier_result"] for path in folder.glob("jobs/job/*/result.json")]
    if rewards != [{"rewards": {"reward": 1.0}}] * trials:
        raise SystemExit(f"Harbor did not solve every trial: {rewards}")
    return cost
