"""Compose projects on a real engine."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from pytest_termbench.testing.helpers import serving
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.values.tree import ROOT, Entry, Tree
from pytest_termbench.workspace.docker.compose import removal
from pytest_termbench.workspace.docker.engine import LABEL
from pytest_termbench.workspace.sidecars import SidecarHost
from pytest_termbench.workspace.spec import Layer, NetworkPolicy
from tests.support.compose import IDLE, SERVER, SERVES, compose_spec
from tests.support.network import FAR, page, stand_in_internet
from tests.support.tasks import IMAGE

pytestmark = pytest.mark.heavy
WEB = {"image": IMAGE, "command": SERVER, "healthcheck": SERVES}


def said(workspace, command):
    return workspace.run(command, timeout=60).output.strip()


def labelled(backend, label):
    api, filters = backend.containers.engine.api, {"label": label}
    return [
        *api.containers(all=True, filters=filters),
        *api.networks(filters=filters),
        *(api.volumes(filters=filters)["Volumes"] or ()),
    ]


def container_of(workspace, service):
    return workspace._sidecars.containers[service]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def test_a_project_with_no_network_has_its_services_files_and_order(compose, tmp_path):
    main = {
        "user": "nobody",
        "working_dir": "/var",
        "environment": {"PLAIN": "a$$b", "BOTH": "file"},
        "env_file": "more.env",
        "command": ["sh", "-c", "sleep 1; exec python3 -m http.server 8000"],
        "healthcheck": SERVES
        | {"test": "curl -s localhost:8000 && [ \"$$(id -un) $$PWD $$PLAIN\" = 'nobody /var a$$b' ]"},
        "depends_on": {
            "web": {"condition": "service_healthy"},
            "once": {"condition": "service_completed_successfully"},
        },
        "volumes": ["made:/made:ro", "./site/page:/page:ro", "./site:/site"],
        "tmpfs": ["/small:size=1m"],
        "secrets": ["from-file", "from-variable"],
        "configs": [{"source": "text", "target": "/etc/text"}],
        "links": ["web:linked"],
        "init": True,
        "tty": True,
        "deploy": {"resources": {"limits": {"memory": "300M", "cpus": "64"}}},
    }
    services = {
        "main": main,
        "web": WEB
        | {
            "container_name": "named",
            "ports": ["8000:8000"],
            "restart": "always",
            "volumes": ["./site:/srv", "${HOST_VERIFIER_LOGS_PATH}:/shared-logs", "/anonymous"],
        },
        "once": {
            "build": {"context": "..", "dockerfile": "environment/once.Dockerfile", "args": {"WORD": "built"}},
            "volumes": ["made:/made"],
        },
        "after": {
            "image": IMAGE,
            "command": "curl -sf main:8000 -o /dev/null -w 'main said %{http_code}\\n'",
            "depends_on": {"main": {"condition": "service_healthy"}},
        },
    }
    model = {
        "services": services,
        "volumes": {"made": {"name": "one-for-all"}},
        "secrets": {"from-file": {"file": "./secret"}, "from-variable": {"environment": "BOTH"}},
        "configs": {"text": {"content": "costs $$5"}},
    }
    files = {
        "site/page": "first",
        "secret": "hush",
        "more.env": "MORE=more\n",
        "once.Dockerfile": f"FROM {IMAGE}\nARG WORD\nENV WORD=$WORD\nCMD echo $WORD >> /made/word\n",
    }
    spec = compose_spec(tmp_path, model, files, env={"BOTH": "task"}, layers=(Layer("mark", script="touch /mark"),))
    with closing(compose.start(spec)) as workspace:
        assert isinstance(workspace, SidecarHost)
        assert said(workspace, "echo $(id -un) $PWD $PLAIN $BOTH $MORE; ls /mark") == "nobody /var a$b task more\n/mark"
        assert said(workspace, "curl -s web:8000/page named:8000/page linked:8000/page") == "first" * 3
        assert (
            said(workspace, "cat /made/word /run/secrets/from-{file,variable} /etc/text") == "built\nhushtaskcosts $5"
        )
        assert said(workspace, "df --output=size /small | tail -1") == "1024"
        eventually(lambda: workspace.sidecar_logs()["after"] == "main said 200\n[it ended with status 0]\n")

        changed = workspace.run_in("web", "echo second > /srv/page; ls /mark; echo 1 > /shared-logs/a", timeout=60)
        assert (changed.exit_code, b"No such file" in changed.stderr) == (0, True)
        assert said(workspace, "cat /page /site/page /logs/verifier/a") == "second\nsecond\n1"
        assert (tmp_path / "task/environment/site/page").read_text() == "first"
        workspace.upload("/logs/verifier", Tree({ROOT: Entry("dir", 0o777)}), user="root", replace=True)
        assert list(workspace.download_from("web", "/shared-logs").entries) == [ROOT]
        assert workspace.download_from("web", "/srv").entries["page"].data == b"second\n"
        assert workspace.download_from("web", "/srv/page").entries[ROOT].data == b"second\n"
        assert workspace.download_from("web", "/absent") == Tree()
        assert workspace.run_in("web", "id -un; exit 3", timeout=60, user="nobody").stdout == b"nobody\n"
        assert workspace.run_in("web", "sleep 600", timeout=0.5).timed_out
        assert workspace.run_in("once", "true", timeout=60).exit_code == 126
        assert not any("curl" in process.command for _ in range(20) for process in workspace.processes())

        api = compose.containers.engine.api
        own, web = (api.inspect_container(container_of(workspace, name)) for name in ("main", "web"))
        assert own["HostConfig"]["Memory"] == 300 * 1024 * 1024
        assert not web["HostConfig"]["PortBindings"]
        assert web["HostConfig"]["RestartPolicy"]["Name"] == "on-failure"
        workspace.hand_over()
        workspace.check_sidecars()
        api.stop(web["Id"], timeout=0)
        with pytest.raises(AttemptError, match="the service web was lost"):
            workspace.check_sidecars()
    assert not labelled(compose, f"{removal.PROJECT_LABEL}={own['Config']['Labels'][removal.PROJECT_LABEL]}")
    assert not {mount.get("Name") for mount in web["Mounts"]} & {each["Name"] for each in api.volumes()["Volumes"]}


@pytest.mark.parametrize("network", [False, True])
def test_attempts_at_once_neither_collide_nor_reach_each_other(compose, tmp_path, network):
    web = WEB | {"container_name": "web", "ports": ["8000:8000"], "volumes": ["./site:/srv", "data:/srv/data"]}
    model = {"name": "same", "services": {"web": web}, "networks": {"default": {"name": "same"}}}
    spec = compose_spec(tmp_path, model | {"volumes": {"data": {"name": "same"}}}, {"site/page": ""}, network=network)
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: stack.enter_context(closing(compose.start(spec))), range(2))
        first.run_in("web", "echo first | tee /srv/page /srv/data/page", timeout=60)
        address = said(first, "getent hosts web").split()[0]
        assert said(first, f"curl -s {address}:8000/page web:8000/data/page") == "first\nfirst"
        assert said(second, "curl -sf web:8000/page; curl -sf web:8000/data/page; echo $?") == "22"
        assert said(second, f"curl -s -m 2 {address}:8000/page || echo apart") == "apart"


@pytest.fixture
def outside(compose):
    """The URL of a server that stands in for one on the internet."""
    with stand_in_internet(compose, {"one.test": FAR}), serving(page) as port:
        yield f"one.test:{port}"


def test_a_policy_holds_for_main_and_for_a_sidecar_from_its_first_instant(compose, tmp_path, outside):
    fetch = f"curl -sf {outside}"
    services = {
        "main": {"networks": ["default", "inner"], "extra_hosts": ["mine:127.0.0.1"], "hostname": "box"},
        "early": WEB | {"command": ["sh", "-c", f"{fetch} > /srv/page; {' '.join(SERVER)}"]},
        "hidden": WEB | {"networks": ["inner"]},
        "beside": IDLE | {"network_mode": "service:main", "volumes_from": ["main:rw"]},
        "twice": IDLE | {"scale": 2},
    }
    policy = NetworkPolicy("allowlist", ("one.test",))
    spec = compose_spec(
        tmp_path, {"services": services, "networks": {"inner": {"internal": True}}}, network_policy=policy
    )
    with closing(compose.start(spec)) as workspace:
        assert said(workspace, f"curl -s early:8000/page; {fetch}; hostname") == "hellohellobox"
        assert said(workspace, "curl -sf hidden:8000 >/dev/null && getent hosts mine").startswith("127.0.0.1")

        assert workspace.run_in("beside", "test -d /.termbench && ! test -w /.termbench", timeout=60).exit_code == 0

        def reached():
            names = ("early", "hidden", "beside", "twice-2")
            return [name for name in names if workspace.run_in(name, fetch, timeout=60).exit_code == 0]

        assert reached() == ["early", "beside", "twice-2"]
        workspace.take_blocked()
        workspace.set_network(NetworkPolicy("no-network"))
        assert reached() == []
        assert "one.test" in " ".join(workspace.take_blocked())
        assert said(workspace, "curl -s early:8000/page") == "hello"


def test_attempts_with_a_fixed_subnet_take_turns(compose, tmp_path):
    subnet = f"10.213.{os.getpid() % 256}"
    model = {
        "services": {"main": {"networks": {"default": {"ipv4_address": f"{subnet}.7"}}}},
        "networks": {"default": {"ipam": {"config": [{"subnet": f"{subnet}.0/24"}]}}},
    }
    spec = compose_spec(tmp_path, model)
    with ThreadPoolExecutor(1) as pool, closing(compose.start(spec)) as first:
        second = pool.submit(compose.start, spec)
        with pytest.raises(AttemptError, match=f"the task's subnet {subnet}.0/24 stayed in use"):
            compose.start(compose_spec(tmp_path / "brief", model, timeout=1))
        first.close()
        with closing(second.result()) as workspace:
            assert f"{subnet}.7" in said(workspace, "hostname -I").split()


SICK = {"test": "echo no answer; false", "interval": "100ms", "retries": 2}
TALKS = {"image": IMAGE, "command": ["sh", "-c", "echo cannot bind; sleep 600"]}


@pytest.mark.parametrize(
    ("services", "timeout", "words"),
    [
        (
            {"main": {"depends_on": {"db": {"condition": "service_healthy"}}}, "db": TALKS | {"healthcheck": SICK}},
            90,
            "the service db is unhealthy.*no answer.*cannot bind",
        ),
        (
            {"db": TALKS | {"healthcheck": SICK | {"retries": 9999}}},
            10,
            "more than 10 s.*the service db is not healthy yet.*cannot bind",
        ),
        (
            {"main": {"command": ["sh", "-c", "echo bad flag >&2; exit 2"]}},
            90,
            "the command of the service main ended with status 2\nbad flag",
        ),
        ({"db": {"image": IMAGE, "command": ["no-such-program"]}}, 90, "no-such-program"),
    ],
)
def test_a_project_that_does_not_start_is_an_error_with_its_cause(compose, tmp_path, services, timeout, words):
    with pytest.raises(AttemptError, match=f"(?s){words}") as caught:
        compose.start(compose_spec(tmp_path, {"services": services}, timeout=timeout))
    assert caught.value.stop_reason == Stop.SETUP_FAILED
    assert not labelled(compose, f"{removal.OWNER_LABEL}={compose._projects._owner.name}")


def test_a_sidecar_that_fails_is_an_error_only_before_the_agent_comes(compose, tmp_path):
    fragile = {"image": IMAGE, "command": ["sh", "-c", "until [ -e /end ]; do sleep 0.1; done; echo gave up; exit 4"]}
    host = tmp_path / "of-the-host"
    host.write_text("allowed")
    model = {"services": {"main": {"volumes": [f"{host}:/host:ro"]}, "db": fragile}}
    spec = compose_spec(tmp_path, model, settings=Settings(allow_compose=("host-mounts",)))
    with closing(compose.start(spec)) as workspace:
        assert said(workspace, "cat /host") == "allowed"
        workspace.run_in("db", "touch /end", timeout=60)
        eventually(lambda: "ended with status 4" in workspace.sidecar_logs()["db"])
        workspace.check_sidecars()
        with pytest.raises(AttemptError, match=r"(?s)the service db ended with status 4.*gave up"):
            workspace.hand_over()


OWNER = """
import pathlib, sys
from pytest_termbench.workspace.registry import create_backend
from tests.support.compose import IDLE, compose_spec

never = {"test": "false", "interval": "1s", "retries": 9999}
services = {
    "main": {"depends_on": {"db": {"condition": "service_healthy"}}},
    "db": IDLE | {"healthcheck": never, "volumes": ["data:/data", "./:/files"], "restart": "always"},
}
backend = create_backend("docker", say=lambda _: None)
owner = backend._compose_projects()._own()
print(owner.name, owner._remover.pid, flush=True)
try:
    backend.start(compose_spec(pathlib.Path(sys.argv[1]), {"services": services, "volumes": {"data": {}}}))
finally:
    backend.close()
"""


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9", "kill -9 of the remover too"])
def test_nothing_is_left_when_a_run_ends_in_the_middle_of_a_start(compose, tmp_path, ending):
    command, engine = [sys.executable, "-c", OWNER, tmp_path], compose.containers.engine
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as run:
        owner, remover = run.stdout.readline().split()
        label = f"{removal.OWNER_LABEL}={owner}"
        eventually(lambda: engine.api.containers(filters={"label": [label, f"{LABEL}=sidecar"]}))
        before = len(labelled(compose, label))
        removal.remove_abandoned(engine)
        assert len(labelled(compose, label)) == before >= 5
        if "remover" in ending:
            os.kill(int(remover), signal.SIGKILL)
        run.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
    if "remover" in ending:
        removal.remove_abandoned(engine)
    if ending == "kill -9":
        eventually(lambda: not labelled(compose, label))
    assert not labelled(compose, label)
