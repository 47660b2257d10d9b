"""How long a comparison and its report take, against QuantStats' report of one series, and how large the file gets.

    python benchmarks/reporting.py [--quick]

The data is generated. sinnbot's time covers everything from bars in memory: the backtests, the verdict and the page.
"""

import argparse
import contextlib
import io
import logging
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bot
from bot.report.pages import comparison_page
from bot.research.significance import trials
from data import Bars
from data.bars import Traded

STRATEGIES = ["rise-fall", "crossover", "hold", "vol-target", "crossover"]
SETTINGS = {"crossover-2.fast": 50, "crossover-2.slow": 200}


def market(rows, symbols, freq, deviation):
    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, deviation, (rows, symbols)), axis=0))
    none = np.zeros(close.shape)
    traded = Traded(close, close, close, close, none * np.nan, none, none + 1)
    return Bars(pd.date_range("2000-01-03", periods=rows, freq=freq), tuple(f"S{j}" for j in range(symbols)), traded)


def sinnbot_report(bars, path):
    comparison_page(path, bot.compare(STRATEGIES, bars, set=SETTINGS))


def quantstats_report(returns, path):
    """With no benchmark, so that it fetches nothing."""
    os.environ["MPLBACKEND"] = "Agg"
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    import quantstats

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        quantstats.reports.html(returns, benchmark=None, output=str(path))


def row(name, write, make_input, path, repeats):
    """The best of `repeats`, each on fresh input, so that nothing computed is carried over."""
    seconds = []
    for _ in range(repeats):
        given = make_input()
        began = time.perf_counter()
        write(given, path)
        seconds.append(time.perf_counter() - began)
    print(f"| {name} | {min(seconds):.2f} | {path.stat().st_size / 1e6:.1f} |", flush=True)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    years, symbols, minutes, repeats = (2, 5, 20_000, 1) if parser.parse_args().quick else (20, 100, 1_000_000, 3)

    def daily():
        return market(252 * years, symbols, "B", 0.015)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["SINNBOT_HOME"] = folder  # these runs stay out of your own trial log
        path = Path(folder, "report.html")
        returns = bot.backtest(STRATEGIES[0], daily()).returns
        # Imports and compilation are left out, for both.
        sinnbot_report(market(300, 2, "B", 0.015), path)
        quantstats_report(returns[:300], path)

        print("| Report | Seconds | MB |\n|---|---:|---:|")
        ours = row(f"sinnbot: 5 strategies × {symbols} symbols × {years} years", sinnbot_report, daily, path, repeats)
        theirs = row("QuantStats: one of those return series", quantstats_report, returns.copy, path, repeats)
        name = f"sinnbot: 5 strategies × {minutes:,} minute bars"
        row(name, sinnbot_report, lambda: market(minutes, 1, "min", 0.001), path, 1)
        print(f"\nsinnbot takes {ours / theirs:.2f} of QuantStats' time.")
        trials.write()


if __name__ == "__main__":
    main()
