"""Turn a source's columns into a History. Files, frames and vendors all take these same steps."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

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
    History,
    NoPricesError,
    Provenance,
    Times,
    label,
)
from data.options import Options
from data.quality.adjustment import adjustment_of
from data.quality.implied import implied_events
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
from data.quality.volume import in_shares
from data.sessions import with_sessions
from sinnbot_runtime.errors import InputError

UNREADABLE = np.inf  # stands for a cell that is neither empty nor a number
_SLACK = 1.02  # rounding and closing auctions put a price this far outside its bar's range
_LARGEST = 1e30
_PLACEHOLDERS = (-1, -99, -999, -9999, -99999, -99.99, -999.99)  # for "no price", when a whole bar is one of them
_NO_EVENT = {"dividend": 0.0, "split": 1.0}
_ADJUSTED = len(FIELDS)  # the row of the adjusted close, below the fields
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class RawBars:
    """One symbol's rows, in any order and unchecked."""

    source: str
    stamps: Timestamps
    columns: Mapping[str, Floats]  # by field, NaN where a cell is empty
    names: Mapping[str, str]  # the source's name for each field
    lines: NDArray[np.intp] | None = None  # of each row, in a file
    currency: str | None = None
    findings: tuple[Finding, ...] = ()
    intraday: bool = False  # if the source says so; otherwise the stamps show it
    extras: Mapping[str, Floats] = dataclasses.field(default_factory=dict)  # the other columns of numbers, by name


def history_of(symbol: str, table: RawBars, options: Options) -> History:
    """A file's or a frame's rows as bars that are fit to trade on."""
    zone = says_utc(table.names.get("date", ""), table.stamps) or options.zone_of(symbol)
    if zone and len(table.stamps.clock):
        table = replace(table, stamps=in_zone(table.stamps, zone, table.source))
    history = with_last_row_merged(clean(table, options.prices))
    return screen(with_sessions(symbol, in_shares(symbol, history, options.volume_unit), options), options.events)


def check_chosen_columns(histories: Mapping[str, History], options: Options) -> None:
    """A chosen name applies to the sources that have it. One that none has is a slip."""
    used = {(field, name.casefold()) for each in histories.values() for field, name in each.provenance.columns}
    for field, name in options.chosen_columns.items():
        if histories and not name.isdigit() and (field, name.casefold()) not in used:
            raise InputError(f"No source has the column {name!r} that --columns gives for the {field}.")


def clean(table: RawBars, prices: str | None = None) -> History:
    """Sort the rows, drop those that cannot be bars, and put the prices on a footing that fills can use."""
    with np.errstate(all="ignore"):
        rows = _Rows(table)
        if not _is_flawless(rows):
            _refuse_invalid_events(rows)
            _sort_and_drop_repeats(rows)
            _refuse_negative_prices(rows)
            _blank_zero_prices(rows)
            _drop_impossible_bars(rows)
            _fill_missing_prices(rows)
        return _history(rows, prices)


class _Rows:
    """A table's rows while they are being cleaned, and the findings so far."""

    def __init__(self, table: RawBars) -> None:
        self.table = table
        self.findings = list(table.findings)
        self.in_utc = self.stamped_late = False
        if not table.intraday and are_midnights(table.stamps.clock):
            self.times = table.stamps.clock
        elif table.intraday or is_intraday(table.stamps):
            self.times = utc_times(table.stamps)
            self.in_utc = table.stamps.offset is not None
        else:
            self.times = self._dates()
        self.lines = np.arange(len(self.times)) if table.lines is None else table.lines
        self.extras = _extras(table.extras, self.times)
        has_adjusted = "adj_close" in table.columns and (table.columns["adj_close"] > 0).any()
        fields = (*FIELDS, "adj_close") if has_adjusted else FIELDS
        self.values = np.empty((len(fields), len(self.times)))
        for row, field in zip(self.values, fields, strict=True):
            row[:] = table.columns.get(field, _NO_EVENT.get(field, np.nan))
            if field in _NO_EVENT and field in table.columns:
                row[np.isnan(row) | (row == 0)] = _NO_EVENT[field]

    def keep(self, rows: NDArray[np.intp]) -> None:
        self.times = self.times[rows]
        self.lines = self.lines[rows]
        self.values = self.values.take(rows, axis=1)

    def refuse(self, row: int, why: str) -> InputError:
        return InputError(f"{self._where(row)}: {why}")

    def report(self, kind: str, mask: Mask, what: str) -> None:
        """Add one finding for all the rows in `mask`, if there are any."""
        rows = np.flatnonzero(mask)
        if not len(rows):
            return
        message = f"{self._where(rows[0])}: a row {what}."
        if len(rows) > 1:
            others = [
                label(self.times[row]) if self.table.lines is None else f"line {self.lines[row]}" for row in rows[1:4]
            ]
            message += f" So too {len(rows) - 1:,} more: {', '.join(others)}{', ...' if len(rows) > 4 else '.'}"
        self.findings.append(Finding(kind, message, self.times[rows[-1]]))

    def _where(self, row: int) -> str:
        if self.table.lines is None:
            return f"{self.table.source}, {label(self.times[row])}"
        return f"{self.table.source}, line {self.lines[row]} ({label(self.times[row])})"

    def _dates(self) -> Times:
        """Date daily bars that are stamped with a time of day by their sessions."""
        stamps, columns = self.table.stamps, self.table.columns
        moved = np.zeros(len(stamps.clock), bool) | (columns.get("high", np.nan) > columns.get("low", np.nan))
        dates = trading_dates(stamps, moved if moved.any() else ~moved)
        if (dates != stamps.clock.astype("datetime64[D]")).any():
            message = f"{self.table.source} stamps its bars outside their own day. Each is dated by its session."
            self.findings.append(Finding("dates", f"{message} If that is wrong, give its market's --zone."))
        self.stamped_late = could_open_next_day(stamps, dates)
        return dates


def _is_flawless(rows: _Rows) -> bool:
    """Whether no step would change anything, as is true of most files. Any NaN fails these tests."""
    open_, high, low, close = rows.values[PRICES]
    if not len(close):
        return True
    lowest = rows.values.min(axis=1).tolist()
    return bool(
        (np.diff(rows.times.view(np.int64)) > 0).all()
        and rows.values.max() < _LARGEST
        and min([lowest[LOW], *lowest[_ADJUSTED:]]) > 0
        and min(lowest) >= 0
        and (low <= np.minimum(open_, close)).all()
        and (np.maximum(open_, close) <= high).all()
    )


def _sort_and_drop_repeats(rows: _Rows) -> None:
    """Of rows for one time that differ in volume at most, keep the fullest. Other conflicts cannot be settled."""
    clock = rows.times.view(np.int64)
    if (np.diff(clock) > 0).all():
        return
    rows.keep(np.lexsort((-rows.values[VOLUME], np.isnan(rows.values[CLOSE]), clock)))
    is_repeat = np.zeros(len(clock), bool)
    later = np.flatnonzero(rows.times[1:] == rows.times[:-1]) + 1
    alike = np.isclose(rows.values[:, later - 1], rows.values[:, later], rtol=1e-9, atol=0, equal_nan=True)
    is_repeat[later] = np.delete(alike, VOLUME, axis=0).all(axis=0)
    dividend, split = rows.values[DIVIDEND : SPLIT + 1]
    for row in later[~is_repeat[later]]:
        if not np.isnan(rows.values[CLOSE, row]):
            first, second = sorted(rows.lines[row - 1 : row + 1])
            lines = "" if rows.table.lines is None else f", lines {first} and {second}"
            raise InputError(
                f"{rows.table.source}{lines}: two different bars for {label(rows.times[row])}. Remove one."
            )
        # This row lists only an event, which the bar of the same time may list as well.
        bar = rows.times.searchsorted(rows.times[row])
        dividend[bar] = dividend[bar] or dividend[row]
        split[bar] = split[row] if split[bar] == 1 else split[bar]
        dividend[row], split[row] = 0, 1
    rows.report("duplicate", is_repeat, "repeated, and used once")
    rows.keep(np.flatnonzero(~is_repeat))


def _refuse_negative_prices(rows: _Rows) -> None:
    """A close below zero that its bar bears out is real, and to leave it out would hide the loss."""
    open_, high, low, close = rows.values[PRICES]
    is_flat = ~(np.fmax(open_, high) > close) & ~(np.fmin(open_, low) < close)
    placeholder = is_flat & np.isin(close, _PLACEHOLDERS)
    if ((close > 0) & (close < 10)).any():  # A price that low can really reach -1.
        placeholder &= close != -1
    real = np.flatnonzero((close < 0) & (close > -_LARGEST) & ~(close < low * _SLACK) & ~(low > 0) & ~placeholder)
    if len(real):
        raise rows.refuse(real[0], f"the close is {close[real[0]]:.7g}. Negative prices are not supported.")


def _blank_zero_prices(rows: _Rows) -> None:
    """Beside a good close, vendors write 0 for an open, high, low or adjusted close that they do not have."""
    for prices in rows.values[:CLOSE], rows.values[_ADJUSTED:]:
        prices[(prices <= 0) & (rows.values[CLOSE] > 0)] = np.nan


def _refuse_invalid_events(rows: _Rows) -> None:
    events = rows.values[DIVIDEND : SPLIT + 1]
    if len(invalid := np.flatnonzero(((events < 0) | (events > _LARGEST)).any(axis=0))):
        raise rows.refuse(invalid[0], "the dividend or split is not a number above zero.")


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
    is_listed = np.logical_or.accumulate(~empty)
    rows.report("empty", empty & is_listed, "left out for having no close")
    close[dropped] = np.nan
    kept = History(rows.times, rows.values).without(dropped)
    rows.times = kept.times
    rows.values = kept.values
    rows.lines = rows.lines[~dropped]


def _fill_missing_prices(rows: _Rows) -> None:
    """Fill in the open, high or low that a bar lacks from the prices that it has."""
    open_, high, low, close = rows.values[PRICES]
    missing = np.isnan(open_)
    if missing.all() and len(missing):
        message = f"{rows.table.source} has closes only, so orders fill at the next close."
        rows.findings.append(Finding("closes only", message))
    else:
        rows.report("no open", missing, "without an open, where orders fill at the close")
    if {"high", "low"} <= rows.table.columns.keys():
        rangeless = np.isnan(high + low) & ~missing
        rows.report("no range", rangeless, "without a high or low above zero, which the open and close stand in for")
    np.copyto(open_, close, where=missing)
    np.fmax(high, np.maximum(open_, close), out=high)
    np.fmin(low, np.minimum(open_, close), out=low)


def _history(rows: _Rows, prices: str | None) -> History:
    """Work out whether the prices allow for the events already, and keep only the events that are still to book."""
    table = rows.table
    values = rows.values[: len(FIELDS)]
    closes = (float(values[CLOSE, 0]), float(values[CLOSE, -1])) if len(rows.times) else None
    has_adjusted = not np.isnan(rows.values[_ADJUSTED:]).all()
    adjustment = adjustment_of(values, table.names, has_adjusted, prices, table.source)
    splits = {row: float(values[SPLIT, row]) for row in np.flatnonzero(values[SPLIT] != 1)}
    noise = 0.0
    if adjustment is Adjustment.SCALED:
        values[PRICES] *= _filled(rows.values[_ADJUSTED] / values[CLOSE])
    if len(rows.times) and not 1 / _LARGEST < values[LOW].min() <= values[HIGH].max() < _LARGEST:
        raise InputError(f"{table.source} has numbers too large or too small to be prices.")
    if adjustment is Adjustment.IMPLIED:
        events = implied_events(values[CLOSE], rows.values[_ADJUSTED], values[DIVIDEND], values[SPLIT])
        values[DIVIDEND], values[SPLIT] = events.dividend, events.split
        noise = events.noise
        what = "where the adjusted close falls against the close, which is taken for a small reverse split"
        rows.report("adjusted close", events.is_backward, what)
    elif adjustment is not Adjustment.AS_TRADED:
        values[DIVIDEND], values[SPLIT] = 0, 1
    provenance = Provenance(
        table.source,
        adjustment,
        columns=tuple(table.names.items()),
        closes=closes,
        past_splits=tuple((rows.times[row], ratio) for row, ratio in splits.items() if values[SPLIT, row] == 1),
        noise=noise,
        in_utc=rows.in_utc,
        stamped_late=rows.stamped_late,
    )
    return History(rows.times, values, provenance, table.currency, tuple(rows.findings), rows.extras)


def _extras(columns: Mapping[str, Floats], times: Times) -> dict[str, tuple[Times, Floats]]:
    """Return the times and values of each extra column's numbers, oldest first."""
    extras = {}
    for name, values in columns.items():
        rows = np.flatnonzero(np.isfinite(values))
        if len(rows):
            rows = rows[np.argsort(times.view(np.int64)[rows], kind="stable")]
            extras[name] = times[rows], values[rows]
    return extras


def _filled(ratios: Floats) -> Floats:
    """A row with no adjusted close takes the ratio of the row before it."""
    known = ~np.isnan(ratios)
    return np.asarray(ratios[known].take(np.cumsum(known) - 1, mode="clip"))
