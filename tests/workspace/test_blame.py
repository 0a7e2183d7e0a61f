"""Whose fault a lost workspace is, with real sandboxes that are lost in each way."""

import contextlib
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from pytest_termbench import Attempt, Evidence, checks
from pytest_termbench.formats.scenarios.evidence import probe
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.testing.helpers import LONG, out, shell, wait_until
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.tree import Entry, Tree
from pytest_termbench.workspace import blame, supervised
from pytest_termbench.workspace.blame import Loss
from pytest_termbench.workspace.docker import engine
from pytest_termbench.workspace.local import sandbox
from pytest_termbench.workspace.services import Service
from pytest_termbench.workspace.spec import MIB, Limits
from pytest_termbench.workspace.supervisor import memory
from tests.support.link import Link, pair_through
from tests.support.sandboxes import FromHost, name_of
from tests.support.tasks import attempt, write_task
from tests.support.workspaces import backend_at, engine_socket

heavy = pytest.mark.heavy
SMALL = Limits(memory=64 * MIB)
FILL_MEMORY = "head -c 200M /dev/zero >> /tmp/full"
# No longer first in line for the out-of-memory killer, so that the supervisor is.
KILL_SUPERVISOR = f"echo 0 > /proc/self/oom_score_adj; {FILL_MEMORY}"


@pytest.mark.parametrize(
    ("loss", "is_the_agent_s"),
    [
        (Loss(), False),
        *((Loss(exit_status=status), False) for status in (0, 2, 126, 128, 129, 130, 137, 143, 255)),
        (Loss(exit_status=0, over_memory_limit=True), False),
        (Loss(exit_status=137, over_memory_limit=True), True),
        (Loss(exit_status=137, over_memory_limit=True, stopped_by_host=True), False),
        (Loss(exit_status=1), True),
        (Loss(exit_status=139), True),
        (Loss(exit_status=139, stopped_by_host=True), False),
        (Loss(stuck=True), True),
        (Loss(stuck=True, engine_down=True), False),
        (Loss(refusal="No space left on device"), True),
    ],
)
def test_only_evidence_from_inside_blames_an_agent_that_has_acted(loss, is_the_agent_s):
    assert type(blame.blame("lost", loss)) is (WorkspaceDestroyedError if is_the_agent_s else AttemptError)
    error = blame.blame("lost", loss, agent_has_acted=False)
    assert (error.stop_reason, error.fatal) == ("workspace_failed", loss.engine_down)


@pytest.mark.parametrize(
    ("states", "faults", "stuck"),
    [("RRDRRR", "000000", True), ("DDDDDD", "001122", True), ("DDDDDD", "000000", False), ("RRRRRS", "012345", False)],
)
def test_a_silent_process_is_stuck_only_if_it_never_sleeps_and_is_not_frozen(monkeypatch, states, faults, stuck):
    monkeypatch.setattr(blame, "_SAMPLE_INTERVAL", 0)
    assert blame.watch_silent_process(zip(states, map(int, faults), strict=True).__next__).stuck is stuck


def from_host(workspace, backend):
    return FromHost(name_of(workspace), None if backend.name == "local" else backend)


def during_a_command(workspace, strike, *, then="sleep 600", timeout=600):
    """Call `strike` while a command runs. Return the error, which later requests must repeat."""
    once = threading.Lock()
    with pytest.raises((AttemptError, WorkspaceDestroyedError)) as first:
        workspace.run(f"echo; {then}", timeout=timeout, on_output=lambda *_: once.acquire(False) and strike())
    with pytest.raises(first.type) as second:
        workspace.download()
    assert str(second.value) == str(first.value)
    return first.value


def assert_error(error, words):
    assert (type(error), error.stop_reason, error.fatal) == (AttemptError, "workspace_failed", False), error
    assert words in str(error)


STRIKES = {
    "SIGKILL to the supervisor": lambda victim: victim.supervisor().kill(),
    "SIGTERM to the supervisor": lambda victim: victim.supervisor().terminate(),
    "SIGKILL to all": lambda victim: victim.signal_all(signal.SIGKILL),
    "SIGTERM to all": lambda victim: victim.signal_all(signal.SIGTERM),
    "SIGHUP to all": lambda victim: victim.signal_all(signal.SIGHUP),
}


@pytest.mark.parametrize("strike", STRIKES)
def test_a_signal_from_the_host_is_an_error(backend, start_on, strike):
    workspace = start_on(backend)
    victim = from_host(workspace, backend)
    assert_error(during_a_command(workspace, lambda: STRIKES[strike](victim)), "from outside")


@pytest.mark.parametrize("name", ["docker", pytest.param("podman", marks=heavy)])
@pytest.mark.parametrize(("call", "options"), [("kill", {}), ("stop", {}), ("remove_container", {"force": True})])
def test_an_end_through_the_engine_is_an_error(request, start_on, name, call, options):
    backend = request.getfixturevalue(name)
    workspace = start_on(backend)
    end = getattr(backend.containers.engine.api, call)
    assert_error(during_a_command(workspace, lambda: end(name_of(workspace), **options)), "from outside")


@pytest.mark.heavy
def test_a_kill_is_still_the_host_s_after_a_command_ran_out_of_memory(docker, start_on):
    workspace = start_on(docker, limits=SMALL)
    assert workspace.run("python -c 'b\"x\" * 2**28'", timeout=LONG).exit_code == 137
    out(workspace, "sleep 2")
    assert_error(during_a_command(workspace, from_host(workspace, docker).supervisor().kill), "from outside")


@pytest.fixture(params=["local", "docker"])
def linked(request, start_on, monkeypatch):
    """A workspace behind a link that the test can cut and stall, with that link."""
    backend = request.getfixturevalue(request.param)
    with Link(engine_socket(backend) if request.param == "docker" else None) as link, contextlib.ExitStack() as stack:
        if request.param == "docker":
            backend = stack.enter_context(backend_at(link.url))
        stand_in = SimpleNamespace(socketpair=lambda: pair_through(link.path), SHUT_RDWR=socket.SHUT_RDWR)
        monkeypatch.setattr(sandbox, "socket", stand_in)
        yield start_on(backend), link
        link.mend()


def test_a_cut_link_is_an_error(linked):
    workspace, link = linked
    assert_error(during_a_command(workspace, link.cut), "the link to it was cut")


@pytest.mark.heavy
def test_a_stalled_stream_is_an_error_though_the_engine_answers(linked, monkeypatch):
    workspace, link = linked
    monkeypatch.setattr(supervised, "GRACE", 3)
    assert_error(during_a_command(workspace, link.stall), "did not answer in time")


@pytest.mark.heavy
def test_a_workspace_that_stays_paused_is_an_error(backend, start_on, monkeypatch):
    workspace = start_on(backend)
    victim = from_host(workspace, backend)
    monkeypatch.setattr(supervised, "GRACE", 3)
    try:
        assert_error(during_a_command(workspace, victim.pause), "stopped from outside")
    finally:
        victim.resume()


@heavy
@pytest.mark.parametrize("comes_back", [True, False])
def test_an_engine_that_is_away_stops_the_run_only_if_it_stays_away(docker, start_on, monkeypatch, comes_back):
    monkeypatch.setattr(engine, "_AWAY_SECONDS", LONG if comes_back else 0)
    with Link(engine_socket(docker)) as link, backend_at(link.url) as backend:

        def go_away():
            link.cut(new_too=True)
            if comes_back:
                threading.Timer(1, link.mend).start()

        error = during_a_command(start_on(backend), go_away)
        assert (type(error), error.fatal) == (AttemptError, not comes_back)
        link.mend()
        assert out(start_on(backend), "echo back") == "back"


@pytest.mark.parametrize(
    ("name", "command"),
    [("docker", FILL_MEMORY), ("docker", KILL_SUPERVISOR), pytest.param("podman", FILL_MEMORY, marks=heavy)],
)
def test_an_agent_that_runs_its_container_out_of_memory_has_destroyed_it(request, start_on, name, command):
    workspace = start_on(request.getfixturevalue(name), limits=SMALL)

    def go_on():
        for _ in range(50):
            shell(workspace, command)
            workspace.download()

    with pytest.raises(WorkspaceDestroyedError, match="went over its memory limit"):
        go_on()


def test_an_end_from_inside_before_the_agent_s_first_command_is_an_error(docker, start_on):
    workspace = start_on(docker, limits=SMALL)
    victim = from_host(workspace, docker)
    hog = f"(trap '{KILL_SUPERVISOR}' USR1; touch ready; while :; do sleep 0.02; done) &"
    out(workspace, f"{hog} until [ -e ready ]; do sleep 0.01; done")
    blame.hand_over(workspace)
    victim.supervisor().children()[0].send_signal(signal.SIGUSR1)

    def look_on():
        while True:
            workspace.download("/tmp")

    with pytest.raises(AttemptError, match="went over its memory limit"):
        look_on()


@heavy
def test_an_agent_that_keeps_the_supervisor_busy_has_destroyed_its_workspace(backend, start_on, monkeypatch):
    workspace = start_on(backend)
    # Each level multiplies the names to list, so the supervisor is at it for minutes.
    out(workspace, "mkdir d; cd d; python -c \"import os; [os.symlink('.', str(n)) for n in range(30_000)]\"")
    monkeypatch.setattr(supervised, "_FILE_SECONDS", 2)
    monkeypatch.setattr(sandbox, "_EXIT_SECONDS", 0.1)
    with pytest.raises(WorkspaceDestroyedError, match="keeps its supervisor from working"):
        workspace.survey(["/workspace/d/*/none*"])


FORGE_A_SIGNAL = b"""
import ctypes, signal
libc = ctypes.CDLL(None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
for _ in range(500_000):
    if libc.sigqueue(libc.getpid(), signal.SIGRTMIN, 0):
        break
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    assert libc.sigqueue(1, number, 0) == libc.kill(1, number) == 0
"""


@pytest.mark.parametrize(("name", "spec"), [("local", {}), ("docker", {"writable_root": True})])
def test_a_signal_from_inside_does_not_pass_for_the_host_s(open_backend, start_on, name, spec):
    workspace = start_on(open_backend(name), **spec)
    out(workspace, "python", stdin=FORGE_A_SIGNAL)
    assert out(workspace, "echo alive") == "alive"


def test_closing_from_another_thread_is_not_the_agent_s_doing(local, start_on):
    workspace = start_on(local)
    blame.hand_over(workspace)
    with ThreadPoolExecutor(1) as pool:
        assert_error(during_a_command(workspace, lambda: pool.submit(workspace.close)), "was closed")


def test_a_command_that_the_host_s_oom_killer_ended_is_an_error(local, start_on, monkeypatch, tmp_path):
    """A stand-in for the kernel's counter, since a test must not run its machine out of memory."""
    (counter := tmp_path / "memory.events").write_text("oom 0\noom_kill 3\n")
    monkeypatch.setattr(sandbox, "_oom_counter", lambda: counter)
    workspace = start_on(local)
    assert shell(workspace, "kill -9 $$").exit_code == 137
    counter.write_text("oom 0\noom_kill 4\n")
    with pytest.raises(AttemptError, match="the host ran out of memory"):
        shell(workspace, "kill -9 $$")


def test_a_service_that_the_host_s_oom_killer_ended_is_an_error(local, start_on, monkeypatch, tmp_path):
    """With the same stand-in."""
    (counter := tmp_path / "memory.events").write_text("oom_kill 3\n")
    monkeypatch.setattr(sandbox, "_oom_counter", lambda: counter)
    workspace = start_on(local, services=True)
    workspace.add_service(Service("idle", "sleep 600", ready="pgrep -x sleep"))
    shell(workspace, "pkill -9 -x sleep; while service idle status; do :; done")
    assert workspace.end_turn() == []
    counter.write_text("oom_kill 4\n")
    with pytest.raises(AttemptError, match="the host ran out of memory"):
        workspace.end_turn()


@pytest.mark.parametrize(
    ("files", "by_host"),
    [
        ({"memory.max": 1000, "memory.events": "oom 0\noom_kill 1"}, True),
        ({"memory.max": 1000, "memory.events": "oom 1\noom_kill 1"}, False),
        ({"memory.max": 1000, "memory.events": "oom 0\noom_kill 0"}, False),
        ({"memory.max": "max", "memory.events": "oom 0\noom_kill 1"}, False),
        *(
            (
                {
                    "memory/memory.limit_in_bytes": 1000,
                    "memory/memory.max_usage_in_bytes": peak,
                    "memory/memory.oom_control": "under_oom 0\noom_kill 1",
                },
                peak == 300,
            )
            for peak in (300, 1000)
        ),
    ],
)
def test_a_container_s_counters_tell_the_host_s_oom_killer_from_its_own(tmp_path, files, by_host):
    (tmp_path / "memory").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.ControlGroup(1000, str(tmp_path)).host_has_killed() is by_host


@heavy
def test_a_task_s_agent_that_kills_its_container_scores_0(docker, tmp_path):
    fill = "echo 0 > /proc/self/oom_score_adj; head -c 60M /dev/zero > /dev/shm/full"
    outcome = attempt(write_task(tmp_path, environment="memory = '48M'"), docker, fill)
    assert (outcome.score.score, outcome.stop_reason) == (0, "workspace_destroyed"), outcome


def test_a_refused_upload_is_the_agent_s_and_leaves_the_workspace_alive(local, start_on):
    workspace = start_on(local)
    with pytest.raises(WorkspaceDestroyedError, match="cannot upload to /etc"):
        workspace.upload("/etc", Tree({"new": Entry.file("")}))
    assert out(workspace, "echo alive") == "alive"


def test_a_child_that_bubblewrap_left_waiting_is_ended_with_the_sandbox():
    """A shell stands in for a bubblewrap that is killed between starting its child and letting it go on."""
    channel = sandbox.Sandbox(["sh", "-c", "sleep 600 & echo $!; kill $$"])
    child = FromHost(int(channel.receive()))
    assert child.processes()
    channel.release()
    wait_until(lambda: not child.processes())


def test_a_check_that_fails_as_the_host_ends_the_workspace_is_an_error(local, start_on, monkeypatch):
    workspace = start_on(local)
    kill = from_host(workspace, local).supervisor().kill
    monkeypatch.setattr(blame, "time", SimpleNamespace(sleep=lambda _: kill()))
    evidence = Evidence(prompt="", attempt=Attempt())
    assert probe(workspace, evidence, Rubric([checks.run("true")], [], [], oneshot=True)).probes
    with pytest.raises(AttemptError, match="from outside"):
        probe(workspace, evidence, Rubric([checks.run("false")], [], [], oneshot=True))
