import threading

import pytest

from pytest_termbench.reporting.progress import Activity
from pytest_termbench.running import pacing
from pytest_termbench.running.pacing import Pacer


def waiting_for_turn(pacer):
    thread = threading.Thread(target=pacer.wait_for_turn, daemon=True)
    thread.start()
    return thread


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_HOLD", 600)
    monkeypatch.setattr(pacing.os, "cpu_count", lambda: 1)


def test_a_start_is_held_while_attempts_at_work_crowd_the_processors():
    samples = iter([9, 9, 9, 2])
    pacer = Pacer(lambda: 5, runnable=lambda: next(samples))

    pacer.wait_for_turn()

    assert list(samples) == []


def test_a_crowd_of_other_programs_does_not_hold_up_attempts_that_wait_for_their_model():
    thread = waiting_for_turn(Pacer(lambda: 0, runnable=lambda: 100))

    thread.join(60)
    assert not thread.is_alive()


def test_a_slow_start_gives_up_its_place():
    pacer, both = Pacer(lambda: 0), threading.Barrier(3)
    for _ in range(2):
        threading.Thread(target=lambda: (pacer.note_start(), both.wait()), daemon=True).start()
    both.wait()

    (thread := waiting_for_turn(pacer)).join(60)
    assert not thread.is_alive()


@pytest.mark.parametrize(
    ("activity", "spent", "line"),
    [
        (Activity(0, 150, [1.0] * 50, None), (0, 0.0), "50 in flight, 150 left"),
        (Activity(50, 100, [30.0] * 50, 60.0), (9000, None), "50 in flight, 100 left, 9,000 tokens, about 2 min to go"),
        (Activity(9, 0, [10.0, 50.0], 60.0), (9000, 1.5), "2 in flight, 0 left, $1.50, about 50 s to go"),
        (Activity(1, 20, [3600.0] * 2, 5.0), (0, 0.0), "2 in flight, 20 left, about 10.0 h to go"),
    ],
)
def test_the_line_of_progress(activity, spent, line):
    assert activity.line(*spent) == line
