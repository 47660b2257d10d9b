"""Series, watched symbols and a strategy's own files, under the look-ahead check and in research."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bot
from bot.research.significance import trials
from data import InputError
from strategies import above, bars_since, bars_until, sma, timeframe
from strategies.loading import find
from strategies.look_ahead.check import QUICK_PROBES, look_ahead
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

EXAMPLES = Path(__file__).parents[3] / "examples"
MARKET = random_walks(0, rows=300)
LEVEL = pd.Series(25 + 12 * np.sin(np.arange(300) / 9), MARKET.times)
REPORTS = pd.DataFrame({"symbol": ["S00", "S01"] * 2, "date": MARKET.times[[60, 90, 200, 250]]})
SERIES = {"vix": LEVEL, "reports": REPORTS, "earnings": {"source": REPORTS, "ahead": 14}}
BARS = MARKET.with_watched("S02").with_series(SERIES)


def tomorrow(values):
    return np.vstack([values[1:], values[-1:]])


@pytest.mark.parametrize(
    "signal",
    [
        lambda b: tomorrow(b.series["vix"]) > 100,  # which it never really is
        lambda b: b.series["vix"] > np.nanmean(b.series["vix"]),
        lambda b: tomorrow(b.series["reports"]),
        lambda b: tomorrow(bars_until(b, "earnings")) < 3,
        lambda b: tomorrow(b.watched["S02"].close) > 1.3 * b.watched["S02"].close,
        lambda b: b.watched.computed("S02", lambda own: tomorrow(own.close) > own.close),
        lambda b: b.watched_histories["S02"].close[-1] / 1000,
        lambda b: len(b.observations["reports"].records["S00"].days) / 10,
        lambda b: timeframe(b, "week", lambda weekly: tomorrow(weekly.close) > weekly.close),
    ],
)
def test_the_quick_check_finds_a_leak_through_what_else_a_strategy_sees(signal):
    assert look_ahead(find(lambda b: signal(b) * np.ones(b.close.shape) / 2), BARS, most=QUICK_PROBES).leak


def test_honest_uses_pass_on_every_row():
    def honest(bars):
        index = timeframe(bars, "week", lambda weekly: sma(weekly.watched["S02"].close, 2) + weekly.series["vix"])
        index = index + bars.watched.computed("S02", lambda own: sma(own.close, 5))
        return index + np.minimum(bars_until(bars, "earnings"), 9) + np.minimum(bars_since(bars.series["reports"]), 9)

    check = look_ahead(find(honest), BARS.head(100).trading(["S01"]))
    assert check.leak is None and check.probed == 99


def test_a_leak_through_an_extra_column_is_found():
    bars = type(MARKET).from_frames({"A": MARKET["S00"].assign(mood=LEVEL)})
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(lambda b: 1.0 * (tomorrow(b.series["mood"]) > 100), bars)


def calm(bars, level: float = 25, days: int = 5):
    index = bars.watched["S02"].close
    return above(level, sma(bars.series["vix"], days)) * above(index, sma(index, days)) / 2


def test_the_keywords_of_backtest_compare_and_sweep_agree():
    given = {"series": {"vix": LEVEL}, "watch": "S02", "start": "2000-02-01"}
    result = bot.backtest(calm, MARKET, **given)
    assert result.bars.symbols == ("S00", "S01") and len(result.fills)
    assert bot.compare([calm], MARKET, **given).results["calm"].summary == result.summary
    swept = bot.sweep(calm, MARKET, {"level": [25], "days": [3, 5]}, **given)
    assert swept.sharpes[1] == pytest.approx(result.summary.sharpe)


def test_another_series_or_delay_is_another_trial_but_a_longer_file_is_not():
    for vix in LEVEL, LEVEL[:200], LEVEL + 1, {"source": LEVEL, "delay": 5}:
        result = bot.backtest(calm, MARKET, series={"vix": vix}, watch="S02")
    assert trials.tried(result.bars).count == 3


def test_a_frame_of_weights_is_a_strategy_that_cannot_be_checked():
    def rule(bars):
        return above(bars.close, sma(bars.close, 20)) / 3

    weights = MARKET.frame(rule(MARKET))
    changes = weights[weights.ne(weights.shift()).any(axis=1)].iloc[::-1, ::-1]
    with pytest.warns(UserWarning, match="cannot be checked for look-ahead"):
        result = bot.backtest(changes, MARKET)
    assert result.summary == bot.backtest(rule, MARKET).summary
    assert "cannot be checked" in result.caveats[0]
    assert list(bot.compare(weights, MARKET).results) == ["weights"]
    with pytest.raises(InputError, match="weights for X"):
        bot.backtest(weights.assign(X=0.0), MARKET)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(MARKET.only(["S00", "S01"]), tmp_path / "prices")
    MARKET["S02"].to_csv("SPY.csv")
    LEVEL.to_csv("vix.csv")
    REPORTS.to_csv("earnings.csv")
    return tmp_path


RUNS = {
    "regime_filter": ["--watch", "./SPY.csv", "--set", "days=20"],
    "vix_rule": ["--series", "vix=vix.csv"],
    "avoid_earnings": ["--series", "earnings=earnings.csv,ahead=14"],
}


@pytest.mark.parametrize("name", RUNS)
def test_an_example_passes_the_check(folder, name):
    arguments = f"{EXAMPLES / name}.py:{name}", "prices/", *RUNS[name], "--json"
    checked = sinnbot("check", *arguments, "--seconds", "0.3").json
    assert checked["passed"] and checked["opened"] == []
    assert len(sinnbot("signals", *arguments).json["signals"]) == 2


@pytest.mark.parametrize(
    ("top", "inside", "opened"),
    [
        ("table = pd.read_csv('vix.csv')", "pass", "vix.csv"),
        ("", "np.loadtxt('vix.csv', str)", "vix.csv"),
        ("import data", "data.load('./SPY.csv')", "SPY.csv"),
        ("import sqlite3", "sqlite3.connect('own.db').close()", "own.db"),
        ("import scipy.stats, zoneinfo", "zoneinfo.ZoneInfo('Asia/Baku'); open('log.txt', 'w').close()", None),
    ],
)
def test_check_does_not_vouch_for_what_a_strategy_opens_itself(folder, top, inside, opened):
    lines = ["import numpy as np, pandas as pd, strategies", top, "def mine(bars):", f"    {inside}"]
    (folder / "mine.py").write_text("\n".join([*lines, "    return strategies.crossover(bars)"]))
    ran = sinnbot("check", "mine.py:mine", "prices/", "--seconds", "0")
    assert ran.code == 0 and ("cannot vouch" in ran.out) == bool(opened)
    assert not opened or (opened in ran.out and "--series" in ran.out)


def test_a_report_is_not_written_over_a_series(folder):
    ran = sinnbot("backtest", "hold", "prices/", "--series", "vix=vix.csv,delay=0", "--out", "vix.csv")
    assert ran.code and "inputs" in ran.err


def test_a_result_says_that_an_extra_column_was_trusted_only_if_it_was_read():
    bars = type(MARKET).from_frames({"A": MARKET["S00"].assign(mood=LEVEL)})
    assert not bot.backtest("hold", bars).caveats
    assert "mood is trusted" in bot.backtest(lambda b: b.series["mood"] / 100, bars).caveats[0]
