"""Back ends by name."""

from pytest_termbench.support import lookup
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Say
from pytest_termbench.workspace.protocol import Backend

BUILT_IN = {
    "docker": "pytest_termbench.workspace.docker.backend:DockerBackend",
    "local": "pytest_termbench.workspace.local.backend:LocalBackend",
    "kubernetes": "pytest_termbench.workspace.kubernetes.backend:KubernetesBackend",
    "daytona": "pytest_termbench.workspace.daytona.backend:DaytonaBackend",
}
_AUTOMATIC = ("docker", "local")


def create_backend(name: str, say: Say) -> Backend:
    """Return a back end that has passed its check. `auto` is `docker` where an engine answers, and else `local`."""
    if name == "auto":
        return _first_that_starts(say)
    backend: Backend = lookup.load("workspace", name, BUILT_IN)(say)
    backend.check()
    return backend


def _first_that_starts(say: Say) -> Backend:
    problems = []
    for name in _AUTOMATIC:
        try:
            return create_backend(name, say)
        except AttemptError as error:
            problems.append(f"  {name}: {error}")
    message = "\n".join(["no workspace can start on this machine. Mend either of these:", *problems])
    raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)
