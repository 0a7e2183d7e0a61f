"""A project's networks, made by us so that no other attempt can be reached from them.

An open network is an ordinary bridge, which the engine's firewall keeps apart from the others. A sealed one needs no
firewall: the host has no address on it, so nothing is routed to or from it, and the only way out is a gateway.
"""

import ipaddress
import random
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from docker.errors import APIError
from docker.types import IPAMConfig, IPAMPool

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.engine import LABEL, Engine, explanation
from pytest_termbench.workspace.supervised import Image

_SEALED = {
    "com.docker.network.bridge.inhibit_ipv4": "true",
    # Too small for IPv6, so the host has no link-local address there either.
    "com.docker.network.driver.mtu": "1279",
}
_SEALED_RANGE = "172.16.0.0/16"
"""Private, and outside the engine's own pools, which hold only about 30 networks."""
_SPARE_RANGE = "198.18.128.0/17"
"""For open networks once those pools are used up. The host gets a route to it, and no real network uses it."""
_PREFIX = 26
_TAKEN = re.compile(r"overlap|fully subnetted|already used|free subnet|no available", re.IGNORECASE)
_RANDOM_TRIES = 20
_APART = 42
_CONNECT = f"""
import socket, sys
try:
    socket.create_connection((sys.argv[1], 9), 2)
except OSError as error:
    sys.exit(0 if isinstance(error, ConnectionRefusedError) else {_APART})
"""


def fixed_pools(network: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [pool for pool in (network.get("ipam") or {}).get("config") or () if pool.get("subnet")]


def create(
    engine: Engine,
    name: str,
    network: Mapping[str, Any],
    labels: Mapping[str, str],
    *,
    sealed: bool,
    wait: Callable[[], bool],
) -> None:
    """Make a network. While its addresses are taken, call `wait`, which says whether to try again."""
    if engine.is_podman:
        options = {"isolate": "true"}
    else:
        kept = {key: str(value) for key, value in (network.get("driver_opts") or {}).items() if key.endswith(".mtu")}
        options = _SEALED if sealed else kept
    fixed = [
        IPAMPool(pool["subnet"], pool.get("ip_range"), pool.get("gateway"), pool.get("aux_addresses"))
        for pool in fixed_pools(network)
    ]
    tries = 0
    while True:
        pools = fixed or ([_random_pool(_SEALED_RANGE if sealed else _SPARE_RANGE)] if sealed or tries else None)
        try:
            engine.api.create_network(
                name,
                "bridge",
                options=options,
                ipam=IPAMConfig(pool_configs=pools) if pools else None,
                internal=sealed,
                labels={**labels, LABEL: "compose"},
            )
        except APIError as error:
            if not _TAKEN.search(explanation(error)):
                raise
            tries += 1
            if (fixed or tries > _RANDOM_TRIES) and not wait():
                wanted = f"the task's subnet {fixed[0]['Subnet']} stayed" if fixed else "all subnets stayed"
                message = f"{wanted} in use on the engine. Run fewer attempts at once, or see `docker network ls`"
                raise AttemptError(Stop.WORKSPACE_FAILED, message) from error
        else:
            return


def keeps_bridges_apart(engine: Engine, image: Image, name: str, labels: Mapping[str, str]) -> bool:
    """Try whether a container on one open network fails to reach one on another. The caller removes them."""
    deadline = time.monotonic() + 10

    def start(network: str, *command: str) -> Any:
        create(engine, network, {}, labels, sealed=False, wait=lambda: time.monotonic() < deadline)
        container = engine.client.create(
            image.identity.removeprefix("sha256:"),
            list(command),
            labels={**labels, LABEL: "helper"},
            network=network,
            cap_drop=["ALL"],
        )
        engine.client.start(container)
        return container

    first = start(f"{name}-a", "sleep", "300")
    address = engine.api.inspect_container(first.id)["NetworkSettings"]["Networks"][f"{name}-a"]["IPAddress"]
    second = start(f"{name}-b", "python3", "-c", _CONNECT, address)
    return bool(address) and second.wait()["StatusCode"] == _APART


def _random_pool(within: str) -> IPAMPool:
    whole = ipaddress.IPv4Network(within)
    # Not the module's generator, which a test may have seeded alike in every worker.
    first = whole[random.SystemRandom().randrange(0, whole.num_addresses, 2 ** (32 - _PREFIX))]
    return IPAMPool(f"{first}/{_PREFIX}")
