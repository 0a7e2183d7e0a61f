"""The read-only volume that holds the supervisor's runtime."""

import contextlib
import os

from docker.errors import ContainerError, NotFound

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, runtime
from pytest_termbench.workspace.cache import key, locked
from pytest_termbench.workspace.docker.engine import LABEL, Engine
from pytest_termbench.workspace.docker.images import Images

# The lock in the volume also holds between hosts that share the engine.
_COPY = f"[ -e /volume/whole ] || {{ cp -a {runtime.BUILT_AT}/. /volume && touch /volume/whole; }}"
_FILL = ["flock", "/volume", "sh", "-c", _COPY]


class RuntimeVolume:
    """A volume exists before it is filled, so a second, empty volume says that it is whole."""

    def __init__(self, engine: Engine, images: Images) -> None:
        self._engine, self._images = engine, images
        self.volume = f"termbench-runtime-{runtime.content_key()}"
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
        with runtime.layer() as layer:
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
