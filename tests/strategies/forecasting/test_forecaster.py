import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arch import arch_model

import bot
import data
from bot.research.forecast import baselines
from bot.research.forecast.ridge import mean_and_ridge
from bot.research.forecast.scores import score_centre, score_spread
from bot.research.forecast.skill import Skill
from data import InputError
from data.bars import Bars, Traded
from strategies import forecast, neural, neural_neutral, vol_target
from strategies.forecasting import walk_forward
from strategies.forecasting.forecaster import forget
from strategies.forecasting.inputs import scanner
from strategies.forecasting.inputs.scanner import Scanner
from strategies.forecasting.labels import Labeller
from strategies.forecasting.schedule import refit_rows
from strategies.forecasting.training import Hyperparameters
from tests.commands import SINNBOT, sinnbot
from tests.markets import bars_of, from_returns, random_walks, rough_market


@pytest.fixture(autouse=True)
def fresh_memory():
    forget()


def everything(bars, **settings):
    made = forecast(bars, **settings)
    return np.hstack(
        [made.expected, made.quantile(0.05), made.outlook, neural(bars, **settings), neural_neutral(bars, **settings)]
    )


def test_finds_no_skill_and_no_edge_on_random_walks():
    skills, leads = [], []
    for seed in range(6):
        bars = random_walks(seed, rows=1500, symbols=8)
        skills.append(Skill.of(bars, {}))
        result = bot.backtest("neural", bars)
        leads.append(result.summary.sharpe - bot.backtest("vol-target", bars, start=result.times[0]).summary.sharpe)
    assert not any("beats" in skill.sentence for skill in skills)
    assert -0.003 < np.mean([skill.scores["r2"] for skill in skills]) < 0.0005
    assert abs(np.mean(leads)) < 0.1
    assert np.mean([skill.scores["coverage"] for skill in skills]) == pytest.approx(0.9, abs=0.015)


def test_finds_a_planted_signal_that_ridge_cannot_and_trades_it():
    """Two moves the same way are followed by a rise, two different ones by a fall."""
    moves = np.random.default_rng(0).normal(size=(2000, 12))
    for row in range(2, len(moves)):
        moves[row] += 0.3 * np.sign(moves[row - 1] * moves[row - 2])
    bars = from_returns(moves * 0.012)
    skill = Skill.of(bars, {})
    assert skill.scores["r2"] > 0.02
    assert "beats" in skill.sentence
    assert score_centre(mean_and_ridge(bars, Hyperparameters(), {})[1], skill.outcome)["r2"] < 0.008
    result = bot.backtest("neural", bars)
    assert result.summary.sharpe > bot.backtest("vol-target", bars, start=result.times[0]).summary.sharpe + 1.5
    assert result.summary.total_return > 0.5


@pytest.mark.parametrize("offset", [-1, 0, 1, 4, 100])
def test_changing_later_bars_changes_nothing_bit_for_bit(offset):
    bars = rough_market(1, rows=800, symbols=6)
    rows = refit_rows(bars)[2] + 1 + offset
    factor = np.where(
        np.arange(len(bars))[:, None] < rows, 1, np.random.default_rng(0).uniform(0.5, 2, bars.close.shape)
    )
    changed = replace(bars, traded=Traded(*(values * factor for values in bars.traded[:5]), *bars.traded[5:]))
    whole = everything(bars)
    assert np.isfinite(whole[rows - 1, 0])
    for other in changed, bars.head(rows):
        forget()
        np.testing.assert_array_equal(everything(other)[:rows], whole[:rows])


def test_one_row_at_a_time_gives_the_same_bits():
    bars = rough_market(2, rows=400, symbols=5)
    rows = [everything(bars.head(row + 1))[-1] for row in range(250, len(bars))]
    forget()
    np.testing.assert_array_equal(rows, everything(bars)[250:])


def test_where_the_batches_are_cut_changes_no_bit(monkeypatch):
    monkeypatch.setattr(walk_forward, "MOST_EXAMPLES", 2000)  # so that old examples are dropped
    bars = rough_market(3, rows=900, symbols=8)
    whole = everything(bars)
    monkeypatch.setattr(scanner, "BATCH_CELLS", 8 * 13)
    monkeypatch.setattr(scanner, "STRETCH_CELLS", 8 * 13 * 5)
    forget()
    np.testing.assert_array_equal(everything(bars), whole)


def test_a_forecast_already_given_out_survives_other_continuations():
    bars, other = random_walks(1, 600), random_walks(1, 600).traded.close.copy()
    other[595:] *= 1.05
    made = [forecast(bars.head(rows)) for rows in (590, 595, 598)][-1]
    forecast(replace(bars, traded=bars.traded.replacing(close=other)))
    forget()
    np.testing.assert_array_equal(made.expected, forecast(bars).expected[:598])


def test_symbol_order_does_not_matter():
    bars = random_walks(1, 700, 4)
    backward = Bars(bars.times, bars.symbols[::-1], Traded(*(values[:, ::-1] for values in bars.traded)))
    np.testing.assert_array_equal(neural(backward)[:, ::-1], neural(bars))


def test_a_label_is_known_once_its_last_open_has_printed():
    bars = random_walks(1, 200, 1)
    (inputs,) = Scanner(bars).scan(bars)
    labels = Labeller(bars).labels(inputs)
    last = np.flatnonzero(labels.known <= 100)[-1]
    assert inputs.row[last] == 79  # bought at the open of 80, and held for 20 bars
    earned = bars.open[100, 0] / bars.open[85, 0] - 1
    assert labels.ranks[last, -1] == pytest.approx(0.3 * earned / 15**0.5 / inputs.volatility[last], rel=1e-5)


def test_later_bars_change_nothing_in_a_market_wide_enough_to_rank():
    bars = rough_market(1, rows=420, symbols=60, events=False)
    rows = refit_rows(bars)[0] + 1
    whole = forecast(bars).hedged
    forget()
    np.testing.assert_array_equal(forecast(bars.head(rows)).hedged, whole[:rows])


def test_models_are_reused_only_for_the_same_data_and_settings(home):
    def trained_for(bars, **settings):
        before = {path: path.stat().st_mtime_ns for path in home.glob("models/*")}
        forget()
        forecast(bars, **settings)
        return sum(before.get(path) != path.stat().st_mtime_ns for path in home.glob("models/*"))

    bars = random_walks(1, 600)
    close = bars.close.copy()
    close[100, 0] *= 1.001
    fits = trained_for(bars)
    assert (fits, trained_for(bars), trained_for(bars.head(590))) == (
        2 * len(refit_rows(bars)),
        0,
        0,
    )  # ranks and range
    assert trained_for(bars, window=6) == fits
    assert trained_for(random_walks(1, 600, 4)) == fits
    assert trained_for(replace(bars, traded=bars.traded.replacing(close=close))) == fits


def test_a_truncated_model_is_rebuilt_with_the_same_forecasts(home):
    bars = random_walks(1, 600)
    before = everything(bars)
    for path in sorted(home.glob("models/*"))[::2]:
        path.write_bytes(path.read_bytes()[:500])
    forget()
    np.testing.assert_array_equal(everything(bars), before)


def test_one_seed_gives_the_same_trades_in_any_process_with_any_threads(home):
    def fills(threads, seed="7"):
        command = [SINNBOT, "backtest", "neural", "--seed", seed, "--json"]
        ran = subprocess.run(command, env=os.environ | {"NUMBA_NUM_THREADS": threads}, capture_output=True, check=True)
        for path in home.glob("models/*"):
            path.unlink()
        return json.loads(ran.stdout)["fills"]

    assert fills("1") == fills("2") != fills("2", seed="8")


def test_learns_from_more_symbols_than_it_trades():
    bars = random_walks(1, 700, 4)
    np.testing.assert_array_equal(forecast(bars.trading(["S02"])).scale, forecast(bars).scale[:, [2]])
    assert set(bot.backtest("neural", bars.trading(["S02"])).fills["symbol"]) == {"S02"}


@pytest.mark.parametrize(
    "bars",
    [
        bars_of(A=random_walks(1, 900, 1).close[:, 0]),
        random_walks(1, 3000, 2, freq="5min"),
        random_walks(1, 600, 2, freq="W"),
        bars_of(A=[5.0] * 700),
        bars_of(A=np.arange(1.0, 700)),
    ],
    ids=["closes only", "intraday", "weekly", "flat", "a straight line"],
)
def test_works_on_other_kinds_of_bars(bars):
    latest = Skill.of(bars, {}).latest()
    assert (np.diff(latest[["q05", "q25", "q50", "q75", "q95"]]) >= 0).all()
    assert np.allclose(latest["expected"], latest["close"], rtol=0.05)
    assert len(bot.backtest("neural", bars).fills)


def test_a_missing_bar_has_no_forecast_and_shifts_nothing():
    bars = rough_market(1, rows=500)
    made = ~np.isnan(forecast(bars).expected[300:, :2])
    np.testing.assert_array_equal(made, ~np.isnan(bars.close[300:, :2]))


def test_vol_target_holds_less_of_what_swings_more():
    bars = from_returns(np.tile([[0.02, 0.04], [-0.02, -0.04]], (100, 1)))
    calm, wild = vol_target(bars)[-1]
    assert calm == pytest.approx(2 * wild, rel=1e-3)
    assert calm == pytest.approx(0.2 / (1.3 * 0.02 * 252**0.5) / 2, rel=1e-3)


def test_higher_costs_widen_the_buffer():
    moves = np.random.default_rng(0).normal(size=(1200, 8))
    for row in range(1, len(moves)):
        moves[row] -= 0.15 * moves[row - 1]
    cheap, dear = (bot.backtest("neural", from_returns(moves * 0.01), slippage_bps=bps) for bps in (1, 30))
    assert dear.statistics["turnover"] < cheap.statistics["turnover"] / 2


def test_the_rank_correlation_allows_for_ties_and_gaps():
    rng = np.random.default_rng(0)
    outcome = rng.normal(size=(40, 30)).round()
    expected = (outcome + rng.normal(size=outcome.shape)).round()
    outcome[rng.random(outcome.shape) < 0.3], expected[:, :5] = np.nan, np.nan
    spearman = pd.DataFrame(expected).corrwith(pd.DataFrame(outcome), axis=1, method="spearman").mean()
    assert score_centre(expected, outcome)["rank_correlation"] == pytest.approx(spearman)


def test_scores_match_their_definitions():
    rng = np.random.default_rng(0)
    outcome = rng.normal(size=(50, 8))
    expected = 0.2 * outcome + rng.normal(size=outcome.shape)
    spearman = pd.DataFrame(expected).corrwith(pd.DataFrame(outcome), axis=1, method="spearman").mean()
    assert score_centre(expected, outcome)["rank_correlation"] == pytest.approx(spearman)
    quantiles = [np.array([[q]]) for q in (-2.0, -1.0, 0.0, 1.0, 2.0)]
    assert score_spread(quantiles, np.array([[0.5]])) == pytest.approx({"pinball": 0.95 / 5, "coverage": 1})


def test_the_garch_baseline_is_archs_own_forecast():
    bars = data.load().trading(["IBM"])
    refit = refit_rows(bars)[::2][-1]
    changes = pd.Series(bars.close[:, 0]).pct_change()[1:] * 100
    fit = arch_model(changes, o=1, dist="t").fit(disp="off", last_obs=refit)
    deviation = fit.forecast(start=refit - 1).variance["h.1"] ** 0.5
    expected = (fit.params["mu"] + fit.model.distribution.ppf(0.05, [fit.params["nu"]]) * deviation) / 100
    np.testing.assert_allclose(baselines.garch(bars, [0], refit)[0, refit:, 0], expected, rtol=0.01)


def test_the_command_writes_its_history_in_the_units_of_the_close(tmp_path):
    ran = sinnbot("forecast", "--end", "2005-06-30", "--history", tmp_path / "all.csv", "--json").json
    history = pd.read_csv(tmp_path / "all.csv")
    assert ",".join(history) == "time,symbol,close,expected,q05,q25,q50,q75,q95"
    assert history.set_index(["time", "symbol"])["close"]["2005-02-28", "AAPL"] == 44.86  # the day of a split
    ibm = history[history["symbol"] == "IBM"]
    assert ibm["close"].shift(-1).between(ibm["q05"], ibm["q95"]).mean() == pytest.approx(0.9, abs=0.03)
    assert set(ran["centre"]) == {"network", "no model", "ridge", "mean return", "no change"}
    assert "GJR-GARCH-t" in sinnbot("forecast", "--end", "2002-06-30").out


@pytest.mark.parametrize(
    "setting", [{"layers": "32,x"}, {"window": -1}, {"horizon": 0}, {"threshold": 0}, {"risk": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        bot.backtest("neural", random_walks(1, 400), set=setting)


def test_a_first_bar_that_passes_for_daily_does_not_shape_later_forecasts():
    weekly = random_walks(1, 100, 2, start="2010-01-03", freq="W")
    forget()
    forecast(weekly.head(1))
    assert np.isnan(forecast(weekly).expected).all()
