"""What a task's container gets of the engine: GPUs, proxies, and the settings that Compose would give it."""

import json

import pytest

from pytest_termbench.support.secrets import Secrets
from pytest_termbench.testing.helpers import out
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings
from pytest_termbench.workspace.docker.engine import NETWORK_VARIABLE
from pytest_termbench.workspace.spec import MIB, Limits, WorkspaceSpec
from tests.support.workspaces import backend_at

pytestmark = pytest.mark.heavy

PROXY = "http://me:pw@127.0.0.1:9"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_more_gpus_than_the_engine_has_are_refused_by_name(engine, request, start_on):
    with pytest.raises(AttemptError, match=r"`gpus`: .* cannot give 99 NVIDIA GPUs") as raised:
        start_on(request.getfixturevalue(engine), writable_root=True, gpus=99)
    assert (raised.value.stop_reason, raised.value.fatal) == ("unsupported", False)


def test_gpus_are_an_nvidia_device_request(docker):
    containers = docker.containers
    containers.runtime.ensure()
    image = containers.images.debian()
    made = containers.engine.client.create(image.identity, **containers.options(WorkspaceSpec(gpus=2), image))
    containers.engine.remove(made.id)
    (wanted,) = made.attrs["HostConfig"]["DeviceRequests"]
    assert (wanted["Driver"], wanted["Count"], wanted["Capabilities"]) == ("nvidia", 2, [["gpu"]])


def test_dockers_proxies_reach_only_commands_with_the_network_and_no_stored_text(docker, tmp_path, monkeypatch):
    proxies = {"default": {"httpProxy": PROXY, "httpsProxy": PROXY, "noProxy": "near.test"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    show = "echo $http_proxy $HTTPS_PROXY $NO_PROXY"
    with backend_at(docker.containers.engine.host) as backend:
        said = out(backend.start(WorkspaceSpec(writable_root=True, network=True, env={"NO_PROXY": "own.test"})), show)
        assert out(backend.start(WorkspaceSpec(writable_root=True)), show) == ""
    assert said.split() == [PROXY, PROXY, "own.test"]
    assert Secrets.of(Settings()).hide(said) == said.replace(":pw@", ":[redacted]@")


def test_a_writable_root_has_the_engines_own_settings(docker, start_on):
    show = "ulimit -Hc; ulimit -n; grep CapEff /proc/self/status; df --output=size /dev/shm; cd /sys/fs/cgroup; "
    show += "cat memory.swap.max memory/memory.memsw.limit_in_bytes 2>/dev/null; true"
    containers = docker.containers
    workspace = start_on(docker, writable_root=True, limits=Limits(memory=256 * MIB))
    usual = containers.engine.client.client.containers.run(
        workspace.image, ["bash", "-c", show], network="none", mem_limit=256 * MIB, remove=True
    )
    assert out(workspace, show) == usual.decode().strip()
    assert out(workspace, "hostname -i") == "127.0.0.1"


def test_an_engine_with_no_default_bridge_says_once_that_public_tasks_have_no_network(docker, monkeypatch, capsys):
    monkeypatch.delenv(NETWORK_VARIABLE, raising=False)
    with backend_at(docker.containers.engine.host) as backend:
        for _ in range(2):
            workspace = backend.start(WorkspaceSpec(writable_root=True, network=True))
        has_none = out(workspace, "tail -n +2 /proc/net/route") == ""
    assert capsys.readouterr().out.count("has no default bridge") == has_none
