"""What a spec asks of the sandbox, and of the container that is made in it."""

import math
from typing import Any

from daytona import v2

from pytest_termbench.workspace import runtime, supervised
from pytest_termbench.workspace.spec import MIB, Limits, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image

COMMAND = runtime.command("container")
_OWN_MEMORY = 256
"""MiB for the sandbox's kernel and services, so that it is the workspace's own limit that is reached first."""
_ENGINE_CAPABILITIES = (*supervised.ROOT_CAPABILITIES, "MKNOD", "SETFCAP")
_PROCESSORS_IN_A_CORE = 2


def resources(limits: Limits) -> v2.Resources:
    cores = limits.cpus and limits.cpus / _PROCESSORS_IN_A_CORE
    return v2.Resources(
        cpu=cores or None,
        cpu_max=max(1, math.ceil(cores)) if cores else None,
        memory_mib=math.ceil(limits.memory / MIB) + _OWN_MEMORY if limits.memory else None,
    )


def container(spec: WorkspaceSpec, image: Image) -> dict[str, Any]:
    """Return the plan for `supervisor/container.py`. It follows the options that Docker's containers get."""
    capabilities = supervised.capabilities(spec)
    if spec.writable_root:
        # On the sandbox's own network, a raw socket would see the service's traffic.
        capabilities = (*_ENGINE_CAPABILITIES, *([] if spec.network else ["NET_RAW"]))
    return {
        "command": runtime.COMMAND,
        "environment": runtime.ENVIRONMENT,
        "hostname": supervised.HOSTNAME,
        "service": "daytona",
        "network": spec.network,
        "first_open_port": supervised.first_open_port(spec),
        "read_only": not (spec.writable_root or spec.as_root),
        "disks": [(disk.path, supervised.tmpfs_limits(disk)) for disk in supervised.disks(spec, image)],
        "shared_memory": supervised.SHARED_MEMORY,
        "memory": spec.limits.memory,
        "processes": spec.limits.processes,
        "cpus": spec.limits.cpus,
        "capabilities": capabilities,
        "may_gain_privileges": spec.writable_root,
    }
