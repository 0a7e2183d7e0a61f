"""No secret, control code or CI command leaves by any exit, and a cancelled run leaves its reports."""

import os
import signal
from xml.etree import ElementTree

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, error, solution
from tests.support.project import model, right, wait_until, wanted

KEY = "sk-test-Zq7Wv2Lm9Xc4Rb8Tn1Hy6Jd3Fg5Ks0PaUe"
REPORTS = ("--junitxml=junit.xml", "-o", "junit_logging=all", "--json-report", "--log-file=log.txt")


def all_output(project, result):
    written = [
        path for path in project.path.rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc", ".ini")
    ]
    return "\n".join([result.stdout.str(), result.stderr.str(), *(path.read_text() for path in written)])


@pytest.mark.heavy
@pytest.mark.parametrize("place", ["http://me:hunter2@{}", "http://{}?api-key=hunter2"])
def test_a_secret_in_the_url_is_in_no_log(project, place):
    project.pack("a")

    with ScriptedServer([solution("true")]) as server:
        url = place.format(server.base_url.removeprefix("http://"))
        result = project.run(
            *("--model=m", f"--base-url={url}", "--log-level=DEBUG", "--log-cli-level=DEBUG", *REPORTS),
            plugins=["pytest_jsonreport"],
        )

    result.assert_outcomes(failed=1)
    assert "hunter2" not in all_output(project, result)


@pytest.mark.heavy
def test_a_key_in_the_extra_body_is_sent_and_not_stored_and_a_resume_gets_it_again(project):
    project.pack("a")
    body = f'{{"api_key": "{KEY}", "top_p": 0.5}}'

    with ScriptedServer(lambda request: right(request) if healthy else error(400)) as server:
        healthy = False
        first = project.run(*model(server), f"--bench-extra-body={body}", "--bench-dir=run")
        healthy = True
        without = project.run("--bench-resume=run")
        other = project.run("--bench-resume=run", f"--bench-extra-body={body.replace('0.5', '0.6')}")
        project.write("pytest.ini", f"[pytest]\nbench_extra_body = {body}")
        configured = project.run("--bench-resume=run")

    without.stderr.fnmatch_lines(["*holds a secret, which was not stored; give --bench-extra-body again"])
    other.stderr.fnmatch_lines(["*cannot resume with another --bench-extra-body*"])
    assert configured.ret == 0
    assert {request.body["api_key"] for request in server.requests} == {KEY}
    assert not [each for each in (first, without, other, configured) if KEY in all_output(project, each)]


OWN_ASSERTS = """
import logging, sys, warnings

def test_it(workspace, agent, record_property, record_testsuite_property):
    agent.solve("Say ok.")
    out = workspace.text("out")
    print(out)
    sys.stderr.writelines([out])
    logging.getLogger("mine").error("it said %s", out)
    warnings.warn(out)
    record_property("said", out)
    record_property("counts", {out: 1})
    record_property("raised", ValueError(out))
    record_testsuite_property("said", out)
    assert out == "ok", out
"""


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options",
    [
        (),
        *(
            pytest.param(each, marks=pytest.mark.heavy)
            for each in [("-n", "1", "-vvl"), ("-s",), ("--capture=tee-sys",)]
        ),
    ],
)
def test_what_a_users_own_test_shows_of_a_models_output_is_cleaned(project, monkeypatch, options):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.write("test_mine.py", OWN_ASSERTS)
    # In pieces, so that the key first exists inside the workspace.
    write = f"printf '%s%s\\n\\033[2J\\n::error::boom' {KEY[:2]} {' '.join(KEY[2:]).replace(' ', chr(39) * 2)} > out"

    with ScriptedServer([bash(write.replace("::", ":'':")), solution()]) as server:
        result = project.run(*model(server), *REPORTS, *options, plugins=["pytest_jsonreport"])

    result.assert_outcomes(failed=1)
    ElementTree.parse(project.path / "junit.xml")
    shown = result.stdout.str() + "".join((project.path / name).read_text() for name in ("junit.xml", ".report.json"))
    assert "[redacted]" in shown
    assert [each for each in ("\x1b", "\\u001b", "::error::") if each in shown] == []
    assert [piece for piece in (KEY[:12], KEY[-10:]) if piece in all_output(project, result)] == []


def test_a_subtests_name_and_a_reason_to_exit_are_cleaned(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.write(
        "test_mine.py",
        """
        import os, pytest

        def test_it(agent, subtests):
            agent.solve("Rest.")
            out = os.environ["OPENAI_API_KEY"] + chr(27)
            with subtests.test(out, said=out):
                assert not out
            pytest.exit(out)
        """,
    )

    result = project.run("--agent=noop", "-v")

    result.stdout.fnmatch_lines(["*SUBFAILED*redacted*", "*Exit: *redacted*"])
    assert [each for each in (KEY, "\x1b") if each in all_output(project, result)] == []


def test_other_tests_are_left_as_they_are(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.pack("a")
    project.write(
        "test_unit.py",
        """
        import gc, logging, os, sys, weakref

        class Node:
            pass

        cycle = Node()
        cycle.itself = cycle
        watched = weakref.ref(cycle)

        def test_logs(caplog):
            logging.getLogger().error(os.environ["OPENAI_API_KEY"])
            assert caplog.messages == [os.environ["OPENAI_API_KEY"]]

        def test_garbage_is_collected():
            del globals()["cycle"]
            gc.collect()
            assert watched() is None and gc.isenabled()

        def test_imports():
            assert not [finder for finder in sys.meta_path if "termbench" in repr(finder)]
        """,
    )

    project.run("--agent=reference").assert_outcomes(passed=4)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("number", "send", "workers"),
    [
        (signal.SIGTERM, os.kill, ()),
        (signal.SIGHUP, os.killpg, ()),
        (signal.SIGTERM, os.kill, ("-n", "1")),
        (signal.SIGTERM, os.killpg, ("-n", "1")),
    ],
)
def test_a_cancelled_run_leaves_its_reports_and_can_be_resumed(project, number, send, workers):
    project.pack("a", "b")

    with ScriptedServer(lambda request: right(request).after(600 * (wanted(request) == "b"))) as server:
        process = project.start(*model(server), "--bench-fail-under=50", "--junitxml=junit.xml", *workers)
        wait_until(lambda: len(server.requests) == 2, "the second request")
        send(process.pid, number)
        send(process.pid, number)
        status = process.wait(60)

    assert (status, project.summary()["gate"]["decision"]) == (3, "undecided")
    assert "pytest --bench-resume=reports/" in (project.path / "background.log").read_text()
    assert "a" in [case.get("name") for case in ElementTree.parse(project.path / "junit.xml").iter("testcase")]
    with ScriptedServer(right) as server:
        assert project.run("--bench-resume=reports/latest", "--base-url", server.base_url).ret == 0


@pytest.mark.heavy
def test_a_folder_whose_name_the_locale_cannot_spell_holds_its_run(project, monkeypatch):
    project.pack("a", name="été/demo")
    project.write("été/demo/pack.yaml", {"name": "demo"})
    monkeypatch.chdir(project.path / "été")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")

    assert project.run("demo", "--agent=reference", "--bench-dir=run").ret == 0
    assert project.run("--bench-resume=run", "--bench-attempts=2").ret == 0
    assert project.run("--bench-replay=run", "--bench-baseline=run").ret == 0

    assert len(project.records("été/run")) == 2
    assert [path.name for path in project.path.glob("*t*") if path.is_dir()] == ["été"]
