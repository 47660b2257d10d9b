"""What the pages hold, read without a browser."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bot
from bot.report.formatting import FUNDING, STATISTICS
from bot.report.html import downsampling
from bot.report.html.document import write_page
from bot.report.pages import backtest_page, comparison_page, sweep_page
from bot.report.sections import trading
from data import Bars, InputError
from tests.bot.report.reading import ODD_NAMES, Page, oddly_named
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks, rough_market

RULES = ["rise-fall", "crossover"]
FREE = {"slippage_bps": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


def test_a_comparison_has_its_verdicts_figures_and_settings(path):
    found = bot.compare(RULES, random_walks(0), seed=7, fee_bps=2)
    page = Page(comparison_page(path, found, "sinnbot compare --seed 7"))
    assert all(verdict.sentence in page.text for verdict in found.all_verdicts)
    assert all((each.meaning in page.text) != (name in FUNDING) for name, each in STATISTICS.items())
    assert all(words in page.text for words in ("--seed 7", "fee_bps=2", "fast=10 slow=30", "prices: 2"))
    assert list(page.tables["performance.csv"]["sharpe"]) == pytest.approx(list(found.table["sharpe"]))
    trades = found.results["crossover"].trades
    assert page.tables["trades-of-crossover.csv"]["profit"].sum() == pytest.approx(trades["profit"].sum())
    assert page.charts["Equity"]["hold"]["y"] == pytest.approx(list(found.all_results["hold"].equity))


def test_a_strategy_keeps_its_colour_on_every_chart_and_page(path):
    def colours(page, name):
        traces = [chart[name] for chart in page.charts.values() if name in chart]
        return [(trace.get("line") or trace["marker"].get("line") or trace["marker"])["color"] for trace in traces]

    bars = random_walks(0, 300)
    both = Page(comparison_page(path, bot.compare(RULES, bars)))
    alone = Page(backtest_page(path, bot.backtest("crossover", bars)))
    assert len(colours(both, "crossover")) > 8
    assert len({*colours(both, "crossover"), *colours(alone, "crossover")}) == 1
    assert len({colours(both, name)[0] for name in (*RULES, "hold")}) == 3


def test_a_long_series_is_thinned_and_keeps_its_peak_and_trough(path):
    returns = np.random.default_rng(0).normal(0, 1e-4, (1_000_000, 1))
    returns[[123_457, 123_458, 765_431, 765_432], 0] = 1, -0.5, -0.5, 1  # each for one bar only
    found = bot.compare(["hold", "crossover"], from_returns(returns, freq="min"), slippage_bps=0)
    page = Page(comparison_page(path, found))
    drawn, equity = page.charts["Equity"]["hold"]["y"], found.all_results["hold"].equity
    assert (min(drawn), max(drawn), drawn[-1]) == pytest.approx((equity.min(), equity.max(), equity.iloc[-1]))
    assert min(page.charts["Drawdown"]["hold"]["y"]) == pytest.approx(found.all_results["hold"].summary.max_drawdown)
    assert path.stat().st_size < 10e6
    lines = page.charts["Equity"]
    assert lines["hold"]["x"] == lines["crossover"]["x"]
    assert lines["hold"]["y"] == list(equity[pd.to_datetime(lines["hold"]["x"])])
    assert f"Drawn on {len(drawn):,} of {len(equity):,} bars" in page.text
    assert len(page.tables["trades-of-crossover.csv"]) == len(found.results["crossover"].trades) > 10_000


def test_past_their_cap_the_trades_that_matter_most_are_kept(path, monkeypatch):
    monkeypatch.setattr(trading, "MOST_TRADES", 10)
    monkeypatch.setattr(trading, "FEW_TRADES", 5)
    result = bot.backtest("crossover", random_walks(0))
    page = Page(backtest_page(path, result))
    kept = page.tables["trades-of-crossover.csv"]["profit"]
    assert sorted(kept.abs()) == sorted(result.trades["profit"].abs())[-5:]
    assert f"the 5 of {len(result.trades)} with the largest" in page.text


def test_the_top_gives_profit_the_yardstick_and_the_worst_fall_in_plain_words(path):
    page = Page(backtest_page(path, bot.backtest("hold", bars_of(A=[100, 100, 150, 120, 90, 130]), **FREE)))
    top = " ".join(page.text.partition("Equity")[0].split())
    assert "Profit of hold, the yardstick +30,000 on 100,000" in top
    assert re.search(r"Worst fall of hold -40.0% \d{4}-01-\d\d to \d{4}-01-\d\d", top)
    assert "The Sharpe ratio is" in top


def test_deposits_and_borrowing_get_rows_only_where_they_apply(path):
    labels = ["Deposited", "Money-weighted return", "Margin interest"]
    for command in ["backtest", "hold"], ["compare", "--strategy", "crossover"]:
        for flags, expected in ([], []), (["--deposit", 100], labels[:2]):
            ran = sinnbot(*command, "--end", "2001-06-29", "--out", path, *flags)
            assert [label for label in labels if label in ran.out] == expected, ran.err
            assert [label for label in labels if label in Page(path).text] == expected


def test_many_symbols_are_capped_and_the_page_says_so(path):
    page = Page(comparison_page(path, bot.compare(RULES, random_walks(0, 120, 30))))
    assert "Only the 20 of 30 symbols" in page.text
    assert len(page.tables["profit-of-every-symbol.csv"]) == 30
    assert sum(title.startswith("Price of") for title in page.charts) == 30


def test_of_very_many_symbols_those_that_matter_most_get_a_chart_and_all_can_be_picked(path, monkeypatch):
    monkeypatch.setattr(downsampling, "MOST_CHARTS", 10)
    monkeypatch.setattr(downsampling, "FEW_CHARTS", 3)
    result = bot.backtest("crossover", random_walks(0, 120, 12))
    page = Page(backtest_page(path, result))
    largest = result.trades.groupby("symbol")["profit"].sum().abs().nlargest(3).index
    assert {title for title in page.charts if title.startswith("Price of")} == {f"Price of {each}" for each in largest}
    assert "drawn for the 3 symbols" in page.text
    assert all(f'<option value="{symbol}">' in path.read_text() for symbol in result.bars.symbols)


def idle(bars):
    return bars.close * 0


def short(bars):
    return bars.close * 0 - 1


@pytest.mark.parametrize(
    ("strategies", "bars", "words"),
    [
        (["hold", "rise-fall"], bars_of(A=[100]), "No order was filled"),
        (["hold", "rise-fall"], bars_of(A=[100, 101]), "59 more"),
        (["hold"], bars_of(A=[100, 101, 99]), "Final equity"),
        (["hold", "rise-fall"], bars_of(A=[100] * 100), "stayed in cash"),
        ([idle, "hold"], random_walks(0, 100), "idle made no trades"),
        ([short, "hold"], bars_of(A=[100] * 50 + [270] * 50), "bankrupt"),
        (["hold", "rise-fall"], bars_of(A=[100, 101, 102], B=[np.nan] * 3), "Price of B"),
        (["hold", "rise-fall"], rough_market(2), "delisted"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_results_still_make_sense(path, strategies, bars, words):
    page = Page(comparison_page(path, bot.compare(strategies, bars, short=True)))
    assert words in page.text
    assert not re.search(r"\b(nan|nat|inf|None)\b", page.text.replace("none again", ""), re.IGNORECASE)
    assert "Equity" in page.charts


def test_names_stay_text(path):
    def quarter(bars):
        return bars.close * 0 + 0.25

    quarter.__name__ = "@<u>mine</u>"
    page = Page(comparison_page(path, bot.compare([quarter, "rise-fall"], oddly_named()), "sinnbot compare <u>.csv"))
    assert all(name in page.text for name in [*ODD_NAMES, "@<u>mine</u>", "<u>.csv"])
    assert not page.tags & {"b", "u", "img"}
    assert "'=1+1" in set(page.tables["trades-of-rise-fall.csv"]["symbol"])
    assert page.tables["performance.csv"]["strategy"][0] == "'@<u>mine</u>"


def test_a_sweep_page_ranks_and_maps_its_candidates(path):
    sweep = bot.sweep("crossover", random_walks(0), {"fast": [5, 10], "slow": [20, 40, 60]}, workers=1)
    page = Page(sweep_page(path, sweep))
    cells = page.charts["Sharpe ratio by setting"]["Sharpe"]
    assert (cells["y"], cells["x"]) == (["5", "10"], ["20", "40", "60"])
    assert np.allclose(cells["z"], sweep.table.pivot(index="fast", columns="slow", values="sharpe"))
    (star,) = page.layouts["Sharpe ratio by setting"]["annotations"]
    assert {"fast": int(cells["y"][star["y"]]), "slow": int(cells["x"][star["x"]])} == sweep.best
    assert list(page.tables["ranking.csv"]["sharpe"]) == pytest.approx(list(sweep.table["sharpe"]))
    assert f"Probability of overfitting: {sweep.overfitting:.0%}" in page.text
    assert "after 6 configurations" in page.text


@pytest.mark.parametrize("grid", [{"rise": [0.1]}, {"rise": [0.1, 0.2], "fall": [0.1, 0.2], "stop_loss": [None, 0.1]}])
def test_a_sweep_with_nothing_to_show(path, grid):
    page = Page(sweep_page(path, bot.sweep("rise-fall", bars_of(A=[100] * 5), grid, workers=1)))
    assert "No deflated Sharpe" in page.text


def test_forecast_bands_stand_on_the_bar_they_were_made_for(path, tmp_path):
    ran = sinnbot("forecast", "--end", "2002-06-28", "--trade", "IBM", "--out", path, "--history", tmp_path / "h.csv")
    assert ran.code == 0, ran.err
    page, history = Page(path), pd.read_csv(tmp_path / "h.csv")
    bands = page.charts["Forecasts of IBM"]
    assert bands["95%"]["x"][-2:] == [history["time"].iloc[-1], "2002-07-01"]  # a Friday, and the Monday to come
    assert bands["95%"]["y"][-2:] == pytest.approx(list(history["q95"].iloc[-2:]))
    assert bands["close"]["y"][-2:] == [pytest.approx(history["close"].iloc[-1]), None]
    assert bands["next close"]["y"] == pytest.approx(list(history[["q05", "expected", "q95"]].iloc[-1]))
    assert "no change" in set(page.tables["the-expected-close.csv"]["model"])


def test_a_failed_write_leaves_the_old_page_and_no_litter(path, monkeypatch):
    def disk_full(self, content):
        self.touch()
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(type(path), "write_bytes", disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_page(path, "", "", "", [])
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("command", [["backtest", "crossover"], ["sweep", "crossover", "--grid", "fast=5,10"]])
def test_commands_write_their_page_on_request(path, command):
    assert sinnbot(*command, "--end", "2001-12-31", "--out", path).code == 0
    assert f"sinnbot {' '.join(command)} --end" in Page(path).text


def test_a_plain_backtest_loads_nothing_that_only_reports_need(pytestconfig):
    script = (
        "import sys; from tests.commands import sinnbot; assert sinnbot('backtest', 'hold').code == 0;"
        "print(*{'arch', 'jinja2', 'plotly', 'scipy.stats'} & sys.modules.keys())"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=pytestconfig.rootpath, capture_output=True, check=True)
    assert ran.stdout.strip() == b""


def test_the_digest_of_the_prices_changes_with_a_price_or_an_event_and_with_nothing_else(path):
    def digest(bars):
        return re.search(r"a year, digest (\w+)", Page(backtest_page(path, bot.backtest("hold", bars))).text)[1]

    bars = bars_of(A=[100, 101, 102])
    paying = Bars(bars.times, bars.symbols, bars.traded.replacing(dividend=np.array([[0.0], [1.0], [0.0]])))
    assert digest(bars) == digest(bars_of(A=[100, 101, 102, 103]).head(3))
    assert len({digest(bars), digest(paying), digest(bars_of(A=[100, 101, 103]))}) == 3


@pytest.mark.parametrize("command", [["compare"], ["forecast"], ["backtest", "neural"]], ids=" ".join)
def test_a_symbol_may_end_before_the_start(command, tmp_path):
    bars = random_walks(0, 700, 3)
    for symbol, rows in zip(bars.symbols, (400, 690, 700), strict=True):
        bars[symbol][:rows].to_csv(tmp_path / f"{symbol}.csv")
    ran = sinnbot(*command, tmp_path, "--start", bars.label(692), "--out", tmp_path / "page.html")
    assert ran.code == 0, ran.err
    latest = Page(tmp_path / "page.html").tables["latest-forecasts.csv"]
    assert list(latest["symbol"]) == list(bars.symbols[1:])
