"""Round trips: a symbol's ledger entries from flat to flat."""

import numpy as np
import pandas as pd

from bot.engine.market import market_of
from bot.engine.records import Kind, Reason, Records, words
from data.bars import Bars, Matrix


def round_trips(ledger: Records, bars: Bars, borrow_fee: float = 0.0) -> pd.DataFrame:
    """One row per trade, by entry time. Profit is after all costs and dividends; an open trade is at the last close."""
    entries = ledger[np.isin(ledger["kind"], (Kind.FILL, Kind.DIVIDEND, Kind.SPLIT))]
    entries = entries[np.argsort(entries["symbol"], kind="stable")]
    symbol, row, is_fill = entries["symbol"], entries["row"], entries["kind"] == Kind.FILL
    lots = np.rint(entries["shares"] * 1e6)
    held = pd.Series(lots).groupby(symbol).cumsum().to_numpy()
    first = np.flatnonzero(held == lots)
    last = np.append(first, len(entries))[1:] - 1
    is_open = held[last] != 0
    side = np.sign(lots[first])

    def total(values: Matrix) -> Matrix:
        return np.add.reduceat(values, first) / 100

    mark = market_of(bars).mark
    value = np.rint(held[last] / 1e6 * mark[symbol[last], -1] * 100) / 100
    paid = np.cumsum(entries["cash"])
    outlay = (np.repeat((paid - entries["cash"])[first], last - first + 1) - paid) * np.sign(held)
    invested = np.maximum.reduceat(outlay, first) / 100  # the most that was at stake at one time
    until = np.append(row, 0)[1:]
    until[last] = np.where(is_open, len(bars) - 1, row[last])
    borrowing = total(_borrowed_years(bars, symbol, row, until, held) * borrow_fee * 100) if borrow_fee else 0.0
    profit = np.round(total(entries["cash"]) + value - borrowing, 2)
    reasons = np.array([words(reason) for reason in Reason])
    trades = pd.DataFrame(
        {
            "symbol": np.array(bars.symbols, object)[symbol[first]],
            "side": np.where(side > 0, "long", "short"),
            "entry_time": bars.times[row[first]],
            "exit_time": bars.times[row[last]].where(~is_open),
            "entry_price": entries["price"][first],
            "exit_price": np.where(is_fill[last] & ~is_open, entries["price"][last], mark[symbol[last], until[last]]),
            "bars": until[last] - row[first],
            "invested": invested,
            "fees": np.round(total(entries["fee"]) + borrowing, 2),
            "dividends": total(np.where(entries["kind"] == Kind.DIVIDEND, entries["cash"], 0.0)),
            "profit": profit,
            "return": profit / np.maximum(invested, 0.01),
            "exit_reason": np.where(is_open, "open", reasons[entries["reason"][last]]),
        }
    )
    return trades.iloc[np.argsort(row[first], kind="stable")].reset_index(drop=True)


def _borrowed_years(bars: Bars, symbol: Records, since: Records, until: Records, lots: Matrix) -> Matrix:
    """Dollar-years sold short after each entry: a trade's part of the fee that the account pays as one sum."""
    market = market_of(bars)
    exposure = np.zeros(market.mark.shape)
    exposure[:, 1:] = np.cumsum(market.mark[:, :-1] * np.diff(market.day) / 365, axis=1)
    return np.maximum(-lots / 1e6, 0.0) * (exposure[symbol, until] - exposure[symbol, since])
