import json
from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_termbench.reporting.conclude import conclude
from pytest_termbench.reporting.progress import RunningScore
from pytest_termbench.reporting.summarize import load_summary, summarize
from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.trial import Key
from tests.support import runs
from tests.support.runs import ERROR, MISSING


def result(scenarios, **options):
    return summarize(runs.in_memory({"v": scenarios}, **options)).results[0]


@pytest.mark.parametrize(("total", "score"), [("weighted", 23.5), ("flat", 188 / 3), ("rounded", 24)])
def test_each_pack_is_totalled_by_its_own_rule(total, score):
    assert result({"A-1": 100, "A-2": 88, "B-1": 0}, weights={"a": 1, "b": 3, "absent": 9}, total=total).score == score


def test_a_rounded_total_rounds_each_category_half_up_first():
    assert result({"A-1": 25, "A-2": 0, "B-1": 0}, total="rounded").score == 7


def test_errors_and_missing_results_have_no_score_but_stand_beside_it():
    found = result({"A-1": [100, ERROR], "A-2": [50, 50], "B-1": [ERROR, MISSING]})
    assert (found.score, found.score_errors_as_zero, found.complete) == (75, 25, False)
    assert (found.counts, found.missing) == ({"pass": 1, "partial": 2, "fail": 0, "error": 2}, 1)
    assert found.categories["b"].score is None


def test_a_run_of_errors_has_no_score():
    found = result({"A-1": ERROR})
    assert (found.score, found.interval, found.pass_at_k) == (None, None, {})


def test_repeats_give_pass_rates_and_name_the_flaky():
    found = result({"A-1": [100, 100, 100], "A-2": [100, 0, 0], "A-3": [50, 0, 0]})
    assert found.pass_at_k == pytest.approx({1: 4 / 9, 2: 5 / 9, 3: 2 / 3})
    assert found.pass_hat_k == pytest.approx({1: 4 / 9, 2: 1 / 3, 3: 1 / 3})
    assert found.flaky == ("A-2",)


def test_repeating_a_scenario_does_not_narrow_the_interval_by_itself():
    assert result({"A-1": [100] * 9, "A-2": [0] * 9}).interval == result({"A-1": 100, "A-2": 0}).interval


def test_effort_adds_up_and_an_unknown_cost_is_not_zero():
    run = runs.in_memory({"v": {"A-1": 100, "A-2": 0}})
    spent = {"usage": Usage(input_tokens=10, output_tokens=5), "seconds": {"model": 3}, "replies": 2}
    first, second = run.records
    records = {first: runs.record(first, 100, **spent), second: runs.record(second, 0, cut_off_replies=1, **spent)}
    (effort,) = summarize(replace(run, records=records)).efforts
    assert (effort.usage.tokens, effort.usage.cost_usd) == (30, None)
    assert (effort.seconds_per_reply, effort.cut_off_rate) == (1.5, 0.25)


def test_summary_json_has_the_promised_keys_and_reads_back(tmp_path):
    summary = conclude(runs.on_disk(tmp_path / "run", {"v": {"A-1": [100, 0]}}))
    written = json.loads((tmp_path / "run/summary.json").read_text())
    assert written["format"] == 1
    assert written["results"][0].keys() >= {"pack", "variant", "score", "complete", "counts", "categories"}
    assert load_summary(tmp_path / "run") == summary


def test_the_running_score_forgets_an_error_that_was_run_again():
    key = Key("pack", "A-1", "v", 1)
    running = RunningScore(runs.in_memory({"v": {"A-1": 0, "A-2": 0}}).manifest.plan)
    running.add(runs.record(key, ERROR))
    assert running.line() == "1/2 done, 1 error"
    running.add(runs.record(key, 88))
    assert running.line() == "1/2 done, v 88.0"


grids = st.dictionaries(
    st.sampled_from(["A-1", "A-2", "A-10", "B-1", "B-2", "C-1"]),
    st.lists(st.sampled_from([0, 33.3, 50, 88, 100, ERROR, MISSING]), min_size=1, max_size=3),
    min_size=1,
)
weightings = st.dictionaries(st.sampled_from("abc"), st.sampled_from([0.1, 1, 15]))


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(grids, weightings, st.randoms())
def test_totals_follow_the_definition_in_any_order(grid, weights, chance):
    run = runs.in_memory({"v": grid}, weights=weights)
    (found,) = summarize(run).results
    means = {}
    for name, scores in grid.items():
        if scored := [score for score in scores if score not in (ERROR, MISSING)]:
            means.setdefault(runs.category_of(name), []).append(fmean(scored))

    assert sum(found.counts.values()) + found.missing == len(run.planned)
    if not means:
        assert found.score is None
        return
    assert found.score == pytest.approx(fmean(map(fmean, means.values()), [weights.get(name, 1) for name in means]))
    assert 0 <= found.interval.low <= found.score <= found.interval.high <= 100

    keys = chance.sample(run.planned, len(run.planned))
    plan = run.manifest.plan.model_copy(update={"keys": keys, "scenarios": run.manifest.plan.scenarios[::-1]})
    shuffled = replace(run, manifest=run.manifest.model_copy(update={"plan": plan}))
    assert summarize(shuffled).results[0].model_dump_json() == found.model_dump_json()

    running = RunningScore(plan)
    for record in filter(None, map(run.records.get, keys)):
        running.add(record)
    assert f"v {found.score:.1f}" in running.line()
