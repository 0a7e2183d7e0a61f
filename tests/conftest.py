import os
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace import debian
from pytest_termbench.workspace.debian import STABLE_TAG
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import NamedImage, WorkspaceSpec
from tests.support.project import Project
from tests.support.workspaces import cannot

collect_ignore = ["stored"]

PROVIDER_PREFIXES = ("OPENAI_", "ANTHROPIC_", "CLAUDE_", "GEMINI_", "GOOGLE_", "DAYTONA_", "TERMBENCH_UPLOAD")
CI_PREFIXES = ("GITHUB_", "CI_", "BUILDKITE_", "CIRCLE_", "GIT_COMMIT", "BRANCH_NAME", "BUILD_URL")


@pytest.fixture(autouse=True, scope="session")
def _own_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(PROVIDER_PREFIXES + CI_PREFIXES):
                patch.delenv(name)
        # The discard port: a client that falls back on its default must not leave this machine.
        patch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
        patch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("DAYTONA_V2_API_URL", "http://127.0.0.1:9")
        patch.setenv("DAYTONA_SANDBOX_EVENTS", "0")
        patch.setenv("KUBECONFIG", "/nonexistent")
        patch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
        # pytester moves HOME, and the root is too slow to build for each test.
        patch.setenv("TERMBENCH_CACHE", str(cache_folder()))
        # Or each of the many pytest subprocesses would compile the package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def _signals_work():
    """A script's background job ignores SIGINT, and nohup SIGHUP. So would every process that a test starts."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    previous = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.fixture
def project(pytester, monkeypatch):
    """A user's folder, in which real pytest processes run. Tests that need more extend this fixture."""
    with closing(Project(pytester, monkeypatch)) as project:
        yield project


@pytest.fixture(scope="session")
def open_backend():
    """Opens a back end by name. One that cannot start is a skip, and in CI a failure."""

    opened = {}

    def open_(name):
        if name not in opened:
            try:
                if name == "docker" and shutil.which("mmdebstrap"):
                    debian.root_tar((), print)  # Or the engine would ask a registry for Debian's image.
                opened[name] = create_backend(name, say=print)
            except AttemptError as error:
                cannot(str(error))
        return opened[name]

    yield open_
    for backend in opened.values():
        backend.close()


@pytest.fixture(scope="session")
def local(open_backend):
    return open_backend("local")


@pytest.fixture(scope="session")
def docker(open_backend):
    return open_backend("docker")


@pytest.fixture(scope="session")
def daytona_service(docker):
    """A stand-in for Daytona's service. Its `variables` lead the SDK to it."""
    from tests.support.stand_in_daytona import stand_in_daytona

    with stand_in_daytona(docker) as service:
        yield service


@pytest.fixture(scope="session")
def compose(docker):
    """The `docker` back end, where `docker compose` is there too, and is found after pytester has moved HOME."""
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent"}
    if subprocess.run("docker compose version", shell=True, env=environment, capture_output=True).returncode:
        cannot("Compose is not installed as a plugin of `docker` for all users: scripts/install-docker-tools.sh")
    return docker


@pytest.fixture(scope="session")
def buildkit(docker):
    """The `docker` back end, where it builds with BuildKit."""
    if isinstance(why_not := docker.containers.images.builds.buildkit, str):
        cannot(f"BuildKit cannot be used: {why_not}")
    return docker


@pytest.fixture(scope="session")
def our_image(docker):
    """For programs that go to the engine themselves: it has this tag only once a workspace has asked for it."""
    docker.start(WorkspaceSpec(image=NamedImage(STABLE_TAG))).close()
    return STABLE_TAG


@pytest.fixture(scope="session", params=["local", "docker"])
def backend(request, open_backend):
    return open_backend(request.param)
