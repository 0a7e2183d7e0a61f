"""What a gateway needs of an engine: a helper in the workspace's network namespace, and the engine's addresses."""

import contextlib
import socket
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import runtime
from pytest_termbench.workspace.docker.engine import LABEL, Engine
from pytest_termbench.workspace.network.policy import Address
from pytest_termbench.workspace.supervisor.wire import NAME_SERVER

IPV6 = {f"net.ipv6.conf.{device}.disable_ipv6": "0" for device in ("default", "lo")}
"""For that one namespace. Programs that see an IPv6 address take `localhost` to have one too."""


def gateway_options() -> dict[str, Any]:
    """Return the options that send a container's lookups to its gateway."""
    return {"dns": [NAME_SERVER], "dns_search": ["."]}


def helper_options(engine: Engine, network: str) -> dict[str, Any]:
    if (joins := network.startswith("container:")) and engine.is_podman:
        # Podman keeps a container that another has joined by name, even if it is to be removed as it ends.
        network = f"ns:/proc/{engine.api.inspect_container(network.partition(':')[2])['State']['Pid']}/ns/net"
    return ({"network": None, "network_mode": network} if joins else {"network": network, **gateway_options()}) | {
        "entrypoint": runtime.command("router"),
        "labels": {LABEL: "helper"},
        "cap_drop": ["ALL"],
        "cap_add": ["NET_ADMIN"],
        "security_opt": ["no-new-privileges"],
        "devices": ["/dev/net/tun:/dev/net/tun:rw"],
    }


def belongs_to_engine(engine: Engine, address: Address) -> bool:
    """Return True for an address of the engine's machine, or of a network on which other attempts may be."""
    if address in _addresses_of(urlsplit(engine.host).hostname):
        return True
    if address.is_global:
        return False
    # Asked each time, as networks come and go with attempts.
    with engine.doing("list the engine's networks", Stop.WORKSPACE_FAILED):
        bridges = [network for network in engine.api.networks() if network.get("Driver") == "bridge"]
    ranges = [each.get("Subnet") for bridge in bridges for each in (bridge.get("IPAM") or {}).get("Config") or ()]
    return any(address in ip_network(subnet, strict=False) for subnet in ranges if subnet)


def _addresses_of(host: str | None) -> list[Address]:
    with contextlib.suppress(socket.gaierror):  # It may be a name that only ssh knows.
        return [ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)] if host else []
    return []
