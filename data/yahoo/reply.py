"""From Yahoo's split-adjusted reply to finished bars as they traded."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from data.calendar import MARGIN, Calendar
from data.files.frames import raw_bars_of
from data.history import CLOSE, DIVIDEND, FIELDS, MONEY, SPLIT, Finding, History, label, later
from data.quality.cleaning import clean
from data.quality.revisions import simple_ratio
from data.yahoo.client import Reply

_EXCHANGES = {
    "America/New_York": "XNYS",
    "America/Toronto": "XTSE",
    "Europe/London": "XLON",
    "Europe/Paris": "XPAR",
    "Europe/Amsterdam": "XAMS",
    "Europe/Zurich": "XSWX",
    "Asia/Tokyo": "XTKS",
    "Asia/Hong_Kong": "XHKG",
    "Asia/Kolkata": "XBOM",
    "Australia/Sydney": "XASX",
}


def as_traded(symbol: str, reply: Reply, now: datetime, undo_splits: bool = True) -> History:
    """Without `undo_splits`, the reply is taken to list splits that its prices do not yet allow for."""
    frame = reply.frame.drop(columns="Adj Close", errors="ignore")
    table = raw_bars_of(frame, symbol)
    columns = {field: values.copy() for field, values in table.columns.items()}
    if "Capital Gains" in frame:
        # Yahoo sometimes counts a fund's capital gain in that day's dividend as well.
        gains, dividends = np.nan_to_num(frame["Capital Gains"].to_numpy(float)), columns["dividend"]
        columns["dividend"] = np.where(dividends >= gains, dividends, np.nan_to_num(dividends) + gains)
    if undo_splits:  # before unfinished bars are cut: today's split is already in the earlier prices
        shares = later(np.where(columns["split"] > 0, columns["split"], 1.0))
        for k in MONEY:
            columns[FIELDS[k]] *= shares
        columns["volume"] /= shares
    days = table.stamps.clock.astype("datetime64[D]")
    finished = days <= np.datetime64(_last_finished(reply, days[-1].item(), now))
    columns = {field: values[finished] for field, values in columns.items()}
    table = replace(table, stamps=table.stamps.take(finished), columns=columns, currency=reply.currency)
    return _with_spin_offs(clean(table, "as-traded"))


def _last_finished(reply: Reply, newest: date, now: datetime) -> date:
    """A listed security's bar is final soon after its exchange closes; any other, when its day is over."""
    zone = str(pd.DatetimeIndex(reply.frame.index).tz)
    yesterday = (now - MARGIN).astimezone(ZoneInfo(zone)).date() - timedelta(days=1)
    if newest <= yesterday or zone not in _EXCHANGES or reply.instrument not in ("EQUITY", "ETF", "INDEX"):
        return yesterday
    return max(yesterday, Calendar(_EXCHANGES[zone]).last_finished(now))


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
