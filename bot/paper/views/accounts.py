"""An account's history and holdings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bot.engine.inputs.flows import time_weighted
from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Entry, Floats
from bot.paper.store.journal import Journal, Label
from bot.paper.store.rows import Checkpoint, LedgerEntry
from data.sessions import TradingHours


def as_times(texts: Any) -> pd.DatetimeIndex:
    """The log's times of bars."""
    return pd.DatetimeIndex(np.array(texts, "datetime64[us]"), name="time")


def on_clock(times: pd.DatetimeIndex, hours: TradingHours | None) -> pd.DatetimeIndex:
    """Intraday times on the exchange's clock."""
    return hours.local(times.to_numpy()) if hours else times


def growth(equity_cents: ArrayLike, rows: Sequence[int], paid: Sequence[int]) -> Floats:
    """What 1 became along an account's equity, without the cents that were paid in on some of its rows."""
    cents, deposits = np.array(equity_cents, float), np.zeros(len(rows), Entry.dtype)
    deposits["kind"], deposits["row"], deposits["cash"] = Kind.DEPOSIT, rows, paid
    return np.asarray(time_weighted(cents, deposits, 0) / cents[0])


@dataclass(frozen=True, eq=False)
class AccountView:
    name: str
    saved: Checkpoint
    closes: pd.DataFrame  # `cash` and `equity` by time, as corrected
    deposits: list[LedgerEntry]  # and withdrawals, after the starting cash
    hours: TradingHours | None
    label: Label  # a bar's time for people to read

    @classmethod
    def read(cls, journal: Journal, name: str) -> "AccountView":
        log = journal.account(name)
        with journal.reading():
            saved = log.checkpoint()
            equity = log.equity()
            deposits = log.deposits()
        assert saved
        times, cash, worth, _ = zip(*equity, strict=True)
        closes = pd.DataFrame({"cash": np.array(cash) / 100, "equity": np.array(worth) / 100}, as_times(times))
        return cls(name, saved, closes, deposits, journal.hours(), journal.labels())

    def on_clock(self, curve: "pd.Series[float]") -> "pd.Series[float]":
        return curve.set_axis(on_clock(pd.DatetimeIndex(curve.index), self.hours))

    @cached_property
    def growth(self) -> "pd.Series[float]":
        """What 1 has become, whatever was paid in or taken out."""
        rows = self.closes.index.searchsorted(as_times([each.time for each in self.deposits])).tolist()
        cents, paid = np.rint(self.closes["equity"].to_numpy() * 100), [each.cash_cents for each in self.deposits]
        return pd.Series(growth(cents, rows, paid), self.closes.index)

    @property
    def days_change(self) -> tuple[float, float] | None:
        """Since the last close of the day before, in money and as a return. None on the first day."""
        days = on_clock(pd.DatetimeIndex(self.closes.index), self.hours).normalize()
        before, growth = int(days.searchsorted(days[-1])) - 1, self.growth
        if before < 0 or growth.iloc[before] <= 0:
            return None
        change = float(growth.iloc[-1] / growth.iloc[before] - 1)
        return change * float(self.closes["equity"].iloc[before]), change

    def positions(self, stops: Mapping[str, tuple[float | None, float | None]]) -> pd.DataFrame:
        """Each symbol that is held or wanted, largest first. `stops` has the levels at which some would be closed."""
        state, equity = self.saved.state, self.saved.equity_cents / 100
        own = {name: np.array(state.positions[name], float) for name in ("shares", "entry_price", "wanted")}
        shares, price = own["shares"], np.array(state.prices, float)
        cost, value = np.where(shares != 0, own["entry_price"], np.nan), np.where(shares != 0, shares * price, 0.0)
        target = np.full(len(shares), np.nan) if state.book["per_bar"] else own["wanted"]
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
