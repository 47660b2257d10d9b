"""The engine's account, one step at a time, with a state that can be stored between steps."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from bot.engine.account import Account
from bot.engine.kernel.loop import Step
from bot.engine.kernel.records import Kind, Reason, words
from bot.engine.rules import Rules
from bot.paper.brokers.interface import Order
from bot.paper.store.bars import time_of
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy

KINDS, REASONS = [words(kind) for kind in Kind], [words(reason) for reason in Reason]
DEPOSIT = "deposit"

Fill = Callable[[Account, int, Sequence[Order]], list[Order]]


class Books:
    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, state: str | None) -> None:
        """With no `state`, a new account, which earns no interest on its first row."""
        self.account = Account(strategy, bars, rules, opened=0 if state else len(bars))
        self.bars, self.book, self.positions = bars, self.account.book, self.account.positions
        if state:
            self._restore(json.loads(state))

    def state(self, row: int) -> str:
        """By field name and symbol, so that it outlives changes to the engine's records and to the symbols."""
        positions = {name: self.positions[name].tolist() for name in self.positions.dtype.names or ()}
        positions["acted"] = [None if acted != acted else acted for acted in positions["acted"]]
        book = dict(zip(self.book.dtype.names, self.book.item(), strict=True)) | {"entries": 0}
        return json.dumps({"book": book, "symbols": self.bars.symbols, "prices": self.prices(row), **positions})

    def prices(self, row: int) -> list[float]:
        """The last close known of each symbol."""
        return list(self.account.market.mark[:, row].tolist())

    def settle(self, row: int, fill: Fill, due: Sequence[Order]) -> list[Order]:
        """Book a bar's events and fills. Returns the orders whose status that changed."""
        self.account.run(row, row + 1, steps=Step.EVENTS)
        self.account.opened = 0
        return fill(self.account, row, due)

    def decide(self, row: int, targets: Matrix, frozen: Collection[str], command: str | None, again: bool) -> None:
        """Leave orders in `positions`. `command` is one not yet obeyed; `again` is a second decision on one row."""
        if command == "flatten":
            self.book["halted"] = Reason.FLATTENED
        elif command == "resume" and self.book["halted"]:
            self.book["halted"] = self.book["peak"] = 0  # from the old peak, it would halt again at once
        self.positions["cooldown"] += again & (self.positions["stopped"] != 0)
        self.positions["frozen"] = [symbol in frozen for symbol in self.bars.symbols]
        self.account.run(row, row + 1, targets, Step.DECISION)

    def take_entries(self) -> list[dict[str, Any]]:
        """The ledger since the last call, in the log's terms."""
        entries = [
            {
                "time": time_of(self.bars, entry["row"]),
                "symbol": self.bars.symbols[entry["symbol"]] if entry["symbol"] >= 0 else None,
                "kind": KINDS[entry["kind"]],
                "shares": float(entry["shares"]),
                "price": float(entry["price"]),
                "fee_cents": int(entry["fee"]),
                "cash_cents": int(entry["cash"]),
                "reason": REASONS[entry["reason"]],
            }
            for entry in self.account.ledger
        ]
        self.book["entries"] = 0
        return entries

    def holdings(self) -> dict[str, float]:
        return dict(zip(self.bars.symbols, self.positions["shares"].tolist(), strict=True))

    def rules_applied(self) -> list[str | None]:
        """For each symbol, the rule by which the last decision wanted something other than the target."""
        applied: list[str | None] = [None] * len(self.positions)
        for j in np.flatnonzero(self.positions["wanted"] != self.positions["target"]):
            position = self.positions[j]
            if self.book["halted"] or position["delisted"]:
                applied[j] = REASONS[self.book["halted"] or Reason.DELISTED]
            else:
                applied[j] = "locked after a stop" if position["stopped"] else "position or exposure cap"
        return applied

    def _restore(self, state: dict[str, Any]) -> None:
        for name in state["book"].keys() & set(self.book.dtype.names):
            self.book[name] = state["book"][name]
        columns = {symbol: j for j, symbol in enumerate(self.bars.symbols)}
        for symbol, shares, order in zip(state["symbols"], state["shares"], state["order"], strict=True):
            if (shares or order) and symbol not in columns:
                raise InputError(f"`trade` leaves out {symbol}, which is held or on order. Flatten the account first.")
        places = np.array([columns.get(symbol, -1) for symbol in state["symbols"]])
        kept = places >= 0
        for name in state.keys() & set(self.positions.dtype.names or ()):
            self.positions[name][places[kept]] = np.array(state[name], float)[kept]
