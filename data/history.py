"""This module defines `History`: the bars of one symbol, with how they were read and what was wrong with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.times import DAY as DAY
from data.times import TIME as TIME
from data.times import Times as Times
from data.times import bar_length, length_in_words
from sinnbot_runtime.errors import InputError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]  # numbers of rows or columns, from 0
Selection = slice | NDArray[Any]  # of rows or columns: a slice, their positions, or a mask

FIELDS = ("open", "high", "low", "close", "volume", "dividend", "split")
OPEN, HIGH, LOW, CLOSE, VOLUME, DIVIDEND, SPLIT = range(len(FIELDS))
PRICES = slice(OPEN, CLOSE + 1)
MONEY = [OPEN, HIGH, LOW, CLOSE, DIVIDEND]  # the fields that a split rescales


class NoPricesError(InputError):
    """A file has no usable bar. In a folder such a file is left out, whereas an ambiguous one stops the run."""


class Adjustment(StrEnum):
    """How a source's prices were taken with regard to splits and dividends. The values are shown to users."""

    AS_TRADED = "as traded; splits and dividends applied"
    IMPLIED = "as given; the splits and dividends that the adjusted close implies applied"
    SCALED = "total return; each bar scaled by adjusted close / close"
    ADJUSTED = "already adjusted; listed events not applied again"
    PLAIN = "as given; no splits or dividends listed"


class Finding(NamedTuple):
    """A note that a user of some prices should see. Code tells notes apart by `kind`, never by `message`."""

    kind: str
    message: str
    time: np.datetime64 | None = None  # the time of the newest bar that the note concerns


class Provenance(NamedTuple):
    """Where a history came from, and how its source was read."""

    source: str = ""
    adjustment: Adjustment = Adjustment.AS_TRADED
    columns: tuple[tuple[str, str], ...] = ()  # pairs of a field and the name of its column in the source
    closes: tuple[float, float] | None = None  # the first and last close, as the source gives them
    past_splits: tuple[tuple[np.datetime64, float], ...] = ()  # times and ratios of splits already in the prices
    noise: float = 0.0  # how far rounding may have put the newest implied events off, as a share of the price
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written
    exchange: str | None = None  # the MIC code of the exchange whose sessions intraday bars follow
    minutes: int | None = None  # the length of an intraday bar, if the source says
    stamped_late: bool = False  # daily bars are stamped at an hour that may be the start of the next day's
    lined_up: bool = False  # the bars' times are no longer in doubt, as when they are the rows of a timeline


@dataclass(frozen=True, eq=False, slots=True)
class History:
    """The bars of one symbol, as traded. Every row is a whole bar that keeps the rules which `Traded` states.

    `history[a:b]` selects rows.
    """

    times: Times  # datetime64[us], rising
    values: Floats  # FIELDS × time
    provenance: Provenance = Provenance()  # noqa: RUF009 (immutable)
    currency: str | None = None  # None if the source does not say
    findings: tuple[Finding, ...] = ()
    extras: Mapping[str, tuple[Times, Floats]] = field(default_factory=dict)  # the source's other columns of numbers

    @classmethod
    def of(cls, times: Any, close: Any, **fields: Any) -> History:
        """Make a history from columns that are named as in FIELDS, without checks.

        Open, high and low default to the close.
        """
        times = np.asarray(times, dtype=TIME)
        columns = dict(zip(FIELDS, (close, close, close, close, np.nan, 0.0, 1.0), strict=True)) | fields
        values = np.empty((len(FIELDS), len(times)))
        for name, column in columns.items():
            values[FIELDS.index(name)] = column
        return cls(times, values)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Selection) -> History:
        return self.with_rows(self.times[rows], self.values[:, rows])

    def with_rows(self, times: Times, values: Floats) -> History:
        """Return a history with other times and values, but with the provenance, currency, findings and extras of this
        one.
        """
        return History(times, values, self.provenance, self.currency, self.findings, self.extras)

    def noting(self, kind: str, message: str) -> History:
        """Return a copy with one more finding."""
        return replace(self, findings=(*self.findings, Finding(kind, message)))

    def extended(self, later: History) -> History:
        """Return this history followed by the bars of `later`."""
        return self.with_rows(
            np.concatenate((self.times, later.times)), np.concatenate((self.values, later.values), axis=1)
        )

    def without(self, left_out: Mask) -> History:
        """Return the history without the masked rows. Their splits and dividends move on to the next bar that stays."""
        if not left_out.any():
            return self
        kept = np.flatnonzero(~left_out)
        values = self.values.take(kept, axis=1)
        for row in np.flatnonzero(left_out & (self.growth != 1))[::-1]:
            if (bar := kept.searchsorted(row)) < len(kept):
                values[DIVIDEND, bar] += self.values[DIVIDEND, row] / values[SPLIT, bar]
                values[SPLIT, bar] *= self.values[SPLIT, row]
        return self.with_rows(self.times[kept], values)

    def until(self, time: Any) -> History:
        """Return the bars up to and including `time`."""
        return self[: int(self.times.searchsorted(np.datetime64(time, "us"), "right"))]

    def column(self, name: str) -> Floats:
        """Return one of the FIELDS for every bar."""
        column: Floats = self.values[FIELDS.index(name)]
        return column

    @property
    def close(self) -> Floats:
        return self.column("close")

    @property
    def growth(self) -> Floats:
        """For each bar, how many shares its split and dividend make of one, if that is reinvested at the close."""
        return self.column("split") * (1 + self.column("dividend") / self.close)

    @property
    def intraday(self) -> bool:
        """Whether any bar has a time of day other than midnight."""
        return bool((self.times.view(np.int64) % DAY).any())

    @property
    def interval(self) -> str:
        """The length of the newest bars in words, such as "daily" or "5-minute"."""
        return length_in_words(bar_length(self.times[-200:]))


Histories = Mapping[str, History]  # by symbol


def merge_runs(values: Floats, starts: Positions) -> Floats:
    """Merge each run of bars, from one of `starts` up to the next, into one bar. Both arrays are FIELDS × time.

    The merged bar has the run's splits and dividends, and is in the shares of the run's last bar.
    """
    ends = np.append(starts[1:], values.shape[1])
    shares = values[SPLIT].cumprod()
    later_splits = np.repeat(shares[ends - 1], ends - starts) / shares
    values = values.copy()
    values[MONEY] /= later_splits
    values[VOLUME] *= later_splits
    bars = values.take(starts, axis=1)
    bars[CLOSE] = values[CLOSE, ends - 1]
    combining = {HIGH: np.maximum, LOW: np.minimum, VOLUME: np.add, DIVIDEND: np.add, SPLIT: np.multiply}
    for row, combine in combining.items():
        bars[row] = combine.reduceat(values[row], starts)
    return bars


def later(factors: Floats) -> Floats:
    """Return for each row the product of the factors on all later rows, such as the splits that are still to come."""
    return np.append(factors[:0:-1].cumprod()[::-1], 1.0)


def rows_at(timeline: Times, times: Times) -> Positions:
    """Return for each of some rising times the first row of `timeline` that is at or after it."""
    return timeline.view(np.int64).searchsorted(times.view(np.int64))  # integers are searched much faster


def label(time: np.datetime64) -> str:
    """Return a bar's time in ISO form for a message. A time at midnight is shown as its date alone."""
    return str(time.astype("datetime64[s]")).removesuffix("T00:00:00")


def some(names: Sequence[str], shown: int = 8) -> str:
    """Join the first few names for a message, as in "A, B and 12 more"."""
    listed = ", ".join(names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"
