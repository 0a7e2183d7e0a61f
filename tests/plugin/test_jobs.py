"""`--bench-jobs`, in real pytest processes. A barrier in the model shows what was in flight at once."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import threading
from collections import Counter
from xml.etree import ElementTree

import psutil
import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error
from tests.support.project import model, right, scenario, wait_until, wanted, wrong

WORKERS = ("-n", "2")
ALSO_WITH_WORKERS = pytest.mark.parametrize("workers", [(), pytest.param(WORKERS, marks=pytest.mark.heavy)])


def together(number, answer=right):
    """Answer only when this many requests are waiting."""
    barrier = threading.Barrier(number, timeout=120)

    def script(request):
        barrier.wait()
        return answer(request)

    return script


def asked(server):
    return sorted(map(wanted, server.requests))


def results(project, folder):
    fields = ("status", "score", "correctness", "efficiency", "discipline", "stop_reason", "misses", "seed", "error")
    return {(each["scenario"], each["attempt"]): [each[name] for name in fields] for each in project.records(folder)}


def cases(path):
    return {
        case.get("name"): [
            (
                part.tag,
                part.get("message"),
                part.text,
                [*map(ElementTree.tostring, part)],
            )
            for part in case
        ]
        for case in ElementTree.parse(path).iter("testcase")
    }


@ALSO_WITH_WORKERS
def test_each_job_of_each_process_has_an_attempt_in_flight(project, workers):
    project.pack(*"abcdefghijkl")

    with ScriptedServer(together(6 if workers else 3)) as server:
        project.run(*model(server), "--bench-jobs=3", *workers).assert_outcomes(passed=12)

    assert asked(server) == list("abcdefghijkl")


@pytest.mark.heavy
@ALSO_WITH_WORKERS
def test_results_and_reports_are_those_of_one_job(project, workers):
    project.pack(
        "good",
        "bad",
        "expected",
        "refused",
        scenario("unseeded", setup="exit 3"),
        scenario("pattern", correctness=[{"file": "pattern.txt", "regex": "^o+k$"}]),
        scenario("skipped", tags=["later"]),
        scenario("unskipped"),
    )
    project.write(
        "conftest.py",
        """
        import pytest
        MARKS = {
            "skipped": pytest.mark.skip,
            "unskipped": pytest.mark.skipif("1 > 2"),
            "expected": pytest.mark.xfail,
            "refused": pytest.mark.xfail,
        }
        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker(MARKS.get(item.name, pytest.mark.skipif(False, reason="never")))
        """,
    )

    def answer(request):
        return {"bad": wrong, "expected": wrong, "refused": lambda _: error(400)}.get(wanted(request), right)(request)

    with ScriptedServer(answer) as server:
        options = (*model(server), "-o", "junit_family=xunit1")
        one = project.run(*options, "--bench-dir=one", "--junitxml=one.xml")
        many = project.run(*options, "--bench-dir=many", "--junitxml=many.xml", "--bench-jobs=4", *workers)

    assert one.parseoutcomes() == {"passed": 3, "failed": 1, "errors": 2, "skipped": 1, "xfailed": 1}
    assert (many.ret, many.parseoutcomes()) == (one.ret, one.parseoutcomes())
    assert results(project, "many") == results(project, "one")
    assert cases(project.path / "many.xml") == cases(project.path / "one.xml")
    assert "skipped" not in asked(server)


@pytest.mark.heavy
def test_a_slow_attempt_holds_up_no_other_and_progress_is_shown_meanwhile(project):
    project.pack(*"abcde")
    go_on = threading.Event()

    def answer(request):
        assert wanted(request) != "a" or go_on.wait(120)
        return right(request)

    with ScriptedServer(answer) as server:
        process = project.start(*model(server), "--bench-jobs=2", "--bench-price=1000,1000")
        line = "termbench: 4/5 done, scripted 100.0, 1 in flight, 0 left, $0."
        wait_until(lambda: line in (project.path / "background.log").read_text(), "the line of progress")
        on_disk = [each["scenario"] for each in project.records()]
        go_on.set()
        assert process.wait(60) == 0

    assert on_disk == list("bcde")


@pytest.mark.heavy
def test_a_terminal_shows_the_progress_in_place(project, monkeypatch):
    project.pack("a", "b")
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    go_on, shown = threading.Event(), b""

    with ScriptedServer(lambda request: go_on.wait(120) and right(request)) as server, open(ours, "rb", 0) as terminal:
        process = subprocess.Popen(project.command(*model(server), "--bench-jobs=2"), stdout=theirs, stderr=theirs)
        os.close(theirs)
        while b"2 passed" not in shown:
            shown += terminal.read(4096)
            if b"0/2 done, 2 in flight, 0 left" in shown:
                go_on.set()
        assert process.wait(60) == 0

    assert b"termbench: 0/2" not in shown
    assert shown.rindex(b"\x1b[J") > shown.rindex(b"\x1b8")


@pytest.mark.heavy
def test_exit_first_starts_nothing_after_a_failure_and_ends_what_is_in_flight(project):
    project.pack(*"abcdefgh")
    three = threading.Barrier(3, timeout=120)

    def answer(request):
        three.wait()
        if wanted(request) == "a":
            wait_until(project.records, "the failure of b")
        return {"a": right(request), "b": wrong(request)}.get(wanted(request), right(request).after(600))

    with ScriptedServer(answer) as server:
        first = project.run(*model(server), "--bench-jobs=3", "-x")

    first.assert_outcomes(passed=1, failed=1)
    assert asked(server) == list("abc")
    assert [each["scenario"] for each in project.records()] == ["b", "a"]
    with ScriptedServer(right) as server:
        project.run(*model(server), "--bench-jobs=3", "--lf").assert_outcomes(passed=1)
    assert asked(server) == ["b"]


@pytest.mark.heavy
def test_exit_first_under_xdist_stops_every_workers_jobs(project):
    project.pack(*(f"s{number:02}" for number in range(30)))

    with ScriptedServer(wrong) as server:
        result = project.run(*model(server), "--bench-jobs=2", "-x", *WORKERS)

    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert len(server.requests) <= 8  # Those in flight, and those that xdist had handed out.


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("number", "send", "workers"),
    [
        (signal.SIGINT, os.killpg, ()),
        (signal.SIGTERM, os.kill, ()),
        (signal.SIGTERM, os.kill, WORKERS),
        (signal.SIGINT, os.killpg, WORKERS),
    ],
)
def test_a_cancelled_run_keeps_what_ended_records_nothing_else_and_resumes(project, number, send, workers):
    project.pack(scenario("a", setup="sleep 600", limits={"setup_timeout": 900}), *"bcde")

    with ScriptedServer(lambda request: right(request).after(600 * (wanted(request) in "bc"))) as server:
        process = project.start(*model(server), "--bench-jobs=4", "--bench-fail-under=50", "--bench-dir=run", *workers)
        wait_until(lambda: len(project.records("run")) == 2 and len(server.requests) == 4, "two results")
        started = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        status = process.wait(60)

    assert (status, project.summary("run")["gate"]["decision"]) == (3, "undecided")
    assert sorted(each["scenario"] for each in project.records("run")) == ["d", "e"]
    assert "pytest --bench-resume=run --bench-jobs=4" in (project.path / "background.log").read_text()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started), "their end")
    with ScriptedServer(together(2)) as server:
        project.run("--bench-resume=run", "--base-url", server.base_url, "--bench-jobs=4", "-k", "not a.yaml")
    assert asked(server) == ["b", "c"]


@pytest.mark.heavy
def test_the_attempts_of_a_worker_that_dies_are_errors_that_resuming_mends(project):
    project.pack(*"abcdefgh")
    killed = threading.Event()

    with ScriptedServer(lambda request: killed.wait(120) and right(request)) as server:
        process = project.start(*model(server), "--bench-jobs=2", "--bench-fail-under=50", *WORKERS)
        wait_until(lambda: len(server.requests) == 4, "four requests")
        psutil.Process(process.pid).children()[0].kill()
        wait_until(lambda: len(project.records()) >= 2, "the errors")
        killed.set()
        assert process.wait(120) == 3
        assert Counter(each["stop_reason"] for each in project.records()) == {"finished": 6, "worker_crashed": 2}
        assert project.run("--bench-resume=reports/latest").ret == 0


def test_caps_hold(project):
    project.pack(*"abcdefgh")
    busy, overlaps = threading.Lock(), []

    def one_slot(request):
        overlaps.append(busy.locked())
        with busy:
            threading.Event().wait(0.1)
        return right(request)

    with ScriptedServer(one_slot) as server:
        caps = ("--bench-max-requests=1", "--bench-max-total-tokens=300")
        result = project.run(*model(server), "--bench-jobs=4", "--bench-fail-under=50", *caps)

    assert (result.ret, overlaps) == (3, [False] * 2)  # The preflight has spent too.
    assert Counter(each["status"] for each in project.records())["pass"] == 2
    result.stdout.fnmatch_lines(["*--bench-max-total-tokens*"])


@pytest.mark.heavy
def test_other_tests_run_in_turn_with_no_attempt_in_flight(project):
    project.pack(*"abc")
    project.write(
        "test_z.py",
        """
        import pytest, threading
        def alone():
            assert threading.current_thread() is threading.main_thread()
            assert not [each for each in threading.enumerate() if "termbench-job" in each.name]
        def test_plain():
            alone()
        @pytest.mark.termbench(mode="oneshot")
        def test_with_an_agent(agent, workspace):
            alone()
            agent.solve("Write ok to py.txt")
            assert workspace.text("py.txt") == "ok\\n"
        """,
    )
    six = together(6)

    with ScriptedServer(lambda request: (right if wanted(request) == "py" else six)(request)) as server:
        project.run(*model(server), "--bench-jobs=6", "--bench-attempts=2").assert_outcomes(passed=9)


@pytest.mark.heavy
def test_a_fixture_that_uses_the_workspace_makes_its_scenarios_run_in_turn(project):
    project.pack(*(scenario(name, correctness=[{"file": "given.txt", "text": "given"}]) for name in "ab"))
    project.write(
        "conftest.py",
        """
        import pytest
        @pytest.fixture(autouse=True)
        def given(workspace):
            workspace.write("given.txt", "given")
        """,
    )

    with ScriptedServer(right) as server:
        result = project.run(*model(server), "--bench-jobs=2")

    result.assert_outcomes(passed=2)
    result.stderr.fnmatch_lines(["*2 attempts will run in turn, and not on jobs: a fixture uses their workspace"])


@pytest.mark.heavy
@pytest.mark.parametrize(("ending", "stored"), [("pytest.skip('no')", {}), ("1 / 0", {"a": "harness_error"})])
def test_an_item_that_a_fixture_ends_before_any_job_has_it_is_not_attempted(project, ending, stored):
    project.pack(*"abc")
    project.write(
        "conftest.py",
        f"""
        import pytest
        @pytest.fixture(autouse=True)
        def guard(request):
            if request.node.name == "a":
                {ending}
        """,
    )

    with ScriptedServer(right) as server:
        project.run(*model(server), "--bench-jobs=3")

    assert asked(server) == ["b", "c"]
    reasons = {each["scenario"]: each["stop_reason"] for each in project.records()}
    assert reasons == stored | {"b": "finished", "c": "finished"}


OWN_CLASSES = """
import json, threading
from pytest_termbench import Agent, Attempt, Call, Step, create_backend

THREE = threading.Barrier(3, timeout=120)

class Noting:
    def note(self):
        vars(self).setdefault("threads", set()).add(threading.current_thread().name)

    def close(self):
        self.note()
        with open("closed.jsonl", "a") as file:
            print(json.dumps([type(self).__name__, sorted(self.threads)]), file=file)

class Mine(Noting, Agent):
    def __init__(self, context):
        Agent.__init__(self, context)
        self.note()

    def check(self):
        return {"word": "ok"}

    def receive_facts(self, facts):
        self.word = facts["word"]

    def work(self, assignment, workspace):
        self.note()
        THREE.wait()
        command = f"echo {self.word} > {assignment.key.scenario}.txt"
        workspace.shell(command, timeout=60)
        return Attempt(steps=[Step(source="agent", calls=[Call(id="1", command=command)])], verdict="done")

class Place(Noting):
    name = "place"

    def __init__(self, say):
        self.note()
        self.inner = create_backend("local", say)

    def check(self):
        self.note()

    def start(self, spec):
        self.note()
        return self.inner.start(spec)

    def close(self):
        self.inner.close()
        Noting.close(self)

class SharedMine(Mine):
    thread_safe = True

class SharedPlace(Place):
    thread_safe = True
"""


@pytest.mark.parametrize("prefix", ["", pytest.param("Shared", marks=pytest.mark.heavy)])
def test_a_users_class_is_shared_between_threads_only_if_it_says_so(project, prefix):
    project.pack(*"abcdef")
    project.write("own.py", OWN_CLASSES)

    result = project.run(f"--agent=own:{prefix}Mine", "--bench-jobs=3", workspace=f"own:{prefix}Place")

    result.assert_outcomes(passed=6)
    closed = [json.loads(line) for line in (project.path / "closed.jsonl").read_text().splitlines()]
    expected = {("SharedMine", 4): 1, ("SharedPlace", 4): 1} if prefix else {("Mine", 1): 4, ("Place", 1): 4}
    assert Counter((name, len(threads)) for name, threads in closed) == expected


@pytest.mark.heavy
def test_an_audit_gives_the_same_table(project):
    project.pack("a", scenario("b", files={}), scenario("lax", correctness=[{"file": "input.txt", "text": "keep\n"}]))

    one, many = (project.run("--bench-audit", "-q", "--tb=no", "-rN", f"--bench-jobs={jobs}") for jobs in (1, 5))

    assert one.parseoutcomes().keys() == {"passed", "failed", "skipped"}
    assert many.parseoutcomes() == one.parseoutcomes()
    table = re.compile(r"= termbench =.*\n(?=.* in )", re.DOTALL)
    assert table.search(many.stdout.str())[0] == table.search(one.stdout.str())[0]


@pytest.mark.heavy
def test_a_crowd_does_not_run_into_the_time_limit_of_its_own_setup(project):
    """Twenty of these on each processor would take 8 s."""
    busy = "python3 -c 'import time\nwhile time.process_time() < 0.4: pass'"
    project.pack(scenario("a", setup=busy, limits={"setup_timeout": 6}))
    crowd = min(20 * os.cpu_count(), 80)

    result = project.run("--verify-canonical", f"--bench-attempts={crowd}", f"--bench-jobs={crowd}")

    result.assert_outcomes(passed=crowd)


@pytest.mark.heavy
def test_no_variable_goes_from_the_environment_while_jobs_may_be_reading_it(project):
    project.pack(*"abc")
    project.write(
        "conftest.py",
        """
        import os
        seen = []
        def pytest_runtest_logfinish():
            seen.append("PYTEST_CURRENT_TEST" in os.environ)
        def pytest_unconfigure():
            print(seen, "PYTEST_CURRENT_TEST" in os.environ, "pop" in vars(os.environ))
        """,
    )

    result = project.run("--verify-canonical", "--bench-jobs=2")

    assert (result.ret, result.outlines[-1]) == (0, "[True, True, True] False False")


@pytest.mark.heavy
def test_a_time_limit_that_is_met_on_an_overloaded_machine_is_named(project):
    project.pack(
        scenario("slow", reference="sleep 60", limits={"command_timeout": 0.2}), scenario("bad", reference=":")
    )
    project.write("conftest.py", "import os; os.getloadavg = lambda: (9999, 0, 0)  # A stand-in.")

    result = project.run("--agent=reference", "--bench-jobs=2")

    assert re.findall(r"(\w+) met a time limit on an overloaded machine", result.stderr.str()) == ["slow"]


@pytest.mark.heavy
def test_the_limit_on_open_files_is_raised_or_named(project):
    project.pack("a")

    def run(hard):
        command = project.command(*model(server), "--bench-attempts=30", "--bench-jobs=30")
        limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))  # noqa: E731
        return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=600)

    with ScriptedServer(together(30)) as server:
        assert run(1024).returncode == 0
        assert "30 jobs need 436 open files, and this process may have 100" in run(100).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bench-jobs=0"], "--bench-jobs: *greater than 0*"),
        (["--bench-jobs=many"], "--bench-jobs: *"),
        (["--bench-jobs=1000000"], "--bench-jobs: *2000*"),
        (["--bench-jobs=2", "--bench-shell"], "--bench-shell needs the terminal*"),
    ],
)
def test_a_wrong_number_of_jobs_is_refused(pytester, options, message):
    result = pytester.runpytest_inprocess("--verify-canonical", *options)

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {message}"])
