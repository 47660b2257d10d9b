"""Time `bot.analyze` beside alphalens on a year's return as the signal, and show how far the figures differ.

    python benchmarks/analysis.py PRICES [--members FILE] [--start DATE] [--end DATE]

Both work out rank correlations, returns by quantile and turnover, from the next open over 1, 5 and 20 bars. sinnbot
also works out the signal itself, the decay and the intervals. A time is the best of three.
The figures differ a little: alphalens drops the last bars, which have no 20-bar return, from the shorter horizons too.
Needs `pip install alphalens-reloaded`, which may need an environment of its own. Prints Markdown.
"""

import argparse
import contextlib
import io
import time

import numpy as np
from alphalens import performance, utils

import bot
import data
from strategies import returns

HORIZONS = (1, 5, 20)


def momentum(bars):
    return returns(bars.close, 252)


def best_of_three(work):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def with_alphalens(scores, next_opens):
    """Return the mean rank correlation at each horizon, after working out the quantiles' returns and turnover too."""
    with contextlib.redirect_stdout(io.StringIO()):
        clean = utils.get_clean_factor_and_forward_returns(scores, next_opens, periods=HORIZONS, filter_zscore=None)
    performance.mean_return_by_quantile(clean)
    for held in HORIZONS:
        for quantile in (1, 5):
            performance.quantile_turnover(clean["factor_quantile"], quantile, held)
    return performance.factor_information_coefficient(clean).mean().tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices")
    for option in ("--members", "--start", "--end"):
        parser.add_argument(option)
    given = parser.parse_args()
    bars = data.load(given.prices, members=given.members).until(given.end)
    scores = bars.frame(np.where(bars.members, momentum(bars), np.nan)).loc[given.start :].stack().dropna()
    next_opens = bars.frame(bars.open).shift(-1)

    def row(name, seconds, correlations):
        figures = " | ".join(f"{value:.4f}" for value in correlations)
        print(f"| {name} | {seconds:.2f} | {theirs / seconds:.1f}× | {figures} |")

    theirs, correlations = best_of_three(lambda: with_alphalens(scores, next_opens))
    print("| | Seconds | Ratio | Rank correlation, 1 bar | 5 bars | 20 bars |\n|---|---|---|---|---|---|")
    row("alphalens", theirs, correlations)
    seconds, analysis = best_of_three(lambda: bot.analyze(momentum, bars, start=given.start, check=False))
    row("`bot.analyze(check=False)`", seconds, analysis.ic.values())
    start = time.perf_counter()
    analysis = bot.analyze(momentum, bars, start=given.start)
    row("With a first check for look-ahead", time.perf_counter() - start, analysis.ic.values())


if __name__ == "__main__":
    main()
