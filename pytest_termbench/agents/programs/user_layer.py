"""The user's own additions to an agent program's image: a preparation script, and files."""

from pathlib import Path

from pydantic import JsonValue

from pytest_termbench.agents.programs.claude_install import PREFIX
from pytest_termbench.agents.programs.executables import host_file, sha256
from pytest_termbench.agents.programs.options import ProgramOptions
from pytest_termbench.values.settings import Variant
from pytest_termbench.workspace.spec import Layer

_SETUP = f"{PREFIX}/setup"
# bash runs a script that has no #! line itself.
_RUN_SETUP = f"chmod 755 {_SETUP} && {_SETUP}"


def user_layers(variant: Variant, options: ProgramOptions) -> list[Layer]:
    files = _files(options)
    if script := _script(variant):
        return [Layer("agent-setup", (*files, (_SETUP, script)), _RUN_SETUP)]
    return [Layer("agent-files", files)] if files else []


def user_facts(variant: Variant, options: ProgramOptions) -> dict[str, JsonValue]:
    facts: dict[str, JsonValue] = {}
    if script := _script(variant):
        facts |= {"setup_script": script.name, "setup_sha256": sha256(script)}
    if files := _files(options):
        facts["files_sha256"] = {target: sha256(source) for target, source in files}
    return facts


def _script(variant: Variant) -> Path | None:
    return host_file(variant.agent_setup, "--bench-agent-setup") if variant.agent_setup else None


def _files(options: ProgramOptions) -> tuple[tuple[str, Path], ...]:
    return tuple((target, host_file(source, "files")) for target, source in sorted(options.files.items()))
