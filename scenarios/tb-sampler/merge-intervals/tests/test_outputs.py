import runpy

import pytest


@pytest.fixture
def merge():
    return runpy.run_path("/app/intervals.py")["merge"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], []),
        ([(5, 6), (1, 2)], [(1, 2), (5, 6)]),
        ([(1, 4), (3, 6)], [(1, 6)]),
        ([(1, 2), (2, 3)], [(1, 3)]),
        ([(1, 9), (2, 3), (8, 10)], [(1, 10)]),
    ],
)
def test_merges(merge, given, expected):
    assert merge(given) == expected


def test_leaves_its_input_alone(merge):
    given = [(5, 6), (1, 2)]
    merge(given)
    assert given == [(5, 6), (1, 2)]
