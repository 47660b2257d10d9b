"""Worked cases: small tables of bars with the right answer known by hand."""

import arch.data.sp500
import numpy as np
import pandas as pd
import pytest

import bot
import data
from data import InputError
from strategies import crossover, rise_fall, strategy
from tests.markets import bars_of

nan = np.nan


def trade(bars, *columns, band=0.0, **rules):
    """Whole shares, 1,000 of cash and no costs, unless stated."""
    fixed = strategy(band=band)(lambda bars: np.array(columns, float).T)
    return bot.backtest(fixed, bars, **{"whole_shares": True, "slippage_bps": 0, "cash": 1000} | rules)


def fills(result):
    rows = result.bars.times.get_indexer(result.fills["time"])
    return [(row, *fill) for row, fill in zip(rows, result.fills[["symbol", "shares", "price"]].values, strict=True)]


def test_rise_fall_signals():
    targets = rise_fall(bars_of(A=[100, 98, 96, 99, 101, 104, 102, 98]))
    assert targets[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 1, 0]


def test_a_rise_of_exactly_the_threshold_counts():
    assert rise_fall(bars_of(A=[12.00, 12.60, 11.97]))[:, 0].tolist() == [0, 1, 0]


def test_fills_at_the_next_open_with_slippage():
    result = trade(bars_of(A={"close": [100, 104], "open": [99, 103]}), [0.5, 0.5], slippage_bps=10)
    assert fills(result) == [(1, "A", 5, pytest.approx(103.103))]


def test_a_buy_is_cut_to_the_cash_and_says_so():
    result = trade(bars_of(A=[100, 110]), [1, 1])
    assert fills(result) == [(1, "A", 9, 110)]
    assert result.equity.iloc[-1] == 9 * 110 + 10
    assert result.cuts[["shares", "reason"]].values.tolist() == [[1, "not enough cash"]]
    assert result.exposure.iloc[-1].tolist() == [1, 0.99]


@pytest.mark.parametrize("order", ["AZ", "ZA"])
def test_sales_fund_buys_in_any_order(order):
    prices, targets = {"A": [50] * 3, "Z": [100] * 3}, {"A": [0, 1, 1], "Z": [1, 0, 0]}
    result = trade(bars_of(**{name: prices[name] for name in order}), *(targets[name] for name in order))
    assert result.positions.iloc[-1].to_dict() == {"A": 20, "Z": 0}


def test_cash_that_fits_exactly_buys_every_share():
    assert fills(trade(bars_of(A=[0.1, 0.1]), [1, 1], cash=0.3)) == [(1, "A", 3, 0.1)]


def test_profit_is_after_fees():
    result = trade(bars_of(A=[100, 100, 100.10]), [1, 0, 0], cash=2000, shares=10, min_fee=1)
    assert result.trades["profit"].tolist() == [-1]
    assert result.statistics["win_rate"] == 0


def test_a_gapped_stop_fills_at_the_open_and_locks_the_symbol():
    result = trade(bars_of(A=[100, 100, 88, 88, 88, 88, 88]), [1] * 7, stop_loss=0.05, cooldown=3)
    assert fills(result) == [(1, "A", 10, 100), (2, "A", -10, 88), (6, "A", 10, 88)]


def test_a_flat_target_unlocks_a_stopped_symbol():
    result = trade(bars_of(A=[100, 100, 88, 88, 88, 88]), [1, 1, 1, 0, 1, 1], stop_loss=0.05)
    assert fills(result)[2:] == [(5, "A", 10, 88)]


def test_the_stop_wins_when_both_levels_are_touched():
    bars = bars_of(A={"close": [100] * 3, "high": [100, 100, 120], "low": [100, 100, 90]})
    assert fills(trade(bars, [1] * 3, stop_loss=0.05, take_profit=0.1))[1] == (2, "A", -10, 95)
    assert fills(trade(bars, [1] * 3, take_profit=0.1))[1] == (2, "A", -10, pytest.approx(110))


def test_a_split_is_not_a_fall():
    bars = bars_of(A={"close": [400, 400, 101, 101], "split": [1, 1, 4, 1]})
    for result in trade(bars, [1] * 4, cash=4000, trailing_stop=0.1), trade(bars, [1] * 4, cash=4000, stop_loss=0.1):
        assert (len(result.fills), result.positions["A"].iloc[-1], result.equity.iloc[-1]) == (1, 40, 4040)
    assert rise_fall(bars_of(A={"close": [300, 400, 101], "split": [1, 1, 4]}), fall=0.1)[-1, 0] == 1


def test_profit_across_a_split_with_an_order_open():
    result = trade(bars_of(A={"close": [80, 80, 41], "split": [1, 1, 2]}), [1, 0, 0], cash=8000)
    assert fills(result) == [(1, "A", 100, 80), (2, "A", -200, 41)]
    assert result.trades["profit"].tolist() == [200]


def test_a_fraction_left_by_a_split_is_paid_in_cash():
    result = trade(bars_of(A={"close": [300, 300, 200], "split": [1, 1, 1.5]}), [1] * 3)
    assert (result.positions["A"].iloc[-1], result.equity.iloc[-1]) == (4, 1000)


def test_a_dividend_makes_up_for_its_drop():
    as_traded = bars_of(A={"close": [100, 100, 99], "dividend": [0, 0, 1]})
    assert as_traded.close[:, 0] == pytest.approx(100)
    for bars in as_traded, bars_of(A=[99, 99, 99]):
        assert trade(bars, [1] * 3).summary.total_return == 0


@pytest.mark.parametrize("close", [28, 30, 36])
def test_a_stop_on_an_ex_dividend_day_does_not_depend_on_its_close(close):
    """The open and the dividend of 70 make up the 100 that was paid, so the stop moves from 95 to 28.50."""
    day = {"open": [100, 100, 30], "low": [100, 100, 28], "high": [100, 100, 36], "dividend": [0, 0, 70]}
    result = trade(bars_of(A=day | {"close": [100, 100, close]}), [1] * 3, stop_loss=0.05)
    assert fills(result)[1] == (2, "A", -10, pytest.approx(28.5))


def test_what_is_left_of_a_deposit_buys_a_share_as_soon_as_it_can():
    bars = bars_of(A=[100, 100, 100, 100, 100, 50, 50, 50, 50])
    result = trade(bars, [1] * 9, deposits=f"{bars.label(2)}=150")
    assert fills(result) == [(1, "A", 10, 100), (3, "A", 1, 100), (6, "A", 1, 50)]


def test_a_holding_that_was_too_small_to_keep_is_bought_again_once_it_can_be():
    bars = bars_of(A=[100, 100, 100, 100, 40, 40, 40, 40])
    result = trade(bars, [0.1, 0.1] + [0.05] * 6)
    assert fills(result) == [(1, "A", 1, 100), (3, "A", -1, 100), (5, "A", 1, 40)]


def test_a_dividend_is_reinvested_unless_the_holding_is_being_sold():
    bars = bars_of(A={"close": [100, 100, 50, 50], "dividend": [0, 0, 50, 0]})
    assert fills(trade(bars, [1, 1, 1, 1]))[1:] == [(3, "A", 10, 50)]
    assert fills(trade(bars, [1, 1, 0, 0]))[1:] == [(3, "A", -10, 50)]


def test_holding_by_dividends_equals_holding_by_adjusted_close(shared):
    path = shared / "market/etfs/SPY.csv"
    table = pd.read_csv(path)
    by_dividends = bars_of(SPY={"close": table["Close"], "open": table["Open"], "dividend": table["Dividends"]})
    paid, adjusted = (bot.backtest("hold", bars).summary.final_equity for bars in (by_dividends, data.load(path)))
    assert paid == pytest.approx(adjusted, rel=0.01)


def test_a_holding_without_bars_is_stale_and_then_delisted():
    bars = bars_of(A=[50, 50] + [nan] * 35, B=[1] * 37)
    stale = trade(bars.head(31), [0.5] * 2 + [0] * 29, [0] * 31)
    assert (len(stale.fills), stale.equity.iloc[-1], stale.stale) == (1, 1000, {"A": "2024-01-02"})
    gone = trade(bars, [0.5] * 37, [0] * 37)
    assert fills(gone)[1:] == [(31, "A", -10, 50)]
    assert "delisted" in gone.notes[0]


def test_a_late_listing_signals_when_its_own_window_is_full():
    bars = bars_of(A=np.arange(1.0, 11), B=[nan] * 5 + [1, 2, 3, 4, 5])
    assert np.isnan(crossover(bars, 1, 3)).sum(axis=0).tolist() == [2, 7]
    assert bot.backtest("crossover", bars, set={"fast": 1, "slow": 3}).equity.notna().all()


def test_fees_add_up_and_have_a_minimum():
    bars = bars_of(A=[100, 100])
    assert trade(bars, [0.5] * 2, fee_bps=10, fee_per_share=0.02).fills["fee"].item() == 0.6
    assert trade(bars, [0.5] * 2, fee_bps=10, min_fee=2).fills["fee"].item() == 2


def test_interest_accrues_by_calendar_day():
    result = trade(bars_of(freq="73D", A=[1, 1]), [0, 0], interest=0.05)
    assert result.equity.iloc[-1] == pytest.approx(1010, abs=0.011)


def test_a_short_pays_dividends_and_the_borrow_fee():
    bars = bars_of(freq="73D", A={"close": [100, 100, 90], "dividend": [0, 0, 1]})
    result = trade(bars, [-1] * 3, short=True, borrow_fee=0.1)
    assert result.equity.iloc[-1] == pytest.approx(1000 + 100 - 10 - 20, abs=0.011)
    assert result.trades["profit"].item() == pytest.approx(70)


def test_a_flip_closes_one_trade_and_opens_another():
    result = trade(bars_of(A=[100] * 4), [1, -1, 1, 1], short=True)
    assert result.fills["shares"].tolist() == [10, -10, -10, 10, 10]
    assert result.trades["side"].tolist() == ["long", "short", "long"]


def test_a_bankrupt_account_stops():
    result = trade(bars_of(A=[100, 100, 250, 250, 10]), [-1] * 5, short=True)
    assert result.equity.iloc[-1] == -500
    assert (result.summary.cagr, result.notes) == (-1, ["Trading stopped on 2024-01-03: bankrupt."])


def test_caps_on_position_and_exposure():
    bars = bars_of(A=[10, 10], B=[10, 10])
    assert trade(bars, [0.8] * 2, [0.2] * 2, max_position=0.3).fills["shares"].tolist() == [30, 20]
    assert trade(bars, [0.8] * 2, [0.2] * 2, max_exposure=0.5).fills["shares"].tolist() == [40, 10]


def test_a_drawdown_halts_for_good():
    result = trade(bars_of(A=[100, 100, 80, 80, 200, 200]), [1, 1, 1, 0, 1, 1], halt_drawdown=0.2)
    assert result.fills["reason"].tolist() == ["target", "drawdown halt"]


def test_a_band_trades_only_when_the_weight_is_far_enough_off():
    bars = bars_of(A=[10, 10, 12, 12, 30, 30])
    assert [fill[0] for fill in fills(trade(bars, [0.5] * 6, band=0.25))] == [1, 5]
    assert [fill[0] for fill in fills(trade(bars, [0.5] * 6))] == [1]


def test_a_target_stands_through_nan_and_from_before_the_start():
    result = trade(bars_of(A=[100] * 5), [1, nan, nan, nan, nan], start="2024-01-03")
    assert fills(result) == [(3, "A", 10, 100)]


def test_twenty_one_equal_parts_are_not_over_the_limit():
    assert len(bot.backtest("hold", bars_of(**{f"S{j}": [10, 10] for j in range(21)})).fills) == 21


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([0, np.inf], [0, 0], "inf of A on 2024-01-02"),
        ([0, 0], [0, -0.1], "of B on 2024-01-02. Short selling is off"),
        ([0.7, nan], [0, 0.6], "of A on 2024-01-02, and a gross weight of 1.3"),
        ([0], [0], r"shape \(1, 2\)"),
        ([nan, nan], [nan, nan], "Too little history"),
    ],
)
def test_bad_targets_are_named(a, b, message):
    with pytest.raises(InputError, match=message):
        trade(bars_of(A=[1, 1], B=[1, 1]), a, b)


@pytest.mark.parametrize("rule", [{"cash": -1}, {"stop_loss": 5}, {"fee_bps": nan}, {"fees_bps": 1}, {"cash": "a"}])
def test_bad_rules_are_named(rule):
    with pytest.raises(InputError, match=next(iter(rule))):
        bot.backtest("hold", bars_of(A=[1, 1]), **rule)


def test_agrees_with_other_engines_on_the_sp500():
    bars = data.Bars.from_frames({"SP500": arch.data.sp500.load()})
    summary = bot.backtest("crossover", bars, shares=10, fee_bps=5, slippage_bps=0).summary
    assert (summary.closed_trades, summary.final_equity) == (88, 104_305.83)


def test_a_trades_return_is_on_the_most_that_was_at_stake():
    result = trade(bars_of(A=[100, 100, 100, 100, 110]), [1, 0.5, 1, 0, 0])
    assert result.trades[["invested", "return"]].values.tolist() == [[1000, 0.1]]


def test_a_halted_holding_that_reopens_lower_takes_the_loss():
    result = trade(bars_of(A=[100, 100, *[nan] * 40, 20, 20], B=[1] * 44), [1] * 44, [0] * 44)
    assert (result.positions["A"].iloc[-1], result.equity.iloc[-1]) == (10, 200)
    assert result.trades["profit"].sum() == -800 and "traded again" in result.notes[-1]


def test_cash_from_a_wrong_delisting_that_was_spent_is_raised_again():
    bars = bars_of(A=[100, 100, *[nan] * 40, 20, 20, 20], B=[10] * 45)
    result = trade(bars, [1] * 2 + [0] * 43, [0] * 35 + [1] * 10)
    assert result.positions.iloc[40].tolist() == [0, 100]
    assert (result.positions.iloc[-1].tolist(), result.equity.iloc[-1]) == ([0, 15], 200)


def test_a_buy_with_no_cash_and_no_sale_is_not_ordered():
    result = trade(bars_of(A=[100, 200, 200, 200], B=[10] * 4), [0.5] * 4, [0, 0.5, 0.5, 0.5])
    assert result.cuts[["time", "reason"]].values.tolist() == [[result.times[1], "not enough cash"]]


def hold(bars, **rules):
    return bot.backtest("hold", bars, **{"slippage_bps": 0} | rules)


def test_hold_spends_an_equal_share_of_the_starting_cash_on_each_listing():
    bars = bars_of(A=[1, 1, 4, 4, 4, 4, 4, 4], B=[nan] * 3 + [1] * 5, C=[nan] * 5 + [1, 1, 10])
    assert hold(bars).summary.final_equity == pytest.approx(500_000, abs=0.2)


def test_a_late_listings_share_is_not_spent_on_a_gap_up_elsewhere():
    result = hold(bars_of(A=[100, 125, 125, 125], B=[nan, nan, 10, 10]), cash=1000, whole_shares=True)
    assert fills(result) == [(1, "A", 4, 125), (3, "B", 50, 10)]


def test_hold_finishes_a_capped_purchase_with_its_own_share():
    bars = bars_of(A={"close": [10] * 7, "volume": 200}, B=[10, 10, 50, 50, 50, 50, 50])
    assert hold(bars, cash=1000).positions.iloc[-1].tolist() == [50, 50]


def test_hold_buys_the_late_listings_among_real_stocks(shared):
    bars = data.load(*(shared / f"market/stocks/{name}.csv" for name in ("AAPL", "GM", "JPM", "META", "TSLA")))
    bought = bot.backtest("hold", bars).fills.groupby("symbol").first()
    # Each is sized at its first close, and TSLA opened 8% above that.
    assert (bought["shares"] * bought["price"]).between(19_000, 21_500).tolist() == [True] * 5


def test_alpha_and_beta_of_hold_with_a_stop_are_against_plain_hold():
    bars = data.load()
    stopped, plain = bot.backtest("hold", bars, trailing_stop=0.05), bot.backtest("hold", bars)
    beta = stopped.returns.cov(plain.returns) / plain.returns.var()
    assert stopped.statistics["beta"] == pytest.approx(beta) and beta < 0.5
    assert plain.statistics["beta"] == pytest.approx(1)


def test_a_strategy_can_say_that_it_sells_short():
    assert (
        bot.backtest(strategy(short=True)(lambda bars: -bars.close / 200), bars_of(A=[100] * 2)).positions.iat[-1, 0]
        < 0
    )
