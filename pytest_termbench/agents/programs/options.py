"""What the user gives a program: `--bench-agent-options`, and files of the host.

One schema serves every program, as one command line reaches all of a run's variants.
"""

import hashlib
import platform
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from pytest_termbench.agents.programs.pilot_settings import PilotSettings, Strict
from pytest_termbench.agents.programs.recipe import WorkspacePath
from pytest_termbench.scoring.schema import Regex
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

Architecture = Literal["x86_64", "aarch64"]

PREFIX = "/opt/termbench-agent"
_MACHINES = {0x03: "i386", 0x28: "arm", 0x3E: "x86_64", 0xB7: "aarch64", 0xF3: "riscv64"}
_OTHER_SYSTEMS = {
    b"\xcf\xfa\xed\xfe": "a macOS program",
    b"\xca\xfe\xba\xbe": "a macOS program",
    b"MZ": "a Windows program",
    b"\x1f\x8b": "a compressed archive",
    b"PK": "a zip archive",
}


def _own_architecture() -> Architecture:
    return "aarch64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"


class ProgramOptions(Strict):
    """Each program reads the keys that concern it."""

    architecture: Architecture = Field(default_factory=_own_architecture)
    """The workspace's, where it is not this machine's."""
    files: dict[WorkspacePath, Path] = {}
    """Files and folders of the host, by their path in the workspace."""
    by_products: tuple[str, ...] = ()
    shell_tools: dict[str, str | None] = {}
    submit: Regex | None = None

    claude_code_version: str = Field(default="2.1.358", pattern=r"^\d+\.\d+\.\d+$")
    claude_code_binary: Path | None = None

    gate_command: str | None = Field(default=None, min_length=1)
    pilot: PilotSettings = PilotSettings()

    trace: Literal["claude-code"] | None = None
    """The format of what a `command` agent prints."""
    mcp: bool = False
    """A `command` agent takes the MCP servers in the file $TERMBENCH_MCP_CONFIG."""


def options_of(variant: Variant) -> ProgramOptions:
    try:
        return ProgramOptions.model_validate(variant.agent_options)
    except ValidationError as error:
        found = "; ".join(map(str, problems(error, variant.agent_options)))
        raise InputError(f"--bench-agent-options of variant {variant.name!r}: {found}") from None


def host_file(typed: str | Path, option: str) -> Path:
    """Return the file that an option names, if it can be read."""
    path = Path(typed).expanduser().absolute()
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{option}: cannot read {path}: {error.strerror}") from None
    return path.resolve()


def require_linux_program(path: Path, architecture: Architecture, option: str) -> None:
    """Refuse a file whose first bytes show that it cannot run in a workspace."""
    with path.open("rb") as file:
        header = file.read(20)
    if header.startswith(b"#!"):
        return
    if not header.startswith(b"\x7fELF"):
        kind = next((kind for magic, kind in _OTHER_SYSTEMS.items() if header.startswith(magic)), "not a program")
        raise InputError(f"{option}: {path} is {kind}; workspaces need a Linux build for {architecture}")
    machine = _MACHINES.get(int.from_bytes(header[18:20], "little"), "an unknown processor")
    if machine != architecture:
        raise InputError(
            f"{option}: {path} has the wrong architecture: it is built for {machine}, and workspaces are "
            f"{architecture}. Give a build for {architecture}; or, if the images or the engine are not of this "
            "machine's kind, set `architecture` in --bench-agent-options"
        )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
