"""Building Dockerfiles and layers: which builder is used, and what a failure means."""

import json
import os
import re
import tarfile
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import IO

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, layers
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.docker import dockerfiles
from pytest_termbench.workspace.docker.build_context import BuildContext
from pytest_termbench.workspace.docker.builder import Builder, Failure
from pytest_termbench.workspace.docker.buildkit import BuildKit, find_buildkit
from pytest_termbench.workspace.docker.classic import ClassicBuilder, add_text
from pytest_termbench.workspace.docker.engine import LABEL, Engine
from pytest_termbench.workspace.docker.platforms import Platform
from pytest_termbench.workspace.spec import Dockerfile, Layer

_STANDARD_SYNTAX = re.compile(r"(?:.*/)?docker/dockerfile(?:[:@].*)?")
_LOG_LINES = 30
_LEAST_AT_ONCE = 4


class Builds:
    def __init__(self, engine: Engine, say: Say) -> None:
        self._engine, self._say = engine, say
        self._classic = ClassicBuilder(engine)
        self._found: Memo[BuildKit | str] = Memo()
        self._trials: Memo[Failure | None] = Memo()
        # A build's time limit is by the clock, and jobs may want dozens of images at once.
        self._places = threading.Semaphore(max(os.cpu_count() or 1, _LEAST_AT_ONCE))

    @property
    def buildkit(self) -> BuildKit | str:
        """BuildKit, or why it cannot be used."""
        return self._found.get("BuildKit", lambda: find_buildkit(self._engine))

    def dockerfile(self, context: BuildContext, spec: Dockerfile, tag: str) -> None:
        what = str(spec.context / spec.file)
        with self._places, self._engine.doing(f"build {what}", Stop.IMAGE_FAILED):
            if isinstance(buildkit := self.buildkit, BuildKit):
                failure = self._with_buildkit(buildkit, context, spec, tag)
            else:
                failure = self._without_buildkit(buildkit, context, spec, tag)
        self._check(what, failure)

    def layer(self, base: str, user: str, layer: Layer, tag: str, platform: Platform | None = None) -> None:
        """Build on the image with the id `base`."""
        steps = ["USER 0:0"] if user else []
        for index, (target, _) in enumerate(layer.files):
            literal = "".join(f"\\{character}" if character in "\\$'\"" else character for character in target)
            steps.append(f"COPY {json.dumps([str(index), literal])}")
        if layer.script:
            steps.append(f"RUN {json.dumps(['bash', '-c', layer.script])}")
        if user:
            steps.append(f"USER {user}")
        if not steps:
            steps.append(f"LABEL {LABEL}=image")  # With no step, the result would be the base itself.
        what = f"the layer {layer.name!r}"
        with self._engine.doing(f"build {what}", Stop.IMAGE_FAILED), tempfile.TemporaryFile() as file:
            platform = platform or Platform.of(self._engine.inspect_image(base))
            foreign = None if platform.suits(Platform.parse(self._engine.platform)) else str(platform)
            with tarfile.open(fileobj=file, mode="w") as archive:
                add_text(archive, "Dockerfile", "\n".join([f"FROM {base.removeprefix('sha256:')}", *steps]))
                for index, (_, source) in enumerate(layer.files):
                    layers.add_file(archive, source, str(index))
            if foreign and self._engine.has_containerd_store:
                failure = self._foreign_layer(base, steps, file, tag, foreign)
            else:
                failure = self._classic.build_archive(file, tag, layers.BUILD_SECONDS, {}, platform=foreign)
        self._check(f"{what} for {foreign}" if foreign else what, failure)

    def _foreign_layer(self, base: str, steps: list[str], files: IO[bytes], tag: str, platform: str) -> Failure | None:
        """Build with BuildKit, as the classic builder writes only the engine's platform to the containerd store."""
        if isinstance(buildkit := self.buildkit, str):
            return Failure(f"on this engine another platform needs BuildKit, which cannot be used here: {buildkit}")
        # BuildKit knows images only by name. No registry can have this one.
        name = f"termbench.invalid/base:{tag.partition(':')[2]}"
        with tempfile.TemporaryDirectory(prefix="termbench-build-") as folder:
            files.seek(0)
            with tarfile.open(fileobj=files) as archive:
                archive.extraction_filter = lambda member, _: member  # We packed it ourselves.
                archive.extractall(folder)
            context = BuildContext(Path(folder), "\n".join([f"FROM {name}", *steps]))
            self._engine.api.tag(base, *name.split(":"), force=True)
            try:
                return buildkit.build(context, Dockerfile(context.folder, layers.BUILD_SECONDS, platform=platform), tag)
            finally:
                self._engine.api.remove_image(name)

    def _with_buildkit(self, buildkit: BuildKit, context: BuildContext, spec: Dockerfile, tag: str) -> Failure | None:
        syntax = dockerfiles.directive(context.dockerfile, "syntax")
        header = f"# syntax={syntax}\n" if syntax else ""
        unusable = None
        if syntax and _STANDARD_SYNTAX.fullmatch(syntax):
            unusable = self._tried(buildkit, f"{header}FROM scratch AS trial\nCOPY Dockerfile /\n")
        if unusable:
            self._say(f"{syntax} cannot be pulled or run here, so the engine's own Dockerfile syntax is used")
            context, header = replace(context, dockerfile=dockerfiles.without_syntax(context.dockerfile)), ""
        failure = buildkit.build(context, spec, tag)
        if not failure or failure.timed_out or header:
            return failure
        for feature in dockerfiles.features(context.dockerfile):
            if (refusal := self._tried(buildkit, feature.trial)) and not refusal.timed_out:
                remedy = (
                    f"make {syntax} available ({unusable.cause[-200:]})"
                    if unusable
                    else "begin the file with `# syntax=docker/dockerfile:1`"
                )
                cause = f"the BuildKit of {self._engine.description} does not know {feature}"
                return replace(failure, advice=f"{cause}. Use a newer engine, or {remedy}")
        return failure

    def _without_buildkit(self, why: str, context: BuildContext, spec: Dockerfile, tag: str) -> Failure | None:
        # Refused first, as a recent classic builder passes over some of these and makes a wrong image.
        # Docker's has none of the other flags and will get none. Podman's has many, and names those that it lacks.
        for feature in dockerfiles.features(context.dockerfile):
            if self._tried(self._classic, feature.trial) if feature.trial_uses_it else not self._engine.is_podman:
                return Failure(f"{feature} needs BuildKit, which cannot be used here: {why}")
        return self._classic.build(context, spec, tag)

    def _tried(self, builder: Builder, dockerfile: str) -> Failure | None:
        return self._trials.get((builder is self._classic, dockerfile), lambda: builder.try_out(dockerfile))

    def _check(self, what: str, failure: Failure | None) -> None:
        if not failure:
            return
        self._engine.ensure_alive()
        cause = failure.cause if len(failure.cause) <= 600 else f"{failure.cause[:300]} … {failure.cause[-300:]}"
        said = f"{failure.last_output[:200]} ({cause})" if failure.last_output else cause
        lines = [
            f"cannot build {what}: {failure.advice or said}",
            debian.tail(failure.log or (cause if failure.advice else ""), _LOG_LINES),
            *self._engine.settings.credentials.problems,
        ]
        raise AttemptError(Stop.IMAGE_FAILED, "\n".join(filter(None, lines)))
