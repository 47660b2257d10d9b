"""Time `sinnbot compare` on a folder with the size and shape of the whole US market, beside pandas reading it.

    python benchmarks/scale.py FOLDER [--make-from REAL_FOLDER...] [--symbols 6700] [--runs 3]

`--make-from` first fills FOLDER with variants of real Yahoo-style files. Each has its own noise on every day's
return, and lists late or dies early by lot. So dividends, dead days and gaps are real, and half of all cells are
empty. The command runs with its defaults, with machine code at hand and no other cache. Prints Markdown.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

PRICES = ["Open", "High", "Low", "Close", "Adj Close"]


def variant(frame, rng):
    rows = len(frame)
    first = 0 if rng.random() < 0.3 else int(rng.integers(0, max(rows - 120, 1)))
    end = rows if rng.random() < 0.9 else int(rng.integers(min(first + 60, rows), rows + 1))
    made = frame.iloc[first:end].copy()
    noise = np.exp(np.cumsum(rng.normal(0, 0.005, len(made))))
    made[PRICES] = made[PRICES].mul(noise, axis=0).round(6)
    return made


def make(folder, sources, symbols):
    frames = [pd.read_csv(path) for source in sources for path in sorted(source.glob("*.csv*"))]
    frames = [frame for frame in frames if len(frame) > 250]
    folder.mkdir(parents=True, exist_ok=True)
    rng, style = np.random.default_rng(0), pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for number in range(symbols):
        made = pa.Table.from_pandas(variant(frames[rng.integers(len(frames))], rng), preserve_index=False)
        pa.csv.write_csv(made, folder / f"S{number:04}.csv", style)


def sinnbot(home, *arguments):
    """Its seconds, and its peak memory in GiB."""
    command = [sys.executable, "-c", "from bot.cli import main; main()", *map(str, arguments)]
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=home, env=os.environ | {"SINNBOT_HOME": home}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sinnbot {arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--make-from", nargs="+", type=Path)
    parser.add_argument("--symbols", type=int, default=6700)
    parser.add_argument("--runs", type=int, default=3, help="several, because the ratio drifts")
    options = parser.parse_args()
    if options.make_from:
        make(options.folder, options.make_from, options.symbols)
    files = sorted(options.folder.resolve().glob("*.csv*"))
    print("| Files | Bars | `pandas.read_csv` | `sinnbot compare` | Ratio | Peak memory |\n|---|---|---|---|---|---|")
    for _ in range(options.runs):
        began = time.perf_counter()
        bars = sum(len(pd.read_csv(path, index_col=0, parse_dates=[0])) for path in files)
        reading = time.perf_counter() - began
        with tempfile.TemporaryDirectory() as home:
            sinnbot(home, "compare", *files[: len(files) // 30 + 1])  # compiles
            seconds, memory = sinnbot(home, "compare", options.folder.resolve())
        times = f"{reading:.1f} s | {seconds:.1f} s | {seconds / reading:.1f}×"
        print(f"| {len(files):,} | {bars:,} | {times} | {memory:.1f} GiB |", flush=True)


if __name__ == "__main__":
    main()
