"""What a Compose project asks of the host, which it gets only if the user allows that kind."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose import keys
from pytest_termbench.workspace.docker.compose.sources import Request, is_inside, is_remote
from pytest_termbench.workspace.spec import Compose, WorkspaceSpec
from pytest_termbench.workspace.supervised import RUNTIME

_ENGINE_DEFAULTS = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID "
    "SYS_CHROOT"
)
HARMLESS_CAPABILITIES = {*_ENGINE_DEFAULTS.split(), "IPC_LOCK", "NET_ADMIN", "NET_BROADCAST", "SYS_NICE", "SYS_PTRACE"}
"""The engine's defaults, and those that reach only the container's own processes, memory and network."""
_OWN_NAMESPACES = ("", "none", "private", "shareable", "bridge", "default")
_SOCKET = re.compile(r"(docker|podman|containerd|buildkitd)[\w.-]*\.sock")
_USUAL_SOCKETS = ("/var/run/docker.sock", "/run/docker.sock", "/run/podman/podman.sock")
_TMPFS_OPTION = re.compile(r"(size|uid|gid|mode|nr_inodes)=\w+%?|noexec|nosuid|nodev|exec|rw|")
_NETWORK_KEYS = {"attachable", "driver", "driver_opts", "external", "internal", "ipam", "labels", "name"}
_HARMLESS_NETWORK_OPTIONS = {"com.docker.network.driver.mtu", "com.docker.network.bridge.name"}


def vet(model: Mapping[str, Any], spec: WorkspaceSpec, compose: Compose, engine_host: str) -> None:
    """Raise `unsupported`, naming all that the project may not have."""
    requests = [Request(None, problem) for problem in keys.impossible(model, compose.service)]
    for name, service in model["services"].items():
        own = [
            *_privileges(service),
            *_devices(service, has_gpus=spec.gpus > 0),
            *_namespaces(service, model),
            *_mounts(service, compose, engine_host),
            *_build(service.get("build") or {}, compose),
        ]
        requests += [Request(kind, f"services.{name}.{what}") for kind, what in own]
    requests += [*_storage(model, compose), *_networks(model)]
    refuse(compose, *requests)
    unguarded = [what for kind, what in requests if kind == "host-namespaces" and "network" in what]
    if unguarded and (spec.network_policy or not spec.network):
        message = f"{compose.file.name}: {unguarded[0]} would get around the task's network restriction"
        raise AttemptError(Stop.UNSUPPORTED, message)


def plain_requests(document: Mapping[str, Any]) -> Iterator[Request]:
    """Yield those requests of a file that can be seen without Compose. What a variable or a profile decides is not."""
    services = {name: keys.mapping(each) for name, each in keys.mapping(document.get("services")).items()}
    for service in services.values():
        plain = {key: value for key, value in service.items() if "$" not in str(value) and value != "false"}
        if service.get("profiles"):
            continue
        for mount in keys.sequence(service.get("volumes")):
            source, separator, _ = mount.partition(":") if isinstance(mount, str) else ("", "", "")
            source = str(keys.mapping(mount).get("source", source if separator else ""))
            if source.startswith(("/", "~")) and "$" not in source:
                yield from (Request(kind, source) for kind in _kinds_of_path(source, ""))
        with contextlib.suppress(AttributeError, TypeError):  # Compose reports a value of the wrong type.
            yield from _privileges(plain)
            yield from (each for each in _namespaces(plain, {"services": services}) if "service:" not in each.what)
            yield from _devices(plain | {"gpus": ()}, has_gpus=True)


def refuse(compose: Compose, *requests: Request) -> None:
    """Raise `unsupported` unless each request is of a kind that the user allows."""
    refused = list(dict.fromkeys(request for request in requests if request.kind not in compose.allowed))
    if never := [what for kind, what in refused if kind is None]:
        raise AttemptError(Stop.UNSUPPORTED, f"{compose.file.name}: not supported: {'; '.join(never)}")
    if refused:
        named = "; ".join(f"{what} ({kind})" for kind, what in refused)
        options = " ".join(dict.fromkeys(f"--bench-allow-compose {kind}" for kind, _ in refused))
        message = f"{compose.file.name} asks for access to the host: {named}. If you trust the task, use {options}"
        raise AttemptError(Stop.UNSUPPORTED, message)


def own_source(path: str, compose: Compose) -> Path | None:
    """Return the real path of a mount's source if it is the task's own or in a log folder, and else None."""
    plain = Path(os.path.normpath(path))
    if any(plain.is_relative_to(folder) for folder, _ in compose.log_folders):
        return plain
    in_home = plain.is_relative_to(compose.file.parent / "~")
    return Path(os.path.realpath(plain)) if is_inside(plain, compose.task) and not in_home else None


def host_source(path: str, compose: Compose) -> str:
    """Return a path of the host with `~` filled in, which Compose cannot do as it has no HOME."""
    home = compose.file.parent / "~"
    return str(Path.home() / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path


def service_named(container: str, model: Mapping[str, Any]) -> str | None:
    """Return the service that has this container name."""
    return next((name for name, each in model["services"].items() if each.get("container_name") == container), None)


def is_foreign(network: Mapping[str, Any]) -> bool:
    """Say whether a network is more than a bridge of the project's own."""
    options = set(network.get("driver_opts") or ()) - _HARMLESS_NETWORK_OPTIONS
    drivers = network.get("driver", "bridge"), keys.mapping(network.get("ipam")).get("driver", "default")
    return bool(network.get("external") or options or drivers != ("bridge", "default"))


def _privileges(service: Mapping[str, Any]) -> Iterator[Request]:
    named = [key for key in sorted(keys.PRIVILEGES) if service.get(key)]
    for capability in service.get("cap_add", ()):
        if capability.upper().removeprefix("CAP_") not in HARMLESS_CAPABILITIES:
            named.append(f"cap_add: {capability}")
    options = service.get("security_opt", ())
    named += [f"security_opt: {each}" for each in options if not re.fullmatch(r"no-new-privileges([:=]\w+)?", each)]
    if service.get("oom_score_adj", 0) < 0:
        named.append("oom_score_adj")
    if service.get("runtime", "runc") not in ("runc", "nvidia"):
        named.append(f"runtime: {service['runtime']}")
    yield from (Request("privileged", what) for what in named)
    for hook in service.get("post_start", ()):
        for key in set(hook) - {"command", "environment", "user", "working_dir"}:
            yield Request("privileged" if key == "privileged" else None, f"post_start.{key}")
    if service.get("use_api_socket"):
        yield Request("engine-socket", "use_api_socket")


def _devices(service: Mapping[str, Any], *, has_gpus: bool) -> Iterator[Request]:
    named = [key for key in sorted(keys.DEVICES) if service.get(key)]
    # A task that declares GPUs may say which services get them.
    if service.get("runtime") == "nvidia" and not has_gpus:
        named.append("runtime: nvidia")
    reserved = service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices", ())
    for key, requests in (("gpus", service.get("gpus", ())), ("deploy.resources.reservations.devices", reserved)):
        if any(not has_gpus or each.get("driver", "nvidia") != "nvidia" for each in requests):
            named.append(key)
    return (Request("devices", what) for what in named)


def _namespaces(service: Mapping[str, Any], model: Mapping[str, Any]) -> Iterator[Request]:
    for key in sorted(keys.NAMESPACES):
        value = service.get(key, "")
        kind, _, other = value.partition(":")
        if kind == "container" and service_named(other, model):
            continue
        # Any other word in `network_mode` is the name of one of the engine's networks.
        own = ("", "none", "bridge", "default") if key == "network_mode" else _OWN_NAMESPACES
        if value not in own and not (kind == "service" and other in model["services"]):
            yield Request("host-namespaces", f"{key}: {value}")
    if service.get("external_links"):
        yield Request("host-namespaces", "external_links")


def _mounts(service: Mapping[str, Any], compose: Compose, engine_host: str) -> Iterator[Request]:
    for other in service.get("volumes_from", ()):
        if other.startswith("container:"):
            yield Request("host-mounts", f"volumes_from: {other}")
    for mount in service.get("volumes", ()):
        if PurePosixPath(os.path.normpath(mount["target"])).is_relative_to(RUNTIME):
            yield Request(None, f"volumes: a mount at {mount['target']}")
        if mount["type"] == "bind" and not own_source(mount["source"], compose):
            source = host_source(mount["source"], compose)
            yield from (Request(kind, f"volumes: {source}") for kind in _kinds_of_path(source, engine_host))


def _kinds_of_path(source: str, engine_host: str) -> Iterator[str]:
    paths = {Path(os.path.normpath(source)), Path(os.path.realpath(source))}
    sockets = [*_USUAL_SOCKETS, *([engine_host.removeprefix("unix://")] if engine_host.startswith("unix://") else [])]
    if any(_SOCKET.fullmatch(path.name) or str(path) in sockets for path in paths):
        yield "engine-socket"
        return
    yield "devices" if any(path.is_relative_to("/dev") for path in paths) else "host-mounts"
    if any(Path(socket).is_relative_to(path) for socket in sockets for path in paths):
        yield "engine-socket"


def _build(build: Mapping[str, Any], compose: Compose) -> Iterator[Request]:
    if not build:
        return
    context = build.get("context", ".")
    if is_remote(context):
        yield Request(None, f"build.context: {context} (a URL)")
    elif not is_inside(context, compose.task):
        yield Request("host-mounts", f"build.context: {context}")
    elif not is_inside(file := Path(context, build.get("dockerfile", "Dockerfile")), compose.task):
        yield Request("host-mounts", f"build.dockerfile: {file}")


def _storage(model: Mapping[str, Any], compose: Compose) -> Iterator[Request]:
    for name, volume in model.get("volumes", {}).items():
        options = dict(volume.get("driver_opts") or {})
        in_memory = options.pop("type", "") == options.pop("device", "") == "tmpfs" and all(
            _TMPFS_OPTION.fullmatch(word) for word in options.pop("o", "").split(",")
        )
        if volume.get("external"):
            yield Request("host-mounts", f"volumes.{name}.external")
        if volume.get("driver", "local") != "local":
            yield Request("host-mounts", f"volumes.{name}.driver: {volume['driver']}")
        if volume.get("driver_opts") and (options or not in_memory):
            yield Request("host-mounts", f"volumes.{name}.driver_opts")
    for kind in ("secrets", "configs"):
        for name, entry in model.get(kind, {}).items():
            yield from (
                Request(None, f"{kind}.{name}.{key}") for key in set(entry) - {"content", "file", "labels", "name"}
            )
            if "file" in entry and not own_source(entry["file"], compose):
                yield Request("host-mounts", f"{kind}.{name}.file: {host_source(entry['file'], compose)}")


def _networks(model: Mapping[str, Any]) -> Iterator[Request]:
    for name, network in model.get("networks", {}).items():
        for key in set(network) - _NETWORK_KEYS:
            if network[key] != {"enable_ipv4": True, "enable_ipv6": False}.get(key):
                yield Request(None, f"networks.{name}.{key}")
        for key, value in network.items():
            if is_foreign({key: value}):
                yield Request("host-namespaces", f"networks.{name}.{key}")
