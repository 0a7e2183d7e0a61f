"""Compose files for tests, and the specs that they give."""

import json

from pytest_termbench.formats.terminal_bench.compose import compose_for
from pytest_termbench.values.settings import Settings
from pytest_termbench.workspace.spec import Limits, NamedImage, WorkspaceSpec
from tests.support.tasks import IMAGE

SERVER = ["python3", "-m", "http.server", "8000", "--directory", "/srv"]
SERVES = {"test": "curl -s localhost:8000", "interval": "200ms", "retries": 150}
IDLE = {"image": IMAGE, "command": ["sleep", "infinity"]}


def compose_spec(parent, model, files=None, *, dialect="harbor", settings=None, timeout=90, **fields):
    """`model` is the file's text or its value, and `files` lie beside it."""
    folder = parent / "task" / "environment"
    text = model if isinstance(model, str | bytes) else json.dumps(model)
    for name, content in {"docker-compose.yaml": text, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    usual = {"image": NamedImage(IMAGE), "workdir": None, "limits": Limits(processes=512, memory=None, disk=None)}
    return compose_for(
        folder / "docker-compose.yaml",
        folder.parent,
        dialect=dialect,
        spec=WorkspaceSpec(writable_root=True, **usual | fields),
        settings=settings or Settings(),
        timeout=timeout,
    )
