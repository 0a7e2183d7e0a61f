"""The keys of a Compose file that we know. Any other is refused by name."""

from collections.abc import Iterator, Mapping
from typing import Any

MAIN_IMAGE = "termbench-main"
"""The name by which a file's variables know the image of the agent's service."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


PASSED = _names(
    """
    cap_drop command cpu_count cpu_percent cpu_period cpu_quota cpu_shares cpus cpuset depends_on dns dns_opt
    dns_search domainname entrypoint environment expose extra_hosts group_add healthcheck hostname init links
    mem_limit mem_reservation mem_swappiness memswap_limit pids_limit read_only scale shm_size stdin_open stop_signal
    sysctls tmpfs tty ulimits user working_dir
    """
)
"""Of a service. They concern only its own container."""
PRIVILEGES = _names("cgroup_parent cpu_rt_period cpu_rt_runtime oom_kill_disable privileged")
DEVICES = _names("blkio_config device_cgroup_rules devices")
NAMESPACES = _names("cgroup ipc network_mode pid userns_mode uts")
VETTED = (
    PRIVILEGES
    | DEVICES
    | NAMESPACES
    | _names("cap_add external_links gpus oom_score_adj post_start runtime security_opt use_api_socket volumes_from")
)
"""They are passed on too, if their values are harmless or allowed."""
_REWRITTEN = _names(
    "build configs container_name deploy env_file extends image mac_address networks platform restart secrets volumes"
)
_DROPPED = _names(
    """
    annotations attach develop isolation label_file labels logging ports pre_stop profiles pull_policy
    pull_refresh_after stop_grace_period
    """
)
"""Nothing in a container can notice them."""
_SERVICE = PASSED | VETTED | _REWRITTEN | _DROPPED
_BUILD = _names(
    """
    args context dockerfile dockerfile_inline target
    cache_from cache_to isolation labels network no_cache no_cache_filter platforms provenance pull sbom shm_size
    tags ulimits
    """
)
"""Those of the first line are used."""
_TOP = _names("configs include name networks secrets services version volumes")
_MOUNTS = ("bind", "volume", "tmpfs")


def impossible(model: Mapping[str, Any], main: str | None) -> Iterator[str]:
    """Yield what no option allows, in a file as it was written or in Compose's model of it."""
    yield from _unknown("", model, _TOP)
    for name, service in mapping(model.get("services")).items():
        place = f"services.{name}."
        settings = mapping(service)
        yield from _unknown(place, settings, _SERVICE)
        yield from _unknown(f"{place}build.", mapping(settings.get("build")), _BUILD)
        for mount in sequence(settings.get("volumes")):
            if (kind := mapping(mount).get("type", "bind")) not in _MOUNTS and "$" not in str(kind):
                yield f"{place}volumes of type {kind}"
        if name == main:
            yield from (f"{place}{setting} (the agent's service)" for setting in _impossible_for_main(settings))


def _impossible_for_main(service: Mapping[str, Any]) -> Iterator[str]:
    if service.get("read_only") is True:  # The tests and the solution are copied in.
        yield "read_only"
    if service.get("pid"):  # The supervisor must be the first process.
        yield "pid"
    if service.get("group_add"):  # Commands get their groups from the image.
        yield "group_add"
    for key, count in (("scale", service.get("scale")), ("replicas", mapping(service.get("deploy")).get("replicas"))):
        if isinstance(count, int) and count != 1:
            yield f"{key}: {count}"


def _unknown(place: str, settings: Mapping[str, Any], known: frozenset[str]) -> Iterator[str]:
    return (f"{place}{key}" for key in settings if key not in known and not str(key).startswith("x-"))


def mapping(value: object) -> Mapping[str, Any]:
    """Return the value if it is a mapping. Compose itself reports one of the wrong type."""
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    """Return a value that may be one item or several as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]
