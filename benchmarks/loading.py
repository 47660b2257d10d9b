"""How fast price files load, against pandas, and how time and memory grow with their size.

    python benchmarks/loading.py [--quick]

The data is generated. The full run needs about 5 GB of memory and 1 GB in the temporary folder.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from data import load

MINUTES_A_DAY = 1000


def prices(rows):
    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, rows)))
    columns = {"Open": close * 1.001, "High": close * 1.01, "Low": close * 0.99, "Close": close}
    return pd.DataFrame(columns | {"Adj Close": close * 0.9, "Volume": (close * 1e4).astype(int)}).round(6)


def daily_folder(folder, symbols, rows):
    """Every symbol is a link to one file, which costs the reader the same and the disk nothing."""
    folder.mkdir()
    prices(rows).set_index(pd.bdate_range("2000-01-03", periods=rows, name="Date")).to_csv(folder / "S0.csv")
    for n in range(1, symbols):
        os.link(folder / "S0.csv", folder / f"S{n}.csv")
    return folder


def intraday_file(path, rows):
    clock = pd.date_range("2000-01-03 04:00", periods=MINUTES_A_DAY, freq="min").strftime("DAY %H:%M:%S")
    table = prices(MINUTES_A_DAY).drop(columns="Adj Close").round(2).set_index(clock.rename("Date"))
    header, _, day = table.to_csv().partition("\n")
    with path.open("w") as file:
        file.write(header + "\n")
        for date in pd.bdate_range("1985-01-01", periods=rows // MINUTES_A_DAY).strftime("%Y-%m-%d"):
            file.write(day.replace("DAY", date))
    return path


def pandas_read(path):
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return [pd.read_csv(each, parse_dates=["Date"], index_col="Date") for each in paths]


def seconds(function, path):
    began = time.perf_counter()
    function(path)
    return time.perf_counter() - began


def against_pandas(name, path, repeats, target):
    """The best of several turns, taken alternately so that both meet the same machine."""
    ours, theirs = np.min([(seconds(load, path), seconds(pandas_read, path)) for _ in range(repeats)], axis=0)
    print(f"| {name} | {ours * 1e3:,.1f} ms | {theirs * 1e3:,.1f} ms | {ours / theirs:.2f} | {target} |")


def peak_bytes():
    status = Path("/proc/self/status")
    if status.exists():  # Linux hands ru_maxrss down from the parent process
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cost(path):
    before = peak_bytes()
    return seconds(load, path), max(peak_bytes() - before, 1)


def growth(cases):
    """Each case runs in a fresh process, so that the peak memory is its own."""
    first = None
    for name, path, bars in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            took, memory = pool.submit(cost, path).result()
        first = first or (took / bars, memory / bars)
        ratios = f"{took / bars / first[0]:.2f} | {memory / bars / first[1]:.2f}"
        print(f"| {name} | {took:.2f} s | {memory / 2**20:,.0f} MiB | {ratios} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    quick = parser.parse_args().quick
    rows, files, repeats = (300, 4, 1) if quick else (6300, 100, 5)
    symbol_counts = (2, 8) if quick else (200, 1000, 5000)
    row_counts = (2000, 8000) if quick else (400_000, 2_000_000, 10_000_000)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folder = daily_folder(root / "folder", files, rows)
        minutes = {n: intraday_file(root / f"{n}.csv", n) for n in row_counts}
        print("| Input | `data.load` | `pandas.read_csv` | Ratio | Target |\n|---|--:|--:|--:|--:|")
        against_pandas(f"One file, {rows:,} daily bars", folder / "S0.csv", 10 * repeats, 1.3)
        against_pandas(f"One file, {row_counts[0]:,} minute bars", minutes[row_counts[0]], repeats, 1.3)
        against_pandas(f"A folder of {files} daily files", folder, repeats, 1.0)
        print("\nThe last two columns are per bar, relative to the smallest size: 1 is linear.\n")
        print("| Input | Time | Added peak memory | Time per bar | Memory per bar |\n|---|--:|--:|--:|--:|")
        growth(
            (f"{n:,} symbols × {rows:,} days", daily_folder(root / f"{n}-symbols", n, rows), n * rows)
            for n in symbol_counts
        )
        growth((f"{n:,} minute bars", path, n) for n, path in minutes.items())


if __name__ == "__main__":
    main()
