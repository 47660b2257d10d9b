"""History: the bars of one symbol, with how they were read and what was wrong with them."""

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

FIELDS = ("open", "high", "low", "close", "volume", "dividend", "split")
OPEN, HIGH, LOW, CLOSE, VOLUME, DIVIDEND, SPLIT = range(len(FIELDS))
PRICES = slice(OPEN, CLOSE + 1)
MONEY = [OPEN, HIGH, LOW, CLOSE, DIVIDEND]  # what a split rescales


class NoPricesError(InputError):
    """A file with no usable bar in it, as opposed to one whose bars are ambiguous or in conflict."""


class Adjustment(StrEnum):
    """What a source's prices were taken to be."""

    AS_TRADED = "as traded; splits and dividends applied"
    IMPLIED = "as given; the splits and dividends that the adjusted close implies applied"
    SCALED = "total return; each bar scaled by adjusted close / close"
    ADJUSTED = "already adjusted; listed events not applied again"
    PLAIN = "as given; no splits or dividends listed"


class Finding(NamedTuple):
    """Something that a reader of these prices should know."""

    kind: str
    message: str
    time: np.datetime64 | None = None  # of the newest bar that it concerns


class Provenance(NamedTuple):
    """How a source was read."""

    source: str = ""
    adjustment: Adjustment = Adjustment.AS_TRADED
    columns: tuple[tuple[str, str], ...] = ()  # our name, and the source's
    closes: tuple[float, float] | None = None  # the first and last, before any adjustment of ours
    past_splits: tuple[tuple[np.datetime64, float], ...] = ()  # listed, and said to be in the prices already
    noise: float = 0.0  # how far rounding may have put the newest implied events off, as a share of the price
    in_utc: bool = False  # intraday times are known to be UTC, rather than as written
    exchange: str | None = None  # whose sessions intraday bars follow, by its MIC code
    minutes: int | None = None  # the length of an intraday bar, if the source says
    stamped_late: bool = False  # daily bars are stamped at an hour that may be the start of the next day's
    lined_up: bool = False  # these are rows of a timeline, whose dates are no longer in doubt


@dataclass(frozen=True, eq=False, slots=True)
class History:
    """Every row is a whole bar, under the rules of `Traded`. `history[a:b]` selects rows."""

    times: Times  # datetime64[us], rising
    values: Floats  # FIELDS × time
    provenance: Provenance = Provenance()  # noqa: RUF009 (immutable)
    currency: str | None = None  # None if the source does not say
    findings: tuple[Finding, ...] = ()
    extras: Mapping[str, tuple[Times, Floats]] = field(default_factory=dict)  # the source's other columns of numbers

    @classmethod
    def of(cls, times: Any, close: Any, **fields: Any) -> History:
        """From columns named as in FIELDS, unchecked. Open, high and low default to the close."""
        times = np.asarray(times, dtype=TIME)
        columns = dict(zip(FIELDS, (close, close, close, close, np.nan, 0.0, 1.0), strict=True)) | fields
        values = np.empty((len(FIELDS), len(times)))
        for name, column in columns.items():
            values[FIELDS.index(name)] = column
        return cls(times, values)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | NDArray[Any]) -> History:
        return self.with_rows(self.times[rows], self.values[:, rows])

    def with_rows(self, times: Times, values: Floats) -> History:
        return History(times, values, self.provenance, self.currency, self.findings, self.extras)

    def noting(self, kind: str, message: str) -> History:
        return replace(self, findings=(*self.findings, Finding(kind, message)))

    def extended(self, later: History) -> History:
        return self.with_rows(
            np.concatenate((self.times, later.times)), np.concatenate((self.values, later.values), axis=1)
        )

    def without(self, left_out: NDArray[np.bool_]) -> History:
        """Without some rows, whose splits and dividends move on to the next bar that stays."""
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
        """The bars up to and including `time`."""
        return self[: int(self.times.searchsorted(np.datetime64(time, "us"), "right"))]

    def column(self, name: str) -> Floats:
        column: Floats = self.values[FIELDS.index(name)]
        return column

    @property
    def close(self) -> Floats:
        return self.column("close")

    @property
    def growth(self) -> Floats:
        """What each row's events make of one share, with the dividend reinvested at the close."""
        return self.column("split") * (1 + self.column("dividend") / self.close)

    @property
    def intraday(self) -> bool:
        return bool((self.times.view(np.int64) % DAY).any())

    @property
    def interval(self) -> str:
        """The length of the newest bars, in words."""
        return length_in_words(bar_length(self.times[-200:]))


Histories = Mapping[str, History]  # by symbol


def merge_runs(values: Floats, starts: NDArray[np.intp]) -> Floats:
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
    """For each row, the product of the factors after it."""
    return np.append(factors[:0:-1].cumprod()[::-1], 1.0)


def rows_at(timeline: Times, times: Times) -> NDArray[np.intp]:
    """For each of some rising times, the first row of a timeline that is at or after it."""
    if len(times) == len(timeline) and (times.view(np.int64) == timeline.view(np.int64)).all():
        return np.arange(len(times))
    return timeline.view(np.int64).searchsorted(times.view(np.int64))  # integers are searched much faster


def label(time: np.datetime64) -> str:
    """A bar's time in ISO form: just the date, at midnight."""
    return str(time.astype("datetime64[s]")).removesuffix("T00:00:00")


def some(names: Sequence[str], shown: int = 8) -> str:
    """The first few names, for a message."""
    listed = ", ".join(names[:shown])
    return listed if len(names) <= shown else f"{listed} and {len(names) - shown:,} more"
