"""The volume cap and the impact of an order."""

import numpy as np
import pytest

import bot
import data
from tests.bot.engine.test_books import fills, trade
from tests.markets import bars_of


def test_an_order_waits_out_a_bar_with_no_trading():
    result = trade(bars_of(A={"close": [100, 100, 90], "volume": [500, 0, 500]}), [1] * 3)
    assert fills(result) == [(2, "A", 10, 90)]
    assert result.cuts["reason"].iloc[0] == "no trading"


@pytest.mark.parametrize("stray", [None, 0, 1, 5])
def test_an_index_trades_as_with_no_volume_at_all(stray):
    close, volume, targets = 100 + np.arange(9) % 2, np.arange(9) == stray, [1, 1, 0, 0, 1, 1, 0, 1, 1]
    with_zeros, without = (
        trade(bars_of(A={"close": close, "low": 99, "volume": each}), targets) for each in (volume, np.nan)
    )
    assert fills(with_zeros) == fills(without) and len(without.fills) == 5


def test_an_index_whose_source_stops_reporting_volume_trades_again():
    bars = bars_of(A={"close": 100 + np.arange(60) % 2, "volume": (np.arange(60) < 10) * 1e6})
    assert [fill[0] for fill in fills(trade(bars, [0] * 40 + [1] * 20))] == [41]


def test_by_default_an_order_gets_a_tenth_of_each_bars_volume():
    bars = bars_of(A={"close": [100] * 5, "volume": 40})
    assert trade(bars, [1] * 5).fills["shares"].tolist() == [4, 4, 2]
    assert trade(bars, [1] * 5, max_volume=0.2).fills["shares"].tolist() == [8, 2]
    assert trade(bars, [1] * 5, max_volume=0).fills["shares"].tolist() == [10]


@pytest.mark.parametrize(("volume", "price"), [(1e6, 100.05), (1000, 100.125), (250, 100.25)])
def test_slippage_is_five_basis_points_or_the_impact_if_that_is_more(volume, price):
    """A range of 4% stands for a volatility of 2.5%, and 10 shares are a hundredth of 1,000."""
    bars = bars_of(A={"close": [100] * 2, "low": 96, "volume": volume})
    assert trade(bars, [1] * 2, cash=2000, shares=10, slippage_bps=None).fills["price"].item() == pytest.approx(price)
    assert trade(bars, [1] * 2, cash=2000, shares=10, slippage_bps=1).fills["price"].item() == pytest.approx(100.01)


def test_small_orders_in_large_stocks_cost_five_basis_points(shared):
    bars = data.load(*(shared / f"market/stocks/{name}.csv" for name in ("HD", "JPM", "MSFT")))
    default, flat = (bot.backtest("crossover", bars, **rules) for rules in ({}, {"slippage_bps": 5, "max_volume": 0}))
    assert default.equity.equals(flat.equity) and default.liquidity_note is None


def test_thin_stocks_get_no_fill_above_a_tenth_of_the_volume_and_the_result_says_so(shared):
    bars = data.load(*(shared / f"market/random/{name}.csv.gz" for name in ("NVNI", "OUST", "PORT", "SOBR", "WGS")))
    result = bot.backtest("rise-fall", bars)
    traded = result.fills.query("reason != 'delisted'").groupby(["time", "symbol"])["shares"].sum().abs()
    volume = bars.frame(bars.traded.volume).stack().loc[traded.index]
    assert len(traded) > 500 and (traded <= volume / 10 + 1e-6).all()
    assert f"ends at {result.summary.final_equity:,.0f}" in result.liquidity_note
