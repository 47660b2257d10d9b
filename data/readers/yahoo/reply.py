"""From Yahoo's split-adjusted reply to finished bars as they traded."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

import numpy as np

from data.calendar import MARGIN
from data.history import CLOSE, DIVIDEND, FIELDS, MONEY, SPLIT, Finding, History, label, later
from data.quality.cleaning import clean
from data.quality.reconciler import simple_ratio
from data.quality.timestamps import utc_times
from data.readers.files.frames import raw_bars_of
from data.readers.vendors.grid import Grid
from data.readers.yahoo.client import Reply


def as_traded(symbol: str, reply: Reply, now: datetime, not_applied: Sequence[date]) -> History:
    """`not_applied` has the days of the splits that the reply lists, but that its prices do not yet allow for."""
    frame = reply.frame.drop(columns="Adj Close", errors="ignore")
    table = raw_bars_of(frame, symbol)
    columns = {field: values.copy() for field, values in table.columns.items()}
    if "Capital Gains" in frame:
        # Yahoo sometimes counts a fund's capital gain in that day's dividend as well.
        gains, dividends = np.nan_to_num(frame["Capital Gains"].to_numpy(float)), columns["dividend"]
        columns["dividend"] = np.where(dividends >= gains, dividends, np.nan_to_num(dividends) + gains)
    days = table.stamps.clock.astype("datetime64[D]")
    # Before unfinished rows are cut: a split of today or of a day to come may be in the earlier prices.
    applied = (columns["split"] > 0) & ~np.isin(days, np.array(not_applied, "datetime64[D]"))
    shares = later(np.where(applied, columns["split"], 1.0))
    for k in MONEY:
        columns[FIELDS[k]] *= shares
    columns["volume"] /= shares
    grid = reply.listing.grid(reply.minutes) if reply.minutes else None
    if grid:
        finished = grid.starts_of(utc_times(table.stamps)) <= np.datetime64(_last_final(grid, now, reply.quoted_at))
        finished &= ~np.isnan(columns["close"])
    else:
        finished = days <= np.datetime64(reply.listing.last_final(now, reply.quoted_at))
    columns = {field: values[finished] for field, values in columns.items()}
    table = replace(table, stamps=table.stamps.take(finished), columns=columns, currency=reply.currency, extras={})
    history = clean(replace(table, intraday=grid is not None), "as-traded")
    return _with_spin_offs(grid.merged(history) if grid else history)


def _last_final(grid: Grid, now: datetime, quoted_at: datetime | None) -> datetime:
    """A bar with no quote after it may still be filling, until that is long enough ago to be its last trade."""
    if quoted_at is None:
        return grid.last_final(now)
    return max(min(grid.last_final(now), grid.last_ended(quoted_at)), grid.last_final(now - MARGIN))


def _with_spin_offs(history: History) -> History:
    """Yahoo lists a spin-off as a split of an odd ratio. It adds no shares, so its value is paid as cash."""
    values, findings = history.values, list(history.findings)
    for row in np.flatnonzero(values[SPLIT] > 1):
        if simple_ratio(ratio := float(values[SPLIT, row])) is None:
            values[DIVIDEND, row] = (values[CLOSE, row] + values[DIVIDEND, row]) * ratio - values[CLOSE, row]
            values[SPLIT, row] = 1
            message = (
                f"{history.provenance.source}, {label(history.times[row])}: the odd split ratio {ratio:g} is taken "
                f"as a spin-off, paid as {values[DIVIDEND, row]:.2f} a share in cash."
            )
            findings.append(Finding("spin-off", message, history.times[row]))
    return replace(history, findings=tuple(findings))
