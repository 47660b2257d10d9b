"""Turn Yahoo's split-adjusted reply into final bars as they traded."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.calendar import MARGIN
from data.history import CLOSE, DIVIDEND, MONEY, PRICES, SPLIT, TIME, VOLUME, Finding, Floats, History, label, later
from data.quality.reconciler import simple_ratio
from data.readers.vendors.batch import cleaned
from data.readers.vendors.store import StoredBars, utc
from data.readers.yahoo.client import Failure, Reply, YahooError

_SINGLE_PRECISION = 3e-7  # Yahoo's prices are off by up to this share, because it computes in single precision.


def final_bars(stored: StoredBars, reply: Reply, now: datetime, not_applied: Sequence[date]) -> History:
    """Return the bars of a reply that are final at `now`, with Yahoo's adjustment for splits undone.

    A price in `stored` that Yahoo has only rounded since is kept. A reply without a final bar raises a YahooError.
    `not_applied` has the days of the splits that the reply lists, but that its prices do not yet allow for.
    """
    days = local_dates(reply.frame)
    values = reply.frame.to_numpy().T
    # Unfinished rows count here, because a split of today or of a day to come may be in the earlier prices.
    is_applied = (values[SPLIT] > 0) & ~pd.Index(days).isin(not_applied)
    values = rescaled(values, later(np.where(is_applied, values[SPLIT], 1.0)))
    grid = None
    if stored.minutes:
        grid = reply.listing.grid(stored.minutes)
        last = grid.last_final(now)
        if reply.quoted_at:
            # A bar with no quote after it may still be filling, so it waits up to MARGIN longer for one.
            last = max(min(last, grid.last_ended(reply.quoted_at)), grid.last_final(now - MARGIN))
        times = reply.frame.index.to_numpy(TIME)
        is_final = times < utc(grid.end(last))
    else:
        times = days.astype(TIME)
        is_final = days <= reply.listing.last_final(now, reply.quoted_at)
    fresh = _with_spin_offs(cleaned(stored.symbol, History(times, values)[is_final], grid))
    if not fresh:
        raise YahooError(stored.symbol, Failure.EMPTY)

    held = stored.history()
    is_held = np.isin(fresh.times, held.times)
    old = held.values[PRICES, np.isin(held.times, fresh.times)]
    new = fresh.values[PRICES, is_held]
    is_rounded = np.isclose(new, old, rtol=_SINGLE_PRECISION, atol=0.5 / 10**reply.decimals)
    fresh.values[PRICES, is_held] = np.where(is_rounded, old, new)
    return fresh


def rescaled(values: Floats, factor: Floats | float) -> Floats:
    """Return FIELDS × time values in other shares: prices and dividends times `factor`, and volume divided by it."""
    values = values.copy()
    values[MONEY] *= factor
    values[VOLUME] /= factor
    return values


def local_dates(rows: pd.DataFrame | pd.Series) -> NDArray[Any]:
    """Return the date at the exchange of each row of a reply, as an array of `date` objects."""
    return pd.DatetimeIndex(rows.index).date


def _with_spin_offs(history: History) -> History:
    """Pay each spin-off as cash. Yahoo lists a spin-off as a split of an odd ratio, though it adds no shares."""
    findings = list(history.findings)
    for row in np.flatnonzero(history.values[SPLIT] > 1):
        bar = history.values[:, row]
        ratio = bar[SPLIT]
        if simple_ratio(ratio) is None:
            bar[DIVIDEND] = (bar[CLOSE] + bar[DIVIDEND]) * ratio - bar[CLOSE]
            bar[SPLIT] = 1
            message = (
                f"{history.provenance.source}, {label(history.times[row])}: the odd split ratio {ratio:g} is taken "
                f"as a spin-off, paid as {bar[DIVIDEND]:.2f} a share in cash."
            )
            findings.append(Finding("spin-off", message, history.times[row]))
    return replace(history, findings=tuple(findings))
