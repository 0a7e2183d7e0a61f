"""A sandbox whose user is root: which of the host's ids it gets, and its command line."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import supervised
from pytest_termbench.workspace.local import overlay
from pytest_termbench.workspace.local.bubblewrap import folder, isolation
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervisor.kernel_files import read
from pytest_termbench.workspace.supervisor.wire import MAX_FILES

NEEDS = (
    "`user: root` on the local back end needs Linux 6.6 or later, user namespaces that AppArmor does not restrict, "
    f"and for an ordinary user the package uidmap and {overlay.IDS} ids in each of /etc/subuid and /etc/subgid "
    "(sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER). Or use --bench-workspace=docker"
)
_UNASSIGNED = 0x70000000
"""Ids that neither useradd nor systemd gives out."""
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
Maps = dict[str, list[list[int]]]


def unavailable(cause: str) -> AttemptError:
    return AttemptError(Stop.UNSUPPORTED, f"this machine cannot give a workspace a root user ({cause}). {NEEDS}")


def id_maps() -> Maps:
    """Return the ranges of uids and of gids, each as its first id inside, its first on the host, and its length.

    An ordinary user is root inside. The host's root never is, and lends no id that it uses itself.
    """
    if os.getuid() == 0:
        return {kind: [[0, next(_granted(kind), _UNASSIGNED), overlay.IDS]] for kind in ("uid", "gid")}
    maps = {}
    for kind, own in (("uid", os.getuid()), ("gid", os.getgid())):
        if not shutil.which(f"new{kind}map"):
            raise unavailable(f"there is no new{kind}map")
        if not (first := next(_granted(kind), None)):
            raise unavailable(f"/etc/sub{kind} has no range for you")
        maps[kind] = [[0, own, 1], [1, first, overlay.IDS - 1]]
    return maps


def _granted(kind: str) -> Iterator[int]:
    """Yield the start of each long enough range of ids that this user may lend."""
    import pwd  # Not at the top, as other platforms import this module too.

    names = {str(os.getuid())}
    with contextlib.suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    for line in read(f"/etc/sub{kind}").decode(errors="replace").splitlines():
        match line.strip().split(":"):
            case [name, first, count] if name in names and first.isdecimal() and count.isdecimal():
                if int(first) and int(count) >= overlay.IDS:
                    yield int(first)


def check() -> None:
    """Raise if such a sandbox cannot be made here, which is found out by trying it on an empty root."""
    with tempfile.TemporaryDirectory(dir=folder()) as empty:
        os.chmod(empty, 0o755)
        start = _overlay(lower=empty, runtime=empty, owners=None, disks=[], size=None, processes=None)
        command = [*start, *isolation(network=False), "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, cwd="/")
    if trial.returncode:
        raise unavailable("; ".join(dict.fromkeys(trial.stderr.strip().splitlines())))


def command(spec: WorkspaceSpec, image: supervised.Image, paths: dict[str, Path]) -> list[str]:
    """Return the start of the sandbox's command line. `paths` are the `lower` root, its `owners` and the `runtime`."""
    disks = [(disk.path, supervised.tmpfs_limits(disk)) for disk in supervised.disks(spec, image)]
    capabilities = [word for name in supervised.ROOT_CAPABILITIES for word in ("--cap-add", f"CAP_{name}")]
    return [
        *_overlay(**paths, disks=disks, size=spec.limits.disk, processes=spec.limits.processes),
        *(*isolation(network=spec.network), "--cap-drop", "ALL", *capabilities),
        *("--bind", overlay.ROOT, "/", "--ro-bind", overlay.RUNTIME, supervised.RUNTIME),
        # Not bubblewrap's own /dev, which has no limit on its size and so would have to be read-only. Logs need it.
        *("--size", str(supervised.SHARED_MEMORY), "--tmpfs", "/dev", "--dev-bind", overlay.TERMINALS, "/dev/pts"),
        *(word for name in _DEVICES for word in ("--dev-bind", f"/dev/{name}", f"/dev/{name}")),
        *(word for name, target in _LINKS.items() for word in ("--symlink", target, f"/dev/{name}")),
    ]


def _overlay(**plan: object) -> list[str]:
    plan |= {"maps": id_maps(), "files": MAX_FILES}
    return [sys.executable, "-I", "-S", overlay.__file__, json.dumps(plan, default=str)]
