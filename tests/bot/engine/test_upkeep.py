"""Orders that the strategy did not ask for wait until the minimum fee is under 1% of them."""

import numpy as np
import pytest

import bot
from strategies import buy, rebalance
from tests.bot.engine.test_books import fills, hold, trade
from tests.bot.engine.test_orders import scripted
from tests.markets import bars_of

FEE = {"min_fee": 5, "whole_shares": False}


def test_small_dividends_cost_no_fees():
    paying = {"close": [100] * 100, "dividend": [0, 0, 0, 0, 0.56] * 20}
    result = hold(bars_of(**dict.fromkeys("ABCDEFGH", paying)), cash=10_000, min_fee=5)
    assert result.statistics["fees"] == 40 and result.statistics["dividends"] > 1000


def test_dividends_add_up_until_they_are_worth_the_fee():
    bars = bars_of(A={"close": [100] * 9, "dividend": [0, 0, 5, 0, 5, 0, 5, 0, 0]})
    assert fills(trade(bars, [0.5] * 9, cash=10_000, **FEE)) == [(1, "A", 50, 100), (7, "A", 7.5, 100)]


def test_deposits_add_up_until_they_are_worth_the_fee():
    result = trade(bars_of(freq="W", A=[100] * 8), [1] * 8, cash=1005, deposit=200, deposit_every="week", **FEE)
    assert fills(result) == [(1, "A", pytest.approx(10, abs=0.01), 100)] + [
        (row, "A", pytest.approx(5.95, abs=0.01), 100) for row in (4, 7)
    ]


def test_a_fee_that_waiting_would_not_shrink_holds_nothing_back():
    result = trade(
        bars_of(A={"close": [100] * 4, "dividend": [0, 0, 1, 0]}), [0.5] * 4, fee_bps=200, whole_shares=False
    )
    assert fills(result)[1:] == [(3, "A", 0.05, 100)]


def test_drift_is_left_until_it_is_worth_the_fee():
    bars = bars_of(freq="MS", A=[100, 100, 104, 104, 140, 140])
    rules = {"cash": 10_000, "slippage_bps": 0} | FEE
    monthly = bot.backtest(lambda bars: rebalance(np.full(bars.close.shape, 0.5), bars), bars, **rules)
    for result in monthly, trade(bars, [0.5] * 6, band=0.01, **rules):
        assert [row for row, *_ in fills(result)] == [1, 5]


def test_upkeep_is_not_cut_down_to_less_than_its_fee_is_worth():
    bars = bars_of(A=[100, 100, 50, 50, 50], B=[100] * 5)
    result = trade(bars, [0.2] * 5, [0.798] * 5, cash=10_000, band=0.25, **FEE)
    assert len(result.fills) == 2 and result.cuts["reason"].tolist() == ["not enough cash"]


def test_a_small_change_of_target_a_small_order_and_a_small_exit_still_go():
    bars = bars_of(A=[10] * 4)
    assert len(trade(bars, [0.02, 0.03, 0, 0], **FEE).fills) == 3
    assert len(scripted(bars, {0: buy(shares=1), 1: buy(shares=1)}, **FEE)[0].fills) == 2


@pytest.mark.parametrize(("invested", "sales"), [(0.125, 1), (0.1, 0)])
def test_a_small_withdrawal_comes_from_spare_cash_or_from_one_holding(invested, sales):
    bars = bars_of(**{name: [100] * 6 for name in "ABCDEFGH"})
    result = trade(bars, *[[invested] * 6] * 8, cash=10_000, deposits={"2024-01-03": -50}, **FEE)
    assert result.statistics["fees"] == 5 * (8 + sales) and result.deposited == -50


def test_an_overdraft_that_is_less_than_the_fee_sells_nothing():
    bars = bars_of(A=[100, 100, 100, 99.9, 99.9, 99.9])
    result = trade(bars, [1] * 6, cash=10_000, deposits={"2024-01-03": -1000}, **FEE)
    assert result.fills["reason"].tolist()[1:] == ["withdrawal"] and result.deposited == -1000
