"""Finding an engine as the `docker` command does. The client is imported only where there are signs of one."""

import os
import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop

REMEDY = (
    "Start Docker Desktop or Docker (sudo apt-get install docker.io; sudo service docker start), "
    "or point DOCKER_HOST at a running engine"
)
_CONNECT_SECONDS = 5
_DEFAULT_PORT = 2375


class EngineAddress(NamedTuple):
    host: str
    variables: dict[str, str]
    """The environment from which the `docker` command takes this host and its TLS settings."""
    certificates: Path | None = None
    """For TLS: the folder of ca.pem, cert.pem and key.pem, each of which may be missing."""
    verify: bool = False


def find_engine() -> EngineAddress:
    """Return an engine that accepts connections. One that the user chose is the only one tried."""
    chosen = _from_variables() or _from_context()
    others = (EngineAddress(host, {"DOCKER_HOST": host}) for host in _usual_hosts())
    problems = []
    for candidate in [chosen] if chosen else others:
        if not (problem := _problem(candidate.host)):
            return candidate
        problems.append(problem)
    raise AttemptError(Stop.WORKSPACE_FAILED, (problems or [f"no container engine was found. {REMEDY}"])[0], fatal=True)


def config_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker").absolute()


def _from_variables() -> EngineAddress | None:
    if not (host := os.environ.get("DOCKER_HOST", "").strip()):
        return None
    host = host if "://" in host else f"tcp://{host}"
    if host.startswith("tcp://") and not re.search(r":\d+(/|$)", host):
        host = f"{host.rstrip(':/')}:{_DEFAULT_PORT}"
    variables = {"DOCKER_HOST": host}
    verify, folder = bool(os.environ.get("DOCKER_TLS_VERIFY")), os.environ.get("DOCKER_CERT_PATH")
    if host.startswith(("unix://", "ssh://")) or not (verify or folder or os.environ.get("DOCKER_TLS")):
        return EngineAddress(host, variables)
    certificates = Path(folder or config_folder()).absolute()
    variables |= {"DOCKER_TLS_VERIFY" if verify else "DOCKER_TLS": "1", "DOCKER_CERT_PATH": str(certificates)}
    return EngineAddress(host, variables, certificates, verify)


def _from_context() -> EngineAddress | None:
    named = os.environ.get("DOCKER_CONTEXT") or None
    if named == "default" or not (named or (config_folder() / "contexts").is_dir()):
        return None
    from docker.context import ContextAPI
    from docker.context.config import get_current_context_name, get_tls_dir

    try:
        name = named or get_current_context_name()
        if (context := ContextAPI.get_context(name)) is None:
            raise LookupError(f"there is none named {name!r}")
    except Exception as error:  # The library raises a bare Exception for a damaged file.
        message = f"cannot read the current Docker context ({error}). Choose another with `docker context use`"
        raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True) from error
    if context.Name == "default" or not context.Host:
        return None
    certificates = Path(get_tls_dir(context.Name, "docker"))
    verify = not context.endpoints["docker"].get("SkipTLSVerify")
    variables = {"DOCKER_CONTEXT": context.Name}
    return EngineAddress(context.Host, variables, certificates if certificates.is_dir() else None, verify)


def _usual_hosts() -> Iterator[str]:
    if (Path.home() / ".testcontainers.properties").exists():
        from testcontainers.core.config import testcontainers_config

        if host := testcontainers_config.tc_properties_get_tc_host():
            yield host
    paths = [
        "/var/run/docker.sock",
        f"{Path.home()}/.docker/run/docker.sock",
        f"{Path.home()}/.docker/desktop/docker.sock",
    ]
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        paths += [f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock"]
    yield from (f"unix://{path}" for path in paths if os.path.exists(path))


def _problem(host: str) -> str | None:
    try:
        address = urlsplit(host if "://" in host else f"tcp://{host}")
        if address.scheme == "unix":
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(_CONNECT_SECONDS)
                probe.connect(address.netloc + address.path)
        elif address.scheme in ("tcp", "http", "https"):
            socket.create_connection((address.hostname, address.port or _DEFAULT_PORT), _CONNECT_SECONDS).close()
        elif address.scheme != "ssh":
            return f"{host} is not a unix://, tcp:// or ssh:// address. Correct DOCKER_HOST"
        elif not shutil.which("ssh"):
            return f"the engine at {host} needs the ssh command: sudo apt-get install openssh-client"
    except PermissionError:
        return f"you may not use the engine at {host}. Join its group (sudo usermod -aG docker $USER) and log in again"
    except (OSError, ValueError) as error:
        return f"no container engine answers at {host} ({getattr(error, 'strerror', None) or error}). {REMEDY}"
    return None
