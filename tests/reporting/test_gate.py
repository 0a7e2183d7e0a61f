import itertools
from dataclasses import replace

import pytest

from pytest_termbench.reporting.conclude import assess, conclude
from pytest_termbench.reporting.gate import check_gate
from pytest_termbench.reporting.matching import matches
from pytest_termbench.values.errors import InputError
from pytest_termbench.values.settings import Conditions, Gate, Shard
from tests.support import runs
from tests.support.runs import ERROR, MISSING

MIXED = {"A-1": [100, 100], "A-2": [100, 0], "B-1": [50, 50]}


def decide(scenarios, problems=(), **gate):
    return assess(runs.in_memory({"v": scenarios}, gate=Gate(**gate)), problems=problems).gate


def said(gate):
    return "\n".join(reason.text for reason in gate.reasons)


@pytest.fixture
def baseline(tmp_path):
    def make(scenarios, **options):
        conclude(runs.on_disk(tmp_path / "baseline", {"old": scenarios}, **options))
        return str(tmp_path / "baseline")

    return make


def test_no_condition_is_no_gate():
    assert decide(MIXED) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("", 62.5), ("A=", 75), ("b = ", 50), ("correctness=", 62.5), ("pack=", 62.5), ("a-02=", 50), ("A-*=", 50)],
)
def test_a_floor_is_met_exactly_up_to_the_value(name, value):
    assert decide(MIXED, fail_under=[f"{name}{value}"]).exit_code == 0
    assert decide(MIXED, fail_under=[f"{name}{value + 0.001}%"]).exit_code == 1


def test_arithmetic_is_exact_and_a_near_miss_does_not_read_as_a_tie():
    assert decide({"A-1": [0.1, 0.7]}, fail_under=["0.4"]).exit_code == 0
    assert said(decide({"A-1": 79.996}, fail_under=["80"])) == "v: score 79.996 is under the floor of 80"


def test_a_glob_or_an_id_is_a_floor_for_scenarios_and_not_for_their_pack():
    assert decide({"A-1": 100, "B-1": 60}, fail_under=["*=60"]).exit_code == 0
    assert decide({"p-ack": 0, "B-1": 100}, fail_under=["p-ack=50"]).exit_code == 1


def test_every_variant_must_reach_the_floor():
    gate = assess(runs.in_memory({"good": {"A-1": 100}, "bad": {"A-1": 0}}, gate=Gate(fail_under=["50"]))).gate
    assert [(reason.decision, reason.text.split(":")[0]) for reason in gate.reasons] == [
        ("missed", "bad"),
        ("met", "good"),
    ]


@pytest.mark.parametrize("gap", [ERROR, MISSING])
@pytest.mark.parametrize(("floor", "exit_code"), [("0", 3), ("50", 3), ("50.1", 1)])
def test_a_gap_is_never_green_and_is_missed_only_if_it_could_not_have_helped(gap, floor, exit_code):
    assert decide({"A-1": 0, "A-2": gap}, fail_under=[floor]).exit_code == exit_code


def test_an_interrupted_or_empty_run_is_undecided():
    gate = decide({"A-1": 100}, problems=["interrupted"], fail_under=["0"])
    assert (gate.exit_code, gate.reasons[0].text) == (3, "interrupted")
    assert decide({}, fail_under=["0", "a=1"], must_pass=["A-1"]).exit_code == 3


def test_a_floor_on_an_axis_that_was_not_measured_is_undecided():
    run = runs.in_memory({"v": {"A-1": 100}}, gate=Gate(fail_under=["efficiency=50"]))
    run = replace(run, records={key: runs.record(key, 100, efficiency=None) for key in run.records})
    assert assess(run).gate.exit_code == 3


@pytest.mark.parametrize(("scores", "exit_code"), [([100, 88], 0), ([100, 50], 1), ([100, ERROR], 3), ([0, ERROR], 1)])
def test_must_pass_means_every_attempt(scores, exit_code):
    assert decide({"A-1": scores, "A-2": [0, 0]}, must_pass=["a1"]).exit_code == exit_code


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        *(({"fail_under": [text]}, "from 0 to 100") for text in ("high", "101", "-1", "nan", "inf", "a=", "")),
        ({"fail_under": ["disciplin=90"]}, "did you mean 'discipline'"),
        ({"fail_under": ["discipline=1.8"]}, "write discipline=90"),
        ({"must_pass": ["A-11"]}, "did you mean 'A-1'"),
        ({"baseline": "/no/such/run"}, "cannot use the baseline /no/such/run"),
        ({"baseline": __file__}, "is not JSON"),
    ],
)
def test_a_gate_that_cannot_be_judged_is_refused_before_the_run(gate, message):
    with pytest.raises(InputError, match=message):
        check_gate(runs.in_memory({"v": MIXED}, gate=Gate(**gate)).manifest)


@pytest.mark.parametrize(("now", "tolerance", "exit_code"), [(95, 5, 0), (94.9, 5, 1), (100, 0, 0), (50, 50, 0)])
def test_a_drop_beyond_the_tolerance_misses(baseline, now, tolerance, exit_code):
    assert decide({"A-1": now}, baseline=baseline({"A-1": 100}), tolerance=tolerance).exit_code == exit_code


@pytest.mark.parametrize(("lost", "exit_code"), [(2, 0), (8, 1)])
def test_significant_forgives_a_drop_within_the_noise(baseline, lost, exit_code):
    earlier = baseline({f"A-{n}": 100 for n in range(20)})
    now = {f"A-{n}": 0 if n < lost else 100 for n in range(20)}
    assert decide(now, baseline=earlier).exit_code == 1
    assert decide(now, baseline=earlier, significant=True).exit_code == exit_code


def test_only_unchanged_scenarios_are_compared_and_the_rest_are_listed(baseline):
    earlier = baseline({"A-1": 100, "A-2": 100, "A-3": 100}, digests={"A-2": "other"})
    gate = decide({"A-1": 100, "A-2": 0, "A-4": 0}, baseline=earlier)
    assert gate.exit_code == 0
    assert gate.comparisons[0].left_out == {"A-2": "changed", "A-3": "removed", "A-4": "added"}
    assert decide({"A-2": 100}, baseline=earlier).exit_code == 3


@pytest.mark.parametrize(("now", "exit_code"), [([100, 100], 0), ([100, 0], 3), ([0, 0], 1)])
def test_errors_in_the_baseline_cannot_hide_a_drop(baseline, now, exit_code):
    earlier = baseline({"A-1": 100, "A-2": ERROR})
    assert decide({"A-1": now[0], "A-2": now[1]}, baseline=earlier).exit_code == exit_code


def test_a_run_with_errors_is_missed_only_if_every_outcome_would_miss(baseline):
    options = {"baseline": baseline({"A-1": 50, "A-2": 100, "B-1": 0}), "fail_under": ["40"]}
    for first, second in itertools.product([0, 50, 100], repeat=2):
        outcomes = {decide({"A-1": first, "A-2": last, "B-1": second}, **options).exit_code for last in (0, 100)}
        assert decide({"A-1": first, "A-2": ERROR, "B-1": second}, **options).exit_code == (1 if outcomes == {1} else 3)


def test_a_summary_alone_is_a_baseline(baseline, tmp_path):
    baseline({"A-1": 100})
    alone = (tmp_path / "baseline/summary.json").rename(tmp_path / "main.json")
    assert "a drop of 100.0" in said(decide({"A-1": 0}, baseline=str(alone)))


def test_a_baseline_under_other_conditions_is_refused_by_name(baseline):
    gate = Gate(baseline=baseline({"A-1": 100}, conditions=Conditions(timeout_multiplier=2)))
    with pytest.raises(InputError, match=r"timeout-multiplier was 2\.0 and is now 1\.0"):
        check_gate(runs.in_memory({"v": MIXED}, gate=gate).manifest)


def test_open_book_is_compared_with_sealed_only_when_asked(baseline):
    earlier = baseline({"A-1": 100}, conditions=Conditions(open_book=True))
    with pytest.raises(InputError, match="open-book"):
        check_gate(runs.in_memory({"v": MIXED}, gate=Gate(baseline=earlier)).manifest)
    assert decide({"A-1": 100}, baseline=earlier, compare_open_book=True).exit_code == 0


def test_several_variants_pair_by_name(baseline):
    gate = Gate(baseline=baseline({"A-1": 100}))
    found = assess(runs.in_memory({"new": {"A-1": 100}, "old": {"A-1": 0}}, gate=gate)).gate
    assert (found.exit_code, [each.variant for each in found.comparisons]) == (1, ["old"])
    with pytest.raises(InputError, match="no variant is in both"):
        check_gate(runs.in_memory({"x": MIXED, "y": MIXED}, gate=gate).manifest)


def test_a_run_is_not_its_own_baseline(tmp_path):
    run = runs.on_disk(tmp_path / "run", {"v": MIXED}, gate=Gate(baseline=str(tmp_path / "run")))
    assert (conclude(run).gate.exit_code, "this very run" in said(conclude(run).gate)) == (3, True)


def test_a_shard_owes_only_its_own_scenarios():
    gate = Gate(fail_under=["90"], must_pass=["A-1"])
    shards = [runs.in_memory({"v": {"A-1": 100}}, gate=gate, shard=Shard(index=index, count=2)) for index in (1, 2)]
    assert [assess(shard).gate.exit_code for shard in shards] == [0, 0]


@pytest.mark.parametrize("pattern", ["CLI-01", "cli-1", " cli_001 ", "cli1", "CLI-0*", "*-0[12]"])
def test_ids_are_forgiving_but_not_loose(pattern):
    assert matches(pattern, "CLI-01")
    assert not matches(pattern, "CLI-10")
    assert not matches(pattern, "CLI-100")
