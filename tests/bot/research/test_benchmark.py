"""`--benchmark`, in each of the commands that take it."""

import numpy as np
import pandas as pd
import pytest

import bot
from data import Bars, InputError
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks, write_files

BARS = random_walks(0, 400)
GRID = {"fast": [3, 6, 9]}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def index(first, end):
    """Prices on those rows of BARS only."""
    close = random_walks(9, 400, 1).close[first:end, 0]
    return bars_of(BARS.times[first], INDEX={"close": close, "open": np.r_[close[0], close[:-1]]})


def sharpe(returns):
    return returns.mean() / returns.std() * 252**0.5


def test_a_benchmark_is_one_of_the_symbols_or_a_file_with_its_own_dates(tmp_path):
    bars = bars_of(A=[10, 11, 12, 13, 14, 15], B=[20, 20, 22, 24, 26, 30])
    found = bot.compare("hold", bars, benchmark="B", slippage_bps=0)
    assert found.statistics["B"]["total_return"] == 0.5
    assert found.statistics["hold"]["beta"] == pytest.approx(
        np.polyfit(found.returns["B"], found.returns["hold"], 1)[0]
    )

    close, split = [40, 40, 40, 40, 44, 22, 23, 24], [1, 1, 1, 1, 1, 2, 1, 1]  # the split is on a Saturday
    folder = write_files(bars_of(freq="D", INDEX={"close": close, "split": split}), tmp_path / "index")
    found = bot.compare("hold", bars, benchmark=folder / "INDEX.csv", slippage_bps=0)
    assert list(found.yardsticks["INDEX"].equity) == [100_000] * 4 + [110_000, 120_000]


@pytest.mark.parametrize(("first", "end"), [(150, 400), (0, 300), (150, 300), (0, 400)])
def test_a_shorter_benchmark_is_compared_on_the_shared_dates(first, end):
    held, alone = index(first, end), bot.backtest("crossover", BARS, slippage_bps=0)
    result = bot.backtest("crossover", BARS, benchmark=held, slippage_bps=0)
    first = max(first, alone.first)
    dates = slice(BARS.times[first], BARS.times[end - 1])
    ours, theirs = alone.equity[dates], held.frame(held.close)["INDEX"][dates]
    found = result.benchmark.statistics

    assert result.summary == alone.summary
    assert (found["start"], found["end"]) == (BARS.label(first), BARS.label(end - 1))
    assert found["total_return"] == pytest.approx(theirs.iloc[-1] / theirs.iloc[0] - 1, abs=1e-5)
    assert found["strategy"]["total_return"] == pytest.approx(ours.iloc[-1] / ours.iloc[0] - 1, abs=1e-5)
    assert found["difference"] == pytest.approx(sharpe(ours.pct_change()) - sharpe(theirs.pct_change()), abs=1e-4)
    assert ("dates that both have" in found["sentence"]) == (len(ours) < len(alone.equity))
    assert bot.compare("crossover", BARS, benchmark=held, slippage_bps=0).answer[-1] == found["sentence"]


def regression(ours, theirs, weekly=False, rate=0.0):
    """Alpha and beta of two curves, by pandas, on the dates that both have."""
    both = pd.concat([ours, theirs], axis=1, join="inner").dropna()
    days = ours.index.to_series().diff().dt.days.fillna(0)
    both["cash"] = (1 + rate * days / 365).cumprod()
    if weekly:
        both = pd.concat([both[:1], both.groupby(both.index.to_period("W")).tail(1)]).drop_duplicates()
    own, market, cash = both.pct_change()[1:].to_numpy().T
    beta, intercept = np.polyfit(market - cash, own - cash, 1)
    return intercept * len(own) / ((both.index[-1] - both.index[0]).days / 365.25), beta


@pytest.mark.parametrize("rate", [0, 0.05])
def test_alpha_and_beta_are_against_the_benchmark_everywhere(rate, tmp_path):
    held = index(100, 400)
    given = {"benchmark": held, "interest": rate, "start": "2000-04-03"}
    result = bot.backtest("crossover", BARS, **given)
    expected = pytest.approx(regression(result.equity, result.benchmark.yardstick.equity, rate=rate))
    comparison = bot.compare("crossover", BARS, **given)
    files = write_files(BARS, tmp_path / "prices"), "--benchmark", write_files(held, tmp_path / "index")
    arguments = "backtest", "crossover", *files, "--interest", rate, "--start", "2000-04-03"
    for figures in (
        result.statistics,
        result.benchmark.statistics["strategy"],
        comparison.statistics["crossover"],
        comparison.results["crossover"].statistics,
        bot.sweep("crossover", BARS, {"fast": [10]}, **given).best_result.statistics,
        sinnbot(*arguments, "--json").json,
    ):
        assert (figures["alpha"], figures["beta"]) == expected
        assert (figures["beta_against"], figures["beta_is_weekly"]) == ("INDEX", False)
    assert comparison.statistics["INDEX"]["beta"] == pytest.approx(1)
    assert "Beta against INDEX" in sinnbot(*arguments, "--out", "page.html").out
    assert "Alpha against INDEX" in Page(tmp_path / "page.html").text


def test_without_a_benchmark_alpha_and_beta_are_against_holding():
    assert "Beta against hold" in sinnbot("backtest", "crossover").out
    walk = bot.sweep("crossover", BARS, GRID, benchmark=index(0, 400)).walk_forward
    assert [walk[each]["strategy"]["beta_against"] for each in ("yardstick", "benchmark")] == ["hold", "INDEX"]


@pytest.mark.parametrize("gaps_in", ["benchmark", "run"])
def test_missing_dates_do_not_change_the_beta_of_a_series_to_itself(gaps_in):
    whole = random_walks(3, 1000, 1)
    gappy = whole.rows(np.flatnonzero(np.arange(1000) % 25 != 24))
    bars, benchmark = (whole, gappy) if gaps_in == "benchmark" else (gappy, whole)
    figures = bot.backtest("hold", bars, benchmark=benchmark, interest=0.03).statistics
    assert (figures["alpha"], figures["beta"]) == pytest.approx((0, 1), abs=1e-4)
    assert not figures["beta_is_weekly"]


def two_clocks(hours):
    """One random walk, read at two closes that are so many hours apart: the early one, and the late one."""
    moves = np.random.default_rng(5).normal(0, 0.002, 24 * 1501)
    return [from_returns(moves[start:][: 24 * 1500].reshape(-1, 24).sum(axis=1, keepdims=True)) for start in (0, hours)]


@pytest.mark.parametrize("order", [1, -1])
def test_closes_that_are_hours_apart_are_compared_by_the_week(order):
    bars, benchmark = two_clocks(15)[::order]
    result = bot.backtest("hold", bars, benchmark=benchmark, risk_free=0.02)
    figures = result.statistics
    expected = regression(result.equity, result.benchmark.yardstick.equity, weekly=True, rate=0.02)
    assert (figures["alpha"], figures["beta"]) == pytest.approx(expected)
    assert figures["beta"] == pytest.approx(1 - 15 / 120, abs=0.05)  # by the day it is 1 - 15 / 24


def test_markets_with_different_holidays_are_compared_by_the_week(tmp_path):
    early, late = (each["S00"]["close"] for each in two_clocks(1))
    bars = Bars.from_frames({"A": early.drop(early.index[7::40]), "B": late.drop(late.index[20::40])})
    prices = write_files(bars, tmp_path / "prices")
    for traded in ("A", "A,B"):
        ran = sinnbot("backtest", "hold", prices, "--trade", traded, "--benchmark", "B")
        assert "Beta against B (weekly returns)" in ran.out


def test_a_benchmark_with_no_close_in_common_gives_no_beta():
    mondays, fridays = (random_walks(1, 100, 1, freq=freq) for freq in ("W-MON", "W-FRI"))
    figures = bot.backtest("hold", mondays, benchmark=fridays).statistics
    assert (figures["alpha"], figures["beta"]) == (None, None)


def test_a_benchmark_changes_no_other_verdict():
    without = bot.compare(["crossover", "rise-fall"], BARS)
    beside = bot.compare(["crossover", "rise-fall"], BARS, benchmark=index(200, 400))
    assert beside.all_verdicts[:-2] == without.all_verdicts
    assert [(each.a, each.b, each.primary) for each in beside.all_verdicts[-2:]] == [
        ("crossover", "INDEX", False),
        ("rise-fall", "INDEX", False),
    ]


@pytest.mark.parametrize(
    "command", ["backtest crossover", "compare --strategy crossover", "sweep crossover --grid fast=3,6,9"]
)
def test_the_terminal_the_json_and_the_page_agree(command, tmp_path):
    write_files(BARS, tmp_path / "prices"), write_files(index(250, 400), tmp_path / "index")
    arguments = [*command.split(), "./prices", "--benchmark", "./index/INDEX.csv"]
    printed = sinnbot(*arguments, "--json").json
    found = printed.get("walk_forward", printed)["benchmark"]
    shown = " ".join(sinnbot(*arguments, "--out", "page.html").out.split())
    page = Page(tmp_path / "page.html")
    assert (found["name"], found["start"]) == ("INDEX", BARS.label(250))
    assert found["sentence"] in shown
    assert found["sentence"] in page.text
    first, *_, subject = page.charts["Equity"].values()  # the benchmark is drawn from where the strategy stood
    start = next(row for row, value in enumerate(first["y"]) if value)
    assert start > 0
    assert first["y"][start] == pytest.approx(subject["y"][start])


def test_a_benchmark_that_ends_before_the_walk_forward_does_not_cost_the_sweep():
    sweep = bot.sweep("crossover", BARS, GRID, benchmark=index(0, 60))
    assert sweep.walk_forward["benchmark"] is None
    assert "benchmark is left out" in sweep.comparison.notes[0]


def test_the_members_are_not_the_benchmarks(tmp_path):
    write_files(BARS, tmp_path / "prices"), write_files(index(0, 400), tmp_path / "index")
    pd.DataFrame({"symbol": ["S00"], "start": "2000-01-01", "end": None}).to_csv("members.csv", index=False)
    for benchmark in ("./index/INDEX.csv", "S01"):
        arguments = ("backtest", "crossover", "./prices", "--benchmark", benchmark, "--json")
        with_members = sinnbot(*arguments, "--members", "members.csv").json["benchmark"]
        assert with_members["total_return"] == sinnbot(*arguments).json["benchmark"]["total_return"] != 0


def test_years_without_a_bar_do_not_make_daily_bars_of_another_interval():
    market = random_walks(9, 1500, 1)
    both_ends = random_walks(0, 1500).rows(np.r_[:200, 1300:1500])
    held = bot.backtest("hold", both_ends, benchmark=market, slippage_bps=0).benchmark.yardstick
    assert held.summary.total_return == pytest.approx(market.close[-1, 0] / market.open[1, 0] - 1, rel=1e-3)


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (random_walks(1, 100, start="1990-01-01"), "must share some dates"),
        (random_walks(1, 100, start="2020-01-01"), "must share some dates"),
        (random_walks(1, freq="W"), "are weekly, and the others are daily. Give it at the same interval"),
    ],
)
@pytest.mark.parametrize("run", [bot.backtest, bot.compare, lambda *given, **more: bot.sweep(*given, GRID, **more)])
def test_a_benchmark_that_cannot_be_compared_is_refused(run, benchmark, message):
    with pytest.raises(InputError, match=message):
        run("crossover", BARS, benchmark=benchmark)
