"""Turn a source's columns into a `History`. Files, frames and vendors all take these same steps."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data.history import (
    CLOSE,
    DIVIDEND,
    FIELDS,
    HIGH,
    LOW,
    PRICES,
    SPLIT,
    VOLUME,
    Adjustment,
    Finding,
    Floats,
    Histories,
    History,
    Mask,
    NoPricesError,
    Positions,
    Provenance,
    Selection,
    Times,
    label,
)
from data.options import Options
from data.quality.adjustment import adjustment_of
from data.quality.hours import with_sessions
from data.quality.implied import book_implied_events
from data.quality.periods import with_last_row_merged
from data.quality.screening import screen
from data.quality.timestamps import (
    Timestamps,
    are_midnights,
    could_open_next_day,
    in_zone,
    is_intraday,
    says_utc,
    trading_dates,
    utc_times,
)
from data.quality.volume import with_volume_in_shares
from sinnbot_runtime.errors import InputError

UNREADABLE = np.inf  # This stands for a cell that is neither empty nor a number.
_SLACK = 1.02  # Rounding and closing auctions can put a price this far outside its bar's range.
_LARGEST = 1e30  # No price or event is this large.
_PLACEHOLDERS = (-1, -99, -999, -9999, -99999, -99.99, -999.99)  # A whole bar of one of these means "no price".
_NO_EVENT = {"dividend": 0.0, "split": 1.0}
_ADJUSTED = len(FIELDS)  # While rows are being cleaned, the adjusted close is one more field, at this position.


@dataclass(frozen=True)
class RawBars:
    """One symbol's rows as a source gives them, in any order and unchecked."""

    source: str
    stamps: Timestamps
    columns: Mapping[str, Floats]  # The values of each field, with NaN for an empty cell.
    names: Mapping[str, str]  # The source's name for each field.
    lines: Positions | None = None  # The line number of each row, if the source is a file.
    currency: str | None = None
    findings: tuple[Finding, ...] = ()
    intraday: bool = False  # True if the source says so. Otherwise the timestamps show it.
    extras: Mapping[str, Floats] = dataclasses.field(default_factory=dict)  # The other columns of numbers, by name.


def history_of(symbol: str, table: RawBars, options: Options) -> History:
    """Turn the rows of a file or a frame into bars that are fit to trade on."""
    zone = says_utc(table.names.get("date", ""), table.stamps) or options.zone_of(symbol)
    if zone and len(table.stamps.clock):
        table = replace(table, stamps=in_zone(table.stamps, zone, table.source))
    history = clean(table, options.prices)
    history = with_last_row_merged(history)
    history = with_volume_in_shares(symbol, history, options.volume_unit)
    history = with_sessions(symbol, history, options)
    return screen(history, options.events)


def check_chosen_columns(histories: Histories, options: Options) -> None:
    """Refuse a name in `--columns` that no source has, as a typing mistake. A name need not be in every source."""
    used = {(field, name.casefold()) for each in histories.values() for field, name in each.provenance.columns}
    for field, name in options.chosen_columns.items():
        if histories and not name.isdigit() and (field, name.casefold()) not in used:
            raise InputError(f"No source has the column {name!r} that --columns gives for the {field}.")


@np.errstate(all="ignore")
def clean(table: RawBars, prices: str | None = None) -> History:
    """Sort the rows, drop those that cannot be bars, and keep only the events that the prices do not yet include.

    `prices` is the value of `--prices`, if the user gave one.
    """
    rows = _Rows(table)
    extras = _extra_columns(table.extras, rows.times)
    if not _is_flawless(rows):
        _refuse_invalid_events(rows)
        _sort_and_drop_repeats(rows)
        _refuse_negative_prices(rows)
        _blank_zero_prices(rows)
        _drop_impossible_bars(rows)
        _fill_missing_prices(rows)
    if len(rows.times):
        _apply_adjustment(rows, prices)
    return History(rows.times, rows.values[:_ADJUSTED], rows.provenance, table.currency, tuple(rows.findings), extras)


class _Rows:
    """A table's rows while they are being cleaned, with what has been found out about them so far."""

    def __init__(self, table: RawBars) -> None:
        self.table = table
        self.findings = list(table.findings)
        self.provenance = Provenance(table.source, columns=tuple(table.names.items()))
        self.times = self._bar_times()
        self.lines = np.arange(len(self.times)) if table.lines is None else table.lines
        has_adjusted = np.any(table.columns.get("adj_close", 0) > 0)
        fields = (*FIELDS, "adj_close") if has_adjusted else FIELDS
        self.values = np.empty((len(fields), len(self.times)))
        for row, field in zip(self.values, fields, strict=True):
            row[:] = table.columns.get(field, _NO_EVENT.get(field, np.nan))
            if field in _NO_EVENT and field in table.columns:
                row[np.isnan(row) | (row == 0)] = _NO_EVENT[field]

    def keep(self, rows: Positions) -> None:
        """Keep only these rows, in this order."""
        self.times = self.times[rows]
        self.lines = self.lines[rows]
        self.values = self.values.take(rows, axis=1)

    def refuse(self, mask: Mask, why: str) -> None:
        """Raise an error that names the first row in `mask`, if there is one."""
        if mask.any():
            raise InputError(f"{self.table.source}, {self._name(mask.argmax())}: {why}")

    def report(self, kind: str, selection: Selection, what: str) -> None:
        """Add one finding for all the selected rows, if there are any. `what` goes on from the words "a row"."""
        rows = np.arange(len(self.times))[selection]
        if not len(rows):
            return
        first, *others = map(self._name, rows[:4])
        message = f"{self.table.source}, {first}: a row {what}."
        if others:
            message += (
                f" The same goes for {len(rows) - 1:,} more: {', '.join(others)}{', ...' if len(rows) > 4 else '.'}"
            )
        self.findings.append(Finding(kind, message, self.times[rows[-1]]))

    def _name(self, row: int | np.intp) -> str:
        """Name a row for a message by its time, and by its line if the source is a file."""
        time = label(self.times[row])
        return time if self.table.lines is None else f"line {self.lines[row]} ({time})"

    def _bar_times(self) -> Times:
        """Return the time of each intraday bar in UTC if its zone is known, or the session's date of each other bar."""
        table = self.table
        stamps = table.stamps
        if table.intraday or is_intraday(stamps):
            self.provenance = self.provenance._replace(in_utc=stamps.offset is not None)
            return utc_times(stamps)
        if are_midnights(stamps.clock):
            return stamps.clock
        has_range = np.full(len(stamps.clock), table.columns.get("high", np.nan) > table.columns.get("low", np.nan))
        dates = trading_dates(stamps, has_range if has_range.any() else ~has_range)
        if (dates != stamps.clock.astype("datetime64[D]")).any():
            message = f"{table.source} stamps its bars outside their own day. Each is dated by its session."
            self.findings.append(Finding("dates", f"{message} If that is wrong, give its market's --zone."))
        else:
            self.provenance = self.provenance._replace(stamped_late=could_open_next_day(stamps))
        return dates


def _is_flawless(rows: _Rows) -> bool:
    """Whether the rows need no cleaning, as in most files. This one test is much quicker than all the steps.

    Any NaN fails the comparisons, so a row with an empty cell is cleaned.
    """
    open_, high, low, close = rows.values[PRICES]
    lowest = rows.values.min(axis=1, initial=1)
    return bool(
        _are_rising(rows.times)
        and rows.values.max(initial=1) < _LARGEST
        and min([lowest[LOW], *lowest[_ADJUSTED:]]) > 0
        and min(lowest) >= 0
        and (low <= np.minimum(open_, close)).all()
        and (np.maximum(open_, close) <= high).all()
    )


def _refuse_invalid_events(rows: _Rows) -> None:
    for events in rows.values[DIVIDEND:_ADJUSTED]:
        rows.refuse((events < 0) | (events > _LARGEST), "the dividend or split is not a number above zero.")


def _sort_and_drop_repeats(rows: _Rows) -> None:
    """Put the rows in order of time. Of rows that differ in volume at most, keep the one with the largest volume.

    A row without a close gives its events to the bar of the same time. Two different bars for one time are refused.
    """
    if _are_rising(rows.times):
        return
    rows.keep(np.lexsort((-rows.values[VOLUME], np.isnan(rows.values[CLOSE]), rows.times)))
    is_repeat = np.zeros(len(rows.times), bool)
    later = np.flatnonzero(rows.times[1:] == rows.times[:-1]) + 1
    alike = np.isclose(rows.values[:, later - 1], rows.values[:, later], rtol=1e-9, atol=0, equal_nan=True)
    is_repeat[later] = np.delete(alike, VOLUME, axis=0).all(axis=0)
    for row in later[~is_repeat[later]]:
        if not np.isnan(rows.values[CLOSE, row]):
            first, second = sorted(rows.lines[row - 1 : row + 1])
            lines = "" if rows.table.lines is None else f", lines {first} and {second}"
            raise InputError(
                f"{rows.table.source}{lines}: two different bars for {label(rows.times[row])}. Remove one."
            )
        bar = rows.times.searchsorted(rows.times[row])
        for events, no_event in zip(rows.values[DIVIDEND:], _NO_EVENT.values(), strict=False):
            if events[bar] == no_event:  # The bar may list the same event, which must count once.
                events[bar] = events[row]
            events[row] = no_event
    rows.report("duplicate", is_repeat, "repeated, and used once")
    rows.keep(np.flatnonzero(~is_repeat))


def _refuse_negative_prices(rows: _Rows) -> None:
    """Refuse a close below zero that the rest of its bar confirms. To leave out such a bar would hide a real loss."""
    open_, high, low, close = rows.values[PRICES]
    is_flat = ~(np.fmax(open_, high) > close) & ~(np.fmin(open_, low) < close)
    is_placeholder = is_flat & np.isin(close, _PLACEHOLDERS)
    if ((close > 0) & (close < 10)).any():  # A price that low can really reach -1.
        is_placeholder &= close != -1
    is_real = (close < 0) & (close > -_LARGEST) & ~(close < low * _SLACK) & ~is_placeholder
    rows.refuse(is_real, "the close is below zero. Negative prices are not supported.")


def _blank_zero_prices(rows: _Rows) -> None:
    """Treat as empty a zero open, high, low or adjusted close beside a good close. Vendors write 0 for "unknown"."""
    for prices in rows.values[:CLOSE], rows.values[_ADJUSTED:]:
        prices[(prices <= 0) & (rows.values[CLOSE] > 0)] = np.nan


def _drop_impossible_bars(rows: _Rows) -> None:
    """Drop the rows that cannot be bars, or have no close. Their events take effect on the next bar."""
    open_, high, low, close = rows.values[PRICES]
    empty = np.isnan(close)
    faults = {
        "a cell that is not a number": np.isinf(rows.values).any(axis=0),
        "a price at or below zero": close <= 0,
        "a high under the low": high * 1.0001 < low,
        "an open or close outside the high and low": (np.fmax(open_, close) > high * _SLACK)
        | (np.fmin(open_, close) * _SLACK < low),
        "a negative volume": rows.values[VOLUME] < 0,
    }
    dropped = empty.copy()
    for fault, has_fault in faults.items():
        rows.report("impossible", has_fault & ~dropped, f"left out for {fault}")
        dropped |= has_fault
    if dropped.all() and not empty.all():
        raise NoPricesError(f"No usable bars. {rows.findings[-1].message}")
    is_listed = np.logical_or.accumulate(~empty)  # Empty rows before a symbol's first price are no fault.
    rows.report("empty", empty & is_listed, "left out for having no close")
    close[dropped] = np.nan
    rows.values = History(rows.times, rows.values).without(dropped).values
    rows.times = rows.times[~dropped]
    rows.lines = rows.lines[~dropped]


def _fill_missing_prices(rows: _Rows) -> None:
    """Fill in the open, high or low that a bar lacks from the prices that it has."""
    open_, high, low, close = rows.values[PRICES]
    has_no_open = np.isnan(open_)
    if has_no_open.all() and len(close):
        message = f"{rows.table.source} has closes only, so orders fill at the next close."
        rows.findings.append(Finding("closes only", message))
    else:
        rows.report("no open", has_no_open, "without an open, where orders fill at the close")
    if {"high", "low"} <= rows.table.columns.keys():
        what = "without a high or low above zero, which the open and close stand in for"
        rows.report("no range", np.isnan(high + low) & ~has_no_open, what)
    np.copyto(open_, close, where=has_no_open)
    np.fmax(high, np.maximum(open_, close), out=high)
    np.fmin(low, np.minimum(open_, close), out=low)


def _apply_adjustment(rows: _Rows, prices: str | None) -> None:
    """Work out whether the prices already allow for the events, and keep only the events that are still to book."""
    values = rows.values
    close = values[CLOSE]
    closes = float(close[0]), float(close[-1])
    has_adjusted = not np.isnan(values[_ADJUSTED:]).all()
    adjustment = adjustment_of(values, rows.table.names, has_adjusted, prices, rows.table.source)
    listed_splits = {row: float(values[SPLIT, row]) for row in np.flatnonzero(values[SPLIT] != 1)}
    noise = 0.0
    if adjustment is Adjustment.SCALED:  # A row without an adjusted close takes the ratio of the row before it.
        values[PRICES] *= pd.Series(values[_ADJUSTED] / close).ffill().bfill().to_numpy()
    if not 1 / _LARGEST < values[LOW].min() <= values[HIGH].max() < _LARGEST:
        raise InputError(f"{rows.table.source} has numbers too large or too small to be prices.")
    if adjustment is Adjustment.IMPLIED:
        losses, noise = book_implied_events(values[:_ADJUSTED], values[_ADJUSTED])
        what = "where the adjusted close falls against the close, which is taken for a small reverse split"
        rows.report("adjusted close", losses, what)
    elif adjustment is not Adjustment.AS_TRADED:
        values[DIVIDEND] = 0
        values[SPLIT] = 1
    past_splits = tuple((rows.times[row], ratio) for row, ratio in listed_splits.items() if values[SPLIT, row] == 1)
    rows.provenance = rows.provenance._replace(
        adjustment=adjustment, closes=closes, past_splits=past_splits, noise=noise
    )


def _extra_columns(columns: Mapping[str, Floats], times: Times) -> dict[str, tuple[Times, Floats]]:
    """Return the times and values of the numbers in each column that is no part of a bar, oldest first."""
    extras = {}
    for name, values in columns.items():
        rows = np.flatnonzero(np.isfinite(values))
        if len(rows):
            rows = rows[times[rows].argsort(kind="stable")]
            extras[name] = times[rows], values[rows]
    return extras


def _are_rising(times: Times) -> bool:
    """Whether each time is later than the one before it."""
    return bool((np.diff(times.view(np.int64)) > 0).all())
