"""What the user says about the cluster: four variables, one of which names a pod template."""

import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pytest_termbench.support.text_files import naming_pasted_text, read_text
from pytest_termbench.support.yaml_files import load_yaml
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.stop import Stop

TEMPLATE_VARIABLE = "TERMBENCH_POD_TEMPLATE"
REPOSITORY_VARIABLE = "TERMBENCH_IMAGE_REPOSITORY"
LOADER_VARIABLE = "TERMBENCH_IMAGE_LOADER"
WAIT_VARIABLE = "TERMBENCH_POD_WAIT"
ROLE = Path(__file__).with_name("role.yaml")
WORKSPACE, HELPER = "workspace", "helper"
"""The names of a pod's containers."""

_REPOSITORY = re.compile(r"[A-Za-z0-9.-]+(:\d+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+")
_NEVER_ON = ("automountServiceAccountToken", "enableServiceLinks", "hostIPC", "hostNetwork", "hostPID")
_OURS = ("ephemeralContainers", "hostname", "initContainers", "restartPolicy", "terminationGracePeriodSeconds")
_CONTAINER_KEYS = {WORKSPACE: {"name", "env", "resources", "volumeMounts"}, HELPER: {"name", "resources"}}
_KINDS: dict[type, str] = {str: "text", dict: "a mapping", list: "a list"}
_SHAPE: dict[str, Any] = {
    "metadata": {"namespace": str, "labels": {}, "annotations": {}},
    "spec": {
        "containers": [
            {"name": str, "env": [{"name": str}], "resources": {"requests": {}, "limits": {}}, "volumeMounts": [{}]}
        ],
        "hostAliases": [{}],
        "nodeSelector": {},
        "securityContext": {"sysctls": [{"name": str}]},
        "volumes": [{}],
    },
}
"""The parts that we read. The API server judges the rest."""


@dataclass(frozen=True)
class Template:
    metadata: Mapping[str, Any] = field(default_factory=dict)
    spec: Mapping[str, Any] = field(default_factory=dict)

    def container(self, name: str) -> Mapping[str, Any]:
        return next((each for each in self.spec.get("containers", ()) if each["name"] == name), {})

    @property
    def variables(self) -> dict[str, str]:
        """Those for a workspace's commands."""
        return {each["name"]: each["value"] for each in self.container(WORKSPACE).get("env", ())}


@dataclass(frozen=True)
class ClusterSettings:
    template: Template = field(default_factory=Template)
    repository: str = ""
    loader: tuple[str, ...] = ()
    wait: float = 3600.0
    """The seconds for which a pod waits for room while no pod of the run comes or goes."""


def read_settings() -> ClusterSettings:
    """Return the settings, or raise a fatal `AttemptError` that names the variable at fault."""
    found = {}
    readers = (
        ("template", TEMPLATE_VARIABLE, lambda text: read_template(Path(text).expanduser())),
        ("repository", REPOSITORY_VARIABLE, _repository),
        ("loader", LOADER_VARIABLE, lambda text: tuple(shlex.split(text))),
        ("wait", WAIT_VARIABLE, _seconds),
    )
    for name, variable, read in readers:
        if text := os.environ.get(variable, "").strip():
            try:
                found[name] = read(text)
            except (InputError, ValueError) as error:
                raise AttemptError(Stop.WORKSPACE_FAILED, f"{variable}: {error}", fatal=True) from None
    return ClusterSettings(**found)  # type: ignore[arg-type]


def read_template(path: Path) -> Template:
    with naming_pasted_text(path):
        load_yaml(path)  # For its limits and its errors. It gives only text, and a Pod has numbers.
    try:
        document = _without_nulls(yaml.safe_load(read_text(path)))
    except (yaml.YAMLError, ValueError) as error:
        raise InputError.at(path, None, None, f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict) or document.get("kind", "Pod") != "Pod":
        raise InputError.at(path, None, None, "must be one Pod, with `metadata` and `spec`")
    for key, problem in list(_misshapen(document, _SHAPE, "")) or _refused(document):
        raise InputError.at(path, None, key, problem)
    return Template(document.get("metadata", {}), document.get("spec", {}))


def _without_nulls(value: Any) -> Any:
    """Return a value as JSON can hold it, without the keys that were left empty."""
    if isinstance(value, dict):
        return {str(key): _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    return value if isinstance(value, str | int | float) else str(value)


def _misshapen(value: Any, shape: Any, place: str) -> Iterator[tuple[str, str]]:
    kind = shape if shape is str else type(shape)
    if not isinstance(value, kind):
        yield place, f"must be {_KINDS[kind]}"
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _misshapen(each, shape[0], f"{place}[{index}]")
    elif isinstance(value, dict):
        for key in shape:
            if key in value or key == "name":
                yield from _misshapen(value.get(key), shape[key], f"{place}.{key}".lstrip("."))


def _refused(document: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    spec = document.get("spec", {})
    for key in document.keys() - {"apiVersion", "kind", "metadata", "spec"}:
        yield key, "is not a key of a Pod; it may belong under `metadata` or `spec`"
    for key in document.get("metadata", {}).keys() - {"name", *_SHAPE["metadata"]}:
        yield f"metadata.{key}", "only `namespace`, `labels` and `annotations` can be set"
    for key in (*_NEVER_ON, "shareProcessNamespace"):
        if spec.get(key):
            yield f"spec.{key}", "would let an agent out of its workspace; remove it"
    yield from ((f"spec.{key}", "is set by the back end; remove it") for key in _OURS if key in spec)
    for key in ("runAsUser", "runAsGroup", "runAsNonRoot"):
        if spec.get("securityContext", {}).get(key):
            yield f"spec.securityContext.{key}", "the supervisor must be root, to run commands as other users"
    for container in spec.get("containers", ()):
        place = f"spec.containers.{container['name']}"
        if not (allowed := _CONTAINER_KEYS.get(container["name"])):
            yield place, f"a pod has only the containers `{WORKSPACE}` and `{HELPER}`"
            continue
        for key in sorted(container.keys() - allowed):
            yield f"{place}.{key}", f"only {', '.join(sorted(allowed - {'name'}))} can be set"
        for variable in container.get("env", ()):
            if not isinstance(variable.get("value"), str):
                yield f"{place}.env.{variable['name']}", "needs a `value` that is text"


def _repository(text: str) -> str:
    if not _REPOSITORY.fullmatch(text):
        raise ValueError(f"{text!r} is not a repository with no tag, such as registry.example.com/team/termbench")
    return text


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not math.isfinite(float(text)):
        raise ValueError(f"{text!r} is not a number of seconds")
    return float(text)
