"""Building with the engine's BuildKit. Its protocol has no client in Python, so Docker's own command is run."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from pytest_termbench.support.text import as_bytes
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.builder import LOG_CHARACTERS, TRIAL_SECONDS, Failure, plain
from pytest_termbench.workspace.docker.engine import NETWORK_VARIABLE, Engine
from pytest_termbench.workspace.spec import Dockerfile

_NETWORKS = {None: "default", "bridge": "default", "default": "default", "host": "host", "none": "none"}
_TRIAL = "FROM scratch AS trial\nCOPY Dockerfile /\n"
# Kills the command's process group when our end of its input closes, as it does however we die.
_WHILE_WE_LIVE = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class BuildKit:
    def __init__(self, engine: Engine, program: str) -> None:
        self._engine, self.program = engine, program

    def build(self, context: BuildContext, spec: Dockerfile, tag: str) -> Failure | None:
        options = [
            f"--tag={tag}",
            f"--network={_NETWORKS[self._engine.build_network]}",
            *(f"--build-arg={name}={value}" for name, value in spec.args),
            *([f"--target={spec.target}"] if spec.target else []),
            *([f"--platform={spec.platform}"] if spec.platform else []),
        ]
        with tempfile.TemporaryDirectory(prefix="termbench-build-") as folder:
            (file := Path(folder, "Dockerfile")).write_bytes(as_bytes(context.dockerfile))
            # With an empty one, the context's own would be read.
            Path(f"{file}.dockerignore").write_bytes(as_bytes(f"#\n{context.ignore}"))
            return self._run([*options, f"--file={file}", str(context.folder)], spec.timeout)

    def try_out(self, dockerfile: str) -> Failure | None:
        with tempfile.TemporaryDirectory(prefix="termbench-build-") as folder:
            Path(folder, "Dockerfile").write_bytes(as_bytes(dockerfile))
            return self._run(["--target=trial", "--output=type=tar,dest=-", folder], TRIAL_SECONDS)

    def _run(self, arguments: list[str], seconds: float) -> Failure | None:
        log = b""
        expired = threading.Event()
        with subprocess.Popen(
            ["/bin/sh", "-c", _WHILE_WE_LIVE, "sh", self.program, "build", "--progress=plain", *arguments],
            env=self._environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        ) as process:
            assert process.stderr

            def give_up() -> None:
                expired.set()
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)  # The engine drops a build whose client has gone.

            timer = threading.Timer(seconds, give_up)
            timer.daemon = True
            timer.start()
            try:
                while piece := process.stderr.read(LOG_CHARACTERS):
                    log = (log + piece)[-LOG_CHARACTERS:]
                status = process.wait()
            finally:
                timer.cancel()
        if status == 0:
            return None
        text = plain(log.decode(errors="replace")).strip()
        if expired.is_set():
            return Failure.after(seconds, text)
        return _failure(text or f"{self.program} ended with status {status}")

    def _environment(self) -> dict[str, str]:
        """Keep the host's variables, which credential helpers need and no Dockerfile sees, but for Docker's own."""
        ours = self._engine.cli_environment
        return {
            **{
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("DOCKER_", "BUILDX_", "BUILDKIT_"))
            },
            **ours,
            "DOCKER_BUILDKIT": "1",
            # A context's own builder is its engine. Another, if selected, would neither see our images nor keep this.
            "BUILDX_BUILDER": ours.get("DOCKER_CONTEXT", "default"),
            "BUILDX_NO_DEFAULT_ATTESTATIONS": "1",
            # Or it would run git on this machine, with the settings of a repository in the task's folder.
            "BUILDX_GIT_INFO": "0",
        }


def _failure(log: str) -> Failure:
    """Read the cause from a log. Steps run side by side, so each line opens with its step's number."""
    lines = log.splitlines()
    cause = ([line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")] or lines)[-1]
    if not (failed := re.search(r"^(#\d+) ERROR: (.*)", log, re.MULTILINE)):
        return Failure(cause, log)
    step, error = failed.groups()
    if base := re.search(rf"^{step} \[.*\] load metadata for (\S+)", log, re.MULTILINE):
        return Failure(f"cannot pull {base[1]}: {error}", log)
    printed = re.findall(rf"^{step} [\d.]+ +(\S.*)", log, re.MULTILINE)
    return Failure(cause, log, last_output=printed[-1] if printed else "")


def find_buildkit(engine: Engine) -> BuildKit | str:
    """Return a command that has just built something on this engine with BuildKit, or say why there is none."""
    if engine.is_podman:
        return "Podman has no BuildKit"
    if os.environ.get("DOCKER_BUILDKIT", "").lower() in ("0", "f", "false"):
        return "DOCKER_BUILDKIT turns it off"
    if engine.build_network not in _NETWORKS:
        return f"it cannot join the network {engine.build_network}, which {NETWORK_VARIABLE} names"
    problem = "there is no `docker` command"
    for program in filter(None, map(shutil.which, ("docker", "docker-buildx"))):
        if not (failure := (buildkit := BuildKit(engine, program)).try_out(_TRIAL)):
            return buildkit
        problem = f"`{Path(program).name} build` says: {failure.cause.rstrip('.')}"
    return f"{problem}. Install Docker's client with its buildx plugin (docker-buildx, or docker-buildx-plugin)"
