"""The same past with another future, or with none: what the look-ahead check shows a strategy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Traded
from data.history import CLOSE, DIVIDEND, HIGH, LOW, PRICES, SPLIT, VOLUME, Floats, History
from data.series.observations import NEVER, Observations, Record
from data.series.watched import first_rows
from data.timeline import Timeline

ALTERED_BARS = 25
SHOCK = 1.6  # large, so that a leak that waits for a rare move sees one


def removed(bars: Bars, row: int) -> Bars:
    """What was known at the close of `row`, and nothing else."""
    known = bars.head(row + 1)
    if not bars.observations and not bars.watched_histories:
        return known
    timeline = bars.timeline
    watched = {symbol: each[first_rows(each, timeline) <= row] for symbol, each in bars.watched_histories.items()}
    series = _each_record(bars, lambda series, record, _: _known(series, record, timeline, row))
    return known.seeing(observations=series, watched_histories=watched)


def altered(bars: Bars, row: int, turn: int, rng: np.random.Generator) -> Bars:
    """The same bars up to `row`, then a short and very different future.

    It has a jump, noise, a split and a dividend, in the watched symbols too. Every other symbol joins or leaves the
    members, and each series has other values or events.
    """
    known = bars.universe.head(row + 1 + ALTERED_BARS)
    up = (np.arange(len(known.symbols)) + turn) % 2 == 0
    future = np.array(known.traded.rows(slice(row + 1, None)))
    _shock(future, up, rng)
    traded = known.traded.rows(slice(row + 1)).extended(Traded(*future))
    membership = None
    if known.membership is not None:
        membership = known.membership.copy("F")
        membership[row + 1 :] ^= up
    timeline, watched = known.timeline, {}
    for k, (symbol, history) in enumerate(bars.watched_histories.items()):
        past = int(np.count_nonzero(first_rows(history, timeline) <= row))
        watched[symbol] = _shocked(history[: past + ALTERED_BARS], past, (k + turn) % 2 == 0, rng)
    series = _each_record(bars, lambda each, record, k: _other_record(each, record, timeline, row, k + turn, rng))
    other = replace(known, traded=traded, membership=membership, observations=series, watched_histories=watched)
    return other if bars.universe is bars else other.trading(bars.symbols)


def _shock(future: Floats, up: NDArray[np.bool_], rng: np.random.Generator) -> None:
    """Changes an array of `field × time × symbol` in place."""
    factor = np.where(up, SHOCK, 1 / SHOCK) * np.exp(np.cumsum(rng.normal(0, 0.03, future[CLOSE].shape), axis=0))
    split = np.where(np.isnan(future[CLOSE]), 1.0, 1.0 + (np.arange(len(factor)) == 0)[:, None])
    future[PRICES] *= factor / np.cumprod(split, axis=0)
    future[HIGH] *= 1.05
    future[LOW] *= 0.95
    future[VOLUME] *= rng.uniform(0.1, 10, factor.shape)
    future[SPLIT] *= split
    future[DIVIDEND] = np.nan_to_num(future[CLOSE] * (split - 1) * 0.01)


def _shocked(history: History, first: int, up: bool, rng: np.random.Generator) -> History:
    values = history.values.copy()
    _shock(values[:, first:, None], np.array([up]), rng)
    return history.with_rows(history.times, values)


def _each_record(bars: Bars, change: Callable[[Observations, Record, int], Record]) -> dict[str, Observations]:
    """A large folder's extra columns are slow to change, so one that the strategy has not read stays as it is."""
    changed = dict(bars.observations)
    for name, series in bars.observations.items():
        if not series.in_prices or bars.series.was_read(name) or bars.universe.series.was_read(name):
            records = {symbol: change(series, record, k) for k, (symbol, record) in enumerate(series.records.items())}
            changed[name] = replace(series, records=records)
    return changed


def _known(series: Observations, record: Record, timeline: Timeline, row: int) -> Record:
    kept = record.take(series.announced(record, timeline) <= row)
    if series.events or not series.ahead:
        return kept
    # A date that is known in advance does not make its value known.
    return kept._replace(values=np.where(series.rows(kept, timeline) <= row, kept.values, np.nan))


def _other_record(
    series: Observations, record: Record, timeline: Timeline, row: int, turn: int, rng: np.random.Generator
) -> Record:
    """On every later row, a value far above or far below all the others; or an event on every such row, or on none."""
    kept = _known(series, record, timeline, row)
    if series.events and turn % 2:
        return kept
    seen = timeline.times[row + 1 :]
    reach = 1 + 3 * np.abs(np.nan_to_num(record.values)).max(initial=0)
    values = (-1) ** turn * reach * rng.uniform(1, 2, len(seen))
    days = timeline.days[row + 1 :] - np.timedelta64(series.delay, "D")
    return kept.joined(Record(days, np.full(len(seen), timeline.times[row]), values, seen, np.full(len(seen), NEVER)))
