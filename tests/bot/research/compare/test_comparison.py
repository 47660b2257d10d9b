"""`compare`, from Python and from the command line."""

import math

import numpy as np
import pandas as pd
import pytest

import bot
from bot.research import breakdown
from data import InputError
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks, rough_market, write_files

RULES = ["crossover", "rise-fall"]
KEYS = ("start", "end", "final_equity", "total_return", "cagr", "sharpe", "max_drawdown", "closed_trades")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rising(seed=0, rows=600):
    return from_returns(np.random.default_rng(seed).normal(0.002, 0.015, (rows, 2)))


def test_the_default_compares_the_network_with_the_rule_and_writes_a_report(tmp_path):
    ran = sinnbot("compare", "--end", "2003-12-31", "--json")
    found = ran.json
    assert list(found["strategies"]) == ["neural", "rise-fall", "hold", "vol-target"]
    assert (found["yardsticks"], found["trials"], len(found["verdicts"])) == ({}, 4, 6)
    assert [(each["a"], each["b"]) for each in found["verdicts"] if each["primary"]] == [("neural", "rise-fall")]
    assert "sample" in ran.err
    page = (tmp_path / "report.html").read_text("utf-8")
    assert found["verdicts"][0]["sentence"] in page
    assert "Forecasts of neural" in page
    assert "without the network" in page


def test_each_strategy_equals_its_own_backtest_from_the_shared_start():
    flags = ("--end", "2005-12-31", "--fee-bps", 2, "--stop-loss", 0.2)
    found = sinnbot("compare", "--strategy", "crossover", "--strategy", "hold", *flags, "--json").json
    start = sinnbot("backtest", "crossover", *flags, "--json").json["start"]
    for name, figures in found["strategies"].items():
        alone = sinnbot("backtest", name, "--start", start, *flags, "--json").json
        assert {key: figures[key] for key in KEYS} == {key: alone[key] for key in KEYS}
    assert [(each["a"], each["b"]) for each in found["verdicts"]] == [("crossover", "hold")]
    assert found["yardsticks"]["hold (yardstick)"]["closed_trades"] == 0  # a yardstick has no stops


def test_the_terminal_gives_every_verdict():
    arguments = ("compare", "--strategy", "crossover", "--strategy", "rise-fall", "--end", "2005-12-31")
    found, shown = sinnbot(*arguments, "--json").json, " ".join(sinnbot(*arguments).out.split())
    verdicts = found["verdicts"] + found["yardstick_verdicts"]
    assert len(verdicts) == 5
    assert verdicts[0]["sentence"] in shown
    assert all(f"{each['a']} from {each['b']}" in shown or f"than {each['b']}" in shown for each in verdicts)


def test_warm_ups_of_5_and_60_bars_start_together_with_hold():
    bars = random_walks(0, 200)
    found = bot.compare(["crossover", "crossover"], bars, set={"crossover-2.slow": 60, "fast": 2, "slow": 5})
    assert [dict(each.strategy.parameters) for each in found.results.values()] == [
        {"fast": 2, "slow": 5},
        {"fast": 2, "slow": 60},
    ]
    assert "hold" in found.yardsticks
    assert {each.times[0] for each in found.all_results.values()} == {bars.times[59]}


def test_two_files_may_use_one_name(tmp_path):
    for name, weight in (("a", 0.1), ("b", 0.2)):
        (tmp_path / f"{name}.py").write_text(f"def go(bars, k=1.0):\n    return bars.close * 0 + {weight} * k\n")
    both = ("--strategy", "a.py:go", "--strategy", "b.py:go")
    found = sinnbot(
        "compare", write_files(random_walks(0, 80), tmp_path / "p"), *both, "--set", "go-2.k=0.25", "--json"
    )
    wanted = {name: each["wanted_exposure"] for name, each in found.json["strategies"].items()}
    assert wanted == pytest.approx({"go": 0.3, "go-2": 0.15})


def test_the_bars_may_come_first():
    bars = random_walks(0, 200)
    assert bot.compare(bars, RULES).verdicts == bot.compare(RULES, bars).verdicts


def test_one_strategy_is_tested_against_holding():
    found = bot.compare("rise-fall", random_walks(0, 100))
    assert (found.verdicts, list(found.yardsticks)) == ([], ["hold"])  # too short for vol-target
    assert [(each.b, each.primary) for each in found.yardstick_verdicts] == [("hold", True)]


def test_a_win_after_a_search_carries_a_warning():
    bars = from_returns(np.random.default_rng(0).normal([0.005, -0.005], 0.01, (300, 2)))
    before = bot.compare("rise-fall", bars)
    bot.sweep("rise-fall", bars, {"rise": [0.03, 0.04, 0.05]}, workers=1)
    after = bot.compare("rise-fall", bars)
    assert before.headline == after.headline == "rise-fall is better than hold"
    assert after.answer[:-1] == before.answer
    assert after.answer[-1].startswith("3 configurations")


def test_the_break_even_cost_leaves_no_profit():
    bars = rising()
    figures = bot.compare(RULES, bars, fee_bps=3).statistics
    for name in RULES:
        again = bot.backtest(name, bars, start=figures[name]["start"], slippage_bps=figures[name]["break_even_bps"])
        assert again.summary.total_return == pytest.approx(0, abs=0.005)
    assert figures["hold"]["break_even_bps"] == math.inf


def test_a_loser_breaks_even_at_no_cost_and_an_idler_at_none():
    figures = bot.compare(["hold", "rise-fall"], bars_of(A=np.linspace(100, 50, 30))).statistics
    assert (figures["hold"]["break_even_bps"], figures["rise-fall"]["break_even_bps"]) == (0, None)


def test_costs_rerun_the_same_targets():
    bars = rising()
    summaries = bot.compare("rise-fall", bars).costs["rise-fall"].summaries
    assert summaries[25] == bot.backtest("rise-fall", bars, slippage_bps=25).summary


def test_a_cost_level_replaces_the_impact_and_keeps_the_volume_cap():
    bars = rough_market(1)
    found = bot.compare("rise-fall", bars)
    at_5, uncapped = (bot.backtest("rise-fall", bars, slippage_bps=5, max_volume=cap).summary for cap in (0.1, 0))
    assert found.costs["rise-fall"].summaries[5] == at_5
    assert at_5 not in (found.first_result.summary, uncapped)


def test_holding_at_the_same_exposure():
    found = bot.compare(RULES, rising())
    share = found.statistics["crossover"]["exposure"] / found.statistics["hold"]["exposure"]
    growth = (1 + share * found.returns["hold"]).prod()
    assert found.same_exposure["crossover"].total_return == pytest.approx(growth - 1)


def test_breakdowns_add_up():
    result = bot.backtest("rise-fall", rough_market(3, rows=400))
    returns, times = result.returns, result.returns.index
    months = (1 + returns).groupby([times.year, times.month]).prod() - 1
    assert breakdown.monthly_returns(result).stack().dropna().to_dict() == pytest.approx(months.to_dict())
    assert (1 + breakdown.yearly_returns(result)).prod() - 1 == pytest.approx(result.summary.total_return)
    assert breakdown.yearly_turnover(result).sum() == pytest.approx(result.turnover.sum())
    trades = result.trades
    assert result.profit_by_symbol.to_dict() == pytest.approx(trades.groupby("symbol")["profit"].sum().to_dict())
    largest = trades.loc[trades["profit"].abs().nlargest(3).index].sort_index().reset_index(drop=True)
    assert result.trade_count == len(trades) > 3 and result.largest_trades(3).equals(largest)
    assert result.profit_by_symbol.sum() == pytest.approx(result.summary.final_equity - 100_000, abs=0.05)
    rolling = returns.rolling(breakdown.rolling_window(result))
    pd.testing.assert_series_equal(
        breakdown.rolling_sharpe(result, rolling.window),
        (rolling.mean() / rolling.std() * 252**0.5).dropna(),
        check_names=False,
    )


def test_marks_lie_on_the_price_line_across_a_split():
    result = bot.backtest("hold", bars_of(A={"close": [80, 80, 41], "split": [1, 1, 2]}), slippage_bps=0)
    assert list(breakdown.adjusted_prices(result.bars, "A")["close"]) == [40, 40, 41]
    assert list(breakdown.adjusted_fills(result, ["A"])["A"]["price"]) == [40]


def test_a_strategy_that_looks_ahead_is_refused():
    def peek(bars):
        return (np.roll(bars.close, -1, axis=0) > bars.close) / 3

    with pytest.raises(InputError, match="looks ahead"):
        bot.compare([peek, "hold"], random_walks(0, 200))


def test_an_unreadable_trial_log_costs_only_the_deflated_sharpe(home, caplog):
    (home / "trials.db").write_text("not a database" * 20)
    found = sinnbot("compare", "--strategy", "rise-fall", "--strategy", "hold", "--end", "2002-01-01", "--json").json
    assert (found["trials"], found["strategies"]["hold"]["deflated_sharpe"]) == (None, None)
    assert found["verdicts"][0]["low"] < found["verdicts"][0]["high"]
    assert "sinnbot trials --clear" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["./absent.csv"], "No such file"),
        (["--benchmark", "./absent.csv"], "No such file"),
        (["--strategy", "rise-fal"], "Did you mean 'rise-fall'"),
        (["--set", "rize=0.1"], "Did you mean 'rise'"),
        (["--set", "crossover.fast=3"], "Unknown strategy 'crossover'"),
        (["--set", "rise-fall.fast=3"], "Unknown rise-fall parameter"),
        (["--end", "2000-04-01"], "Too little history"),
        (["--strategy", "hold", "--end", "2000-04-01", "--out", "absent/report.html"], "there is no folder absent"),
    ],
)
def test_bad_input_gets_one_plain_message(arguments, message):
    ran = sinnbot("compare", *arguments)
    assert ran.code == 2
    assert message in ran.err.splitlines()[-1]


def test_a_hundred_real_stocks(shared, tmp_path):
    strategies = ("--strategy", "rise-fall", "--strategy", "crossover")
    found = sinnbot("compare", shared / "market/stocks", *strategies, "--start", "2006-01-01", "--json").json
    assert {each["start"] for each in (found["strategies"] | found["yardsticks"]).values()} == {"2006-01-03"}
    assert (tmp_path / "report.html").stat().st_size < 10e6
