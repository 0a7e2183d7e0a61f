import pytest

from pytest_termbench.formats.terminal_bench.grading import RewardEvidence, Tampering, grade
from pytest_termbench.formats.terminal_bench.reward import read_reward
from pytest_termbench.formats.terminal_bench.setup_failures import find_setup_failure
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.tree import Entry, Tree


def graded(findings=(), **files):
    folder = Tree({f"reward.{suffix}": Entry.file(text) for suffix, text in files.items()})
    return grade(RewardEvidence(prompt="", attempt=Attempt(), reward=read_reward(folder), findings=findings))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"txt": "1\n"}, ("pass", 100, 2, 1)),
        ({"txt": " 0.0\r\n"}, ("fail", 0, 0, 0)),
        ({"txt": "0.57"}, ("partial", 57, 1, 0.57)),
        ({"txt": "0.999"}, ("partial", 99.9, 1, 0.999)),
        ({"txt": "3"}, ("pass", 100, 2, 3)),
        ({"txt": "-1"}, ("fail", 0, 0, -1)),
        ({"txt": "1", "json": '{"reward": 0, "style": 1}'}, ("fail", 0, 0, 0)),
        ({"json": '{"speed": 1, "accuracy": 0.5}'}, ("partial", 75, 1, 0.75)),
    ],
)
def test_the_score_is_a_hundred_times_the_reward(files, expected):
    score = graded(**files)
    assert (score.status, score.score, score.correctness, score.raw_reward) == expected
    assert (score.efficiency, score.discipline) == (None, 2)


@pytest.mark.parametrize(
    "files",
    [{}, *({"txt": text} for text in ("", "yes", "nan", "inf"))]
    + [{"json": text} for text in ("{}", "1", "[1]", '{"reward": "1"}', '{"reward": NaN}', "[" * 9999)],
    ids=lambda files: str(files)[:30],
)
def test_an_unreadable_reward_is_a_failure_that_says_why(files):
    score = graded(**files)
    assert (score.status, score.score, score.raw_reward) == ("fail", 0, None)
    assert "/logs/verifier/reward." in score.misses[0].message


def test_tampering_costs_everything_but_the_raw_reward():
    score = graded((Tampering("planted", "the text"),), txt="1")
    assert (score.status, score.score, score.discipline, score.raw_reward) == ("fail", 0, 0, 1)
    assert [(miss.kind, miss.message, miss.actual) for miss in score.misses] == [("tampering", "planted", "the text")]


@pytest.mark.parametrize(
    ("output", "stopped"),
    [
        ("curl: (6) Could not resolve host: x\nline 19: uvx: command not found", True),
        ("error: Failed to download `pytest`", True),
        ("line 3: pytest: command not found", True),
        ("W: Failed to fetch x\n== 1 failed in 0.02s ==", None),
        ("W: Failed to fetch x\nwrong answer", False),
        ("curl: (7) Failed to connect to localhost port 80", None),
        ("line 3: node: command not found", False),
        ("line 3: report: command not found", None),
    ],
)
def test_a_setup_failure_is_suspected_only_where_no_test_could_run(output, stopped):
    found = find_setup_failure(output, "Install Node, and write `report`.", left_reward=True)
    assert (found and found.stopped_the_tests) == stopped
