"""Building through the engine's API: Docker's classic builder, or Podman's."""

import contextlib
import io
import re
import tarfile
import tempfile
import threading
import uuid
from pathlib import Path
from typing import IO, Any

from docker.errors import APIError
from docker.types import CancellableStream

from pytest_termbench.support.text import as_bytes
from pytest_termbench.workspace.docker import dockerfiles
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.builder import LOG_CHARACTERS, TRIAL_SECONDS, Failure, plain
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, Engine, explanation, stream_error
from pytest_termbench.workspace.docker.platforms import Platform
from pytest_termbench.workspace.spec import Dockerfile

_FILE = ".termbench.Dockerfile"
_STEP = re.compile(r"^(?:\[\d+/\d+\] )?step \d+.*", re.IGNORECASE | re.MULTILINE)
_BUILDERS_LINES = ("--->", "Removing intermediate container")


class ClassicBuilder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def build(self, context: BuildContext, spec: Dockerfile, tag: str) -> Failure | None:
        native = Platform.parse(self._engine.platform)
        target = Platform.parse(spec.platform) if spec.platform else native
        text, arguments = dockerfiles.with_platform_arguments(context.dockerfile, native, target)
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                names = context.files()
                for name in names:
                    if name != ".dockerignore":
                        archive.add(context.folder / name, name, recursive=False)
                add_text(archive, _FILE, text)
                # The engine reads this only to see whether to hide the Dockerfile and this file itself from COPY.
                add_text(archive, ".dockerignore", f"{_FILE}\n{'' if '.dockerignore' in names else '.dockerignore'}")
            options = {"dockerfile": _FILE, "target": spec.target, "platform": spec.platform}
            return self.build_archive(file, tag, spec.timeout, arguments | dict(spec.args), **options)

    def try_out(self, dockerfile: str) -> Failure | None:
        tag = f"termbench/trial:{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_bytes(as_bytes(dockerfile))
            spec = Dockerfile(Path(folder), TRIAL_SECONDS, target="trial")
            if not (failure := self.build(BuildContext.read(spec), spec, tag)):
                self._engine.api.remove_image(tag)
        return failure

    def build_archive(
        self, archive: IO[bytes], tag: str, seconds: float, arguments: dict[str, str], **options: Any
    ) -> Failure | None:
        archive.seek(0)
        events = self._engine.api.build(
            fileobj=archive,
            custom_context=True,
            tag=tag,
            rm=True,
            forcerm=True,
            decode=True,
            network_mode=self._engine.build_network,
            buildargs=self._engine.proxy_variables | arguments,
            use_config_proxy=False,
            **options,
        )
        response = self._engine.last_response
        expired = threading.Event()

        def hang_up() -> None:
            with contextlib.suppress(*ENGINE_ERRORS, AttributeError):
                CancellableStream(events, response).close()  # The engine drops a build whose client has gone.

        def give_up() -> None:
            expired.set()
            hang_up()

        log = cause = ""
        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        try:
            for event in events:
                log = (log + event.get("stream", ""))[-LOG_CHARACTERS:]
                cause = stream_error(event) or cause
        except APIError as error:
            cause = explanation(error)
        except BaseException as error:
            hang_up()
            if not (expired.is_set() and isinstance(error, ENGINE_ERRORS)):
                raise
        finally:
            timer.cancel()
        if expired.is_set():
            return Failure.after(seconds, plain(log))
        return Failure(plain(cause), plain(log), last_output=_last_output(plain(log))) if cause else None


def _last_output(log: str) -> str:
    """Return the last line of the last step that is not the builder's own."""
    lines = [line.strip() for line in _STEP.split(log)[-1].splitlines()]
    return next((line for line in reversed(lines) if line and not line.startswith(_BUILDERS_LINES)), "")


def add_text(archive: tarfile.TarFile, name: str, text: str) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data := as_bytes(text))
    archive.addfile(member, io.BytesIO(data))
