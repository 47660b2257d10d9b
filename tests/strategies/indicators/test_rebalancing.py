import numpy as np
import pandas as pd
import pytest

import bot
import data
from data import InputError
from strategies import above, rebalance, returns, top_k
from strategies.loading import find
from tests.markets import bars_of, rough_market
from tests.strategies.markets import coin_and_stock, members_on

nan = np.nan
FLAT = bars_of(A=[1] * 50, B=[1] * 50)
# B is shut for the first week of February.
LONG_HOLIDAY = bars_of(A=100 + np.arange(60.0), B=np.where((np.arange(60) >= 22) & (np.arange(60) < 29), nan, 100))


def halves(bars, every="month"):
    return rebalance(np.full(bars.close.shape, 0.5), bars, every)


def rebalance_days(strategy, bars):
    return [bars.label(row) for row in find(strategy).plan(bars).rebalance_rows]


def test_takes_the_first_bar_of_each_period():
    bars = bars_of("2024-01-30", A=[1] * 5)
    assert rebalance(np.arange(5.0)[:, None], bars)[:, 0].tolist() == [0, 0, 2, 2, 2]
    assert rebalance(np.arange(5.0), bars, "week")[:, 0].tolist() == [0, 0, 0, 0, 4]


@pytest.mark.parametrize(
    "strategy",
    [
        halves,
        lambda bars: halves(bars) * 0.8,
        lambda bars: np.where(bars.close > 0, halves(bars), 0),
        lambda bars: bars.frame(halves(bars)).clip(upper=0.4),
        lambda bars: (halves(bars) + halves(bars, "quarter")) / 2,
        lambda bars: np.hstack([halves(bars.only(["A"])), halves(bars.only(["B"]))]),
    ],
    ids=["plain", "scaled", "filtered", "frame", "blended", "in parts"],
)
def test_its_rows_reach_the_plan_whatever_is_done_with_the_result(strategy):
    assert rebalance_days(strategy, FLAT) == ["2024-01-01", "2024-02-01", "2024-03-01"]


def test_one_call_leaves_no_rows_for_another():
    def fails(bars):
        halves(bars)
        raise ValueError

    with pytest.raises(InputError):
        find(fails).plan(FLAT)
    halves(FLAT)
    assert rebalance_days("crossover", FLAT) == []


def test_waits_two_rows_at_most_for_a_symbol_on_holiday():
    counts = np.arange(8.0)[:, None] + [0, 0]
    holiday = bars_of("2024-01-30", A=[1] * 8, B=[1, 1, nan, 1, 1, 1, 1, 1])
    assert rebalance(counts, holiday).T.tolist() == [[0, 0, 0, 3, 3, 3, 3, 3]] * 2
    away = bars_of("2024-01-30", A=[1] * 8, B=[1, 1] + [nan] * 6)
    assert rebalance_days(halves, away) == ["2024-01-30", "2024-02-05"]
    assert rebalance_days(halves, members_on(away, B=slice(0))) == ["2024-01-30", "2024-02-01"]


@pytest.mark.parametrize(
    "weights",
    [
        lambda bars: np.full(bars.close.shape, 0.5),
        lambda bars: above(bars.close, 0) / 2,
        lambda bars: np.where(bars.close > 0, 0.5, 0),
        lambda bars: (bars.close > 0) / (bars.close > 0).sum(axis=1, keepdims=True),
        lambda bars: top_k(bars.close, 2) / 2,
    ],
    ids=["fixed", "NaN when shut", "zero when shut", "shared among the open", "picked"],
)
@pytest.mark.parametrize("every", ["day", "week", "month"])
@pytest.mark.parametrize("bars", [LONG_HOLIDAY, coin_and_stock([1] * 70, [1] * 70)], ids=["holiday", "weekends"])
def test_a_shut_symbol_is_not_sold_for_it(weights, every, bars):
    assert (find(lambda bars: rebalance(weights(bars), bars, every)).plan(bars).targets == 0.5).all()


def test_a_symbol_that_is_dead_or_not_yet_listed_gets_nothing():
    rows = np.arange(70)
    bars = bars_of(A=[1] * 70, DEAD=np.where(rows < 5, 1, nan), LATE=np.where(rows < 30, nan, 1))
    taken = rebalance(np.full((70, 3), 0.3), bars)
    assert taken[[0, 35, 50]].tolist() == [[0.3, 0.3, 0], [0.3, 0.3, 0], [0.3, 0, 0.3]]


def test_a_frame_is_matched_by_its_labels_and_a_wrong_shape_is_named():
    assert (rebalance(pd.DataFrame({"B": 0.4, "A": 0.6}, FLAT.times), FLAT) == [0.6, 0.4]).all(axis=None)
    with pytest.raises(InputError, match=r"shape \(50, 2\)"):
        rebalance([0.6, 0.4], FLAT)


@pytest.mark.parametrize("every", ["day", "week", "month"])
def test_is_causal_through_gaps_and_changes_of_members(every):
    bars = members_on(rough_market(3, rows=140), S0=slice(8, 100), S1=slice(30, None), S2=slice(5, None), S3=slice(0))
    strategy = find(lambda bars: rebalance(returns(bars.close) * 30, bars, every))
    whole = strategy.plan(bars)
    for rows in range(1, len(bars)):
        part = strategy.plan(bars.head(rows))
        np.testing.assert_array_equal(part.targets, whole.targets[:rows])
        np.testing.assert_array_equal(part.rebalance_rows, whole.rebalance_rows[whole.rebalance_rows < rows])


def test_a_rotation_trims_the_winner_that_it_keeps():
    bars = bars_of("2024-01-29", A=[100, 100, 300, 300, 300, 300], B=[100] * 6, C=[100] * 6)

    def rotation(bars):
        return rebalance(np.where((bars.times.month == 1)[:, None], [0.5, 0.5, 0], [0.5, 0, 0.5]), bars)

    fills = bot.backtest(rotation, bars, slippage_bps=0).fills
    held = fills.groupby("symbol")["shares"].sum() * bars.close[-1]
    assert held.tolist() == pytest.approx([100_000, 0, 100_000])


def test_sixty_forty_trades_every_month_like_a_plain_loop(shared):
    bars = data.load(*(shared / f"market/etfs/{symbol}.csv" for symbol in ("SPY", "IEF")))
    weights = {"SPY": 0.6, "IEF": 0.4}
    result = bot.backtest(lambda bars: rebalance(pd.DataFrame(weights, bars.times), bars), bars, slippage_bps=0)
    months = bars.times.to_period("M")
    assert len(result.plan.rebalance_rows) == months.nunique() == 257
    assert result.plan.rebalance_rows[-1] == len(bars) - 1  # so the last has no open to fill at
    assert result.fills["time"].dt.to_period("M").nunique() == 256
    closes = bars.frame(bars.close)
    monthly = pd.concat([closes[~months.duplicated()], closes[-1:]]).pct_change()[1:]
    looped = 100_000 * (1 + monthly @ pd.Series(weights)).prod()
    assert result.equity.iloc[-1] == pytest.approx(looped, rel=0.02)
    assert result.equity.iloc[-1] == pytest.approx(533_000, rel=0.01)


def last_days(bars, every="month"):
    return rebalance_days(lambda bars: rebalance(np.full(bars.close.shape, 0.5), bars, every, on="last"), bars)


def test_on_last_knows_the_last_trading_day_without_a_later_bar():
    bars = bars_of("2024-02-26", A=[1] * 24)  # these end on 28 March, the day before Good Friday
    assert last_days(bars) == ["2024-02-29", "2024-03-28"]
    assert last_days(bars.head(23)) == ["2024-02-29"]
    targets = rebalance(np.arange(24.0), bars, on="last")[:, 0]
    np.testing.assert_array_equal(targets, [nan] * 3 + [3] * 20 + [23])


def test_on_last_takes_the_next_bar_after_an_unexpected_closure():
    bars = bars_of("2024-01-29", A=[1] * 6)
    assert last_days(bars.rows([0, 1, 3, 4, 5])) == ["2024-02-01"]


def test_on_last_waits_for_the_weekend_of_a_market_that_trades_then():
    assert last_days(bars_of("2024-03-01", "D", COIN=[1] * 35)) == ["2024-03-31"]


@pytest.mark.parametrize("every", ["day", "week", "month"])
def test_on_last_is_causal_through_gaps_and_changes_of_members(every):
    bars = members_on(rough_market(3, rows=140), S0=slice(8, 100), S1=slice(30, None))
    whole = last_days(bars, every)
    for rows in range(1, len(bars)):
        assert last_days(bars.head(rows), every) == [day for day in whole if day <= bars.label(rows - 1)]


def test_on_is_first_or_last():
    with pytest.raises(InputError, match='on="first" or on="last"'):
        rebalance(FLAT.close, FLAT, on="end")
