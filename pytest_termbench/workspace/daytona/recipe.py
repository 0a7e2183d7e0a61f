"""The one Dockerfile and context from which the service builds a spec's image, with the runtime and the layers."""

import io
import json
import tarfile
from pathlib import Path
from typing import Literal

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, layers, runtime
from pytest_termbench.workspace.cache import key
from pytest_termbench.workspace.daytona.task_dockerfile import DEBIAN_STAGE, FOLDER, TaskDockerfile
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.platforms import Platform
from pytest_termbench.workspace.spec import DebianRoot, Dockerfile, Layer, NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervised import RUNTIME

Architecture = Literal["amd64", "arm64"]
_OUR_STAGES = 3
_OWN_STAGES_SECONDS = 600.0
_FILE_TIME = 946_684_800
"""The same content then gives the same archive, which the service builds only once. Zip files cannot hold 1970."""


class Recipe:
    def __init__(self, spec: WorkspaceSpec) -> None:
        self._layers, self._context = spec.layers, None
        args: dict[str, str] = {}
        target: str | None = None
        platform: str | None = None
        self.seconds = _OWN_STAGES_SECONDS
        match spec.image:
            case DebianRoot(packages):
                self.what, text = "the Debian root", f"FROM {debian.STABLE_TAG}"
                if packages:
                    further = Layer(f"with {', '.join(packages)}", script=debian.install_script(packages))
                    self._layers = (further, *spec.layers)
            case NamedImage(reference, platform):
                if not reference.isprintable() or len(reference.split()) != 1:
                    raise ValueError(f"{reference!r} is not the name of an image")
                self.what, text = f"the image {reference}", f"FROM {reference}"
            case Dockerfile(platform=platform, target=target) as file:
                self._context = BuildContext.read(file)
                self.what, text, args = f"the image of {file.context}", self._context.dockerfile, dict(file.args)
                self.seconds += file.timeout
        if self._layers:
            self.what += f" ({', '.join(layer.name for layer in self._layers)})"
            self.seconds += layers.BUILD_SECONDS
        self.architecture = _architecture(platform)
        self._task = TaskDockerfile(text, args, target, _OUR_STAGES)
        self.stage = self._task.last
        self.dockerfile = self._task.head + "\n".join([*self._first_stages(), self._task.body, *self._last_steps(), ""])
        contents = [self._context and self._context.key(), *(layers.layer_key("", layer) for layer in self._layers)]
        self.key = key(self.dockerfile, contents, runtime.content_key(), self.architecture)

    def write_context(self, path: Path) -> None:
        with tarfile.open(path, "w") as archive, runtime.layer() as layer:
            data = self.dockerfile.encode(errors="surrogateescape")
            member = tarfile.TarInfo("Dockerfile")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
            archive.add(layer.files[0][1], "supervisor", filter=_owned_by_root)
            if self._context:
                for name in (".", *self._context.files()):
                    target = FOLDER if name == "." else f"{FOLDER}/{name}"
                    archive.add(self._context.folder / name, target, recursive=False, filter=_owned_by_root)
            for number, each in enumerate(self._layers):
                for index, (_, source) in enumerate(each.files):
                    layers.add_file(archive, source, f"layers/{number}-{index}")

    def _first_stages(self) -> list[str]:
        root = f"{debian.install_script(())}\n{debian.definition('finish.sh')}"
        return [
            f"FROM {debian.OFFICIAL_IMAGE} AS termbench-python",
            _run(debian.apt_script(["python3"])),
            f"FROM termbench-python AS {DEBIAN_STAGE}",
            *([_run(root)] if self._task.uses_our_root else []),
            "FROM termbench-python AS termbench-runtime",
            f"COPY supervisor {runtime.BUILT_AT}/supervisor",
            # The image's own user writes the record. A workspace sees the folder read-only.
            _run(f"{debian.definition('runtime.sh')}\ninstall -m 666 /dev/null {runtime.BUILT_AT}/image.json"),
        ]

    def _last_steps(self) -> list[str]:
        steps = [
            f"COPY --from=termbench-runtime {runtime.BUILT_AT} {RUNTIME}",
            # The service does not say what an image's configuration is, but a step of its build can see most of it.
            f"RUN {json.dumps(runtime.command('container', 'record_image'))}",
            "USER 0:0",
        ]
        for number, layer in enumerate(self._layers):
            for index, (target, _) in enumerate(layer.files):
                steps.append(f"COPY {json.dumps([f'layers/{number}-{index}', self._task.literal(target)])}")
            steps += [_run(layer.script)] if layer.script else []
        # The sandbox would run the image's own entry point outside the workspace. The supervisor runs it inside.
        idle = [*runtime.COMMAND[:-1], "import signal; signal.pause()"]
        return [*steps, f"ENTRYPOINT {json.dumps(idle)}", "CMD []", "HEALTHCHECK NONE"]


def _run(script: str) -> str:
    return f"RUN {json.dumps(['bash', '-c', script])}"


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = _FILE_TIME
    return member


def _architecture(platform: str | None) -> Architecture | None:
    match platform and Platform.parse(platform)[:2]:
        case None | "":
            return None
        case ("linux", "amd64"):
            return "amd64"
        case ("linux", "arm64"):
            return "arm64"
    raise AttemptError(Stop.UNSUPPORTED, f"Daytona runs images for linux/amd64 and linux/arm64, not for {platform}")
