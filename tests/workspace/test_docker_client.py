"""Agreement with Docker's own client: logins, proxies, platforms, addresses and pulls."""

import base64
import contextlib
import json
import os
import select
import socket
import ssl
import subprocess
import uuid
from pathlib import Path

import certifi
import pytest

from pytest_termbench.testing.helpers import out, serving
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker import pulling
from pytest_termbench.workspace.docker.address import EngineAddress, find_engine
from pytest_termbench.workspace.docker.client import ClientSettings
from pytest_termbench.workspace.docker.ssh import SshBridge
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import Dockerfile, Layer, NamedImage, WorkspaceSpec
from tests.support.registry import stand_in_registry
from tests.support.workspaces import backend_at, engine_socket

LOGIN = "me:pass:word"
HELPER = """#!/bin/sh
[ "$1" = list ] && echo '{"%s": "me"}' || echo "{\\"Username\\": \\"me\\", \\"Secret\\": \\"$HELPER_NEEDS\\"}"
"""


def auths(host, login=LOGIN):
    return {"auths": {host: {"auth": base64.b64encode(login.encode()).decode()}}}


@pytest.fixture
def configure(docker, tmp_path, monkeypatch):
    """Gives a new back end, with this config.json and these variables."""
    (tmp_path / "docker").mkdir()
    (tmp_path / "docker" / "cli-plugins").symlink_to(
        Path(docker.containers.engine.cli_environment["DOCKER_CONFIG"], "cli-plugins")
    )
    monkeypatch.setenv("DOCKER_HOST", docker.containers.engine.host)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    with contextlib.ExitStack() as stack:

        def configured(config=None, **variables):
            (tmp_path / "docker" / "config.json").write_text(json.dumps(config or {}))
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            return stack.enter_context(contextlib.closing(create_backend("docker", print)))

        yield configured


@pytest.fixture
def registry(docker):
    with stand_in_registry() as registry:
        yield registry
    for image in docker.containers.engine.api.images(f"{registry.host}/stand-in"):
        for tag in image["RepoTags"] or ():
            docker.containers.engine.api.remove_image(tag, force=True)


def resolve(backend, image):
    return backend.containers.images.resolve(WorkspaceSpec(image=image))


def built_from(folder, text, **options):
    (folder := folder / uuid.uuid4().hex).mkdir()
    (folder / "Dockerfile").write_text(f"{text}\n# {folder.name}\n")
    return Dockerfile(folder, **options)


def native(docker):
    return docker.containers.engine.platform.partition("/")[2]


def foreign(docker):
    return "arm64" if native(docker) == "amd64" else "amd64"


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["auths", "credsStore", "credHelpers", "DOCKER_AUTH_CONFIG"])
def test_a_login_serves_pulls_and_both_builders(buildkit, configure, registry, tmp_path, source):
    host = registry.host
    registry.auth = auths(host)["auths"][host]["auth"]
    (helper := tmp_path / "docker-credential-mine").write_text(HELPER % host)
    helper.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HELPER_NEEDS": "pass:word"}
    config = {
        "auths": auths(f"http://{host}/v2/") | {"credHelpers": {"other.invalid": "missing"}},
        "credsStore": {"credsStore": "mine", "auths": {host: {}}},
        "credHelpers": {"credsStore": "missing", "credHelpers": {host: "mine"}},
        "DOCKER_AUTH_CONFIG": auths(host, "me:old") | {"credsStore": "missing"},
    }[source]
    if source == "DOCKER_AUTH_CONFIG":
        variables[source] = json.dumps({"auths": auths("other.invalid")["auths"] | auths(host)["auths"]})
    assert resolve(configure(config, **variables), NamedImage(registry.add(native(buildkit)))).env["MADE_FOR"]
    for switch in "01":
        image = built_from(tmp_path, f"FROM {registry.add(native(buildkit))}\nENV A=1")
        backend = configure(config, DOCKER_BUILDKIT=switch)
        assert resolve(backend, image).env["MADE_FOR"]
        assert isinstance(backend.containers.images.builds.buildkit, str) == (switch == "0")


@pytest.mark.parametrize(
    ("config", "given", "words"),
    [
        ({}, '{"auths": {}}', "docker login"),
        ({}, "refused", "docker login"),
        ({}, "{secret", "DOCKER_AUTH_CONFIG was ignored"),
        ({"credsStore": "missing"}, "", "docker-credential-missing, which config.json names, is not on PATH"),
    ],
)
def test_a_bad_login_costs_only_the_images_that_need_it(docker, configure, registry, config, given, words):
    given = json.dumps(auths(registry.host, "me:secret")) if given == "refused" else given
    registry.auth = "another"
    backend = configure(config, DOCKER_AUTH_CONFIG=given)
    with pytest.raises(AttemptError, match=f"(?s)cannot pull.*{words}") as raised:
        resolve(backend, NamedImage(registry.add(native(docker))))
    assert (raised.value.stop_reason, raised.value.fatal) == (Stop.IMAGE_FAILED, False)
    assert "secret" not in str(raised.value)
    registry.auth = None
    assert resolve(backend, NamedImage(registry.add(native(docker)))).env["MADE_FOR"]


def test_a_damaged_login_in_config_json_is_named(configure):
    with pytest.raises(AttemptError, match=r"config\.json has an entry that cannot be read"):
        configure(auths("registry.invalid", "no colon"))


def test_the_command_s_environment_has_no_secret_and_no_other_variable(docker, configure):
    given = auths("registry.invalid")
    engine = configure(DOCKER_AUTH_CONFIG=json.dumps(given), MY_KEY="secret").containers.engine
    environment = engine.cli_environment
    assert set(environment) == {"PATH", "HOME", "DOCKER_HOST", "DOCKER_CONFIG"}
    assert Path(environment["DOCKER_CONFIG"]).stat().st_mode & 0o077 == 0
    assert json.loads(Path(environment["DOCKER_CONFIG"], "config.json").read_text())["auths"] == given["auths"]
    assert engine_id(environment) == docker.containers.engine.api.info()["ID"]


def engine_id(environment):
    return subprocess.check_output(["docker", "info", "--format", "{{.ID}}"], env=environment, text=True).strip()


@pytest.mark.heavy
@pytest.mark.parametrize("switch", "01")
def test_builds_get_the_proxies_of_this_engine(buildkit, configure, start_on, tmp_path, switch):
    own = {"httpsProxy": "http://own.invalid", "allProxy": "socks5://all.invalid", "noProxy": "a,b"}
    proxies = {"default": {"httpProxy": "http://default.invalid"}, buildkit.containers.engine.host: own}
    backend = configure({"proxies": proxies}, DOCKER_BUILDKIT=switch)
    words = "$https_proxy $NO_PROXY $HTTP_PROXY $ALL_PROXY"
    text = f"FROM termbench/debian:1\nARG ALL_PROXY\nRUN echo {words} > /{uuid.uuid4()}.seen"
    image = NamedImage(resolve(backend, built_from(tmp_path, text)).identity)
    seen = out(start_on(buildkit, image=image), "cat /*.seen").split()
    assert seen[:2] == [own["httpsProxy"], own["noProxy"]]
    assert seen[2:] == [own["allProxy"]] or (switch, seen[2:]) == ("1", [])  # buildx may leave this one out.


def test_another_engine_gets_the_default_proxies(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"ftpProxy": "f"}, "tcp://a:1": {"noProxy": "n"}}}')
    assert ClientSettings(EngineAddress("tcp://b:1", {})).proxy_variables == {"FTP_PROXY": "f", "ftp_proxy": "f"}


@pytest.mark.heavy
def test_the_default_platform_holds_for_a_task_s_images_but_not_for_ours(
    docker, configure, registry, start_on, tmp_path
):
    other = foreign(docker)
    name = registry.add(native(docker), other)
    assert resolve(docker, NamedImage(name)).env["MADE_FOR"] == native(docker)
    backend = configure(DOCKER_DEFAULT_PLATFORM=f"linux/{other}")
    layers = (Layer("an agent", (("/agent", Path(__file__)),)),)
    base = registry.add(native(docker), other)
    for image in (NamedImage(name), built_from(tmp_path, f"FROM {base}\nENV A=1")):
        workspace = start_on(backend, image=image, layers=layers, writable_root=True, workdir=None)
        assert out(workspace, 'echo "$(< /architecture)" $MADE_FOR /agen*') == f"{other} {other} /agent"
    assert resolve(backend, NamedImage(name, docker.containers.engine.platform)).env["MADE_FOR"] == native(docker)
    assert out(start_on(backend, image=built_from(tmp_path, "FROM termbench/debian:1")), "python -c 'print(1)'") == "1"
    with pytest.raises(AttemptError, match="made for the engine's own platform"):
        resolve(backend, built_from(tmp_path, "FROM termbench/debian:1", platform=f"linux/{other}"))


@pytest.mark.heavy
def test_a_layer_goes_on_an_image_of_another_platform(docker, registry, start_on):
    other = foreign(docker)
    pulling.pull(docker.containers.engine, name := registry.add(other), f"linux/{other}")
    layers = (Layer("an agent", (("/agent", Path(__file__)),)),)
    workspace = start_on(docker, image=NamedImage(name), layers=layers, writable_root=True, workdir=None)
    assert out(workspace, "echo $MADE_FOR /agen*") == f"{other} /agent"


@pytest.mark.heavy
def test_an_image_that_the_engine_cannot_run_is_an_error(docker, registry):
    name = registry.add(other := foreign(docker), file="bin/sh")  # No processor runs this file, with emulation or not.
    with pytest.raises(AttemptError, match=f"the image is for linux/{other}.*Install emulation"):
        resolve(docker, NamedImage(name, f"linux/{other}"))


def test_an_image_whose_layer_the_engine_had_in_other_packing_keeps_its_variables(docker, registry):
    mark = uuid.uuid4().hex[:16]
    for packed_at in (1, 2):
        name = registry.add(native(docker), mark=mark, packed_at=packed_at)
        assert resolve(docker, NamedImage(name, docker.containers.engine.platform)).env["MADE_FOR"] == native(docker)


def test_a_rate_limit_is_named(docker, registry):
    registry.limited = True
    with pytest.raises(AttemptError, match=r"(?i)cannot pull.*too ?many ?requests"):
        resolve(docker, NamedImage(registry.add(native(docker))))


@pytest.mark.heavy
def test_a_pull_that_stalls_is_given_up(docker, registry, monkeypatch):
    registry.stalls = True
    monkeypatch.setattr(pulling, "SILENT_SECONDS", 1)
    with pytest.raises(AttemptError, match="no progress for 1 s"):
        resolve(docker, NamedImage(registry.add(native(docker))))


@contextlib.contextmanager
def engine_behind(docker, wrap=lambda connection: connection, change=lambda data: data):
    """The engine on a port of loopback. One thread carries both ways, as TLS needs."""

    def forward(connection):
        with contextlib.suppress(OSError), wrap(connection) as client, socket.socket(socket.AF_UNIX) as engine:
            engine.connect(engine_socket(docker))
            while True:
                source = select.select([client, engine], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                engine.sendall(data) if source is client else client.sendall(change(data))

    with serving(forward) as port:
        yield f"tcp://127.0.0.1:{port}"


@pytest.mark.heavy
def test_a_failure_in_a_stream_is_seen_without_the_field_error(docker, registry, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    name = registry.add(native(docker))
    registry.objects = {key: held for key, held in registry.objects.items() if "rootfs" not in held[0]}
    with (
        engine_behind(docker, change=lambda data: data.replace(b'"error":', b'"other":')) as host,
        backend_at(host) as backend,
    ):
        with pytest.raises(AttemptError, match="cannot pull the image"):
            resolve(backend, NamedImage(name))
        with pytest.raises(AttemptError, match=r"cannot build.*absent"):
            resolve(backend, built_from(tmp_path, "FROM scratch\nCOPY absent /"))


@pytest.mark.heavy
@pytest.mark.parametrize("chosen_by", ["DOCKER_TLS_VERIFY", "DOCKER_TLS", "context"])
def test_we_and_the_command_reach_an_engine_over_tls(buildkit, configure, tmp_path, monkeypatch, chosen_by):
    certificate, key = tmp_path / "docker" / "ca.pem", tmp_path / "server.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=engine"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with engine_behind(buildkit, wrap=lambda connection: tls.wrap_socket(connection, server_side=True)) as host:
        if chosen_by == "context":
            monkeypatch.delenv("DOCKER_HOST")
            create = ["docker", "context", "create", "far", "--docker", f"host={host},ca={certificate}"]
            subprocess.run(create, check=True, capture_output=True)
            backend = configure({"currentContext": "far"})
        else:
            backend = configure(**{"DOCKER_HOST": host, chosen_by: "1"})
        engine = backend.containers.engine
        assert engine.api.base_url == host.replace("tcp", "https")
        assert engine_id(engine.cli_environment) == engine.api.info()["ID"]
        assert resolve(backend, built_from(tmp_path, "FROM scratch\nCOPY --chmod=700 Dockerfile /")).identity


def test_a_context_that_does_not_exist_is_named(configure, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST")
    with pytest.raises(AttemptError, match="there is none named 'mistyped'"):
        configure(DOCKER_CONTEXT="mistyped")


def test_over_ssh_the_command_gets_the_agent_and_we_ask_for_the_socket_named(tmp_path, monkeypatch):
    (tmp_path / "ssh").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "ssh").chmod(0o755)
    host = "ssh://engine.invalid/run/user/1/docker.sock"
    for name, value in {"PATH": str(tmp_path), "DOCKER_HOST": host, "SSH_AUTH_SOCK": "/agent"}.items():
        monkeypatch.setenv(name, value)
    environment = ClientSettings(find_engine()).environment
    assert (environment["DOCKER_HOST"], environment["SSH_AUTH_SOCK"]) == (host, "/agent")
    bridge = SshBridge(host)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(bridge.url.removeprefix("unix://"))
        assert connection.recv(999).endswith(b" docker --host=unix:///run/user/1/docker.sock system dial-stdio\n")
