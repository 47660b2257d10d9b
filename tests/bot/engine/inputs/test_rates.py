import empyrical
import numpy as np
import pandas as pd
import pytest

import bot
from bot.research import breakdown
from data import InputError
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks, write_files

BARS = random_walks(1, rows=400)
YIELDS = pd.Series(3 + 3.1 * np.sin(np.arange(400) / 50), BARS.times)  # in percent, and at times below zero


def in_cash(bars):
    return np.zeros(bars.close.shape)


def test_cash_earns_the_yield_of_the_close_before():
    bars = bars_of("2024-01-04", A=[10.0] * 4)  # from Thursday to Tuesday
    yields = pd.Series([3.65, 7.3, -3.65, 99], bars.times)
    equity = bot.backtest(in_cash, bars, interest=yields).equity
    assert equity.diff()[1:].tolist() == pytest.approx([10, 3 * 20.002, -10.007], abs=0.011)


def test_a_level_series_is_that_number():
    level = pd.Series(4.0, BARS.times)
    by_series = bot.backtest("crossover", BARS, interest=level, risk_free=level)
    assert by_series.statistics == pytest.approx(
        bot.backtest("crossover", BARS, interest=0.04, risk_free=0.04).statistics
    )
    assert "read as percent: 4.00% a year" in by_series.notes[0]


def test_ratios_are_those_of_the_excess_returns_everywhere():
    given = {"interest": YIELDS, "risk_free": YIELDS, "start": "2000-03-01", "benchmark": "S01"}
    result = bot.backtest("crossover", BARS, **given)
    days = BARS.times.to_series().diff().dt.days
    excess = result.returns - (YIELDS.shift() / 100 * days / 365)[result.returns.index]
    assert result.summary.sharpe == pytest.approx(empyrical.sharpe_ratio(excess))
    assert result.statistics["sortino"] == pytest.approx(empyrical.sortino_ratio(excess))
    swept = bot.sweep("crossover", BARS, {"fast": [5, 10]}, **given)
    assert swept.sharpes[1] == pytest.approx(result.summary.sharpe)
    assert swept.table["final_equity"].isin([result.summary.final_equity]).any()
    comparison = bot.compare(["crossover", "hold"], BARS, **given)
    hold = comparison.results["hold"].summary.sharpe
    assert comparison.verdicts[0].difference == pytest.approx(result.summary.sharpe - hold)


@pytest.mark.parametrize(
    "rules",
    [
        {"interest": 0.05},
        {"interest": 0.05, "cash": 100},
        {"interest": 0.05, "deposit": -4000},
        {"interest": YIELDS},
        {"interest": 0.05, "risk_free": 0.03},
        {"interest": 0.05, "risk_free": 0},
        {"risk_free": 0.05},
    ],
)
def test_an_account_that_stays_in_cash_has_no_sharpe_ratio_and_gets_no_verdict(rules):
    result = bot.backtest(in_cash, BARS, benchmark=BARS.rows(slice(100, None)), **rules)
    assert (result.summary.sharpe, result.statistics["sortino"]) == (None, None)
    against = result.benchmark.statistics
    assert (against["strategy"]["sharpe"], against["difference"]) == (None, None)
    assert breakdown.rolling_sharpe(result, 50).isna().all()
    comparison = bot.compare([in_cash, "hold"], BARS, **rules)
    assert "stayed in cash" in comparison.verdicts[0].sentence
    assert comparison.statistics["in_cash"]["deflated_sharpe"] is None
    assert bot.sweep(in_cash, BARS, {"fee_bps": [0, 1]}, **rules).table["sharpe"].isna().all()


def test_interest_at_the_risk_free_rate_is_no_skill():
    """However little of an account is invested, the rest adds nothing to its Sharpe ratio or its alpha."""
    one = random_walks(1, rows=400, symbols=1)
    small, smaller = (
        bot.backtest("hold", one, interest=0.05, max_exposure=share, cash=1e8, slippage_bps=0).statistics
        for share in (0.01, 0.001)
    )
    assert smaller["sharpe"] == pytest.approx(small["sharpe"], abs=0.01)
    assert bot.backtest(in_cash, one, interest=0.05).statistics["alpha"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("rules", [{}, {"risk_free": 0.02}])
def test_a_swept_interest_gives_each_candidate_its_backtest(rules):
    for row in bot.sweep("crossover", BARS, {"interest": [0, 0.02, 0.05]}, **rules).table.to_dict("records"):
        alone = bot.backtest("crossover", BARS, interest=row["interest"], **rules).summary
        assert (row["sharpe"], row["cagr"]) == pytest.approx((alone.sharpe, alone.cagr))


@pytest.mark.parametrize(
    "command", ["backtest crossover", "compare --strategy crossover", "sweep crossover --grid fast=3,6"]
)
@pytest.mark.parametrize(
    ("flags", "rate"), [("", "0%"), ("--interest 0.045", "4.5%"), ("--risk-free ./bills.csv,unit=percent", "bills.csv")]
)
def test_a_sharpe_ratio_is_shown_with_its_rate(command, flags, rate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    YIELDS.to_csv("bills.csv")
    ran = sinnbot(*command.split(), write_files(BARS, tmp_path / "prices"), *flags.split(), "--out", "page.html")
    assert f"Sharpe over {rate}" in ran.out
    assert f"Sharpe over {rate}" in Page(tmp_path / "page.html").text


def test_a_swept_rate_is_not_shown_as_one_rate():
    assert "Sharpe over its interest" in sinnbot("sweep", "crossover", "--grid", "interest=0,0.05").out


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (YIELDS / 100, "unit=percent"),
        ({"source": YIELDS, "unit": "fraction"}, "over 100%"),
        (YIELDS * 100, "over 100%"),
        (YIELDS[100:], "--start 2000-05-22"),
        (BARS.frame(BARS.close), "no rate of interest"),
        ("3%", "a number such as 0.03"),
    ],
)
def test_a_rate_that_could_be_far_off_is_refused(rate, message):
    with pytest.raises(InputError, match=message):
        bot.backtest("hold", BARS, risk_free=rate)
    with pytest.raises(InputError, match=message):
        bot.sweep("crossover", BARS, {"fast": [5]}, risk_free=rate)


def test_a_file_a_named_series_and_a_fraction_agree_in_the_commands(tmp_path):
    prices = write_files(BARS, tmp_path / "prices")
    YIELDS.to_csv(percent := prices / "bills.csv")
    (YIELDS / 100).to_csv(fraction := tmp_path / "bills.csv")
    expected = bot.backtest("crossover", BARS, interest=YIELDS, risk_free=YIELDS).summary
    for flags in (
        ["--interest", percent, "--risk-free", f"{fraction},unit=fraction"],
        ["--series", f"bills={percent}", "--interest", "bills", "--risk-free", "bills"],
    ):
        ran = sinnbot("backtest", "crossover", prices, *flags, "--json").json
        assert (ran["final_equity"], ran["sharpe"]) == pytest.approx((expected.final_equity, expected.sharpe))
    assert sinnbot("compare", prices, "--strategy", "crossover", *flags, "--out", tmp_path / "report.html").code == 0


@pytest.mark.parametrize(("rule", "weight"), [("margin_rate", 2), ("borrow_fee", -1)])
@pytest.mark.parametrize(("spread", "costs"), [(0, [10, 60, 0]), (0.0365, [20, 90, 10])])
def test_a_loan_and_a_short_cost_the_yield_of_the_close_before_plus_the_spread(rule, weight, spread, costs):
    bars = bars_of("2024-01-03", A=[10.0] * 5)  # from Wednesday to Tuesday
    rate = {"source": pd.Series([99, 3.65, 7.3, 0, 99], bars.times), "spread": spread}
    rules = {rule: rate, "gross_limit": 2, "short": True, "slippage_bps": 0}
    result = bot.backtest(lambda bars: bars.close * 0 + weight, bars, **rules)
    assert (-result.equity.diff()[2:]).tolist() == pytest.approx(costs, abs=0.05)
    assert result.trades["profit"].item() == pytest.approx(-sum(costs) * (weight < 0), abs=0.02)
    swept = bot.sweep(lambda bars, k=0: bars.close * 0 + weight, bars, {"k": [0, 1]}, **rules)
    assert set(swept.table["final_equity"]) == {result.summary.final_equity}


def test_a_spread_is_the_same_in_python_the_commands_and_a_replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(bars := BARS.head(60), tmp_path / "prices")
    YIELDS.to_csv("bills.csv")
    (tmp_path / "mine.py").write_text("def levered(bars):\n    return bars.close * 0 + 0.6\n")
    expected = bot.backtest("mine.py:levered", bars, gross_limit=2, margin_rate=YIELDS + 1.5).statistics
    run = "mine.py:levered", "prices/", "--gross-limit", "2", "--json", "--margin-rate"
    for command in (
        ["backtest", *run, "bills.csv,spread=0.015,unit=percent"],
        ["backtest", *run, "bills,spread=0.015", "--series", "bills=bills.csv"],
        ["paper", "replay", *run, "bills.csv,spread=0.015", "--db", "replay.db"],
    ):
        ran = sinnbot(*command).json
        assert ran["margin_interest"] == pytest.approx(expected["margin_interest"], abs=0.011)
        assert "with a spread of 1.50%" in ran["notes"][-1]
    assert sinnbot("paper", "audit", "--db", "replay.db").code == 0


@pytest.mark.parametrize("spread", ["1.5", "1.5%", "nan", ""])
def test_a_spread_that_is_no_fraction_is_refused(spread):
    with pytest.raises(InputError, match="A spread is a yearly fraction"):
        bot.backtest("hold", BARS, series={"bills": YIELDS}, margin_rate=f"bills,spread={spread}")


def test_the_sharpe_ratios_label_names_the_spread(tmp_path):
    YIELDS.to_csv(tmp_path / "bills.csv")
    ran = sinnbot(
        "backtest", "hold", write_files(BARS, tmp_path / "prices"), "--interest", f"{tmp_path}/bills.csv,spread=-0.005"
    )
    assert "bills.csv -0.5%" in ran.out
