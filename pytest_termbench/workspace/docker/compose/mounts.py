"""Bind mounts of the task's files and of the log folders, which lead into a volume that is the attempt's own.

The engine follows links in a mount's source, and a container could plant one. So each source has a copy of its own
at the top of the volume, where no container can reach, and is mounted again wherever another source contains it.
"""

import posixpath
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose.model import Model
from pytest_termbench.workspace.docker.compose.vetting import host_source, own_source
from pytest_termbench.workspace.docker.engine import LABEL, Engine
from pytest_termbench.workspace.spec import Compose
from pytest_termbench.workspace.supervised import Image

_MAPPED_IDS = 65536
"""A rootless engine has no more."""


@dataclass(frozen=True)
class _Bind:
    source: Path
    target: str
    read_only: bool = False


class Mounts:
    def __init__(self, model: Model, compose: Compose) -> None:
        self._compose = compose
        self._copied: dict[str, list[_Bind]] = {name: [] for name in model["services"]}
        self._others: dict[str, list[dict[str, Any]]] = {name: [] for name in model["services"]}
        for name, service in model["services"].items():
            for mount in [*service.get("volumes", ()), *_files_of_secrets(service, model, compose)]:
                if mount["type"] != "bind":
                    self._others[name].append(mount)
                elif source := own_source(mount["source"], compose):
                    target = posixpath.normpath(mount["target"])
                    self._copied[name].append(_Bind(source, target, mount.get("read_only", False)))
                else:
                    self._others[name].append(mount | {"source": host_source(mount["source"], compose)})
        self._mount_shared_logs()
        self._sources = sorted({bind.source for binds in self._copied.values() for bind in binds})
        self._folder = ""

    def copy_in(self, engine: Engine, volume: str, image: Image, labels: Mapping[str, str]) -> None:
        """Make and fill the volume, if anything is to be in it."""
        if not self._sources:
            return
        with tempfile.TemporaryFile() as archive:
            self.pack(archive)
            self._folder = engine.api.create_volume(volume, labels={**labels, LABEL: "compose"})["Mountpoint"]
            holder = engine.api.create_container(
                image.identity.removeprefix("sha256:"),
                entrypoint=["never-started"],
                labels={**labels, LABEL: "helper"},
                host_config=engine.api.create_host_config(binds=[f"{volume}:/termbench-copy"], network_mode="none"),
            )["Id"]
            engine.api.put_archive(holder, "/termbench-copy", archive)
            engine.remove(holder)

    def pack(self, file: IO[bytes]) -> None:
        """Write the volume's contents as a tar archive, and go back to its start."""
        try:
            self._pack(file)
        except OSError as error:
            raise AttemptError(Stop.SETUP_FAILED, f"cannot read what {self._compose.file} mounts: {error}") from error

    def of(self, service: str) -> list[dict[str, Any]]:
        """Return the service's `volumes`. Before `copy_in`, a copy's source is its path within the volume."""
        binds = self._copied[service]
        by_target = {
            posixpath.join(bind.target, inner.relative_to(bind.source)): (inner, bind.read_only)
            for bind in sorted(binds, key=lambda bind: bind.target)
            for inner in self._within(bind.source)
        } | {bind.target: (bind.source, bind.read_only) for bind in binds}
        taken = {posixpath.normpath(mount["target"]) for mount in self._others[service]}
        return self._others[service] + [
            {
                "type": "bind",
                "source": f"{self._folder}/{self._sources.index(source)}",
                "target": at,
                "read_only": fixed,
            }
            for at, (source, fixed) in by_target.items()
            if at not in taken
        ]

    def _mount_shared_logs(self) -> None:
        """Leave a log folder a plain folder of the workspace, unless it is mounted anywhere else."""
        main = self._copied[self._compose.service]
        for host, inside in self._compose.log_folders:
            main[:] = [bind for bind in main if (bind.source, bind.target) != (Path(host), inside)]
            if any(bind.source.is_relative_to(host) for binds in self._copied.values() for bind in binds):
                main.append(_Bind(Path(host), inside))

    def _within(self, folder: Path) -> list[Path]:
        return [source for source in self._sources if folder in source.parents]

    def _pack(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for index, source in enumerate(self._sources):
                if self._exists(source):
                    archive.add(source, str(index), filter=_plain)
                for missing in (each for each in (source, *self._within(source)) if not self._exists(each)):
                    member = tarfile.TarInfo(posixpath.normpath(f"{index}/{missing.relative_to(source)}"))
                    member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o777, time.time()
                    archive.addfile(member)
        file.seek(0)

    def _exists(self, source: Path) -> bool:
        return not any(source.is_relative_to(host) for host, _ in self._compose.log_folders) and source.exists()


def secret_target(kind: str, use: Mapping[str, Any]) -> str:
    """Return where a service has a secret or a config."""
    return posixpath.join("/run/secrets" if kind == "secrets" else "/", use.get("target") or use["source"])


def _files_of_secrets(service: Mapping[str, Any], model: Model, compose: Compose) -> Iterator[dict[str, Any]]:
    for kind in ("secrets", "configs"):
        for use in service.get(kind, ()):
            if file := model[kind][use["source"]].get("file"):
                if (own := own_source(file, compose)) and not own.exists():
                    raise AttemptError(Stop.SETUP_FAILED, f"{compose.file}: {kind}.{use['source']}: there is no {file}")
                yield {"type": "bind", "source": file, "target": secret_target(kind, use), "read_only": True}


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Keep what a bind mount would show, but no device."""
    if max(member.uid, member.gid) >= _MAPPED_IDS:
        member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.isdev() else member
