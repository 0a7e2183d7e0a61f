"""A pod's network: none at all, or only a gateway.

Where the namespace admits NET_ADMIN, the pod removes its own device. Elsewhere a NetworkPolicy is asked for, which a
cluster may accept and ignore, so each pod must then fail to reach a listener that an unrestricted pod does reach.
"""

import contextlib
import socket
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.cache import Memo, Say
from pytest_termbench.workspace.kubernetes.api import Api, Json
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.manifest import LABEL, PodManifest, Privileges
from pytest_termbench.workspace.kubernetes.pod import Pod
from pytest_termbench.workspace.kubernetes.pods import Pods
from pytest_termbench.workspace.kubernetes.settings import HELPER
from pytest_termbench.workspace.network.gateway import Gateway
from pytest_termbench.workspace.network.outside import Outside
from pytest_termbench.workspace.network.policy import Address
from pytest_termbench.workspace.spec import WorkspaceSpec

ENFORCING_SECONDS = 10.0
"""How long a cluster gets to apply a policy to a new pod."""
_NETWORK_LABEL = f"{LABEL}.network"
_PORT = 8000
_LISTEN = f"""
import socket
both = dict(family=socket.AF_INET6, dualstack_ipv6=True) if socket.has_dualstack_ipv6() else {{}}
listener = socket.create_server(("", {_PORT}), **both)
while True:
    listener.accept()[0].close()
"""
_PROBE = f"""for at; do timeout 2 bash -c ': </dev/tcp/$0/{_PORT}' "$at" 2>/dev/null && echo "$at"; done; true"""
_REMEDY = "Use a namespace that allows NET_ADMIN (Pod Security `privileged`)"


class Networks:
    def __init__(
        self,
        api: Api,
        pods: Pods,
        privileges: Privileges,
        closing: Closing,
        new_manifest: Callable[[WorkspaceSpec], PodManifest],
        say: Say,
    ) -> None:
        self._api, self._pods, self._closing, self._new_manifest, self._say = api, pods, closing, new_manifest, say
        self._cuts = privileges.net_admin
        self._run = uuid.uuid4().hex[:12]
        self._listeners: Memo[Pod] = Memo()
        self._lost_listeners: set[str] = set()
        self._ignored = False
        self.outside = Outside(self._belongs_to_cluster)

    def refuse_if_impossible(self, spec: WorkspaceSpec) -> None:
        if spec.network_policy and not self._cuts:
            problem = f"a network allow-list, or a network that changes between phases, needs NET_ADMIN. {_REMEDY}"
            raise AttemptError(Stop.UNSUPPORTED, f"in the namespace {self._api.namespace}, {problem}")
        if self._ignored and not spec.network:
            raise self._refusal("the cluster does not enforce NetworkPolicy")

    def prepare(self, manifest: PodManifest) -> None:
        """Put a pod that is yet to be made under our policy, if it needs one."""
        if manifest.sealed and not self._cuts:
            manifest.labels[_NETWORK_LABEL] = f"none-{self._run}"
            self._listener()

    def connect(self, pod: Pod, manifest: PodManifest, spec: WorkspaceSpec) -> Gateway | None:
        """Give a running pod its gateway, or see that its policy holds."""
        if manifest.sealed and not self._cuts:
            self._verify_policy(pod)
        if not spec.network_policy:
            return None
        gateway = Gateway(spec.network_policy, self.outside)
        gateway.add(pod.router())
        return gateway

    def verify(self, manifest: PodManifest, devices: Callable[[], Sequence[str]]) -> None:
        """Raise if the supervisor still sees a device where the pod was to remove all."""
        if manifest.sealed and self._cuts and (left := devices()):
            problem = f"the workspace still has the network device {', '.join(left)}, which its runtime did not remove"
            raise AttemptError(Stop.UNSUPPORTED, f"cannot give a workspace no network: {problem}")

    def _verify_policy(self, pod: Pod) -> None:
        with self._api.doing("read the namespace's network policies"):
            policies = self._api.insist(self._closing.sleep, "GET", self._api.path("networkpolicies"))["items"]
        for policy in policies:
            # Policies only add up, and no probe could find all that another allows.
            if _allows_something(policy["spec"]) and selects(policy["spec"], pod.seen["metadata"]["labels"]):
                raise self._refusal(f"the NetworkPolicy {policy['metadata']['name']} allows traffic for our pods")
        deadline = time.monotonic() + ENFORCING_SECONDS
        while reached := _reached(pod, listener := self._listener()):
            if time.monotonic() > deadline:
                self._ignored = True
                raise self._refusal(f"the cluster does not enforce NetworkPolicy: the pod still reaches {reached[0]}")
            self._closing.sleep(0.5)
        try:
            listening = bool(_reached(listener, listener))
        except AttemptError:
            listening = False
        if not listening:
            # Its silence showed nothing.
            self._lost_listeners.add(listener.name)
            listener.close()
            self._verify_policy(pod)

    def _listener(self) -> Pod:
        with self._api.doing("make the run's lease"):
            owner = self._pods.lease.owner()
        return self._listeners.get((owner["uid"], len(self._lost_listeners)), lambda: self._start_listener(owner))

    def _start_listener(self, owner: Json) -> Pod:
        self._say(f"the namespace {self._api.namespace} refuses NET_ADMIN, so `no network` rests on a NetworkPolicy")
        ours = {"podSelector": {"matchExpressions": [{"key": _NETWORK_LABEL, "operator": "Exists"}]}}
        # A namespace that denies all by default must not be what stops the probe.
        for role, rules in (("none", {}), ("open", {"ingress": [{"from": [ours]}], "egress": [{"to": [ours]}]})):
            policy = {
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": f"termbench-{role}-{uuid.uuid4().hex[:12]}", "ownerReferences": [owner]},
                "spec": {
                    "podSelector": {"matchLabels": {_NETWORK_LABEL: f"{role}-{self._run}"}},
                    "policyTypes": ["Ingress", "Egress"],
                    **rules,
                },
            }
            with self._api.doing("make the NetworkPolicy that stands in for NET_ADMIN"):
                self._api.insist(self._closing.sleep, "POST", self._api.path("networkpolicies"), policy)
        with contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(contextlib.closing(self._open_pod()))
            with contextlib.closing(self._open_pod()) as other:
                deadline = time.monotonic() + ENFORCING_SECONDS
                while not _reached(other, listener):
                    if time.monotonic() > deadline:
                        raise self._refusal("our pods never reach each other, so no probe can show that a policy holds")
                    self._closing.sleep(0.5)
            on_failure.pop_all()
        return listener

    def _open_pod(self) -> Pod:
        manifest = self._new_manifest(WorkspaceSpec(network=True))
        manifest.labels |= {LABEL: "helper", _NETWORK_LABEL: f"open-{self._run}"}
        manifest.helper["command"] = ["python3", "-c", _LISTEN]
        del manifest.spec["initContainers"]
        return self._pods.start(manifest)

    def _refusal(self, problem: str) -> AttemptError:
        message = f"cannot give a workspace no network: the namespace {self._api.namespace} refuses NET_ADMIN, and"
        return AttemptError(Stop.UNSUPPORTED, f"{message} {problem}. {_REMEDY}")

    def _belongs_to_cluster(self, address: Address) -> bool:
        """Return True for the API server's address, and for any private one, which may be a node's or a pod's."""
        with contextlib.suppress(socket.gaierror):
            found = socket.getaddrinfo(urlsplit(self._api.host).hostname, None) if address.is_global else []
            return not address.is_global or address in [ip_address(each[4][0]) for each in found]
        return False


def selects(policy: Json, labels: Mapping[str, str]) -> bool:
    """Say whether a NetworkPolicy's spec applies to a pod with these labels."""

    def holds(key: str, operator: str, values: Sequence[str] = ()) -> bool:
        found = labels.get(key) in values if operator.endswith("In") else key in labels
        return found == (operator in ("In", "Exists"))

    selector = policy.get("podSelector", {})
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        holds(**each) for each in selector.get("matchExpressions", ())
    )


def _allows_something(policy: Json) -> bool:
    return any(policy.get(kind.lower()) for kind in policy["policyTypes"])


def _reached(pod: Pod, listener: Pod) -> list[str]:
    """Return those of the listener's addresses that accept a connection from the pod."""
    addresses = [each["ip"] for each in listener.seen["status"]["podIPs"]]
    return pod.run(HELPER, ["bash", "-c", _PROBE, "probe", *addresses]).split()
