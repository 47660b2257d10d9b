import numpy as np
import pytest

from strategies import rise_fall
from tests.markets import bars_of


def plainly(closes, rise, fall):
    inside, turning_point = False, np.inf
    for price in closes:
        if np.isnan(price):
            yield np.nan
            continue
        turning_point = max(turning_point, price) if inside else min(turning_point, price)
        if price <= turning_point * (1 - fall) if inside else price >= turning_point * (1 + rise):
            inside, turning_point = not inside, price
        yield 0.5 * inside


@pytest.mark.parametrize("seed", range(20))
def test_rise_fall_follows_its_rule_over_late_listings_and_gaps(seed):
    rng = np.random.default_rng(seed)
    rise, fall = rng.uniform(0.005, 0.25, 2)
    whole, ragged = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, (2, 900)), axis=1))
    ragged[: rng.integers(200)] = ragged[rng.random(900) < 0.05] = ragged[500:570] = np.nan
    expected = np.array([list(plainly(closes, rise, fall)) for closes in (whole, ragged)]).T
    np.testing.assert_array_equal(rise_fall(bars_of(A=whole, B=ragged), rise, fall), expected)
