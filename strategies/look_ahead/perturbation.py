"""This module builds the bars that the look-ahead check shows a strategy: the same past with no future, or another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Traded
from data.history import CLOSE, DIVIDEND, HIGH, LOW, PRICES, SPLIT, VOLUME, Floats, History
from data.series.observations import NEVER, Observations, SymbolObservations
from data.series.watched import first_rows
from data.timeline import Timeline

ALTERED_BARS = 25  # an altered future is at most this many rows long
SHOCK = 1.6  # altered prices jump by this factor. It is large, so that a leak that reacts only to rare moves shows too


def without_future(bars: Bars, row: int) -> Bars:
    """Return the bars as they were known at the close of `row`. Series and watched symbols are cut there too."""
    known = bars.head(row + 1)
    if not bars.observations and not bars.watched_histories:
        return known
    timeline = bars.timeline
    watched = {symbol: each[first_rows(each, timeline) <= row] for symbol, each in bars.watched_histories.items()}
    series = _change_records(bars, lambda series, record, _: _known_record(series, record, timeline, row))
    return known.seeing(observations=series, watched_histories=watched)


def with_altered_future(bars: Bars, row: int, turn: int, rng: np.random.Generator) -> Bars:
    """Return the same bars up to `row`, followed by a short and very different future.

    In that future the prices, those of watched symbols too, have a jump, noise, a split and a dividend. Every second
    symbol joins or leaves the members, and each series has other values or events. `turn` is the number of the probe:
    from one probe to the next, the symbols and series that jump up and those that jump down change places.
    """
    original = bars.universe.head(row + 1 + ALTERED_BARS)
    timeline = original.timeline
    up = (np.arange(len(original.symbols)) + turn) % 2 == 0
    future = np.array(original.traded.rows(slice(row + 1, None)))
    _shock_prices(future, up, rng)
    traded = original.traded.rows(slice(row + 1)).extended(Traded(*future))
    membership = None
    if original.membership is not None:
        membership = original.membership.copy("F")
        membership[row + 1 :] ^= up
    watched = {}
    for k, (symbol, history) in enumerate(bars.watched_histories.items(), turn):
        past = int(np.count_nonzero(first_rows(history, timeline) <= row))
        watched[symbol] = _shocked_history(history[: past + ALTERED_BARS], past, k % 2 == 0, rng)
    series = _change_records(bars, lambda each, record, k: _altered_record(each, record, timeline, row, k + turn, rng))
    altered = replace(original, traded=traded, membership=membership, observations=series, watched_histories=watched)
    return altered if bars.universe is bars else altered.trading(bars.symbols)


def _shock_prices(future: Floats, up: NDArray[np.bool_], rng: np.random.Generator) -> None:
    """Distort `future`, a `field × time × symbol` array of bars, in place, so that a strategy that peeks will notice.

    Prices jump up for the symbols marked in `up` and down for the rest, and then drift at random. Ranges widen, volumes
    change, and the first row gets a 2-for-1 split and a dividend of 1%.
    """
    factor = np.where(up, SHOCK, 1 / SHOCK) * np.exp(np.cumsum(rng.normal(0, 0.03, future[CLOSE].shape), axis=0))
    is_first_row = (np.arange(len(factor)) == 0)[:, None]
    split = np.where(is_first_row & ~np.isnan(future[CLOSE]), 2.0, 1.0)
    future[PRICES] *= factor / np.cumprod(split, axis=0)
    future[HIGH] *= 1.05
    future[LOW] *= 0.95
    future[VOLUME] *= rng.uniform(0.1, 10, factor.shape)
    future[SPLIT] *= split
    future[DIVIDEND] = np.nan_to_num(future[CLOSE] * (split - 1) * 0.01)


def _shocked_history(history: History, first: int, up: bool, rng: np.random.Generator) -> History:
    """Return a copy of a watched symbol's history in which the bars from index `first` on jump up, or else down."""
    values = history.values.copy()
    _shock_prices(values[:, first:, None], np.array([up]), rng)
    return history.with_rows(history.times, values)


def _change_records(
    bars: Bars, change: Callable[[Observations, SymbolObservations, int], SymbolObservations]
) -> dict[str, Observations]:
    """Return the bars' extra series by name, with each record replaced by `change(series, record, record's number)`.

    The look-ahead check uses this to cut off or alter the future of each series.

    A series that came as a column of the price files is left as it is unless the strategy has read it, because changing
    every column of a large folder is slow.
    """
    changed = dict(bars.observations)
    for name, series in bars.observations.items():
        if not series.in_prices or bars.series.was_read(name) or bars.universe.series.was_read(name):
            records = {symbol: change(series, record, k) for k, (symbol, record) in enumerate(series.records.items())}
            changed[name] = replace(series, records=records)
    return changed


def _known_record(series: Observations, record: SymbolObservations, timeline: Timeline, row: int) -> SymbolObservations:
    """Return the part of a series' record that had been announced by the close of `row`."""
    kept = record.take(series.announced(record, timeline) <= row)
    if series.events or not series.ahead:
        return kept
    # The date of a value may be announced in advance, but the value itself is unknown until that date.
    return kept._replace(values=np.where(series.rows(kept, timeline) <= row, kept.values, np.nan))


def _altered_record(
    series: Observations, record: SymbolObservations, timeline: Timeline, row: int, turn: int, rng: np.random.Generator
) -> SymbolObservations:
    """Return a series' record as it was known at the close of `row`, followed by an invented entry on each later row.

    The invented values lie far above all the real ones if `turn` is even, and far below if it is odd. A series of
    events gets an event on every later row if `turn` is even, and none if it is odd.
    """
    kept = _known_record(series, record, timeline, row)
    if series.events and turn % 2:
        return kept
    later_times = timeline.times[row + 1 :]
    magnitude = 1 + 3 * np.abs(np.nan_to_num(record.values)).max(initial=0)
    values = (-1) ** turn * magnitude * rng.uniform(1, 2, len(later_times))
    days = timeline.days[row + 1 :] - np.timedelta64(series.delay, "D")
    times = np.full(len(later_times), timeline.times[row])
    return kept.joined(SymbolObservations(days, times, values, later_times, np.full(len(later_times), NEVER)))
