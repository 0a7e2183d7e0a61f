"""`termbench kubernetes`."""

import sys
from argparse import Namespace
from collections.abc import Callable


def add_arguments(add: Callable[..., object]) -> None:
    meaning = "the least Role; or the names of our two images, which are built, and pushed if a repository is set"
    add("what", choices=("role", "images"), help=meaning)


def run(arguments: Namespace) -> None:
    """print what a cluster needs before the first run"""
    from pytest_termbench.workspace.kubernetes.settings import ROLE, read_settings

    if arguments.what == "role":
        print(ROLE.read_text(), end="")
        return
    from pytest_termbench.workspace.docker.backend import DockerBackend
    from pytest_termbench.workspace.kubernetes.images import NodeImages
    from pytest_termbench.workspace.spec import WorkspaceSpec

    images = NodeImages(DockerBackend(_say).containers, read_settings(), "", _say)
    print(images.runtime().name, images.resolve(WorkspaceSpec()).name, sep="\n")


def _say(line: str) -> None:
    print(line, file=sys.stderr)
