"""Putting each service on its networks, under all the names that it would have, and behind the gateway if any."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_termbench.workspace.docker import gateways
from pytest_termbench.workspace.docker.compose.model import Model
from pytest_termbench.workspace.docker.compose.rewriting import replicas
from pytest_termbench.workspace.docker.compose.vetting import is_foreign
from pytest_termbench.workspace.docker.containers import EngineContainers
from pytest_termbench.workspace.docker.engine import LABEL
from pytest_termbench.workspace.network.gateway import Gateway

_OF_NAMESPACE = ("dns", "dns_opt", "dns_search", "domainname", "extra_hosts", "hostname")
"""The engine takes these only for the container that owns a network namespace."""
# Docker would pass other names to the host's servers, in some versions from the host's own network.
_NO_NAME_SERVER = {"dns": ["127.0.0.1"], "dns_search": ["."]}


def networks_of(model: Model) -> dict[str, Mapping[str, Any]]:
    """Return the networks that services are on."""
    used = {name for service in model["services"].values() for name in joined(service)}
    return {name: model.get("networks", {}).get(name, {}) for name in sorted(used)}


def joined(service: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the service's networks. The engine's default bridge is shared, so the project's stands in for it."""
    if service.get("network_mode") in ("bridge", "default"):
        return {"default": None}
    return {} if "network_mode" in service else service.get("networks") or {"default": None}


def names_of(model: Model, name: str, endpoint: Mapping[str, Any]) -> list[str]:
    """Return all the names that a service has on one of its networks."""
    services = model["services"]
    links = [link.split(":") for each in services.values() for link in each.get("links", ())]
    names = [
        name,
        *(services[name][key] for key in ("container_name", "hostname") if key in services[name]),
        *endpoint.get("aliases", ()),
        *(link[-1] for link in links if link[0] == name),
    ]
    return list(dict.fromkeys(names))


class Wiring:
    def __init__(
        self,
        containers: EngineContainers,
        model: Model,
        project: str,
        labels: Mapping[str, str],
        *,
        sealed: bool,
        gateway: Gateway | None,
    ) -> None:
        self._containers, self._model, self._project, self._labels = containers, model, project, labels
        self._sealed, self._gateway = sealed, gateway
        self._networks = networks_of(model)
        self.connected_later: list[str] = []
        """The services whose containers need `connect` once they run."""

    def network_name(self, name: str) -> str:
        return f"{self._project}-{list(self._networks).index(name)}"

    def networks(self) -> dict[str, Any]:
        """Return the project's `networks`."""
        return {
            name: {"external": True, "name": self.network_name(name)}
            if not is_foreign(network)
            else dict(network)
            if network.get("external")
            else {**network, "name": self.network_name(name), "labels": dict(self._labels)}
            for name, network in self._networks.items()
        }

    def connected(self, name: str, settings: Mapping[str, Any], hostname: str | None) -> dict[str, Any]:
        """Return a service's settings with its networks. `hostname` is for one that has none."""
        service = self._model["services"][name]
        result = {key: value for key, value in settings.items() if key not in ("expose", "links")}
        if hostname and "uts" not in service and (joined(service) or service["network_mode"] == "none"):
            result.setdefault("hostname", hostname)
        if not (endpoints := {each: self._endpoint(name, given or {}) for each, given in joined(service).items()}):
            return result
        result.pop("network_mode", None)
        leads_out = not all(self._networks[each].get("internal") for each in endpoints)
        if not (self._gateway and leads_out) or any(is_foreign(self._networks[each]) for each in endpoints):
            return (_NO_NAME_SERVER if self._sealed or not leads_out else {}) | result | {"networks": endpoints}
        if replicas(service) != 1:
            self.connected_later.append(name)
            return gateways.gateway_options() | result | {"networks": endpoints}
        # The helper owns the namespace, so that the service has its way out from its first instant.
        options = {key: result.pop(key) for key in _OF_NAMESPACE if key in result}
        return result | {"network_mode": f"container:{self._start_helper(self._gateway, endpoints, options)}"}

    def _endpoint(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        services = self._model["services"]
        addresses = {key: given[key] for key in ("ipv4_address", "mac_address") if key in given}
        if "mac_address" in services[name]:
            addresses.setdefault("mac_address", services[name]["mac_address"])
        return {"aliases": names_of(self._model, name, given), **addresses}

    def _start_helper(self, gateway: Gateway, endpoints: Mapping[str, Any], options: dict[str, Any]) -> str:
        api = self._containers.engine.api
        (first, endpoint), *others = ((self.network_name(name), each) for name, each in endpoints.items())
        if "extra_hosts" in options:
            options["extra_hosts"] = [re.sub("[=:]", ":", entry, count=1) for entry in options["extra_hosts"]]

        def join_others(helper: str) -> None:
            for network, settings in others:
                api.connect_container_to_network(helper, network, **settings)

        return self._containers.connect(
            gateway,
            first,
            before_routes=join_others,
            networking_config={first: api.create_endpoint_config(**endpoint)},
            labels={**self._labels, LABEL: "helper"},
            **options,
        )
