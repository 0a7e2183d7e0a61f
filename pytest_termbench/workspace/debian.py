"""Our Debian root: its definition, and making it as a tar file with mmdebstrap."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from pytest_termbench.support.places import cache_folder, shipped
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Say, key, made_once

SUITE = "bookworm"
OFFICIAL_IMAGE = f"debian:{SUITE}-slim"
STABLE_TAG = "termbench/debian:1"
"""The name by which a task asks for our root."""
BUILDER = "mmdebstrap debian-archive-keyring uidmap"
INSTALL_BUILDER = f"sudo apt-get install {BUILDER}"
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*")
# mmdebstrap copies in the host's name and resolver.
_OWN_NAMES = """
rm -f /etc/resolv.conf /etc/hostname
: > /etc/resolv.conf
echo workspace > /etc/hostname
printf '127.0.0.1 localhost workspace\\n::1 localhost\\n' > /etc/hosts
"""
# Ends the build when our end of its standard input closes, as it does even after kill -9.
_END_WITH_OWNER = 'exec 3<&0; (read -r _ <&3; kill -TERM 0) >/dev/null 2>&1 & trap : TERM; "$@" </dev/null 3<&-'


def definition(name: str) -> str:
    return (shipped("fixtures") / "image" / name).read_text()


def packages(extra: tuple[str, ...] = ()) -> list[str]:
    for name in extra:
        if not _PACKAGE_NAME.fullmatch(name):
            raise AttemptError(Stop.IMAGE_FAILED, f"{name!r} is not the name of a Debian package")
    listed = [line for line in definition("packages.txt").splitlines() if line and not line.startswith("#")]
    return sorted({*listed, *extra})


def install_script(extra: tuple[str, ...]) -> str:
    """Return the script that installs our root's packages and these."""
    return apt_script(packages(extra))


def apt_script(names: list[str]) -> str:
    return (
        "set -e; export DEBIAN_FRONTEND=noninteractive; apt-get update -qq; "
        f"apt-get install -qy --no-install-recommends {' '.join(names)}; "
        "apt-get clean; rm -rf /var/lib/apt/lists/*"
    )


def root_name(extra: tuple[str, ...] = ()) -> str:
    return f"debian-{key(SUITE, packages(extra), definition('finish.sh'))}"


def tar_path(extra: tuple[str, ...] = ()) -> Path:
    return cache_folder() / "roots" / f"{root_name(extra)}.tar"


def root_tar(extra: tuple[str, ...], say: Say) -> Path:
    """Return the root's archive, first building it if the cache has none."""
    return made_once(tar_path(extra), lambda draft: _bootstrap(extra, draft, say), say)


def tail(log: str, lines: int = 15) -> str:
    """Return the end of a log, indented for a message."""
    return "\n".join(f"    {line[:300]}" for line in log.strip().splitlines()[-lines:])


def _bootstrap(extra: tuple[str, ...], target: Path, say: Say) -> None:
    if not shutil.which("mmdebstrap"):
        message = f"the Debian root cannot be built without mmdebstrap: {INSTALL_BUILDER}"
        raise AttemptError(Stop.IMAGE_FAILED, message, fatal=not extra)
    say(f"building the Debian root with mmdebstrap, once, in {target.parent} (about a minute)")
    command = [
        *("sh", "-c", _END_WITH_OWNER, "sh", "mmdebstrap", "--variant=apt", "--format=tar"),
        f"--include={','.join(packages(extra))}",
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
        f'--customize-hook=chroot "$1" sh -c {shlex.quote(definition("finish.sh") + _OWN_NAMES)}',
        *(SUITE, "-"),
    ]
    # An ordinary user builds under other ids, which may not be let into that user's own TMPDIR.
    env = {**os.environ, "TMPDIR": "/var/tmp", "LC_ALL": "C.UTF-8", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    log = []
    with target.open("wb") as tar:
        pipe = subprocess.PIPE
        build = subprocess.Popen(command, stdin=pipe, stdout=tar, stderr=pipe, env=env, cwd="/", start_new_session=True)
    assert build.stdin
    assert build.stderr
    with build, build.stdin:
        for raw in build.stderr:
            log.append(line := raw.decode(errors="replace"))
            if line.startswith(("I: downloading", "I: installing", "I: creating tarball")):
                say(f"Debian root: {line[3:].strip()}")
        build.wait()
    if build.returncode:
        remedy = f"Check the pack's packages ({', '.join(extra)}). " if extra else ""
        raise AttemptError(
            Stop.IMAGE_FAILED,
            f"mmdebstrap could not build the Debian root:\n{tail(''.join(log))}\n{remedy}It needs to reach Debian's "
            f"archive, and an ordinary user needs a line in /etc/subuid and these packages: {INSTALL_BUILDER}",
            fatal=not extra,
        )
