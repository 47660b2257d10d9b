"""Alpaca's paper account as a broker: day orders, sent after the close for the next open, or intraday at once.

Sales are market orders. Buys have a limit that the cash can pay, so no gap can overdraw the account.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

from bot.engine.account import Fill, affordable
from bot.paper.brokers.interface import BrokerError, BrokerSetup
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LAPSED, RECORDED, SENDING, STUCK, WITHDRAWN, Order
from data.alpaca.client import Client, Refusal, their_name
from data.calendar import MARGIN
from data.vendors.grid import Grid
from sinnbot_runtime.errors import InputError

DEADLINE = timedelta(minutes=30)  # after the open. Any later is not the price that the decision was about
HEADROOM = 1.03  # a buy may cost at least this much more than the close that it was sized on
MOST_HEADROOM = 1.5  # and up to this, if there is cash to spare
CANCEL_SECONDS = 5  # after which an order that will not end is given up on
MOST_SUCCESSORS = 10
TRADING = ("ACTIVE", "PAPER_ONLY")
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
    open: datetime  # from when it can fill
    deadline: datetime  # for sending it
    end: datetime  # when it is cancelled, if it is still open


class Alpaca:
    is_outside: ClassVar[bool] = True
    default_rules: ClassVar[Mapping[str, Any]] = {"whole_shares": True}  # it has fractions of only some stocks

    def __init__(self, setup: BrokerSetup, journal: Journal) -> None:
        self._rules, self._calendar, self._clock = setup.rules, setup.calendar, setup.clock
        self._api, self._journal = Client.for_trading(setup.url, setup.clock.now, setup.clock.sleep), journal
        self._grid = Grid(setup.calendar, setup.minutes) if setup.minutes else None
        self._assets: dict[tuple[date, str], Any] = {}

    @classmethod
    def check(cls, setup: BrokerSetup) -> None:
        if refused := setup.rules.changed().keys() - HONOURED:
            raise InputError(f"Alpaca cannot honour {min(refused)}. Remove it, or use the built-in broker.")
        Client.for_trading(
            setup.url, setup.clock.now, setup.clock.sleep
        )  # which refuses another host, and missing keys

    @classmethod
    def connect(cls, setup: BrokerSetup, journal: Journal) -> "Alpaca":
        return cls(setup, journal)

    @staticmethod
    def fills(orders: Sequence[Order]) -> list[Fill]:
        return [Fill(order.symbol, order.filled, order.fill_price, order.shares - order.sent) for order in orders]

    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        now = self._clock.now()
        overdue = [order for order in orders if order.is_open and now >= self._hours(order).end]
        ended = {order.id: order for order in self._ended(overdue)}
        for order in orders:
            hours, latest = self._hours(order), ended.get(order.id, order)
            if order.id not in ended and order.is_open and (order.status == SENDING or now >= hours.open):
                latest = self._looked_up(order)
            if latest.status in (RECORDED, SENDING) and now > hours.deadline:
                latest = latest._replace(status=LAPSED, detail="not sent in time for its open")
            if latest != order:
                yield latest

    def send(self, orders: Sequence[Order], cash: float) -> Iterator[list[Order]]:
        """Sells first. The buys go when cash covers them all, or else once the sells have brought in what they will."""
        if not any(order.status in (RECORDED, SENDING) and self._is_sendable(order) for order in orders):
            return
        self._account()
        vetted = {order.id: self._as_the_asset_allows(order) for order in orders if order.status == RECORDED}
        yield [order for order in vetted.values() if order.status != RECORDED]
        orders = [vetted.get(order.id, order) for order in orders]
        sells = [order for order in orders if order.shares < 0]
        for i, order in enumerate(sells):
            if order.status == SENDING:
                sells[i] = self._placed(order)
                yield [sells[i]]
        buys = [order for order in orders if order.shares > 0 and order.status == SENDING]
        if waiting := [order for order in orders if order.shares > 0 and order.status == RECORDED]:
            cash = min(cash - sum(order.filled * order.fill_price for order in sells), self._free_cash())
            funded = self._funded(waiting, cash)
            hours = self._hours(waiting[0])
            last_call = self._clock.now() >= hours.open + (hours.deadline - hours.open) / 2
            if not any(order.detail for order in funded) or last_call or not any(order.is_open for order in sells):
                buys = funded
                yield buys
        for order in buys:
            if order.status == SENDING:
                yield [self._placed(order)]

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        ended = {order.id: order for order in self._ended([order for order in orders if order.is_open])}
        return [_withdrawn(ended[order.id]) if order.id in ended else order for order in orders]

    def reconcile(self, held: Mapping[str, float]) -> dict[str, str]:
        self._account()
        theirs, mismatches = self._positions(), {}
        working = {each["symbol"] for each in self._working() if not self._journal.recall(f"ignored {each['id']}")}
        for symbol, shares in held.items():
            if abs((there := theirs.get(their_name(symbol), 0.0)) - shares) > 1e-5:
                mismatches[symbol] = f"Alpaca holds {there:.10g} {symbol} and the log {shares:.10g}"
            elif their_name(symbol) in working:
                mismatches[symbol] = f"Alpaca has an open order in {symbol} that is stuck, or not in the log"
        return mismatches

    def adopt_account(self) -> None:
        self._journal.remember(f"adopted {self._api.call('GET', 'account')['id']}", "alpaca account")

    def adopt(self, symbols: Sequence[str]) -> dict[str, float]:
        theirs, names = self._positions(), set(map(their_name, symbols))
        for order in self._working():
            if order["symbol"] in names:
                self._journal.remember(f"ignored {order['id']}", "alpaca order")
        return {symbol: round(theirs.get(their_name(symbol), 0.0), 6) for symbol in symbols}

    def _positions(self) -> dict[str, float]:
        return {each["symbol"]: float(each["qty"]) for each in self._api.call("GET", "positions")}

    def _working(self) -> list[Any]:
        return list(self._api.call("GET", "orders", params={"status": "open", "limit": 500}))

    def _account(self) -> Any:
        """Refuse to go on with an account that is not the one the log began with, or that cannot trade."""
        account, key = self._api.call("GET", "account"), "alpaca account"
        if account["status"] not in TRADING or account.get("trading_blocked") or account.get("account_blocked"):
            raise BrokerError(f"The Alpaca account cannot trade (its status is {account['status']}).")
        if self._journal.recall(f"adopted {account['id']}"):
            return account
        advice = "To go on with it as it is: sinnbot paper correct --adopt"
        if not self._journal.recall(key) and (cash := float(account["cash"])) < self._rules.cash:
            raise BrokerError(f"cash is {self._rules.cash:,.2f}, but the Alpaca account has only {cash:,.2f}. {advice}")
        if self._journal.remember(key, account["id"]) != account["id"]:
            raise BrokerError(f"The Alpaca account was reset, or the keys are another's. {advice}")
        return account

    def _free_cash(self) -> float:
        """Its own, without margin. It can be less than the books': it pays no dividends, for one."""
        buys = (each for each in self._working() if each["side"] == "buy" and each.get("limit_price"))
        reserved = sum((float(each["qty"]) - float(each["filled_qty"])) * float(each["limit_price"]) for each in buys)
        return float(self._account()["cash"]) - reserved

    def _asset(self, symbol: str) -> Any:
        """Asked for once a day."""
        key = self._clock.now().date(), symbol
        if key not in self._assets:
            self._assets = {known: asset for known, asset in self._assets.items() if known[0] == key[0]}
            try:
                self._assets[key] = self._api.call("GET", f"assets/{quote(their_name(symbol), safe='')}")
            except Refusal:
                self._assets[key] = {}
        return self._assets[key]

    def _as_the_asset_allows(self, order: Order) -> Order:
        """Ended, or with the shares to send. A sale is then ready to go."""
        if not self._asset(order.symbol).get("tradable"):
            detail = f"Alpaca does not trade {order.symbol}. Take it out of `sources`, or its share of cash stays idle."
            return order._replace(status="rejected", detail=detail)
        if shares := self._sendable_part(order.symbol, order.shares):
            return order._replace(sent=shares, status=SENDING if shares < 0 else RECORDED)
        return order._replace(status="unfilled", detail="Alpaca trades it only in whole shares")

    def _sendable_part(self, symbol: str, shares: float) -> float:
        return shares if self._asset(symbol).get("fractionable") else float(math.trunc(shares))

    def _funded(self, buys: Sequence[Order], cash: float) -> list[Order]:
        """Cut to the cash, and with limits that share out what is left of it."""
        afforded = affordable([each.sent for each in buys], [each.price * HEADROOM for each in buys], cash, self._rules)
        shares = [self._sendable_part(order.symbol, count) for order, count in zip(buys, afforded, strict=True)]
        cost = sum(count * order.price for order, count in zip(buys, shares, strict=True))
        headroom = min(cash / cost, MOST_HEADROOM) if cost else HEADROOM
        return [
            order._replace(
                status=SENDING if count else "unfilled",
                sent=count,
                detail="" if count == order.sent else "not enough cash",
                price_cap=_down_to_a_tick(order.price * headroom),
            )
            for order, count in zip(buys, shares, strict=True)
        ]

    def _hours(self, order: Order) -> _Hours:
        """An intraday order goes at once, though it is booked on the first bar that had not begun."""
        calendar, due = self._calendar, datetime.fromisoformat(order.due or "")
        before = calendar.previous_session(self._grid.session_of(due) if self._grid else due.date())
        session = calendar.next_session(before)
        eve, opens = calendar.close(before) + MARGIN, calendar.open(session)
        if not self._grid:
            return _Hours(eve, opens, opens + DEADLINE, calendar.close(session) + MARGIN)
        start, end = due.replace(tzinfo=UTC), self._grid.end(due)
        return _Hours(eve, max(opens, start - self._grid.length), min(start + DEADLINE, end), end)

    def _is_sendable(self, order: Order) -> bool:
        hours = self._hours(order)
        return hours.eve <= self._clock.now() <= hours.deadline

    def _placed(self, order: Order) -> Order:
        if not self._is_sendable(order):
            return order
        request = {
            "client_order_id": order.id,
            "symbol": their_name(order.symbol),
            "side": "buy" if order.sent > 0 else "sell",
            "qty": f"{abs(order.sent):.6f}".rstrip("0").rstrip("."),
            "type": "market",
            "time_in_force": "day",
        }
        if order.price_cap:
            request |= {"type": "limit", "limit_price": f"{order.price_cap:.4f}".rstrip("0").rstrip(".")}
        try:
            return _as_reported(order, [self._api.call("POST", "orders", json=request)])
        except Refusal as refusal:
            # An earlier attempt that did arrive is refused as a repeat, or for the shares that it has reserved.
            if reply := self._find(order):
                return _as_reported(order, reply)
            if "unique" in str(refusal):
                raise
            return order._replace(status="rejected", detail=str(refusal))

    def _find(self, order: Order) -> list[Any]:
        """Alpaca's record of the order, and of each that replaced it. There is none if it never got there."""
        if order.status == RECORDED:
            return []
        try:
            records = [self._api.call("GET", "orders:by_client_order_id", params={"client_order_id": order.id})]
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            if order.status != SENDING:
                self._account()  # a reset is the likely reason
            return []
        while isinstance(records[-1], dict) and records[-1].get("replaced_by") and len(records) <= MOST_SUCCESSORS:
            records.append(self._api.call("GET", f"orders/{quote(records[-1]['replaced_by'], safe='')}"))
        return records

    def _looked_up(self, order: Order) -> Order:
        return _as_reported(order, self._find(order))

    def _ended(self, orders: Sequence[Order]) -> list[Order]:
        """Cancel them. One that has reached Alpaca and does not end in a few seconds is stuck."""
        latest = [self._cancelled(order) for order in orders]
        for _ in range(CANCEL_SECONDS):
            if any(map(_is_working, latest)):
                self._clock.sleep(1)
                latest = [self._looked_up(order) if _is_working(order) else order for order in latest]
        return [
            order._replace(status=STUCK, detail=f"Alpaca still has it as {order.status}")
            if _is_working(order)
            else order
            for order in latest
        ]

    def _cancelled(self, order: Order) -> Order:
        records = self._find(order)
        if not _is_working(order := _as_reported(order, records)):
            return order
        try:
            self._api.call("DELETE", f"orders/{records[-1]['id']}")
        except Refusal as refusal:  # it ended in the meantime, or is being cancelled already
            if refusal.status != 422:
                raise
        return self._looked_up(order)


def _is_working(order: Order) -> bool:
    return order.is_open and order.status not in (RECORDED, SENDING)


def _withdrawn(order: Order) -> Order:
    return order._replace(status=WITHDRAWN) if order.status in (RECORDED, SENDING, "canceled") else order


def _down_to_a_tick(price: float) -> float:
    ticks = 100 if price >= 1 else 10_000
    return math.floor(price * ticks + 1e-9) / ticks


def _as_reported(order: Order, records: Sequence[Any]) -> Order:
    """Alpaca's figures are running totals, so a report that is read twice does no harm."""
    if not records:
        return order._replace(status="canceled", detail="Alpaca no longer knows it") if _is_working(order) else order
    try:
        fills = [(float(each["filled_qty"]), float(each["filled_avg_price"] or 0)) for each in records]
        is_sound = all(0 <= count < math.inf and (not count or 0 < price < math.inf) for count, price in fills)
        if records[0]["client_order_id"] != order.id or not is_sound:
            raise ValueError
        status = str(records[-1]["status"])
    except (KeyError, TypeError, ValueError):
        raise BrokerError(f"Alpaca's report on the order in {order.symbol} makes no sense.") from None
    filled = sum(count for count, _ in fills)
    price = sum(count / filled * price for count, price in fills if count)
    return order._replace(status=status, filled=math.copysign(round(filled, 6), order.shares) + 0.0, fill_price=price)
