"""Bars as the compiled steps read them: what can trade, what it is worth, and what happens to it."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.liquidity import Liquidity, estimate_liquidity
from bot.engine.kernel.records import Array, Event, Floats, Market, Records
from data.bars import Bars
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from strategies.eligibility import DAYS_TO_DELISTING


class _Prepared(NamedTuple):
    """A market, and all that is needed to go on from its last row."""

    market: Market
    liquidity: Array
    days_missed: NDArray[np.int64]  # by each symbol, since its last bar


_prepared: WeakKeyDictionary[Bars, _Prepared] = WeakKeyDictionary()


def market_of(bars: Bars) -> Market:
    """Bars that were extended from others, which are still in use, cost only their new rows."""
    if bars not in _prepared:
        _prepared[bars] = _prepare(bars, _beginning_of(bars))
    return _prepared[bars].market


def _beginning_of(bars: Bars) -> _Prepared | None:
    for reference in reversed(_prepared.keyrefs()):  # a list, which another thread cannot change
        earlier = reference()
        if earlier and bars.continues(earlier) and bars.times[: len(earlier)].equals(earlier.times):
            return _prepared[earlier]
    return None


def _prepare(bars: Bars, earlier: _Prepared | None) -> _Prepared:
    traded, day, first = bars.traded, day_numbers(bars.times), len(earlier.market.day) if earlier else 0
    open_, high, low, close, volume = (values.T for values in traded[:5])
    liquidity = earlier.liquidity.copy() if earlier else np.zeros(len(close), Liquidity.dtype)
    days_missed = earlier.days_missed.copy() if earlier else np.zeros(len(close), np.int64)
    listed = traded.events
    new = listed.take((listed.row >= first) & ~np.isnan(close[listed.column, listed.row]))
    splits = _events(Kind.SPLIT, new.split, new.row, new.column)[new.split != 1]
    dividends = _events(Kind.DIVIDEND, new.dividend, new.row, new.column)[new.dividend != 0]

    impact = np.empty(close.shape, np.float32)
    if earlier:
        impact[:, :first] = earlier.market.impact
    estimate_liquidity(high, low, close, volume, splits, first, liquidity, impact)

    # Without gaps there is one array less to keep, and to pull through the processor's cache.
    mark, listings = close, np.empty(0, Event.dtype)
    if (earlier and earlier.market.mark is not earlier.market.close) or np.isnan(close[:, first:].sum()):
        mark = np.empty(close.shape)
        if earlier:
            mark[:, :first] = earlier.market.mark
        listings = np.empty(2 * len(close) * ((len(bars) - first) // DAYS_TO_DELISTING + 1), Event.dtype)
        listings = listings[: _bridge_gaps(close, day, first, days_missed, mark, listings)]
        mark.flags.writeable = False

    events = np.concatenate([listings, splits, dividends], dtype=Event.dtype)
    past = np.asarray(earlier.market.events)[:-1] if earlier else events[:0]
    end = np.array([(0.0, len(bars), 0, 0)], Event.dtype)
    events = np.concatenate([past, events[np.lexsort((events["symbol"], events["row"]))], end], dtype=Event.dtype)
    name_rank, no_rates = np.argsort(np.argsort(bars.symbols)), np.empty(0)
    market = Market(open_, high, low, close, volume, impact, mark, day, name_rank, events, no_rates, no_rates)
    return _Prepared(market, liquidity, days_missed)


def _events(kind: Kind, values: Floats, rows: Array, columns: Array) -> Array:
    events = np.empty(len(values), Event.dtype)
    events["kind"], events["value"], events["row"], events["symbol"] = kind, values, rows, columns
    return events


@compiled(nogil=True, allocates=False)
def _bridge_gaps(
    close: Floats,
    day: NDArray[np.int64],
    first: int,
    days_missed: NDArray[np.int64],
    mark: Floats,
    events: Records[Event],
) -> int:
    """From row `first` on, fill in `mark`, and `events` with the delistings and relistings. Returns their number."""
    count = 0
    for symbol in range(close.shape[0]):
        last, missed = mark[symbol, first - 1] if first else 0.0, days_missed[symbol]
        for row in range(first, close.shape[1]):
            was_delisted = missed >= DAYS_TO_DELISTING
            if not np.isnan(close[symbol, row]):
                last, missed = close[symbol, row], 0
            elif last and day[row] != day[row - 1]:
                missed += 1
            if was_delisted != (missed >= DAYS_TO_DELISTING):
                event = events[count]
                event.value, event.row, event.symbol = 0.0, row, symbol
                event.kind = Kind.RELISTING if was_delisted else Kind.DELISTING
                count += 1
            mark[symbol, row] = last
        days_missed[symbol] = missed
    return count
