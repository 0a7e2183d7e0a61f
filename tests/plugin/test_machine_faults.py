import os
import signal

import psutil
import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, solution
from tests.support.project import model, right, scenario, wait_until, wanted


@pytest.fixture
def sleepers():
    """A command that hangs, and a way to find it on this machine."""
    seconds = f"900.{os.getpid()}"

    def find():
        return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", seconds]]

    return f"sleep {seconds}", find


def hang_in(project, sleepers, backend, *args):
    """Start a run, and return once `a` is on disk and `b` hangs in its workspace."""
    command, find = sleepers
    project.pack("a", scenario("b", reference=[command], limits={"command_timeout": 600}))
    process = project.start("--agent", "reference", "--bench-fail-under=0", *args, workspace=backend.name)
    wait_until(lambda: find() and project.records(), "the hanging command")
    return process


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def press_ctrl_c_twice(process):
    press_ctrl_c(process)
    press_ctrl_c(process)


def kill(process):
    process.kill()


@pytest.mark.heavy
@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
@pytest.mark.parametrize("end", [press_ctrl_c, press_ctrl_c_twice, kill])
def test_results_survive_and_nothing_is_left_running(project, sleepers, backend, workers, end):
    process = hang_in(project, sleepers, backend, *workers)
    family = psutil.Process(process.pid).children(recursive=True)

    end(process)

    assert process.wait(60) != 0
    wait_until(lambda: not sleepers[1](), "the workspace to go")
    wait_until(lambda: all(not one.is_running() or one.status() == "zombie" for one in family), "the workers to go")
    # A second Ctrl-C can land in the attempt that the first is ending.
    results = [(record["scenario"], record["status"]) for record in project.records()]
    assert results in ([("a", "pass")], [("a", "pass"), ("b", "error")])


def test_ctrl_c_leaves_the_gate_undecided_and_names_the_remedy(project, sleepers, local):
    process = hang_in(project, sleepers, local)

    press_ctrl_c(process)

    assert process.wait(60) == 3
    assert "pytest --bench-resume=reports/" in (project.path / "background.log").read_text()
    assert not project.summary()["results"][0]["complete"]


@pytest.mark.heavy
def test_a_killed_worker_is_an_error_and_the_rest_still_runs(project, sleepers):
    command, find = sleepers
    project.pack(*"abcd")
    with ScriptedServer(lambda request: solution(command) if wanted(request) == "b" else right(request)) as server:
        process = project.start(*model(server), "-n", "1", "--bench-fail-under=50", "--bench-max-requests=1")
        wait_until(find, "the hanging command")
        psutil.Process(process.pid).children()[0].kill()

        assert process.wait(90) == 3

    assert {record["scenario"]: record["stop_reason"] for record in project.records()} == {
        "a": "finished",
        "b": "worker_crashed",
        "c": "finished",
        "d": "finished",
    }


def test_a_folder_that_cannot_be_written_is_refused_before_any_attempt(project):
    project.pack("a")
    project.write("reports", "a file in the way")

    with ScriptedServer(right) as server:
        result = project.run(*model(server))

    assert (result.ret, server.requests) == (pytest.ExitCode.USAGE_ERROR, [])
    result.stderr.fnmatch_lines(["*reports*--bench-dir*"])


def test_a_disk_that_fails_mid_run_stops_it_and_keeps_what_was_written(project):
    project.pack(*"abcd")

    def break_the_folder(request):
        if wanted(request) == "b":
            (project.path / "run/traces").rename(project.path / "run/moved")
            project.write("run/traces", "")
        return right(request)

    with ScriptedServer(break_the_folder) as server:
        result = project.run(*model(server), "--bench-dir=run", "--bench-fail-under=0")

    assert result.ret == 3
    assert len(server.requests) == 2
    assert [record["scenario"] for record in project.records("run")] == ["a"]


def test_two_runs_at_once_keep_apart(project):
    project.pack("a", "b")

    processes = [project.start("--agent", agent) for agent in ("reference", "noop")]

    assert [process.wait(90) for process in processes] == [0, 1]
    folders = [folder for folder in (project.path / "reports").iterdir() if not folder.is_symlink()]
    assert sorted([record["variant"] for record in project.records(folder)] for folder in folders) == [
        ["noop", "noop"],
        ["reference", "reference"],
    ]
