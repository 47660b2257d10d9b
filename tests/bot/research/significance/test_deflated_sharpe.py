"""The deflated Sharpe ratio, against Bailey and López de Prado's worked values."""

import numpy as np
import pytest
from scipy import optimize, stats

import bot
from bot.research.significance import trials
from bot.research.significance.deflated_sharpe import (
    expected_maximum_sharpe,
    probabilistic_sharpe,
    significance_of,
    track_record_needed,
)
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks

GRID = {"fast": range(2, 22, 2), "slow": range(30, 130, 10)}


def test_probabilistic_sharpe():
    assert probabilistic_sharpe(0.458, 24, skew=-2.448, kurtosis=10.164) == pytest.approx(0.913361, abs=1e-6)


def test_deflated_sharpe():
    hurdle = expected_maximum_sharpe(100, 0.5 / 250)
    assert probabilistic_sharpe(2.5 / 250**0.5, 1250, -3, 10, above=hurdle) == pytest.approx(0.900397, abs=1e-6)


def published_example():
    """A result with an annual Sharpe ratio of 2.5 over 1,250 bars of 250 a year, skew -3 and kurtosis 10.

    Returns that take two values have a kurtosis of 1 plus their skew squared, as these must.
    """
    falls = round(1250 * (1 - 3 / 13**0.5) / 2)
    scores = stats.zscore(np.random.default_rng(0).permutation(np.arange(1250) >= falls), ddof=1)
    returns = np.r_[0, (scores + 2.5 / 250**0.5) * 0.01]
    return bot.backtest("hold", from_returns(returns[:, None]), slippage_bps=0)


@pytest.mark.parametrize("ruined", [[], [-25.0]])
@pytest.mark.parametrize("centre", [0, 0.8])
def test_the_published_example_through_the_trial_log(centre, ruined):
    result = published_example()
    others = np.random.default_rng(1).normal(0, 1, 99 - len(ruined))
    best = result.summary.sharpe
    scale = optimize.brentq(lambda k: np.var([*centre + k * others, best], ddof=1) - 0.5 * 252 / 250, 0.1, 2)
    varied = {"setting": (range(99), np.arange(99))}
    trials.record_many(result.strategy, result.bars, result.rules, varied, [*centre + scale * others, *ruined])
    significance = significance_of(result)
    assert significance.trials == 100
    assert significance.deflated_sharpe == pytest.approx(0.9004, abs=1e-4)


def test_track_record_needed():
    assert track_record_needed(2 / 252**0.5, above=1 / 252**0.5) == pytest.approx(688.2, abs=0.05)


def test_three_percent_a_year_is_not_enough_when_cash_pays_five():
    noise = np.random.default_rng(0).normal(0, 0.002, (1260, 1))
    result = bot.backtest("hold", from_returns(noise - noise.mean() + 0.03 / 252), risk_free=0.05)
    significance = significance_of(result)
    assert result.summary.sharpe < 0
    assert significance.probabilistic_sharpe < 0.5
    assert significance.years_needed is None


def test_a_sweep_deflates_later_results_by_its_own_count_and_scatter():
    bars = random_walks(1)
    alone = significance_of(bot.backtest("crossover", bars))
    assert (alone.trials, alone.deflated_sharpe) == (1, alone.probabilistic_sharpe)

    sharpes = bot.sweep("crossover", bars, GRID, workers=1).table["sharpe"] / 252**0.5
    result = bot.backtest("crossover", bars)  # it is on the grid, so it counts once
    returns = result.returns
    ratio, gamma = returns.mean() / returns.std(), np.euler_gamma
    hurdle = sharpes.std() * ((1 - gamma) * stats.norm.ppf(0.99) + gamma * stats.norm.ppf(1 - 0.01 / np.e))
    spread = 1 - stats.skew(returns) * ratio + (stats.kurtosis(returns, fisher=False) - 1) / 4 * ratio**2
    significance = significance_of(result)
    assert significance.trials == 100
    assert significance.deflated_sharpe == pytest.approx(
        stats.norm.cdf((ratio - hurdle) * ((len(returns) - 1) / spread) ** 0.5)
    )


@pytest.mark.parametrize("costs", [[100], [100, 80, 60]])
def test_ruinous_trials_do_not_void_every_later_result(costs):
    bars = from_returns(np.random.default_rng(0).normal(0.001, 0.01, (2520, 1)))
    for bps in costs:
        assert bot.backtest("rise-fall", bars, set={"rise": 0, "fall": 0}, slippage_bps=bps).summary.sharpe < -3
    significance = significance_of(bot.backtest("hold", bars))
    assert significance.trials == len(costs) + 1
    assert 0.95 < significance.deflated_sharpe <= significance.probabilistic_sharpe


@pytest.mark.parametrize(
    ("drift", "risk_free", "words"),
    [
        (-0.016, 0, "it lost money"),
        (0.03, 0.05, "no more than cash at the risk-free rate (5%)"),
        (0.02, 0, "a profit could be luck"),
        (0.2, 0, "very likely beats a return of zero"),
        (0.2, 0.01, "very likely beats cash at the risk-free rate (1%)"),
    ],
)
def test_the_words_fit_the_result(drift, risk_free, words):
    noise = np.random.default_rng(0).normal(0, 0.002, (252, 1))
    result = bot.backtest("hold", from_returns(noise - noise.mean() + drift / 252), risk_free=risk_free)
    assert words in significance_of(result).sentence(result)


def test_searching_random_walks_rarely_declares_a_win():
    sweeps = (bot.sweep("crossover", random_walks(seed, 600), GRID, slippage_bps=0, workers=1) for seed in range(60))
    assert sum(significance_of(sweep.best_result).convincing for sweep in sweeps) <= 3


@pytest.mark.parametrize("closes", [[100], [100, 101, 103], [100] * 100])
def test_short_or_flat_curves_have_no_deflated_sharpe(closes):
    result = bot.backtest("hold", bars_of(A=closes), slippage_bps=0)
    significance = significance_of(result)
    assert significance == (1, None, None, None)
    assert significance.sentence(result).startswith("No deflated Sharpe")


def test_backtest_and_sweep_say_how_many_were_tried():
    assert sinnbot("sweep", "crossover", "--grid", "fast=5:9", "--workers", 1, "--json").json["trials"] == 5
    assert "after 6 configurations" in " ".join(sinnbot("backtest", "crossover").out.split())
