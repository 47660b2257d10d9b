"""Deposits, withdrawals and margin."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import bot
import data
from data import InputError
from strategies import rebalance
from tests.bot.engine.test_books import fills, hold, trade
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks

nan = np.nan


def test_a_deposit_arrives_on_the_first_bar_of_each_period_and_is_invested_at_the_next_open():
    result = trade(bars_of(freq="3D", A=[10] * 5, B=[20] * 5), [0.6] * 5, [0.2] * 5, deposit=100, deposit_every="week")
    assert result.equity.tolist() == [1000, 1000, 1000, 1100, 1100]
    assert fills(result)[2:] == [(4, "A", 6, 10), (4, "B", 1, 20)]
    assert (result.statistics["deposited"], result.summary.total_return, result.summary.max_drawdown) == (100, 0, 0)


def test_what_is_too_little_for_a_share_adds_up():
    result = trade(bars_of(freq="W", A=[400] * 10), [1] * 10, cash=400, deposit=500, deposit_every="week")
    assert result.positions["A"].iloc[-1] == 1 + 8 * 500 / 400


def test_hold_keeps_a_late_listings_share_of_each_deposit():
    result = hold(
        bars_of(freq="W", A=[10] * 5, B=[nan, nan, nan, 10, 10]), cash=1000, deposit=200, deposit_every="week"
    )
    assert result.positions.iloc[-1].tolist() == [80, 80]


@pytest.mark.parametrize("deposit", [3000, -1000])
def test_returns_are_time_weighted_and_the_money_weighted_one_is_beside_them(deposit):
    bars = random_walks(2, symbols=1)
    plain, saver = hold(bars), hold(bars, deposit=deposit)
    for name in "total_return", "sharpe", "max_drawdown":
        assert saver.statistics[name] == pytest.approx(plain.statistics[name], abs=2e-3)
    paid = saver.ledger.query("kind == 'deposit'")
    years = np.array([(bars.times[-1] - time).days / 365.25 for time in (bars.times[0], *paid["time"])])
    rate = brentq(lambda r: np.r_[100_000, paid["cash"]] @ (1 + r) ** years - saver.summary.final_equity, -0.9, 1)
    assert saver.statistics["money_weighted_return"] == pytest.approx(rate) and saver.deposited == 45 * deposit
    assert plain.statistics["money_weighted_return"] == plain.summary.cagr


def test_a_withdrawal_is_no_drawdown_and_takes_no_more_than_there_is():
    result = trade(bars_of(freq="W", A=[10] * 6), [1] * 6, deposit=-400, deposit_every="week", halt_drawdown=0.1)
    assert result.equity.tolist() == [1000, 1000, 600, 200, 0, 0]
    assert result.fills["shares"].tolist() == [100, -40, -40, -20]
    assert (result.deposited, result.summary.total_return, result.summary.max_drawdown) == (-1000, 0, 0)


def test_the_whole_account_bears_the_night_before_a_withdrawal():
    result = trade(bars_of(A=[100, 100, 100, 95, 100, 100]), [1] * 6, deposits={"2024-01-03": -500})
    assert result.summary.max_drawdown == pytest.approx(-0.05) and abs(result.summary.total_return) < 0.003
    assert result.deposited == -500


def test_a_fall_before_the_sales_makes_a_withdrawal_smaller_and_bankrupts_nobody():
    result = trade(bars_of(A=[100, 100, 100, 80, 70, 70]), [1] * 6, deposits={"2024-01-03": -900})
    assert result.deposited == -760 and result.equity.min() == 30


def test_an_emptied_account_invests_a_later_deposit():
    result = trade(bars_of(A=[10] * 7), [1] * 7, deposits={"2024-01-02": -5000, "2024-01-05": 300, "2030-01-01": 1})
    assert result.equity.tolist() == [1000, 1000, 0, 0, 300, 300, 300] and result.positions["A"].iloc[-1] == 30
    assert "emptied the account on 2024-01-03" in result.notes[0] and "after the last bar" in result.notes[1]


@pytest.mark.parametrize(
    "text",
    [
        "date,amount\n2024-01-06,1500.50\n2024-01-03,-200\n2023-01-01,9\n",
        "My savings\n\nDatum;Betrag\n06.01.2024;1.500,50\n\n03.01.2024;-200\n31.12.2023;9\n",
        '"Jan 6, 2024","$1,500.50"\n"Jan 3, 2024",(200)\n"Jan 1, 2024",9',
    ],
)
def test_a_dated_table(tmp_path, text):
    (tmp_path / "saved.csv").write_text(text)
    series = pd.Series([1500.5, -200], pd.to_datetime(["2024-01-06", "2024-01-03"]))
    for table in series, tmp_path / "saved.csv":
        result = trade(bars_of(A=[10] * 6), [0] * 6, deposits=table)
        assert result.equity.tolist() == [1000, 1000, 1000, 800, 800, 2300.5]
    assert "left out: 1" in result.notes[0]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"deposit_every": "moon"}, "deposit_every"),
        ({"deposits": {"2024-01-02": "x"}}, "must be a number"),
        ({"deposits": "no.csv"}, "no.csv"),
        ({"gross_limit": 4, "maintenance_margin": 0.3}, "under 1 / gross_limit"),
    ],
)
def test_bad_flows_are_named(rules, said):
    with pytest.raises(InputError, match=said):
        hold(bars_of(A=[1, 1]), **rules)


def test_the_yardsticks_get_the_same_flows():
    found = sinnbot(
        "compare",
        "--strategy",
        "crossover",
        "--deposit",
        "500",
        "--start",
        "2010",
        "--benchmark",
        "IBM",
        "--out",
        "/dev/null",
        "--json",
    ).json
    assert {each["deposited"] for each in (found["strategies"] | found["yardsticks"]).values()} == {38 * 500}


def test_a_monthly_saver_in_sixty_forty(shared):
    bars = data.load(*(shared / f"market/etfs/{name}.csv" for name in ("IEF", "SPY")))
    result = bot.backtest(
        lambda bars: rebalance(np.tile([0.4, 0.6], (len(bars), 1)), bars), bars, deposit=500, slippage_bps=0
    )
    assert result.deposited == 128_000 and result.summary.final_equity == pytest.approx(906_000, rel=0.005)


def test_a_gross_limit_above_one_borrows_and_pays_for_it():
    result = trade(bars_of(freq="73D", A=[10, 10, 11]), [2] * 3, gross_limit=2, margin_rate=0.1)
    assert result.positions["A"].iloc[-1] == 200
    assert (result.statistics["margin_interest"], result.equity.iloc[-1]) == (20, 1000 + 200 - 20)


def test_a_margin_call_sells_down_to_the_limit():
    result = trade(bars_of(A=[10, 10, 7, 6.5, 6.5, 6.5]), [2] * 6, gross_limit=2, margin_rate=0)
    assert fills(result)[1:] == [(4, "A", -108, 6.5)] and "Margin calls" in result.notes[0]
    assert result.exposure["held"].iloc[-1] == pytest.approx(2, abs=0.01)


def test_a_short_account_gets_a_margin_call_without_a_loan():
    result = trade(bars_of(A=[10, 10, 17, 17, 30]), [-1] * 5, short=True, whole_shares=True)
    assert fills(result) == [(1, "A", -100, 10), (3, "A", 83, 17)] and result.equity.iloc[-1] == 300 - 17 * 13


def test_max_positions_holds_a_target_strategy_back_until_there_is_a_place():
    result = trade(bars_of(B=[10] * 4, A=[10] * 4), [0.5] * 4, [0.5, 0.5, 0, 0], max_positions=1)
    assert fills(result) == [(1, "A", 50, 10), (3, "A", -50, 10), (3, "B", 50, 10)]


def test_interest_on_cash_is_not_taken_for_skill():
    bars = random_walks(2, symbols=1)
    idle = bot.backtest(lambda bars: np.zeros(bars.close.shape), bars, interest=0.05)
    assert idle.rules.risk_free == 0.05 and idle.summary.sharpe is None
    assert bot.backtest("hold", bars, interest=0.05, risk_free=0).rules.risk_free == 0
