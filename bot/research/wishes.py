"""What a strategy wants now, with no account."""

import numpy as np
import pandas as pd

from bot.engine.result import ready_row
from data.bars import Bars
from data.errors import InputError
from strategies.contract import Strategy
from strategies.standing import standing
from strategies.tolerance import TOLERANCE


def next_open(strategy: Strategy, bars: Bars) -> pd.DataFrame:
    """By symbol: the target after the last close, the one before, the change in a word, and the figures behind it."""
    targets = strategy.targets(bars)
    ready_row(strategy, bars, targets)
    held = standing(targets, bars)
    target, previous = held[-1], held[-2] if len(bars) > 1 else held[-1] * np.nan
    for column in np.flatnonzero(np.isinf(target)):
        raise InputError(f"{strategy.name} wants an infinite weight of {bars.symbols[column]} on {bars.label(-1)}.")
    step = target - np.nan_to_num(previous)
    cases = {
        "no bar": np.isnan(bars.close[-1]),
        "not ready": np.isnan(target),
        "none": np.abs(step) <= np.abs(target) * TOLERANCE,
        "buy": step > 0,
    }
    change = np.select(list(cases.values()), list(cases), "sell")
    columns = {"change": change, "target": target, "previous": previous, "close": bars.traded.close[-1]}
    return pd.DataFrame(strategy.explain(bars) | columns, pd.Index(bars.symbols, name="symbol"))
