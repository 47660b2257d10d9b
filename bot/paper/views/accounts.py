"""This module reads an account's history and holdings into tables, for the dashboard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bot.engine.inputs.flows import time_weighted
from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Entry, Floats
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, JsonMapping, Label, LedgerEntry
from data.sessions import TradingHours

Timed = TypeVar("Timed", pd.DataFrame, "pd.Series[float]")  # values by time


def as_times(texts: Any) -> pd.DatetimeIndex:
    """Convert bars' times, as the trade log writes them, to a pandas index."""
    return pd.DatetimeIndex(np.array(texts, "datetime64[us]"), name="time")


def on_clock(table: Timed, hours: TradingHours | None) -> Timed:
    """Return a series or a table with its intraday times moved from UTC to the exchange's clock, for a chart."""
    return table.set_axis(hours.local(table.index.to_numpy())) if hours else table


def growth(equity_cents: ArrayLike, rows: Sequence[int], paid: Sequence[int]) -> Floats:
    """Return what 1 had become at each value of an account's equity, leaving out the effect of deposits.

    `paid` are the cents that were paid in, or if negative taken out, and `rows` are the positions at which they
    arrived.
    """
    cents = np.array(equity_cents, float)
    deposits = np.zeros(len(rows), Entry.dtype)
    deposits["kind"] = Kind.DEPOSIT
    deposits["row"] = rows
    deposits["cash"] = paid
    return np.asarray(time_weighted(cents, deposits, 0) / cents[0])


@dataclass(frozen=True, eq=False)
class AccountView:
    """One account's equity history, deposits and present state, read from the trade log at one moment."""

    name: str
    saved: Checkpoint
    closes: pd.DataFrame  # `cash` and `equity` by time, as corrected
    deposits: list[LedgerEntry]  # the deposits and withdrawals after the starting cash
    hours: TradingHours | None
    label: Label

    @classmethod
    def read(cls, journal: Journal, name: str) -> "AccountView":
        """Read the account `name`, which must have opened, from the trade log."""
        log = journal.account(name)
        with journal.reading():
            saved = log.checkpoint()
            equity = log.equity()
            deposits = log.deposits()
        assert saved
        times, cash, worth, _ = zip(*equity, strict=True)
        closes = pd.DataFrame({"cash": cash, "equity": worth}, as_times(times)) / 100
        return cls(name, saved, closes, deposits, journal.hours(), journal.labels())

    @cached_property
    def growth(self) -> "pd.Series[float]":
        """What 1 had become in the account at each close, whatever was paid in or taken out."""
        rows = self.closes.index.searchsorted(as_times([each.time for each in self.deposits])).tolist()
        cents = np.rint(self.closes["equity"] * 100)
        paid = [each.cash_cents for each in self.deposits]
        return pd.Series(growth(cents, rows, paid), self.closes.index)

    @property
    def days_change(self) -> tuple[float, float] | None:
        """The change since the previous day's last close, in money and as a return. None on the first day."""
        days = pd.DatetimeIndex(on_clock(self.closes, self.hours).index).normalize()
        before = int(days.searchsorted(days[-1])) - 1
        growth = self.growth
        if before < 0 or growth.iloc[before] <= 0:
            return None
        change = float(growth.iloc[-1] / growth.iloc[before] - 1)
        return change * float(self.closes["equity"].iloc[before]), change

    def positions(self, summary: JsonMapping) -> pd.DataFrame:
        """Return a table of the symbols that are held or wanted, largest first, without empty columns.

        `summary` is the account's entry in `read_status`, which has the stop and take-profit levels.
        """
        state = self.saved.state
        shares, entry_price, wanted = (
            np.array(state.positions[name], float) for name in ("shares", "entry_price", "wanted")
        )
        price = np.array(state.prices, float)
        cost = np.where(shares != 0, entry_price, np.nan)
        value = np.where(shares != 0, shares * price, 0.0)
        equity = self.saved.equity_cents / 100
        target = np.full(len(shares), np.nan) if state.book["per_bar"] else wanted
        stops = {each["symbol"]: (each["stop_price"], each["take_profit_price"]) for each in summary["positions"]}
        levels = np.array([stops.get(symbol, (None, None)) for symbol in state.symbols], float)
        table = pd.DataFrame(
            {
                "symbol": state.symbols,
                "value": value,
                "profit": shares * (price - cost),
                "return": np.sign(shares) * (price / cost - 1),
                "weight": value / equity if equity > 0 else np.nan,
                "target": target,
                "shares": shares,
                "cost": cost,
                "price": price,
                "stop": levels[:, 0],
                "take profit": levels[:, 1],
            }
        )
        listed: pd.DataFrame = table[(shares != 0) | (np.abs(target) > 0)]
        return listed.sort_values("value", key=np.abs, ascending=False).dropna(axis=1, how="all")
