"""One symbol as one account saw and traded it. Prices are adjusted for later splits, so that they join up."""

from typing import NamedTuple

import pandas as pd

from bot.paper.store.bars import Archive
from bot.paper.store.excerpts import Excerpts
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import as_times, on_clock
from bot.paper.views.reasons import fill_reasons
from bot.research.breakdown import is_price
from data.history import FIELDS

BARS_BEFORE = 20  # shown from before the account opened


class SymbolView(NamedTuple):
    prices: pd.DataFrame  # open, high, low and close
    levels: pd.DataFrame  # those of the strategy's figures that are prices, on the bar after which it gave them
    fills: pd.DataFrame  # shares, price and reason

    @classmethod
    def read(cls, journal: Journal, account: str, symbol: str) -> "SymbolView":
        history, excerpts = Archive(journal).history(symbol), Excerpts(journal, account)
        times = as_times(history.times)
        traded = pd.DataFrame(history.values.T, times, FIELDS)
        scale = traded["split"].cumprod() / history.column("split").prod()
        prices = traded[["open", "high", "low", "close"]].mul(scale, axis=0)

        said = {each.time: each.values for each in excerpts.figures_of(symbol)}  # a later decision on a bar wins
        figures = pd.DataFrame(list(said.values()), as_times(list(said)), dtype=float)
        figures = figures.mul(scale.reindex(figures.index, method="ffill"), axis=0)
        close = prices["close"].reindex(figures.index, method="ffill")
        levels = figures[[name for name in figures.columns if is_price(figures[name], close)]]

        made = journal.fills(account, symbol)
        reasons = fill_reasons(journal, account, made)
        fills = pd.DataFrame(
            [(fill.shares, fill.price, reason) for fill, reason in zip(made, reasons, strict=True)],
            as_times([fill.time for fill in made]),
            ["shares", "price", "reason"],
        ).astype({"shares": float, "price": float})
        fills["price"] *= scale.reindex(fills.index, method="ffill").to_numpy()

        opened = int(times.searchsorted(pd.Timestamp(journal.account(account).opened())))
        tables, hours = (prices.iloc[max(opened - BARS_BEFORE, 0) :], levels, fills), journal.hours()
        return cls(*(table.set_axis(on_clock(pd.DatetimeIndex(table.index), hours)) for table in tables))
