import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, error
from tests.support.project import model, right, wanted, wrong


def two_models(request):
    """`strong` misses one scenario of four and `weak` two; `broken` is `strong` behind a server that fails on one."""
    name, scenario = request.body["model"], wanted(request)
    if name == "broken" and scenario == "a":
        return error(400, "template error")
    return (wrong if scenario in ("cd" if name == "weak" else "d") else right)(request)


@pytest.fixture
def gated(project):
    project.pack("a", "b", "c", "d")
    project.write("lib.py", "def unused():\n    return 1\n")
    with ScriptedServer(two_models) as server:
        yield lambda *args: project.run(
            *("--base-url", server.base_url, "-n", "2", "--cov=.", "--json-report", *args),
            plugins=["pytest_cov", "pytest_jsonreport"],
        )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("args", "code"),
    [
        ("--model strong --model weak --bench-fail-under=50", 0),
        ("--model strong --model weak --bench-fail-under=60", 1),
        ("--model strong --model broken --bench-fail-under=60", 3),
        ("--model strong --model weak --bench-fail-under=50 --cov-fail-under=100", 1),
        ("--model strong -m nothing --bench-fail-under=0", 3),
    ],
)
def test_two_models_go_through_the_gate_under_xdist_and_beside_coverage(project, gated, args, code):
    result = gated(*args.split())

    assert result.ret == code
    assert json.loads((project.path / ".report.json").read_text())["exitcode"] == code


def test_the_gate_does_not_forgive_an_ordinary_test(project):
    project.pack("a")
    project.write("test_other.py", "def test_it(): assert 1 == 2")

    assert project.run("--agent", "reference", "--bench-fail-under=50").ret == 1


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("stop", "option"),
    [("pass", "-x"), ("raise KeyboardInterrupt", "--maxfail=9"), ("pytest.exit('', returncode=1)", "-q")],
)
def test_a_run_that_stops_after_its_last_scenario_does_not_leave_the_gate_green(project, stop, option):
    project.pack("a")
    project.write("test_other.py", f"import pytest\ndef test_it(): {stop}")

    assert project.run("--agent", "noop", "--bench-fail-under=0", option).ret == 3


@pytest.mark.heavy
def test_a_drop_against_the_baseline_fails_and_a_new_scenario_does_not(project):
    project.pack("a", "b", "c", "d")
    with ScriptedServer(two_models) as server:
        project.run(*model(server, "strong"), "--bench-dir=base")
        project.pack("e")

        assert project.run(*model(server, "strong"), "--bench-baseline", "base").ret == 0
        assert project.run(*model(server, "weak"), "--bench-baseline", "base/summary.json").ret == 1
        asked = len(server.requests)
        refused = project.run(*model(server), "--bench-baseline=base", "--bench-timeout-multiplier=2")

    assert (refused.ret, len(server.requests)) == (pytest.ExitCode.USAGE_ERROR, asked)
    refused.stderr.fnmatch_lines(["*multiplier*"])


def test_a_worker_that_dies_on_its_last_report_does_not_leave_the_gate_green(project):
    project.pack("a")
    project.write(
        "test_z.py",
        """
        import enum
        class Kind(enum.StrEnum):
            A = "a"
        def test_it(record_property):
            record_property("kind", Kind.A)
            assert 1 == 2
        """,
    )

    assert project.run("--agent", "reference", "--bench-fail-under=50", "-n", "1").ret in (1, 3)


@pytest.mark.heavy
def test_a_broken_file_leaves_the_gate_unmet_under_xdist(project):
    project.pack("a")
    project.write("demo/b.yaml", "prompt: [")

    options = ("--agent", "reference", "--bench-fail-under=50", "-n", "1")

    assert project.run(*options).ret != 0
    assert not (project.path / "reports").exists()
    assert project.run(*options, "--continue-on-collection-errors").ret != 0
    assert project.summary()["gate"]["exit_code"] != 0


@pytest.mark.heavy
@pytest.mark.parametrize(("status", "code"), [(200, 0), (403, 3)])
def test_the_report_is_uploaded_and_a_failed_upload_is_not_green(project, status, code):
    project.pack("a")
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}/runs"
        result = project.run("--agent", "reference", f"--bench-upload={url}", "--bench-upload-method=put")

    assert result.ret == code
    assert json.loads(bodies[0])["results"] == project.summary()["results"]
