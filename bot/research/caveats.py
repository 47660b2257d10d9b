"""Reasons to doubt a result that its own figures cannot show."""

import numpy as np

from data.bars import Bars
from data.times import years_between
from strategies.contract import Strategy
from strategies.loading import find

TUNED_THROUGH = 2017  # the network's settings were chosen on the built-in sample, and on US stocks up to this year
SEEN_THROUGH = np.datetime64("2024-03-08")  # results on US stocks up to this day were known while it was designed
MANY_SYMBOLS = 10
MANY_YEARS = 5
LAST_DAYS = np.timedelta64(10, "D")  # a symbol with a bar this close to the end counts as alive


def is_neural(strategy: Strategy) -> bool:
    """Return whether this is `neural` or `neural-neutral`, even under another name such as "walk-forward"."""
    return strategy.built_in and strategy.function in (find("neural").function, find("neural-neutral").function)


def was_tuned_on(bars: Bars, first: int) -> bool:
    """Return whether a test of the built-in network from row `first` on includes dates that it was tuned on."""
    return first + 1 < len(bars) and bars.times[first + 1].year <= TUNED_THROUGH


def tuning_note(bars: Bars, first: int) -> str | None:
    """Return a warning if a test of the built-in network from row `first` on is not out of sample, or else None.

    That is so if the network was tuned on some of the dates, or if its designers had looked at them.
    """
    clean_from = SEEN_THROUGH + np.timedelta64(1, "D")
    times = bars.times[first + 1 :]
    if not len(times) or times[0] >= clean_from:
        return None
    clean = f"--start {clean_from}" if times[-1] >= clean_from else f"prices after {SEEN_THROUGH}"
    advice = f"For a clean test, use {clean}."
    if not was_tuned_on(bars, first):
        return (
            f"US stocks from {TUNED_THROUGH + 1} to {SEEN_THROUGH} had been looked at when the network was designed, "
            f"so a good result on them is weak evidence. {advice}"
        )
    if any(note.kind == "sample" for note in bars.notes):
        what = "this data"
    elif times[-1].year <= TUNED_THROUGH:
        what = "US stocks over these dates"
    else:
        what = f"US stocks up to {TUNED_THROUGH}, which covers part of these dates"
    return f"The network was tuned on {what}, so a good result here is no evidence. {advice}"


def survivorship_note(bars: Bars, first: int) -> str | None:
    """Return a warning of survivorship bias, or None.

    The sign of it is that many symbols are traded for many years from row `first` on, and not one of them dies or stops
    being a member.
    """
    times = bars.times.to_numpy()
    years = years_between(times[first], times[-1])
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
