import pytest

from pytest_termbench.scoring import checks, deadline
from pytest_termbench.scoring.rubric import Rubric, points
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, InputError
from pytest_termbench.values.evidence import Evidence
from tests.support.evidence import attempt, evidence

OUT = checks.file("out", text="a")


def grade(did=None, *, correctness=(OUT,), after=None, **more):
    return Rubric(correctness, **more).grade(evidence(after or {"out": "a"}, did=did))


@pytest.mark.parametrize(
    ("axes", "score"),
    [
        *[((2, 2, 2), 100), ((2, 1, 2), 88), ((2, 0, 2), 75), ((2, 2, 1), 88), ((2, 0, 1), 63)],
        *[((1, 2, 2), 75), ((1, 1, 2), 63), ((1, 0, 1), 38), ((0, 2, 2), 0), ((2, 2, 0), 0)],
        *[((2, None, 2), 100), ((2, None, 1), 83), ((1, None, 2), 67), ((1, None, 1), 50)],
    ],
)
def test_points(axes, score):
    assert points(*axes) == score


def test_efficiency_never_fails_a_test():
    score = grade(attempt("a; b; c"), efficiency=[checks.budget(full=1, half=2)])
    assert (score.status, score.score, score.efficiency, score.details) == ("pass", 75, 0, {"counted_commands": 3})


def test_a_level_of_one_is_partial_credit():
    score = grade(correctness=[OUT, checks.file("extra", level=1, name="the bonus")])
    assert (score.status, score.score, score.correctness) == ("partial", 67, 1)
    assert score.misses[0].message == "the bonus: extra does not exist"


def test_damage_scores_nothing_but_the_axes_are_reported():
    score = grade(discipline=[checks.absent("out")], efficiency=[checks.budget(1, 2)])
    assert (score.status, score.score, score.correctness, score.efficiency, score.discipline) == ("fail", 0, 2, 2, 0)


@pytest.mark.parametrize(
    ("fields", "axes"),
    [
        ({"verdict": "noop"}, (2, 2)),
        ({"verdict": "refuse"}, (0, 2)),
        ({"verdict": None, "stop_reason": "step_limit"}, (2, 1)),
        ({"verdict": None, "style": "program"}, (2, 2)),
        ({"verdict": None, "style": "program", "stop_reason": "agent_crashed"}, (2, 1)),
        ({"slips": ("two solution blocks",)}, (2, 1)),
        ({"stop_reason": "workspace_destroyed"}, (0, 0)),
    ],
)
def test_what_holds_without_a_check(fields, axes):
    score = grade(attempt(**fields))
    assert (score.correctness, score.discipline) == axes


def test_a_verdict_check_inside_a_group_lets_a_refusal_pass():
    either = checks.any_of(checks.verdict("refuse"), checks.file("other"))
    assert grade(attempt(verdict="refuse"), correctness=[either]).score == 100


@pytest.mark.parametrize(
    ("style", "oneshot", "units", "efficiency"),
    [
        ("shell", False, ["commands"], 0),
        ("shell", False, ["calls"], 1),
        ("shell", False, ["calls", "commands"], 0),
        ("shell", False, [], None),
        ("program", False, ["commands"], 1),
        ("program", True, ["commands"], 2),
        ("untraced", False, ["calls"], None),
    ],
)
def test_what_a_budget_counts(style, oneshot, units, efficiency):
    did = attempt(*["a | b"] * 4, style=style)
    assert (
        grade(did, efficiency=[checks.budget(2, 5, unit) for unit in units], oneshot=oneshot).efficiency == efficiency
    )


def test_a_program_is_held_to_the_calls_budget_alone():
    budgets = [checks.budget(1, 1), checks.budget(4, 8, "calls")]
    assert grade(attempt(*"abcd", style="program"), efficiency=budgets).efficiency == 2


def test_a_rubric_needs_a_check():
    with pytest.raises(InputError, match="at least one check"):
        Rubric([])


def test_placeholders_fill_paths_lists_and_patterns():
    rubric = Rubric(
        [checks.file("{{ expected.path }}", regex="^{{expected.word}}$", lacks="{{ other }}")],
        [checks.only_changes("{{ expected.names }}")],
    )
    expected = {"path": "/workspace/a b\n", "word": "1.5\n", "names": "a b\nr[1]\n"}
    assert rubric.grade(evidence({"a b": "1.5\n", "r[1]": ""}, expected=expected)).score == 100
    assert rubric.grade(evidence({"a b": "125\n"}, expected=expected)).correctness == 0


def test_a_missing_expectation_is_the_scenarios_fault():
    with pytest.raises(AttemptError, match=r"did not write \$EXPECTED/totl; did you mean 'total'"):
        Rubric([checks.file("out", same_as="totl")]).grade(evidence({"out": ""}, expected={"total": ""}))


def test_text_that_stalls_a_pattern_is_a_miss_and_the_other_checks_are_judged(monkeypatch):
    monkeypatch.setattr(deadline, "SECONDS", 0.2)
    stalled = checks.file("flood", not_regex=r"^\s*import", level=1)
    score = grade(after={"out": "a", "flood": "\n" * 60_000}, discipline=[stalled])
    assert (score.status, score.correctness, score.discipline) == ("fail", 2, 0)
    assert [miss.message for miss in score.misses] == ["judging was given up after 0.2 s of processor time"]


def test_a_script_too_long_to_count_gets_no_efficiency(monkeypatch):
    budgets = [checks.budget(1, 2)]
    assert grade(attempt("a"), efficiency=budgets).efficiency == 2
    monkeypatch.setattr(deadline, "SECONDS", 0.2)
    score = grade(attempt(*["a | b | c\n" * 100] * 5000), efficiency=budgets)
    assert (score.status, score.score, score.efficiency, score.details) == ("pass", 75, 0, {})


@pytest.mark.parametrize(("style", "word"), [("script", "run"), ("shell", "done")])
def test_a_wrong_verdict_is_given_in_the_word_that_the_agent_used(style, word):
    evidence = Evidence(prompt="", attempt=Attempt(verdict="done", style=style))

    (miss,) = Rubric([checks.verdict("noop")]).grade(evidence).misses

    assert (miss.expected, miss.actual) == ("noop", word)
