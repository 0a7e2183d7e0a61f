"""The daytona back end, through the real SDK and a stand-in for the service."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer
from pytest_termbench.cli import main
from pytest_termbench.testing.helpers import LONG, out, serving, wait_until
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.daytona import channel, sandboxes
from pytest_termbench.workspace.daytona.images import Images
from pytest_termbench.workspace.daytona.service import Service
from pytest_termbench.workspace.registry import create_backend
from pytest_termbench.workspace.services import start_workspace
from pytest_termbench.workspace.spec import MIB, Compose, Dockerfile, Layer, Limits, NamedImage, WorkspaceSpec
from pytest_termbench.workspace.supervisor.memory import FULL
from tests.support import programs, tasks
from tests.support.registry import stand_in_registry
from tests.support.scripted_model import plays
from tests.support.stand_in_daytona import KEY, RefusalError
from tests.support.stand_in_daytona_engine import TOKEN, TOOLBOX_PORT

pytestmark = pytest.mark.heavy
SEPARATE = 'artifacts = ["/app/answer"]\n[verifier]\nenvironment_mode = "separate"'


def thorough(test):
    wanted = pytest.mark.skipif(not os.environ.get("TERMBENCH_ALL_DAYTONA"), reason="set TERMBENCH_ALL_DAYTONA=1")
    return pytest.mark.opt_in(wanted(test))


@pytest.fixture
def service(daytona_service, monkeypatch):
    for name, value in daytona_service.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sandboxes, "_rooms", sandboxes.Memo())
    daytona_service.reset()
    yield daytona_service
    daytona_service.reset()


@pytest.fixture
def said():
    return []


@pytest.fixture
def daytona(service, said):
    with contextlib.closing(create_backend("daytona", said.append)) as backend:
        yield backend
    assert not service.running


def start(backend, **fields):
    return backend.start(WorkspaceSpec(**fields))


def lost(call, *arguments):
    """Return the message of an error that is held against no agent, and does not stop the run."""
    with pytest.raises(AttemptError) as caught:
        call(*arguments)
    assert (caught.value.stop_reason, caught.value.fatal) == (Stop.WORKSPACE_FAILED, False)
    return str(caught.value)


def test_the_doctor_proves_it_and_says_once_that_the_service_is_untried(service, capsys, monkeypatch):
    monkeypatch.setattr("pytest_termbench.workspace.daytona.backend._said", sandboxes.Memo())
    assert main(["doctor", "--workspace", "daytona"]) == 0
    create_backend("daytona", print).close()
    shown = "".join(capsys.readouterr())
    assert re.findall(r"(?m)^ok +([^:]+):", shown) == [
        *("start", "command", "PID 1", "no network", "binary data", "large download", "tunnel", "time-out"),
        *("with a network", "removal"),
    ]
    assert shown.count("not yet been run against") == 1
    assert not service.running


def test_a_wrong_key_stops_the_run_and_is_not_shown(service, monkeypatch):
    monkeypatch.setenv("DAYTONA_API_KEY", "wrong-key-0123456789")
    with pytest.raises(AttemptError, match=r"invalid credentials\. Check DAYTONA_API_KEY") as caught:
        create_backend("daytona", print)
    assert caught.value.fatal
    assert "wrong-key" not in str(caught.value)


def test_a_task_passes_with_a_separate_verifier_in_room_for_one_and_a_wrong_answer_fails(daytona, service, tmp_path):
    service.limit = 1
    assert tasks.attempt(tasks.write_task(tmp_path, SEPARATE, name="apart"), daytona).score.score == 100
    wrong = tasks.attempt(tasks.write_task(tmp_path), daytona, "echo 41 > /app/answer")
    assert (wrong.score.score, wrong.evidence.reward.value) == (0, 0)


def test_a_broken_separate_verifier_is_an_error_although_the_agents_workspace_has_gone(daytona, tmp_path):
    folder = tasks.write_task(tmp_path, SEPARATE, {"tests/test.sh": tasks.verifier("uvx pytest")})
    with pytest.raises(AttemptError, match="uvx: command not found") as caught:
        tasks.attempt(folder, daytona)
    assert caught.value.stop_reason == Stop.VERIFIER_FAILED


@pytest.mark.parametrize("network", [False, True])
def test_root_reaches_nothing_of_the_sandbox_itself(daytona, service, network, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-never-in-a-sandbox")
    workspace = start(daytona, writable_root=True, network=network)
    (sandbox,) = service.running
    assert (sandbox.request.network_policy is None) if network else sandbox.request.network_policy.block_all
    assert not re.search(f"sk-never|{KEY}", sandbox.request.to_json())

    outside = f"exec 3<>/dev/tcp/127.0.0.1/{TOOLBOX_PORT} && cat /etc/daytona.env"
    assert service.engine.output(sandbox.container, outside) == f"{TOKEN}\n"
    places = "/proc/[0-9]*/environ /proc/cmdline /run /etc /dev/shm /.termbench/image.json"
    assert out(workspace, f"grep -rlsa -e {TOKEN} -e {KEY} -e sk-never {places} < /dev/null; true") == ""
    assert [each.command for each in workspace.processes()] == []
    for address in ("127.0.0.1", "127.0.0.9", "0.0.0.0", "::1", "::ffff:127.0.0.1"):
        assert workspace.run(f"exec 3<>/dev/tcp/{address}/{TOOLBOX_PORT}", timeout=LONG).exit_code == 1
    own = "import socket as s; a = s.create_server(('', 80)); s.create_connection(('workspace', 80))"
    out(workspace, f'python -c "{own}"')

    # Docker's default set, less raw sockets where the network is the sandbox's.
    assert (
        out(workspace, "awk '/^CapBnd/ { print $2 }' /proc/self/status")
        == f"00000000a804{'05fb' if network else '25fb'}"
    )
    for command, refusal in {
        "unshare -Ur true": "not permitted",
        "mknod /tmp/zero c 1 5 && head -c1 /tmp/zero": "denied",
        "python -c 'import socket; socket.socket(40)'": "not permitted",
        "echo 9999 > /sys/fs/cgroup/pids/pids.max || echo 9999 > /sys/fs/cgroup/pids.max": "Read-only",
        "echo > /.termbench/image.json": "Read-only",
    }.items():
        assert refusal in workspace.run(command, timeout=LONG).output, command
    climb = "import os; os.chroot('/usr'); [os.chdir('..') for _ in range(20)]; print(os.listdir('run/daytona'))"
    assert out(workspace, f'cd /; python -c "{climb}"') == "[]"


DOCKERFILE = """\
ARG BASE=absent
FROM $BASE AS first
COPY note.txt /made
FROM $BASE AS wanted
ARG WORD=default
ENV GREETING="hello $WORD"
COPY --from=0 /made /srv/
COPY . /srv/all/
WORKDIR /srv
USER daemon
FROM absent
"""


def test_a_dockerfile_has_its_arguments_target_context_and_layers_and_is_built_once(daytona, service, tmp_path, said):
    files = {"Dockerfile": DOCKERFILE, "note.txt": "noted", "secret": "", ".dockerignore": "secret\nDockerfile"}
    context = tasks.write_files(tmp_path / "context", files)
    (tool := tmp_path / "tool").write_text("x")
    with stand_in_registry() as registry:
        entrypoint = ["sh", "-c", 'id -un > /tmp/entered; exec "$@"', "-"]
        config = registry._hold("application/json", {"config": {"Entrypoint": entrypoint}})
        registry.objects["1"] = registry.objects[registry._hold("application/json", {"config": config})["digest"]]
        service.engine.registry[base := f"{registry.host}/base:1"] = service.engine.root
        image = Dockerfile(context, args=(("BASE", base), ("WORD", '$5 "a"')), target="wanted")
        spec = WorkspaceSpec(image, (Layer("tool", (("/opt/to$l", tool),), "id -u > /by"),), True, workdir=None)
        workspace = daytona.start(spec)
    assert (workspace.image_user, workspace.workdir) == ("daemon", "/srv")
    shown = out(workspace, 'echo "$GREETING/$WORD"; cat made /opt/to?l /by /tmp/entered; ls -A all | xargs')
    assert shown.splitlines() == ['hello $5 "a"/', "notedx0", "daemon", ".dockerignore note.txt"]

    builds = len(service.builds)
    with contextlib.closing(create_backend("daytona", said.append)) as later:
        assert later.start(spec).image == workspace.image
    assert len(service.builds) == builds


def test_a_passing_fault_of_a_base_images_registry_is_an_error_and_a_refusal_is_said(service, said):
    reply = [b""]
    with serving(lambda connection: (connection.recv(65536), connection.sendall(reply[0]))) as port:
        service.engine.registry[base := f"127.0.0.1:{port}/base:1"] = service.engine.root
        spec = WorkspaceSpec(NamedImage(base), writable_root=True)

        def resolve():
            with contextlib.closing(Service()) as connected:
                return Images(connected, print, said.append).resolve(spec)

        for answer, cause in ((b"HTTP/1.0 429 -\r\n\r\n", "answered 429"), (b"", "disconnected")):
            reply[0] = answer
            with pytest.raises(AttemptError, match=cause) as caught:
                resolve()
            assert (caught.value.stop_reason, caught.value.fatal) == (Stop.IMAGE_FAILED, False)
        reply[0] = b"HTTP/1.0 403 -\r\n\r\n"
        assert resolve().base == {}
    assert "will not be run on Daytona" in said[-1]


def test_a_failed_build_shows_its_log_and_starts_nothing(daytona, service, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM termbench/debian:1\nRUN echo the $((6 * 7))nd reason; exit 3")
    before = len(service.sandboxes)
    for image, reason in ((Dockerfile(tmp_path), "the 42nd reason"), (NamedImage("absent:1"), "absent:1: not found")):
        with pytest.raises(AttemptError, match=reason) as caught:
            start(daytona, image=image)
        assert (caught.value.stop_reason, caught.value.fatal) == (Stop.IMAGE_FAILED, False)
    with pytest.raises(AttemptError, match="cannot give a Compose project"):
        start_workspace(daytona, WorkspaceSpec(compose=Compose(tmp_path, tmp_path)))
    assert len(service.sandboxes) == before


def test_a_full_account_means_waiting_which_is_said_once(daytona, service, said):
    service.limit = 2
    go = threading.Event()

    def work(number):
        workspace = start(daytona)
        workspace.hand_over()
        assert go.wait(LONG)
        echoed = out(workspace, f"echo {number}")
        workspace.close_if_room_is_scarce()
        assert "closed to make room" in lost(out, workspace, "true")
        return echoed

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(work, range(4))
        wait_until(lambda: service.refusals)
        go.set()
        assert list(results) == ["0", "1", "2", "3"]
    assert service.most_at_once == 2
    assert sum("waiting for room" in line for line in said) == 1


def test_closing_ends_workspaces_and_wakes_those_who_wait(daytona, service):
    service.limit = 1
    workspace = start(daytona)
    with ThreadPoolExecutor(2) as pool:
        waiting, working = pool.submit(start, daytona), pool.submit(workspace.run, "sleep 600", timeout=600)
        wait_until(lambda: service.refusals)
        daytona.close()
        assert "was closed" in lost(waiting.result, LONG)
        lost(working.result, LONG)
    assert "was closed" in lost(start, daytona)


def test_a_create_with_no_answer_is_repeated_without_a_second_sandbox(daytona, service):
    service.faults = {"create": ["drop"], "write": [RefusalError(429, "RATE_LIMITED", "slow down")]}
    assert out(start(daytona), "echo here") == "here"
    assert service.most_at_once == 1


def test_a_sandbox_is_renewed_and_its_expiry_is_an_error(daytona, service, monkeypatch):
    monkeypatch.setattr(sandboxes, "_RENEWALS_IN_A_LIFETIME", 10 * sandboxes.LIFETIME)
    workspace = start(daytona)
    (sandbox,) = service.running
    first = sandbox.expires
    wait_until(lambda: sandbox.expires > first)
    assert sandbox.request.lifecycle_policy.timeout_seconds == sandboxes.LIFETIME
    service.end(sandbox, "deleted")
    assert f"{sandbox.id} is destroyed" in lost(out, workspace, "true")


def test_a_stream_that_is_cut_or_goes_quiet_resumes_from_its_cursor(daytona, service, monkeypatch):
    monkeypatch.setattr(channel, "QUIET_SECONDS", 0.5)
    service.cut_every = 2
    workspace, data = start(daytona), os.urandom(MIB)
    assert workspace.run("cat", stdin=data, timeout=LONG, output_limit=2 * MIB).stdout == data
    streams = service.streams
    assert streams > 3
    wait_until(lambda: service.streams > streams + 1)
    assert out(workspace, "echo still") == "still"


def test_a_fault_of_the_service_is_an_error_and_never_the_agents(daytona, service):
    def after(fault):
        workspace = start(daytona)
        out(workspace, "true")
        fault()
        message = lost(out, workspace, "sleep 600")
        wait_until(lambda: not service.running)
        service.reset()
        return message

    assert "is stopped" in after(lambda: service.end(*service.running, "stopped"))
    assert "may not have arrived" in after(lambda: service.faults.update(write=["drop"]))
    assert "dropped some of its output" in after(lambda: setattr(service, "loses_frames", True))


def test_filling_its_memory_with_files_is_the_agents_doing(daytona):
    workspace = start(daytona, limits=Limits(memory=48 * MIB, disk=None))

    def fill():
        for _ in range(50):
            workspace.shell("echo 0 > /proc/self/oom_score_adj; head -c 200M /dev/zero >> /tmp/large", timeout=LONG)

    with pytest.raises(WorkspaceDestroyedError, match="memory"):
        fill()


def test_with_no_limit_of_its_own_a_kill_for_memory_is_not_the_agents_doing(daytona, service):
    workspace = start(daytona, limits=Limits(memory=None))
    out(workspace, "true")
    # What is left when a sandbox runs out, and its kernel counts the kill in the container's group.
    kill = f"first=$(pgrep -f 'supervisor[.]main'); echo {FULL} > /proc/$first/fd/2; kill -9 $first"
    assert service.engine.output(service.running[0].container, kill) == ""
    assert "killed from outside" in lost(out, workspace, "sleep 600")


@thorough
def test_after_kill_9_the_sandbox_expires(service):
    script = (
        "import os; from pytest_termbench.workspace import registry, spec; "
        "from pytest_termbench.workspace.daytona import sandboxes; sandboxes.LIFETIME = 10; "
        "registry.create_backend('daytona', print).start(spec.WorkspaceSpec()); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert service.running
    wait_until(lambda: not service.running)


@thorough
@pytest.mark.parametrize("pack", ["cli40", "tb-sampler"])
def test_a_packs_references_pass_in_an_account_with_room_for_two(service, pytester, request, pack):
    service.limit = 2
    folder = request.config.rootpath / "scenarios" / pack
    options = ["--verify-canonical", "--bench-workspace=daytona", "--bench-jobs=8"]
    result = pytester.runpytest_subprocess(folder, "--rootdir", pytester.path, "-c", os.devnull, *options)
    assert result.ret == 0
    assert result.stderr.str().count("waiting for room") == 1
    assert (service.most_at_once, service.running) == (2, [])


@thorough
def test_many_separate_verifiers_pass_in_an_account_with_room_for_one(service, pytester):
    service.limit = 1
    for number in range(4):
        tasks.write_task(pytester.path, SEPARATE, name=f"task-{number}")
    options = ["dataset", "--verify-canonical", "--bench-workspace=daytona", "--bench-jobs=4"]
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=4)


@thorough
def test_real_claude_code_works_through_the_tunnel_and_has_no_key(daytona, service, monkeypatch):
    programs.need_npm()
    monkeypatch.setenv("ANTHROPIC_API_KEY", programs.KEY)
    look = "id -un; grep -rhaso 'host-onl[y]' ~ /proc/[0-9]*/environ; :"
    with ScriptedServer(plays(lambda _: [look])) as server:
        agent = programs.agent_for("claude-code", server, model="scripted", workspace="daytona")
        with programs.equipped(daytona, agent) as workspace:
            done = agent.work(programs.assignment(), workspace)
    assert done.calls[0].stdout.split() == ["agent"]
    assert programs.KEY in str(server.requests[0].headers)


@thorough
def test_a_supervisor_that_is_held_up_from_outside_is_not_the_agents_doing(daytona, service, monkeypatch):
    workspace = start(daytona)
    monkeypatch.setattr("pytest_termbench.workspace.supervised.GRACE", 2.0)
    first = "$(pgrep -f 'supervisor[.]main')"
    assert service.engine.output(service.running[0].container, f"kill -STOP {first}") == ""
    assert "stopped from outside" in lost(out, workspace, "true")


@thorough
def test_a_service_that_stays_away_stops_the_run(daytona, service, monkeypatch):
    monkeypatch.setattr(channel, "_OUTAGE_PAUSES", (0.1,))
    workspace = start(daytona)
    service.faults = {"write": ["drop"], "get_image": ["drop"] * 20}
    with pytest.raises(AttemptError, match="cannot be reached") as caught:
        out(workspace, "sleep 600")
    assert caught.value.fatal
