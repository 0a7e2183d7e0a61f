"""Each service's image. Compose neither builds nor pulls: ours are built once for their content."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pytest_termbench.support.places import cache_folder
from pytest_termbench.workspace.cache import key, made_once
from pytest_termbench.workspace.docker.compose.keys import MAIN_IMAGE
from pytest_termbench.workspace.docker.compose.model import SPEC_IMAGE, Model
from pytest_termbench.workspace.spec import Compose, DebianRoot, Dockerfile, NamedImage, WorkspaceSpec

Source = DebianRoot | NamedImage | Dockerfile
T = TypeVar("T")


def resolve_each(
    resolve: Callable[[WorkspaceSpec], T], model: Model, spec: WorkspaceSpec, compose: Compose
) -> dict[str, T]:
    """Return, by service, what `resolve` makes of a spec that has its image. Only the agent's has the layers."""
    services = model["services"]
    main = _main_source(services[compose.service], spec, compose)
    # A service may name the image that another builds.
    built = {each["image"]: _built(each, compose) for each in services.values() if "build" in each and "image" in each}
    known: dict[str, Source] = {**built, MAIN_IMAGE: main}
    if isinstance(main, NamedImage) and not compose.replaces_image:
        main = known.get(main.reference, main)
    found = {compose.service: resolve(replace(spec, image=main))}
    for name, service in services.items():
        if name != compose.service:
            source = _built(service, compose) if "build" in service else known.get(service["image"], _named(service))
            found[name] = resolve(WorkspaceSpec(image=source))
    return found


def _main_source(service: Mapping[str, Any], spec: WorkspaceSpec, compose: Compose) -> Source:
    name, given = service.get("image"), spec.image
    if compose.replaces_image:
        return given
    if "build" in service and not (name == SPEC_IMAGE and isinstance(given, NamedImage)):
        return _built(service, compose)
    # Harbor builds the folder's Dockerfile under whatever name the file gives.
    builds = compose.fills_in_service and isinstance(given, Dockerfile) and (given.context / given.file).exists()
    if not builds and name not in (SPEC_IMAGE, MAIN_IMAGE):
        return _named(service)
    return given if isinstance(given, DebianRoot) else replace(given, platform=service.get("platform", given.platform))


def _named(service: Mapping[str, Any]) -> NamedImage:
    return NamedImage(service["image"], service.get("platform"))


def _built(service: Mapping[str, Any], compose: Compose) -> Dockerfile:
    build = service["build"]
    file = build.get("dockerfile", "Dockerfile")
    if text := build.get("dockerfile_inline"):
        path = cache_folder() / "dockerfiles" / key(text)
        file = str(made_once(path, lambda draft: draft.write_text(text, encoding="utf-8")))
    platforms = build.get("platforms", ())
    return Dockerfile(
        Path(build["context"]),
        compose.timeout,
        file,
        args=tuple((name, value) for name, value in build.get("args", {}).items() if value is not None),
        target=build.get("target"),
        platform=service.get("platform") or (platforms[0] if len(platforms) == 1 else None),
    )
