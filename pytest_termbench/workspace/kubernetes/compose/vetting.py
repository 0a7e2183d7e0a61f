"""What a Compose project cannot have in one pod."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose import vetting
from pytest_termbench.workspace.docker.compose.model import Model
from pytest_termbench.workspace.docker.compose.rewriting import replicas
from pytest_termbench.workspace.docker.compose.wiring import joined, names_of, networks_of
from pytest_termbench.workspace.kubernetes.manifest import Privileges
from pytest_termbench.workspace.spec import Compose, WorkspaceSpec

_NOT_IN_A_POD = """
    cpu_count cpu_percent cpu_period cpu_quota cpuset dns dns_opt dns_search domainname gpus group_add mac_address
    oom_score_adj pid runtime sysctls ulimits volumes_from
"""
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_NAME = re.compile(r"[\w.-]+", re.ASCII)


def vet(model: Model, spec: WorkspaceSpec, compose: Compose, privileges: Privileges) -> None:
    """Raise `unsupported`, naming all that the project cannot have."""
    vetting.vet(model, spec, compose, "")
    try:
        vetting.vet(model, spec, replace(compose, allowed=frozenset()), "")
    except AttemptError as error:
        raise _refusal(compose, [str(error).partition(": ")[2].partition(". If you trust")[0]]) from None
    problems = [
        f"services.{name}.{what}"
        for name, service in model["services"].items()
        for what in (*_of_service(service, privileges), *_of_names(model, name, is_main=name == compose.service))
    ]
    if spec.network_policy and not has_network(model):
        problems.append("networks that do not lead out, with a network policy that does")
    if problems := [*problems, *_of_networks(model, compose.service), *_port_clashes(model)]:
        raise _refusal(compose, problems)


def has_network(model: Model) -> bool:
    """Say whether the services, which are all on the same networks, have one that leads out."""
    return any(not network.get("internal") for network in networks_of(model).values())


def extra_hosts(service: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each name with its address."""
    entries = (re.split("[=:]", entry, maxsplit=1) for entry in service.get("extra_hosts", ()))
    return [(name, address.strip("[]")) for name, address in entries]


def _refusal(compose: Compose, problems: list[str]) -> AttemptError:
    message = f"{compose.file.name} cannot be one pod: {'; '.join(problems)}. Use --bench-workspace=docker"
    return AttemptError(Stop.UNSUPPORTED, message)


def _of_service(service: Mapping[str, Any], privileges: Privileges) -> Iterator[str]:
    yield from (key for key in _NOT_IN_A_POD.split() if service.get(key))
    if replicas(service) != 1:
        yield f"replicas: {replicas(service)}"
    if service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices"):
        yield "deploy.resources.reservations.devices"
    added = {each.upper().removeprefix("CAP_") for each in service.get("cap_add", ())}
    if "NET_ADMIN" in added:
        yield "cap_add: NET_ADMIN (over the network of all services)"
    if "SYS_PTRACE" in added and not privileges.ptrace:
        yield "cap_add: SYS_PTRACE (which the namespace refuses)"
    for network, endpoint in joined(service).items():
        for key in ("ipv4_address", "mac_address"):
            if key in (endpoint or {}):
                yield f"networks.{network}.{key} (all services have one address)"


def _of_names(model: Model, name: str, *, is_main: bool) -> Iterator[str]:
    service = model["services"][name]
    if is_main and not _HOST_NAME.fullmatch(service.get("hostname", "usual")):
        yield f"hostname: {service['hostname']}"
    for endpoint in joined(service).values():
        yield from (f"aliases: {each}" for each in names_of(model, name, endpoint or {}) if not _NAME.fullmatch(each))
    for host, address in extra_hosts(service):
        if not (_NAME.fullmatch(host) and re.fullmatch(r"[0-9a-fA-F.:]+", address)):
            yield f"extra_hosts: {host}={address}"


def _of_networks(model: Model, main: str) -> Iterator[str]:
    """Yield what would keep services apart, or give one a way out that another lacks. In a pod, nothing can."""
    services = model["services"]

    def reach(name: str) -> frozenset[str]:
        return frozenset([f"only {name}"] if services[name].get("network_mode") == "none" else joined(services[name]))

    # Any other shares the network of one of these.
    owners = [name for name in services if reach(name)]
    first = main if main in owners else next(iter(owners), main)
    for name in owners:
        if reach(name) != reach(first):
            yield f"services.{name}.networks (it is not on the same networks as {first})"


def _port_clashes(model: Model) -> Iterator[str]:
    users: dict[str, str] = {}
    for name, service in model["services"].items():
        ports = [f"{each['target']}/{each.get('protocol', 'tcp')}" for each in service.get("ports", ())]
        ports += [str(each) if "/" in str(each) else f"{each}/tcp" for each in service.get("expose", ())]
        for port in dict.fromkeys(ports):
            if users.setdefault(port, name) != name:
                yield f"services.{name} and services.{users[port]} both use the port {port}"
