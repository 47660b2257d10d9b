"""Bars as the compiled steps read them: what can trade, what it is worth, and what happens to it."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.liquidity import estimate_liquidity
from bot.engine.kernel.records import Event, Market
from data.bars import Bars, Matrix
from data.timeline import day_numbers
from sinnbot_runtime.compiling import compiled
from strategies.eligibility import DAYS_TO_DELISTING

_markets: WeakKeyDictionary[Bars, Market] = WeakKeyDictionary()


def market_of(bars: Bars) -> Market:
    if bars not in _markets:
        _markets[bars] = _prepare(bars)
    return _markets[bars]


def _prepare(bars: Bars) -> Market:
    open_, high, low, close, volume, dividend, split = (values.T for values in bars.traded)
    day = day_numbers(bars.times)
    mark = np.empty(close.shape)
    events = np.array([*_find_events(close, dividend, split, day, mark), (0.0, len(bars), 0, 0)], Event.dtype)
    if np.array_equal(mark, close):  # no gaps: one array less to keep, and to pull through the processor's cache
        mark = close
    mark.flags.writeable = False
    impact = np.zeros(close.shape, np.float32)
    estimate_liquidity(high, low, close, volume, split, impact)
    events = events[np.argsort(events["row"], kind="stable")]
    return Market(
        open_,
        high,
        low,
        close,
        volume,
        impact,
        mark,
        day,
        np.argsort(np.argsort(bars.symbols)),
        events,
        np.empty(0),
        np.empty(0),
    )


@compiled
def _find_events(
    close: Matrix, dividend: Matrix, split: Matrix, day: NDArray[np.int64], mark: Matrix
) -> list[tuple[float, int, int, int]]:
    """Each as the fields of an `Event`. Fills in `mark` on the way."""
    events = []
    for symbol in range(close.shape[0]):
        last, days_missed = 0.0, 0
        for row in range(close.shape[1]):
            if not np.isnan(close[symbol, row]):
                if days_missed >= DAYS_TO_DELISTING:
                    events.append((0.0, row, symbol, Kind.RELISTING.value))
                if split[symbol, row] != 1:
                    events.append((split[symbol, row], row, symbol, Kind.SPLIT.value))
                if dividend[symbol, row] != 0:
                    events.append((dividend[symbol, row], row, symbol, Kind.DIVIDEND.value))
                last, days_missed = close[symbol, row], 0
            elif last and day[row] != day[row - 1]:
                days_missed += 1
                if days_missed == DAYS_TO_DELISTING:
                    events.append((0.0, row, symbol, Kind.DELISTING.value))
            mark[symbol, row] = last
    return events
