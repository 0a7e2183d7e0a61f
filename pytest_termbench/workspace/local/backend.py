"""Starting sandboxes."""

import contextlib
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, supervised
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.layers import layer_key
from pytest_termbench.workspace.local.bubblewrap import Bubblewrap, folder, resolver
from pytest_termbench.workspace.local.roots import Roots, unpacked_path
from pytest_termbench.workspace.protocol import Workspace
from pytest_termbench.workspace.spec import DebianRoot, Dockerfile, NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervisor.accounts import AGENT_ID
from pytest_termbench.workspace.supervisor.wire import PIECE

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PATIENCE = 30


class Sandbox:
    """The channel to one bubblewrap process."""

    def __init__(self, command: list[str]) -> None:
        self._socket, far_end = socket.socketpair()
        with far_end:
            fd = far_end.fileno()
            self._process = subprocess.Popen(
                command, stdin=fd, stdout=fd, stderr=subprocess.PIPE, cwd="/", start_new_session=True
            )
        self._last_words = ""
        self._reading = threading.Lock()
        self._closed = False

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> bytes:
        return self._socket.recv(PIECE // 4)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._closed = True

    def post_mortem(self) -> str:
        self.wait(patience=2)
        return self._last_words or f"its supervisor ended with status {self._process.returncode}"

    def is_gone(self) -> bool:
        return self._closed and self._process.poll() is not None

    def wait(self, patience: float = _PATIENCE) -> None:
        self.close()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._reading:
            if (errors := self._process.stderr) and not errors.closed:
                with errors:
                    self._last_words = errors.read(4096).decode(errors="replace").strip()
        self._socket.close()


class LocalBackend:
    name = "local"

    def __init__(self, say: Say) -> None:
        self._say = say
        self._roots: Memo[tuple[Path, Path]] = Memo()
        self._sandboxes: set[Sandbox] = set()
        # A sandbox dies with the thread that started it, so all are started by one that lasts.
        self._starter = ThreadPoolExecutor(1, "termbench-sandboxes")

    def check(self) -> None:
        if problem := sandbox_problem():
            raise AttemptError(Stop.WORKSPACE_FAILED, problem, fatal=True)
        if not (unpacked_path().exists() or debian.tar_path().exists() or shutil.which("mmdebstrap")):
            message = f"the local sandbox needs mmdebstrap to build its Debian root: {debian.INSTALL_BUILDER}"
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)

    def start(self, spec: WorkspaceSpec) -> Workspace:
        packages = _supported_packages(spec)
        bubblewrap = Bubblewrap()
        root, supervisor = self._roots.get(
            (packages, *(layer_key("", layer) for layer in spec.layers)),
            lambda: self._build(bubblewrap, packages, spec),
        )
        image = supervised.Image(f"{debian.root_name(packages)}{f'+{root.name}' if spec.layers else ''}")
        size = ["--size", str(spec.limits.disk)] if spec.limits.disk else []
        command = bubblewrap.command(
            *("--uid", str(AGENT_ID), "--gid", str(AGENT_ID), "--as-pid-1", "--disable-userns"),
            *("--cap-add", "CAP_DAC_OVERRIDE", *bubblewrap.read_only(root), *(resolver() if spec.network else [])),
            *("--ro-bind", bubblewrap.source(supervisor), supervised.RUNTIME, "--proc", "/proc", "--dev", "/dev"),
            *("--size", str(supervised.SHARED_MEMORY), "--perms", "1777", "--tmpfs", "/dev/shm"),
            *(word for path in supervised.writable_folders(spec, image) for word in (*size, "--tmpfs", path)),
            *("--remount-ro", "/dev", "--remount-ro", "/", "/usr/bin/python3", *supervised.PYTHON_ARGUMENTS),
            network=spec.network,
        )
        for gone in filter(Sandbox.is_gone, self._sandboxes.copy()):
            self._sandboxes.discard(gone)
            gone.wait()
        try:
            sandbox = self._starter.submit(Sandbox, command).result()
        except OSError as error:
            raise AttemptError(Stop.WORKSPACE_FAILED, f"cannot start bubblewrap: {error}") from error
        self._sandboxes.add(sandbox)
        return supervised.SupervisedWorkspace(sandbox, spec, image, confined=True)

    def close(self) -> None:
        while self._sandboxes:
            self._sandboxes.pop().wait()

    def _build(self, bubblewrap: Bubblewrap, packages: tuple[str, ...], spec: WorkspaceSpec) -> tuple[Path, Path]:
        roots = Roots(bubblewrap, self._say)
        root = roots.debian(packages)
        supervisor = roots.supervisor(root)
        for layer in spec.layers:
            root = roots.layered(root, layer)
        return root, supervisor


def _supported_packages(spec: WorkspaceSpec) -> tuple[str, ...]:
    match spec.image:
        case NamedImage(reference):
            wish = f"the image {reference}"
        case Dockerfile():
            wish = "a Dockerfile"
        case DebianRoot(packages):
            if not spec.writable_root:
                return packages
            wish = "a writable root"
    raise AttemptError(
        Stop.UNSUPPORTED,
        f"the local back end cannot run {wish}; start Docker or Podman and use --bench-workspace=docker",
    )


def sandbox_problem() -> str | None:
    """Why bubblewrap cannot make a sandbox here, with the remedy."""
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
    complaint = trial.stderr.strip()
    return f"the local sandbox cannot start ({complaint}). {_remedy(complaint)}"


def _remedy(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "Install bubblewrap 0.8 or later"
    if complaint.startswith(("unshare:", "mount:")):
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
