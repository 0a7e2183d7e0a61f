"""The settings with which a vetted service is really started. Only what is named here or in keys.py gets through."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_termbench.workspace.docker.compose import keys
from pytest_termbench.workspace.docker.compose.model import Model
from pytest_termbench.workspace.docker.compose.mounts import secret_target
from pytest_termbench.workspace.docker.compose.vetting import service_named
from pytest_termbench.workspace.spec import Limits

_LOG = {"driver": "json-file", "options": {"max-size": "1m", "max-file": "2"}}
_RESOURCES = {"cpus": "cpus", "memory": "mem_limit", "pids": "pids_limit"}


def service_settings(service: Mapping[str, Any], model: Model, limits: Limits, engine_cpus: int) -> dict[str, Any]:
    """Return all but its image, mounts, networks and labels. `limits` hold where it has none of its own."""
    settings = {key: value for key, value in service.items() if key in keys.PASSED | keys.VETTED and value is not None}
    settings |= {
        # Compose would look for a missing value in its own environment.
        "environment": _given(service.get("environment")),
        # One that is not required may be in a profile that is off.
        "depends_on": {name: how for name, how in service.get("depends_on", {}).items() if name in model["services"]},
        "pull_policy": "never",
        "logging": _LOG,
        "restart": _restart(service),
        "configs": [
            {**use, "source": f"{kind}-{use['source']}", "target": secret_target(kind, use)}
            for kind in ("secrets", "configs")
            for use in service.get(kind, ())
            if "file" not in model[kind][use["source"]]
        ],
    }
    if "post_start" in settings:
        settings["post_start"] = [
            hook | {"environment": _given(hook.get("environment"))} for hook in service["post_start"]
        ]
    for key in keys.NAMESPACES & set(settings):
        kind, _, container = settings[key].partition(":")
        if kind == "container" and (other := service_named(container, model)):
            settings[key] = f"service:{other}"
    return settings | _resources(service, limits, engine_cpus)


def configs(model: Model) -> dict[str, Any]:
    """Return the secrets and configs that are not files, all as configs, since only those can have `content`."""
    return {
        f"{kind}-{name}": {"content": entry.get("content", "")}
        for kind in ("secrets", "configs")
        for name, entry in model.get(kind, {}).items()
        if "file" not in entry
    }


def volumes(model: Model, labels: Mapping[str, str]) -> dict[str, Any]:
    """Return the volumes without the names by which attempts would share them."""
    return {
        name: {"external": True, "name": volume["name"]}
        if volume.get("external")
        else {key: volume[key] for key in ("driver", "driver_opts") if key in volume} | {"labels": dict(labels)}
        for name, volume in model.get("volumes", {}).items()
    }


def replicas(service: Mapping[str, Any]) -> int:
    return int(service.get("scale", service.get("deploy", {}).get("replicas", 1)))


def _given(variables: Mapping[str, str | None] | None) -> dict[str, str]:
    return {name: value for name, value in (variables or {}).items() if value is not None}


def _restart(service: Mapping[str, Any]) -> str:
    """Return a policy under which a container that was left behind does not start again with the engine."""
    deployed = service.get("deploy", {}).get("restart_policy")
    if deployed is not None:
        most = f":{deployed['max_attempts']}" if deployed.get("max_attempts") else ""
        return "no" if deployed.get("condition") == "none" else f"on-failure{most}"
    return re.sub("^(always|unless-stopped|any)$", "on-failure", service.get("restart", "no"))


def _resources(service: Mapping[str, Any], limits: Limits, engine_cpus: int) -> dict[str, Any]:
    resources = service.get("deploy", {}).get("resources", {})
    usual = {"cpus": None if "cpu_quota" in service else limits.cpus, "memory": limits.memory, "pids": limits.processes}
    found: dict[str, Any] = {"scale": replicas(service)}
    for name, key in _RESOURCES.items():
        values = (resources.get("limits", {}).get(name), service.get(key), usual[name])
        if value := next((float(each) for each in values if each and float(each) > 0), None):
            found[key] = min(value, engine_cpus) if name == "cpus" else int(value)
    reservations = resources.get("reservations", {})
    if "memory" in reservations:
        found["mem_reservation"] = reservations["memory"]
    if "devices" in reservations:
        found["deploy"] = {"resources": {"reservations": {"devices": reservations["devices"]}}}
    return found
