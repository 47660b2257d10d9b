"""Time the four risk weightings beside skfolio, and show how far the weights differ.

    python benchmarks/sizing.py [PRICES] [--members FILE]

Weights are set monthly from 252 returns with the Ledoit-Wolf covariance. The first table is for 100 symbols: seeded
random ones, or the first 100 of PRICES. We do every month, and skfolio does 24 of them on returns that are cut out
beforehand. The second is for 500 members over 20 years, or all of PRICES. Times are warm CPU times on one thread.
Needs `pip install skfolio`. Prints Markdown.
"""

import argparse
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from skfolio import optimization
from skfolio.moments import LedoitWolf
from skfolio.prior import EmpiricalPrior
from threadpoolctl import threadpool_limits

import data
from data.bars import Bars, Traded
from strategies import hrp, inverse_volatility, min_variance, risk_parity, target_volatility

WINDOW = 252
PEER_MONTHS = 24
PEERS = {
    inverse_volatility: optimization.InverseVolatility,
    min_variance: optimization.MeanRisk,
    risk_parity: optimization.RiskBudgeting,
    hrp: optimization.HierarchicalRiskParity,
}


def market(years, symbols):
    """Return seeded prices that move with a market, one of ten industries, and noise of their own."""
    rng = np.random.default_rng(0)
    rows = WINDOW * (years + 1)
    moves = rng.normal(0, 0.01, (rows, 1)) * rng.uniform(0.5, 1.5, symbols)
    moves += rng.normal(0, 0.007, (rows, 10))[:, rng.integers(10, size=symbols)]
    moves += rng.normal(0, rng.uniform(0.008, 0.025, symbols), (rows, symbols))
    close = 100 * np.cumprod(1 + moves, axis=0)
    ones = np.ones(close.shape)
    traded = Traded(close, close, close, close, 1e6 * ones, 0 * ones, ones)
    return Bars(pd.bdate_range("2000-01-03", periods=rows), tuple(f"S{j}" for j in range(symbols)), traded)


def index_of_500():
    """Return 21 years of 800 symbols, of which 500 are members on any day."""
    bars = market(20, 800)
    place = np.arange(800) - np.linspace(0, 300, len(bars)).astype(int)[:, None]
    return replace(bars, membership=(place >= 0) & (place < 500))


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def beside_skfolio(bars):
    print("| Weighting | Ours, ms a date | skfolio | Ratio | Largest difference in a weight |\n|---|---|---|---|---|")
    returns = bars.frame(bars.close).ffill().pct_change().to_numpy()
    month_starts = np.flatnonzero(~bars.times.to_period("M").duplicated())
    for weighting, peer in PEERS.items():
        seconds, weights = min((timed(partial(weighting, bars)) for _ in range(3)), key=lambda run: run[0])
        rows = month_starts[np.nansum(weights[month_starts], axis=1) > 0]
        model = peer(prior_estimator=EmpiricalPrior(covariance_estimator=LedoitWolf()))
        held = inverse_volatility(bars) > 0
        peer_seconds = []
        difference = 0
        for row in rows[np.linspace(0, len(rows) - 1, PEER_MONTHS).astype(int)]:
            peer_seconds.append(timed(partial(model.fit, returns[row - WINDOW + 1 : row + 1, held[row]]))[0])
            difference = max(difference, np.abs(model.weights_ - weights[row, held[row]]).max())
        ours = 1000 * seconds / len(rows)
        theirs = 1000 * np.median(peer_seconds)
        print(f"| {weighting.__name__} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.1f}x | {difference:.1e} |")


def at_scale(bars):
    print(f"\n| {len(bars.symbols)} symbols, {len(bars):,} bars | Seconds |\n|---|---|")
    for weighting in PEERS:
        seconds, weights = timed(partial(weighting, bars))
        print(f"| {weighting.__name__} | {seconds:.1f} |")
    print(f"| target_volatility | {timed(partial(target_volatility, weights, bars, 0.1))[0]:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", nargs="?")
    parser.add_argument("--members")
    arguments = parser.parse_args()
    given = data.load(arguments.prices, members=arguments.members) if arguments.prices else None
    with threadpool_limits(1):
        beside_skfolio(market(10, 100) if given is None else given.only(given.symbols[:100]))
        at_scale(index_of_500() if given is None else given)
