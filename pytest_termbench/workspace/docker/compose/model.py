"""Compose's model of a task's file: merged, with variables filled in and paths made absolute."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_termbench.support.text_files import read_text
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose import sources, vetting
from pytest_termbench.workspace.docker.compose.program import ComposeError, ComposeProgram
from pytest_termbench.workspace.spec import Compose
from pytest_termbench.workspace.supervised import PATH

Model = dict[str, Any]
SPEC_IMAGE = "termbench-spec-image"
"""The image of a service that was filled in, if the file names no other."""
_SECONDS = 120.0
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_UNSET = re.compile(r'The \\?"(\w+)\\?" variable is not set')
_REQUIRED = re.compile(r"required variable (\w+) is missing")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "$": "\\$", "\n": "\\n", "\r": "\\r"})


def read_model(program: str, compose: Compose) -> Model:
    """Return the model, in which `$` is plain text and a secret from a variable has its `content`."""
    try:
        for request in sources.outside_reads(compose.file, compose.task):
            vetting.refuse(compose, request)  # One by one, so that we do not read a refused file either.
        with tempfile.TemporaryDirectory(prefix="termbench-compose-") as folder:
            model = _config(program, compose, Path(folder), {})
            entries = [each for kind in ("secrets", "configs") for each in model.get(kind, {}).values()]
            if names := {each["environment"] for each in entries if "environment" in each}:
                asked = {"x-termbench": {name: f"${{{name}}}" for name in names}}
                values = _config(program, compose, Path(folder), asked)["x-termbench"]
                for entry in entries:
                    if "environment" in entry:
                        entry["content"] = str(values[entry.pop("environment")])
    except InputError as error:
        raise AttemptError(Stop.SETUP_FAILED, str(error)) from None
    if compose.service not in model.get("services", {}):
        raise AttemptError(Stop.SETUP_FAILED, f"{compose.file}: there is no service `{compose.service}` for the agent")
    return model


def as_file(model: Model) -> bytes:
    """Return a model as a Compose file in which nothing is a variable."""
    return json.dumps(_each_text(model, lambda text: text.replace("$", "$$"), keys=False), ensure_ascii=False).encode()


def _config(program: str, compose: Compose, folder: Path, more: Mapping[str, Any]) -> Model:
    filled = {"image": SPEC_IMAGE, "command": ["sh", "-c", "sleep infinity"]}
    base = {"services": {compose.service: filled} if compose.fills_in_service else {}, **more}
    (folder / "base.json").write_text(json.dumps(base))
    # In a file, since a task's LD_PRELOAD or DOCKER_HOST must not be in the environment of a program on the host.
    variables = {"PATH": PATH, "PWD": str(compose.file.parent), **dict(compose.variables)}
    lines = [f'{name}="{value.translate(_ESCAPES)}"\n' for name, value in variables.items() if _NAME.fullmatch(name)]
    own = compose.file.with_name(".env")
    # The task's own may use ours, and cannot replace them.
    for name, text in (("ours", "".join(lines)), (".env", read_text(own) if own.is_file() else "")):
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    runner = ComposeProgram(
        program,
        "termbench",
        compose.file.parent,
        [str(folder / "base.json"), str(compose.file)],
        options=[f"--env-file={folder / name}" for name in ("ours", ".env", "ours")],
        environment={},
        timeout=_SECONDS,
    )
    try:
        answer = runner.run("config", "--format", "json")
    except ComposeError as error:
        cause = str(error).replace(str(folder / ".env"), str(own))
        remedy = "".join(
            f". Set it, and allow it with --bench-allow-env {name}" for name in _REQUIRED.findall(cause)[:1]
        )
        raise AttemptError(Stop.SETUP_FAILED, f"Compose cannot read {compose.file}: {cause}{remedy}") from None
    # Another harness would pass it on, so the task may well fail without it.
    if withheld := sorted(set(_UNSET.findall(answer.stderr.decode(errors="replace"))) & set(os.environ)):
        options = " ".join(f"--bench-allow-env {name}" for name in withheld)
        message = f"{compose.file.name} reads the host variable {', '.join(withheld)}; allow that with {options}"
        raise AttemptError(Stop.SETUP_FAILED, message)
    model: Model = _each_text(json.loads(answer.stdout), lambda text: text.replace("$$", "$"), keys=True)
    return model


def _each_text(value: Any, change: Callable[[str], str], *, keys: bool) -> Any:
    """Change each text. Compose doubles `$` in keys too when it writes, but fills in only values when it reads."""
    if isinstance(value, dict):
        return {change(key) if keys else key: _each_text(each, change, keys=keys) for key, each in value.items()}
    if isinstance(value, list):
        return [_each_text(each, change, keys=keys) for each in value]
    return change(value) if isinstance(value, str) else value
