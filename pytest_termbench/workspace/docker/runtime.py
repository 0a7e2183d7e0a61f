"""The read-only volume from which the supervisor runs in any image: our Python, its libraries and their loader."""

import contextlib
import os
import tempfile
from pathlib import Path

from docker.errors import ContainerError, NotFound

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, layers
from pytest_termbench.workspace.cache import key, locked
from pytest_termbench.workspace.docker.engine import LABEL, Engine
from pytest_termbench.workspace.docker.images import Images
from pytest_termbench.workspace.spec import Layer
from pytest_termbench.workspace.supervised import PYTHON_ARGUMENTS, RUNTIME

COMMAND = [f"{RUNTIME}/bin/ld.so", "--library-path", f"{RUNTIME}/lib", f"{RUNTIME}/bin/init", *PYTHON_ARGUMENTS]
ROUTER_COMMAND = [word.replace("supervisor.main", "supervisor.router") for word in COMMAND]
ENVIRONMENT = {"LD_PRELOAD": "", "LD_AUDIT": "", "LC_ALL": "C", "OPENSSL_CONF": "/dev/null"}
"""Keeps the image's settings away from the supervisor. Commands get their variables over the channel."""
# The lock in the volume also holds between hosts that share the engine.
_FILL = ["flock", "/volume", "sh", "-c", "[ -e /volume/whole ] || { cp -a /runtime/. /volume && touch /volume/whole; }"]


class Runtime:
    """A volume exists before it is filled, so a second, empty volume says that it is whole."""

    def __init__(self, engine: Engine, images: Images) -> None:
        self._engine, self._images = engine, images
        self.volume = f"termbench-runtime-{key(layers.supervisor_key(), debian.definition('runtime.sh'))}"
        self._whole_marker = f"{self.volume}-whole"
        self._ready = False

    def ensure(self) -> None:
        if self._ready:
            return
        with self._engine.doing("prepare the supervisor's volume", Stop.IMAGE_FAILED):
            if not self._is_whole():
                with locked(f"volume-{key(self._engine.host, self.volume)}"):
                    if not self._is_whole():
                        self._fill()
        self._ready = True

    def forget(self) -> None:
        """Have the volume filled again: after `docker volume prune`, the engine puts an empty one in its place."""
        self._ready = False
        with self._engine.doing("prepare the supervisor's volume", Stop.IMAGE_FAILED), contextlib.suppress(NotFound):
            self._engine.api.remove_volume(self._whole_marker)

    def _is_whole(self) -> bool:
        volumes = self._engine.api.volumes(filters={"name": self.volume})["Volumes"] or ()
        return {self.volume, self._whole_marker} <= {volume["Name"] for volume in volumes}

    def _fill(self) -> None:
        base = self._images.debian()
        with tempfile.TemporaryDirectory() as folder:
            layers.copy_supervisor(sources := Path(folder, "supervisor"))
            layer = Layer("supervisor", (("/runtime/supervisor", sources),), debian.definition("runtime.sh"))
            image = self._images.layered(base, layer)
        self._engine.api.create_volume(self.volume, labels={LABEL: "runtime"})
        try:
            self._engine.client.run(
                image.identity.removeprefix("sha256:"),
                _FILL,
                labels={LABEL: "helper"},
                network="none",
                volumes={self.volume: {"bind": "/volume", "mode": "rw"}},
                remove=True,
            )
        except ContainerError as error:
            output = debian.tail(os.fsdecode(error.stderr or ""))
            message = f"cannot fill the volume {self.volume}:\n{output}"
            raise AttemptError(Stop.IMAGE_FAILED, message, fatal=True) from error
        self._engine.api.create_volume(self._whole_marker, labels={LABEL: "runtime"})
