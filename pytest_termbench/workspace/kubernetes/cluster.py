"""A namespace that has passed our checks, and the steps by which any workspace starts in it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Say
from pytest_termbench.workspace.docker.backend import DockerBackend
from pytest_termbench.workspace.kubernetes import admission, status
from pytest_termbench.workspace.kubernetes.api import Api
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.images import OWN_REPOSITORY, NodeImage, NodeImages
from pytest_termbench.workspace.kubernetes.manifest import PodManifest
from pytest_termbench.workspace.kubernetes.network import Networks
from pytest_termbench.workspace.kubernetes.pod import Pod
from pytest_termbench.workspace.kubernetes.pods import Pods
from pytest_termbench.workspace.kubernetes.settings import WORKSPACE, read_settings
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.spec import WorkspaceSpec
from pytest_termbench.workspace.supervised import Image, SupervisedWorkspace


class PodWorkspace(SupervisedWorkspace):
    def network_devices(self) -> Sequence[str]:
        """Return the devices that are up, but for loopback and a gateway's."""
        return [name for (name,) in self._rows("network_devices", (str,))]


class Cluster:
    def __init__(self, docker: DockerBackend, closing: Closing, say: Say) -> None:
        self.settings, self.closing = read_settings(), closing
        template = self.settings.template
        self.api = Api(template.metadata.get("namespace"))
        admission.check_permissions(self.api)
        try:
            self.engine = docker.containers.engine
        except AttemptError as error:
            message = f"the kubernetes back end builds its images with a container engine, but {error}"
            raise AttemptError(error.stop_reason, message, fatal=True) from error
        self.images = NodeImages(docker.containers, self.settings, self.api.host, say)
        repository, architecture = self.settings.repository, self.engine.platform.partition("/")[2]
        stand_in = NodeImage(Image(""), f"{repository or OWN_REPOSITORY}:0", bool(repository), architecture)
        self.privileges = admission.find_privileges(self.api, template, stand_in)
        self.pods = Pods(self.api, self.settings, self.images, closing, say)
        admission.check_lease(self.api, self.pods.lease.manifest())
        self.networks = Networks(self.api, self.pods, self.privileges, closing, self.manifest, say)

    def start(self, spec: WorkspaceSpec) -> PodWorkspace:
        self.networks.refuse_if_impossible(spec)
        manifest, image = self.closing.call(lambda: (self.manifest(spec), self.images.resolve(spec)))
        manifest.add_workspace(spec, image)
        with self.running(manifest, spec) as (pod, gateway):
            channel = pod.supervisor(WORKSPACE, memory_limited=bool(spec.limits.memory))
            described = self.described(pod, manifest)
            workspace = PodWorkspace(
                channel, spec, described, counted=True, gateway=gateway, put_first=self.pods.room.put_first
            )
            self.networks.verify(manifest, workspace.network_devices)
            return workspace

    def manifest(self, spec: WorkspaceSpec) -> PodManifest:
        return PodManifest(self.settings.template, self.images.runtime(), self.privileges, spec)

    @contextlib.contextmanager
    def running(
        self, manifest: PodManifest, spec: WorkspaceSpec, fill: Callable[[Pod], object] | None = None
    ) -> Iterator[tuple[Pod, Gateway | None]]:
        """Give a running pod with the spec's network, and its gateway if any. Both outlast a block that succeeds."""
        self.networks.prepare(manifest)
        with contextlib.ExitStack() as on_failure:
            pod = on_failure.enter_context(contextlib.closing(self.pods.start(manifest, fill)))
            _refuse_tokens(pod)
            if gateway := self.networks.connect(pod, manifest, spec):
                on_failure.callback(gateway.close)
            yield pod, gateway
            on_failure.pop_all()

    def described(self, pod: Pod, manifest: PodManifest) -> Image:
        """Return the workspace's image with the template's variables, and the identity of what the node really runs."""
        image = manifest.images[WORKSPACE]
        identity, running = image.described.identity, status.containers(pod.seen)[WORKSPACE].get("imageID", "")
        known = {each.rpartition("@")[2] for each in (identity, *(image.other_identities or ()))}
        if image.other_identities is not None and running and running.rpartition("@")[2] not in known:
            identity = running
        return replace(
            image.described, identity=identity, env={**image.described.env, **self.settings.template.variables}
        )


def _refuse_tokens(pod: Pod) -> None:
    """Raise if a service account's token is within a task's reach, as a webhook or the template may have put it."""
    spec = pod.seen["spec"]
    tokens = {
        volume["name"]
        for volume in spec["volumes"]
        if any("serviceAccountToken" in source for source in volume.get("projected", {}).get("sources", ()))
    }
    workspace = next(each for each in spec["containers"] if each["name"] == WORKSPACE)
    for mount in workspace["volumeMounts"]:
        if mount["name"] in tokens:
            message = (
                f"the workspace would have a token of the service account {spec.get('serviceAccountName')} at "
                f"{mount['mountPath']}. In the pod template, mount none, and name an account that is given none"
            )
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)
