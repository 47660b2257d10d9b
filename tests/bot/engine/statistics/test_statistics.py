import empyrical
import numpy as np
import pandas as pd
import pytest

import bot
import data
from bot.research import breakdown
from data.calendar import Calendar
from tests.markets import bars_of


def holding(returns, freq="B", **rules):
    """An account whose returns are these, bar for bar."""
    close = 100 * np.cumprod([1, *(1 + np.array(returns))])
    bars = bars_of(freq=freq, A={"close": close, "open": [100, *close[:-1]]})
    return bot.backtest("hold", bars, slippage_bps=0, **rules)


def test_agrees_with_empyrical():
    bars = data.load()
    result, hold = (bot.backtest(name, bars, start="2003-01-01", risk_free=0.02) for name in ("rise-fall", "hold"))
    returns = result.returns
    days = result.equity.index.to_series().diff().dt.days[1:]
    excess, market = (each.returns - 0.02 * days / 365 for each in (result, hold))
    pace = len(returns) / (days.sum() / 365.25)
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "cagr": empyrical.cagr(returns, annualization=pace),
        "volatility": empyrical.annual_volatility(returns),
        "sharpe": empyrical.sharpe_ratio(excess),
        "sortino": empyrical.sortino_ratio(excess),
        "calmar": empyrical.calmar_ratio(returns, annualization=pace),
        "max_drawdown": empyrical.max_drawdown(returns),
        "beta": empyrical.beta(excess, market),
        "alpha": pace * empyrical.alpha(excess, market, annualization=1),
    }
    assert {name: result.statistics[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_worked_values():
    assert holding([0.01, -0.01, 0.02, 0]).summary.sharpe == pytest.approx(6.148, abs=1e-3)
    assert holding([0.006] * 26, freq="W").summary.cagr == pytest.approx(1.006 ** (365.25 / 7) - 1, abs=1e-5)
    assert holding([0.1, -0.1, 0, 0.2, -0.01]).statistics["longest_drawdown"] == 2


def sessions(exchange):
    first, last = pd.to_datetime(["2018-01-04", "2023-12-28"]).date
    return pd.DatetimeIndex(Calendar(exchange).sessions(first, last))


def growing(times):
    """A price that grows 10% a calendar year. Each bar opens at the close before it."""
    close = pd.Series(100 * 1.1 ** ((times - times[0]) / pd.Timedelta(days=365.25)), times)
    return pd.DataFrame({"open": close.shift().fillna(100), "high": close, "low": close / 1.1, "close": close})


CALENDARS = {
    "Tokyo": lambda: [sessions("XTKS")],
    "New York and Tokyo": lambda: [sessions("XNYS"), sessions("XTKS")],
    "every day": lambda: [pd.date_range("2018", "2024")],
    "months": lambda: [pd.date_range("2018", "2024", freq="ME")],
    "a long closure": lambda: [sessions("XNYS").delete(slice(300, 380))],
    "hours": lambda: [pd.date_range("2018", "2020", freq="bh")],
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_growth_is_measured_by_the_calendar(calendar):
    bars = data.Bars.from_frames({f"S{i}": growing(times) for i, times in enumerate(CALENDARS[calendar]())})
    result = bot.backtest("hold", bars, slippage_bps=0)
    assert result.summary.cagr == pytest.approx(0.1, abs=1e-4)
    saver = bot.backtest("hold", bars, slippage_bps=0, deposit=1000).statistics
    assert saver["money_weighted_return"] == pytest.approx(0.1, abs=1e-4)
    swept = bot.sweep("hold", bars, {"cash": [100_000]}, slippage_bps=0)
    assert swept.table["cagr"][0] == result.summary.cagr


def test_a_session_that_spans_midnight_in_utc_is_in_one_month():
    days = pd.bdate_range("2024-01-22", "2024-02-09", tz="Australia/Sydney")
    times = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in days for hour in range(10, 16)])
    close = pd.Series(np.where(times.month == 2, 110.0, 100.0), times)
    result = bot.backtest("hold", data.Bars.from_frames({"A": close}), slippage_bps=0)
    assert breakdown.monthly_returns(result).loc[2024, [1, 2]].tolist() == pytest.approx([0, 0.1])


def test_earning_less_than_the_risk_free_rate_is_a_negative_sharpe():
    assert holding(np.tile([0.002, -0.002], 250) + 0.03 / 252, risk_free=0.05).summary.sharpe < 0


def test_trade_statistics():
    bars = bars_of(A=[100, 100, 110, 100, 96, 100, 102])
    targets = np.array([[1, 0, 1, 0, 1, 0, 0.0]]).T
    figures = bot.backtest(lambda _: targets, bars, shares=10, cash=2000, slippage_bps=0).statistics
    assert (figures["closed_trades"], figures["win_rate"], figures["profit_factor"]) == (3, 2 / 3, 120 / 40)
    assert figures["exposure"] == pytest.approx((1000 / 2000 + 1000 / 2100 + 1000 / 2060) / 7)
    assert figures["turnover"] == pytest.approx((2100 / 2000 + 1960 / 2100 + 2020 / 2060) * 365.25 / 8)


def test_open_and_closed_trades_share_the_profit():
    bars, targets = bars_of(A=[100, 100, 110, 100, 96]), np.array([[1, 0, 1, 1, 1.0]]).T
    figures = bot.backtest(lambda _: targets, bars, shares=10, cash=2000, slippage_bps=0).statistics
    assert (figures["open_profit"], figures["final_equity"]) == (-40, 2000 + 100 - 40)


@pytest.mark.parametrize("closes", [[5], [5, 5], [5] * 40])
def test_nothing_happening_gives_none_and_never_nan(closes):
    figures = bot.backtest("rise-fall", bars_of(A=closes)).statistics
    assert (figures["sharpe"], figures["total_return"], figures["win_rate"]) == (None, 0, None)
    assert all(value == value for value in figures.values())


@pytest.mark.parametrize("seed", range(30))
def test_drawdown_of_any_length_and_shape(seed):
    rng = np.random.default_rng(seed)
    result = holding(rng.normal(rng.choice([-0.003, 0, 0.01]), 0.02, rng.integers(1, 400)))
    equity = result.equity
    assert result.summary.max_drawdown == pytest.approx((equity / equity.cummax()).min() - 1, abs=1e-12)
