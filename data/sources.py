"""From the names that a user gives to bars."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from data.bars import Bars
from data.errors import InputError

SAMPLE = Path(__file__).parent / "sample" / "stocks.csv.gz"


def load(*sources: str | os.PathLike[str], **options: Any) -> Bars:
    """Bars from files and folders of files. With no source, the built-in sample."""
    frames = {}
    for source in map(Path, sources or [SAMPLE]):
        if not source.exists():
            raise InputError(f"No such file or folder: {source}")
        for path in source.glob("*.csv") if source.is_dir() else [source]:
            table = pd.read_csv(path, index_col=int(path == SAMPLE), parse_dates=True).rename(
                columns=str.lower
            )
            if "adj close" in table:
                prices = ["open", "high", "low", "close"]
                table[prices] = table[prices].mul(table["adj close"] / table["close"], axis=0)
            frames |= dict(list(table.groupby("symbol"))) if "symbol" in table else {path.stem: table}
    bars = Bars.from_frames(dict(sorted(frames.items())))
    return bars if sources else replace(bars, warnings=("Using the built-in sample.",))
