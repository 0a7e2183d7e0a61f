"""A run's pods: making them, waiting until they run, and removing them."""

# The client's own helpers have no annotations.
# mypy: allow-untyped-calls

import contextlib
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from kubernetes.utils import parse_quantity

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.blame import not_started
from pytest_termbench.workspace.cache import Say
from pytest_termbench.workspace.kubernetes import status
from pytest_termbench.workspace.kubernetes.admission import is_over_quota
from pytest_termbench.workspace.kubernetes.api import Api, ApiError, Json
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.images import NOTICING_SECONDS, NodeImages
from pytest_termbench.workspace.kubernetes.lease import Lease
from pytest_termbench.workspace.kubernetes.manifest import LABEL, PREPARE, PodManifest
from pytest_termbench.workspace.kubernetes.pod import Pod
from pytest_termbench.workspace.kubernetes.room import Claim, Room, pause
from pytest_termbench.workspace.kubernetes.settings import LOADER_VARIABLE, ClusterSettings
from pytest_termbench.workspace.threads import in_thread

MISFIT_SECONDS = 90.0
"""For a pod that no node could hold even if it were empty. An autoscaler speaks up within this time."""
RETRY_SECONDS = 30.0
"""The kubelet tries a pull or a container a second time within this."""
_STUCK_SECONDS = 300.0
"""For a pod that has its node and is not pulling."""
_REMOVAL_SECONDS = 15.0
_NO_TROUBLE = ("ContainerCreating", "PodInitializing")
_NOT_LOADED = "ErrImageNeverPull"
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
"""The events of Cluster Autoscaler and of Karpenter."""
_QUOTA = re.compile(r"requested: (\S+), used: \S+, limited: (\S+)")
_NO_NODE_COULD = re.compile(r"0/(\d+) nodes are available: \1 Preemption is not helpful|no nodes available")


class _NoRoomError(Exception):
    """There is no room now, and a new pod may be asked for later."""


def _exceeds_the_whole_quota(message: str) -> bool:
    with contextlib.suppress(ValueError, LookupError):
        for match in _QUOTA.finditer(message):
            wanted, most = (dict(pair.split("=") for pair in part.split(",")) for part in match.groups())
            return any(parse_quantity(amount) > parse_quantity(most[name]) for name, amount in wanted.items())
    return False


class Pods:
    def __init__(self, api: Api, settings: ClusterSettings, images: NodeImages, closing: Closing, say: Say) -> None:
        self._api, self._images, self._closing = api, images, closing
        self._patience = settings.wait
        self.lease = Lease(api, closing, dict(settings.template.metadata.get("labels", {})))
        self._lock = threading.Lock()
        self._open: dict[Pod, Claim | None] = {}
        """With the claim of each that has started."""
        self._removals: set[Future[None]] = set()
        self._lasting_troubles: set[str] = set()
        """The troubles that one pod has waited out, so that no other need."""
        self.room = Room(settings.wait, closing, say)

    def start(self, manifest: PodManifest, fill: Callable[[Pod], object] | None = None) -> Pod:
        """Return a pod whose containers all run. `fill` is called while its init container does."""
        for_attempt = manifest.labels[LABEL] == "workspace"
        with self._api.doing("start the pod"), self.room.claim(for_attempt=for_attempt) as claim:
            while True:
                try:
                    pod = self._try(manifest, claim, fill)
                    break
                except _NoRoomError as error:
                    self.room.wait(claim, str(error))
        with self._lock:
            self._open[pod] = claim
        return pod

    def close(self) -> None:
        with self._lock:
            pods = list(self._open)
        for pod in pods:
            pod.close()
        with self._lock:
            removals = list(self._removals)
        wait([*removals, in_thread(self.lease.end, "lease")], _REMOVAL_SECONDS)

    def _try(self, manifest: PodManifest, claim: Claim, fill: Callable[[Pod], object] | None) -> Pod:
        self._take_turn(claim)
        with contextlib.ExitStack() as on_failure:
            pod = on_failure.enter_context(contextlib.closing(self._create(manifest)))
            self._await_node(pod, claim)
            claim.refused = False
            if fill:
                self._await_containers(pod, manifest, [PREPARE])
                fill(pod)
            self._await_containers(pod, manifest, [each["name"] for each in manifest.spec["containers"]])
            on_failure.pop_all()
        return pod

    def _take_turn(self, claim: Claim) -> None:
        if not self.room.may_ask(claim):
            raise _NoRoomError("attempts that are under way need it for a further pod")

    def _create(self, manifest: PodManifest) -> Pod:
        try:
            body = manifest.body(self.lease.owner())
            made = self._api.insist(self._closing.sleep, "POST", self._api.path("pods"), body)
        except ApiError as error:
            if not is_over_quota(error):
                raise
            cause = str(error).partition("forbidden: ")[2] or str(error)
            if _exceeds_the_whole_quota(cause):
                raise not_started(f"its pod can never fit in the namespace {self._api.namespace}: {cause}") from None
            raise _NoRoomError(cause) from None
        pod = Pod(self._api, self._closing, body["metadata"]["name"], self._remove_later)
        pod.seen = made
        with self._lock:
            self._open[pod] = None
        return pod

    def _look(self, pod: Pod) -> Json:
        self._closing.check()
        if not (now := pod.look(self._closing.sleep)):
            raise not_started(f"its pod {pod.name} was deleted")
        if now["status"].get("reason", "").startswith("OutOf"):
            raise _NoRoomError(status.words(now["status"]))
        if cause := status.disruption(now):
            raise not_started(cause)
        return now

    def _await_node(self, pod: Pod, claim: Claim) -> None:
        began, misfit_since = time.monotonic(), None
        while not (now := self._look(pod))["spec"].get("nodeName"):
            cause = status.condition(now, "PodScheduled").get("message", "")
            reasons = cause.partition(" preemption:")[0].removesuffix(" no new claims to deallocate,").rstrip(". ")
            misfit_since = (misfit_since or time.monotonic()) if _NO_NODE_COULD.search(cause) else None
            if misfit_since:
                shape = f"{reasons} {[each['resources'] for each in now['spec']['containers']]}"
                if shape in self._lasting_troubles or time.monotonic() - misfit_since > min(
                    MISFIT_SECONDS, self._patience
                ):
                    if not any(each.get("reason") in _NODE_IS_COMING for each in pod.events()):
                        self._lasting_troubles.add(shape)
                        raise not_started(
                            f"no node could hold its pod even when empty, and none is being added: {reasons}"
                        )
                    misfit_since = None
            if cause or time.monotonic() - began > min(MISFIT_SECONDS, self._patience):
                self._take_turn(claim)
                self.room.wait(claim, reasons or "no scheduler has looked at the pod")
            else:
                self._closing.sleep(pause(began))

    def _await_containers(self, pod: Pod, manifest: PodManifest, names: list[str]) -> None:
        began = calm = time.monotonic()
        troubles: dict[str, tuple[float, str]] = {}
        while self._look(pod) and not all(status.state(pod.seen, name, "running") for name in names):
            for name in manifest.images:
                if (end := status.state(pod.seen, name, "terminated")) and (end["exitCode"] or name in names):
                    raise not_started(f"its container {name} ended with status {end['exitCode']} ({status.words(end)})")
                waiting = status.state(pod.seen, name, "waiting") or {}
                if waiting.get("reason", _NO_TROUBLE[0]) not in _NO_TROUBLE:
                    if waiting["reason"] == _NOT_LOADED and name not in troubles:
                        self._supply(pod, manifest, name)
                        calm = time.monotonic()
                    # The first words name the cause, and later ones only the back-off.
                    since, cause = troubles.setdefault(name, (time.monotonic(), status.words(waiting)))
                    self._raise_if_lasting(
                        pod, manifest.images[name].name, waiting["reason"], time.monotonic() - since, cause
                    )
            if time.monotonic() - calm > _STUCK_SECONDS:
                self._give_up_unless_pulling(pod, began)
                calm = time.monotonic()
            self._closing.sleep(pause(began))
        self._lasting_troubles -= {image.name for name, image in manifest.images.items() if name in names}

    def _raise_if_lasting(self, pod: Pod, image: str, reason: str, seconds: float, cause: str) -> None:
        """Raise once the kubelet has had time to try a container again."""
        node = pod.seen["spec"]["nodeName"]
        if reason == _NOT_LOADED:
            if seconds > NOTICING_SECONDS:
                message = f"the node {node} still lacks the image {image} after the command in {LOADER_VARIABLE}"
                raise AttemptError(Stop.IMAGE_FAILED, message, fatal=True)
        elif "Image" in reason or reason == "RegistryUnavailable":
            if image in self._lasting_troubles or seconds > RETRY_SECONDS:
                self._lasting_troubles.add(image)
                raise AttemptError(Stop.IMAGE_FAILED, f"the node {node} cannot pull {image}: {cause}")
        elif seconds > RETRY_SECONDS:
            raise not_started(f"the node {node} cannot make its container: {cause}")

    def _supply(self, pod: Pod, manifest: PodManifest, container: str) -> None:
        found = [manifest.images.get(name) for name, each in status.containers(pod.seen).items() if each.get("imageID")]
        untried = [image for image in manifest.images.values() if image not in found]
        missing, node = manifest.images[container], pod.seen["spec"]["nodeName"]
        self._closing.call(lambda: self._images.supply(missing, untried, node))

    def _give_up_unless_pulling(self, pod: Pod, began: float) -> None:
        events, waited = pod.events(), time.monotonic() - began
        if not (events and events[-1].get("reason") == "Pulling") or waited > self._patience:
            last = [each for each in events if each.get("type") == "Warning"] or events
            cause = status.words(last[-1]) if last else "the node has said nothing"
            raise not_started(
                f"its pod was not running after {waited:.0f} s on {pod.seen['spec']['nodeName']}: {cause}"
            )

    def _remove_later(self, pod: Pod) -> None:
        # The interpreter may be leaving; the lease then takes the pod.
        with self._lock, contextlib.suppress(RuntimeError):
            if claim := self._open.pop(pod, None):
                self.room.release(claim)
            self._removals = {each for each in self._removals if not each.done()}
            self._removals.add(in_thread(lambda: self._remove(pod), "remover"))

    def _remove(self, pod: Pod) -> None:
        began = time.monotonic()
        with contextlib.suppress(ApiError):
            self._api.insist(time.sleep, "DELETE", pod.path)
            while self._api.call("GET", pod.path) and time.monotonic() - began < _REMOVAL_SECONDS:
                time.sleep(0.5)
