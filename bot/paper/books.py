"""The engine's account in the log's terms, one step at a time. The trader and the audit both step through it."""

import collections
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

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
    NO_OPINION,
    OPEN,
    PAUSED,
    WITHDRAWN,
    Action,
    Decision,
    LedgerEntry,
    Order,
    Target,
)
from data.bars import Bars, Matrix
from strategies.contract import Strategy
from strategies.stepping.orders import Request
from strategies.targets import Plan

KINDS, REASONS = [words(kind) for kind in Kind], [words(reason) for reason in Reason]
Requests = Sequence[Mapping[str, float]]  # for each symbol, the fields of its `Request` that are not 0


class Settlement(NamedTuple):
    """What one bar did to an account."""

    entries: list[LedgerEntry]
    outcomes: list[Order]  # the orders that the engine itself ended
    waiting: list[Order] | None  # the orders that are for a later bar; None once the decision's open has come
    cash_cents: int
    equity_cents: int


class Books:
    def __init__(self, strategy: Strategy, settings: Settings, bars: Bars, state: AccountState | None) -> None:
        """Without a `state`, this opens a new account."""
        self.account = Account(strategy, bars, settings.rules, state)
        self.bars = bars
        self._broker = BROKERS[settings.broker]
        self._columns = {symbol: j for j, symbol in enumerate(bars.symbols)}

    def settle(
        self,
        row: int,
        decision: Decision | None,
        pending: Sequence[Order] | None,
        protective: Callable[[str, str], list[Order]],
    ) -> Settlement:
        """Book a bar's events, and the fills of the last decision's orders if they are due on it.

        The engine fills the orders that its own state holds. After a correction they can differ from those logged,
        and those that rest go on working through bars on which nothing was decided.
        `protective` gives the orders that stood for the stops at an outside broker between two bars.
        """
        time = time_of(self.bars, row)
        is_due = pending is not None and decision is not None and (decision.due or time) <= time
        due = list(pending or ()) if is_due else []
        if self._broker.is_outside and row:
            due += protective(time_of(self.bars, row - 1), time)
        fills = self._broker.fills(due)
        if fills is not None and (working := [order.symbol for order in due if order.is_open]):
            raise BrokerError(f"The order in {working[0]} is still open at the broker, so {time} must wait.")
        waiting = None if is_due or pending is None else list(pending)
        entries = self._entries(self.account.settle(row, waiting is None, fills), due)
        outcomes = self._outcomes(due, entries) if fills is None else []
        return Settlement(entries, outcomes, waiting, int(self.account.cash), int(self.account.equity[row]))

    def foresee(self, row: int, splits: Mapping[str, float], orders: Sequence[Order]) -> AccountState:
        """The account as these splits, and what the orders have filled so far, will leave it."""
        self.account.foresee(row, splits, self._broker.fills([order for order in orders if order.filled]) or ())
        return self.account.state(row)

    def act(self, row: int, actions: Sequence[Action]) -> list[LedgerEntry]:
        """Do what commands have asked, in order, ahead of a decision."""
        entries = []
        for action in actions:
            if action.word == "flatten":
                self.account.flatten()
            elif action.word == "resume":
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
        frozen: Mapping[str, str],
        kept_out: Collection[str],
        last: Decision | None,
        requests: Requests | None = None,
    ) -> list[LedgerEntry]:
        """Make the orders for the next bar. If `requests` are given, a step function is not called."""
        again = last is not None and last.time >= time_of(self.bars, row)
        given = None
        if requests is not None:
            given = np.array([tuple(each.get(name, 0.0) for name in Request._fields) for each in requests], REQUEST)
        paused = {symbol for symbol, why in frozen.items() if why in (PAUSED, NO_OPINION)}
        return self._entries(self.account.decide(row, plan, frozen, kept_out, again, given, paused))

    def requests(self) -> Requests | None:
        """What the step function asked for at the last decision. None for a strategy of targets."""
        requests = self.account.requests
        return None if requests is None else [_asked(request) for request in requests.tolist()]

    def holdings(self) -> dict[str, float]:
        return dict(zip(self.bars.symbols, self.account.positions["holding"]["shares"].tolist(), strict=True))

    def orders(self, row: int, due: str | None) -> list[Order]:
        """The unfilled part of each order that is open after the last decision, as yet without an id."""
        positions, prices = self.account.positions, self.account.market.mark[:, row]
        orders = []
        for j in np.flatnonzero(positions["order"]["status"] == OrderStatus.OPEN):
            own = fields_of(positions["order"][j])
            whole = Order(
                id="",
                symbol=self.bars.symbols[j],
                shares=_left_of(own),
                intent=OPEN,
                price=float(prices[j]),
                reason=REASONS[own["reason"]],
                type=words(OrderType(own["type"])),
                due=due,
                good_for=own["good_for"],
                priority=own["priority"],
                limit_price=own["limit_price"] or None,
                stop_price=own["stop_price"] or None,
                stop_loss_price=own["stop_loss_price"] or None,
                take_profit_price=own["take_profit_price"] or None,
            )
            orders += self._parts(whole, float(positions["holding"]["shares"][j]))
        return orders

    def targets(self, row: int, frozen: Mapping[str, str], figures: Mapping[str, Matrix]) -> list[Target]:
        """What the last decision saw, wanted and said, for each symbol."""
        symbols, positions = self.bars.symbols, self.account.positions
        standing = positions["standing"]
        listed = {name: np.broadcast_to(values, len(symbols)).tolist() for name, values in figures.items()}
        columns: tuple[Sequence[Any], ...] = (
            symbols,
            self.account.market.mark[:, row].tolist(),
            positions["holding"]["shares"].tolist(),
            standing["target"].tolist(),
            standing["wanted"].tolist(),
            [frozen.get(symbol) for symbol in symbols],
            [REASONS[code] or None for code in standing["constraint"].tolist()],
            [REASONS[code] or None for code in positions["order"]["obstacle"].tolist()],
            [{name: each[j] for name, each in listed.items() if math.isfinite(each[j])} for j in range(len(symbols))],
            self.requests() or [None] * len(symbols),
        )
        return [Target(*values) for values in zip(*columns, strict=True)]

    def _parts(self, order: Order, held: float) -> list[Order]:
        """Give an order its intent. For an outside broker, one that goes from long to short, or back, becomes two."""
        after = held + order.shares
        if self._broker.is_outside and held * after < 0:
            return [order._replace(intent=CLOSE, shares=-held), order._replace(shares=round(after, 6))]
        return [order._replace(intent=CLOSE) if held * order.shares < 0 else order]

    def _outcomes(self, due: Sequence[Order], entries: Sequence[LedgerEntry]) -> list[Order]:
        ours = self.account.positions["order"]
        filled: dict[str | None, float] = collections.defaultdict(float)
        for entry in entries:
            filled[entry.order_id] += entry.shares
        outcomes = []
        for order in due:
            own = ours[self._columns[order.symbol]]
            if own["status"] == OrderStatus.NONE:
                outcomes.append(order._replace(status=WITHDRAWN, detail="not wanted on the corrected bars"))
                continue
            outcome = order._replace(
                status=CARRIED if own["status"] == OrderStatus.OPEN else words(OrderStatus(own["status"])),
                sent=round(filled[order.id] + _left_of(own), 6),
                filled=round(filled[order.id], 6),
                fill_price=float(own["fill_price"]) if filled[order.id] else 0.0,
                detail=REASONS[own["obstacle"]],
            )
            outcomes.append(outcome)
        return outcomes

    def _entries(self, ledger: Array, due: Sequence[Order] = ()) -> list[LedgerEntry]:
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


def _left_of(order: Mapping[str, float]) -> float:
    return round(float(order["shares"] - order["filled"]), 6)


def _asked(request: Sequence[float]) -> dict[str, float]:
    """With no action, the other fields are left over from an earlier bar."""
    return {name: value for name, value in zip(Request._fields, request, strict=True) if value and request[0]}
