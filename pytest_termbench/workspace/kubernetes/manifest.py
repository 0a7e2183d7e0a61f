"""A workspace's pod, from its spec and the user's template."""

import copy
import shlex
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kubernetes.utils import parse_quantity

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace import runtime, supervised
from pytest_termbench.workspace.docker.engine import LABEL
from pytest_termbench.workspace.kubernetes.api import Json
from pytest_termbench.workspace.kubernetes.images import NodeImage
from pytest_termbench.workspace.kubernetes.settings import HELPER, TEMPLATE_VARIABLE, WORKSPACE, Template
from pytest_termbench.workspace.spec import Limits, WorkspaceSpec
from pytest_termbench.workspace.supervised import RUNTIME
from pytest_termbench.workspace.supervisor.wire import NAME_SERVER

__all__ = ["LABEL", "PREPARE", "PodManifest", "Privileges", "pod_command"]

PREPARE = "prepare"
"""The name of the init container."""
_RUNTIME_VOLUME = "termbench-runtime"
_LAST_WORDS = f"{RUNTIME}/kubelet/message"
"""The kubelet mounts here a file of the node that every user may write, so its folder is root's alone."""
_ARCHITECTURE = "kubernetes.io/arch"
_OWN_RESOURCES = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}}
_USUAL_CPU_REQUEST = "50m"
_PAGE = 4096


@dataclass(frozen=True)
class Privileges:
    """Which of two capabilities the namespace admits. Pod Security `baseline` admits neither."""

    net_admin: bool = True
    ptrace: bool = True


def pod_command(function: str, *arguments: str) -> list[str]:
    """Return the command that runs a function of supervisor/pod.py."""
    return [*runtime.command("pod", "run"), function, *arguments]


class PodManifest:
    """A pod with our two containers, to which workspaces' containers are added."""

    def __init__(self, template: Template, ours: NodeImage, privileges: Privileges, spec: WorkspaceSpec) -> None:
        self._template, self._privileges, self._ours = template, privileges, ours
        self.images = {PREPARE: ours, HELPER: ours}
        """By container."""
        self.labels = {**template.metadata.get("labels", {}), LABEL: "workspace"}
        self.sealed = bool(spec.network_policy) or not spec.network
        self.spec: Json = copy.deepcopy(dict(template.spec)) | {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": supervised.HOSTNAME,
            "restartPolicy": "Never",
            # With none, the pod would leave the books while it still takes room on its node.
            "terminationGracePeriodSeconds": 1,
        }
        self.spec.setdefault("volumes", []).append({"name": _RUNTIME_VOLUME, "emptyDir": {}})
        self._select_nodes()
        self._set_security(spec)
        if self.sealed:
            # With no route to the cluster's name server, a lookup would never be sent, and so never seen.
            server = NAME_SERVER if spec.network_policy else "127.0.0.1"
            self.spec |= {"dnsPolicy": "None", "dnsConfig": {"nameservers": [server]}}
        cuts = self.sealed and privileges.net_admin
        steps = [
            f"cp -R {runtime.BUILT_AT}/. {RUNTIME}",
            f"mkdir -m 700 {RUNTIME}/kubelet",
            f": >{_LAST_WORDS}",
            *([shlex.join(pod_command("cut_network"))] if cuts else []),
        ]
        self.prepare = self._own(PREPARE, " && ".join(steps), ["NET_ADMIN"] if cuts else [])
        routing = ["NET_ADMIN", "MKNOD"] if spec.network_policy else []
        self.helper = self._own(HELPER, "trap 'exit 0' TERM; sleep infinity & wait", routing)
        self.spec |= {"initContainers": [self.prepare], "containers": [self.helper]}

    def add_workspace(self, spec: WorkspaceSpec, image: NodeImage) -> Json:
        """Add the container in which the agent works, and return it."""
        container = self.add_supervised(WORKSPACE, image, spec.limits)
        own = self._template.container(WORKSPACE)
        container["volumeMounts"] += own.get("volumeMounts", ())
        container["resources"] = _resources(spec.limits, spec.gpus, own.get("resources", {}))
        for disk in supervised.disks(spec, image.described):
            if disk.files:
                message = (
                    f"a pod cannot limit the number of files on the disk {disk.path}; use --bench-workspace=docker"
                )
                raise AttemptError(Stop.UNSUPPORTED, message)
            self.mount(container, self.add_volume(in_memory=True, size=disk.size), disk.path)
        if not spec.writable_root:
            container["securityContext"] |= {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": not spec.as_root,
                "capabilities": {"drop": ["ALL"], "add": self.admitted(supervised.capabilities(spec))},
            }
        return container

    def add_supervised(self, name: str, image: NodeImage, limits: Limits) -> Json:
        """Add a container with a supervisor and the runtime's usual capabilities, and return it."""
        container = self.container(name, image, pod_command("supervise", name))
        container["securityContext"]["capabilities"] = {"add": self.admitted(["SYS_PTRACE"])}
        container["resources"] = _resources(limits, 0, self._template.container(WORKSPACE).get("resources", {}))
        container["terminationMessagePath"] = _LAST_WORDS
        # The workspace is the container that kubectl picks.
        self.spec["containers"].insert(0 if name == WORKSPACE else -1, container)
        return container

    def container(self, name: str, image: NodeImage, command: Sequence[str]) -> Json:
        """Return a container that runs a command of ours as root, in any image."""
        if image.architecture != self._ours.architecture:
            message = (
                f"the image {image.name} is for {image.architecture}, and the supervisor's for "
                f"{self._ours.architecture}. Set DOCKER_HOST to an engine of the image's kind"
            )
            raise AttemptError(Stop.UNSUPPORTED, message)
        self.images[name] = image
        return {
            "name": name,
            **image.fields,
            "command": list(command),
            "workingDir": "/",
            "env": [{"name": variable, "value": value} for variable, value in runtime.ENVIRONMENT.items()],
            "resources": copy.deepcopy(self._template.container(HELPER).get("resources", _OWN_RESOURCES)),
            "securityContext": {"runAsUser": 0, "runAsGroup": 0},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": _RUNTIME_VOLUME, "mountPath": RUNTIME, "readOnly": name != PREPARE}],
        }

    def add_volume(self, *, in_memory: bool = False, size: int | None = None) -> str:
        name = f"termbench-{len(self.spec['volumes'])}"
        # A full disk has whole pages, and the kubelet evicts a pod that holds a byte more than the limit.
        limit = {"sizeLimit": str(-(-size // _PAGE) * _PAGE)} if size else {}
        self.spec["volumes"].append({"name": name, "emptyDir": {"medium": "Memory", **limit} if in_memory else {}})
        return name

    def mount(self, container: Json, volume: str, path: str, **more: object) -> None:
        container["volumeMounts"].append({"name": volume, "mountPath": path, **more})

    def admitted(self, capabilities: Iterable[str]) -> list[str]:
        return [each for each in capabilities if each != "SYS_PTRACE" or self._privileges.ptrace]

    def body(self, owner: Json | None) -> Json:
        """Return the pod under a new name."""
        metadata = {
            "name": f"termbench-{uuid.uuid4().hex[:16]}",
            "labels": self.labels,
            "annotations": self._template.metadata.get("annotations", {}),
            "ownerReferences": [owner] if owner else [],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.spec}

    def _own(self, name: str, script: str, capabilities: list[str]) -> Json:
        container = self.container(name, self._ours, ["bash", "-c", script])
        container["securityContext"] |= {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": capabilities},
        }
        return container

    def _select_nodes(self) -> None:
        ours = self._ours.architecture
        selector = self.spec.setdefault("nodeSelector", {})
        selector.setdefault("kubernetes.io/os", "linux")
        if (chosen := selector.setdefault(_ARCHITECTURE, ours)) != ours:
            message = (
                f"{TEMPLATE_VARIABLE} chooses {chosen} nodes, and the container engine builds for {ours}. "
                f"Set DOCKER_HOST to an {chosen} engine"
            )
            raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)

    def _set_security(self, spec: WorkspaceSpec) -> None:
        security = self.spec.setdefault("securityContext", {})
        security.setdefault("seccompProfile", {"type": "RuntimeDefault"})
        ports = {"name": "net.ipv4.ip_unprivileged_port_start", "value": str(supervised.first_open_port(spec))}
        if all(each["name"] != ports["name"] for each in security.setdefault("sysctls", [])):
            security["sysctls"].append(ports)


def _resources(limits: Limits, gpus: int, template: Mapping[str, Any]) -> Json:
    """Return a container's resources. The spec's limits hold, and all of them is reserved unless the user says less."""
    ours = {
        "cpu": limits.cpus and f"{max(round(limits.cpus * 1000), 1)}m",
        "memory": limits.memory,
        "nvidia.com/gpu": gpus,
    }
    most = {**template.get("limits", {}), **{name: str(value) for name, value in ours.items() if value}}
    requests = ({} if "cpu" in most else {"cpu": _USUAL_CPU_REQUEST}) | dict(template.get("requests", {}))
    try:
        for name in requests.keys() & most.keys():
            requests[name] = min(requests[name], most[name], key=parse_quantity)
    except ValueError as error:
        raise AttemptError(Stop.WORKSPACE_FAILED, f"{TEMPLATE_VARIABLE}: resources: {error}", fatal=True) from None
    return {**template, "limits": most, "requests": requests}
