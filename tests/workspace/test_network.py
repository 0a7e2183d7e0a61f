"""Network policies in real containers, against servers on loopback."""

import errno
import queue
import socket
import struct
import subprocess
import sys

import pytest

from pytest_termbench.testing.helpers import LONG, echo, out, serving, wait_until
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.docker import gateways
from pytest_termbench.workspace.spec import NetworkPolicy
from tests.support.network import FAR, FAR6, page, stand_in_internet

pytestmark = pytest.mark.heavy

NAMES = {"one.test": FAR, "a.b.many.test": FAR, "many.test": FAR, "other.test": FAR, "inward.test": "127.0.0.1"}
LISTED = NetworkPolicy("allowlist", ("one.test", "*.many.test", "inward.test", "203.0.113.0/28", FAR6))


@pytest.fixture
def internet(docker):
    with stand_in_internet(docker, NAMES) as internet:
        yield internet


@pytest.fixture
def workspace(docker, internet, start_on):
    return start_on(docker, writable_root=True, network_policy=LISTED)


@pytest.fixture(scope="module")
def web():
    with serving(page) as port:
        yield port


def reached(workspace, port, *hosts):
    tries = (f"curl -gsf -m 30 -o /dev/null 'http://{host}:{port}' && echo '{host}'" for host in hosts)
    return out(workspace, "; ".join([*tries, "true"])).split()


def python(workspace, code):
    return out(workspace, "python3 -", stdin=f"import socket\n{code}".encode())


def helper_of(workspace):
    return workspace._gateway._routers[0]._client._channel.container


def test_each_mode_lets_through_what_it_says_and_reports_the_rest(workspace, internet, web):
    allowed = ["one.test", "ONE.test.", "a.b.many.test", FAR, f"[{FAR6}]"]
    others = ["many.test", "other.test", "203.0.113.99", "[2001:db8::8]"]
    assert reached(workspace, web, *allowed, *others, "inward.test", "gone.many.test") == allowed
    assert workspace.take_blocked() == [
        "many.test: not on the allow-list",
        "other.test: not on the allow-list",
        f"203.0.113.99:{web}: not on the allow-list",
        f"[2001:db8::8]:{web}: not on the allow-list",
        f"inward.test:{web}: it leads to the host or its containers, which only --bench-allow-host can allow",
    ]
    assert set(internet.looked_up) == {"one.test", "a.b.many.test", "inward.test", "gone.many.test"}
    assert set(internet.connected) == {FAR, FAR6}
    assert workspace.take_blocked() == []

    workspace.set_network(NetworkPolicy("public"))
    assert reached(workspace, web, *others, "inward.test") == others
    workspace.set_network(NetworkPolicy("allowlist", user_hosts=("inward.test",)))
    assert reached(workspace, web, "one.test", "inward.test") == ["inward.test"]

    workspace.take_blocked()
    workspace.set_network(NetworkPolicy("no-network"))
    assert reached(workspace, web, "one.test", FAR) == []
    assert workspace.take_blocked() == ["one.test: there is no network", f"{FAR}:{web}: there is no network"]

    # Its own servers and its tunnels are no part of the network, whatever port they have.
    out(workspace, f"python3 -m http.server {web} >/dev/null 2>&1 &")
    wait_until(lambda: reached(workspace, web, "localhost", "workspace") == ["localhost", "workspace"])
    assert out(workspace, f"curl -s 127.0.0.1:{workspace.tunnel(web)}") == "hello"
    workspace.set_network(LISTED)
    assert out(workspace, f"curl -s one.test:{web}") == "hello"


def test_sockets_behave_as_on_a_real_network(workspace):
    def cut_short(connection):
        connection.sendall(b"first")
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    with serving(echo) as mirror, serving(cut_short) as rude, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        said = python(
            workspace,
            f"""
import os, threading
from concurrent.futures import ThreadPoolExecutor

def echoes(size):
    data = os.urandom(size)
    with socket.create_connection(("one.test", {mirror})) as link:
        threading.Thread(target=lambda: (link.sendall(data), link.shutdown(socket.SHUT_WR))).start()
        return link.makefile("rb").read() == data

def error(call):
    try:
        call()
    except OSError as error:
        return error.errno

print(all(ThreadPoolExecutor(40).map(echoes, [8_000_001, *range(300)])))
link = socket.create_connection(("one.test", {rude}))
print(link.recv(5).decode(), link.send(b"x"), error(lambda: link.recv(1)))
print(socket.socket().connect_ex(("one.test", {closed.getsockname()[1]})))
print(socket.socket().connect_ex(("203.0.113.99", {mirror})))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.connect(("one.test", 123))
datagrams.send(b"x")
print(error(lambda: datagrams.recv(1)))
""",
        )
    refused = str(errno.ECONNREFUSED)
    assert said.split() == ["True", "first", "1", str(errno.ECONNRESET), refused, refused, str(errno.EHOSTUNREACH)]
    assert workspace.take_blocked() == [
        f"203.0.113.99:{mirror}: not on the allow-list",
        "one.test:123 (UDP): only TCP is carried",
    ]


def test_a_switch_ends_only_the_connections_that_it_does_not_allow(workspace):
    events = queue.Queue()

    def watched(connection):
        events.put("opened")
        echo(connection)
        events.put("ended")

    program = """
import os, socket, sys, time
links = [socket.create_connection((host, int(sys.argv[1]))) for host in ("one.test", "a.b.many.test")]
address = links[1].getpeername()
open("/tmp/connected", "w")
while not os.path.exists("/tmp/switched"):
    time.sleep(0.01)
for link in links:
    try:
        link.send(b"alive")
        print(link.recv(5).decode())
    except ConnectionError:
        print("reset")
print(socket.socket().connect_ex(address))
"""
    with serving(watched) as port:
        out(workspace, "cat > /tmp/p.py", stdin=program.encode())
        workspace.shell(
            f"python3 /tmp/p.py {port} > /tmp/said & until [ -e /tmp/connected ]; do sleep .02; done", timeout=LONG
        )
        workspace.set_network(NetworkPolicy("allowlist", ("one.test",)))
        assert [events.get(timeout=LONG) for _ in range(3)] == ["opened", "opened", "ended"]
        said = workspace.shell("touch /tmp/switched; wait; cat /tmp/said", timeout=LONG).stdout
    assert said.decode().split() == ["alive", "reset", str(errno.ECONNREFUSED)]
    assert workspace.take_blocked() == [
        f"a.b.many.test:{port}: its connection was ended when the policy changed",
        f"a.b.many.test:{port}: not on the allow-list",
    ]


def test_root_has_no_other_way_out_and_odd_packets_change_nothing(workspace, internet, web):
    said = python(
        workspace,
        """
import fcntl, random, struct
print(*sorted(name for _, name in socket.if_nameindex()))
try:
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"termbench0", 0))
except PermissionError:
    print("kept")
open("/etc/resolv.conf", "w").write("nameserver 203.0.113.53")
random.seed(1)
for protocol in (1, 6, 17, 47):
    raw = socket.socket(type=socket.SOCK_RAW, proto=protocol)
    for size in range(2, 200):
        raw.sendto((b"\\0\\1\\0\\x35" + random.randbytes(size))[:size], ("203.0.113.99", 0))
""",
    )
    assert said.split() == ["lo", "termbench0", "kept"]
    assert reached(workspace, web, "other.test", "one.test") == ["one.test"]
    assert (set(internet.looked_up), internet.connected) == ({"one.test"}, [FAR])


def test_podman_keeps_a_policy_too(podman, start_on, web):
    with stand_in_internet(podman, NAMES):
        workspace = start_on(podman, writable_root=True, network_policy=LISTED)
        assert reached(workspace, web, "one.test", "other.test", FAR) == ["one.test", FAR]
        assert workspace.take_blocked() == ["other.test: not on the allow-list"]


def test_a_lost_helper_is_an_error_and_lets_nothing_through(docker, workspace, internet, web):
    out(workspace, "true")
    docker.containers.engine.api.kill(helper_of(workspace))
    for call in (lambda: reached(workspace, web, FAR), workspace.take_blocked, lambda: workspace.set_network(LISTED)):
        with pytest.raises(AttemptError, match="gateway failed: its helper container was lost") as raised:
            call()
        assert raised.value.stop_reason == "workspace_failed"
    assert internet.connected == []


def test_a_fault_of_the_host_is_not_taken_for_the_networks_answer(workspace, internet, web):
    def exhausted(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    internet.connect = exhausted
    with pytest.raises(AttemptError, match=r"gateway failed: .*Too many open files"):
        reached(workspace, web, "one.test")


def test_an_engine_that_gives_no_tun_device_is_an_error_and_leaves_nothing(docker, start_on, monkeypatch):
    usual, before = gateways.helper_options, set(docker.containers._attached)
    monkeypatch.setattr(gateways, "helper_options", lambda *given: usual(*given) | {"devices": []})
    with pytest.raises(AttemptError, match=r"cannot set up the network policy: .*/dev/net/tun"):
        start_on(docker, writable_root=True, network_policy=LISTED)
    wait_until(lambda: set(docker.containers._attached) <= before)


def test_nothing_is_left_when_the_owner_is_killed(docker):
    program = """
import os, signal
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import NetworkPolicy, WorkspaceSpec
backend = create_backend("docker", lambda _: None)
backend.start(WorkspaceSpec(network_policy=NetworkPolicy("no-network")))
print(*backend.containers._attached, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    names = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True).stdout.split()
    assert len(names) == 2
    wait_until(lambda: not docker.containers.engine.api.containers(all=True, filters={"id": names}))
