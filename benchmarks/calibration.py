"""How often the verdict names a winner where there is none, and how often it finds one that is there.

    python benchmarks/calibration.py [--quick]

Every market is generated from its seed and traded at no cost; the figures are counts, not timings.
"""

import argparse
import os
import tempfile

import numpy as np
import pandas as pd

import bot
from bot.research.significance import trials
from bot.research.significance.deflated_sharpe import significance_of
from data import Bars
from data.bars import Traded

SYMBOLS = 3
RULES = ["crossover", "rise-fall"]
GRID = {"fast": range(2, 22, 2), "slow": range(30, 130, 10)}


def calm(rng, rows):
    return rng.normal(0, 0.015, (rows, SYMBOLS))


def stormy(rng, rows):
    """Fat tails (Student's t, 4 degrees), a move that all symbols share, and volatility that clusters (GARCH)."""
    shocks = (rng.standard_t(4, (rows, SYMBOLS)) + rng.standard_t(4, (rows, 1))) / 2
    returns, variance = np.empty_like(shocks), np.ones(SYMBOLS)
    for row, shock in enumerate(shocks):
        returns[row] = shock * np.sqrt(variance)
        variance = 0.02 + 0.08 * returns[row] ** 2 + 0.9 * variance
    return np.clip(0.015 * returns, -0.6, 0.6)


def bars_of(returns):
    close = 100 * np.cumprod(1 + returns, axis=0)
    open_, none = close / (1 + returns), np.zeros(close.shape)
    traded = Traded(open_, np.maximum(open_, close), np.minimum(open_, close), close, none * np.nan, none, none + 1)
    return Bars(pd.bdate_range("2000-01-03", periods=len(close)), tuple("ABC"), traded)


def false_winners(strategies, market, years):
    def run(rng):
        found = bot.compare(strategies, bars_of(market(rng, 252 * years)), slippage_bps=0)
        primary, *others = (verdict.verdict != "cannot tell" for verdict in found.all_verdicts)
        return primary, any(others)

    return run


def planted(gap, years):
    """Three unrelated symbols; the first drifts up by enough for a true Sharpe ratio of `gap`."""

    def only(column):
        return lambda bars: np.tile(np.eye(SYMBOLS)[column], (len(bars), 1))

    def run(rng):
        returns = calm(rng, 252 * years)
        returns[:, 0] += gap * 0.015 / 252**0.5
        verdict = bot.compare([only(0), only(1)], bars_of(returns), slippage_bps=0, check=False).verdicts[0]
        return (verdict.verdict == "better",)

    return run


def searched(market, years):
    def run(rng):
        sweep = bot.sweep("crossover", bars_of(market(rng, 252 * years)), GRID, slippage_bps=0, workers=1)
        significance = significance_of(sweep.best_result)
        walk = sweep.walk_forward["verdict"]
        undeflated = (significance.probabilistic_sharpe or 0) >= 0.95
        return walk != "cannot tell", walk == "better", significance.convincing, undeflated

    return run


TABLES = {
    ("No edge", "Primary test names a winner", "Any other pair does"): [
        ("crossover, rise-fall; calm, 5 years", 1000, false_winners(RULES, calm, 5)),
        ("crossover, rise-fall; stormy, 5 years", 1000, false_winners(RULES, stormy, 5)),
        ("crossover, rise-fall; stormy, 1 year", 1000, false_winners(RULES, stormy, 1)),
        ("neural, rise-fall; stormy, 4 years", 300, false_winners(None, stormy, 4)),
    ],
    ("A planted edge", "Found"): [
        ("Sharpe gap 1, 10 years", 100, planted(1, 10)),
        ("Sharpe gap 1, 20 years", 100, planted(1, 20)),
        ("Sharpe gap 2, 10 years", 100, planted(2, 10)),
    ],
    (
        "Best of 100 crossovers, no edge",
        "Walk-forward names a winner",
        "It is called better",
        "Deflated Sharpe reaches 95%",
        "It would without deflating",
    ): [
        ("calm, 5 years", 1000, searched(calm, 5)),
        ("stormy, 5 years", 1000, searched(stormy, 5)),
    ],
}


def afresh(run, seed):
    """With an empty trial log, since the rows use the same seeds."""
    trials.clear()
    return run(np.random.default_rng(seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a few markets, to see that it runs")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as home:
        os.environ["SINNBOT_HOME"] = home  # these runs stay out of your own trial log
        for (title, *columns), rows in TABLES.items():
            print(f"\n| {title} | Markets | {' | '.join(columns)} |\n|---|{'---:|' * (len(columns) + 1)}")
            for name, markets, run in rows:
                outcomes = np.array([afresh(run, seed) for seed in range(2 if quick else markets)])
                rates = " | ".join(f"{count} ({count / len(outcomes):.1%})" for count in outcomes.sum(axis=0))
                print(f"| {name} | {len(outcomes)} | {rates} |", flush=True)
        trials.write()


if __name__ == "__main__":
    main()
