"""Having the service build a spec's image, once for its content.

Images are anonymous, so the service deletes one that has not been used for some days. The cache remembers their ids.
"""

import asyncio
import contextlib
import json
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daytona import DaytonaError, v2

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian
from pytest_termbench.workspace.cache import Memo, Say, key, locked
from pytest_termbench.workspace.daytona import room
from pytest_termbench.workspace.daytona.base_images import UnreadableError, read_configuration
from pytest_termbench.workspace.daytona.recipe import Architecture, Recipe
from pytest_termbench.workspace.daytona.service import Service
from pytest_termbench.workspace.daytona.task_dockerfile import DEBIAN_STAGE, Stage
from pytest_termbench.workspace.spec import DebianRoot, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image

_OF_THE_BUILDER = ("HOSTNAME", "TRACEPARENT", "TRACESTATE", "OTEL_", "BUILDKIT_", "DAYTONA_")
_LOG_SECONDS = 20.0
_LOG_CHARACTERS = 8000


@dataclass(frozen=True)
class BuiltImage:
    id: str
    architecture: Architecture | None
    stage: Stage
    base: Mapping[str, Any]
    """The configuration of the image that it starts from, as far as that is known."""

    def described(self, record: Mapping[str, Any]) -> Image:
        """Join what the build recorded with what the Dockerfile and its base say."""
        stage = self.stage
        declared = stage.variables | {pair.partition("=")[0] for pair in self.base.get("Env") or ()}

        def is_the_images(name: str) -> bool:
            passing = name in stage.arguments or name.startswith(_OF_THE_BUILDER) or name.lower().endswith("_proxy")
            return name in declared or not (passing or (name == "HOME" and record["env"][name] == record["home"]))

        return Image(
            identity=f"daytona:{self.id}",
            env={name: value for name, value in record["env"].items() if is_the_images(name)},
            user=record["user"],
            workdir=record["workdir"],
            entrypoint=tuple(self.base.get("Entrypoint") or ()) if stage.entrypoint is None else stage.entrypoint,
            healthcheck=stage.healthcheck or self.base.get("Healthcheck") or {},
        )


class Images:
    def __init__(self, service: Service, say: Say, say_once: Say) -> None:
        self._service, self._say, self._say_once = service, say, say_once
        self._built: Memo[str] = Memo()
        self._bases: Memo[Mapping[str, Any]] = Memo()

    def resolve(self, spec: WorkspaceSpec) -> BuiltImage:
        try:
            recipe = Recipe(spec)
        except (OSError, ValueError) as error:
            raise AttemptError(Stop.IMAGE_FAILED, f"cannot read the image's definition: {error}") from error
        is_plain_root = spec.image == DebianRoot() and not spec.layers
        identity = self._built.get(recipe.key, lambda: self._found_or_built(recipe, fatal=is_plain_root))
        base: Mapping[str, Any] = {}
        if spec.writable_root and recipe.stage.base not in (DEBIAN_STAGE, "scratch"):
            base = self._bases.get(identity, lambda: self._base(identity, recipe))
        return BuiltImage(identity, recipe.architecture, recipe.stage, base)

    def _base(self, identity: str, recipe: Recipe) -> Mapping[str, Any]:
        """Return the base image's configuration. It is kept, as a tag may move and a registry counts requests."""
        note, name = self._note(f"{identity}.base"), recipe.stage.base
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(note.read_text()))
        try:
            base = self._service.call(asyncio.to_thread(read_configuration, name, recipe.architecture or "amd64"))
        except UnreadableError as error:
            if error.may_pass:
                # Without its entry point the task may be unsolvable, in this run and not in the next.
                message = f"cannot read whether {name} has an ENTRYPOINT or HEALTHCHECK: {error}"
                raise AttemptError(Stop.IMAGE_FAILED, message) from None
            self._say_once(
                f"an ENTRYPOINT or HEALTHCHECK that {name} itself has will not be run on Daytona, "
                f"as its configuration cannot be read from here: {error}"
            )
            return {}
        _remember(note, json.dumps(base))
        return base

    def _note(self, name: str) -> Path:
        return cache_folder() / "daytona" / key(self._service.account, name)

    def _found_or_built(self, recipe: Recipe, *, fatal: bool) -> str:
        note = self._note(recipe.key)
        with (
            locked(f"daytona-image-{note.name}", self._say),
            self._service.doing(f"build {recipe.what}", Stop.IMAGE_FAILED, fatal=fatal),
        ):
            image = None
            with contextlib.suppress(OSError, ValueError, v2.NotFoundError, v2.BadRequestError):
                image = self._service.call(self._service.client.images.get(note.read_text()))
            if image is None or image.status in ("failed", "error"):
                self._say(f"building {recipe.what} on Daytona, once")
                image = self._submit(recipe)
                _remember(note, image.id)
            if image.status != "ready" and (problem := self._service.call(self._await_build(image, recipe.seconds))):
                raise AttemptError(Stop.IMAGE_FAILED, f"Daytona could not build {recipe.what}: {problem}", fatal=fatal)
            return image.id

    def _submit(self, recipe: Recipe) -> v2.Image:
        with tempfile.TemporaryDirectory(prefix="termbench-build-") as folder:
            try:
                recipe.write_context(context := Path(folder, "context.tar"))
            except OSError as error:
                raise AttemptError(Stop.IMAGE_FAILED, f"cannot pack {recipe.what}: {error}") from error
            return self._service.call(self._submit_when_allowed(context, recipe.architecture))

    async def _submit_when_allowed(self, context: Path, architecture: Architecture | None) -> v2.Image:
        deadline = time.monotonic() + room.PATIENCE
        while True:
            try:
                return await self._service.client.images.build_from_context(context, cpu_arch=architecture)
            except (v2.RateLimitError, v2.ServiceUnavailableError) as error:
                # Builds end by themselves, but nothing frees the account's storage.
                if error.max == 0 or "concurrent" not in (error.limit or "concurrent") or time.monotonic() > deadline:
                    raise
                self._say_once("waiting for the Daytona account's other builds")
            await asyncio.sleep(room.POLL_SECONDS)

    async def _await_build(self, image: v2.Image, seconds: float) -> str | None:
        """Return what went wrong, if anything. The wait for a builder is not counted against the build."""
        images, deadline = self._service.client.images, time.monotonic() + room.PATIENCE
        while image.status == "pending" and time.monotonic() < deadline:
            with contextlib.suppress(v2.RequestTimeoutError):
                await images.get(image.id, wait="ready", timeout=room.POLL_SECONDS)
            image = await images.get(image.id)
        try:
            image = await images.get(image.id, wait="ready", timeout=seconds)
        except v2.RequestTimeoutError:
            return f"it took more than {seconds:g} s"
        if image.status == "ready":
            return None
        log = ""

        def keep(text: str) -> None:
            nonlocal log
            log = (log + text)[-_LOG_CHARACTERS:]

        with contextlib.suppress(DaytonaError):
            await images.follow_build_logs(image.id, on_logs=keep, on_event=lambda _: None, timeout=_LOG_SECONDS)
        return f"{(image.error or image.status)[-500:]}\n{debian.tail(log)}".rstrip()


def _remember(note: Path, text: str) -> None:
    with contextlib.suppress(OSError):  # It only saves time.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(text)
