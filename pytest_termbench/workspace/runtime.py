"""What lets the supervisor run in any image: our Python, its libraries and their loader.

Every remote back end delivers it in the same way. `layer` gathers it in `BUILT_AT` of our Debian root, the back end
puts that folder at `RUNTIME` in the workspace, and the first process is `COMMAND`.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_termbench.workspace import debian, layers
from pytest_termbench.workspace.cache import key
from pytest_termbench.workspace.spec import Layer
from pytest_termbench.workspace.supervised import PYTHON_ARGUMENTS, RUNTIME

BUILT_AT = "/runtime"
_LOADER = [f"{RUNTIME}/bin/ld.so", "--library-path", f"{RUNTIME}/lib"]
PYTHON = [*_LOADER, f"{RUNTIME}/bin/init"]
BASH = [*_LOADER, f"{RUNTIME}/bin/bash", "--norc", "-c"]
COMMAND = [*PYTHON, *PYTHON_ARGUMENTS]
ENVIRONMENT = {"LD_PRELOAD": "", "LD_AUDIT": "", "LC_ALL": "C", "OPENSSL_CONF": "/dev/null"}
"""Keeps the image's settings away from the supervisor. Commands get their variables over the channel."""


def command(module: str, function: str = "main") -> list[str]:
    """Return the command that calls a function of the `supervisor` package."""
    script = f"import sys; sys.path.insert(0, '{RUNTIME}'); from supervisor.{module} import {function}; {function}()"
    return [*COMMAND[:-1], script]


def content_key() -> str:
    return key(layers.supervisor_key(), debian.definition("runtime.sh"))


@contextmanager
def layer() -> Iterator[Layer]:
    """Give the layer for our Debian root. Its files last as long as the block."""
    with tempfile.TemporaryDirectory() as folder:
        layers.copy_supervisor(sources := Path(folder, "supervisor"))
        yield Layer("supervisor", ((f"{BUILT_AT}/supervisor", sources),), debian.definition("runtime.sh"))
