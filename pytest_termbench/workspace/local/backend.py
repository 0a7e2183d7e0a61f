"""Starting sandboxes."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, supervised
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.layers import layer_key
from pytest_termbench.workspace.local import system
from pytest_termbench.workspace.local.bubblewrap import Bubblewrap, folder, resolver
from pytest_termbench.workspace.local.roots import Roots, unpacked_path
from pytest_termbench.workspace.local.sandbox import Sandbox
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.services import ABILITIES
from pytest_termbench.workspace.spec import DebianRoot, Disk, Dockerfile, NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervisor.accounts import AGENT_ID

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# A sandbox dies with the thread that started it, so all are started by one that lasts as long as the process.
_STARTER = ThreadPoolExecutor(1, "termbench-sandboxes")


class LocalBackend:
    name = "local"
    abilities = frozenset(ABILITIES)

    def __init__(self, say: Say) -> None:
        self._say = say
        self._roots: Memo[tuple[Path, Path]] = Memo()
        self._trials: Memo[None] = Memo()
        self._bubblewrap: Memo[Bubblewrap] = Memo()
        self._names: Memo[str] = Memo()
        self._openings: Memo[list[str]] = Memo()
        self._sandboxes: set[Sandbox] = set()
        self._lock = threading.Lock()

    def check(self) -> None:
        if problem := sandbox_problem():
            raise AttemptError(Stop.WORKSPACE_FAILED, problem, fatal=True)
        if not (unpacked_path().exists() or debian.tar_path().exists() or shutil.which("mmdebstrap")):
            message = f"the local sandbox needs mmdebstrap to build its Debian root: {debian.INSTALL_BUILDER}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        packages = _supported_packages(spec)
        bubblewrap = self._bubblewrap.get(None, Bubblewrap)
        if spec.as_root:
            self._trials.get("as root", system.check)
        root, supervisor = self._roots.get(
            (packages, *(layer_key("", layer) for layer in spec.layers)),
            lambda: self._build(bubblewrap, packages, spec),
        )
        name = self._names.get(packages, lambda: debian.root_name(packages))
        image = supervised.Image(f"{name}{f'+{root.name}' if spec.layers else ''}")
        if spec.as_root:
            lower, owners = self._roots.get(("as root", root), lambda: self._for_root(bubblewrap, packages, root))
            start = system.command(spec, image, {"lower": lower, "owners": owners, "runtime": supervisor})
        else:
            opening = self._openings.get(
                (root, supervisor, spec.network), lambda: _as_agent(bubblewrap, root, supervisor, network=spec.network)
            )
            disks = (word for disk in supervised.disks(spec, image) for word in _tmpfs(disk))
            start = [*opening, *disks, "--dev", "/dev"]
        command = [
            *(*start, "--as-pid-1", *(resolver() if spec.network else []), "--proc", "/proc"),
            *("--perms", "1777", *_tmpfs(Disk("/dev/shm", supervised.SHARED_MEMORY))),
            *(
                ["--ro-bind", "/proc/sys", "/proc/sys"]
                if spec.as_root
                else ["--remount-ro", "/dev", "--remount-ro", "/"]
            ),
            *("/usr/bin/python3", *supervised.PYTHON_ARGUMENTS),
        ]
        self._release(Sandbox.is_gone)
        try:
            sandbox = _STARTER.submit(Sandbox, command).result()
        except OSError as error:
            raise AttemptError(Stop.WORKSPACE_FAILED, f"cannot start bubblewrap: {error}") from error
        with self._lock:
            self._sandboxes.add(sandbox)
        return supervised.SupervisedWorkspace(
            sandbox, spec, image, confined=True, host_has_killed=sandbox.host_has_killed
        )

    def close(self) -> None:
        self._release(lambda _: True)

    def _release(self, chosen: Callable[[Sandbox], bool]) -> None:
        with self._lock:
            sandboxes = list(filter(chosen, self._sandboxes))
        for sandbox in sandboxes:
            sandbox.release()
        with self._lock:
            self._sandboxes.difference_update(sandboxes)

    def _build(self, bubblewrap: Bubblewrap, packages: tuple[str, ...], spec: WorkspaceSpec) -> tuple[Path, Path]:
        roots = Roots(bubblewrap, self._say)
        root = roots.debian(packages)
        supervisor = roots.supervisor(root)
        for layer in spec.layers:
            root = roots.layered(root, layer)
        return root, supervisor

    def _for_root(self, bubblewrap: Bubblewrap, packages: tuple[str, ...], root: Path) -> tuple[Path, Path]:
        roots, maps = Roots(bubblewrap, self._say), system.id_maps()
        lower = roots.owned_by(root, maps["uid"][0][1], maps["gid"][0][1]) if bubblewrap.as_root else root
        return lower, roots.owners(packages)


def _as_agent(bubblewrap: Bubblewrap, root: Path, supervisor: Path, *, network: bool) -> list[str]:
    """Return the start of the command, which is the same for every sandbox on this root."""
    return bubblewrap.command(
        *("--uid", str(AGENT_ID), "--gid", str(AGENT_ID), "--disable-userns", "--cap-add", "CAP_DAC_OVERRIDE"),
        *(*bubblewrap.read_only(root), "--ro-bind", bubblewrap.source(supervisor), supervised.RUNTIME),
        network=network,
    )


def _tmpfs(disk: Disk) -> list[str]:
    return [*(["--size", str(disk.size)] if disk.size else []), "--tmpfs", disk.path]


def _supported_packages(spec: WorkspaceSpec) -> tuple[str, ...]:
    match spec.image:
        case NamedImage(reference):
            wanted = f"the image {reference}"
        case Dockerfile():
            wanted = "a Dockerfile"
        case DebianRoot(packages):
            if not spec.writable_root:
                return packages
            wanted = "a writable root"
    raise AttemptError(
        Stop.UNSUPPORTED,
        f"the local back end cannot run {wanted}; start Docker or Podman and use --bench-workspace=docker",
    )


def sandbox_problem() -> str | None:
    """Return why bubblewrap cannot make a sandbox here, with the remedy, or None if it can."""
    if sys.platform != "linux":
        return "the local sandbox needs Linux"
    if not shutil.which("bwrap"):
        return f"the local sandbox needs bubblewrap and mmdebstrap: sudo apt-get install bubblewrap {debian.BUILDER}"
    try:
        if not folder().is_dir():
            folder().mkdir(parents=True, exist_ok=True)
            folder().chmod(0o755)
    except OSError as error:
        return f"cannot write to the cache: {error}. Set TERMBENCH_CACHE to another folder"
    system = [word for path in ("/usr", "/bin", "/lib", "/lib64", "/nix") for word in ("--ro-bind-try", path, path)]
    command = Bubblewrap().command("--disable-userns", *system, "--proc", "/proc", "/bin/sh", "-c", ":")
    try:
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, cwd="/")
    except OSError as error:
        return f"the local sandbox cannot start ({error}): sudo apt-get install util-linux"
    if trial.returncode == 0:
        return None
    stderr = trial.stderr.strip()
    return f"the local sandbox cannot start ({stderr}). {_remedy(stderr)}"


def _remedy(stderr: str) -> str:
    if "Unknown option" in stderr:
        return "Install bubblewrap 0.8 or later"
    if stderr.startswith(("unshare:", "mount:")):
        return (
            "Set TERMBENCH_CACHE to a folder that every user can enter, such as /var/cache/termbench. "
            "A container must also allow user namespaces, or be given an engine through DOCKER_HOST"
        )
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Give bwrap a profile that allows `userns`, "
            f"or lift the restriction: sudo sysctl kernel.{_APPARMOR_SWITCH.name}=0"
        )
    return (
        "It needs unprivileged user namespaces: check the sysctls user.max_user_namespaces and "
        "kernel.unprivileged_userns_clone, and in a container, its seccomp and /proc restrictions"
    )
