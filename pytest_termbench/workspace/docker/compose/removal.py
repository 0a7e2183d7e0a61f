"""Removing projects by their labels, also after their owner was killed.

A container that Compose makes does not end with us. So a detached process waits on a pipe that only we hold, and
removes all that is ours once it closes. If that process is killed too, the next run finds its file unlocked.
"""

import contextlib
import fcntl
import os
import re
import select
import subprocess
import sys
import time
import uuid
from pathlib import Path

from docker.errors import APIError

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import key
from pytest_termbench.workspace.docker.address import find_engine
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, LABEL, Engine

OWNER_LABEL = f"{LABEL}.owner"
PROJECT_LABEL = f"{LABEL}.project"
_REMOVAL_SECONDS = 60.0
_PAUSE = 0.2
_LATE_SECONDS = 2.0
"""For the engine to finish making what a killed client had asked for."""
_ANONYMOUS = re.compile(r"[0-9a-f]{64}")
# Nothing is imported until there is work, which in most runs is never.
_WAIT = f"""
import os, sys
if not os.read(0, 1):
    sys.path.append(sys.argv[3])
    from {__name__} import remove_after_owner
    remove_after_owner(sys.argv[1], int(sys.argv[2]))
"""


def remove_labelled(engine: Engine, label: str, value: str) -> bool:
    """Remove the containers, networks and volumes that have the label, and say whether all are gone."""
    api, filters = engine.api, {"label": f"{label}={value}"}
    deadline = time.monotonic() + _REMOVAL_SECONDS
    with contextlib.suppress(*ENGINE_ERRORS):
        while time.monotonic() < deadline:
            containers = api.containers(all=True, filters=filters)
            for container in containers:
                engine.remove(container["Id"])
            networks = [network["Id"] for network in api.networks(filters=filters)]
            volumes = [volume["Name"] for volume in api.volumes(filters=filters)["Volumes"] or ()]
            if not (containers or networks or volumes):
                return True
            # One that `volumes_from` shares does not go with its container.
            mounted = [mount.get("Name", "") for container in containers for mount in container.get("Mounts") or ()]
            for name in filter(_ANONYMOUS.fullmatch, mounted):
                with contextlib.suppress(APIError):
                    api.remove_volume(name)
            for remove, names in ((api.remove_network, networks), (api.remove_volume, volumes)):
                for name in names:
                    try:
                        remove(name)
                    except APIError:
                        time.sleep(_PAUSE)
    return False


class Owner:
    """This process, as the owner of projects on one engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.name = uuid.uuid4().hex
        self._file = _owners(engine) / self.name
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            draft = self._file.with_suffix(".draft")
            self._lock = os.open(draft, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            draft.rename(self._file)
            listened, self.at_work = os.pipe()
            """For Compose to inherit: it may go on making things after we are gone."""
            self._remover = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    _WAIT,
                    self.name,
                    str(listened),
                    str(Path(__file__).parents[__name__.count(".")]),
                ],
                cwd="/",
                env=os.environ | engine.cli_environment | {"TERMBENCH_CACHE": str(cache_folder())},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listened],
                start_new_session=True,
            )
        except OSError as error:
            raise AttemptError(Stop.WORKSPACE_FAILED, f"cannot prepare for Compose projects: {error}") from error
        os.close(listened)

    def close(self) -> None:
        """Remove all that is left. What cannot be removed now is left to the next run."""
        if remove_labelled(self._engine, OWNER_LABEL, self.name):
            self._file.unlink(missing_ok=True)
        self._remover.communicate(b"done")
        os.close(self.at_work)
        os.close(self._lock)


def remove_abandoned(engine: Engine) -> None:
    """Remove the projects of this machine's earlier runs that could not do so themselves."""
    for file in _owners(engine).glob("?" * 32):
        with contextlib.suppress(OSError), file.open("r+") as opened:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if remove_labelled(engine, OWNER_LABEL, file.name):
                file.unlink()


def remove_after_owner(owner: str, at_work: int) -> None:
    """Remove what a dead owner has left, again and again until its Compose processes have ended too."""
    engine = Engine(find_engine())
    while True:
        remove_labelled(engine, OWNER_LABEL, owner)
        if select.select([at_work], [], [], _PAUSE)[0]:
            break
    time.sleep(_LATE_SECONDS)
    if remove_labelled(engine, OWNER_LABEL, owner):
        (_owners(engine) / owner).unlink(missing_ok=True)


def _owners(engine: Engine) -> Path:
    return cache_folder() / "compose-owners" / key(engine.host)
