import functools
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from data import InputError
from strategies import hold
from strategies.loading import find
from tests.markets import bars_of

BARS = bars_of(A=[1, 1], B=[1, 1])
HALVES = np.full((2, 2), 0.5)


def test_only_the_built_in_hold_buys_once():
    @functools.wraps(hold)
    def halved(bars):
        return hold(bars) / 2

    assert find("hold").buy_once and find(hold).buy_once
    assert not any(find(other).buy_once for other in (halved, lambda bars: hold(bars), "crossover"))


NOT_NUMBERS = {
    "complex": HALVES + 0j,
    "masked complex": np.ma.masked_array(HALVES + 1j),
    "text": HALVES.astype(str),
    "bytes": HALVES.astype(bytes),
    "text in a list": [["0.5", 0.5], [0.5, 0.5]],
    "text among objects": np.array([["0.5", 0.5], [0.5, 0.5]], object),
    "complex among objects": np.array([[1j, 0.5], [0.5, 0.5]], object),
    "text in a frame": pd.DataFrame({"A": ["0.5", "0.5"], "B": 0.5}),
    "dates": np.zeros((2, 2), "datetime64[D]"),
    "durations": np.zeros((2, 2), "timedelta64[D]"),
    "dates in a frame": pd.DataFrame({"A": BARS.times, "B": 0.5}),
    "records": np.zeros((2, 2), [("weight", float)]),
    "ragged": [[0.5, 0.5], [0.5]],
    "a dictionary": {"A": 0.5, "B": 0.5},
}


@pytest.mark.parametrize("name", NOT_NUMBERS)
def test_targets_that_are_not_real_numbers_are_refused(name):
    with pytest.raises(InputError, match="must return real numbers"):
        find(lambda bars: NOT_NUMBERS[name]).plan(BARS)


@pytest.mark.parametrize(
    "targets",
    [
        [[None, 0], [True, Decimal(0)]],
        np.array([[np.nan, 0], [1, 0]], np.float32),
        np.ma.masked_array([[7, 0], [1, 0]], [[True, False], [False, False]]),
        pd.DataFrame({"A": pd.array([None, 1], "Int64"), "B": [False, False]}),
    ],
    ids=["objects", "float32", "masked", "nullable"],
)
def test_real_numbers_of_any_type_are_taken(targets):
    np.testing.assert_array_equal(find(lambda bars: targets).plan(BARS).targets, [[np.nan, 0], [1, 0]])
