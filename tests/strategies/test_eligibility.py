"""With a list of members, only that row's members are held, and nothing else has a say."""

from dataclasses import replace

import numpy as np
import pytest

import bot
from data import InputError
from strategies import forecast, rank, rebalance, returns, top_k, vol_target
from strategies.forecasting.forecaster import forget
from strategies.loading import BUILT_IN, find
from strategies.look_ahead.check import QUICK_PROBES, look_ahead
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks, write_files
from tests.strategies.markets import members_on, with_outsider, with_prices_times

nan = np.nan
LEAVES = 420


def momentum(bars):
    return rebalance(top_k(returns(bars.close, 20), 2) / 2, bars, "week")


def ranked(bars):
    return rank(returns(bars.close, 5)) / 5


def index():
    """Its moves reverse, so that the network earns a say. One symbol joins late, and another leaves."""
    moves = np.random.default_rng(0).normal(size=(800, 6))
    for row in range(1, len(moves)):
        moves[row] -= 0.3 * moves[row - 1]
    return members_on(from_returns(moves * 0.01), S01=slice(350, None), S02=slice(LEAVES))


INDEX = index()
STRATEGIES = [*BUILT_IN, momentum, ranked]


def test_a_non_member_is_not_bought_and_a_leaver_is_sold():
    bars = members_on(bars_of(A=[100] * 6, B=[100] * 6, C=[100] * 6), B=slice(2, 4), C=slice(0))
    fills = bot.backtest(lambda bars: np.full(bars.close.shape, 0.25), bars).fills
    assert list(zip(fills["time"].dt.day, fills["symbol"], fills["shares"] > 0, strict=True)) == [
        (2, "A", True),
        (4, "B", True),
        (8, "B", False),
    ]


def test_non_members_do_not_make_a_strategy_ready():
    prices = np.arange(100.0, 200)
    bars = members_on(bars_of(NEW=np.where(prices < 120, nan, prices), OUT=prices), OUT=slice(0))
    assert bot.backtest("crossover", bars).times[0] == bars.times[20 + 29]
    with pytest.raises(InputError, match="Too little history"):
        bot.backtest("crossover", bars.head(45))


@pytest.mark.parametrize("name", ["hold", "crossover", "rise-fall", "equal-weight"])
def test_n_is_the_number_of_members_with_prices(name):
    rows = np.arange(200)
    rising = 100 * 1.01**rows
    bars = bars_of(A=rising, B=rising, UNPRICED=rising * nan, DEAD=np.where(rows < 5, rising, nan), OUT=rising)
    targets = find(name).plan(members_on(bars, B=slice(150, None), OUT=slice(0))).targets
    assert targets[[149, 150]][:, [0, 1, 4]].tolist() == [[1, 0, 0], [0.5, 0.5, 0]]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "outsider",
    [random_walks(5, 800, 1), random_walks(5, 1800, 1, start="1999-01-01", freq="D")],
    ids=["same days", "other days"],
)
def test_a_symbol_that_is_never_a_member_changes_no_target(strategy, outsider):
    both = with_outsider(INDEX, outsider)
    alone, beside = find(strategy).plan(INDEX), find(strategy).plan(both)
    np.testing.assert_array_equal(beside.targets[both.times.isin(INDEX.times), 1:], alone.targets)
    assert both.times[beside.rebalance_rows].tolist() == INDEX.times[alone.rebalance_rows].tolist()
    assert not np.nan_to_num(beside.targets[:, 0]).any()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_prices_after_leaving_change_no_target(strategy):
    factor = np.ones(INDEX.close.shape)
    factor[LEAVES:, 2] = np.random.default_rng(0).uniform(0.5, 2, len(INDEX) - LEAVES)
    changed = with_prices_times(INDEX, factor)
    np.testing.assert_array_equal(find(strategy).plan(changed).targets, find(strategy).plan(INDEX).targets)


def test_only_members_are_forecast_and_a_joiner_is_already_warmed_up():
    made = forecast(INDEX)
    np.testing.assert_array_equal(~np.isnan(made.expected[340:]), INDEX.members[340:])
    assert np.nanstd(made.outlook) > 0


@pytest.mark.parametrize("row", [300, 790])
def test_remembered_forecasts_are_not_used_for_other_members(row):
    membership = INDEX.members.copy()
    membership[row:, 3] = False
    membership[-3:] = False
    others = replace(INDEX, membership=membership)
    forget()
    fresh = forecast(others).expected
    forget()
    assert not np.array_equal(forecast(INDEX).expected[-5, 0], fresh[-5, 0])
    np.testing.assert_array_equal(forecast(others).expected, fresh)
    forget()
    forecast(others.head(len(others) - 1))
    np.testing.assert_array_equal(forecast(others).expected, fresh)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_nothing_looks_ahead_at_the_members(strategy):
    check = look_ahead(find(strategy), INDEX.head(540), most=QUICK_PROBES, before_each=forget)
    assert (check.leak, check.probed) == (None, QUICK_PROBES)


def test_sizing_by_risk_keeps_a_share_for_a_market_that_is_shut_overnight():
    minutes = np.arange(288 * 4)
    prices = 100 + minutes % 2 * 0.001
    bars = bars_of(freq="5min", COIN=prices, STOCK=np.where(minutes % 288 < 78, prices, nan))
    assert (vol_target(bars)[288:, 0] == 0.5).all()


def test_signals_shows_a_leaver_and_counts_the_other_non_members(tmp_path):
    prices = write_files(bars_of(IN=[100] * 3, LEFT=[100] * 3, OUT=[100] * 3), tmp_path / "prices")
    (tmp_path / "members.csv").write_text("symbol,start,end\nIN,2020-01-01,\nLEFT,2020-01-01,2024-01-03\n")
    command = "signals", "equal-weight", prices, "--members", tmp_path / "members.csv"
    changes = {row["symbol"]: (row["change"], row["target"]) for row in sinnbot(*command, "--json").json["signals"]}
    assert changes == {"IN": ("buy", 1), "LEFT": ("sell", 0), "OUT": ("not a member", 0)}
    shown = sinnbot(*command).out
    assert "OUT" not in shown
    assert "not being members: 1 of the 3" in shown
