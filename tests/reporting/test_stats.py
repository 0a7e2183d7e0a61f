import itertools
import random
from statistics import fmean

import pytest

from pytest_termbench.reporting.stats import difference_interval, pass_at_k, pass_hat_k, score_interval

TRIALS = 1000


def ends(interval):
    return interval.low, interval.high


@pytest.mark.parametrize(
    ("passed", "n", "expected"), [(5, 10, (22.65, 77.35)), (0, 10, (0, 32.78)), (40, 40, (89.49, 100))]
)
def test_all_or_nothing_scores_give_the_agresti_coull_interval(passed, n, expected):
    # With m = n + z² and p = (passed + z²/2) / m, it is p ± z·√(p(1 - p) / (m - 1)).
    assert ends(score_interval([100] * passed + [0] * (n - passed), [1] * n)) == pytest.approx(expected, abs=0.01)


def test_all_or_nothing_changes_give_the_bonett_price_interval():
    # Of 40, 2 were gained and 10 lost: p = 3/42 and q = 11/42, so p - q ± z·√((p + q - (p - q)²) / 41).
    interval = difference_interval([100] * 2 + [-100] * 10 + [0] * 28, [1] * 40)
    assert ends(interval) == pytest.approx((-35.73, -2.36), abs=0.01)


def test_equal_scores_do_not_claim_certainty():
    assert score_interval([100], [1]).low < 20
    assert difference_interval([-100] * 3, [1] * 3).high > 0
    assert difference_interval([0] * 40, [1] * 40).low < -5


def test_weight_on_few_scenarios_widens_the_interval():
    even, uneven = (score_interval([0, 100] * 10, weights) for weights in ([1] * 20, [9, 9] + [1] * 18))
    assert uneven.low < even.low - 5


def test_pass_rates_agree_with_counting_every_draw():
    for passed, k in itertools.product(range(6), range(1, 6)):
        draws = list(itertools.combinations([True] * passed + [False] * (5 - passed), k))
        assert pass_at_k(5, passed, k) == pytest.approx(fmean(map(any, draws)))
        assert pass_hat_k(5, passed, k) == pytest.approx(fmean(map(all, draws)))


LAYOUTS = {
    "3 scenarios": [(3, 1)],
    "10 scenarios": [(10, 1)],
    "8 categories of 5": [(5, weight) for weight in (10, 10, 15, 10, 20, 15, 10, 10)],
    "lopsided": [(2, 5), (20, 1)],
}


def simulate(layout, skill, attempts, drop=None):
    """The share of intervals that hold the truth. Scenarios differ in difficulty, and categories in mean."""
    chance = random.Random(0)
    slots = [
        (weight / size, skill * (1 - 0.1 * (index % 3)))
        for index, (size, weight) in enumerate(layout)
        for _ in range(size)
    ]
    weights = [weight for weight, _ in slots]
    truth = 100 * fmean([mean for _, mean in slots], weights)

    def score(ease):
        return 100 * sum(chance.random() < ease for _ in range(attempts)) / attempts

    held = 0
    for _ in range(TRIALS):
        eases = [chance.betavariate(mean, 1 - mean) for _, mean in slots]
        if drop is None:
            interval, wanted = score_interval([score(ease) for ease in eases], weights), truth
        else:
            changes = [score(ease * (1 - drop)) - score(ease) for ease in eases]
            interval, wanted = difference_interval(changes, weights), -drop * truth
        held += interval.low <= wanted <= interval.high
    return held / TRIALS


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("skill", "attempts"), [(0.05, 1), (0.5, 1), (0.6, 5), (0.97, 1)])
def test_intervals_hold_the_truth(layout, skill, attempts):
    # Where two scenarios carry most of the weight, one lucky pass moves the score further than the interval allows.
    assert simulate(LAYOUTS[layout], skill, attempts) >= (0.9 if layout == "lopsided" else 0.95)
    assert simulate(LAYOUTS[layout], skill, attempts, drop=0.2) >= 0.95


def test_intervals_are_not_needlessly_wide():
    assert simulate(LAYOUTS["8 categories of 5"], 0.5, 1) <= 0.98
    assert 0.93 <= simulate(LAYOUTS["8 categories of 5"], 0.5, 1, drop=0) <= 0.98
