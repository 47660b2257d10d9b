"""This module turns `Bars` into the kernel's `Market`: what can trade, what it is worth, and what happens to it."""

from weakref import WeakKeyDictionary

import numpy as np

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.liquidity import estimate_liquidity
from bot.engine.kernel.records import Array, Event, Floats, Indices, Market, Rates, Records
from data.bars import Bars
from data.timeline import day_numbers
from data.traded import Events
from sinnbot_runtime.compiling import compiled
from strategies.eligibility import DAYS_TO_DELISTING
from strategies.stepping.signals import PRICES

_markets: WeakKeyDictionary[Bars, Market] = WeakKeyDictionary()


def market_of(bars: Bars) -> Market:
    """Return the bars' `Market`. It is prepared once, and kept for as long as the bars are in use."""
    if bars not in _markets:
        _markets[bars] = _prepare(bars)
    return _markets[bars]


def _prepare(bars: Bars) -> Market:
    """Build a `Market`: estimate each bar's liquidity, carry closes over gaps, and list the events in row order."""
    day = day_numbers(bars.times)
    open_, high, low, close, volume = (getattr(bars.traded, name).T for name in PRICES)
    stated = bars.traded.events
    stated = stated.take(~np.isnan(close[stated.column, stated.row]))
    splits = _events(Kind.SPLIT, stated.split, stated)[stated.split != 1]
    dividends = _events(Kind.DIVIDEND, stated.dividend, stated)[stated.dividend != 0]

    impact = np.empty(close.shape, np.float32)
    estimate_liquidity(high, low, close, volume, splits, impact)

    # If no bar is missing, the closes serve as the marks, which saves an array in memory and in the processor's cache.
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
    return Market(
        open_, high, low, close, volume, impact, mark, day, name_rank, events, np.ones(len(bars), Rates.dtype)
    )


def _events(kind: Kind, values: Floats, stated: Events) -> Array:
    """Return an `Event` record of this kind for each of the `stated` events, with the given values."""
    events = np.empty(len(values), Event.dtype)
    events["kind"] = kind
    events["value"] = values
    events["row"] = stated.row
    events["symbol"] = stated.column
    return events


@compiled(nogil=True, allocates=False)
def _bridge_gaps(close: Floats, day: Indices, mark: Floats, events: Records[Event]) -> int:
    """Fill `mark` with each symbol's last known close, and `events` with the delistings and relistings.

    A symbol is delisted once it has had no bar for `DAYS_TO_DELISTING` days, and relisted if it has a bar again. Return
    the number of events written.
    """
    count = 0
    for symbol in range(close.shape[0]):
        last = 0.0  # the symbol's last close
        missed = 0  # the days with bars of other symbols since that close
        for row in range(close.shape[1]):
            was_delisted = missed >= DAYS_TO_DELISTING
            if not np.isnan(close[symbol, row]):
                last = close[symbol, row]
                missed = 0
            elif last and day[row] != day[row - 1]:
                missed += 1
            if was_delisted != (missed >= DAYS_TO_DELISTING):
                event = events[count]
                event.value = 0.0
                event.row = row
                event.symbol = symbol
                event.kind = Kind.RELISTING if was_delisted else Kind.DELISTING
                count += 1
            mark[symbol, row] = last
    return count
