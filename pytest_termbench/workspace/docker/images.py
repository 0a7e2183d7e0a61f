"""Getting a spec's image onto the engine. Ours are tagged by content, so the engine itself is their cache."""

import functools
import shutil
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from docker.auth import INDEX_NAME, split_repo_name
from docker.errors import APIError, NotFound
from testcontainers.core.config import testcontainers_config

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, layers
from pytest_termbench.workspace.cache import Memo, Say, key, locked
from pytest_termbench.workspace.debian import OFFICIAL_IMAGE, STABLE_TAG
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.building import Builds
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, LABEL, Engine
from pytest_termbench.workspace.docker.platforms import Platform
from pytest_termbench.workspace.docker.pulling import pull
from pytest_termbench.workspace.spec import DebianRoot, Dockerfile, Layer, NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervised import PATH, Image

_REGISTRY_SECONDS = 10.0
_SHELL_SECONDS = 60


def debian_tag() -> str:
    return f"termbench/debian:{debian.root_name().removeprefix('debian-')}"


class Images:
    def __init__(self, engine: Engine, say: Say) -> None:
        self._engine, self._say = engine, say
        self.builds = Builds(engine, say)
        self._known: Memo[Image] = Memo()

    def forget(self) -> None:
        self._known = Memo()

    def resolve(self, spec: WorkspaceSpec) -> Image:
        with self._engine.doing("prepare the image", Stop.IMAGE_FAILED):
            match spec.image:
                case DebianRoot(packages):
                    image = self.debian(packages)
                case NamedImage(reference, platform):
                    image = self._known.get(spec.image, lambda: self._named(reference, platform))
                case Dockerfile() as dockerfile:
                    image = self._built(dockerfile)
            if not isinstance(spec.image, DebianRoot):
                image = self._known.get(("runs", image.identity), functools.partial(self._runnable, image))
            for layer in spec.layers:
                image = self.layered(image, layer)
        return image

    def debian(self, extra: tuple[str, ...] = ()) -> Image:
        if not extra:
            return self._once(debian_tag(), self._make_debian)
        wanted = Layer(f"with {', '.join(extra)}", script=debian.install_script(extra))
        return self.layered(self.debian(), wanted)

    def layered(self, base: Image, layer: Layer) -> Image:
        def make(tag: str) -> None:
            self._say(f"building the layer {layer.name}, once")
            user = "" if base.user == "root" else base.user
            self.builds.layer(base.identity, user, layer, tag)

        return self._once(f"termbench/layer:{layers.layer_key(base.identity, layer)}", make)

    def find(self, reference: str) -> Image | None:
        try:
            return _described(self._engine.inspect_image(reference))
        except NotFound:
            return None

    def _once(self, tag: str, make: Callable[[str], None]) -> Image:
        def found_or_made() -> Image:
            if image := self.find(tag):
                return image
            with locked(f"image-{key(self._engine.host, tag)}", self._say):
                if not self.find(tag):
                    make(tag)
            return _described(self._engine.inspect_image(tag))

        return self._known.get(tag, found_or_made)

    def _named(self, reference: str, platform: str | None) -> Image:
        if reference != STABLE_TAG:
            return self._pulled(reference, platform or self._engine.settings.platform)
        if platform and not Platform.parse(platform).suits(Platform.parse(self._engine.platform)):
            message = f"{STABLE_TAG} is made for the engine's own platform, {self._engine.platform}, not for {platform}"
            raise AttemptError(Stop.IMAGE_FAILED, message)
        return self._known.get("the stable tag", self._tag_debian)

    def _pulled(self, reference: str, platform: str | None) -> Image:
        name = _mirrored(reference)

        def present() -> Image | None:
            return self._find_for(reference, platform) or self._find_for(name, platform)

        def found_or_pulled() -> Image:
            with locked(f"image-{key(self._engine.host, name)}", self._say):
                if image := present():
                    return image
                self._say(f"pulling {name}")
                pull(self._engine, name, platform)
                return present() or self._one_platform_of(name, platform or self._engine.platform)

        return present() or self._known.get((name, platform), found_or_pulled)

    def _find_for(self, reference: str, platform: str | None) -> Image | None:
        try:
            details = self._engine.inspect_image(reference)
        except NotFound:
            return None
        if not platform or Platform.of(details).suits(Platform.parse(platform)):
            return _described(details)
        return self.find(_platform_tag(details["Id"], platform))

    def _one_platform_of(self, reference: str, platform: str) -> Image:
        """Give one platform of an image an id of its own. In the containerd store, all of them share one."""
        details = self._engine.inspect_image(reference)
        if not self._engine.has_containerd_store:
            message = f"the image {reference} is for {Platform.of(details)}, not for {platform}"
            raise AttemptError(Stop.IMAGE_FAILED, message)
        layer, wanted = Layer(reference), Platform.parse(platform)
        tag = _platform_tag(details["Id"], platform)
        return self._once(tag, lambda tag: self.builds.layer(details["Id"], "", layer, tag, wanted))

    def _runnable(self, image: Image) -> Image:
        """Try the shell of an image for another processor. Without emulation, every agent would seem to fail in it."""
        engine = self._engine
        platform = Platform.of(engine.inspect_image(image.identity))
        if not platform.architecture or platform.suits(Platform.parse(engine.platform)):
            return image
        container = engine.api.create_container(
            image.identity,
            entrypoint=["/bin/sh", "-c", ":"],
            labels={LABEL: "helper"},
            host_config=engine.api.create_host_config(network_mode="none"),
        )["Id"]
        try:
            engine.api.start(container)
            status = engine.api.wait(container, timeout=_SHELL_SECONDS)["StatusCode"]
        except APIError:
            return image  # It has no shell to try.
        finally:
            engine.remove(container)
        if status:
            message = (
                f"the image is for {platform}, which this engine ({engine.platform}) cannot run. "
                "Install emulation on its machine (Debian's package is qemu-user-static), or use another engine"
            )
            raise AttemptError(Stop.IMAGE_FAILED, message)
        return image

    def _tag_debian(self) -> Image:
        image = self.debian()
        self._engine.api.tag(image.identity, *STABLE_TAG.split(":"), force=True)
        return image

    def _built(self, spec: Dockerfile) -> Image:
        try:
            context = BuildContext.read(spec)
            content = context.key()
        except (OSError, ValueError) as error:
            raise AttemptError(Stop.IMAGE_FAILED, f"cannot read the build context: {error}") from error
        ours = None
        if STABLE_TAG.partition(":")[0] in context.dockerfile + repr(spec.args):
            # For any other platform than its own, the engine would look for our root on Docker Hub.
            ours = self._named(STABLE_TAG, spec.platform).identity
        else:
            spec = replace(spec, platform=spec.platform or self._engine.settings.platform)

        def make(tag: str) -> None:
            self._say(f"building the image of {spec.context}, once")
            self.builds.dockerfile(context, spec, tag)

        return self._once(f"termbench/task:{key(content, ours, sorted(spec.args), spec.target, spec.platform)}", make)

    def _make_debian(self, tag: str) -> None:
        try:
            if not debian.tar_path().exists() and self._can_get_official_image():
                self._pull_and_install(tag)
            else:
                self._import(tag)
        except AttemptError as error:
            raise AttemptError(error.stop_reason, str(error), fatal=True) from error

    def _can_get_official_image(self) -> bool:
        """Ask the registry, but briefly if there is another way, since an engine can take a minute to give up."""
        if self.find(OFFICIAL_IMAGE) or not shutil.which("mmdebstrap"):
            return True
        answers: list[object] = []

        def ask() -> None:
            try:
                answers.append(self._engine.api.inspect_distribution(_mirrored(OFFICIAL_IMAGE)))
            except ENGINE_ERRORS:
                return

        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(_REGISTRY_SECONDS)
        return bool(answers)

    def _pull_and_install(self, tag: str) -> None:
        try:
            base = self._pulled(OFFICIAL_IMAGE, self._engine.platform)
        except AttemptError as error:
            if shutil.which("mmdebstrap"):
                self._import(tag)
                return
            message = f"{error}. With no registry, the root can be built here: {debian.INSTALL_BUILDER}"
            raise AttemptError(Stop.IMAGE_FAILED, message) from error
        self._say(f"building the Debian root on {OFFICIAL_IMAGE}, once (about a minute)")
        script = f"{debian.install_script(tuple(debian.packages()))}\n{debian.definition('finish.sh')}"
        self.builds.layer(base.identity, "", Layer("Debian root", script=script), tag)

    def _import(self, tag: str) -> None:
        tar = debian.root_tar((), self._say)
        self._say("importing the Debian root into the engine, once")
        changes = [f"ENV PATH={PATH}", 'CMD ["bash"]']
        answer = self._engine.api.import_image_from_file(str(tar), tag, changes=changes)
        if not self.find(tag):
            message = f"the engine could not import {tar}: {answer.strip()[-300:]}. Make room, or remove that file"
            raise AttemptError(Stop.IMAGE_FAILED, message)


def _platform_tag(identity: str, platform: str) -> str:
    return f"termbench/layer:{key(identity, str(Platform.parse(platform)))}"


def _mirrored(reference: str) -> str:
    """Return the name to pull: an image of Docker Hub comes from the mirror in testcontainers' settings, if any."""
    prefix, (registry, name) = testcontainers_config.hub_image_name_prefix, split_repo_name(reference)
    return prefix + name if prefix and registry == INDEX_NAME else reference


def _described(details: dict[str, Any]) -> Image:
    config = details.get("Config") or {}
    image = Image(
        identity=details["Id"],
        env=dict(pair.partition("=")[::2] for pair in config.get("Env") or ()),
        entrypoint=tuple(config.get("Entrypoint") or ()),
        healthcheck=config.get("Healthcheck") or {},
    )
    return replace(image, user=config.get("User") or image.user, workdir=config.get("WorkingDir") or image.workdir)
