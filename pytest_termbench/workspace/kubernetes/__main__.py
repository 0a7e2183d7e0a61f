"""Prints what a cluster needs before the first run."""

import argparse
import sys

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.docker.backend import DockerBackend
from pytest_termbench.workspace.kubernetes.images import NodeImages
from pytest_termbench.workspace.kubernetes.settings import ROLE, read_settings
from pytest_termbench.workspace.spec import WorkspaceSpec


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(f"python -m {__package__}", description=__doc__)
    meaning = "the least Role; or the names of our two images, which are built, and pushed if a repository is set"
    parser.add_argument("what", choices=("role", "images"), help=meaning)
    if parser.parse_args().what == "role":
        print(ROLE.read_text(), end="")
        return
    try:
        images = NodeImages(DockerBackend(_say).containers, read_settings(), "", _say)
        print(images.runtime().name, images.resolve(WorkspaceSpec()).name, sep="\n")
    except AttemptError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
