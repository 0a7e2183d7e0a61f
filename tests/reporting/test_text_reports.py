import re
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_termbench.reporting import markdown
from pytest_termbench.reporting.conclude import assess, conclude
from pytest_termbench.reporting.failure import explain
from pytest_termbench.reporting.terminal import scoreboard
from pytest_termbench.support.text import printable
from pytest_termbench.values.attempt import Attempt, Call, Step
from pytest_termbench.values.manifest import Origin
from pytest_termbench.values.record import Transcript
from pytest_termbench.values.score import Miss
from pytest_termbench.values.settings import Conditions, Gate, Settings, Variant
from pytest_termbench.values.trial import Key
from tests.support import runs
from tests.support.runs import ERROR, HOSTILE

KEY = Key("pack", "A-1", "v", 1)


def board(run):
    return "\n".join(line.text for line in scoreboard(assess(run)))


def both_reports(run):
    return [" ".join(text.split()) for text in (board(run), markdown.render_markdown(assess(run)))]


def assert_harmless(text):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]|^\s*::|##(vso)?\[|::error::", text, re.MULTILINE)
    assert ElementTree.fromstring(f"<a>{escape(text)}</a>").text == (text or None)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*":#[\n\r \x1b\x85\udc80\uffff", "::", "##", "error", "vso"]) | st.text(max_size=2)))
def test_printable_text_is_harmless_and_stays_so(parts):
    text = printable("".join(parts))
    assert_harmless(text)
    assert printable(text) == text


def test_ordinary_text_is_left_alone():
    text = "std::error_code\ta[1] ## café 日本 tests/a.py::test_x\n"
    assert printable(text) == text


def test_the_scoreboard_tells_the_whole_story_in_80_columns():
    variants = {
        "a-very-long-model-name-" * 2 + "q4": {"A-1": [100, 0], "Category" * 5 + "-1": [100, 100]},
        "other": {"A-1": [0, 0], "Category" * 5 + "-1": [ERROR, 100]},
    }
    run = runs.in_memory(variants, gate=Gate(fail_under=["60"]), conditions=Conditions(open_book=True))
    run.records[run.planned[0]] = runs.record(run.planned[0], 100, adjustments=["dropped temperature"])
    text = board(run)
    assert max(map(len, text.splitlines())) <= 80
    for part in (
        "score 75.0 (95% interval over scenarios",
        "pass@2 100% (any attempt), pass^2 50%",
        "Flaky: A-1 (1/2)",
        "25.0 with errors as 0",
        "1 error, server_error",
        "Adjusted in 1 attempt: dropped temperature",
        "Leaderboard",
        "-25.0 points",
        "OPEN BOOK",
        "Gate missed",
        "other: score is at most 50.0",
    ):
        assert part in " ".join(text.split())


def test_an_agent_programs_build_and_preparation_are_named():
    run = runs.in_memory({"v": {"A-1": 100}})
    settings = Settings(variants=[Variant(name="v", agent_setup="prepare.sh")])
    facts = {"v": {"pilot_version": "2.1", "pilot_sha256": "ab" * 32}}
    for text in both_reports(runs.changed(run, settings=settings, agents=facts)):
        assert "pilot version 2.1, pilot sha256 abababababab" in text
        assert "its own preparation script, prepare.sh" in text


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"api": "responses", "stream": True}, "reached through Responses, streamed"),
        ({"api": "chat", "stream": False, "system_prompt_sha256": "ab" * 32}, "system prompt sha256 abababababab"),
        ({"api": "gemini", "stream": False}, "reached through Gemini's API, not streamed"),
        ({"api": "text", "stream": False}, "tool calls were written in the reply"),
    ],
)
def test_the_reports_say_how_the_model_was_reached(facts, words):
    for text in both_reports(runs.changed(runs.in_memory({"v": {"A-1": 100}}), agents={"v": facts})):
        assert words in text


def test_the_hashes_of_several_files_show_as_one_hash():
    def shown(files):
        run = runs.changed(runs.in_memory({"v": {"A-1": 100}}), agents={"v": {"files_sha256": files}})
        return re.search("files sha256 ([0-9a-f]{12})$", board(run))[1]

    assert shown({"/a": "1", "/b": "2"}) == shown({"/b": "2", "/a": "1"}) != shown({"/a": "1", "/b": "3"})


@pytest.mark.parametrize(
    ("facts", "variant", "words"),
    [
        ({"api": "chat", "stream": False}, {}, None),
        ({"api": "text"}, {}, "the API was chat and is now text"),
        ({"api": "chat", "stream": True}, {}, "streaming was off and is now on"),
        ({}, {"system_prompt": "Be brief."}, "the system prompt is new"),
        ({}, {"max_tokens": 99, "temperature": 0}, "max-tokens was unset and is now 99; temperature was unset and"),
        ({}, {"extra_body": {"seed": None}}, "extra-body differs in seed"),
    ],
)
def test_a_baseline_made_another_way_is_remarked_on(tmp_path, facts, variant, words):
    (tmp_path / "main.json").write_text(assess(runs.in_memory({"v": {"A-1": 100}})).model_dump_json())
    settings = Settings(variants=[Variant(name="v", **variant)], gate=Gate(baseline=str(tmp_path / "main.json")))
    run = runs.changed(runs.in_memory({"v": {"A-1": 100}}), settings=settings, agents={"v": facts})
    for text in both_reports(run):
        assert "Gate met" in text
        assert f"made another way than v: {words}" in text if words else "another way" not in text


def test_the_reports_name_the_commits_and_the_labels(tmp_path):
    earlier = runs.changed(runs.in_memory({"v": {"A-1": 100}}), origin=Origin(commit="a" * 40, branch="main"))
    (tmp_path / "main.json").write_text(assess(earlier).model_dump_json())
    run = runs.in_memory({"v": {"A-1": 100}}, label={"gpu": "a100"}, gate=Gate(baseline=str(tmp_path / "main.json")))
    origin = Origin(commit="b" * 40, branch="fix", job_url="https://ci.invalid/7")
    terminal, page = both_reports(runs.changed(run, origin=origin))
    for text in (terminal, page):
        assert "This run: commit bbbbbbb on fix, labels gpu=a100" in text
        assert "The baseline is the run of 2026-01-01, commit aaaaaaa on main" in text
    assert "https://ci.invalid/7" in page


def test_the_two_questions_about_a_difference_are_told_apart():
    scores = {
        "old": {f"A-{n}": [100] * 4 for n in range(4)},
        "new": {f"A-{n}": [0 if n else 100] * 4 for n in range(4)},
    }
    for text in both_reports(runs.in_memory(scores)):
        assert "-75.0 points over 4 scenarios. On these scenarios: beyond the noise between attempts" in text
        assert "In general: no clear difference (95% interval over scenarios" in text


def test_efficiency_is_not_shown_beside_a_score_of_0():
    assert re.search(r"Total +░+ +0\.0 +0/1 +0% +- +100%", board(runs.in_memory({"v": {"A-1": 0}})))


def test_a_failure_shows_prompt_commands_and_missed_checks():
    told = runs.transcript("frob", stderr="frob: command not found\n", exit_code=127)
    assert explain(runs.record(KEY, 0), told, (Path.cwd() / "a.yaml", 1)) == (
        "A-1 scored 0 (correctness 0/2, efficiency 2/2, discipline 2/2)\n\n"
        "Prompt\n  Write the answer to out.txt.\n\n"
        "What was run\n  $ frob\n    | frob: command not found\n    [exit 127]\n\n"
        "Last reply (verdict: done)\n  Done.\n\n"
        "What changed\n  +++ out.txt\n  +41\n\n"
        "Missed checks\n  correctness: out.txt differs\n    expected: 42\n    actual:   41\n    at a.yaml:7\n\n"
        "a.yaml:1: A-1"
    )


def test_an_error_says_that_it_has_no_score():
    text = explain(runs.record(KEY, ERROR), Transcript(), None)
    assert text == "A-1 has no score (server_error): the server answered 500"


@pytest.mark.parametrize("flood", ["x" * 100_000, "line\n" * 20_000, HOSTILE * 500], ids=["wide", "long", "hostile"])
def test_a_failure_is_bounded_and_harmless(flood):
    step = Step(source="agent", text=flood, calls=[Call(id="1", command=flood, stdout=flood, stderr=flood)] * 99)
    misses = [Miss(axis="correctness", kind="file", message=flood, expected=flood, actual=flood)] * 99
    told = Transcript(prompt=flood, attempt=Attempt(steps=[step]), diff=flood, logs={"log": flood})
    text = explain(runs.record(KEY, 0, misses=misses), told, None)
    assert len(text) < 120_000
    assert_harmless(text)


def test_hostile_names_and_messages_stay_text():
    run = runs.in_memory(
        {HOSTILE: {HOSTILE: [0, 100], "A-1": [0, 0]}, "v": {HOSTILE: [0, 0], "A-1": [0, 0]}},
        gate=Gate(fail_under=["9"], baseline_variant=HOSTILE),
        label={HOSTILE: HOSTILE},
    )
    run = runs.changed(run, origin=Origin(branch=HOSTILE, job_url=HOSTILE), agents={"v": {"api": HOSTILE}})
    run.records[run.planned[-1]] = runs.record(run.planned[-1], ERROR, error=HOSTILE, adjustments=[HOSTILE])
    assert_harmless(board(run))
    text = markdown.render_markdown(assess(run, problems=[HOSTILE]))
    assert_harmless(text)
    assert not re.search("<(img|a|script|!--|em)|>bold<", MarkdownIt().enable("table").render(text))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"\\`*_[]()<>|~!#&;@a", "http://", "www.", "&lt;"]), min_size=1).map("".join))
def test_markdown_shows_text_as_written(text):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(f"| x |\n|--|\n| {markdown.escape(text)} |")
    cell = ElementTree.fromstring(page).find(".//td")
    assert ("".join(cell.itertext()), {child.tag for child in cell} - {"code"}) == (text, set())


def test_the_step_summary_is_appended_to(tmp_path, monkeypatch):
    path = tmp_path / "step.md"
    path.write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    conclude(runs.on_disk(tmp_path / "run", {"v": {"A-1": 50}}, conditions=Conditions(open_book=True)))
    assert path.read_text() == "earlier\n" + (tmp_path / "run/summary.md").read_text()
    assert "### v on pack: 50.0" in path.read_text()
    assert "OPEN BOOK" in path.read_text()


@pytest.mark.parametrize(("total", "said"), [("weighted", True), ("flat", False)])
def test_the_scoreboard_gives_the_weights_where_they_count(total, said):
    run = runs.in_memory({"v": {"A-1": 100, "B-1": 0}}, weights={"a": 1, "b": 2.5}, total=total)

    assert ("The total weighs the rows 1, 2.5" in both_reports(run)[0]) == said


def test_a_long_error_keeps_its_last_words():
    run = runs.in_memory({"v": {"A-1": ERROR}})
    error = f"cannot pull {'a/' * 300}b: connection refused\nthe log"
    (key,) = run.records
    run.records[key] = runs.record(key, ERROR, error=error)

    assert "a/b: connection refused" in both_reports(run)[0]


def test_an_error_does_not_count_as_a_failure_in_the_table():
    terminal, _ = both_reports(runs.in_memory({"v": {"A-1": 100, "A-2": ERROR}}))

    assert re.search(r"Total \S+ 100.0 1/1 ", terminal)
