"""What a workspace is to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

MIB = 1024 * 1024


@dataclass(frozen=True)
class DebianRoot:
    """Our own root, with a pack's further packages. Every back end can run it."""

    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class NamedImage:
    """An image that the engine has or can pull."""

    reference: str
    platform: str | None = None


@dataclass(frozen=True)
class Dockerfile:
    """A build context, built once for its content."""

    context: Path
    timeout: float = 600.0
    file: str = "Dockerfile"
    """Relative to `context`, or absolute."""
    args: tuple[tuple[str, str], ...] = ()
    target: str | None = None
    platform: str | None = None


@dataclass(frozen=True)
class Layer:
    """An addition to an image, made once for its content: host files by absolute target path, then a script.

    The script runs in bash as root, with the network, inside the image.
    """

    name: str
    files: tuple[tuple[str, Path], ...] = ()
    script: str = ""


@dataclass(frozen=True)
class Limits:
    """None leaves a resource unlimited."""

    processes: int | None = 256
    memory: int | None = 1024 * MIB
    disk: int | None = 256 * MIB
    """For each writable folder of a read-only root."""
    cpus: float | None = None
    output: int = 32 * 1024
    """Bytes kept of each stream of a command."""


@dataclass(frozen=True)
class Disk:
    """An empty file system of its own, which can be filled. None leaves its bytes or its files at the usual limit."""

    path: str
    size: int | None = None
    files: int | None = None


@dataclass(frozen=True)
class NetworkPolicy:
    """What a workspace may reach outside itself."""

    mode: Literal["public", "no-network", "allowlist"]
    hosts: tuple[str, ...] = ()
    """Of an allow-list: names, `*.suffix`, addresses and CIDR ranges."""
    user_hosts: tuple[str, ...] = ()
    """More such entries, from the user and not the task. Only these may lead to the host itself."""


@dataclass(frozen=True)
class Compose:
    """A Compose project, of which the workspace is one service."""

    file: Path
    task: Path
    """The folder whose files the project may use."""
    service: str = "main"
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """All that the file's `${NAME}` can see, beside its own `.env`."""
    log_folders: tuple[tuple[str, str], ...] = ()
    """Host paths that the file may mount as ours, each with the folder of the workspace that it stands for."""
    allowed: frozenset[str] = frozenset()
    """Of `HOST_ACCESS`."""
    fills_in_service: bool = True
    """As in Harbor: the service has the spec's image and an endless sleep unless the file gives it others."""
    replaces_image: bool = False
    """The service has the spec's image whatever the file says."""
    awaits_service: bool = True
    """The start is not over until the service's own health check passes."""
    timeout: float = 600.0
    """The seconds for each build, and for the start."""


@dataclass(frozen=True)
class WorkspaceSpec:
    """By default: an ordinary user, no network, and only the working directory, /tmp and home to write in."""

    image: DebianRoot | NamedImage | Dockerfile = field(default_factory=DebianRoot)
    layers: tuple[Layer, ...] = ()
    writable_root: bool = False
    """Run the image as its makers meant: writable, with its own user, directory and entry point."""
    user: str | None = None
    """None is the image's user under `writable_root`, and otherwise our unprivileged one."""
    workdir: str | None = "/workspace"
    """None is the image's."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the image's variables. The host's are never passed."""
    network: bool = False
    limits: Limits = field(default_factory=Limits)
    installs: bool = False
    """No agent works here. It downloads software for the harness, so its `network` is that of image builds."""
    as_root: bool = False
    """The default workspace, but writable throughout, with root as its user and the image's other users."""
    disks: tuple[Disk, ...] = ()
    """Only with `as_root`."""
    services: bool = False
    """The workspace is a `ServiceHost`, and has the commands `service`, `systemctl` and `journalctl`."""
    compose: Compose | None = None
    """Only with `writable_root`. The workspace is then a `SidecarHost`."""
    network_policy: NetworkPolicy | None = None
    """In place of `network`: the first policy of a workspace that is a `NetworkSwitch`."""
    gpus: int = 0
