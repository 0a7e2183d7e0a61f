"""Stock Claude Code: fetched once for the machine, added once for each image, and the baseline for other programs."""

import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from pydantic import JsonValue

from pytest_termbench.agents.programs.base import ProgramAgent
from pytest_termbench.agents.programs.launch import Launch, ProgramSetup
from pytest_termbench.agents.programs.options import PREFIX, ProgramOptions, host_file, require_linux_program, sha256
from pytest_termbench.agents.programs.task_tools import write_usual_config
from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.spec import Layer
from pytest_termbench.workspace.supervisor.accounts import AGENT_HOME

CLAUDE = f"{PREFIX}/claude"

_QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}
_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_SCRIPT = f"""\
chmod 755 {CLAUDE}
{" ".join(f"{name}={value}" for name, value in _QUIET.items())} {CLAUDE} --version || {{
  echo "Claude Code does not run in this image ($(uname -m)). In --bench-agent-options, set architecture," \\
    "or claude_code_binary to a build for the image's C library." >&2
  exit 1
}}
"""


class ClaudeCodeAgent(ProgramAgent):
    family = "anthropic"
    api = "messages"
    can_resume = True

    @property
    def abilities(self) -> tuple[str, ...]:
        return ("mcp", "skills")

    def skills_folder(self, setup: ProgramSetup) -> str | None:
        return f"{self.environment(setup)['CLAUDE_CONFIG_DIR']}/skills"

    def layers(self) -> list[Layer]:
        return [Layer("claude-code", ((CLAUDE, _binary(self.options, self.context.coordinator.say)),), _SCRIPT)]

    def facts(self) -> dict[str, JsonValue]:
        return claude_facts(self.options, self.context.coordinator.say)

    def launch(self, setup: ProgramSetup) -> Launch:
        flags = ["--output-format", "stream-json", "--verbose", "--dangerously-skip-permissions", "--model", self.model]
        flags += [*self.limit_flags, *mcp_flags(setup), *(["--continue"] if setup.resumed else [])]
        return Launch(f"exec {shlex.join([CLAUDE, *flags, '-p'])}", self.environment(setup))

    @property
    def limit_flags(self) -> list[str]:
        """Pass on the user's step limit, as a limit on turns, where there is no relay to enforce it."""
        steps = self.context.settings.conditions.max_steps
        return ["--max-turns", str(steps)] if steps and self.context.variant.direct else []

    def environment(self, setup: ProgramSetup) -> dict[str, str]:
        """Take no settings from the image's home, unless the user has given some of their own for it."""
        homes = {"~": setup.own_home, setup.home: setup.home, AGENT_HOME: AGENT_HOME}
        given = (f"{real}/.claude" for written, real in homes.items() if self.given.has(f"{written}/.claude"))
        return {"HOME": setup.home, **_environment(self.model, next(given, f"{setup.scratch}/claude"))}


def mcp_flags(setup: ProgramSetup) -> list[str]:
    # With `=`, since the option takes every word that follows it.
    return [f"--mcp-config={write_usual_config(setup)}"] if setup.mcp_servers else []


def claude_facts(options: ProgramOptions, say: Callable[[str], None]) -> dict[str, JsonValue]:
    """Return what identifies the build, fetching it if need be."""
    version = None if options.claude_code_binary else options.claude_code_version
    return {"claude_code_version": version, "claude_code_sha256": sha256(_binary(options, say))}


def _environment(model: str, settings_folder: str) -> dict[str, str]:
    """Use one model for every purpose, and send nothing elsewhere."""
    own = {
        "IS_SANDBOX": "1",  # Without it, root may not skip permission prompts.
        "API_TIMEOUT_MS": str(3600 * 1000),  # A request may queue at the relay, which has a limit of its own.
        "CLAUDE_CONFIG_DIR": settings_folder,
    }
    return {**_QUIET, **dict.fromkeys(_MODEL_VARIABLES, model), **own}


def _binary(options: ProgramOptions, say: Callable[[str], None]) -> Path:
    if options.claude_code_binary:
        path = host_file(options.claude_code_binary, "claude_code_binary")
        require_linux_program(path, options.architecture, "claude_code_binary")
        return path
    platform = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}[options.architecture]
    path = cache_folder() / "claude-code" / f"{options.claude_code_version}-{platform}"
    if not path.exists():
        package = f"@anthropic-ai/claude-code-{platform}@{options.claude_code_version}"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    say(f"Fetching {package} into {path.parent}")
                    _fetch(package, path)
        except (OSError, KeyError, ValueError, tarfile.TarError, subprocess.SubprocessError) as error:
            raise _unavailable(package, str(error)) from error
    return path


def _fetch(package: str, target: Path) -> None:
    """Download with npm, which knows the user's registry and checks the file. No script of the package runs."""
    npm = shutil.which("npm")
    if npm is None:
        raise _unavailable(package, "npm is not installed")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        command = [npm, "pack", "--ignore-scripts", "--no-update-notifier", "--loglevel=error", package]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=1800)
        if done.returncode:
            raise _unavailable(package, " ".join(done.stderr.decode(errors="replace").split())[:400])
        (archive,) = Path(folder).glob("*.tgz")
        unpacked = Path(folder, "claude")
        with tarfile.open(archive) as tar, unpacked.open("wb") as file:
            member = tar.extractfile("package/claude")
            if member is None:
                raise _unavailable(package, "the package holds no program")
            shutil.copyfileobj(member, file)
        unpacked.chmod(0o755)
        unpacked.replace(target)


def _unavailable(package: str, reason: str) -> AttemptError:
    remedy = "Mend that, or set claude_code_binary in --bench-agent-options to a Linux build that you have."
    return AttemptError(Stop.AGENT_SETUP_FAILED, f"cannot fetch {package}: {reason}. {remedy}", fatal=True)
