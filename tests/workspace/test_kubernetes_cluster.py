"""The Kubernetes back end on a real kubelet, with only the shipped Role: `scripts/test-cluster.sh run pytest FILE`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, solution
from pytest_termbench.testing.helpers import LONG, out, serving, wait_until
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Tree
from pytest_termbench.workspace.kubernetes import lease, network, pods
from pytest_termbench.workspace.spec import MIB, Limits, NetworkPolicy, WorkspaceSpec
from tests.support.cluster import FOLDER, Namespace, kubectl, node_process, on_the_node, pod_of, thing
from tests.support.compose import IDLE, SERVER, SERVES, compose_spec
from tests.support.messages_api import messages_api
from tests.support.network import FAR, StandInInternet, page
from tests.support.programs import KEY, MODEL, agent_for, need_npm
from tests.support.project import Project, model, right
from tests.support.tasks import IMAGE
from tests.workspace import test_contract

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.opt_in,
    pytest.mark.skipif(not FOLDER.exists(), reason="run this file by `scripts/test-cluster.sh run`"),
]
rarely = pytest.mark.skipif(not os.environ.get("TERMBENCH_ALL_CLUSTER"), reason="set TERMBENCH_ALL_CLUSTER=1")
HOG = b"import time\nkept = [b'x' * 2**20 for _ in range(400)]\ntime.sleep(30)"
WEB = {"image": IMAGE, "command": SERVER, "healthcheck": SERVES}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, docker):
    return Namespace(tmp_path_factory.mktemp("cluster"))


@pytest.fixture(scope="module")
def backend(shared):
    with shared.backend() as backend:
        yield backend


@pytest.fixture
def namespace(tmp_path, docker):
    return Namespace(tmp_path)


@pytest.fixture
def project(pytester, monkeypatch, namespace):
    with namespace.in_use(), contextlib.closing(Project(pytester, monkeypatch)) as project:
        yield project


class TestContract(test_contract.TestOurBackEnds):
    pass


@rarely
class TestContractWithoutPtrace(test_contract.WorkspaceContract):
    """As under Pod Security `baseline`, but with the network removed, which this cluster can do in no other way."""

    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, shared):
        with shared.backend() as backend:
            backend.cluster.privileges = type(backend.cluster.privileges)(ptrace=False)
            yield backend


def test_a_pod_has_the_template_and_no_token_or_log_and_its_eviction_is_an_error(namespace, start_on):
    own = {"name": "workspace", "env": [{"name": "FROM", "value": "it"}], "resources": {"requests": {"memory": "64Mi"}}}
    with namespace.backend({"metadata": {"labels": {"team": "a"}}, "spec": {"containers": [own]}}) as backend:
        workspace = start_on(backend, as_root=True, env={"HUSH": "private-value"}, limits=Limits(memory=128 * MIB))
        assert out(workspace, "echo $FROM $HUSH; env | grep -c KUBERNETES; ls /run/secrets 2>&1 | grep -c such") == (
            "it private-value\n0\n1"
        )
        (pod,) = namespace.get("pods", "--selector=team=a")
        assert "private-value" not in json.dumps(pod)
        assert pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == "64Mi"
        assert namespace.kubectl("logs", "--all-containers", pod_of(workspace)) == ""

        # From now on its container counts as `OOMKilled`, however it ends.
        assert workspace.run("python", stdin=HOG, timeout=LONG).exit_code == 137
        with pytest.raises(AttemptError, match=r"its pod .* was evicted \(EvictionByEvictionAPI"):
            workspace.run("echo; sleep 600", timeout=600, on_output=lambda *_: namespace.evict(pod_of(workspace)))
    assert namespace.get("pods,jobs") == []


@pytest.mark.parametrize("outlives_a_kill", [True, pytest.param(False, marks=rarely)])
def test_an_agent_that_fills_its_memory_has_failed(backend, start_on, outlives_a_kill):
    workspace = start_on(backend, limits=Limits(memory=64 * MIB))
    if outlives_a_kill:
        assert workspace.run("python", stdin=HOG, timeout=LONG).exit_code == 137
    with pytest.raises(WorkspaceDestroyedError, match="went over its memory limit"):  # noqa: PT012
        for number in range(200):
            workspace.run(f"head -c 200M /dev/zero > /tmp/{number}", timeout=LONG)
            workspace.download("/usr/lib/python3.11")


def test_a_full_quota_means_waiting_until_there_is_room_or_the_end(namespace, start_on):
    namespace.set_quota(**{"pods": "1", "limits.memory": "2Gi"})
    with namespace.backend() as backend, ThreadPoolExecutor() as pool:
        with pytest.raises(AttemptError, match=r"can never fit .* limited: limits.memory=2Gi"):
            start_on(backend, limits=Limits(memory=4096 * MIB))
        first = start_on(backend)
        second = pool.submit(start_on, backend)
        wait_until(lambda: any("waiting for room" in line for line in namespace.said))
        first.close_if_room_is_scarce()
        assert out(second.result(LONG), "echo here") == "here"
        third = pool.submit(start_on, backend)
        backend.close()
        assert "was closed" in str(third.exception(LONG))
    assert sum("waiting for room" in line for line in namespace.said) == 1


def test_the_check_names_what_the_cluster_refuses(tmp_path, shared):
    def refusal(namespace, template=None):
        with pytest.raises(AttemptError) as caught, namespace.backend(template):
            pass
        assert caught.value.fatal
        return str(caught.value)

    assert "may not: create pods, get pods, delete pods, get pods/exec" in refusal(Namespace(tmp_path, role=False))
    assert 'violates PodSecurity "restricted' in refusal(Namespace(tmp_path, level="restricted"))
    assert 'unknown field "spec.nodeSelecter"' in refusal(shared, {"spec": {"nodeSelecter": {}}})
    assert 'RuntimeClass "absent" not found' in refusal(shared, {"spec": {"runtimeClassName": "absent"}})


def test_a_compose_project_is_one_pod_behind_one_gateway(compose, backend, tmp_path, monkeypatch):
    main = {
        "user": "nobody",
        "working_dir": "/var",
        "environment": {"PLAIN": "a$$b"},
        "command": ["sh", "-c", "exec python3 -m http.server 8001"],
        "healthcheck": SERVES | {"test": 'curl -s localhost:8001 && [ "$$(id -un) $$PWD" = "nobody /var" ]'},
        "depends_on": {
            "my_web": {"condition": "service_healthy"},
            "once": {"condition": "service_completed_successfully"},
        },
        "volumes": ["made:/home:ro", "./site/page:/page:ro", "./site:/site"],
        "tmpfs": ["/small:size=1m"],
        "secrets": ["from-file"],
        "configs": [{"source": "text", "target": "/etc/text"}],
    }
    services = {
        "main": main,
        "my_web": WEB | {"container_name": "named", "restart": "always", "volumes": ["./site:/srv"]},
        "once": {"image": IMAGE, "command": "sh -c 'sleep 1; echo made > /home/word'", "volumes": ["made:/home"]},
        "after": {
            "image": IMAGE,
            "command": "curl -sf main:8001 -o /dev/null -w 'main said %{http_code}\\n'",
            "depends_on": {"main": {"condition": "service_healthy"}},
        },
    }
    file = {
        "services": services,
        "volumes": {"made": {}},
        "secrets": {"from-file": {"file": "./secret"}},
        "configs": {"text": {"content": "costs $$5"}},
    }
    policy = NetworkPolicy("allowlist", ("one.test",))
    spec = compose_spec(tmp_path, file, {"site/page": "first", "secret": "hush"}, network_policy=policy)
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(backend.cluster.networks, "outside", StandInInternet({"one.test": FAR, "two.test": FAR}))
    with contextlib.closing(backend.start(spec)) as workspace, serving(page) as port:
        assert out(workspace, "echo $(id -un) $PWD $PLAIN; stat -c %U /home/agent") == "nobody /var a$b\nagent"
        assert out(workspace, "curl -s my_web:8000/page named:8000/page") == "first" * 2
        assert out(workspace, "cat /home/word /run/secrets/from-file /etc/text") == "made\nhushcosts $5"
        assert out(workspace, "df --output=size /small | tail -1") == "1024"
        assert "Read-only" in workspace.run("echo > /page", timeout=LONG, user="root").output
        assert workspace.sidecar_logs()["after"] == "main said 200\n[it ended with status 0]\n"

        assert workspace.run_in("my_web", f"curl -s one.test:{port} > /srv/page", timeout=LONG).exit_code == 0
        assert out(workspace, f"cat /page /site/page; curl -s two.test:{port}; true") == "hello" * 2
        assert workspace.take_blocked() == ["two.test: not on the allow-list"]
        assert workspace.download_from("my_web", "/srv/page").entries[ROOT].data == b"hello"
        assert workspace.download_from("my_web", "/absent") == Tree()
        assert workspace.run_in("my_web", "id -un", timeout=LONG, user="nobody").stdout == b"nobody\n"
        assert workspace.run_in("once", "true", timeout=LONG).exit_code == 126
        workspace.hand_over()
        workspace.check_sidecars()
        kubectl("delete", "pod", f"--namespace={backend.cluster.api.namespace}", pod_of(workspace))
        with pytest.raises(AttemptError, match=r"the service \w+ was lost: .*deleted"):
            workspace.check_sidecars()


@rarely
@pytest.mark.parametrize(
    ("sidecar", "problem"),
    [
        ({"command": "sh -c 'echo no luck; exit 3'"}, "side ended with status 3\nIts log ends:\nno luck"),
        ({"healthcheck": {"test": "echo ill; false", "interval": "100ms"}}, "side is unhealthy: .* status 1\nill"),
        ({"command": "false", "restart": "always"}, "(?s)took more than 8 s.*side keeps ending with status 1"),
    ],
)
def test_a_service_that_fails_fails_the_setup(compose, backend, tmp_path, sidecar, problem):
    with pytest.raises(AttemptError, match=problem) as caught:
        backend.start(compose_spec(tmp_path, {"services": {"side": IDLE | sidecar}}, timeout=8))
    assert caught.value.stop_reason == Stop.SETUP_FAILED


@rarely
def test_a_policy_that_the_cluster_ignores_is_found_out(tmp_path, start_on, monkeypatch):
    monkeypatch.setattr(network, "ENFORCING_SECONDS", 3)
    with Namespace(tmp_path, level="baseline").backend() as backend:
        with pytest.raises(AttemptError, match="refuses NET_ADMIN, and the cluster does not enforce NetworkPolicy"):
            start_on(backend)
        with pytest.raises(AttemptError, match=r"allow-list.* needs NET_ADMIN"):
            start_on(backend, writable_root=True, network_policy=NetworkPolicy("allowlist"))
        assert "eth0" in out(start_on(backend, network=True), "ls /sys/class/net")


@rarely
def test_a_policy_that_holds_will_do_unless_another_opens_it(tmp_path, start_on, monkeypatch):
    namespace, reached = Namespace(tmp_path, level="baseline"), network._reached

    def with_a_stand_in_for_enforcement(pod, listener):
        """Take a pod off the node's bridge if a policy that allows nothing selects it."""
        labels = pod.seen["metadata"]["labels"]
        policies = [each["spec"] for each in namespace.get("networkpolicies")]
        if any(network.selects(each, labels) and not each.get("egress") for each in policies):
            index = pod.run("helper", ["cat", "/sys/class/net/eth0/iflink"])
            links = json.loads(subprocess.check_output(on_the_node("ip", "-json", "link")))
            name = next(each["ifname"] for each in links if each["ifindex"] == int(index))
            subprocess.check_call(on_the_node("ip", "link", "set", name, "nomaster"))
        return reached(pod, listener)

    monkeypatch.setattr(network, "_reached", with_a_stand_in_for_enforcement)
    with namespace.backend() as backend:
        assert out(start_on(backend), "echo here") == "here"
        namespace.kubectl("delete", "pods", "--selector=dev.pytest-termbench=helper")
        assert out(start_on(backend), "echo again") == "again"
        wait_until(lambda: len(namespace.get("pods", "--selector=dev.pytest-termbench=helper")) == 1)
        everything = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}
        namespace.create(thing("NetworkPolicy", "out", "networking.k8s.io/v1", spec=everything))
        with pytest.raises(AttemptError, match="the NetworkPolicy out allows traffic"):
            start_on(backend)
    wait_until(lambda: len(namespace.get("pods,jobs,networkpolicies")) == 1)


@rarely
def test_a_full_node_means_waiting_and_a_pod_that_fits_none_does_not(namespace, start_on, monkeypatch):
    monkeypatch.setattr(pods, "MISFIT_SECONDS", 2)
    most = Limits(cpus=0.55 * int(kubectl("get", "node/node", "--output=jsonpath={.status.allocatable.cpu}")))
    with namespace.backend(pod_wait=20) as backend, ThreadPoolExecutor() as pool:
        with pytest.raises(AttemptError, match=r"no node could hold its pod.* Insufficient nvidia.com/gpu"):
            start_on(backend, gpus=1)
        with pytest.raises(AttemptError, match=r"no node could hold its pod.* Insufficient cpu"):
            start_on(backend, limits=Limits(cpus=1000))
        first = start_on(backend, limits=most)
        with pytest.raises(AttemptError, match=r"no room for 20 s .*Insufficient cpu"):
            start_on(backend, limits=most)
        second = pool.submit(start_on, backend, limits=most)
        wait_until(lambda: [pod for pod in namespace.get("pods") if pod["status"]["phase"] == "Pending"])
        first.close()
        assert out(second.result(LONG), "echo here") == "here"


@rarely
def test_a_token_within_the_agents_reach_is_refused(namespace, start_on):
    volume = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    own = {"name": "workspace", "volumeMounts": [{"name": "token", "mountPath": "/token"}]}
    with (
        namespace.backend({"spec": {"volumes": [volume], "containers": [own]}}) as backend,
        pytest.raises(AttemptError, match="would have a token of the service account default at /token"),
    ):
        start_on(backend)


@contextlib.contextmanager
def registry(folder, port, *, on_node):
    """Debian's docker-registry on the loopback of this machine or of the node."""
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}}}
    (folder / "registry.json").write_text(json.dumps(settings | {"http": {"addr": f"127.0.0.1:{port}"}}))
    command = ["docker-registry", "serve", folder / "registry.json"]
    with subprocess.Popen(
        on_the_node(*command) if on_node else command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            probe = ["bash", "-c", f": </dev/tcp/127.0.0.1/{port}"]
            wait_until(
                lambda: not subprocess.run(on_the_node(*probe) if on_node else probe, capture_output=True).returncode
            )
            yield
        finally:
            server.kill()


@rarely
def test_images_are_pushed_and_a_failed_push_or_pull_is_an_error(namespace, start_on, tmp_path, docker):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    repository, api = f"127.0.0.1:{port}/team/termbench", docker.containers.engine.api
    settings = {"image_repository": repository, "image_loader": ""}
    try:
        with namespace.backend(**settings) as backend, pytest.raises(AttemptError, match=r"cannot push .* refused"):
            start_on(backend)
        with registry(tmp_path, port, on_node=False), namespace.backend(**settings) as backend:
            with pytest.raises(AttemptError, match=f"the node node cannot pull {repository}:.* refused") as caught:
                start_on(backend)
            assert caught.value.stop_reason == Stop.IMAGE_FAILED
            with registry(tmp_path, port, on_node=True):
                assert out(start_on(backend), "echo here") == "here"
    finally:
        for name in [name for each in api.images(repository) for name in each["RepoTags"] if repository in name]:
            api.remove_image(name, noprune=True)


@rarely
def test_a_kill_on_the_node_is_an_error_even_after_a_command_ran_out_of_memory(backend, start_on):
    workspace = start_on(backend, limits=Limits(memory=64 * MIB))
    assert workspace.run("python", stdin=HOG, timeout=LONG).exit_code == 137
    out(workspace, "sleep 3")
    container = backend.cluster.api.call("GET", backend.cluster.api.path("pods", pod_of(workspace)))["status"]
    name = next(each for each in container["containerStatuses"] if each["name"] == "workspace")["containerID"]
    ctr = ["ctr", f"--address={FOLDER}/containerd.sock", "--namespace=k8s.io"]
    subprocess.check_call([*ctr, "tasks", "kill", "--signal=KILL", name.partition("://")[2]])
    with pytest.raises(AttemptError, match="killed from outside"):
        workspace.run("sleep 600", timeout=600)


@rarely
def test_a_lost_node_is_an_error(backend, start_on):
    workspace, kubelet = start_on(backend), node_process("kubelet")
    os.kill(kubelet, signal.SIGSTOP)
    try:
        with pytest.raises(AttemptError, match="its node node has stopped reporting"):
            workspace.run("true", timeout=LONG)
    finally:
        os.kill(kubelet, signal.SIGCONT)
        wait_until(lambda: not kubectl("get", "node/node", "--output=jsonpath={.spec.taints}"))


@rarely
def test_a_run_outlives_its_lease_and_gets_a_new_one_if_that_is_lost(namespace, start_on, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 8)
    with namespace.backend() as backend:
        workspace = start_on(backend)
        assert out(workspace, "sleep 25; echo alive") == "alive"
        namespace.kubectl("delete", "jobs", "--all")
        with pytest.raises(AttemptError, match="was deleted"):
            workspace.run("sleep 600", timeout=600)
        wait_until(lambda: not backend.cluster.pods.lease._owner)
        assert out(start_on(backend), "echo here") == "here"


@rarely
def test_nothing_is_left_after_pytest_is_killed(project, namespace):
    project.pack("one")
    asked, over = threading.Event(), threading.Event()
    with ScriptedServer(lambda _: (asked.set(), over.wait(), solution("true"))[-1]) as server:
        process = project.start("demo", *model(server), workspace="kubernetes")
        assert asked.wait(300)
        process.kill()
        over.set()
    wait_until(lambda: "terminated" in namespace.kubectl("get", "pods", "-o=jsonpath={..containerStatuses}"), 20)
    wait_until(lambda: not namespace.get("pods,jobs"), lease.SECONDS + 60)


@rarely
def test_resuming_mends_an_eviction(project, namespace):
    project.pack("one")
    evicted = []

    def reply(request):
        if not evicted:
            evicted.append(namespace.get("pods")[0]["metadata"]["name"])
            namespace.evict(*evicted)
            wait_until(lambda: not namespace.get("pods"))
        return right(request)

    with ScriptedServer(reply) as server:
        result = project.run("demo", *model(server), workspace="kubernetes")
        result.assert_outcomes(errors=1)
        result.stdout.fnmatch_lines(["*was evicted*"])
        assert [record["score"] for record in project.records()] == [None]
        project.run("--bench-resume=reports/latest", workspace="kubernetes").assert_outcomes(passed=1)
    assert project.records()[-1]["score"] == 100


@pytest.fixture(scope="module")
def _claude_code():
    """Fetched before pytester moves HOME, where npm's configuration is."""
    need_npm()
    agent_for("claude-code").equip(WorkspaceSpec())


@rarely
@pytest.mark.usefixtures("_claude_code")
def test_claude_code_solves_a_scenario_with_no_network_and_no_key(project, namespace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    project.pack("easy")
    seen = []

    def plan(_):
        seen.append(json.dumps(namespace.get("pods,jobs,events")))
        return ["ls /sys/class/net | xargs echo devices:; env; echo ok > easy.txt"]

    with messages_api(plan) as server:
        options = ("--agent", "claude-code", "--model", f"anthropic/{MODEL}", "--base-url", server.base_url)
        project.run("demo", *options, workspace="kubernetes").assert_outcomes(passed=1)
    said = json.dumps(server.requests[-1].messages)
    assert (project.records()[0]["score"], "devices: lo\\n" in said) == (100, True)
    assert {request.headers["x-api-key"] for request in server.requests} == {KEY}
    assert KEY not in said + "".join(seen)
