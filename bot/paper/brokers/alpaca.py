"""Alpaca's paper account as a broker: day market orders, sent after the close for the next open."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, ClassVar, NamedTuple

from bot.engine.account import Fill, affordable
from bot.paper.brokers.alpaca_api import AlpacaApi, Refusal
from bot.paper.brokers.interface import BrokerError, BrokerSetup
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LAPSED, RECORDED, SENDING, WITHDRAWN, Order
from data.calendar import MARGIN
from sinnbot_runtime.errors import InputError

DEADLINE = timedelta(minutes=30)  # after the open. Any later is not the price that the decision was about
HEADROOM = 1.03  # a buy may cost this much more than the close that it was sized on
HONOURED = {
    "cash",
    "whole_shares",
    "shares",
    "max_position",
    "max_exposure",
    "gross_limit",
    "halt_drawdown",
    "risk_free",
}


class _Hours(NamedTuple):
    eve: datetime  # from when a day order waits for this session
    open: datetime
    close: datetime


class Alpaca:
    is_outside: ClassVar[bool] = True
    default_rules: ClassVar[Mapping[str, Any]] = {"whole_shares": True}  # it has fractions of only some stocks

    def __init__(self, setup: BrokerSetup, journal: Journal) -> None:
        self._rules, self._calendar, self._clock = setup.rules, setup.calendar, setup.clock
        self._api, self._journal = AlpacaApi(setup.url, setup.clock), journal

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        if refused := setup.rules.changed().keys() - HONOURED:
            raise InputError(f"Alpaca cannot honour {min(refused)}. Remove it, or use the built-in broker.")
        AlpacaApi(setup.url, setup.clock)  # which refuses another host, and missing keys

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Alpaca":
        return cls(setup, journal)

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill]:
        return [Fill(order.symbol, order.filled, order.fill_price, order.shares - order.sent) for order in orders]

    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        now = self._clock.now()
        for order in orders:
            hours, latest = self._hours(order), order
            if order.is_open and (order.status == SENDING or now >= hours.open):
                latest = self._cancelled(order) if now >= hours.close + MARGIN else self._looked_up(order)
            if latest.status in (RECORDED, SENDING) and now > hours.open + DEADLINE:
                latest = latest._replace(status=LAPSED, detail="not sent in time for its open")
            if latest != order:
                yield latest

    def send(self, orders: Sequence[Order], cash: float) -> Iterator[list[Order]]:
        """Sells first. The buys go when cash covers them all, or else once the sells have brought in what they will."""
        if not any(order.status in (RECORDED, SENDING) and self._is_sendable(order) for order in orders):
            return
        self._account()
        sells = [order for order in orders if order.shares < 0]
        if unsent := [order._replace(status=SENDING, sent=order.shares) for order in sells if order.status == RECORDED]:
            yield unsent
        sells = [order for order in sells if order.status != RECORDED] + unsent
        for i, order in enumerate(sells):
            if order.status == SENDING:
                sells[i] = self._placed(order)
                yield [sells[i]]
        buys = [order for order in orders if order.shares > 0 and order.status == SENDING]
        if waiting := [order for order in orders if order.shares > 0 and order.status == RECORDED]:
            cash -= sum(order.filled * order.fill_price for order in sells)
            wanted = [order.shares for order in waiting]
            funded = affordable(wanted, [order.price * HEADROOM for order in waiting], cash, self._rules)
            last_call = self._clock.now() >= self._hours(waiting[0]).open + DEADLINE / 2
            if funded == wanted or last_call or not any(order.is_open for order in sells):
                buys = [_cut_to(shares, order) for shares, order in zip(funded, waiting, strict=True)]
                yield buys
        for order in buys:
            if order.status == SENDING:
                yield [self._placed(order)]

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        latest = (self._cancelled(order) if order.is_open else order for order in orders)
        return [order._replace(status=WITHDRAWN) if order.status in (RECORDED, SENDING) else order for order in latest]

    def reconcile(self, held: Mapping[str, float]) -> dict[str, str]:
        self._account()
        theirs = {each["symbol"]: float(each["qty"]) for each in self._api.call("GET", "positions")}
        working = {each["symbol"] for each in self._api.call("GET", "orders", params={"status": "open", "limit": 500})}
        mismatches = {}
        for symbol, shares in held.items():
            if abs((there := theirs.get(_their_name(symbol), 0.0)) - shares) > 1e-5:
                mismatches[symbol] = f"Alpaca holds {there:.10g} {symbol} and the log {shares:.10g}"
            elif _their_name(symbol) in working:
                mismatches[symbol] = f"Alpaca has an open order in {symbol} that is not in the log"
        return mismatches

    def _account(self) -> None:
        """Refuse to go on with an account that is not the one the log began with, or that cannot trade."""
        account, key = self._api.call("GET", "account"), "alpaca account"
        if account["status"] != "ACTIVE" or account.get("trading_blocked") or account.get("account_blocked"):
            raise BrokerError(f"The Alpaca account cannot trade (its status is {account['status']}).")
        if not self._journal.recall(key) and (cash := float(account["cash"])) < self._rules.cash:
            raise BrokerError(f"cash is {self._rules.cash:,.2f}, but the Alpaca account has only {cash:,.2f}.")
        if self._journal.remember(key, account["id"]) != account["id"]:
            raise BrokerError("The Alpaca account was reset, or the keys are another's. Start a new trade log.")

    def _hours(self, order: Order) -> _Hours:
        before = self._calendar.previous_session(date.fromisoformat(order.due or ""))
        session = self._calendar.next_session(before)
        return _Hours(
            self._calendar.close(before) + MARGIN, self._calendar.open(session), self._calendar.close(session)
        )

    def _is_sendable(self, order: Order) -> bool:
        hours = self._hours(order)
        return hours.eve <= self._clock.now() <= hours.open + DEADLINE

    def _placed(self, order: Order) -> Order:
        if not self._is_sendable(order):
            return order
        request = {
            "client_order_id": order.id,
            "symbol": _their_name(order.symbol),
            "side": "buy" if order.sent > 0 else "sell",
            "qty": f"{abs(order.sent):.6f}".rstrip("0").rstrip("."),
            "type": "market",
            "time_in_force": "day",
        }
        try:
            return _as_reported(order, self._api.call("POST", "orders", json=request))
        except Refusal as refusal:
            # An earlier attempt that did arrive is refused as a repeat, or for the shares that it has reserved.
            if reply := self._find(order):
                return _as_reported(order, reply)
            if "unique" in str(refusal):
                raise
            return order._replace(status="rejected", detail=str(refusal))

    def _find(self, order: Order) -> Any:
        """Alpaca's record of the order, or None if it never got there."""
        if order.status == RECORDED:
            return None
        try:
            return self._api.call("GET", "orders:by_client_order_id", params={"client_order_id": order.id})
        except Refusal as refusal:
            if refusal.status == 404 and order.status == SENDING:
                return None
            self._account()  # a reset is the likely reason
            raise

    def _looked_up(self, order: Order) -> Order:
        reply = self._find(order)
        return _as_reported(order, reply) if reply else order

    def _cancelled(self, order: Order) -> Order:
        if not (reply := self._find(order)):
            return order
        if not (order := _as_reported(order, reply)).is_open:
            return order
        try:
            self._api.call("DELETE", f"orders/{reply['id']}")
        except Refusal as refusal:  # it ended in the meantime
            if refusal.status != 422:
                raise
        return self._looked_up(order)


def _cut_to(shares: float, order: Order) -> Order:
    detail = "" if shares == order.shares else "not enough cash"
    return order._replace(status=SENDING if shares else "unfilled", sent=shares, detail=detail)


def _as_reported(order: Order, reply: Any) -> Order:
    """Alpaca's figures are running totals, so a report that is read twice does no harm."""
    try:
        filled, price = round(float(reply["filled_qty"]), 6), float(reply["filled_avg_price"] or 0)
        if reply["client_order_id"] != order.id or not 0 <= filled < math.inf or (filled and not 0 < price < math.inf):
            raise ValueError
        status = str(reply["status"])
    except (KeyError, TypeError, ValueError):
        raise BrokerError(f"Alpaca's report on the order in {order.symbol} makes no sense.") from None
    return order._replace(status=status, filled=math.copysign(filled, order.shares) + 0.0, fill_price=price)


def _their_name(symbol: str) -> str:
    """Yahoo's BRK-B is Alpaca's BRK.B."""
    return re.sub(r"^([A-Z]+)-([A-Z])$", r"\1.\2", symbol)
