"""Starting and removing containers."""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

from docker.errors import APIError
from docker.types import LogConfig

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import runtime, supervised
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker import gateways, gpus
from pytest_termbench.workspace.docker.attachment import Attachment
from pytest_termbench.workspace.docker.engine import LABEL, NETWORK_VARIABLE, Engine
from pytest_termbench.workspace.docker.images import Images
from pytest_termbench.workspace.docker.volume import RuntimeVolume
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.network.outside import Outside
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import Disk, NetworkPolicy, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image, SupervisedWorkspace

_TMPFS_FLAGS = "rw,exec,nosuid,nodev"
_NO_BRIDGE = (
    "the engine has no default bridge, so tasks that ask for the public network get none, and may fail for that. "
    f"Set {NETWORK_VARIABLE} to the name of a network, or to `host`"
)


class EngineContainers:
    def __init__(self, engine: Engine, say: Say) -> None:
        self.engine, self._say = engine, say
        self.images = Images(engine, say)
        self.runtime = RuntimeVolume(engine, self.images)
        self.outside = Outside(lambda address: gateways.belongs_to_engine(engine, address))
        self._attached: dict[str, Attachment] = {}
        self._removals: dict[str, Future[None]] = {}
        self._lock = threading.Lock()
        self._remover = ThreadPoolExecutor(2, "termbench-remover")
        self._once: Memo[Any] = Memo()

    def start(self, spec: WorkspaceSpec) -> Workspace:
        self._once.get("clean-up", self.engine.remove_stale_containers)
        try:
            return self._start(spec)
        except AttemptError as error:
            pruned = supervised.RUNTIME in str(error) or "64-byte hexadecimal" in str(error)
            if error.fatal or not pruned:
                raise
        # Somebody has cleaned up the engine since the last start.
        self.images.forget()
        self.runtime.forget()
        return self._start(spec)

    def close(self) -> None:
        with self._lock:
            attached = dict(self._attached)
        for attachment in attached.values():
            attachment.close()
        wait([removal for name in attached if (removal := self._remove_later(name))])

    def launch(self, image: Image, options: dict[str, Any]) -> Attachment:
        """Create a container, attach to it and start it."""
        self.engine.start_reaper_if_asked()
        container = self.engine.client.create(image.identity.removeprefix("sha256:"), **options)
        name = str(container.id)
        try:
            # Attached first: from its first instant, the container ends when we do.
            attachment = self.attach(name, memory_limited=bool(options.get("mem_limit")))
            self.engine.client.start(container)
        except BaseException:
            self._remove(name)
            raise
        return attachment

    def attach(self, name: str, *, memory_limited: bool) -> Attachment:
        """Open the channel to a container. Closing it, or this object, removes the container."""
        attachment = Attachment(self.engine, name, lambda: self._remove_later(name), memory_limited=memory_limited)
        with self._lock:
            self._attached[name] = attachment
        return attachment

    def gateway(self, policy: NetworkPolicy) -> Gateway:
        """Make the way out for one attempt's containers, each of which then needs `connect`."""
        return Gateway(policy, self.outside)

    def connect(
        self, gateway: Gateway, network: str, *, before_routes: Callable[[str], None] | None = None, **more: Any
    ) -> str:
        """Lead to `gateway` all that a network namespace has no route for, and return the id of the helper that does.

        `network` is `container:ID` for the namespace of a running container. If it is the name of a network, the
        helper has a namespace of its own there, for others to join. `more` are further options for the helper.
        `before_routes` is given its id while the engine can still add networks to it.
        """
        self.runtime.ensure()
        with self.engine.doing("set up the network policy", Stop.WORKSPACE_FAILED):
            image = self.images.debian()
            options = self._on_runtime() | gateways.helper_options(self.engine, network) | more
            try:
                attachment = self.launch(image, options | {"sysctls": gateways.IPV6 | more.get("sysctls", {})})
            except APIError:
                attachment = self.launch(image, options)  # The kernel may have no IPv6.
            try:
                if before_routes:
                    before_routes(attachment.container)
            except BaseException:
                attachment.close()
                raise
        gateway.add(attachment)
        return attachment.container

    def require_gpus(self, count: int) -> None:
        """Raise `unsupported` unless the engine gives a container this many."""
        if count:
            self._once.get(("gpus", count), lambda: gpus.require(self.engine, self.images.debian(), count))

    def with_proxies(self, spec: WorkspaceSpec) -> WorkspaceSpec:
        """Give commands that have the engine's network the proxies that `docker run` would."""
        if not spec.network or spec.network_policy:
            return spec
        return replace(spec, env={**self.engine.proxy_variables, **spec.env})

    def _start(self, spec: WorkspaceSpec) -> Workspace:
        self.require_gpus(spec.gpus)
        image = self.images.resolve(spec)
        self.runtime.ensure()
        with self.engine.doing("start the container", Stop.WORKSPACE_FAILED):
            options = self.options(spec, image)
            if options["network"] is None and self.engine.build_network == "host":
                self._once.get("no bridge", lambda: self._say(_NO_BRIDGE))
            attachment = self.launch(image, options)
        if not spec.network_policy:
            return SupervisedWorkspace(attachment, self.with_proxies(spec), image)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(attachment.close)
            gateway = on_failure.enter_context(contextlib.closing(self.gateway(spec.network_policy)))
            self.connect(gateway, f"container:{attachment.container}")
            on_failure.pop_all()
        return SupervisedWorkspace(attachment, spec, image, gateway=gateway)

    def _on_runtime(self) -> dict[str, Any]:
        """Return the options of any container that runs a program of ours over its attached streams."""
        return {
            "environment": runtime.ENVIRONMENT,
            "use_config_proxy": False,
            "user": "0:0",
            "working_dir": "/",
            "stdin_open": True,
            "auto_remove": True,
            "healthcheck": {"test": ["NONE"]},
            "log_config": LogConfig(type="none"),
            "volumes": {self.runtime.volume: {"bind": supervised.RUNTIME, "mode": "ro"}},
        }

    def options(self, spec: WorkspaceSpec, image: Image) -> dict[str, Any]:
        """Return the arguments with which Docker's client creates a workspace's container."""
        limits = spec.limits
        network = self.engine.build_network if spec.installs else os.environ.get(NETWORK_VARIABLE) or None
        options = self._on_runtime() | {
            "entrypoint": runtime.COMMAND,
            "hostname": supervised.HOSTNAME,
            "labels": {LABEL: "workspace"},
            "network": network if spec.network and not spec.network_policy else "none",
            "shm_size": supervised.SHARED_MEMORY,
            "pids_limit": limits.processes,
            "mem_limit": limits.memory,
            "memswap_limit": limits.memory,
            "nano_cpus": int(min(limits.cpus, self.engine_cpus()) * 1e9) if limits.cpus else None,
            "cap_add": ["SYS_PTRACE"],
        }
        if spec.gpus:
            options["device_requests"] = [gpus.request(spec.gpus)]
        if spec.network_policy and not self.engine.is_podman:
            options |= gateways.gateway_options()
        if spec.writable_root:
            # As under Compose: the engine's own allowance of swap and /dev/shm, and a host name that can be looked up.
            del options["memswap_limit"], options["shm_size"]
            if options["network"] in ("none", "host"):
                options["extra_hosts"] = {supervised.HOSTNAME: "127.0.0.1"}
            return options
        folders = {disk.path: self._mount_options(disk) for disk in supervised.disks(spec, image)}
        options |= {"tmpfs": folders, "cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}
        options["cap_add"] = list(supervised.capabilities(spec))
        if not (spec.network or spec.network_policy or self.engine.is_podman):
            # Docker would name the host's servers. With no route to those, a lookup is never sent, and so never seen.
            options |= {"dns": ["127.0.0.1"], "dns_search": ["."]}
        if spec.as_root:
            ports = (
                {} if spec.network else {"net.ipv4.ip_unprivileged_port_start": str(supervised.first_open_port(spec))}
            )
            return options | {"sysctls": ports}
        if self.engine.is_podman:
            folders.setdefault("/var/tmp", "ro")  # It would make this one writable, with no cap.
        return options | {"read_only": True}

    def _mount_options(self, disk: Disk) -> str:
        if not self.engine.is_podman:
            return f"{_TMPFS_FLAGS},{supervised.tmpfs_limits(disk)}"
        # Podman knows no cap on files; there the cap on memory ends a flood of them.
        if disk.files:
            raise AttemptError(Stop.UNSUPPORTED, f"Podman cannot limit the number of files on the disk {disk.path}")
        return ",".join([_TMPFS_FLAGS, *([f"size={disk.size}"] if disk.size else []), "notmpcopyup"])

    def engine_cpus(self) -> int:
        """Return the engine's number of processors, as it refuses a limit above that."""
        return int(self._once.get("processors", lambda: self.engine.api.info()["NCPU"]))

    def _remove_later(self, name: str) -> Future[None] | None:
        """Have a container removed, once, and return that work unless it is over."""
        # The interpreter may be leaving; the engine then removes the container by itself.
        with self._lock, contextlib.suppress(RuntimeError):
            if name in self._attached and name not in self._removals:
                self._removals[name] = self._remover.submit(self._remove, name)
            return self._removals.get(name)
        return None

    def _remove(self, name: str) -> None:
        self.engine.remove(name)
        with self._lock:
            self._removals.pop(name, None)
            if attachment := self._attached.pop(name, None):
                attachment.release()
