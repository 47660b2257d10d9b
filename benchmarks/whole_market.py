"""Make a folder of CSV files with the size and shape of the whole US market, out of a few hundred real ones.

    python benchmarks/whole_market.py SOURCE_FOLDER... --out FOLDER [--symbols 6700]

Each made file is a real one with its own noise on every day's return, which lists late or dies early by lot. So
splits, dividends, dead days and gaps are real, no two files are alike, and about half of all cells are empty.
"""

import argparse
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


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--symbols", type=int, default=6700)
    options = parser.parse_args()
    frames = [pd.read_csv(path) for folder in options.sources for path in sorted(folder.glob("*.csv*"))]
    frames = [frame for frame in frames if len(frame) > 250]
    options.out.mkdir(parents=True, exist_ok=True)
    rng, bars = np.random.default_rng(0), 0
    for number in range(options.symbols):
        made = variant(frames[rng.integers(len(frames))], rng)
        style = pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
        pa.csv.write_csv(pa.Table.from_pandas(made, preserve_index=False), options.out / f"S{number:04}.csv", style)
        bars += len(made)
    print(f"{options.symbols:,} files with {bars:,} bars")


if __name__ == "__main__":
    main()
