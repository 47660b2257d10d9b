"""The walk-forward account, and what a sweep says first."""

import json

import numpy as np
import pandas as pd
import pytest

import bot
from strategies import rebalance
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import from_returns, random_walks


def one(bars, column: int = 0):
    return np.tile(np.eye(len(bars.symbols))[column], (len(bars), 1))


def misleading():
    """One stock is better for the first 60% of the time and far worse after."""
    returns = np.random.default_rng(0).normal(0, 0.002, (1601, 2))
    returns[:960, 0] += 0.001
    returns[960:] += [-0.001, 0.004]
    return from_returns(returns)


def sharpe(returns):
    return returns.mean() / returns.std(ddof=1) * 252**0.5


def test_it_picks_on_the_past():
    bars = misleading()
    result = bot.sweep(one, bars, grid={"column": [0, 1]}, slippage_bps=0)
    own = [bot.backtest(one, bars, set={"column": column}, slippage_bps=0).returns.to_numpy() for column in (0, 1)]
    rows = range(400, 1600, 100)
    picks = [int(np.argmax([sharpe(returns[:row]) for returns in own])) for row in rows]
    chosen = np.concatenate([own[pick][row : row + 100] for pick, row in zip(picks, rows, strict=True)])
    walk = result.walk_forward
    assert (result.best, picks[0], walk["switches"]) == ({"column": 1}, 0, 1)
    assert [(pick["from"], pick["settings"]["column"]) for pick in walk["picks"]] == [
        (bars.label(row), pick) for row, pick in zip(rows, picks, strict=True)
    ]
    assert result.walk_forward_result.returns.to_numpy() == pytest.approx(chosen, abs=1e-6)
    assert (walk["sharpe"], walk["hindsight_sharpe"]) == pytest.approx((sharpe(chosen), sharpe(own[1][400:])), abs=1e-4)
    assert json.loads(json.dumps(walk)) == walk


def test_it_pays_to_switch():
    free, paid = (bot.sweep(one, misleading(), {"column": [0, 1]}, slippage_bps=bps) for bps in (0, 50))
    account = paid.walk_forward_result
    assert [(fill.symbol, fill.shares > 0) for fill in account.fills.itertuples()] == [
        ("S00", True),
        ("S00", False),
        ("S01", True),
    ]
    assert account.equity.iloc[-1] / free.walk_forward["final_equity"] == pytest.approx(0.995 / 1.005**2, abs=1e-4)
    assert account.drawdown.min() == pytest.approx(paid.walk_forward["max_drawdown"])


def test_a_pick_sells_what_it_has_no_opinion_on_and_buys_what_it_chose_long_ago():
    def once(bars, column: int = 0):
        targets = np.full(bars.close.shape, np.nan)
        targets[0, column] = 1
        return targets

    sparse, dense = (bot.sweep(strategy, misleading(), {"column": [0, 1]}) for strategy in (once, one))
    assert sparse.walk_forward_result.fills.equals(dense.walk_forward_result.fills)


@pytest.mark.parametrize("name", ["crossover", "hold", "vol-target"])
def test_with_one_candidate_it_is_that_backtest(name):
    bars = random_walks(3)
    sweep = bot.sweep(name, bars, {"fee_bps": [2]})
    alone = bot.backtest(name, bars, start=sweep.walk_forward["start"], fee_bps=2)
    assert sweep.walk_forward_result.fills.equals(alone.fills)
    assert sweep.walk_forward["sharpe"] == alone.summary.sharpe


@pytest.mark.parametrize(("drift", "verdict"), [(0.003, "better"), (0, "cannot tell"), (-0.003, "worse")])
def test_the_verdict_is_against_holding_on_the_same_dates(drift, verdict):
    bars = from_returns(np.random.default_rng(1).normal([drift, drift, 0, 0], [0.01, 0.01, 0.04, 0.04], (400, 4)))
    sweep = bot.sweep(one, bars, {"column": [0, 1]})
    walk = sweep.walk_forward
    held = bot.backtest("hold", bars, start=walk["start"]).summary
    assert (walk["verdict"], walk["yardstick"]["sharpe"]) == (verdict, held.sharpe)
    assert walk["yardstick"]["difference"] == pytest.approx(walk["sharpe"] - held.sharpe)
    assert verdict in sweep.headline.lower()


def test_too_little_history_is_no_verdict():
    sweep = bot.sweep("rise-fall", random_walks(0, 12), {"rise": [0.01, 0.02]})
    assert (sweep.walk_forward, sweep.walk_forward_result) == (None, None)
    assert sweep.headline.startswith("Too little history")


@pytest.mark.parametrize(
    ("columns", "edges"),
    [([0, 1, 2], {"column": "highest"}), ([4, 3, 2], {"column": "lowest"}), ([2, 1, 3], {}), ([1, 2], {})],
)
def test_a_best_setting_on_the_edge_of_the_grid_is_named(columns, edges):
    bars = from_returns(np.random.default_rng(0).normal([0, 0, 0.004, 0, 0], 0.01, (500, 5)))
    sweep = bot.sweep(one, bars, {"column": columns, "cooldown": [1, 2, 3]})  # the cooldown makes no difference
    assert sweep.edges == edges
    assert any("edge of the grid: column=2" in line for line in sweep.answer) == bool(edges)


def test_likely_overfitting_is_said_plainly():
    sweeps = [bot.sweep(one, random_walks(seed, 400, 8), {"column": range(8)}, check=False) for seed in range(8)]
    flagged = [any("probably overfitted" in line for line in sweep.answer) for sweep in sweeps]
    assert flagged == [sweep.overfitting >= 0.5 for sweep in sweeps]
    assert set(flagged) == {True, False}


def test_the_command_opens_with_the_verdict_and_its_doubts(tmp_path):
    arguments = ("sweep", "crossover", "--grid", "fast=5:15:5", "--grid", "slow=20:60:20")
    printed = sinnbot(*arguments, "--json").json
    ran = sinnbot(*arguments, "--out", tmp_path / "page.html", "--equity", tmp_path / "equity.csv")
    opening, page = " ".join(ran.out.partition("the best of 9")[0].split()), Page(tmp_path / "page.html")
    equity = pd.read_csv(tmp_path / "equity.csv")["equity"]
    assert opening.startswith(printed["headline"])
    assert all(line in opening and line in page.text for line in printed["answer"])
    assert equity.iloc[-1] == printed["walk_forward"]["final_equity"]
    assert page.charts["Equity"]["walk-forward"]["y"][-1] == pytest.approx(equity.iloc[-1])


def test_crossovers_on_real_funds_do_not_beat_holding(shared):
    grid = ("--grid", "fast=5:50:5", "--grid", "slow=60:200:10")
    printed = sinnbot("sweep", "crossover", shared / "market/etfs", *grid, "--json").json
    walk = printed["walk_forward"]
    assert (walk["sharpe"], walk["yardstick"]["sharpe"]) == pytest.approx((0.68, 0.88), abs=0.04)
    assert printed["headline"] == "Cannot tell walk-forward from hold, and holding made more"
    assert "probably overfitted" in " ".join(printed["answer"])


def test_a_swept_rule_changes_with_the_pick():
    def both(bars):
        return np.tile([0.9, 0.1], (len(bars), 1))

    bars = misleading()
    sweep = bot.sweep(both, bars, {"max_position": [0.1, 0.9]}, slippage_bps=0)
    picks, account = sweep.walk_forward["picks"], sweep.walk_forward_result
    weight = account.positions["S00"] * bars.frame(bars.close)["S00"] / account.equity
    caps = [pick["settings"]["max_position"] for pick in picks]
    assert set(caps) == {0.1, 0.9}
    assert [weight[pick["from"] :].iloc[1] for pick in picks] == pytest.approx(caps, abs=0.2)


def test_a_pick_keeps_its_own_rebalancing():
    def half(bars, column: int = 0):
        return rebalance(one(bars, column) / 2, bars, every=["month", "quarter"][column])

    bars = misleading()
    sweep = bot.sweep(half, bars, {"column": [0, 1]})
    picks, account = sweep.walk_forward["picks"], sweep.walk_forward_result
    switch = bars.row_from(next(pick["from"] for pick in picks if pick["settings"] == {"column": 1}))
    monthly, quarterly = (bot.backtest(half, bars, set={"column": column}).plan.rebalance_rows for column in (0, 1))
    expected = [*monthly[(monthly >= account.first) & (monthly < switch)], *quarterly[quarterly >= switch]]
    assert list(account.plan.rebalance_rows) == expected
    assert len(expected) > 30
    assert {bars.times[row + 1] for row in expected if row + 1 < len(bars)} <= set(account.fills["time"])
