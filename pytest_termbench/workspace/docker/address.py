"""Finding an engine as the `docker` command does, with the standard library alone."""

import hashlib
import json
import os
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

REMEDY = (
    "Start Docker Desktop or Docker (sudo apt-get install docker.io; sudo service docker start), "
    "or point DOCKER_HOST at a running engine"
)
_CONNECT_SECONDS = 5


def find_engine() -> dict[str, str]:
    """The client's variables for an engine that accepts connections. One that the user chose is the only one tried."""
    chosen = _from_variables() or _from_context()
    candidates = [chosen] if chosen else [{"DOCKER_HOST": f"unix://{path}"} for path in _usual_sockets()]
    problems = []
    for candidate in candidates:
        if not (problem := _problem(candidate["DOCKER_HOST"])):
            return candidate
        problems.append(problem)
    raise AttemptError(Stop.WORKSPACE_FAILED, (problems or [f"no container engine was found. {REMEDY}"])[0], fatal=True)


def _from_variables() -> dict[str, str] | None:
    names = ("DOCKER_HOST", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH")
    return {name: os.environ[name] for name in names if name in os.environ} if os.environ.get("DOCKER_HOST") else None


def _from_context() -> dict[str, str] | None:
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    try:
        name = os.environ.get("DOCKER_CONTEXT") or json.loads((folder / "config.json").read_bytes())["currentContext"]
        digest = hashlib.sha256(name.encode()).hexdigest()
        host = json.loads((folder / "contexts/meta" / digest / "meta.json").read_bytes())["Endpoints"]["docker"]["Host"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    keys = folder / "contexts/tls" / digest / "docker"
    return {"DOCKER_HOST": host} | ({"DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(keys)} if keys.is_dir() else {})


def _usual_sockets() -> list[str]:
    paths = [
        "/var/run/docker.sock",
        f"{Path.home()}/.docker/run/docker.sock",
        f"{Path.home()}/.docker/desktop/docker.sock",
    ]
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        paths += [f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock"]
    return [path for path in paths if os.path.exists(path)]


def _problem(host: str) -> str | None:
    try:
        address = urlsplit(host if "://" in host else f"tcp://{host}")
        if address.scheme == "unix":
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(_CONNECT_SECONDS)
                probe.connect(address.netloc + address.path)
        elif address.scheme in ("tcp", "http", "https"):
            socket.create_connection((address.hostname, address.port or 2375), _CONNECT_SECONDS).close()
        elif address.scheme != "ssh":
            return f"{host} is not a unix://, tcp:// or ssh:// address. Correct DOCKER_HOST"
        elif not shutil.which("ssh"):
            return f"the engine at {host} needs the ssh command: sudo apt-get install openssh-client"
    except PermissionError:
        return f"you may not use the engine at {host}. Join its group (sudo usermod -aG docker $USER) and log in again"
    except (OSError, ValueError) as error:
        return f"no container engine answers at {host} ({getattr(error, 'strerror', None) or error}). {REMEDY}"
    return None
