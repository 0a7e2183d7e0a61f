"""Finding an engine, choosing a back end, the doctor and the prompt."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from docker.context import ContextAPI
from testcontainers.core.config import testcontainers_config

from pytest_termbench.cli import main
from pytest_termbench.testing.helpers import echo, out, serving
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.workspace.docker.address import find_engine
from pytest_termbench.workspace.doctor import diagnose
from pytest_termbench.workspace.interactive import interact
from pytest_termbench.workspace.local import backend as local_backend
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.spec import WorkspaceSpec
from tests.support.workspaces import backend_at, engine_socket, over_tcp


@pytest.fixture
def no_engine(monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")


def put_on_path(tmp_path, monkeypatch, name, script):
    (tmp_path / name).write_text(script)
    (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_auto_prefers_an_engine(docker):
    assert create_backend("auto", print).name == "docker"


def test_without_an_engine_auto_is_local_and_imports_no_client(local, no_engine):
    script = """
import sys
from pytest_termbench.workspace.registry import create_backend
print(create_backend("auto", print).name, {"docker", "testcontainers", "requests"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "local set()\n"


def test_with_neither_one_message_gives_both_remedies(no_engine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    remedies = r"(?s)/nonexistent/docker.sock.*Start Docker.*install bubblewrap mmdebstrap"
    with pytest.raises(AttemptError, match=remedies) as raised:
        create_backend("auto", print)
    assert raised.value.fatal
    assert [(each.subject, each.ok) for each in diagnose(print)] == [
        ("engine", False),
        ("sandbox", False),
        ("image", False),
    ]


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("uid map: denied", "sysctl kernel.apparmor_restrict_unprivileged_userns=0"),
        ("unshare: unshare failed", "TERMBENCH_CACHE.*A container must also allow user namespaces"),
    ],
)
def test_what_forbids_a_sandbox_is_named(local, monkeypatch, tmp_path, complaint, remedy):
    (switch := tmp_path / "apparmor_restrict_unprivileged_userns").write_text("1\n")
    monkeypatch.setattr(local_backend, "_APPARMOR_SWITCH", switch)
    monkeypatch.setattr(local_backend.Bubblewrap, "command", lambda *_: ["sh", "-c", f"echo {complaint} >&2; false"])
    with pytest.raises(AttemptError, match=f"{complaint}.*{remedy}"):
        create_backend("local", print)


def test_a_mistyped_back_end_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'docker'"):
        create_backend("dokcer", print)


def test_a_server_that_is_no_engine_is_no_engine(monkeypatch):
    with serving(lambda connection: connection.sendall(b"SSH-2.0\r\n")) as port:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{port}")
        with pytest.raises(AttemptError, match=f"no container engine answers at tcp://127.0.0.1:{port}"):
            create_backend("docker", print)


@pytest.fixture
def nothing_chosen(monkeypatch, tmp_path):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")


def test_the_current_context_is_followed_unless_docker_host_is_set(docker, nothing_chosen, monkeypatch):
    with over_tcp(engine_socket(docker)) as host:
        ContextAPI.create_context("remote", host=host, skip_tls_verify=True)
        ContextAPI.set_current_context("remote")
        assert create_backend("docker", print).containers.engine.api.base_url == host.replace("tcp", "http")
        assert "DOCKER_HOST" not in os.environ
        monkeypatch.setenv("DOCKER_HOST", "ftp://engine")
        with pytest.raises(AttemptError, match="Correct DOCKER_HOST"):
            find_engine()


def test_a_damaged_context_is_named(nothing_chosen, monkeypatch):
    context = ContextAPI.create_context("broken", host="unix:///nonexistent/docker.sock")
    Path(context.meta_path, "meta.json").write_text("{")
    monkeypatch.setenv("DOCKER_CONTEXT", "broken")
    with pytest.raises(AttemptError, match=r"cannot read the current Docker context.*broken"):
        find_engine()


def test_the_engine_in_testcontainers_settings_is_preferred(nothing_chosen, monkeypatch, tmp_path):
    (tmp_path / ".testcontainers.properties").touch()
    with serving(echo) as port:
        monkeypatch.setitem(testcontainers_config.tc_properties, "tc.host", f"tcp://127.0.0.1:{port}")
        assert find_engine().host == f"tcp://127.0.0.1:{port}"


def test_looking_for_an_engine_imports_no_client(nothing_chosen):
    script = """
import sys
from pytest_termbench.workspace.docker import address
address._problem = lambda host: "no engine on this machine"
try:
    address.find_engine()
finally:
    print({"docker", "testcontainers", "requests"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], text=True, capture_output=True).stdout == "set()\n"


STAND_IN_SSH = """#!{python} -IS
import os, socket, sys, threading
assert sys.argv[-7:] == ["-l", "me", "-p", "2222", "--", "engine.invalid", "docker system dial-stdio"]
engine = socket.socket(socket.AF_UNIX)
engine.connect({path!r})
def forward():
    while data := os.read(0, 65536):
        engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=forward, daemon=True).start()
while data := engine.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
"""


@pytest.mark.heavy
def test_an_engine_is_reached_through_the_ssh_command(docker, monkeypatch, tmp_path):
    put_on_path(tmp_path, monkeypatch, "ssh", STAND_IN_SSH.format(python=sys.executable, path=engine_socket(docker)))
    with backend_at("ssh://me@engine.invalid:2222") as backend:
        assert out(backend.start(WorkspaceSpec()), "wc -c", stdin=bytes(1 << 20)) == str(1 << 20)


def test_the_doctor_tries_a_real_workspace(local, no_engine):
    engine, sandbox, image = diagnose(print)
    assert (engine.ok, sandbox.ok, image.ok) == (False, True, True)
    assert "Start Docker" in engine.detail
    assert "runs on the local back end" in image.detail


@pytest.mark.heavy
def test_the_doctor_says_whether_buildkit_and_compose_are_there(buildkit, compose, monkeypatch, capsys):
    assert {each.subject for each in diagnose(print) if each.ok} >= {"buildkit", "compose"}
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    assert main(["doctor"]) == 0
    assert "note  buildkit: Dockerfiles get the classic builder" in capsys.readouterr().out


def test_the_prompt_runs_lines_in_one_shell_and_passes_on_no_escape(local, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("cd /tmp\n\npwd \\\n -P\nprintf '\\e[2J'; false\nexit\necho late\n"))
    with contextlib.closing(local.start(WorkspaceSpec())) as workspace:
        interact(workspace)
    shown = capsys.readouterr().out.replace("workspace$ ", "")
    assert shown.splitlines()[-3:] == ["> /tmp", "\\x1b[2J", "[exit status 1]"]
