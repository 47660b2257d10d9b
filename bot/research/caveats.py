"""Reasons to doubt a result that its own figures cannot show."""

import numpy as np

from data.bars import Bars
from data.times import years_between
from strategies.contract import Strategy
from strategies.loading import find
from strategies.weights import UNCHECKED, FixedWeights

# The network's design was chosen on the built-in sample, on Indian stocks to 2020, and on US stocks up to this day.
TUNED_THROUGH = np.datetime64("2026-07-09")
MANY_SYMBOLS = 10
MANY_YEARS = 5
LAST_DAYS = np.timedelta64(10, "D")  # a symbol with a bar this close to the end counts as alive


def caveats_for(strategy: Strategy, bars: Bars, first: int) -> list[str]:
    """Return each reason to doubt a test of this strategy or signal on the bars from row `first` on."""
    unchecked = UNCHECKED if isinstance(strategy.function, FixedWeights) else None
    tuning = tuning_note(bars, first) if is_neural(strategy) else None
    return list(filter(None, [unchecked, *bars.series.doubts(), tuning, survivorship_note(bars, first)]))


def is_neural(strategy: Strategy) -> bool:
    """Return whether this is `neural` or `neural-neutral`, even under another name such as "walk-forward"."""
    return strategy.built_in and strategy.function in (find("neural").function, find("neural-neutral").function)


def was_tuned_on(bars: Bars, first: int) -> bool:
    """Return whether a test of the built-in network from row `first` on includes dates that it was tuned on."""
    return first + 1 < len(bars) and bool(bars.timeline.days[first + 1] <= TUNED_THROUGH)


def tuning_note(bars: Bars, first: int) -> str | None:
    """Return a warning if a test of the built-in network from row `first` on includes tuned dates, or else None."""
    if not was_tuned_on(bars, first):
        return None
    clean_from = TUNED_THROUGH + np.timedelta64(1, "D")
    clean = f"--start {clean_from}" if bars.times[-1] >= clean_from else f"prices after {TUNED_THROUGH}"
    if any(note.kind == "sample" for note in bars.notes):
        return (
            f"The network was tuned on this data, so a good result here is no evidence. For a clean test, use {clean}."
        )
    return (
        f"The network was tuned on US stocks up to {TUNED_THROUGH} and on Indian stocks up to 2020, so a good result "
        f"on those, or on markets that move with them, is no evidence. For a clean test, use {clean}."
    )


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
