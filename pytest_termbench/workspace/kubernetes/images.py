"""Getting the engine's images to the nodes: by a repository, by the user's command, or by hand."""

import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from docker.auth import encode_header, resolve_repository_name
from docker.errors import APIError
from docker.utils import parse_repository_tag
from docker.utils.json_stream import json_stream

from pytest_termbench.support.places import cache_folder
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import debian, layers, runtime
from pytest_termbench.workspace.cache import Memo, Say, key, locked
from pytest_termbench.workspace.docker.containers import EngineContainers
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, explanation, stream_error
from pytest_termbench.workspace.docker.pulling import SILENT_SECONDS
from pytest_termbench.workspace.kubernetes.settings import LOADER_VARIABLE, REPOSITORY_VARIABLE, ClusterSettings
from pytest_termbench.workspace.spec import NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image

OWN_REPOSITORY = "termbench/image"
"""Of images that no registry has. Nodes never pull these: on Docker Hub, the name would be a stranger's."""
NOTICING_SECONDS = 90.0
"""A kubelet looks again for a missing image well within this time."""


@dataclass(frozen=True)
class NodeImage:
    """An image of the engine's, under the name by which nodes know it."""

    described: Image
    name: str
    pulled: bool
    architecture: str
    command: tuple[str, ...] = ()
    other_identities: tuple[str, ...] | None = None
    """The digests that also stand for it, if its name is one that a node may have for another image."""

    @property
    def fields(self) -> dict[str, str]:
        return {"image": self.name, "imagePullPolicy": "IfNotPresent" if self.pulled else "Never"}


class NodeImages:
    def __init__(self, containers: EngineContainers, settings: ClusterSettings, cluster: str, say: Say) -> None:
        self.on_engine, self._engine = containers.images, containers.engine
        self._settings, self._cluster, self._say = settings, cluster, say
        self._known: Memo[NodeImage] = Memo()
        self._done: Memo[None] = Memo()

    def runtime(self) -> NodeImage:
        """Return our Debian root with the supervisor's runtime, which is the image of a pod's own containers."""

        def make() -> NodeImage:
            try:
                with self._engine.doing("prepare the supervisor's image", Stop.IMAGE_FAILED), runtime.layer() as layer:
                    return self.offer(self.on_engine.layered(self.on_engine.debian(), layer))
            except AttemptError as error:
                raise AttemptError(error.stop_reason, str(error), fatal=True) from error

        return self._known.get("runtime", make)

    def resolve(self, spec: WorkspaceSpec) -> NodeImage:
        named = spec.image.reference if isinstance(spec.image, NamedImage) else None
        return self.offer(self.on_engine.resolve(spec), None if spec.layers else named)

    def offer(self, image: Image, reference: str | None = None) -> NodeImage:
        """Name an image for the nodes, and push it if it is to be pushed. `reference` is a task's name for it."""
        with self._engine.doing("prepare the image", Stop.IMAGE_FAILED):
            return self._known.get((image.identity, reference), lambda: self._offer(image, reference))

    def supply(self, missing: NodeImage, untried: Sequence[NodeImage], node: str) -> None:
        """Load an image that a node lacks, and those that its pod has yet to try; or raise, naming them all."""
        others = list(dict.fromkeys(each.name for each in untried if not each.pulled and each.name != missing.name))
        if self._settings.loader:
            for name in (missing.name, *others):
                self._load(name)
            return
        also = f" The pod also needs {' and '.join(others)}." if others else ""
        message = (
            f"the node {node} lacks the image {missing.name}.{also} Load {'them' if others else 'it'} from the "
            f"container engine into the nodes, set {LOADER_VARIABLE} to a command that does, or set "
            f"{REPOSITORY_VARIABLE} to a repository from which they can pull"
        )
        raise AttemptError(Stop.IMAGE_FAILED, message, fatal=missing == self.runtime())

    def _offer(self, image: Image, reference: str | None) -> NodeImage:
        details, repository = self._engine.inspect_image(image.identity), self._settings.repository
        found = NodeImage(image, "", True, details["Architecture"], tuple((details["Config"] or {}).get("Cmd") or ()))
        if reference and reference != debian.STABLE_TAG and not self._settings.loader:
            origin = parse_repository_tag(reference)[0].removeprefix("docker.io/").removeprefix("library/")
            digests = tuple(details.get("RepoDigests") or ())
            published = next((each for each in digests if f"/{each}".partition("@")[0].endswith(f"/{origin}")), None)
            if not repository:
                # By the task's name, under which a node may have it already.
                return replace(found, name=reference, pulled=bool(published), other_identities=digests)
            # The containerd store gives every image a digest, whether or not a registry has it.
            if published and not self._engine.has_containerd_store:
                return replace(found, name=published)
        tag = image.identity.removeprefix("sha256:")[:16]
        self._engine.api.tag(image.identity, repository or OWN_REPOSITORY, tag, force=True)
        if repository:
            self._done.get(tag, lambda: self._push(repository, tag))
        return replace(found, name=f"{repository or OWN_REPOSITORY}:{tag}", pulled=bool(repository))

    def _push(self, repository: str, tag: str) -> None:
        """Push by a request of our own, as the library's `push` waits for ever on a registry that has stopped."""
        api, credentials, failure = self._engine.api, self._engine.settings.credentials, ""
        login = credentials.resolve_authconfig(resolve_repository_name(repository)[0])
        self._say(f"pushing {repository}:{tag}")
        try:
            with (
                locked(f"push-{key(repository, tag)}"),
                api.post(
                    f"{api.base_url}/v{api.api_version}/images/{repository}/push",
                    params={"tag": tag},
                    headers={"X-Registry-Auth": encode_header(login or {})},
                    stream=True,
                    timeout=SILENT_SECONDS,
                ) as response,
            ):
                if not response.ok:
                    raise APIError(response.reason, response, response.json().get("message"))
                for event in json_stream(response.iter_content(None)):
                    failure = stream_error(event) or failure
        except ENGINE_ERRORS as error:
            self._engine.ensure_alive()
            failure = explanation(error)
        if failure:
            message = f"cannot push {repository}:{tag}: {failure}. Check {REPOSITORY_VARIABLE} and your `docker login`"
            raise AttemptError(Stop.IMAGE_FAILED, "\n".join([message, *credentials.problems]))

    def _load(self, name: str) -> None:
        """Run the user's command, unless a thread or a worker has just done so and the node has yet to notice."""
        note = cache_folder() / "locks" / f"loaded-{key(self._cluster, name)}"
        with locked(f"load-{key(self._cluster)}"):
            if not note.exists() or abs(time.time() - note.stat().st_mtime) > NOTICING_SECONDS:
                self._say(f"loading {name} into the nodes")
                _run([*self._settings.loader, name])
                note.touch()


def _run(loader: list[str]) -> None:
    try:
        done = subprocess.run(
            loader,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=layers.BUILD_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AttemptError(Stop.IMAGE_FAILED, f"{LOADER_VARIABLE}: {error}", fatal=True) from error
    if done.returncode:
        output = debian.tail(done.stdout.decode(errors="replace"))
        message = f"{LOADER_VARIABLE}: `{shlex.join(loader)}` ended with status {done.returncode}\n{output}"
        raise AttemptError(Stop.IMAGE_FAILED, message.strip(), fatal=True)
