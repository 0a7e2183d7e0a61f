"""What a gateway lets out, with no container."""

import base64
import contextlib
import socket
import struct
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_termbench.testing.helpers import echo, serving
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.workspace.docker.gateways import belongs_to_engine
from pytest_termbench.workspace.network.checkpoint import MAX_BLOCKED, Checkpoint
from pytest_termbench.workspace.network.outside import is_special
from pytest_termbench.workspace.network.policy import Rules, allowed_host
from pytest_termbench.workspace.spec import NetworkPolicy
from tests.support.network import FAR, StandInInternet

PUBLIC = NetworkPolicy("public")
NEIGHBOUR = "203.0.113.200"


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def port():
    with serving(echo) as port:
        yield port


def question(*labels, kind=1):
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack(">xHH", kind, 1)


def address_of(checkpoint, name):
    answer = checkpoint.answer(question(*name.encode().split(b".")))
    return ip_address(answer[-4:]) if answer[7] else None


def connects(checkpoint, address, port):
    if connected := checkpoint.connect(address, port):
        connected[0].close()
    return bool(connected)


@pytest.mark.parametrize(
    ("entry", "plain"),
    [
        (" PyPI.Example. ", "pypi.example"),
        ("*.Example.com", "*.example.com"),
        ("mirror", "mirror"),
        ("xn--bcher-kva.example", "xn--bcher-kva.example"),
        ("203.0.113.7", "203.0.113.7"),
        ("203.0.113.0/255.255.255.0", "203.0.113.0/24"),
        ("2001:DB8:0::1", "2001:db8::1"),
        ("2001:db8:0::/32", "2001:db8::/32"),
    ],
)
def test_an_entry_gets_its_plain_form(entry, plain):
    assert allowed_host(entry) == plain


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (["", " . "], "empty"),
        (["https://a.test", "a.test:443", "a.test/x", "[::1]", "fe80::1%eth0", "203.0.113.7:80"], "scheme, port, path"),
        (["203.0.113.7/24", "203.0.113.0/33"], "not a CIDR range"),
        (["*", "*.", "a.*.test", "*a.test", "*.*.test"], "wildcard is"),
        (["*.203.0.113.7"], "before an address"),
        (["a_b.test", ".a.test", "-a.test", "a b", "a\nb", "bücher.test", "a" * 64], "not a host name"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(entries, cause):
    for entry in entries:
        with pytest.raises(ValueError, match=cause):
            allowed_host(entry)


def test_a_name_matches_only_as_a_whole_and_a_wildcard_only_below_its_suffix():
    rules = Rules(NetworkPolicy("allowlist", ("a.test", "*.b.test", "0.0.0.0/0")))
    names = ["a.test", "x.a.test", "xa.test", "a.test.x", "b.test", "xb.test", "x.b.test", "x.y.b.test", FAR]
    assert [name for name in names if not rules.refusal(name)] == ["a.test", "x.b.test", "x.y.b.test"]


def test_addresses_of_the_machine_and_its_link_are_known_by_their_form():
    special = ["127.8.8.8", "0.0.0.0", "0.1.2.3", "169.254.0.9", "224.0.0.9", "::1", "::", "fe80::9", "ff02::9"]
    assert [each for each in [*special, FAR, "10.1.2.3", "2001:db8::1"] if is_special(ip_address(each))] == special


@pytest.mark.parametrize("real", ["127.0.0.1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", NEIGHBOUR])
def test_only_the_user_can_allow_what_leads_to_the_host_or_another_attempt(real, port):
    def lets(policy, by_name=True):
        internet = StandInInternet({"in.test": real}, lambda address: str(address) == NEIGHBOUR)
        checkpoint = Checkpoint(policy, internet)
        worked = connects(checkpoint, address_of(checkpoint, "in.test") if by_name else ip_address(real), port)
        assert bool(internet.connected) == worked
        assert ["--bench-allow-host" in line for line in checkpoint.take_blocked()] == ([] if worked else [True])
        return worked

    assert not lets(PUBLIC)
    assert not lets(NetworkPolicy("allowlist", ("in.test", real)))
    assert not lets(NetworkPolicy("allowlist", (real,)), by_name=False)
    assert not lets(NetworkPolicy("allowlist", ("in.test",), ("0.0.0.0/0", "::/0", "else.test")))
    assert lets(NetworkPolicy("allowlist", (), ("in.test",)))
    assert lets(NetworkPolicy("allowlist", ("in.test",), (real,)))


def test_a_name_is_checked_by_the_addresses_that_it_has_when_it_is_used(port):
    internet = StandInInternet({"a.test": FAR})
    checkpoint = Checkpoint(PUBLIC, internet)
    address = address_of(checkpoint, "a.test")
    internet.names["a.test"] = "127.0.0.1"
    assert not connects(checkpoint, address, port)
    internet.names["a.test"] = f"127.0.0.1 {FAR}"
    assert connects(checkpoint, address, port)
    assert not connects(checkpoint, address + 1, port)
    assert internet.connected == [FAR]


def test_the_engines_own_address_and_its_bridges_are_its_own():
    networks = [
        {"Driver": "bridge", "IPAM": {"Config": [{"Subnet": "172.30.0.0/16"}, {"Subnet": "fd12::/64"}]}},
        {"Driver": "bridge", "IPAM": {"Config": None}},
        {"Driver": "macvlan", "IPAM": {"Config": [{"Subnet": "10.1.0.0/16"}]}},
    ]
    stand_in = SimpleNamespace(
        host=f"tcp://{FAR}:2376",
        api=SimpleNamespace(networks=lambda: networks),
        doing=lambda *_: contextlib.nullcontext(),
    )
    own = [FAR, "172.30.4.5", "fd12::5"]
    assert [each for each in [*own, "10.1.2.3", NEIGHBOUR] if belongs_to_engine(stand_in, ip_address(each))] == own


def test_what_was_blocked_is_bounded_and_plain_text():
    internet = StandInInternet({})
    checkpoint = Checkpoint(NetworkPolicy("allowlist", ("*.a.test",)), internet)
    checkpoint.answer(question(b"x.a", b"test"))
    checkpoint.answer(question(b"\x1b[2J\n<b>", b"a", b"test"))
    checkpoint.answer(question(b"7", b"113", b"0", b"203", b"in-addr", b"arpa", kind=12))
    checkpoint.answer(question(b"_http", b"_tcp", b"mirror", b"test", kind=33))
    for number in [0, *range(MAX_BLOCKED + 3)]:
        checkpoint.answer(question(b"%d" % number, b"test"))
    lines = checkpoint.take_blocked()
    assert lines[:2] == [r"x\x2ea.test: not on the allow-list", r"\x1b\x5b2j\x0a\x3cb\x3e.a.test: not a host name"]
    assert lines[MAX_BLOCKED:] == ["and 5 more refusals"]
    assert internet.looked_up == []


@given(st.binary(max_size=300) | st.binary(max_size=300).map(question()[:12].__add__))
def test_any_datagram_gets_an_answer_to_it_or_none(message):
    answer = Checkpoint(PUBLIC, StandInInternet({})).answer(message)
    assert not answer or (answer[:2] == message[:2] and message[12:].startswith(answer[12:]))


@pytest.fixture
def proxy(monkeypatch):
    """A proxy with a login that answers with `status`, and behind which a server speaks first."""
    state = SimpleNamespace(status=200, requests=[])

    def serve(connection):
        state.requests.append(connection.recv(65536).decode())
        connection.sendall(b"HTTP/1.1 %d X\r\nVia: x\r\n\r\nbanner" % state.status)

    with serving(serve) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{port}")
        yield state


def test_the_hosts_proxy_carries_what_is_allowed_but_for_no_proxy(proxy, port, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "near.test")
    internet = StandInInternet({"near.test": FAR, "in.test": "127.0.0.1"})
    checkpoint = Checkpoint(PUBLIC, internet)
    link, _ = checkpoint.connect(address_of(checkpoint, "far.test"), 22)
    with link:
        assert link.recv(6, socket.MSG_WAITALL) == b"banner"
    assert connects(checkpoint, address_of(checkpoint, "near.test"), port)
    assert not connects(checkpoint, address_of(checkpoint, "in.test"), port)
    (request,) = proxy.requests
    assert request.startswith("CONNECT far.test:22 ")
    assert base64.b64encode(b"me:p@ss").decode() in request


def test_a_proxys_refusal_is_reported_and_a_proxy_that_cannot_be_used_is_an_error(proxy, monkeypatch):
    checkpoint = Checkpoint(PUBLIC, StandInInternet({}))
    proxy.status = 403
    assert not connects(checkpoint, ip_address(FAR), 80)
    assert checkpoint.take_blocked() == [f"{FAR}:80: the host's proxy answered 403"]
    proxy.status = 407
    with pytest.raises(AttemptError, match="wants another login"):
        checkpoint.connect(ip_address(FAR), 80)
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:secret@127.0.0.1:9")
    with pytest.raises(AttemptError, match=r"^HTTPS_PROXY is not an http:// URL[^@]*$"):
        checkpoint.connect(ip_address(FAR), 80)
