import json
import os
import shutil

import pytest

from pytest_termbench.cli import main
from pytest_termbench.reporting.merge import merge
from pytest_termbench.reporting.run import load_run
from pytest_termbench.values.settings import Conditions, Gate, Shard
from tests.support.histories import FORMAT_1, add_run, add_summary
from tests.support.runs import ERROR, HOSTILE, MISSING

FOUR = dict.fromkeys(["A-1", "A-2", "A-3", "A-4"], 100)


@pytest.fixture
def reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reports").mkdir()
    return tmp_path / "reports"


@pytest.fixture
def printed(capsys, reports):
    def run(*arguments, status=0):
        found = main(["history", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert found == status, out + err
        return out + err

    return run


@pytest.fixture
def history(printed):
    return lambda *arguments: json.loads(printed("--json", *arguments))


def column(history, name):
    (variant,) = history["variants"]
    return [point[name] for point in variant["points"]]


GRADES = {"P": 100, "F": 0, "h": 50, "M": [100, 0], "e": ERROR, "?": MISSING, "E": [0, ERROR]}


@pytest.mark.parametrize(
    ("days", "state", "since", "last_passed"),
    [
        ("PPP", "passing", None, None),
        ("PPFF", "failing", 3, 2),
        ("PPh", "failing", 3, 2),
        ("PPE", "failing", 3, 2),
        ("Pe-?F", "failing", 5, 1),
        ("PFeF", "failing", 2, 1),
        ("PPe", "passing", None, None),
        ("PeP-P?", "passing", None, None),
        ("FFF", "never passed", 1, None),
        ("eee", "no score", None, None),
        ("PF-", "failing", 2, 1),
        ("PF-----", "not run", None, None),
        ("PPFFPP", "recovered", 5, None),
        ("PFP", "flaky", None, None),
        ("PFPF", "flaky", None, None),
        ("PPFFPPFF", "flaky", None, None),
        ("PMP", "flaky", None, None),
        ("MMF", "flaky", None, None),
        ("MFFF", "flaky", None, None),
        ("MPPPFFFF", "failing", 5, 4),
        ("M" + "P" * 20, "passing", None, None),
    ],
)
def test_how_a_scenario_fares(reports, history, days, state, since, last_passed):
    for day, letter in enumerate(days, 1):
        add_summary(reports, day, {"v": FOUR | ({} if letter == "-" else {"B-1": GRADES[letter]})})

    (trend,) = (each for each in history()["variants"][0]["scenarios"] if each["id"] == "B-1")

    commits = [trend[name] and trend[name]["commit"] for name in ("since", "last_passed")]
    assert (trend["state"], *commits) == (state, since and f"c{since:06}", last_passed and f"c{last_passed:06}")


def test_a_changed_scenario_is_not_a_failure_and_does_not_move_the_change(reports, history):
    add_summary(reports, 1, {"v": {"A-1": 100, "A-2": 100, "A-3": 100}})
    add_summary(reports, 2, {"v": {"A-1": 0, "A-2": 100, "A-3": 100}}, digests={"A-1": "harder", "A-2": "new"})
    add_summary(reports, 3, {"v": {"A-1": 0, "A-2": 0, "A-3": 100}}, digests={"A-1": "harder", "A-2": "new"})

    found = history()

    states = [(each["id"], each["state"], each["outcomes"]) for each in found["variants"][0]["scenarios"][:2]]
    assert states == [
        ("A-2", "failing", ["other content", "pass", "fail"]),
        ("A-1", "changed", ["other content", "fail", "fail"]),
    ]
    assert column(found, "change") == [None, 0, pytest.approx(-100 / 3)]
    assert column(found, "comparable") == [True, False, True]
    assert column(found, "notes")[1] == ["A-1, A-2 changed"]


def test_the_change_is_weighted_like_the_score(reports, history):
    for day, score in enumerate([100, 0], 1):
        add_summary(reports, day, {"v": {"A-1": score, "B-1": 100}}, weights={"a": 3, "b": 1})
    assert column(history(), "change") == [None, -75]


def test_a_run_over_a_few_scenarios_is_not_the_variants_score(reports, history, printed):
    add_summary(reports, 1, {"v": FOUR | {"A-4": 0}})
    add_summary(reports, 2, {"v": {"A-1": 100}})
    add_summary(reports, 3, {"v": dict.fromkeys(FOUR, ERROR) | {"A-4": 0}})

    assert column(history(), "partial") == [False, True, True]
    assert {each["state"] for each in history()["variants"][0]["scenarios"]} == {"passing", "never passed"}
    assert "v on pack: 75.0 on 2026-03-01" in printed()
    assert "only 1 of 4 scenarios run" in printed()
    assert "only 1 of 4 scenarios scored; 3 errors" in printed()


def test_a_pack_that_stays_smaller_is_whole_again(reports, history):
    for day in range(1, 8):
        add_summary(reports, day, {"v": FOUR if day == 1 else {"A-1": 100}})
    assert not any(column(history(), "partial"))


def test_unknown_cost_is_not_zero_and_attempts_do_not_inflate_it(reports, history, printed):
    add_summary(reports, 1, {"v": {"A-1": 100}}, cost=0.5)
    add_summary(reports, 2, {"v": {"A-1": [100, 100, 100]}}, cost=0.5)
    add_summary(reports, 3, {"v": {"A-1": 100}}, cost=None)

    assert column(history(), "cost_usd") == [0.5, 1.5, None]
    assert column(history(), "cost_per_attempt") == [0.5, 0.5, None]
    assert "unknown" in printed()


def test_the_terminal_names_the_commit_or_the_run_and_what_else_changed(reports, printed):
    add_summary(reports, 1, {"v": FOUR}, commit=None)
    add_summary(reports, 2, {"v": FOUR | {"A-2": 0, "A-3": 0, "A-4": [0, 100]}}, conditions=Conditions(max_steps=3))

    said = " ".join(printed().split())

    assert (
        "Began to fail: A-2, A-3 since 2026-03-02 10:00 (commit c000002); max-steps was unset and is now 3 "
        "last passed 2026-03-01 10:00 (reports/summary-1.json) Flaky (recent attempts that passed): A-4 (2/3)"
    ) in said
    assert said.endswith("Page: reports/history.html")


def test_open_book_runs_are_followed_apart(reports, history):
    add_summary(reports, 1, {"v": {"A-1": 100}}, conditions=Conditions(open_book=True))
    add_summary(reports, 2, {"v": {"A-1": 0}})
    states = [(each["open_book"], each["scenarios"][0]["state"]) for each in history()["variants"]]
    assert states == [(False, "never passed"), (True, "passing")]


def test_runs_are_found_however_they_are_kept_and_counted_once(reports, history, tmp_path):
    first = add_run(reports / "z/nested/run", 1, {"v": FOUR})
    (reports / "latest").symlink_to(first)
    shutil.copytree(first, reports / "artifact/latest")
    shutil.copy(first / "summary.json", reports / "baseline.json")
    (reports / "elsewhere").symlink_to(add_run(tmp_path / "outside", 2, {"v": FOUR}))
    (reports / "loop").symlink_to(reports)
    (reports / "job-3").mkdir()
    add_summary(reports, 3, {"v": FOUR}).rename(reports / "job-3/summary.json")
    (reports / "package.json").write_text('{"name": "not ours", "results": []}')
    os.mkfifo(reports / "pipe.json")
    shutil.copytree(FORMAT_1, reports / "old")

    found = history()

    assert [run["path"] for run in found["runs"]] == [
        f"reports/{name}" for name in ("z/nested/run", "elsewhere", "job-3", "old")
    ]
    assert found["left_out"] == []
    assert found["variants"][1]["points"][0]["score"] == 58


def test_runs_are_ordered_by_their_instant_whatever_the_zone(reports, history):
    add_summary(reports, 1, {"v": {"A-1": 0}}, started_at="2026-03-01T09:00:00-05:00")
    add_summary(reports, 2, {"v": {"A-1": 100}}, started_at="2026-03-01T12:00:00")
    assert column(history(), "score") == [100, 0]


def test_of_two_copies_the_resumed_one_counts(reports, history):
    add_run(reports / "a", 1, {"v": FOUR | {"A-1": ERROR}})
    add_run(reports / "b", 1, {"v": FOUR | {"A-1": 0}})
    assert column(history(), "score") == [75]


def test_shards_count_only_in_their_merge_and_replays_not_at_all(reports, history, printed):
    shards = [add_run(reports / f"shard-{n}", n, {"v": FOUR}, shard=Shard(index=n, count=2)) for n in (1, 2)]
    assert "join shards with `termbench merge`" in printed(status=2)
    merge([load_run(each) for each in shards], reports / "merged", Gate())
    add_summary(reports, 3, {"v": dict.fromkeys(FOUR, 0)}, agent="replay")

    assert column(history(), "score") == [100]
    assert "Left out: 1 replay, 2 shards." in printed()


def test_an_unfinished_run_is_marked_and_what_it_lacks_has_not_failed(reports, history):
    add_run(reports / "a", 1, {"v": FOUR})
    (add_run(reports / "b", 2, {"v": FOUR | {"A-1": MISSING}}) / "summary.json").unlink()

    found = history()

    assert column(found, "notes") == [[], ["unfinished", "1 missing result"]]
    assert [run["complete"] for run in found["runs"]] == [True, False]
    assert {each["state"] for each in found["variants"][0]["scenarios"]} == {"passing"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"score":100.0', '"score":900', 1),
        lambda text: text.replace('"score":100.0', '"score":NaN', 1),
        lambda text: text.replace('"score":100.0', '"score":3', 1),
        lambda text: text.replace('"format":1', '"format":2'),
        lambda text: text.replace("2026-03-02", "yesterday"),
    ],
)
def test_a_damaged_run_is_named_and_stops_nothing(reports, history, printed, damage):
    add_summary(reports, 1, {"v": FOUR})
    path = add_summary(reports, 2, {"v": FOUR})
    path.write_text(damage(path.read_text()))

    assert column(history(), "score") == [100]
    assert "1 run could not be read." in printed()
    assert "reports/summary-2.json" in printed()


def test_labels_and_a_branch_narrow_it(reports, history, printed):
    add_summary(reports, 1, {"v": {"A-1": 100}}, label={"suite": "nightly", "url": "a=b"})
    add_summary(reports, 2, {"v": {"A-1": 50}}, label={"suite": "nightly"}, branch="fix")
    add_summary(reports, 3, {"v": {"A-1": 0}})

    assert "from 2 branches (main, fix); --branch follows one" in printed()
    assert column(history("--branch=main"), "score") == [100, 0]
    assert column(history("--label=suite=nightly"), "score") == [100, 50]
    assert column(history("--label=suite=nightly", "--label=url=a=b"), "score") == [100]
    assert "none of the 3 runs in reports has the branch mian" in printed("--branch=mian", status=2)
    assert "--label must be KEY=VALUE" in printed("--label=nightly", status=2)


def test_no_runs_is_one_message(printed):
    assert printed(status=2) == "termbench: reports holds no run\n"
    assert "nowhere is not a folder" in printed("nowhere", status=2)


def test_outside_text_stays_text(reports, history, printed):
    add_summary(reports, 1, {HOSTILE: {HOSTILE: 0}}, label={HOSTILE: HOSTILE}, branch=HOSTILE, commit=HOSTILE)
    assert history()["runs"][0]["labels"] == {HOSTILE: HOSTILE}
    assert not any(part in printed() + printed("--json") for part in ("\x1b", "::error::", "##["))


def test_a_page_that_cannot_be_written_is_an_error_only_if_it_was_asked_for(reports, printed):
    add_summary(reports, 1, {"v": FOUR})
    printed("--json")
    assert not (reports / "history.html").exists()
    (reports / "history.html").mkdir()
    assert "No page: cannot write reports/history.html: Is a directory" in printed()
    assert "choose another place with --html" in printed("--html=reports/history.html", status=2)


def test_the_page_links_to_each_run_from_where_it_is(reports, printed, tmp_path):
    add_run(reports / "javascript:a #1", 1, {"v": FOUR})
    add_summary(reports, 2, {"v": FOUR})
    printed("--html=site/index.html")
    printed()
    assert 'href="../reports/summary-2.json"' in (tmp_path / "site/index.html").read_text()
    assert 'href="javascript%3Aa%20%231/report.html"' in (reports / "history.html").read_text()


def test_a_run_keeps_its_gates_decision(reports, history):
    add_run(reports / "a", 1, {"v": {"A-1": 0}}, gate=Gate(fail_under=["50"]))
    assert history()["runs"][0]["gate"] == "missed"
