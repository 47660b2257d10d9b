"""The one way from a source's columns to a History, for files, frames and Yahoo alike."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.history import (
    CLOSE,
    DIVIDEND,
    FIELDS,
    HIGH,
    LOW,
    OPEN,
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
        rows.sort()
        if not rows.flawless():
            rows.refuse_negative_prices()
            rows.blank_placeholders()
            rows.drop_unusable()
            rows.complete()
        return rows.history(prices)


class _Rows:
    def __init__(self, table: RawBars) -> None:
        self.table = table
        self.findings = list(table.findings)
        self.in_utc = self.stamped_late = False
        if not table.intraday and are_midnights(table.stamps.clock):
            self.times = table.stamps.clock
        elif table.intraday or is_intraday(table.stamps):
            self.times, self.in_utc = utc_times(table.stamps), table.stamps.offset is not None
        else:
            self.times = self._dates()
        self.lines = np.arange(len(self.times)) if table.lines is None else table.lines
        self.extras = _extras(table.extras, self.times)
        self.has_adjusted = "adj_close" in table.columns and bool((table.columns["adj_close"] > 0).any())
        fields = (*FIELDS, "adj_close") if self.has_adjusted else FIELDS
        self.values = np.empty((len(fields), len(self.times)))
        for row, field in zip(self.values, fields, strict=True):
            row[:] = table.columns.get(field, _NO_EVENT.get(field, np.nan))
            if field in _NO_EVENT and field in table.columns:
                row[np.isnan(row) | (row == 0)] = _NO_EVENT[field]

    def _dates(self) -> Times:
        stamps, columns = self.table.stamps, self.table.columns
        everywhere = np.ones(len(stamps.clock), dtype=bool)
        moved = columns["high"] > columns["low"] if "high" in columns and "low" in columns else everywhere
        dates = trading_dates(stamps, moved if moved.any() else everywhere)
        if (dates != stamps.clock.astype("datetime64[D]")).any():
            message = f"{self.table.source} stamps its bars outside their own day. Each is dated by its session."
            self.findings.append(Finding("dates", f"{message} If that is wrong, give its market's --zone."))
        self.stamped_late = could_open_next_day(stamps, dates)
        return dates

    def sort(self) -> None:
        """Of rows that differ in volume at most, the fullest is kept. Other conflicts cannot be settled."""
        clock = self.times.view(np.int64)
        if (clock[1:] > clock[:-1]).all():
            return
        if (clock[1:] < clock[:-1]).all():
            self._keep(np.arange(len(clock))[::-1])
            return
        self._keep(np.lexsort((-self.values[VOLUME], np.isnan(self.values[CLOSE]), clock)))
        later = np.flatnonzero(self.times[1:] == self.times[:-1]) + 1
        a, b = self.values[:, later - 1], self.values[:, later]
        has_bar = ~np.isnan(b[CLOSE])
        same = np.delete(np.isclose(a, b, rtol=1e-9, atol=0, equal_nan=True), VOLUME, axis=0).all(axis=0)
        if len(conflicts := later[has_bar & ~same]):
            row = conflicts[0]
            first, second = sorted(self.lines[row - 1 : row + 1])
            lines = "" if self.table.lines is None else f", lines {first} and {second}"
            raise InputError(
                f"{self.table.source}{lines}: two different bars for {label(self.times[row])}. Remove one."
            )
        repeated = np.zeros(len(self.times), dtype=bool)
        repeated[later[same]] = True
        self._report("duplicate", repeated, "repeated, and used once")
        self._keep(~repeated)

    def flawless(self) -> bool:
        """A few passes that spare the usual file the many below. Any NaN fails them."""
        open_, high, low, close = self.values[PRICES]
        if not len(close):
            return True
        lowest = self.values.min(axis=1).tolist()
        return bool(
            self.values.max() < _LARGEST
            and min([lowest[LOW], *lowest[_ADJUSTED:]]) > 0
            and min(lowest) >= 0
            and (low <= np.minimum(open_, close)).all()
            and (np.maximum(open_, close) <= high).all()
        )

    def refuse_negative_prices(self) -> None:
        """A close below zero that its bar bears out is real, and to leave it out would hide the loss."""
        open_, high, low, close = self.values[PRICES]
        is_flat = ~(np.fmax(open_, high) > close) & ~(np.fmin(open_, low) < close)
        placeholder = is_flat & np.isin(close, _PLACEHOLDERS)
        if ((close > 0) & (close < 10)).any():  # a price that low can really reach -1
            placeholder &= close != -1
        real = np.flatnonzero((close < 0) & (close > -_LARGEST) & ~(close < low * _SLACK) & ~(low > 0) & ~placeholder)
        if len(real):
            raise InputError(
                f"{self._where(real[0])}: the close is {close[real[0]]:.7g}. Negative prices are not supported."
            )

    def blank_placeholders(self) -> None:
        """Beside a good close, vendors write 0 for an open, high, low or adjusted close that they do not have."""
        for k in OPEN, HIGH, LOW, *range(_ADJUSTED, len(self.values)):
            self.values[k, (self.values[k] <= 0) & (self.values[CLOSE] > 0)] = np.nan

    def drop_unusable(self) -> None:
        values = self.values
        open_, high, low, close = values[PRICES]
        events = values[DIVIDEND : SPLIT + 1]
        if len(invalid := np.flatnonzero(((events < 0) | (events > _LARGEST)).any(axis=0))):
            raise InputError(f"{self._where(invalid[0])}: the dividend or split is not a number above zero.")
        empty = np.isnan(close)
        faults = {
            "a cell that is not a number": np.isinf(values).any(axis=0),
            "a price at or below zero": close <= 0,
            "a high under the low": high * 1.0001 < low,
            "an open or close outside the high and low": (np.fmax(open_, close) > high * _SLACK)
            | (np.fmin(open_, close) * _SLACK < low),
            "a negative volume": values[VOLUME] < 0,
        }
        dropped = empty.copy()
        for fault, rows in faults.items():
            self._report("impossible", rows & ~dropped, f"left out for {fault}")
            dropped |= rows
        if not dropped.any():
            return
        if dropped.all() and not empty.all():
            raise NoPricesError(f"No usable bars. {self.findings[-1].message}")
        priced = np.flatnonzero(~empty)
        if len(priced):
            empty[: priced[0]] = False  # not listed yet
            self._report("empty", empty, "left out for having no close")
        self._carry_events(dropped)
        self._keep(~dropped)

    def complete(self) -> None:
        """Fill in what a bar lacks from what it has."""
        open_, high, low, close = self.values[PRICES]
        missing = np.isnan(open_)
        if missing.all() and len(missing):
            message = f"{self.table.source} has closes only, so orders fill at the next close."
            self.findings.append(Finding("closes only", message))
        else:
            self._report("no open", missing, "without an open, where orders fill at the close")
        rangeless = (np.isnan(high) | np.isnan(low)) & ~missing
        if "high" in self.table.columns and "low" in self.table.columns:
            self._report(
                "no range", rangeless, "without a high or low above zero, which the open and close stand in for"
            )
        np.copyto(open_, close, where=missing)
        np.fmax(high, np.maximum(open_, close), out=high)
        np.fmin(low, np.minimum(open_, close), out=low)

    def history(self, prices: str | None) -> History:
        table, values = self.table, self.values[: len(FIELDS)]
        closes = (float(values[CLOSE, 0]), float(values[CLOSE, -1])) if len(self.times) else None
        has_adjusted = self.has_adjusted and not np.isnan(self.values[_ADJUSTED]).all()
        adjustment = adjustment_of(values, table.names, has_adjusted, prices, table.source)
        splits = {row: float(values[SPLIT, row]) for row in (values[SPLIT] != 1).nonzero()[0]}
        noise = 0.0
        if adjustment is Adjustment.SCALED:
            values[PRICES] *= _filled(self.values[_ADJUSTED] / values[CLOSE])
        if len(self.times) and not 1 / _LARGEST < values[LOW].min() <= values[HIGH].max() < _LARGEST:
            raise InputError(f"{table.source} has numbers too large or too small to be prices.")
        if adjustment is Adjustment.IMPLIED:
            noise = self._imply_events()
        elif adjustment is not Adjustment.AS_TRADED:
            values[DIVIDEND], values[SPLIT] = 0, 1
        past_splits = tuple((self.times[row], ratio) for row, ratio in splits.items() if values[SPLIT, row] == 1)
        provenance = Provenance(
            table.source,
            adjustment,
            tuple(table.names.items()),
            closes,
            past_splits,
            noise,
            self.in_utc,
            stamped_late=self.stamped_late,
        )
        return History(self.times, values, provenance, table.currency, tuple(self.findings), self.extras)

    def _imply_events(self) -> float:
        values = self.values
        events = implied_events(values[CLOSE], values[_ADJUSTED], values[DIVIDEND], values[SPLIT])
        values[DIVIDEND], values[SPLIT] = events.dividend, events.split
        if events.backward:
            what = "where the adjusted close falls against the close, which is taken for a small reverse split"
            self._report("adjusted close", np.isin(np.arange(len(self.times)), events.backward), what)
        return events.noise

    def _carry_events(self, dropped: Mask) -> None:
        """The events of a dropped row take effect on the next bar."""
        dividend, split = self.values[DIVIDEND], self.values[SPLIT]
        kept = np.flatnonzero(~dropped)
        for row in np.flatnonzero(dropped & ((dividend != 0) | (split != 1)))[::-1]:
            at = np.searchsorted(self.times[kept], self.times[row])
            if at < len(kept):
                bar = kept[at]
                if self.times[bar] == self.times[row]:  # listed on a row of its own, and perhaps on the bar too
                    dividend[bar] = dividend[bar] or dividend[row]
                    split[bar] = split[row] if split[bar] == 1 else split[bar]
                else:
                    dividend[bar] += dividend[row] / split[bar]
                    split[bar] *= split[row]

    def _keep(self, rows: NDArray[Any]) -> None:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        self.times = self.times[rows]
        self.lines, self.values = self.lines[rows], self.values.take(rows, axis=1)

    def _where(self, row: int) -> str:
        if self.table.lines is None:
            return f"{self.table.source}, {label(self.times[row])}"
        return f"{self.table.source}, line {self.lines[row]} ({label(self.times[row])})"

    def _report(self, kind: str, mask: Mask, what: str) -> None:
        if not mask.any():
            return
        rows = np.flatnonzero(mask)
        message = f"{self._where(rows[0])}: a row {what}."
        if len(rows) > 1:
            others = [
                label(self.times[row]) if self.table.lines is None else f"line {self.lines[row]}" for row in rows[1:4]
            ]
            message += f" So too {len(rows) - 1:,} more: {', '.join(others)}{', ...' if len(rows) > 4 else '.'}"
        self.findings.append(Finding(kind, message, self.times[rows[-1]]))


def _extras(columns: Mapping[str, Floats], times: Times) -> dict[str, tuple[Times, Floats]]:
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
    return ratios if known.all() else ratios[known][np.maximum(np.cumsum(known) - 1, 0)]
