"""From forecasts to weights."""

from dataclasses import replace

import numpy as np
import pytest

import bot
from data import InputError
from strategies import forecast, long_only, long_short, neural_neutral, vol_target
from strategies.forecasting.forecaster import Forecast
from strategies.forecasting.walk_forward import Estimates
from tests.commands import sinnbot
from tests.markets import from_returns, industries, random_walks, rough_market, write_files

REVERSING = industries(0, rows=900, reversal=0.3, start="2010-01-04")


def outlook_of(bars, outlook):
    outlook = np.full(bars.close.shape, outlook)
    outlook[:40] = np.nan
    return Forecast(Estimates(*[outlook] * 5), np.zeros((len(bars), 5)))


def drifting(drifts, rows):
    """A market in which each symbol has its own drift, which may change with time."""
    return from_returns(np.random.default_rng(0).normal(0, 0.01, (rows, np.shape(drifts)[-1])) + drifts)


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
    bars = drifting([0.01, -0.01, 0.01, -0.01], 100)
    bars = replace(bars, traded=bars.traded.replacing(volume=np.tile([1e7, 1e7, 300, 300], (100, 1))))
    hopeful, blank = outlook_of(bars, [0.003, -0.003, 0.003, -0.003]), outlook_of(bars, 0.0)

    def tilted(**settings):
        return list(abs(trade(bars, hopeful, **settings) - trade(bars, blank, **settings))[-1] > 0.08)

    assert tilted() == [True, True, False, False]
    assert tilted(impact_cash=0) == [True] * 4
    assert tilted(cost_bps=40) == [False] * 4


def test_a_position_goes_once_the_outlook_behind_it_has():
    bars, outlook = drifting([0.005, -0.005], 300), np.zeros((300, 2))
    outlook[:100] = 0.002, -0.002
    gross = np.abs(long_short(bars, outlook_of(bars, outlook))).sum(axis=1)
    assert gross[99] > 0.9
    assert gross[102] > 0.5  # not at once, for that would cost more than it is worth
    assert gross[-1] < 0.01


def test_the_run_says_how_large_the_account_is_unless_its_slippage_is_exact():
    bars = random_walks(0, 300)
    runs = (bot.backtest("neural", bars, cash=5e6, **rules) for rules in ({}, {"slippage_bps": 5}))
    assert [run.strategy.parameters["impact_cash"] for run in runs] == [5e6, 0]


def test_the_strategies_stand_down_when_the_edge_goes_and_come_back_with_it():
    edge = np.repeat([1, -1, 1], 500)[:, None] * np.array([0.002, -0.002])
    bars = drifting(edge, len(edge))
    made = outlook_of(bars, [0.002, -0.002])
    gross = np.abs(long_short(bars, made)).sum(axis=1)
    assert min(gross[499], gross[-1]) > 0.9
    assert not gross[800:1000].any()
    np.testing.assert_array_equal(long_only(bars, made)[800:1000], vol_target(bars)[800:1000])
    assert long_only(bars, made)[-1, 0] > 1.3 * vol_target(bars)[-1, 0]


def test_a_gain_that_is_gone_by_the_next_open_earns_no_trust():
    bars = random_walks(0, 400, 6)
    bars = replace(bars, traded=bars.traded.replacing(open=bars.close, high=bars.close, low=bars.close))
    overnight = np.roll(bars.close, -1, axis=0) / bars.close - 1
    assert np.abs(long_short(bars, outlook_of(bars, overnight), cost_bps=20))[200:].mean() < 0.01
    earnable = np.roll(overnight, -1, axis=0)
    assert np.abs(long_short(bars, outlook_of(bars, earnable), cost_bps=20))[200:].mean() > 0.1


def test_an_edge_that_costs_eat_earns_no_trust():
    signs = np.tile([[1, -1], [-1, 1]], (300, 1))
    bars = drifting(0.002 * np.roll(signs, 1, axis=0), len(signs))
    made = outlook_of(bars, 0.01 * signs)
    cheap, dear = (np.abs(long_short(bars, made, cost_bps=bps))[-1].sum() for bps in (1, 30))
    assert cheap > 0.9
    assert dear == 0


@pytest.mark.parametrize("to_weights", [long_only, long_short])
def test_a_forecast_of_other_bars_is_refused(to_weights):
    bars = REVERSING.head(60)
    these, others = bars.only(bars.symbols[:3]), bars.only(bars.symbols[3:6])
    later = REVERSING.rows(slice(1, 61)).only(these.symbols)
    for made in (forecast(these.head(50)), forecast(bars), forecast(others), forecast(later), forecast(these).hedged):
        with pytest.raises(InputError, match="those same bars"):
            to_weights(these, made)


def test_neutral_is_mostly_in_cash_on_random_walks():
    markets = (random_walks(seed, 1000, 20, start="2015-01-05") for seed in range(3))
    assert np.mean([np.abs(neural_neutral(bars)[504:]).sum(axis=1).mean() for bars in markets]) < 0.1


@pytest.mark.parametrize("command", ["forecast", "signals neural", "signals neural-neutral"])
def test_the_output_says_whether_the_network_is_trusted(command, tmp_path):
    markets = {"is trusted now with 100%": REVERSING.head(245), "is not trusted now": REVERSING.head(41)}
    for words, bars in markets.items():
        folder = write_files(bars, tmp_path / str(len(bars)))
        assert words in " ".join(sinnbot(*command.split(), folder).out.split())
