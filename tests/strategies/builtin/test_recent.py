"""Targets that are worked out from the last rows alone have the bits of a backtest's."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from strategies import long_only, long_short
from strategies.builtin.recent import targets_needed_from
from strategies.forecasting.forecaster import Forecast
from strategies.forecasting.walk_forward import Estimates
from tests.markets import bars_of

ROWS, WANTED = 6000, 5990


def market(trouble, freq):
    """Symbol B has the trouble."""
    rng, fields, members = np.random.default_rng(0), {}, np.ones((ROWS, 3), bool)
    for name in "ABC":
        close = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, ROWS)))
        dividend = np.where(np.arange(ROWS) % 500 == 7, 0.5, 0)
        fields[name] = {"close": close, "volume": rng.uniform(1e3, 9e3, ROWS), "dividend": dividend}
    close, volume = fields["B"]["close"], fields["B"]["volume"]
    match trouble:
        case "thin":
            close[(rng.random(ROWS) < 0.6) & (fields["B"]["dividend"] == 0)] = np.nan
        case "dead":
            close[2000:], fields["B"]["dividend"][2000:] = np.nan, 0
        case "back again":
            close[3000:WANTED], fields["B"]["dividend"][3000:] = np.nan, 0
        case "no more volume":
            volume[3000:] = np.nan
        case "a member again":
            members[3000:WANTED, 1] = False
    bars = replace(bars_of("2000-01-03", freq, **fields), membership=members)
    outlook = np.where(members & ~np.isnan(bars.close), rng.normal(0, 0.002, members.shape), np.nan)
    return bars, Forecast(Estimates(*[outlook.astype(np.float32)] * len(Estimates._fields)), np.empty(0))


def test_a_tilt_that_nothing_has_held_up_for_long_is_exactly_none_either_way():
    bars, made = market("none", "B")
    made.stored.hedged[3000:] = 0
    with targets_needed_from(WANTED):
        recent = long_short(bars, made)
    assert not recent[WANTED:].any() and not long_short(bars, made)[WANTED:].any()


@pytest.mark.parametrize("freq", ["B", "h"])
@pytest.mark.parametrize("weights", [long_only, long_short])
@pytest.mark.parametrize("trouble", ["none", "thin", "dead", "back again", "no more volume", "a member again"])
def test_the_rows_wanted_are_a_backtests_and_the_others_have_no_opinion(trouble, weights, freq, monkeypatch):
    # Random tilts earn no trust, so it is made to follow every bit of their record instead.
    monkeypatch.setattr(sys.modules[weights.__module__], "trust", lambda sharpe: 1 / (1 + sharpe**2))
    bars, made = market(trouble, freq)
    whole = weights(bars, made)
    with targets_needed_from(WANTED):
        recent = weights(bars, made)
    np.testing.assert_array_equal(recent[WANTED:], whole[WANTED:])
    assert np.isnan(recent[:WANTED]).all() and np.nanmax(whole[WANTED:]) > 0
