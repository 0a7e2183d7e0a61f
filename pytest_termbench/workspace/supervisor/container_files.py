"""A container's view of the files: the machine's root file system, and none of the machine's other mounts."""

from __future__ import annotations

import os

from . import container_calls as calls
from .container_calls import BIND, NO_DEVICES, NO_PROGRAMS, NO_SET_ID, READ_ONLY, STAGE, make_read_only, mount
from .kernel_files import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

GROUPS = f"{STAGE}/groups"
"""The container's own control groups, laid out as in /sys/fs/cgroup."""
_RUNTIME = "/.termbench"
_DEVICES = ("full", "null", "random", "tty", "urandom", "zero")
_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
# As Docker has them. The kernel's command line is added, as a virtual machine may get its secrets there.
_READ_ONLY = ("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger")
_HIDDEN = (
    "/proc/acpi",
    "/proc/cmdline",
    "/proc/kcore",
    "/proc/keys",
    "/proc/scsi",
    "/proc/timer_list",
    "/sys/firmware",
)
_SERVICE_FOLDERS = ("/", "/etc", "/opt", "/root", "/run", "/tmp", "/usr/local/bin", "/var/lib", "/var/log", "/var/tmp")
_INERT = NO_SET_ID | NO_DEVICES | NO_PROGRAMS


def make_stage() -> None:
    calls.call("unshare", calls.NEW_MOUNTS)
    mount("", "/", flags=calls.RECURSIVE | calls.PRIVATE)
    os.umask(0o022)
    os.makedirs(STAGE, exist_ok=True)
    mount("tmpfs", STAGE, "tmpfs", options="mode=755")
    os.mkdir(GROUPS)
    mount("tmpfs", GROUPS, "tmpfs", options="mode=755")


def enter(plan: dict[str, Any]) -> None:
    """Change to the container's root. Mounts are made from inside it, so that no link in the image leads out."""
    files = _network_files(plan["hostname"], has_network=plan["network"])
    for name, data in files.items():
        with open(f"{STAGE}/{name}", "wb") as file:
            file.write(data)
    stage, devices = (f"/proc/self/fd/{os.open(folder, os.O_PATH)}" for folder in (STAGE, "/dev"))
    os.mkdir(f"{STAGE}/root")
    mount("/", f"{STAGE}/root", flags=BIND)
    os.chdir(f"{STAGE}/root")
    # On top of the old root, so that `..` leads nowhere even for a process that may call chroot.
    mount(".", "/", flags=calls.MOVE)
    os.chroot(".")
    os.chdir("/")

    _mount_new("proc", "/proc", _INERT)
    _mount_devices(devices, plan["shared_memory"])
    _mount_new("sysfs", "/sys", _INERT | READ_ONLY)
    if os.path.isdir("/sys/fs/cgroup"):
        mount(f"{stage}/groups", "/sys/fs/cgroup", flags=BIND | calls.RECURSIVE)
        for path in ("/sys/fs/cgroup", *(each.path for each in os.scandir("/sys/fs/cgroup"))):
            if os.path.ismount(path):
                make_read_only(path)
    for name in files:
        _mount_file(f"{stage}/{name}", f"/etc/{name}")
    _protect(_RUNTIME)
    for path in filter(os.path.exists, _files_of(plan["service"])):
        _hide(path)
    for path, options in plan["disks"]:
        _mount_new("tmpfs", path, NO_SET_ID | NO_DEVICES, options)
    mount("", "/", flags=BIND | calls.REMOUNT | NO_DEVICES | (READ_ONLY if plan["read_only"] else 0))


def protect_kernel_files() -> None:
    for path in filter(os.path.exists, _READ_ONLY):
        _protect(path)
    for path in filter(os.path.exists, _HIDDEN):
        _hide(path)


def _network_files(hostname: str, *, has_network: bool) -> dict[str, bytes]:
    hosts = f"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t{hostname}\n".encode()
    return {
        "hostname": f"{hostname}\n".encode(),
        "hosts": hosts + (read("/etc/hosts") if has_network else b""),
        # With no route to a server, a lookup would never be sent, and so never seen.
        "resolv.conf": read("/etc/resolv.conf") if has_network else b"nameserver 127.0.0.1\n",
    }


def _mount_new(kind: str, path: str, flags: int, options: str = "") -> None:
    os.makedirs(path, exist_ok=True)
    mount(kind, path, kind, flags, options)


def _mount_file(source: str, path: str) -> None:
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.close(os.open(target, os.O_CREAT | os.O_RDONLY, 0o644))
    mount(source, target, flags=BIND)


def _mount_devices(source: str, shared_memory: int) -> None:
    """Give the usual devices. No writable mount honours another, so a node that root makes opens nothing."""
    _mount_new("tmpfs", "/dev", NO_SET_ID | NO_DEVICES, "mode=755,size=64m")
    for name in _DEVICES:
        _mount_file(f"{source}/{name}", f"/dev/{name}")
    _mount_new("devpts", "/dev/pts", NO_SET_ID | NO_PROGRAMS, "newinstance,ptmxmode=666,mode=620,gid=5")
    _mount_new("tmpfs", "/dev/shm", _INERT, f"mode=1777,size={shared_memory}")
    for name, target in _LINKS.items():
        os.symlink(target, f"/dev/{name}")


def _files_of(service: str) -> list[str]:
    """Return what bears the name of the machine's own service, in the folders where one would put its files."""
    folders = filter(os.path.isdir, _SERVICE_FOLDERS)
    return [each.path for folder in folders for each in os.scandir(folder) if service in each.name.lower()]


def _protect(path: str) -> None:
    mount(path, path, flags=BIND)
    make_read_only(path)


def _hide(path: str) -> None:
    if os.path.isdir(path):
        mount("tmpfs", path, "tmpfs", _INERT | READ_ONLY, "mode=755")
    else:
        mount("/dev/null", path, flags=BIND)
