"""Running Compose, with no variable of the host's that it was not given, and within a time limit."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from testcontainers.compose import DockerCompose

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.address import config_folder

_PLUGIN_FOLDERS = [f"{top}/{lib}/docker/cli-plugins" for top in ("/usr/local", "/usr") for lib in ("lib", "libexec")]
_VERSION_SECONDS = 60


class ComposeError(Exception):
    """Compose failed, in these words."""


def find_compose() -> str:
    """Return the path of Compose 2 or later: where `docker` looks for its plugin, or else on PATH."""
    extra: list[str] = []
    with suppress(OSError, ValueError, TypeError, KeyError):
        extra = list(map(str, json.loads((config_folder() / "config.json").read_bytes())["cliPluginsExtraDirs"]))
    folders = [*extra, str(config_folder() / "cli-plugins"), *_PLUGIN_FOLDERS, *os.get_exec_path()]
    for folder in filter(os.path.isabs, folders):
        if (path := shutil.which("docker-compose", path=folder)) and _is_plugin(path):
            return path
    message = (
        "this task needs Docker Compose 2 or later, which was not found. "
        "Install it (Docker's package is docker-compose-plugin, and Ubuntu's docker-compose-v2)"
    )
    raise AttemptError(Stop.UNSUPPORTED, message)


def _is_plugin(path: str) -> bool:
    """Ask as `docker` does. Compose 1 has no answer."""
    try:
        asked = subprocess.run(
            [path, "docker-cli-plugin-metadata"], env={}, capture_output=True, timeout=_VERSION_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.returncode == 0


class ComposeProgram(DockerCompose):
    """testcontainers' class would pass on our whole environment, wait without end, and log what Compose prints.

    The plugin is run by itself, as `docker` would need PATH and HOME to find it, and a file could read those.
    """

    def __init__(
        self,
        path: str,
        project: str,
        folder: Path,
        files: Sequence[str],
        *,
        options: Sequence[str] = (),
        environment: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
        inherited: Sequence[int] = (),
    ) -> None:
        super().__init__(folder, list(files), wait=False)
        self._command = [path, "--ansi", "never", "-p", project, "--project-directory", str(folder), *options]
        self._environment, self._timeout, self._stdin, self._inherited = environment, timeout, stdin, inherited
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False

    @cached_property
    def compose_command_property(self) -> list[str]:
        return [*self._command, *(word for file in self.compose_file_name or () for word in ("-f", file))]

    def run(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        return self._run_command([*self.compose_command_property, *arguments])

    def cancel(self) -> None:
        """End the command that is running, and refuse any other."""
        with self._lock:
            self._cancelled = True
        if self._process:
            self._process.kill()
            self._process.wait()

    def _run_command(self, cmd: str | list[str], context: str | None = None) -> subprocess.CompletedProcess[bytes]:
        with self._lock:
            if self._cancelled:
                raise ComposeError("it was cancelled")
            try:
                self._process = process = subprocess.Popen(
                    cmd,
                    cwd=context or self.context,
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=self._inherited,
                    start_new_session=True,  # Ctrl-C is for us to act on.
                )
            except OSError as error:
                raise ComposeError(str(error)) from error
        with process:
            try:
                stdout, stderr = process.communicate(self._stdin, self._timeout)
            except subprocess.TimeoutExpired:
                raise ComposeError(f"it took more than {self._timeout:g} s") from None
            finally:
                process.kill()
        if process.returncode:
            lines = [line for line in stderr.decode(errors="replace").splitlines() if "level=warning" not in line]
            raise ComposeError("\n".join(lines[-5:]).strip()[-1000:] or f"it ended with status {process.returncode}")
        return subprocess.CompletedProcess(cmd, 0, stdout, stderr)
