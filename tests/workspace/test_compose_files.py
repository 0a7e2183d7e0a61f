"""What real Compose makes of a stranger's file, and what is refused. No container is started."""

import os
from dataclasses import replace

import pytest

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.settings import Settings
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.compose import program
from pytest_termbench.workspace.docker.compose.model import read_model
from pytest_termbench.workspace.docker.compose.vetting import vet
from pytest_termbench.workspace.sidecars import HOST_ACCESS
from tests.support.compose import IDLE, compose_spec

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("compose")]


def model_of(spec):
    return read_model(program.find_compose(), spec.compose)


def refusal(spec, model=None, allowed=()):
    compose = replace(spec.compose, allowed=frozenset(allowed))
    try:
        vet(model or model_of(replace(spec, compose=compose)), spec, compose, "unix:///engine/listens")
    except AttemptError as error:
        if error.stop_reason != Stop.UNSUPPORTED:
            raise
        return str(error)
    return ""


ASKED = {
    "privileged": [
        ({"privileged": True}, "privileged"),
        ({"cap_add": ["net_admin", "CAP_SYS_ADMIN"]}, "cap_add: CAP_SYS_ADMIN"),
        ({"cap_add": ["ALL"]}, "cap_add: ALL"),
        ({"security_opt": ["seccomp:unconfined"]}, "security_opt: seccomp:unconfined"),
        ({"post_start": [{"command": "true", "privileged": True}]}, "post_start.privileged"),
        ({"runtime": "sysbox-runc"}, "runtime: sysbox-runc"),
        ({"cgroup_parent": "/"}, "cgroup_parent"),
        ({"oom_score_adj": -500}, "oom_score_adj"),
    ],
    "host-mounts": [
        ({"volumes": ["/etc:/host:ro"]}, "volumes: /etc"),
        ({"volumes": ["../../beside:/host"]}, "volumes: {tmp}/beside"),
        ({"volumes": ["./link/inner:/host"]}, "volumes: {tmp}/task/environment/link/inner"),
        ({"volumes": ["~/.ssh:/host"]}, "volumes: {home}/.ssh"),
        ({"volumes": ["${HOST_AGENT_LOGS_PATH}/../../../etc:/host"]}, "volumes: /"),
        ({"volumes_from": ["container:other"]}, "volumes_from: container:other"),
        ({"build": "../.."}, "build.context: {tmp}"),
        ({"build": {"context": ".", "dockerfile": "link/Dockerfile"}}, "build.dockerfile"),
    ],
    "host-namespaces": [
        *(({key: "host"}, f"{key}: host") for key in ("network_mode", "pid", "ipc", "uts", "userns_mode", "cgroup")),
        ({"network_mode": "container:other"}, "network_mode: container:other"),
        ({"network_mode": "private"}, "network_mode: private"),
        ({"external_links": ["other"]}, "external_links"),
    ],
    "devices": [
        ({"devices": ["/dev/kvm"]}, "devices"),
        ({"device_cgroup_rules": ["b 8:* rmw"]}, "device_cgroup_rules"),
        ({"volumes": ["/dev/sda:/disk"]}, "volumes: /dev/sda"),
        ({"gpus": "all"}, "gpus"),
    ],
    "engine-socket": [
        ({"volumes": ["/var/run/docker.sock:/var/run/docker.sock"]}, "volumes: /var/run/docker.sock"),
        ({"volumes": ["/engine/listens:/socket"]}, "volumes: /engine/listens"),
        ({"use_api_socket": True}, "use_api_socket"),
    ],
}


@pytest.mark.parametrize("kind", HOST_ACCESS)
def test_access_to_the_host_is_refused_by_name_until_its_kind_is_allowed(tmp_path, kind):
    services = {f"s{index}": IDLE | settings for index, (settings, _) in enumerate(ASKED[kind])}
    spec = compose_spec(tmp_path, {"services": services}, network=True)
    (tmp_path / "task/environment/link").symlink_to(tmp_path)
    model = model_of(spec)
    message = refusal(spec, model, allowed=set(HOST_ACCESS) - {kind})
    for index, (_, named) in enumerate(ASKED[kind]):
        assert f"services.s{index}.{named.format(tmp=tmp_path, home=os.path.expanduser('~'))}" in message
    assert message.endswith(f"use --bench-allow-compose {kind}")
    assert refusal(spec, model, allowed=[kind]) == ""


def test_what_the_top_level_asks_of_the_host_is_refused_too(tmp_path):
    volumes = {
        "theirs": {"external": True},
        "bound": {"driver_opts": {"type": "none", "o": "bind", "device": "/etc"}},
        "disguised": {"driver_opts": {"type": "tmpfs", "o": "size=1m,bind", "device": "tmpfs"}},
        "memory": {"driver_opts": {"type": "tmpfs", "o": "size=1m", "device": "tmpfs"}},
    }
    networks = {"shared": {"external": True}, "lan": {"driver": "macvlan"}, "own": {"driver": "bridge", "name": "x"}}
    main = {
        "volumes": [*(f"{name}:/{name}" for name in volumes), "/run:/r"],
        "networks": [*networks],
        "secrets": ["key"],
    }
    model = {"services": {"main": main}, "volumes": volumes, "networks": networks, "secrets": {"key": {"file": "/k"}}}
    spec = compose_spec(tmp_path, model)
    message = refusal(spec)
    for named in (
        *("volumes.theirs.external", "volumes.bound.driver_opts", "volumes.disguised.driver_opts", "secrets.key.file"),
        *("networks.shared.external", "networks.lan.driver", "/run (host-mounts)", "/run (engine-socket)"),
    ):
        assert named in message
    assert "memory" not in message
    assert "networks.own" not in message
    assert "would get around the task's network restriction" in refusal(spec, allowed=HOST_ACCESS)


def test_what_no_option_allows_is_refused_by_name(tmp_path):
    services = {
        "main": {"read_only": True},
        "plugin": {"provider": {"type": "anything"}},
        "built": {"build": {"context": ".", "ssh": ["default"], "additional_contexts": {"root": "/"}}},
        "over": IDLE | {"volumes": ["./a:/.termbench/bin"]},
    }
    message = refusal(compose_spec(tmp_path, {"services": services}), allowed=HOST_ACCESS)
    for named in ("main.read_only", "plugin.provider", "build.ssh", "build.additional_contexts", "/.termbench/bin"):
        assert named in message


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("services: {main: {env_file: ../../secret}}", "env_file: ../../secret (host-mounts)"),
        ("services: {main: {env_file: [{path: link}]}}", "env_file: link (host-mounts)"),
        ("x-a: &a {label_file: link}\nservices: {main: {<<: *a}}", "label_file: link (host-mounts)"),
        ("services: {}\n---\nservices: {main: {env_file: !override [link]}}", "env_file: link (host-mounts)"),
        ("services: {main: {extends: {file: link, service: a}}}", "extends: link (host-mounts)"),
        ("services: {main: {extends: {file: inner/base.yaml, service: a}}}", "env_file: ../link (host-mounts)"),
        ("include: [inner/base.yaml]", "env_file: ../link (host-mounts)"),
        ("include: [{path: plain.yaml, env_file: link}]", "include.env_file: link (host-mounts)"),
        ("include: [{path: plain.yaml, project_directory: linked}]", "linked/.env, which leads out of the task"),
        ("services: {main: {env_file: '${A:-link}'}}", "a file named by a variable"),
        ("include: ['oci://127.0.0.1:9/project']", "a file named by a URL"),
    ],
)
def test_compose_is_not_started_on_a_file_that_would_have_it_read_beyond_the_task(tmp_path, text, named):
    files = {"inner/base.yaml": "services: {a: {image: a, env_file: ../link}}", "plain.yaml": "", "linked/a": ""}
    spec = compose_spec(tmp_path, text, files)
    (tmp_path / "secret").write_text("KEY=hidden\n")
    for link in ("link", "linked/.env"):
        (tmp_path / "task/environment" / link).symlink_to(tmp_path / "secret")
    with pytest.raises(AttemptError) as caught:
        read_model("/no/such/program", spec.compose)
    assert named in str(caught.value)


def test_a_file_sees_only_the_variables_that_it_is_given(tmp_path, monkeypatch):
    odd = "a \"b\" 'c' $HOME ${X} $$ \\n \\\\ \\$ # \u00e9\nnext\\"
    monkeypatch.setenv("HIDDEN", "host secret")
    monkeypatch.setenv("SHARED", odd)
    names = ("HIDDEN:-unset", "SHARED", "HOME:-unset", "DOCKER_HOST", "FROM_FILE", "CPUS", "NOWHERE")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    variables = {name.partition(":")[0]: f"${{{name}}}" for name in names}
    model = {"services": {"a": IDLE | {"environment": variables}, "b": IDLE | {"environment": ["HIDDEN"]}}}
    spec = compose_spec(
        tmp_path,
        model,
        {".env": "FROM_FILE=${ENV_ARTIFACTS_PATH}/${HIDDEN:-x}\r\nCPUS=99\r\n".encode("utf-16")},
        settings=Settings(allow_env=("SHARED",)),
        env={"DOCKER_HOST": "only text"},
    )
    services = model_of(spec)["services"]
    assert services["a"]["environment"] == {
        "HIDDEN": "unset",
        "SHARED": odd,
        "HOME": "unset",
        "DOCKER_HOST": "only text",
        "FROM_FILE": "/logs/artifacts/x",
        "CPUS": "0",
        "NOWHERE": "",
    }
    assert services["b"]["environment"] == {"HIDDEN": None}


@pytest.mark.parametrize("use", ["${HIDDEN}", "${HIDDEN:?needed}"])
def test_a_host_variable_that_the_file_needs_is_asked_for(tmp_path, monkeypatch, use):
    monkeypatch.setenv("HIDDEN", "host secret")
    with pytest.raises(AttemptError, match="--bench-allow-env HIDDEN"):
        model_of(compose_spec(tmp_path, {"services": {"main": {"environment": {"KEY": use}}}}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_model(tmp_path, encoding):
    text = "services:\n  a:\n    image: a\n    command:\n      - |\n        one\n        two\n"
    clean = model_of(compose_spec(tmp_path, text))
    assert model_of(compose_spec(tmp_path, text.replace("\n", "\r\n").encode(encoding))) == clean


def test_composes_own_complaint_is_passed_on(tmp_path):
    with pytest.raises(AttemptError, match=r"Compose cannot read .*docker-compose.yaml: .*undefined service.*nobody"):
        model_of(compose_spec(tmp_path, {"services": {"main": {"depends_on": ["nobody"]}}}))


def test_a_machine_with_only_compose_1_is_told_what_to_install(tmp_path, monkeypatch):
    stand_in = tmp_path / "docker-compose"
    stand_in.write_text("#!/bin/sh\nexit 1\n")
    stand_in.chmod(0o755)
    monkeypatch.setattr(program, "_PLUGIN_FOLDERS", [])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(AttemptError, match="needs Docker Compose 2 or later"):
        program.find_compose()
