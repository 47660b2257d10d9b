"""This module reads one symbol as one account saw and traded it, for the dashboard's chart."""

from typing import NamedTuple

import pandas as pd

from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LoggedFill
from bot.paper.views.accounts import as_times, on_clock
from bot.paper.views.reasons import fill_reasons
from bot.research.breakdown import is_price
from data.history import FIELDS

BARS_BEFORE = 20  # The chart shows this many bars from before the account opened.


class SymbolView(NamedTuple):
    """The tables behind a symbol's chart, by time. Prices are adjusted for later splits, so that they join up."""

    prices: pd.DataFrame  # open, high, low and close
    levels: pd.DataFrame  # those of the strategy's figures that are prices, on the bar after which it gave them
    fills: pd.DataFrame  # shares, price and reason

    @classmethod
    def read(cls, journal: Journal, account: str, symbol: str) -> "SymbolView":
        """Read a symbol's bars from the trade log, with the levels and fills that one account had in it."""
        log = journal.account(account)
        history = Archive(journal).history(symbol)
        times = as_times(history.times)
        traded = pd.DataFrame(history.values.T, times, FIELDS)
        scale = traded["split"].cumprod() / history.column("split").prod()
        prices = traded[["open", "high", "low", "close"]].mul(scale, axis=0)

        by_time = log.figures(symbol)
        figures = pd.DataFrame(list(by_time.values()), as_times(list(by_time)), dtype=float)
        figures = figures.mul(scale.reindex(figures.index, method="ffill"), axis=0)
        close = prices["close"].reindex(figures.index, method="ffill")
        levels = figures[[name for name in figures.columns if is_price(figures[name], close)]]

        made = journal.fills(account, symbol)
        table = pd.DataFrame(made, columns=LoggedFill._fields)
        fills = table[["shares", "price"]].astype(float).set_axis(as_times(table["time"]))
        fills["reason"] = fill_reasons(log, made)
        fills["price"] *= scale.reindex(fills.index, method="ffill").to_numpy()

        opened = int(times.searchsorted(pd.Timestamp(log.opened())))
        prices = prices.iloc[max(opened - BARS_BEFORE, 0) :]
        return cls(*(on_clock(each, journal.hours()) for each in (prices, levels, fills)))
