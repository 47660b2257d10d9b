"""From forecasts to weights."""

from dataclasses import replace

import numpy as np
import pytest

import bot
from data import InputError
from strategies import forecast, long_only, long_short, neural_neutral
from strategies.forecasting.forecaster import Forecast
from strategies.forecasting.walk_forward import Estimates
from tests.markets import industries, random_walks, rough_market

REVERSING = industries(0, rows=900, reversal=0.3, start="2010-01-04")


def outlook_of(bars, outlook):
    outlook = np.full(bars.close.shape, outlook)
    outlook[:40] = np.nan
    return Forecast(Estimates(*[outlook] * 5), np.zeros((len(bars), 5)))


def test_neutral_is_long_and_short_in_equal_amounts_within_the_equity():
    weights = neural_neutral(REVERSING)[40:]
    assert np.abs(weights.sum(axis=1)).max() < 1e-12
    assert 0.5 < np.abs(weights).sum(axis=1).max() <= 1 + 1e-12


def test_neutral_earns_a_planted_edge_without_the_market_and_needs_no_flag():
    result, market = (bot.backtest(name, REVERSING, start="2011") for name in ("neural-neutral", "hold"))
    assert result.summary.sharpe > 3
    assert abs(np.corrcoef(np.diff(np.log(result.equity)), np.diff(np.log(market.equity)))[0, 1]) < 0.15


def test_neutral_trades_through_gaps_and_delistings():
    assert len(bot.backtest("neural-neutral", rough_market(1, rows=400, symbols=8)).fills)


def test_neutral_needs_two_symbols():
    with pytest.raises(InputError, match="two symbols"):
        neural_neutral(random_walks(0, 300, 1))


def test_the_hedged_outlook_bets_on_no_industry():
    made = forecast(REVERSING)

    def between_industries(outlook):
        return outlook[400:].reshape(-1, 8, 3).mean(axis=1).std(axis=1).mean()

    assert between_industries(made.hedged) < between_industries(made.outlook) / 3


@pytest.mark.parametrize("trade", [long_only, long_short])
def test_a_gain_that_a_thin_stocks_impact_would_eat_is_left(trade):
    bars = random_walks(0, 100, 4)
    bars = replace(bars, traded=bars.traded.replacing(volume=np.tile([1e7, 1e7, 300, 300], (100, 1))))
    hopeful, blank = outlook_of(bars, [0.003, -0.003, 0.003, -0.003]), outlook_of(bars, 0.0)

    def tilted(**settings):
        return list(abs(trade(bars, hopeful, **settings) - trade(bars, blank, **settings))[-1] > 0.08)

    assert tilted() == [True, True, False, False]
    assert tilted(impact_cash=0) == [True] * 4
    assert tilted(cost_bps=40) == [False] * 4


def test_a_position_goes_once_the_outlook_behind_it_has():
    bars, outlook = random_walks(0, 300, 2), np.zeros((300, 2))
    outlook[:100] = 0.002, -0.002
    gross = np.abs(long_short(bars, outlook_of(bars, outlook))).sum(axis=1)
    assert gross[99] > 0.9
    assert gross[102] > 0.5  # not at once, for that would cost more than it is worth
    assert gross[-1] < 0.01


def test_the_run_says_how_large_the_account_is_unless_its_slippage_is_exact():
    bars = random_walks(0, 300)
    runs = (bot.backtest("neural", bars, cash=5e6, **rules) for rules in ({}, {"slippage_bps": 5}))
    assert [run.strategy.parameters["impact_cash"] for run in runs] == [5e6, 0]
