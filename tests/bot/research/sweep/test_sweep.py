import itertools
import os
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import bot
import data
from bot.research.sweep import search
from data import InputError
from strategies import above, crossover, sma
from tests.commands import SINNBOT, sinnbot
from tests.markets import from_returns, random_walks, rough_market

GRID = {"fast": [2, 5, 9], "slow": [12, 20, 33]}
SLOW_FILE = """
import os, pathlib, time
from strategies import crossover

def slow(bars, fast: int = 2):
    time.sleep(0.03)
    (pathlib.Path(__file__).parent / f"ran-{fast}").write_text(str(os.getpid()))
    return crossover(bars, fast, 50)
"""


@pytest.fixture
def always_fork(monkeypatch):
    monkeypatch.setattr(search, "WORTH_FORKING", 0)


@pytest.mark.parametrize("rules", [{}, {"start": "2024-03-01", "stop_loss": 0.05, "whole_shares": True, "min_fee": 1}])
def test_each_candidate_equals_its_own_backtest(rules, always_fork):
    bars = rough_market(5, rows=400)
    table = bot.sweep("crossover", bars, grid=GRID, workers=2, **rules).table
    assert len(table) == 9
    assert table["sharpe"].is_monotonic_decreasing
    for row in table.to_dict("records"):
        summary = bot.backtest("crossover", bars, set={name: row[name] for name in GRID}, **rules).summary
        assert row["final_equity"] == summary.final_equity
        assert {name: row[name] for name in summary._fields} == pytest.approx(summary._asdict(), rel=1e-12)


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("rise-fall", {"rise": [0.1] * 40 + [2]}, "With rise=2.0: rise and fall are fractions"),
        ("crossover", {"slow": [*range(20, 60), 10**6]}, "With slow=1000000: Too little history"),
    ],
)
def test_a_built_in_strategy_names_the_candidate_at_fault(name, grid, message, always_fork):
    with pytest.raises(data.InputError, match=message):
        bot.sweep(name, random_walks(1), grid, workers=2)


def test_a_trading_rule_can_be_swept():
    bars = random_walks(2)
    table = bot.sweep("hold", bars, grid={"trailing_stop": [0.05, 0.2]}).table
    for stop, equity in table[["trailing_stop", "final_equity"]].values:
        assert equity == bot.backtest("hold", bars, trailing_stop=stop).summary.final_equity


def test_the_liquidity_rules_can_be_swept():
    bars, grid = rough_market(5, rows=400), {"max_volume": [0, 0.01, 0.1], "slippage_bps": [None, 0, 20]}
    table = bot.sweep("crossover", bars, grid).table
    alone = [
        bot.backtest("crossover", bars, max_volume=cap, slippage_bps=bps).summary.final_equity
        for cap, bps in itertools.product(*grid.values())
    ]
    assert sorted(table["final_equity"]) == sorted(set(alone))


def test_a_strategy_may_write_to_a_shared_indicator():
    def scribbles(bars, level: float = 1):
        average = sma(bars.close, 5)
        average *= level
        return above(bars.close, average) / 3

    bars = random_walks(3)
    table = bot.sweep(scribbles, bars, grid={"level": [0.99, 1.01, 1.02]}).table
    for level, equity in table[["level", "final_equity"]].values:
        assert equity == bot.backtest(scribbles, bars, set={"level": level}).summary.final_equity


def test_other_systems_use_fresh_processes_and_agree(always_fork, monkeypatch):
    from bot.research.sweep import workers

    bars, local = random_walks(4), lambda bars, fast=1, slow=2: above(sma(bars.close, fast), sma(bars.close, slow)) / 3
    monkeypatch.setattr(workers, "CAN_FORK", False)
    assert bot.sweep(local, bars, grid=GRID, workers=2).table.equals(bot.sweep(local, bars, grid=GRID, workers=1).table)


def test_random_search_draws_distinct_candidates_from_a_huge_grid():
    grid = {"rise": np.linspace(0.01, 0.2, 5000), "fall": np.linspace(0.01, 0.2, 5000)}
    first, again = (bot.sweep("rise-fall", random_walks(1), grid=grid, random=30, seed=1).table for _ in range(2))
    assert len(first.drop_duplicates(["rise", "fall"])) == 30
    assert first.equals(again)


def test_memory_does_not_grow_with_candidates_times_bars():
    bars = random_walks(1, rows=20_000, symbols=1, freq="h")
    bot.sweep("rise-fall", bars, grid={"rise": [0.1]})
    tracemalloc.start()
    bot.sweep("rise-fall", bars, grid={"rise": np.linspace(0.01, 0.2, 1000)}, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000 * 8 / 40


def test_overfitting_is_a_coin_toss_on_noise_and_nil_with_a_real_winner():
    def one(bars, column: int = 0):
        return np.tile(np.eye(20)[column], (len(bars), 1))

    def probability(seed, edge):
        returns = np.random.default_rng(seed).normal(0, 0.01, (800, 20))
        returns[:, 7] += edge
        return bot.sweep(one, from_returns(returns), grid={"column": range(20)}, check=False).overfitting

    assert 0.35 < np.mean([probability(seed, 0) for seed in range(10)]) < 0.65
    assert probability(0, 0.004) == 0


def test_a_forked_worker_that_dies_loses_nothing(always_fork, tmp_path):
    parent = os.getpid()

    def fragile(bars, fast: int = 2, slow: int = 30):
        if os.getpid() != parent:
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        # Once it has forked, which is after three candidates, the parent waits for its fork to take one.
        while fast > 2 and not (tmp_path / "died").exists():
            time.sleep(0.01)
        return crossover(bars, fast, slow)

    bars = random_walks(1)
    assert bot.sweep(fragile, bars, GRID, workers=2, check=False).table.equals(bot.sweep("crossover", bars, GRID).table)
    assert (tmp_path / "died").exists()


def test_the_command_includes_both_ends_and_writes_csv(tmp_path):
    ran = sinnbot(
        "sweep", "rise-fall", "--grid", "rise=0.1:0.3:0.1", "--grid", "fall=0.05,0.1", "--csv", tmp_path / "all.csv"
    )
    assert "walk-forward" in ran.out.splitlines()[0]
    assert sorted(pd.read_csv(tmp_path / "all.csv")["rise"]) == [0.1, 0.1, 0.2, 0.2, 0.3, 0.3]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (["fast=1:100000:1", "slow=1:100000:1"], "10,000,000,000 candidates"),
        (["fast=1:1e30:1"], "1.0e+30 candidates"),
        (["fast=5:1:1"], "FIRST:LAST:STEP"),
        (["fast=1:5:0"], "FIRST:LAST:STEP"),
        (["fast=1:2:0.5"], "whole number"),
        (["fats=1:5:1"], "Did you mean 'fast'"),
        (["fast=0:5:1"], "With fast=0"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    ran = sinnbot("sweep", "crossover", *(f"--grid={axis}" for axis in grid))
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_an_error_in_a_worker_names_the_candidate(always_fork):
    with pytest.raises(InputError, match="With slow=5000: Too little history"):
        bot.sweep("crossover", random_walks(1), grid={"slow": [20, 30, 40, 50, 60, 5000]}, workers=2)


def test_a_cluster_agrees_even_when_a_worker_is_killed(tmp_path):
    (tmp_path / "mine.py").write_text(SLOW_FILE)
    strategy, bars, grid = f"{tmp_path}/mine.py:slow", data.load(), {"fast": range(2, 42)}
    killed = []

    def kill_one(done, total):
        workers = {int(path.read_text() or os.getpid()) for path in tmp_path.glob("ran-*")} - {os.getpid()}
        if workers and not killed and done < total:
            killed.append(workers.pop())
            os.kill(killed[0], signal.SIGKILL)

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = bot.sweep(strategy, bars, grid, cluster=cluster.scheduler_address, progress=kill_one, check=False)
        per_bar = f"{Path(__file__).parents[4]}/examples/rsi2.py:rsi2", bars, {"dip": [0, 0.01, 0.02]}
        stepped = bot.sweep(*per_bar, cluster=cluster.scheduler_address)
    pd.testing.assert_frame_equal(stepped.table, bot.sweep(*per_bar, workers=1).table, rtol=1e-12, atol=0)
    assert killed
    pd.testing.assert_frame_equal(
        remote.table, bot.sweep("crossover", bars, grid, set={"slow": 50}).table, rtol=1e-12, atol=0
    )


def test_ctrl_c_keeps_what_was_finished(tmp_path):
    (tmp_path / "mine.py").write_text(SLOW_FILE)
    command = [SINNBOT, "sweep", "mine.py:slow", "--grid", "fast=2:2000:1", "--no-check", "--csv", "all.csv"]
    # Tests that are run in the background would hand down their deafness to Ctrl-C.
    alone = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, **alone) as run:
        while "Sweeping" not in run.stderr.readline():
            assert run.poll() is None
        os.killpg(run.pid, signal.SIGINT)
        said = run.stderr.read()
    assert (run.returncode, "Traceback" in said) == (130, False), said
    assert 0 < len(pd.read_csv(tmp_path / "all.csv")) < 1999
