"""A task's Compose file, in Harbor's dialect and in Terminal-Bench 1's."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose import sources
from pytest_termbench.workspace.docker.compose.keys import MAIN_IMAGE, impossible, mapping, sequence
from pytest_termbench.workspace.spec import MIB, Compose, DebianRoot, Dockerfile, NamedImage, WorkspaceSpec

_HOST = "/termbench-host"
"""Stands for the folder in which the other harnesses keep an attempt's logs. Nothing is made there."""
_CLIENT_NAME = "T_BENCH_TASK_DOCKER_CLIENT_CONTAINER_NAME"
_SLEEP = (["sh", "-c", "sleep infinity"], ["sleep", "infinity"], "sleep infinity", ["tail", "-f", "/dev/null"])
_NO_EFFECT = {"container_name", "expose", "init", "ports", "restart", "stdin_open", "stop_grace_period", "tty"}


@dataclass(frozen=True)
class _Dialect:
    variables: Mapping[str, str]
    log_folders: Mapping[str, str]


def compose_for(
    file: Path,
    task: Path,
    *,
    dialect: Literal["harbor", "terminal-bench-1"],
    spec: WorkspaceSpec,
    settings: Settings,
    timeout: float,
) -> WorkspaceSpec:
    """Return the spec under this file. It has `compose` only if the file says more than one container can be told."""
    file, task = file.absolute(), task.absolute()
    try:
        documents = sources.documents(file)
    except InputError as error:
        raise AttemptError(Stop.SETUP_FAILED, str(error)) from None
    harbor = dialect == "harbor"
    names = _harbor(file, spec) if harbor else _terminal_bench_1()
    allowed = {name: os.environ[name] for name in settings.allow_env if name in os.environ}
    compose = Compose(
        file,
        task,
        service="main" if harbor else _client(documents) or "client",
        variables=tuple({**allowed, **spec.env, **names.variables}.items()),
        log_folders=tuple(names.log_folders.items()),
        allowed=frozenset(settings.allow_compose),
        fills_in_service=harbor,
        replaces_image=bool(settings.conditions.image),
        awaits_service=harbor,
        timeout=timeout,
    )
    return _without_compose(documents, compose, names, spec) or replace(spec, compose=compose)


def compose_problems(file: Path) -> list[str]:
    """Return the reasons why the file can never be run. It needs neither an engine nor Compose."""
    try:
        documents = sources.documents(file)
    except InputError as error:
        return [str(error)]
    main = _client(documents) or "main"
    found = [
        each for document in documents for each in (*impossible(document, main), *sources.unreadable_names(document))
    ]
    return [f"{file.name}: {problem} is not supported" for problem in found]


def compose_needs(file: Path) -> list[str]:
    """Return the kinds of `HOST_ACCESS` that the file plainly asks for. The start of an attempt may find more."""
    from pytest_termbench.workspace.docker.compose.vetting import plain_requests

    try:
        documents = sources.documents(file)
    except InputError:
        return []
    return sorted({kind for document in documents for kind, _ in plain_requests(document) if kind})


def _harbor(file: Path, spec: WorkspaceSpec) -> _Dialect:
    folders = {"VERIFIER_LOGS": "/logs/verifier", "AGENT_LOGS": "/logs/agent", "ARTIFACTS": "/logs/artifacts"}
    variables = {
        "CONTEXT_DIR": str(file.parent),
        "MAIN_IMAGE_NAME": MAIN_IMAGE,
        "CPUS": f"{spec.limits.cpus or 0:g}",
        "MEMORY": f"{(spec.limits.memory or 0) // MIB}M",
        **({"PREBUILT_IMAGE_NAME": spec.image.reference} if isinstance(spec.image, NamedImage) else {}),
        **{f"ENV_{name}_PATH": path for name, path in folders.items()},
        **{f"HOST_{name}_PATH": _HOST + path for name, path in folders.items()},
    }
    return _Dialect(variables, {_HOST + path: path for path in folders.values()})


def _terminal_bench_1() -> _Dialect:
    variables = {
        _CLIENT_NAME: "termbench-client",
        "T_BENCH_TASK_DOCKER_CLIENT_IMAGE_NAME": MAIN_IMAGE,
        "T_BENCH_TASK_DOCKER_NAME_PREFIX": "termbench",
        "T_BENCH_TEST_DIR": "/tests",
        "T_BENCH_CONTAINER_LOGS_PATH": "/logs",
        "T_BENCH_TASK_LOGS_PATH": f"{_HOST}/logs",
        "T_BENCH_CONTAINER_AGENT_LOGS_PATH": "/agent-logs",
        "T_BENCH_TASK_AGENT_LOGS_PATH": f"{_HOST}/agent-logs",
    }
    return _Dialect(variables, {_HOST + path: path for path in ("/logs", "/agent-logs")})


def _client(documents: Sequence[Mapping[str, Any]]) -> str | None:
    """Return the service that has the container name by which Terminal-Bench 1 finds the agent's."""
    services = (pair for document in documents for pair in mapping(document.get("services")).items())
    named = (name for name, service in services if _CLIENT_NAME in str(mapping(service).get("container_name")))
    return next(named, None)


def _without_compose(
    documents: Sequence[Mapping[str, Any]], compose: Compose, names: _Dialect, spec: WorkspaceSpec
) -> WorkspaceSpec | None:
    """Return the same container as a plain spec, if the file is of the few shapes that need no interpreting."""

    def filled(value: object) -> str:
        text = value if isinstance(value, str) else "$"  # As with any variable that is left, Compose must decide.
        for name, known in names.variables.items():
            text = text.replace(f"${{{name}}}", known)
        return text

    document = documents[0] if len(documents) == 1 else {"several": True} if documents else {}
    services = mapping(document.get("services"))
    if set(document) - {"services", "version", "name"} or set(services) - {compose.service}:
        return None
    service = mapping(services.get(compose.service))
    if set(service) - _NO_EFFECT - {"build", "command", "environment", "image", "volumes"}:
        return None
    if service.get("command", _SLEEP[0] if compose.fills_in_service else None) not in _SLEEP:
        return None
    usual_mounts = {f"{host}:{inside}" for host, inside in names.log_folders.items()}
    if not {filled(mount) for mount in sequence(service.get("volumes"))} <= usual_mounts:
        return None
    given = service.get("environment")
    pairs = [f"{name}={filled(value)}" for name, value in given.items()] if isinstance(given, dict) else given
    lines = [filled(line) for line in sequence(pairs)]
    image = spec.image if compose.replaces_image else _plain_image(service, compose, spec, filled(service.get("image")))
    if image is None or any("$" in line or "=" not in line for line in lines):
        return None
    return replace(spec, image=image, env={**dict(line.split("=", 1) for line in lines), **spec.env})


def _plain_image(
    service: Mapping[str, Any], compose: Compose, spec: WorkspaceSpec, name: str
) -> DebianRoot | Dockerfile | NamedImage | None:
    """Return the service's image, or None if Compose must say which it is."""
    if "build" not in service:
        if "image" not in service or name == MAIN_IMAGE:
            return spec.image if compose.fills_in_service else None
        return None if "$" in name or compose.fills_in_service else NamedImage(name)
    build = service["build"] if isinstance(service["build"], dict) else {"context": service["build"]}
    context, file = build.get("context", "."), build.get("dockerfile", "Dockerfile")
    if set(build) - {"context", "dockerfile"} or not isinstance(context, str) or not isinstance(file, str):
        return None
    if compose.fills_in_service and "image" not in service and isinstance(spec.image, NamedImage):
        return spec.image
    folder = Path(os.path.normpath(compose.file.parent / context.replace("${CONTEXT_DIR}", ".")))
    inside = os.path.isfile(folder / file) and all(
        sources.is_inside(path, compose.task) for path in (folder, folder / file)
    )
    return Dockerfile(folder, compose.timeout, file) if inside else None
