"""A project's containers and volumes in its pod's manifest."""

import io
import os
import re
import sys
import tarfile
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any

from docker.utils import parse_bytes

from pytest_termbench.workspace import supervised
from pytest_termbench.workspace.docker.compose import rewriting
from pytest_termbench.workspace.docker.compose.model import Model
from pytest_termbench.workspace.docker.compose.mounts import Mounts
from pytest_termbench.workspace.kubernetes.api import Json
from pytest_termbench.workspace.kubernetes.images import NodeImage
from pytest_termbench.workspace.kubernetes.manifest import PREPARE, PodManifest, pod_command
from pytest_termbench.workspace.kubernetes.pod import Pod
from pytest_termbench.workspace.kubernetes.settings import HELPER, WORKSPACE
from pytest_termbench.workspace.spec import Compose, Limits, WorkspaceSpec
from pytest_termbench.workspace.supervisor.wire import PIECE

_FILES, _FILLED = "/termbench-files", "/dev/shm/termbench-filled"


class Containers:
    """Adds a container for each service to `manifest`. `archive` is an empty file for what they mount of the task."""

    def __init__(
        self,
        manifest: PodManifest,
        model: Model,
        spec: WorkspaceSpec,
        compose: Compose,
        images: Mapping[str, NodeImage],
        archive: IO[bytes],
    ) -> None:
        self._manifest, self._model, self._archive = manifest, model, archive
        self._mounts = Mounts(model, compose)
        self._volumes: dict[str, str] = {}
        self._files = ""
        self.names: dict[str, str] = {}
        """Of the containers, by service."""
        self.settings: dict[str, dict[str, Any]] = {}
        self.limits: dict[str, Limits] = {}
        for number, (name, service) in enumerate(model["services"].items()):
            is_main = name == compose.service
            usual = spec.limits if is_main else replace(spec.limits, memory=None, cpus=None)
            settings = self.settings[name] = rewriting.service_settings(service, model, usual, sys.maxsize)
            limits = self.limits[name] = replace(
                usual, processes=settings.get("pids_limit"), memory=settings.get("mem_limit"), cpus=settings.get("cpus")
            )
            if is_main:
                self.names[name] = WORKSPACE
                container = manifest.add_workspace(replace(spec, limits=limits), images[name])
                manifest.spec["hostname"] = service.get("hostname", supervised.HOSTNAME)
            else:
                self.names[name] = f"service-{number}-{re.sub('[^a-z0-9]', '-', name.lower())[:40]}".rstrip("-")
                container = manifest.add_supervised(self.names[name], images[name], limits)
            self._secure(container, settings)
            self._mount(container, name, images[name])
        if self._files:
            self._await_files()

    @property
    def has_files(self) -> bool:
        return bool(self._files)

    def fill(self, pod: Pod) -> None:
        """Unpack the task's files in the init container, which waits for that: a mount's source must come first."""
        size = self._archive.seek(0, os.SEEK_END)
        self._archive.seek(0)
        script = f"set -o pipefail; head -c {size} | tar -xpi --numeric-owner -C {_FILES}"
        pod.run(PREPARE, ["bash", "-c", script], iter(lambda: self._archive.read(PIECE), b""))
        # Apart, since the container's end takes the command and its status with it.
        pod.open(PREPARE, ["touch", _FILLED], lambda _: None)

    def _await_files(self) -> None:
        self._mounts.pack(self._archive)
        self._archive.seek(0, os.SEEK_END)
        with tarfile.open(fileobj=self._archive, mode="w") as archive:
            contents = rewriting.configs(self._model)
            for name, settings in self.settings.items():
                for index, use in enumerate(settings["configs"]):
                    data = contents[use["source"]]["content"].encode()
                    member = tarfile.TarInfo(f"{self.names[name]}-{index}")
                    member.size, member.mtime, member.mode = len(data), time.time(), _mode(use.get("mode", 0o444))
                    member.uid, member.gid = int(use.get("uid", 0)), int(use.get("gid", 0))
                    archive.addfile(member, io.BytesIO(data))
        prepare = self._manifest.prepare
        prepare["command"][-1] += f" && until rm {_FILLED} 2>/dev/null; do sleep 0.05; done"
        prepare["securityContext"]["capabilities"]["add"] += ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]
        self._manifest.mount(prepare, self._files, _FILES)

    def _secure(self, container: Json, settings: Mapping[str, Any]) -> None:
        def named(key: str) -> list[str]:
            return [each.upper().removeprefix("CAP_") for each in settings.get(key, ())]

        security = container["securityContext"]
        needed = supervised.CAPABILITIES if (dropped := named("cap_drop")) else ()
        added = [*security["capabilities"]["add"], *named("cap_add"), *self._manifest.admitted(needed)]
        # Here a capability that is both added and dropped is dropped.
        security["capabilities"] = {"add": sorted(set(added)), "drop": [each for each in dropped if each not in added]}
        security["readOnlyRootFilesystem"] = bool(settings.get("read_only"))
        if any(not each.endswith("false") for each in settings.get("security_opt", ())):
            security["allowPrivilegeEscalation"] = False

    def _mount(self, container: Json, name: str, image: NodeImage) -> None:
        manifest, settings = self._manifest, self.settings[name]
        size = int(settings.get("shm_size") or supervised.SHARED_MEMORY)
        in_memory = {"/dev/shm": size}  # Or all services would share one.
        for entry in settings.get("tmpfs", ()):
            path, _, options = entry.partition(":")
            in_memory[path] = _size(options)
        copied: list[tuple[str, str]] = []
        for mount in self._mounts.of(name):
            target, more = mount["target"], {"readOnly": bool(mount.get("read_only"))}
            in_memory.pop(target, None)
            if mount["type"] == "tmpfs":
                in_memory[target] = int(mount.get("tmpfs", {}).get("size", 0))
            elif mount["type"] == "bind":
                manifest.mount(container, self._files_volume(), target, subPath=mount["source"].lstrip("/"), **more)
            else:
                options = mount.get("volume", {})
                volume = self._volume(mount.get("source") or f"{name}:{target}")
                more |= {"subPath": options["subpath"]} if options.get("subpath") else {}
                manifest.mount(container, volume, target, **more)
                copied += [] if options.get("nocopy") or options.get("subpath") else [(volume, target)]
        for index, use in enumerate(settings["configs"]):
            manifest.mount(container, self._files_volume(), use["target"], subPath=f"{self.names[name]}-{index}")
        for path, size in in_memory.items():
            manifest.mount(container, manifest.add_volume(in_memory=True, size=size), path)
        if copied:
            pairs = [path for volume, target in copied for path in (target, f"/.{volume}")]
            filler = manifest.container(f"fill-{self.names[name]}", image, pod_command("fill_volumes", *pairs))
            for volume in dict.fromkeys(volume for volume, _ in copied):
                manifest.mount(filler, volume, f"/.{volume}")
            manifest.spec["initContainers"].append(filler)

    def _files_volume(self) -> str:
        self._files = self._files or self._manifest.add_volume()
        return self._files

    def _volume(self, name: str) -> str:
        if name not in self._volumes:
            # Vetting has left only those of a tmpfs.
            options = self._model.get("volumes", {}).get(name, {}).get("driver_opts") or {}
            self._volumes[name] = self._manifest.add_volume(in_memory=bool(options), size=_size(options.get("o", "")))
        return self._volumes[name]


def add_hosts(pod: Pod, lines: list[str]) -> None:
    """Add to the /etc/hosts that the containers share. A pod's `hostAliases` refuse names such as `my_db`."""
    if lines:
        pod.run(HELPER, ["bash", "-c", 'printf "%s\\n" "$@" >>/etc/hosts', "hosts", *lines])


def _size(options: str) -> int:
    """Return the bytes in the options of a tmpfs, or 0 if they name none."""
    return next((int(parse_bytes(size)) for size in re.findall(r"size=(\d+[kmgKMG]?)(?:,|$)", options)), 0)


def _mode(value: int | str) -> int:
    return int(value, 8) if isinstance(value, str) else value
