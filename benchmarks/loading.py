"""How fast price files load, against pandas, and how much memory that takes.

    python benchmarks/loading.py [--quick] [PATH...]

A PATH is a CSV file or a folder of them, with the dates in the first column. With none, the files are generated.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from data import load
from data.loading import cache

MINUTES_A_DAY = 390


def prices(rng, times, volatility):
    close = 50 * np.exp(np.cumsum(rng.normal(0, volatility, len(times))))
    open_ = close * np.exp(rng.normal(0, volatility / 2, len(times)))
    high, low = np.maximum(open_, close) * (1 + volatility), np.minimum(open_, close) * (1 - volatility)
    columns = {"Open": open_, "High": high, "Low": low, "Close": close, "Volume": rng.integers(1e4, 1e7, len(times))}
    return pd.DataFrame(columns, pd.Index(times, name="Date"))


def daily_folder(folder, symbols, rows):
    """In Yahoo's form. The stocks list on different days, and every other one pays quarterly dividends."""
    folder.mkdir()
    rng, days = np.random.default_rng(0), pd.bdate_range("2000-01-03", periods=rows)
    for n in range(symbols):
        table = prices(rng, days[rng.integers(rows // 2) :], 0.015)
        growth = np.cumprod(1 + 0.005 * (n % 2) * (np.arange(len(table)) % 63 == 62))
        table.insert(4, "Adj Close", table["Close"] * growth / growth[-1])
        table.to_csv(folder / f"S{n}.csv", float_format="%.6f")
    return folder


def minutes_file(path, rows):
    days = pd.bdate_range("2010-01-04", periods=rows // MINUTES_A_DAY + 1).to_numpy()
    times = days[:, None] + (570 + np.arange(MINUTES_A_DAY)) * np.timedelta64(1, "m")
    prices(np.random.default_rng(0), times.ravel()[:rows], 0.0005).round(4).to_csv(path)
    return path


def pandas_read(path):
    return [pd.read_csv(each, parse_dates=[0], index_col=0) for each in (path.iterdir() if path.is_dir() else [path])]


def seconds(function, path):
    """The cache is written after a load has returned. That is not counted, and is over before the next is timed."""
    began = time.perf_counter()
    function(path)
    took = time.perf_counter() - began
    cache.wait()
    return took


def forget():
    shutil.rmtree(Path(os.environ["SINNBOT_HOME"], "loaded"), ignore_errors=True)


def best_times(path, patience):
    """Of pandas, a first load and a second. They take turns for `patience` seconds, so all meet the same machine."""
    turns, end = [], time.perf_counter() + patience
    while len(turns) < 2 or time.perf_counter() < end:
        forget()
        turns.append([seconds(function, path) for function in (pandas_read, load, load)])
    return np.min(turns, axis=0)


def peak_bytes():
    status = Path("/proc/self/status")
    if status.exists():  # Linux hands ru_maxrss down from the parent process
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def size_and_peak(path):
    forget()
    bars = load(path)
    cache.wait()
    return f"{len(bars.symbols):,} × {len(bars):,}", peak_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    given = parser.parse_args()
    symbols, days, minutes, patience = (4, 300, 2000, 0) if given.quick else (200, 6300, 1_000_000, 5)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["SINNBOT_HOME"] = str(root / "home")
        paths = given.paths or [
            daily_folder(root / "daily", symbols, days),
            minutes_file(root / "minutes.csv", minutes),
        ]
        print("| Input | Symbols × rows | `pandas.read_csv` | First load | Second load | Peak memory of the process |")
        print("|---|--:|--:|--:|--:|--:|")
        for path in paths:
            theirs, *ours = best_times(path, patience)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                size, peak = fresh.submit(size_and_peak, path).result()
            loads = " | ".join(f"{took * 1e3:,.1f} ms, {theirs / took:.1f}x" for took in ours)
            print(f"| {path.name} | {size} | {theirs * 1e3:,.1f} ms | {loads} | {peak / 2**20:,.0f} MiB |")


if __name__ == "__main__":
    main()
