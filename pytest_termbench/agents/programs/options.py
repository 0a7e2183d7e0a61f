"""`--bench-agent-options`. One schema serves every program, as one command line reaches all of a run's variants."""

import platform
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from pytest_termbench.agents.programs.pilot_settings import PilotSettings, Strict
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Variant

Architecture = Literal["x86_64", "aarch64"]


def _own_architecture() -> Architecture:
    return "aarch64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"


class ProgramOptions(Strict):
    """Each program reads the keys that concern it."""

    architecture: Architecture = Field(default_factory=_own_architecture)
    """The workspace's, where it is not this machine's."""
    files: dict[Annotated[str, StringConstraints(pattern=r"^/")], Path] = {}
    """Host files for the cached layer, by their path in the workspace."""
    by_products: tuple[str, ...] = ()

    claude_code_version: str = Field(default="2.1.358", pattern=r"^\d+\.\d+\.\d+$")
    claude_code_binary: Path | None = None

    gate_command: str | None = Field(default=None, min_length=1)
    pilot: PilotSettings = PilotSettings()

    trace: Literal["claude-code"] | None = None
    """The format of what a `command` agent prints."""


def options_of(variant: Variant) -> ProgramOptions:
    try:
        return ProgramOptions.model_validate(variant.agent_options)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise InputError(f"--bench-agent-options of variant {variant.name!r}: {problems}") from None
