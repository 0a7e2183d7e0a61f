"""`benchlocal.pack.json`, and whether we can offer what it asks for."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from pytest_termbench.formats.layouts import BENCH_PACK_FILE
from pytest_termbench.support.text_files import read_text
from pytest_termbench.support.validation import problems
from pytest_termbench.values.errors import InputError

T = TypeVar("T")

PROTOCOL = 1
HOST_VERSION = "0.2.0"
"""The BenchLocal release whose host features we offer."""
HOST_FEATURES = ("inferenceEndpoints", "dockerInferenceEndpoints")


class CamelCase(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)


class Versions(CamelCase):
    min_version: str = "0"
    max_version_exclusive: str | None = None


class Requirements(CamelCase):
    benchlocal: Versions = Versions()
    host_features: tuple[str, ...] = ()


class VerifierContainer(CamelCase):
    image: str | None = None
    build_context: str | None = None
    listen_port: int = Field(gt=0, lt=65536)
    healthcheck_path: str = Field(default="/health", pattern=r"^/[!-~]*$")


class VerifierEntry(CamelCase):
    transport: str
    docker: VerifierContainer | None = None


class PackManifest(CamelCase):
    schema_version: int
    protocol_version: int
    id: str
    name: str
    version: str
    requirements: Requirements = Requirements()
    sampling_defaults: dict[str, int | float] = {}
    verifiers: tuple[VerifierEntry, ...] = Field(default=(), validation_alias=AliasChoices("verifiers", "sidecars"))


def read_json(kind: type[T], path: Path) -> T:
    try:
        data: Any = json.loads(read_text(path))
        return TypeAdapter(kind).validate_python(data)
    except json.JSONDecodeError as error:
        raise InputError.at(path, error.lineno, None, f"is not JSON: {error.msg}") from None
    except ValidationError as error:
        first = problems(error, data)[0]
        raise InputError.at(path, None, first.key, first.message) from None


def read_manifest(folder: Path) -> PackManifest:
    """Read the manifest, and refuse a pack that asks for more than we offer."""
    path = folder / BENCH_PACK_FILE
    manifest = read_json(PackManifest, path)

    def refuse(key: str, problem: str) -> InputError:
        return InputError.at(path, None, key, problem)

    for key, found in (("schemaVersion", manifest.schema_version), ("protocolVersion", manifest.protocol_version)):
        if found != PROTOCOL:
            raise refuse(key, f"is {found}, and only {PROTOCOL} is supported")
    wanted, ours = manifest.requirements.benchlocal, version_numbers(HOST_VERSION)
    if version_numbers(wanted.min_version) > ours:
        raise refuse("minVersion", f"needs BenchLocal {wanted.min_version}; we offer what {HOST_VERSION} does")
    if wanted.max_version_exclusive and version_numbers(wanted.max_version_exclusive) <= ours:
        problem = f"needs a BenchLocal before {wanted.max_version_exclusive}; we offer what {HOST_VERSION} does"
        raise refuse("maxVersionExclusive", problem)
    for feature in manifest.requirements.host_features:
        if feature not in HOST_FEATURES:
            raise refuse("hostFeatures", f"{feature!r} is not offered; only {' and '.join(HOST_FEATURES)} are")
    return manifest


def container_of(manifest: PackManifest, folder: Path) -> VerifierContainer:
    """Return how to start the pack's one verifier."""

    def refuse(problem: str) -> InputError:
        return InputError.at(folder / BENCH_PACK_FILE, None, "verifiers", problem)

    if len(manifest.verifiers) != 1:
        raise refuse(f"there are {len(manifest.verifiers)}, and exactly one is supported")
    verifier = manifest.verifiers[0]
    if verifier.transport != "http":
        raise refuse(f"the transport {verifier.transport!r} is not offered; only http is")
    docker = verifier.docker
    if docker is None or not (docker.image or docker.build_context):
        raise refuse("the modes cloud and custom_url are not offered; docker needs an image or a buildContext")
    if docker.build_context and not (folder / docker.build_context).resolve().is_relative_to(folder.resolve()):
        raise refuse(f"the buildContext {docker.build_context} leaves the pack")
    return docker


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple([*map(int, re.findall(r"\d+", version)), 0, 0, 0][:3])
