"""What `termbench doctor` says of the engine and its tools, the sandbox and the image."""

from dataclasses import dataclass

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.workspace.cache import Say
from pytest_termbench.workspace.docker.backend import DockerBackend
from pytest_termbench.workspace.local.backend import LocalBackend
from pytest_termbench.workspace.protocol import Backend
from pytest_termbench.workspace.spec import WorkspaceSpec

_TOOLS = "awk gcc git jq make ps pytest python tar xxd xz"


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str
    """Includes the remedy when something is wrong."""
    essential: bool = True


def diagnose(say: Say) -> list[Diagnosis]:
    """Check `engine`, `sandbox` and `image`. Either of the first two is enough; `image` needs a workspace to run.

    With an engine, `buildkit` and `compose` follow, which only some tasks need.
    """
    docker, local = DockerBackend(say), LocalBackend(say)
    engine, sandbox = _checked("engine", docker), _checked("sandbox", local)
    if engine.ok:
        engine = Diagnosis("engine", True, docker.containers.engine.description)
    elif not sandbox.ok:
        return [engine, sandbox, Diagnosis("image", False, "not tried: mend the engine or the sandbox first")]
    if not engine.ok:
        return [engine, sandbox, _tried(local)]
    return [engine, sandbox, _tried(docker), _buildkit(docker), _compose()]


def _buildkit(docker: DockerBackend) -> Diagnosis:
    if isinstance(buildkit := docker.containers.images.builds.buildkit, str):
        return Diagnosis(
            "buildkit", False, f"Dockerfiles get the classic builder, which some tasks cannot use: {buildkit}"
        )
    return Diagnosis("buildkit", True, f"Dockerfiles are built with {buildkit.program}")


def _compose() -> Diagnosis:
    from pytest_termbench.workspace.docker.compose.program import find_compose

    try:
        return Diagnosis("compose", True, find_compose())
    except AttemptError as error:
        return Diagnosis("compose", False, str(error).replace("this task needs", "some tasks need"))


def _checked(subject: str, backend: Backend) -> Diagnosis:
    try:
        backend.check()
    except AttemptError as error:
        return Diagnosis(subject, False, str(error))
    return Diagnosis(subject, True, f"the {backend.name} back end can start")


def _tried(backend: Backend) -> Diagnosis:
    try:
        workspace = backend.start(WorkspaceSpec())
        missing = workspace.run(f'for tool in {_TOOLS}; do hash "$tool"; done', timeout=60).output.strip()
    except (AttemptError, WorkspaceDestroyedError) as error:
        return Diagnosis("image", False, str(error))
    finally:
        backend.close()
    if missing:
        remedy = f"Remove {cache_folder()} and the engine's termbench/debian images, and they will be built anew"
        return Diagnosis("image", False, f"the Debian root is damaged ({missing}). {remedy}")
    return Diagnosis("image", True, f"{workspace.image} runs on the {backend.name} back end")
