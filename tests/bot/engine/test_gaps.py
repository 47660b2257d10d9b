"""A symbol keeps its orders, stops and counters through a gap in its bars, even one long enough for a delisting."""

import numpy as np
import pytest

import bot
from bot.engine.account import Account
from bot.paper.store.state import decode, encode
from strategies import buy, flatten, move_stops, per_bar
from tests.bot.engine.test_books import fills, trade
from tests.bot.engine.test_orders import scripted
from tests.markets import bars_of

SHORT_AND_LONG = pytest.mark.parametrize("gap", [1, 29, 30, 35])


def halted(before, gap, after):
    closes = [*before, *[np.nan] * gap, *after]
    return bars_of(A=closes, B=[1] * len(closes))


def own_trades(result):
    """Each fill as (row, shares, price), without the cashing out that a long gap brings and then undoes."""
    found = zip(fills(result), result.fills["reason"], strict=True)
    return [(row, shares, price) for (row, _, shares, price), reason in found if reason != "delisted"]


def forty_bars(bars):
    def step(bar, position, account):
        if bar.starts:
            return buy(shares=10)
        if position.bars_held == 40 and position.entries == 1:
            return flatten()

    return per_bar(step, starts=(np.arange(len(bars)) == 0)[:, None] & np.array([True, False]))


@SHORT_AND_LONG
def test_bars_held_counts_the_symbols_own_bars(gap):
    result = bot.backtest(forty_bars, halted([100] * 31, gap, [100] * 15), slippage_bps=0, check=False)
    assert own_trades(result) == [(1, 10, 100), (31 + gap + 11, -10, 100)]


@SHORT_AND_LONG
@pytest.mark.parametrize("exit_", [flatten(stop_price=95, good_for=2), move_stops(stop_loss_price=95), flatten()])
def test_an_exit_or_a_moved_stop_works_at_the_open_after_a_gap(gap, exit_):
    result, _ = scripted(halted([100] * 3, gap, [85, 70]), {0: buy(shares=10), 2: exit_}, {})
    assert own_trades(result) == [(1, 10, 100), (3 + gap, -10, 85)]
    assert result.equity.iloc[-1] == 10_000 - 150


@SHORT_AND_LONG
@pytest.mark.parametrize(("good_for", "bought"), [(2, 0), (3, 10)])
def test_good_for_counts_the_symbols_own_bars(gap, good_for, bought):
    result, _ = scripted(halted([100] * 2, gap, [100, 90]), {0: buy(shares=10, limit_price=95, good_for=good_for)}, {})
    assert result.positions["A"].iloc[-1] == bought


@SHORT_AND_LONG
def test_a_target_of_zero_is_sold_at_the_open_after_a_gap(gap):
    result = trade(halted([100] * 3, gap, [85, 70]), [1, 1] + [0] * (gap + 3), [0] * (gap + 5))
    assert own_trades(result) == [(1, 10, 100), (3 + gap, -10, 85)]


@SHORT_AND_LONG
def test_a_lock_counts_the_symbols_own_bars(gap):
    bars = halted([100, 100, 80], gap, [80] * 5)
    rules = {"stop_loss": 0.1, "cooldown": 3}
    by_target = trade(bars, [1] * len(bars), [0] * len(bars), **rules)
    by_step, _ = scripted(bars, {row: buy(shares=10) for row in range(len(bars)) if row != 1}, {}, **rules)
    assert own_trades(by_target)[2] == own_trades(by_step)[2] == (6 + gap, 10, 80)


def test_an_account_that_is_halted_meanwhile_buys_nothing_after_a_gap():
    bars = bars_of(A=[100] + [np.nan] * 35 + [90, 90], B=[100] * 33 + [50] * 5)
    result, _ = scripted(bars, {0: buy(shares=1, limit_price=95, good_for=5)}, {0: buy(shares=90)}, halt_drawdown=0.2)
    assert set(result.fills["symbol"]) == {"B"}


def resting_stop(bars):
    def step(bar, position, account):
        if bar.row == 0:
            return buy(shares=10)
        if bar.row == 1:
            return flatten(stop_price=95, good_for=20)

    return per_bar(step, row=np.arange(len(bars))[:, None] + np.array([0, 100]))


def test_a_suspended_order_survives_being_stored():
    whole = bot.backtest(resting_stop, bars := halted([100] * 3, 35, [85, 70]), slippage_bps=0, check=False)
    account = Account(whole.strategy, bars, whole.rules)
    entries = []
    for row in range(len(bars)):
        entries += account.settle(row).tolist() + account.decide(row, whole.plan).tolist()
        account = Account(whole.strategy, bars, whole.rules, decode(encode(account.state(row))))
    assert entries == whole.entries.tolist() and own_trades(whole)[-1] == (38, -10, 85)


@pytest.mark.parametrize(("event", "held"), [("frozen", 0), ("renamed", 0), ("taken back", 10)])
def test_a_resting_order_outlasts_a_freeze_and_a_rename(event, held):
    bars = bars_of(A=[100, 100, 100, 85], B=[100, 100, 100, 85])
    whole = bot.backtest(resting_stop, bars, slippage_bps=0, check=False)
    account = Account(whole.strategy, bars, whole.rules)
    account.trade(whole.plan, 0, 2)
    account.settle(2)
    if event == "renamed":
        account.rename(2, "A", "B")
    account.decide(2, whole.plan, frozen={"A"}, withdrawn={"A"} if event == "taken back" else ())
    account.settle(3)
    assert sum(account.state(3).positions["shares"]) == held
