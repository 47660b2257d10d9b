import numpy as np
import pandas as pd

import bot
import data
from strategies.loading import find
from tests.markets import bars_of, random_walks
from tests.strategies.markets import members_on

nan = np.nan
APRIL = 65  # the first row of the second quarter


def test_equal_weight_trades_only_after_the_first_bar_of_a_quarter():
    fills = bot.backtest("equal-weight", random_walks(1, 200, start="2024-01-01")).fills
    assert fills["time"].dt.strftime("%m-%d").unique().tolist() == ["01-02", "04-02", "07-02", "10-02"]


def test_among_few_members_the_account_is_shared_out_whenever_one_comes_or_goes():
    bars = members_on(random_walks(1, 70, 4, start="2024-01-01"), S01=slice(10), S02=slice(30), S03=slice(20, None))
    targets = find("equal-weight").plan(bars).targets
    expected = [[1, 1, 1, 0], [1.5, 0, 1.5, 0], [1, 0, 1, 1], [1.5, 0, 0, 1.5], [1.5, 0, 0, 1.5]]
    np.testing.assert_allclose(targets[[0, 10, 20, 30, APRIL]] * 3, expected)


def test_the_others_make_room_for_a_late_listing():
    bars = bars_of(A=[100] * 6, B=[nan] * 3 + [100] * 3)
    fills = bot.backtest("equal-weight", bars, slippage_bps=0).fills
    assert fills.groupby("symbol")["shares"].sum().tolist() == [500, 500]


def test_one_joiner_among_many_waits_for_a_free_share():
    bars = random_walks(1, 70, 32, start="2024-01-01")
    targets = (
        find("equal-weight").plan(members_on(bars, S00=slice(20), S30=slice(10, None), S31=slice(30, None))).targets
    )
    assert (targets[:APRIL, 1:30] == 1 / 30).all()
    expected = [[1 / 30, 0, 0], [0, 1 / 30, 0], [0, 1 / 30, 0], [0, 1 / 31, 1 / 31]]
    assert targets[[10, 20, 30, APRIL]][:, [0, 30, 31]].tolist() == expected


def test_equal_weight_tracks_the_real_equal_weight_fund(shared):
    bars = data.load(shared / "market/sp500/prices", members=shared / "market/sp500/members.csv")
    equity = bot.backtest("equal-weight", bars, start="2007-06-01", slippage_bps=0).equity
    fund = data.load(shared / "market/series/RSP.csv")
    ours, theirs = (
        values.groupby(values.index.year).last().pct_change().loc[2008:2023]
        for values in (equity, pd.Series(fund.close[:, 0], fund.times))
    )
    assert len(ours) == 16
    assert ((ours - theirs).abs() < 0.025).all()
