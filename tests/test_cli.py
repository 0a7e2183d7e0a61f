import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_termbench import cli
from pytest_termbench.agents.scripted_server import ScriptedServer, error
from pytest_termbench.cli import main
from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.values.settings import Conditions, Variant
from tests.support import runs
from tests.support.runs import ERROR, HOSTILE, MISSING


@pytest.fixture
def termbench(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, out + err
        return " ".join((out + err).split())

    return run


def test_show_lists_scenarios_also_of_a_run_that_never_concluded(termbench, tmp_path):
    runs.on_disk(tmp_path / "run", {"v": {"A-1": [100, 0], "A-2": [ERROR, MISSING]}})
    said = termbench("show", "run")
    assert "A-1 a pass fail 50.0 A-2 a error missing -" in said
    assert "score 50.0" in said


def test_show_prints_a_scenarios_whole_transcript_as_text(termbench, tmp_path):
    run = runs.in_memory({"v": {"A-01": 0}})
    output = "".join(f"line {n}\n" for n in range(500)) + HOSTILE
    conclude(runs.store(tmp_path / "run", run.manifest, [(*run.records.values(), runs.transcript(stdout=output))]))
    said = termbench("show", "run/summary.json", "a-1")
    assert all(part in said for part in ("$ echo 41", "line 250", "expected: 42", "workspace diff"))
    assert "\x1b" not in said
    assert "::error::" not in said
    assert "did you mean 'A-01'" in termbench("show", "run", "A-02", status=2)


def test_compare_names_what_moved_and_what_was_left_out(termbench, tmp_path):
    runs.on_disk(tmp_path / "a", {"old": {"A-1": 100, "A-2": 0, "A-3": 100}})
    runs.on_disk(tmp_path / "b", {"new": {"A-1": 0, "A-2": 50, "A-4": 100}}, conditions=Conditions(seed=1))
    said = termbench("compare", "a", "b")
    for part in ("Worse: A-1 100→0", "Better: A-2 0→50", "new: A-4", "new against old: -25.0 points", "seed was 0"):
        assert part in said
    assert "Total 66.7 50.0 Worse" in said  # With no change, as the totals are over different scenarios.


def test_the_reports_say_where_each_run_was_made(termbench, tmp_path):
    for name in ("local", "kubernetes"):
        results = tmp_path / name / "results.jsonl"
        runs.on_disk(results.parent, {"v": {"A-1": 100}})
        results.write_text(json.dumps(json.loads(results.read_text()) | {"workspace": name}) + "\n")

    assert "This run: workspaces on kubernetes" in termbench("show", "kubernetes")
    said = termbench("compare", "local", "kubernetes")
    assert re.search("A: the run of 2026-01-01 ..:.., workspaces on local B: .*, workspaces on kubernetes", said)
    assert "A B Change" in said
    assert "the same score in both B was made another way: the back end was local and is now kubernetes" in said
    assert "the back end was" in termbench("history", ".")


def test_an_unknown_argument_gets_the_usage_of_its_command(capsys):
    with pytest.raises(SystemExit):
        main(["show", "--scenario=A-1"])
    assert capsys.readouterr().err.startswith("usage: termbench show ")


def test_compare_answers_each_question_under_its_own_name(termbench, tmp_path):
    runs.on_disk(tmp_path / "a", {"v": {f"A-{n}": [100] * 4 for n in range(5)}})
    runs.on_disk(tmp_path / "b", {"v": {f"A-{n}": [100 * (n > 1)] * 4 for n in range(4)}})
    said = termbench("compare", "a", "b")
    assert "compared 4 of A's 5 scenarios On these scenarios: beyond the noise between attempts" in said
    assert "In general: no clear difference (95% interval over scenarios" in said


def test_merge_gates_one_variant_against_another(termbench, tmp_path):
    runs.on_disk(tmp_path / "run", {"old": {"A-1": 100}, "new": {"A-1": 0}})
    assert "new: against old" in termbench("merge", "run", "--baseline-variant=old", status=1)


def test_compare_mixes_open_book_and_sealed_only_when_asked(termbench, tmp_path):
    runs.on_disk(tmp_path / "a", {"v": {"A-1": 0}})
    runs.on_disk(tmp_path / "b", {"v": {"A-1": 100}}, conditions=Conditions(open_book=True))
    assert "open-book" in termbench("compare", "a", "b", status=2)
    assert "B: OPEN BOOK" in termbench("compare", "a", "b", "--compare-open-book")


def test_analyze_groups_failures_and_counts_rescues(termbench, tmp_path):
    run = runs.in_memory({"v": {"A-1": [0, 100], "A-2": [0, 0], "A-3": [ERROR, 100]}})
    told = runs.transcript("rg", stderr="rg: command not found", exit_code=127)
    records = [each.model_copy(update={"details": {"gate_retries": each.attempt - 1}}) for each in run.records.values()]
    runs.store(tmp_path / "run", run.manifest, [(each, told) for each in records])
    said = termbench("analyze", "run")
    assert "3 missing program: A-1, A-2 as in A-1: rg: command not found 1 error: server_error: A-3" in said
    assert "rescued 1 of the 2 scenarios that failed at first: A-1" in said
    assert "a retry in 3 attempts, and 2 then passed" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "nowhere"], "there is no run at nowhere"),
        (["analyze", "."], "is not a run's folder"),
        (["compare", "other.json", "."], "not a summary"),
        (["merge", "other.json"], "is not a run's folder"),
        (["upload", "."], "say where to send it"),
        (["list", "."], "found no scenario"),
        (["doctor", "--base-url", "http://127.0.0.1:9"], "needs --model"),
        (["import", "--harbor", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_is_one_message(termbench, tmp_path, arguments, message):
    (tmp_path / "other.json").write_text("[]")
    assert message in termbench(*arguments, status=2)


KEY = "sk-test-0123456789abcdef"


def test_a_command_that_cleans_nothing_itself_still_prints_no_secret_or_escape_code(termbench, monkeypatch):
    def careless(arguments):
        print(KEY[:9], KEY[9:], sep="")
        print(HOSTILE, file=sys.stderr)
        sys.stdout.write(f"no newline after {KEY}")
        raise ValueError(f"{KEY} \x1b[2J")

    monkeypatch.setenv("GATEWAY_TOKEN", KEY)
    monkeypatch.setattr(cli, "_schema", careless)
    said = termbench("schema", status=2)
    assert said.startswith("[redacted] no newline after [redacted]")
    assert said.endswith("ValueError: [redacted] \\x1b[2J")
    assert not any(part in said for part in (KEY, "\x1b", "::error::", "##["))


def test_error_messages_are_cleaned_too(termbench, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "no run at [redacted]\\x1b" in termbench("show", f"{KEY}\x1b", status=2)
    with pytest.raises(SystemExit):
        main(["schema", "pack", "--url=http://me:hunter2@127.0.0.1:9/?api-key=open-sesame", "\n::error::x"])
    assert "http://me:[redacted]@127.0.0.1:9/?api-key=[redacted] \n: :error::x" in capsys.readouterr().err


def test_a_stored_runs_own_key_variable_is_hidden(termbench, tmp_path, monkeypatch):
    run = runs.in_memory({"v": {"A-1": 0}})
    settings = run.manifest.settings.model_copy(update={"variants": (Variant(name="v", key_env="GROQ"),)})
    told = runs.transcript(stdout=f"found {KEY}")
    runs.store(
        tmp_path / "run", run.manifest.model_copy(update={"settings": settings}), [(*run.records.values(), told)]
    )
    monkeypatch.setenv("GROQ", KEY)
    assert "found [redacted]" in termbench("show", "run", "A-1")


def test_json_keeps_its_values_but_for_secrets_and_holds_no_ci_command(termbench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "team::0123456789")
    monkeypatch.setattr(
        cli, "_schema", lambda arguments: cli.print_json([HOSTILE, ":::error::###[", "team::0123456789"])
    )
    said = termbench("schema")
    assert json.loads(said) == [HOSTILE, ":::error::###[", "[redacted]"]
    assert not any(part in said for part in ("::", "##"))


def test_a_terminal_gets_our_colours_and_no_others(tmp_path):
    runs.on_disk(tmp_path, {"v\x1b[5m": {"A-1": 100}})
    ours, theirs = os.openpty()
    command = [Path(sys.executable).with_name("termbench"), "analyze", tmp_path]
    subprocess.run(command, stdout=theirs, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""}, check=True)
    printed = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert printed.startswith(b"\x1b[1mv\\x1b[5m on pack: 1 passed\x1b[0m")


def test_a_new_scenario_is_listed(termbench):
    assert "Wrote" in termbench("new", "hello.scenario.yaml")
    assert ": 1 scenario " in termbench("list", "hello.scenario.yaml")


def test_the_shipped_packs_are_listed_by_default(termbench):
    assert "cli40:" in termbench("list")
    assert termbench("list", "tb-sampler").startswith("tb-sampler: 7 scenarios")


def test_schema_prints_json(termbench):
    assert "prompt" in json.loads(termbench("schema"))["properties"]
    assert "categories" in json.loads(termbench("schema", "pack"))["properties"]


def test_a_run_goes_to_harbor_and_back(termbench, tmp_path):
    runs.on_disk(tmp_path / "run", {"v": {"A-1": 100, "A-2": 0}})
    termbench("export", "--harbor", "run", "--dir", "job")
    termbench("import", "--harbor", "job", "--dir", "back")
    assert "score 50.0" in termbench("show", "back")


@pytest.mark.heavy
def test_doctor_reports_an_endpoint_that_refuses(termbench, local):
    with ScriptedServer([error(401)], greet=False) as server:
        assert "FAIL endpoint:" in termbench("doctor", "--model", "m", "--base-url", server.base_url, status=1)


def test_the_installed_command_ends_quietly_when_its_reader_leaves(tmp_path):
    runs.on_disk(tmp_path, {"v": {"A-1": 100}})
    command = [Path(sys.executable).with_name("termbench"), "show", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_role_for_a_cluster_is_printed(capsys):
    assert main(["kubernetes", "role"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["kind"] == "Role"
