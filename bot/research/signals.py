"""What a strategy wants now, with no account."""

import numpy as np
import pandas as pd

from bot.engine.result import simulate
from bot.engine.rules import Rules
from data.bars import Bars, Matrix
from strategies.contract import Strategy
from strategies.eligibility import listed
from strategies.targets import standing
from strategies.tolerance import TOLERANCE

NOT_A_MEMBER = "not a member"


def refuse_bad_targets(strategy: Strategy, bars: Bars, gross_limit: float) -> Matrix:
    """The targets, if an account that may sell short would take them."""
    return simulate(strategy, bars, Rules(short=True, gross_limit=gross_limit)).targets


def next_open(strategy: Strategy, bars: Bars, gross_limit: float = 1.0) -> pd.DataFrame:
    """By symbol: the target after the last close, the one before, the change in a word, and the figures behind it."""
    held = standing(refuse_bad_targets(strategy, bars, gross_limit), bars)
    held[:, ~listed(bars)[-1]] = np.nan
    target = held[-1]
    previous = held[-2] if len(bars) > 1 else np.full_like(target, np.nan)
    member = bars.members[-1]
    step = target - np.nan_to_num(previous)
    cases = {
        NOT_A_MEMBER: ~member & (np.nan_to_num(previous) == 0),  # one that has just left is still to be sold
        "no bar": np.isnan(bars.close[-1]),
        "not ready": np.isnan(target),
        "none": np.abs(step) <= np.abs(target) * TOLERANCE,
        "buy": step > 0,
    }
    change = np.select(list(cases.values()), list(cases), "sell")
    columns = {"change": change, "target": target, "previous": previous, "close": bars.traded.close[-1]}
    figures = {name: np.where(member, values, np.nan) for name, values in strategy.explain(bars).items()}
    return pd.DataFrame(figures | columns, pd.Index(bars.symbols, name="symbol"))
