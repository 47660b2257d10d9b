"""Bars as the compiled steps read them: what can trade, what it is worth, and what happens to it."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.liquidity import estimate_liquidity
from bot.engine.kernel.records import Array, Event, Floats, Market, Records
from data.bars import Bars
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from strategies.eligibility import DAYS_TO_DELISTING

_markets: WeakKeyDictionary[Bars, Market] = WeakKeyDictionary()


def market_of(bars: Bars) -> Market:
    """The market is prepared once, and kept for as long as the bars are in use."""
    if bars not in _markets:
        _markets[bars] = _prepare(bars)
    return _markets[bars]


def _prepare(bars: Bars) -> Market:
    day = day_numbers(bars.times)
    open_, high, low, close, volume = (values.T for values in bars.traded[:5])
    stated = bars.traded.events
    stated = stated.take(~np.isnan(close[stated.column, stated.row]))
    splits = _events(Kind.SPLIT, stated.split, stated.row, stated.column)[stated.split != 1]
    dividends = _events(Kind.DIVIDEND, stated.dividend, stated.row, stated.column)[stated.dividend != 0]

    impact = np.empty(close.shape, np.float32)
    estimate_liquidity(high, low, close, volume, splits, impact)

    # Without gaps there is one array less to keep, and to pull through the processor's cache.
    mark = close
    listings = np.empty(0, Event.dtype)
    if np.isnan(close.sum()):
        mark = np.empty(close.shape)
        listings = np.empty(2 * len(close) * (len(bars) // DAYS_TO_DELISTING + 1), Event.dtype)
        listings = listings[: _bridge_gaps(close, day, mark, listings)]
        mark.flags.writeable = False

    end = np.array([(0.0, len(bars), 0, 0)], Event.dtype)
    events = np.concatenate([listings, splits, dividends, end], dtype=Event.dtype)
    events = events[np.lexsort((events["symbol"], events["row"]))]
    name_rank = np.argsort(np.argsort(bars.symbols))
    no_rates = np.empty(0)
    return Market(open_, high, low, close, volume, impact, mark, day, name_rank, events, no_rates, no_rates)


def _events(kind: Kind, values: Floats, rows: Array, columns: Array) -> Array:
    events = np.empty(len(values), Event.dtype)
    events["kind"], events["value"], events["row"], events["symbol"] = kind, values, rows, columns
    return events


@compiled(nogil=True, allocates=False)
def _bridge_gaps(
    close: Floats,
    day: NDArray[np.int64],
    mark: Floats,
    events: Records[Event],
) -> int:
    """Fill in `mark`, and `events` with the delistings and relistings. Returns their number."""
    count = 0
    for symbol in range(close.shape[0]):
        last, missed = 0.0, 0  # the symbol's last close, and the days since then
        for row in range(close.shape[1]):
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
    return count
