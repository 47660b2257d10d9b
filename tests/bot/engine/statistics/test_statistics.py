import empyrical
import numpy as np
import pytest

import bot
import data
from tests.markets import bars_of


def holding(returns, freq="B", **rules):
    """An account whose returns are these, bar for bar."""
    close = 100 * np.cumprod([1, *(1 + np.array(returns))])
    bars = bars_of(freq=freq, A={"close": close, "open": [100, *close[:-1]]})
    return bot.backtest("hold", bars, slippage_bps=0, **rules)


def test_agrees_with_empyrical():
    bars = data.load()
    result, hold = (bot.backtest(name, bars, start="2003-01-01", risk_free=0.02) for name in ("rise-fall", "hold"))
    returns, rate = result.returns, 1.02 ** (1 / 252) - 1
    beta = empyrical.beta(returns, hold.returns)
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "cagr": empyrical.cagr(returns),
        "volatility": empyrical.annual_volatility(returns),
        "sharpe": empyrical.sharpe_ratio(returns, rate),
        "sortino": empyrical.sortino_ratio(returns, rate),
        "calmar": empyrical.calmar_ratio(returns),
        "max_drawdown": empyrical.max_drawdown(returns),
        "beta": beta,
        "alpha": 252 * empyrical.alpha(returns, hold.returns, rate, annualization=1),
    }
    assert {name: result.statistics[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_worked_values():
    assert holding([0.01, -0.01, 0.02, 0]).summary.sharpe == pytest.approx(6.148, abs=1e-3)
    assert holding([0.006] * 26, freq="W").summary.cagr == pytest.approx(0.365, abs=1e-3)
    assert holding([0.1, -0.1, 0, 0.2, -0.01]).statistics["longest_drawdown"] == 2


def test_earning_less_than_the_risk_free_rate_is_a_negative_sharpe():
    assert holding(np.tile([0.002, -0.002], 250) + 0.03 / 252, risk_free=0.05).summary.sharpe < 0


def test_trade_statistics():
    bars = bars_of(A=[100, 100, 110, 100, 96, 100, 102])
    targets = np.array([[1, 0, 1, 0, 1, 0, 0.0]]).T
    figures = bot.backtest(lambda _: targets, bars, shares=10, cash=2000, slippage_bps=0).statistics
    assert (figures["closed_trades"], figures["win_rate"], figures["profit_factor"]) == (3, 2 / 3, 120 / 40)
    assert figures["exposure"] == pytest.approx((1000 / 2000 + 1000 / 2100 + 1000 / 2060) / 7)
    assert figures["turnover"] == pytest.approx((2100 / 2000 + 1960 / 2100 + 2020 / 2060) * 252 / 6)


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
