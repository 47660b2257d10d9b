"""This module steps the engine's account along in the log's terms, for the trader and for a rebuild of an account."""

import collections
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bot.engine.account import Account
from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, words
from bot.engine.kernel.records import REQUEST, Array, fields_of
from bot.engine.state import AccountState
from bot.paper.brokers.interface import BrokerError
from bot.paper.brokers.registry import BROKERS
from bot.paper.settings import Settings
from bot.paper.store.bars import time_of
from bot.paper.store.rows import (
    CARRIED,
    CLOSE,
    MISMATCH,
    NO_OPINION,
    PAUSED,
    WITHDRAWN,
    Action,
    Decision,
    Equity,
    Freeze,
    LedgerEntry,
    Order,
    RequestFields,
    Target,
)
from data.bars import Bars, Matrix
from strategies.contract import Strategy
from strategies.stepping.orders import Request
from strategies.targets import Plan

KINDS = [words(kind) for kind in Kind]  # the log's word for each of the engine's codes, by code
REASONS = [words(reason) for reason in Reason]
Freezes = Mapping[str, Freeze]  # the symbols in which a decision may make no order, each with the reason
Requests = Sequence[RequestFields]  # what a step function asked for in each symbol


class Settlement(NamedTuple):
    """What one bar did to an account: its ledger entries, the orders that it ended, and the closing equity."""

    entries: list[LedgerEntry]
    outcomes: list[Order]  # the orders that the engine itself ended
    waiting: list[Order] | None  # the orders that are for a later bar; None once the decision's open has come
    close: Equity


class Books:
    """The engine's account, with methods that take and give the trade log's rows in place of the engine's arrays."""

    def __init__(self, strategy: Strategy, settings: Settings, bars: Bars, state: AccountState | None) -> None:
        """Restore an account from its stored `state` onto these bars, or open a new account if that is None."""
        self.account = Account(strategy, bars, settings.rules, state)
        self.bars = bars
        self.broker = BROKERS[settings.broker]
        self._columns = {symbol: j for j, symbol in enumerate(bars.symbols)}

    def settle(
        self,
        row: int,
        settings_id: int,
        decision: Decision | None,
        pending: Sequence[Order] | None,
        protective: Callable[[str, str], list[Order]],
    ) -> Settlement:
        """Book a bar's splits, dividends and stops, and the fills of the `pending` orders if they are due on it.

        `pending` are the logged orders of the last `decision`, or None if they are booked already. The engine fills the
        orders that its own state holds. After a correction they can differ from those logged, and those that rest go on
        working through bars on which nothing was decided.

        `protective` gives the orders that stood for the stops at an outside broker between two bars.
        """
        time = time_of(self.bars, row)
        is_due = pending is not None and decision is not None and (decision.due or time) <= time
        due = list(pending or ()) if is_due else []
        if self.broker.is_outside and row:
            due += protective(time_of(self.bars, row - 1), time)
        fills = self.broker.fills(due)
        if fills is not None and (working := [order.symbol for order in due if order.is_open]):
            raise BrokerError(f"The order in {working[0]} is still open at the broker, so {time} must wait.")
        waiting = None if is_due or pending is None else list(pending)
        entries = self._entries(self.account.settle(row, waiting is None, fills), due)
        outcomes = self._outcomes(due, entries) if fills is None else []
        close = Equity(time, int(self.account.cash), int(self.account.equity[row]), settings_id)
        return Settlement(entries, outcomes, waiting, close)

    def foresee(self, row: int, splits: Mapping[str, float], orders: Sequence[Order]) -> AccountState:
        """Return the account's state as these splits, and what the orders have filled so far, will leave it.

        An outside broker uses this to size its stops before the bar is over. These books are no good for trading after
        it.
        """
        self.account.foresee(row, splits, self.broker.fills([order for order in orders if order.filled]) or ())
        return self.account.state(row)

    def act(self, row: int, actions: Sequence[Action]) -> list[LedgerEntry]:
        """Prepare for a decision: undo any earlier one on this row, and apply the `actions` of the user's commands.

        Return the ledger entries that the actions made.
        """
        self.account.undo_decision()
        entries = []
        for action in actions:
            if action.word == "flatten":
                self.account.flatten()
            elif action.word in ("resume", "resume all"):
                self.account.resume()
            elif action.word == "deposit":
                self.account.deposit(action.amount)
            elif action.word == "rename":
                entries += self._entries(self.account.rename(row, action.symbol, action.new_symbol))
            else:
                close = float(self.account.market.mark[self._columns[action.symbol], row])
                price = close if action.price is None else action.price
                entries += self._entries(self.account.set_holding(row, action.symbol, action.shares, price))
        return entries

    def decide(
        self,
        row: int,
        plan: Plan,
        frozen: Freezes,
        kept_out: Collection[str],
        requests: Requests | None = None,
    ) -> list[LedgerEntry]:
        """Have the engine make the orders for the bar after `row`, and return any ledger entries, such as a halt.

        Holdings in the `kept_out` symbols are closed. If `requests` are given, they are followed and a step function
        is not called. `act` must be called first.
        """
        records = None
        if requests is not None:
            records = np.array([tuple(each.get(name, 0.0) for name in Request._fields) for each in requests], REQUEST)
        paused = {symbol for symbol, why in frozen.items() if why.cause in (PAUSED, NO_OPINION)}
        withdrawn = {symbol for symbol, why in frozen.items() if why.cause in (PAUSED, MISMATCH)}
        return self._entries(self.account.decide(row, plan, frozen, kept_out, records, paused, withdrawn))

    def requests(self) -> Requests | None:
        """Return what the step function asked for in each symbol at the last decision, or None if there is no step."""
        requests = self.account.requests
        return None if requests is None else [_request_fields(request) for request in requests.tolist()]

    def holdings(self) -> dict[str, float]:
        """Return the shares held in each of the account's symbols, with 0 where there is no position."""
        return dict(zip(self.bars.symbols, self.account.positions["holding"]["shares"].tolist(), strict=True))

    def orders(self, row: int, due: str | None) -> list[Order]:
        """Return the unfilled part of each order that the engine has open, as an order for the session `due`.

        The orders have no ids yet, and are priced at the close of `row`.
        """
        positions = self.account.positions
        orders = []
        for j in np.flatnonzero(positions["order"]["status"] == OrderStatus.OPEN):
            working = fields_of(positions["order"][j])
            whole = Order(
                id="",
                symbol=self.bars.symbols[j],
                shares=_unfilled_shares(working),
                price=float(self.account.market.mark[j, row]),
                reason=REASONS[working["reason"]],
                type=words(OrderType(working["type"])),
                due=due,
                good_for=working["good_for"],
                priority=working["priority"],
                limit_price=working["limit_price"] or None,
                stop_price=working["stop_price"] or None,
                stop_loss_price=working["stop_loss_price"] or None,
                take_profit_price=working["take_profit_price"] or None,
            )
            orders += self._with_intents(whole, float(positions["holding"]["shares"][j]))
        return orders

    def targets(self, row: int, frozen: Freezes, figures: Mapping[str, Matrix]) -> list[Target]:
        """Return a row for the log for each symbol, with what the last decision saw and wanted in that symbol."""
        symbols = self.bars.symbols
        positions = self.account.positions
        standing = positions["standing"]
        listed = {name: np.broadcast_to(values, len(symbols)).tolist() for name, values in figures.items()}
        columns = (
            symbols,
            self.account.market.mark[:, row].tolist(),
            positions["holding"]["shares"].tolist(),
            standing["target"].tolist(),
            standing["wanted"].tolist(),
            map(frozen.get, symbols),
            [REASONS[code] or None for code in standing["constraint"].tolist()],
            [REASONS[code] or None for code in positions["order"]["obstacle"].tolist()],
            [{name: each[j] for name, each in listed.items() if math.isfinite(each[j])} for j in range(len(symbols))],
            self.requests() or itertools.repeat(None, len(symbols)),
        )
        return [Target(*values) for values in zip(*columns, strict=True)]

    def _with_intents(self, order: Order, held: float) -> list[Order]:
        """Mark an order as closing if it reduces the `held` shares, and return it in a list.

        An outside broker cannot go from long to short, or back, in one order, so such an order becomes two.
        """
        after = held + order.shares
        if self.broker.is_outside and held * after < 0:
            return [order._replace(intent=CLOSE, shares=-held), order._replace(shares=round(after, 6))]
        return [order._replace(intent=CLOSE) if held * order.shares < 0 else order]

    def _outcomes(self, due: Sequence[Order], entries: Sequence[LedgerEntry]) -> list[Order]:
        """Return the `due` orders with the status and fills that the engine gave them on the bar just settled."""
        filled: dict[str | None, float] = collections.defaultdict(float)
        for entry in entries:
            filled[entry.order_id] += entry.shares
        outcomes = []
        for order in due:
            working = self.account.positions["order"][self._columns[order.symbol]]
            if working["status"] == OrderStatus.NONE:
                outcomes.append(order._replace(status=WITHDRAWN, detail="overtaken by a correction or an earlier fill"))
                continue
            rests = working["status"] in (OrderStatus.OPEN, OrderStatus.SUSPENDED)
            outcome = order._replace(
                status=CARRIED if rests else words(OrderStatus(working["status"])),
                sent=round(filled[order.id] + _unfilled_shares(working), 6),
                filled=round(filled[order.id], 6),
                fill_price=float(working["fill_price"]) if filled[order.id] else 0.0,
                detail=REASONS[working["obstacle"]],
            )
            outcomes.append(outcome)
        return outcomes

    def _entries(self, ledger: Array, due: Sequence[Order] = ()) -> list[LedgerEntry]:
        """Convert the engine's ledger records to the log's entries, and link each fill to its order in `due`."""
        ids = {(order.symbol, order.reason): order.id for order in due}
        by_fill = {(order.symbol, order.filled, order.fill_price): order.id for order in due if order.filled}
        entries = []
        for shares, price, cash, fee, row, column, decided, kind, code in ledger.tolist():
            symbol = self.bars.symbols[column] if column >= 0 else None
            reason = REASONS[code]
            entry = LedgerEntry(
                time_of(self.bars, row), symbol, KINDS[kind], shares, price, int(fee), int(cash), reason
            )
            if symbol and kind == Kind.FILL:
                order_id = by_fill.get((symbol, shares, price)) or ids.get((symbol, reason))
                asked = time_of(self.bars, decided) if code == Reason.SIGNAL else None
                entry = entry._replace(order_id=order_id, decided=asked)
            entries.append(entry)
        return entries


def _unfilled_shares(order: Mapping[str, float]) -> float:
    """Return the shares of one of the engine's orders that have not filled. They are negative for a sale."""
    return round(float(order["shares"] - order["filled"]), 6)


def _request_fields(request: Sequence[float]) -> RequestFields:
    """Return the fields of a step function's request that are not 0, by name, as the log stores them.

    If the first field, the action, is 0, nothing was asked for and the other fields are left over from an earlier bar.
    """
    return {name: value for name, value in zip(Request._fields, request, strict=True) if value and request[0]}
