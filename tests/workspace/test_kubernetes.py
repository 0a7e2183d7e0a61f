"""What the Kubernetes back end decides with no cluster."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_termbench.testing.helpers import wait_until
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose.model import read_model
from pytest_termbench.workspace.docker.compose.program import find_compose
from pytest_termbench.workspace.kubernetes import room, status
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.compose.health import HealthCheck
from pytest_termbench.workspace.kubernetes.compose.sidecar import Sidecar
from pytest_termbench.workspace.kubernetes.compose.vetting import vet
from pytest_termbench.workspace.kubernetes.images import NodeImage, NodeImages
from pytest_termbench.workspace.kubernetes.manifest import PodManifest, Privileges
from pytest_termbench.workspace.kubernetes.network import selects
from pytest_termbench.workspace.kubernetes.settings import ClusterSettings, Template, read_settings
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import MIB, Disk, Limits, WorkspaceSpec
from pytest_termbench.workspace.supervised import Image
from pytest_termbench.workspace.supervisor import memory
from tests.support.compose import IDLE, compose_spec

OURS = NodeImage(Image("sha256:1"), "termbench/image:1", False, "amd64")


def refusal():
    with pytest.raises(AttemptError) as caught:
        create_backend("kubernetes", print)
    assert caught.value.fatal
    return str(caught.value)


def pod(template=None, **fields):
    spec = WorkspaceSpec(**fields)
    manifest = PodManifest(Template(spec=template or {}), OURS, Privileges(), spec)
    manifest.add_workspace(spec, OURS)
    return manifest.body(None)["spec"]


def test_the_client_is_imported_only_when_used_and_its_absence_names_the_extra():
    script = """
import sys
from pytest_termbench.workspace.kubernetes.backend import KubernetesBackend
backend = KubernetesBackend(print)
backend.close()
assert "kubernetes" not in sys.modules
sys.modules["kubernetes"] = None
backend.check()
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert said.endswith("needs its client: pip install 'pytest-termbench[kubernetes]'\n")


def test_a_kubeconfig_that_is_missing_broken_or_leads_nowhere_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(file := tmp_path / "config"))
    assert f"there is no kubeconfig at {file}" in refusal()
    file.write_text("users: [{user: {token: private-value\n")
    assert f"cannot use {file}" in refusal()
    assert "private-value" not in refusal()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{unused.getsockname()[1]}"
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}],
        }
        file.write_text(json.dumps(config))
        assert f"the cluster at {server} does not answer" in refusal()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("spec: [", "not valid YAML"),
        ("spec: {nodeSelector: {a: b}}\nspec: {}", ":2: spec: is repeated"),
        ("spec:\xa0{}", ":1: has a no-break space"),
        ("kind: Deployment", "must be one Pod"),
        ("nodeSelector: {a: b}", "nodeSelector: is not a key of a Pod"),
        ("spec: {containers: {name: workspace}}", "spec.containers: must be a list"),
        ("spec: {containers: [{env: []}]}", "spec.containers[0].name: must be text"),
        ("spec: {hostNetwork: true}", "spec.hostNetwork: would let an agent out"),
        ("spec: {automountServiceAccountToken: true}", "would let an agent out"),
        ("spec: {restartPolicy: Always}", "is set by the back end"),
        ("spec: {securityContext: {runAsNonRoot: true}}", "the supervisor must be root"),
        ("spec: {containers: [{name: main}]}", "only the containers `workspace` and `helper`"),
        ("spec: {containers: [{name: workspace, image: x}]}", "workspace.image: only env, resources, volumeMounts"),
        ("spec: {containers: [{name: workspace, env: [{name: A, valueFrom: {}}]}]}", "env.A: needs a `value`"),
    ],
)
def test_a_bad_template_is_refused_by_its_key(tmp_path, monkeypatch, text, problem):
    (tmp_path / "pod.yaml").write_text(text)
    monkeypatch.setenv("TERMBENCH_POD_TEMPLATE", str(tmp_path / "pod.yaml"))
    assert refusal().startswith(f"TERMBENCH_POD_TEMPLATE: {tmp_path / 'pod.yaml'}:")
    assert problem in refusal()


@pytest.mark.parametrize(
    ("name", "value"), [("IMAGE_REPOSITORY", "example.com/a:1"), ("POD_WAIT", "1h"), ("IMAGE_LOADER", "load 'a")]
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"TERMBENCH_{name}", value)
    assert refusal().startswith(f"TERMBENCH_{name}: ")


def test_a_template_may_be_saved_as_windows_does(tmp_path, monkeypatch):
    (tmp_path / "pod.yaml").write_text("metadata:\r\n  labels: {day: 2026-01-02}\r\nspec:\r\n", encoding="utf-16")
    monkeypatch.setenv("TERMBENCH_POD_TEMPLATE", str(tmp_path / "pod.yaml"))
    assert read_settings().template == Template({"labels": {"day": "2026-01-02"}})


def test_a_specs_limits_hold_and_the_template_says_how_much_is_reserved():
    own = {"requests": {"cpu": "2", "memory": "100Mi"}, "limits": {"memory": "9Gi", "ephemeral-storage": "1Gi"}}
    template = {"runtimeClassName": "kata", "containers": [{"name": "workspace", "resources": own}]}
    spec = pod(template, limits=Limits(memory=512 * MIB, cpus=0.5), gpus=2)
    assert spec["runtimeClassName"] == "kata"
    assert spec["containers"][0]["resources"] == {
        "limits": {"cpu": "500m", "memory": "536870912", "nvidia.com/gpu": "2", "ephemeral-storage": "1Gi"},
        "requests": {"cpu": "500m", "memory": "100Mi"},
    }


def test_what_a_pod_cannot_have_is_refused():
    with pytest.raises(AttemptError, match="cannot limit the number of files on the disk /data"):
        pod(as_root=True, disks=(Disk("/data", files=5),))
    with pytest.raises(AttemptError, match="chooses arm64 nodes, and the container engine builds for amd64"):
        pod({"nodeSelector": {"kubernetes.io/arch": "arm64"}})


@pytest.mark.heavy
def test_with_no_repository_the_error_names_each_image_to_load(docker):
    images = NodeImages(docker.containers, ClusterSettings(), "", print)
    ours, root = images.runtime(), images.resolve(WorkspaceSpec())
    assert ours.fields["imagePullPolicy"] == root.fields["imagePullPolicy"] == "Never"
    assert docker.containers.images.find(root.name) == root.described
    with pytest.raises(
        AttemptError, match=f"lacks the image {ours.name}. The pod also needs {root.name}. Load"
    ) as error:
        images.supply(ours, [ours, ours, root], "node")
    assert error.value.fatal


@pytest.mark.parametrize(
    ("pod_status", "cause"),
    [
        ({"reason": "Evicted", "message": "The node was low on memory."}, "(Evicted: The node was low on memory.)"),
        ({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Preempted"}]}, "(Preempted)"),
        ({"conditions": [{"type": "DisruptionTarget", "status": "False"}]}, None),
        ({"conditions": [{"type": kind, "status": "False"} for kind in ("Ready", "ContainersReady")]}, None),
    ],
)
def test_a_disruption_has_its_cause(pod_status, cause):
    found = status.disruption({"metadata": {"name": "a"}, "spec": {}, "status": pod_status})
    assert found.endswith(cause) if cause else found is None


@pytest.mark.parametrize(
    ("events", "earlier", "word"),
    [
        ("oom 0\noom_kill 0\n", 0, ""),
        ("oom 1\noom_kill 3\n", 0, memory.FULL),
        ("oom 1\noom_kill 1\n", 1, memory.NOT_FULL),
        ("oom 0\noom_kill 1\n", 0, memory.HOST_RAN_OUT),
    ],
)
def test_version_2_of_control_groups_says_whose_memory_ran_out(tmp_path, events, earlier, word):
    (tmp_path / "memory.events").write_text(events)
    with open(*memory.open_counters(str(tmp_path))) as counter:
        assert memory.last_word([counter.fileno()], earlier).strip() == word


@pytest.mark.parametrize(
    ("operator", "values", "selected"),
    [("In", ["a"], [1, 0, 0]), ("NotIn", ["a"], [0, 1, 1]), ("Exists", [], [1, 1, 0]), ("DoesNotExist", [], [0, 0, 1])],
)
def test_a_policy_selects_pods_as_kubernetes_does(operator, values, selected):
    policy = {"podSelector": {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}}
    assert [selects(policy, labels) for labels in ({"k": "a"}, {"k": "b"}, {})] == selected


def test_a_further_pod_goes_first_and_one_attempt_gives_way_if_all_wait_for_theirs(monkeypatch):
    monkeypatch.setattr(room, "DEADLOCK_SECONDS", 0)
    cluster = room.Room(60, Closing(), print)

    def hold():
        with cluster.claim(for_attempt=True) as claim:
            assert cluster.may_ask(claim)
        return claim

    def may_begin():
        def ask():
            with cluster.claim(for_attempt=True) as claim:
                allowed = cluster.may_ask(claim)
            cluster.release(claim)
            return allowed

        with ThreadPoolExecutor(1) as new:
            return new.submit(ask).result()

    def wait_for_another():
        with cluster.claim(for_attempt=True) as claim:
            cluster.wait(claim, "full")

    with ThreadPoolExecutor(1) as other:
        mine, theirs = hold(), other.submit(hold).result()
        assert may_begin()
        with cluster.claim(for_attempt=True) as further:
            cluster.wait(further, "full")
            assert (may_begin(), cluster.may_ask(further)) == (False, True)
            assert "gives way" in str(other.submit(wait_for_another).exception())
    for claim in (theirs, further):
        cluster.release(claim)
    assert not may_begin()
    cluster.release(mine)
    assert may_begin()


def test_an_attempt_that_gave_up_its_pod_for_another_keeps_new_ones_back_while_it_waits():
    cluster = room.Room(60, Closing(), print)
    cluster.put_first()
    with cluster.claim(for_attempt=True) as verifiers, cluster.claim(for_attempt=True) as new:
        assert cluster.may_ask(new)
        cluster.wait(verifiers, "full")
        assert (cluster.may_ask(verifiers), cluster.may_ask(new)) == (True, False)


def test_a_sidecar_that_is_killed_is_lost_unless_it_has_a_limit_on_memory(local, start_on):
    def killed(**settings):
        sidecar = Sidecar("db", start_on(local), ["sh", "-c", "kill -9 $$"], {"restart": "no", **settings})
        wait_until(sidecar._end.done)
        sidecar.check()
        return sidecar.status

    assert killed(mem_limit=64 * MIB) == 137
    with pytest.raises(AttemptError, match="the service db was lost: it was killed"):
        killed()


def test_a_health_check_takes_what_it_lacks_from_the_image():
    image = {"Test": ["CMD-SHELL", "test -e a"], "Timeout": 2 * 10**9, "Interval": 10**9}
    check = HealthCheck.of({"healthcheck": {"interval": "1m0.5s"}}, image)
    assert check == HealthCheck("exec /bin/sh -c 'test -e a'", 2, 60.5, 3, 0)
    assert HealthCheck.of({"healthcheck": {"disable": True}}, image) is None


@pytest.mark.heavy
@pytest.mark.usefixtures("compose")
def test_what_a_project_cannot_have_in_one_pod_is_refused_by_name(tmp_path):
    def refused(services, **options):
        spec = compose_spec(tmp_path, {"services": services, "networks": {"inner": {}}}, **options)
        with pytest.raises(AttemptError, match="cannot be one pod") as caught:
            vet(read_model(find_compose(), spec.compose), spec, spec.compose, Privileges())
        assert caught.value.stop_reason == Stop.UNSUPPORTED
        return str(caught.value)

    message = refused(
        {
            "main": {"expose": [80], "cap_add": ["NET_ADMIN"]},
            "apart": IDLE | {"networks": ["inner"], "ports": ["8080:80"]},
            "alone": IDLE | {"network_mode": "none", "ulimits": {"nofile": 100}},
            "beside": IDLE | {"network_mode": "service:main", "scale": 2},
        }
    )
    named = ("main.cap_add: NET_ADMIN", "apart.networks", "alone.networks", "alone.ulimits", "replicas: 2", "80/tcp")
    assert [each for each in named if each not in message] == []
    assert "beside.networks" not in message
    allowed = Settings(allow_compose=("privileged",))
    assert "services.side.privileged" in refused({"side": IDLE | {"privileged": True}}, settings=allowed)
