import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.scoring import checks, deadline, patterns
from pytest_termbench.scoring.check import Check
from pytest_termbench.scoring.rubric import Rubric
from pytest_termbench.values.attempt import Attempt, Call, Step
from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.evidence import Evidence

SLOW, TEXT = "(a+)+b", "a" * 60


class Endless(Check):
    kind: ClassVar[str] = "endless"

    def judge(self, evidence):
        while True:
            try:
                sum(range(100))
            except Exception:
                continue


def on_a_thread(work, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *args).result()


def grade(check, text=TEXT):
    step = Step(source="agent", text=text, calls=[Call(id="1", command=f"echo {text}", stdout=text)])
    attempt = Attempt(verdict="done", steps=[step])
    return Rubric([check]).grade(Evidence(prompt="", attempt=attempt))


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(deadline, "SECONDS", 0.1)


@pytest.mark.parametrize("run", [on_a_thread, lambda work, *args: work(*args)], ids=["another thread", "main"])
@pytest.mark.parametrize(
    "check",
    [
        checks.message(regex=SLOW),
        checks.message(not_regex=SLOW),
        checks.message(text="", ignore_regex=SLOW),
        checks.never_prints(SLOW),
        checks.never_runs("echo", args=SLOW),
        Endless(),
    ],
    ids=lambda check: check.kind,
)
def test_judging_is_given_up_on_any_thread(short, run, check):
    assert [miss.message for miss in run(grade, check).misses] == ["judging was given up after 0.1 s of processor time"]
    assert run(grade, checks.message(regex="^a+$")).score == 100


def test_many_patterns_share_one_bound(short):
    each_is_quick = [f"{SLOW}|{number}x" for number in range(5000)]

    (miss,) = on_a_thread(grade, checks.never_prints(each_is_quick), "a" * 14).misses

    assert "given up" in miss.message


@pytest.mark.parametrize("run", [on_a_thread, lambda work, *args: work(*args)], ids=["another thread", "main"])
def test_the_work_of_other_threads_is_not_counted(short, run):
    def spin():
        while time.thread_time() < 0.3:
            sum(range(1000))

    def wait_for_a_busy_thread():
        busy = threading.Thread(target=spin)
        busy.start()
        busy.join()
        return "done"

    assert run(deadline.bounded, wait_for_a_busy_thread) == "done"


@pytest.mark.parametrize("run", [on_a_thread, lambda work, *args: work(*args)], ids=["another thread", "main"])
def test_an_error_that_a_finalizer_loses_is_raised_again_after_its_report(short, run, monkeypatch):
    reported = []

    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(1000))

    def report_slowly(lost):
        spin(0.1)
        reported.append(lost.exc_type)

    class SlowToFinalize:
        def __del__(self):
            spin(10)

    def work():
        SlowToFinalize()
        spin(10)

    monkeypatch.setattr("sys.unraisablehook", report_slowly)

    with pytest.raises(deadline.TooSlowError):
        run(deadline.bounded, work)
    assert reported == [deadline.TooSlowError]


def test_threads_get_their_own_answers():
    check = checks.never_prints(r"secret-\d+")

    with ThreadPoolExecutor(16) as pool:
        scores = list(pool.map(lambda number: grade(check, f"secret-{number}"), range(100)))

    assert [score.misses[0].message for score in scores] == [f"a call printed 'secret-{n}'" for n in range(100)]


def test_a_helper_that_fails_is_an_error_and_not_a_miss(monkeypatch):
    monkeypatch.setattr(patterns, "_idle", [])
    monkeypatch.setattr("sys.executable", "/bin/false")

    with pytest.raises(AttemptError, match="matches patterns ended with 1"):
        on_a_thread(grade, checks.message(regex="a"))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.sampled_from([r"^\w+$", r"\s\B", r"a{e<=1}", r"(?i)ß|İ", r"[^\n]\Z", r"(?<=a)\W*", ""]),
    st.text("a ß\n\x1c\u0301\udc80İi{e<=1}"),
)
def test_a_pattern_means_the_same_on_any_thread(pattern, text):
    wanted = re.search(pattern, text, re.MULTILINE)

    assert on_a_thread(patterns.search, pattern, [text]) == (wanted and (text, *wanted.span()))
    assert on_a_thread(patterns.remove, pattern, text) == re.sub(pattern, "", text, flags=re.MULTILINE)
