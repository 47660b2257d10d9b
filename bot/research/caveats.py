"""Reasons to doubt a result that its own figures cannot show."""

import numpy as np

from data.bars import Bars
from data.sources import SAMPLE_NOTE
from strategies.contract import Strategy
from strategies.loading import find

TUNED_THROUGH = 2017  # the network's settings were chosen on the built-in sample, and on US stocks up to this year
MANY_SYMBOLS = 10
MANY_YEARS = 5
LAST_DAYS = np.timedelta64(10, "D")  # a symbol with a bar in them is alive: it may only have missed a few


def is_neural(strategy: Strategy) -> bool:
    """Under whatever name it runs."""
    return strategy.built_in and strategy.function in (find("neural").function, find("neural-neutral").function)


def tuning_note(bars: Bars, first: int) -> str | None:
    """If a test of the built-in network from row `first` on includes dates that it was tuned on."""
    years = bars.times[first + 1 :].year
    if not len(years) or years[0] > TUNED_THROUGH:
        return None
    if SAMPLE_NOTE in bars.warnings:
        what = "this data"
    elif years[-1] <= TUNED_THROUGH:
        what = "US stocks over these dates"
    else:
        what = f"US stocks up to {TUNED_THROUGH}, which covers part of these dates"
    fair = f"--start {TUNED_THROUGH + 1}" if years[-1] > TUNED_THROUGH else f"prices from {TUNED_THROUGH + 1} on"
    return f"The network was tuned on {what}, so a good result here is no evidence. For a fair test, use {fair}."


def survivorship_note(bars: Bars, first: int) -> str | None:
    """If many symbols are traded for many years from row `first` on, and not one dies or stops being a member."""
    times = bars.times.to_numpy()
    years = (times[-1] - times[first]) / np.timedelta64(1, "D") / 365.25
    if len(bars.symbols) < MANY_SYMBOLS or round(years, 1) < MANY_YEARS:
        return None
    priced = bars.members & ~np.isnan(bars.traded.close)
    count = np.count_nonzero(priced[first:].any(axis=0))
    alive = np.count_nonzero(priced[times.searchsorted(times[-1] - LAST_DAYS) :].any(axis=0))
    if count < MANY_SYMBOLS or alive < count:
        return None
    return (
        f"All {count:,} symbols are survivors: in {years:.0f} years not one stops trading. A list chosen today leaves "
        "out those that failed or were bought, which flatters every result here. --members takes the list as it "
        "stood on each day."
    )
