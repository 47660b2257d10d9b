"""One pass over an account's orders: what closes positions, then what opens them, then the holdings' stops.

Nothing is kept between passes. Each works out from the log what ought to be at Alpaca now, and brings that about.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from bot.engine.exits import exits_of
from bot.engine.kernel.codes import Reason, words
from bot.paper.brokers.alpaca.account import AlpacaAccount, BrokerHolding
from bot.paper.brokers.alpaca.funding import cost_of_a_share, fund
from bot.paper.brokers.alpaca.hours import LAST_MOMENT, MARKET, Schedule, is_priced
from bot.paper.brokers.alpaca.limits import needs_the_stops_shares, objection
from bot.paper.brokers.alpaca.orders import AlpacaOrders
from bot.paper.brokers.alpaca.protection import has_levels, is_passed, protective_order, still_serves
from bot.paper.brokers.alpaca.wire import OCO, is_working
from bot.paper.brokers.interface import Agenda, BrokerError, BrokerSetup
from bot.paper.store.rows import CARRIED, CLOSE, MERGED, OPEN, PROTECT, RECORDED, SENDING, STUCK, WITHDRAWN, Order
from data.readers.alpaca.client import their_name

Changes = Iterator[list[Order]]

# A protective order that Alpaca refuses or drops is made anew, but not every minute of the day.
TRIES_OVERNIGHT, TRIES = 2, 5


class Dispatch:
    def __init__(
        self, agenda: Agenda, setup: BrokerSetup, schedule: Schedule, account: AlpacaAccount, alpaca: AlpacaOrders
    ) -> None:
        self._agenda, self._setup, self._account, self._alpaca = agenda, setup, account, alpaca
        self._rules, self._clock, self._schedule = setup.rules, setup.clock, schedule
        self._session = schedule.session_at(self._clock.now())
        self._hours = schedule.of_session(self._session)
        self._splits: dict[str, float] = {}
        self._orders = {order.id: order for order in agenda.orders}
        self._ids: dict[str, list[str]] = defaultdict(list)  # by symbol
        for order in agenda.orders:
            self._ids[order.symbol].append(order.id)

    def run(self) -> Changes:
        if not self._hours.eve <= self._clock.now() <= self._hours.close - LAST_MOMENT:
            return
        self._learn_of_splits()
        self._foresee()
        for step in self._recall, self._make_way, self._close, self._open, self._protect:
            for changed in step():
                if changed:
                    self._note(changed)
                    yield changed

    def _learn_of_splits(self) -> None:
        """Tonight's orders and stops are in the old shares. A split that is known for the session rescales them."""
        state, settled = self._agenda.state, date.fromisoformat(self._agenda.time[:10])
        has_stops = any(map(has_levels, exits_of(state, self._rules).values()))
        if settled >= self._session or not (has_stops or self._orders):
            return
        known = self._account.splits(settled, self._session)
        self._splits = {symbol: known[their_name(symbol)] for symbol in state.symbols if their_name(symbol) in known}
        for order in self._agenda.orders:
            if order.intent != PROTECT and (ratio := self._splits.get(order.symbol)):
                self._orders[order.id] = order._replace(
                    price=order.price / ratio,
                    limit_price=order.limit_price and order.limit_price / ratio,
                    stop_price=order.stop_price and order.stop_price / ratio,
                )

    def _foresee(self) -> None:
        state = self._agenda.foresee(self._splits, list(self._orders.values()))
        self._cash, self._exits = state.book["cash"] / 100, exits_of(state, self._rules)
        self._held = dict(zip(state.symbols, state.positions["shares"], strict=True))
        self._prices = {s: p / self._splits.get(s, 1.0) for s, p in zip(state.symbols, state.prices, strict=True)}
        locks = zip(state.symbols, state.positions["stopped_side"], state.positions["stop_reason"], strict=True)
        self._stopped = {  # since the last bar
            symbol: Reason(reason)
            for symbol, side, reason in locks
            if side and any(order.filled for order in self._in(symbol, PROTECT))
        }

    def _note(self, changed: Sequence[Order]) -> None:
        has_traded = False
        for order in changed:
            if order.id not in self._orders:
                self._ids[order.symbol].append(order.id)
            has_traded |= order.filled != self._orders.get(order.id, order).filled
            self._orders[order.id] = order
        if has_traded:
            self._foresee()

    def _recall(self) -> Changes:
        """Take back what went out in the old shares, before the split was known. Its id cannot be used again."""
        symbols = [symbol for symbol in self._splits if not self._account.has_recalled(symbol, self._session)]
        early = [each for s in symbols for each in self._in(s, CLOSE, OPEN) if each.status != RECORDED]
        detail = "It was sent before the split was known, in the old shares."
        yield [
            order._replace(status="canceled", detail=detail) if order.status == WITHDRAWN else order
            for order in self._alpaca.withdraw([each for each in early if each.is_open])
        ]
        for symbol in symbols:  # only now can any go out in the new shares
            self._account.note_recalled(symbol, self._session)

    def _make_way(self) -> Changes:
        """A stop reserves the shares and bars the other side, so it steps aside for an order that is about to go."""
        about_to_go = {order.symbol for intent in (CLOSE, OPEN) for order in self._ready(intent)}
        if about_to_go:
            self._account.checked()
        yield self._alpaca.withdraw(
            [each for s in sorted(about_to_go) for each in self._in(s, PROTECT) if each.is_open]
        )
        # As in a backtest, a stop that is hit cancels the order that was meant for its holding.
        yield self._alpaca.withdraw([each for s in self._stopped for each in self._in(s, CLOSE, OPEN) if each.is_open])

    def _close(self) -> Changes:
        yield [self._vetted(order, SENDING) for order in self._ready(CLOSE) if order.status == RECORDED]
        yield from self._place(CLOSE)

    def _open(self) -> Changes:
        """They go when the cash covers them all, or else once the sales have brought in what they will."""
        vetted = [self._vetted(order, RECORDED) for order in self._ready(OPEN) if order.status == RECORDED]
        yield [order for order in vetted if not order.is_open]
        if waiting := [order for order in vetted if order.is_open]:
            funded = self._funded(waiting)
            last_call = self._clock.now() >= min(self._schedule.window(order).last_call for order in waiting)
            is_selling = any(map(_will_bring_cash, self._all))
            if last_call or not is_selling or not any(order.detail for order in funded):
                yield [order if order.sent else _not_sent(order, order.detail) for order in funded]
        yield from self._place(OPEN)

    def _protect(self) -> Changes:
        wanted = self._wanted()
        if wanted and self._setup.minutes:
            raise BrokerError(f"The strategy has set stops in {min(wanted)}, but Alpaca keeps none on intraday bars.")
        outdated = [
            order
            for order in self._all
            if order.intent == PROTECT and order.is_open
            if order.symbol not in wanted or not still_serves(order, wanted[order.symbol])
        ]
        yield self._alpaca.withdraw(outdated)
        missing = [order for order in self._wanted().values() if self._may_try(order.symbol)]
        if missing:
            self._account.checked()
            theirs = self._account.holdings()
            fitted = (self._fitted(order, theirs.get(their_name(order.symbol), BrokerHolding())) for order in missing)
            yield [order for order in fitted if order]
        yield from self._place(PROTECT)

    def _place(self, intent: str) -> Changes:
        for order in self._ready(intent):
            if order.status == SENDING and self._is_time_for(order):  # many calls can take minutes
                yield [self._alpaca.place(order)]

    def _ready(self, intent: str) -> list[Order]:
        """Those not yet at Alpaca whose time has come. The second half of a flip waits for the first to fill."""
        return [
            order
            for order in self._all
            if order.intent == intent and order.status in (RECORDED, SENDING) and self._is_time_for(order)
            if intent != OPEN or order.shares * self._held[order.symbol] >= 0
        ]

    def _is_time_for(self, order: Order) -> bool:
        window = self._schedule.window(order)
        first = max(window.first, self._hours.open) if order.symbol in self._splits else window.first
        return first <= self._clock.now() <= window.last

    def _vetted(self, order: Order, status: str) -> Order:
        """Ended, or with this status and the shares that Alpaca would take."""
        symbol, asset, shares = order.symbol, self._account.asset(order.symbol), order.shares
        if not asset.get("tradable"):
            detail = f"Alpaca does not trade {symbol}. Take it out of `sources`, or its share of cash stays idle."
            return order._replace(status="rejected", detail=detail)
        if _is_short_sale(order) and (not asset.get("shortable") or asset.get("borrow_status") == "hard_to_borrow"):
            return order._replace(status="rejected", detail=f"Alpaca does not lend {symbol} for short sales today.")
        if any(each.status == STUCK for each in self._in(symbol, PROTECT)):
            return order._replace(status="rejected", detail="Alpaca would not cancel the holding's stop.")
        state, exits = self._agenda.state, self._exits.get(symbol)
        if why := objection(self._setup, order, state.positions["shares"][state.symbols.index(symbol)], exits):
            return order._replace(status="rejected", detail=why)
        if needs_the_stops_shares(order, exits) and not self._setup.minutes:
            return order._replace(status=MERGED)
        if symbol in self._splits and not (shares := self._after_the_split(order)):
            return _not_sent(order, "the split left no shares to trade")
        if shares := float(math.trunc(shares)) if self._must_be_whole(order) else shares:
            return order._replace(status=status, sent=shares)
        return _not_sent(order, "Alpaca takes it only in whole shares")

    def _after_the_split(self, order: Order) -> float:
        """Its shares, rounded as the books round them: through the holding that it leads to."""
        state, ratio = self._agenda.state, self._splits[order.symbol]
        held = state.positions["shares"][state.symbols.index(order.symbol)]
        if order.intent == OPEN and held * order.shares < 0:  # the second half of a flip
            held = 0.0
        before, after = (round(shares * ratio, 6) for shares in (held, held + order.shares))
        shares = abs(math.trunc(after) - math.trunc(before) if self._rules.whole_shares else round(after - before, 6))
        if order.intent == CLOSE:  # a paper account may not apply the split, and more than it has would pass zero
            theirs = self._account.holdings().get(their_name(order.symbol), BrokerHolding()).shares
            shares = min(shares, abs(theirs)) if theirs * order.shares < 0 else 0.0
        return math.copysign(shares, order.shares)

    def _must_be_whole(self, order: Order) -> bool:
        if order.intent == OPEN and (self._rules.whole_shares or order.shares < 0):
            return True
        return not self._account.asset(order.symbol).get("fractionable")

    def _funded(self, orders: Sequence[Order]) -> list[Order]:
        """From the books' cash or Alpaca's, whichever is less, and never on margin."""
        others = [each for each in self._account.open_orders() if each["client_order_id"] not in self._orders]
        theirs = float(self._account.checked()["cash"]) - sum(
            (float(each["qty"] or 0) - float(each["filled_qty"])) * float(each.get("limit_price") or 0)
            for each in others
            if each["side"] == "buy"
        )
        on_order = [each for each in self._all if each.intent == OPEN and each.is_open and each.sent]
        cash = min(self._cash, theirs) - sum(abs(each.left) * cost_of_a_share(each) for each in on_order)
        # A short sale's proceeds are not free, and it needs as much again.
        cash += 2 * sum(min(shares, 0.0) * self._prices[symbol] for symbol, shares in self._held.items())
        held = self._held | {each.symbol: each.sent for each in on_order}
        return fund(orders, cash, held, {each.symbol for each in orders if self._must_be_whole(each)}, self._rules)

    def _wanted(self) -> dict[str, Order]:
        """The protective order that each holding should have now."""
        wanted = {}
        for symbol, exits in self._exits.items():
            own = self._in(symbol, CLOSE, OPEN)
            if has_levels(exits) and not any(map(self._comes_first, own)):
                order = protective_order(
                    symbol, self._held[symbol], self._prices[symbol], exits, own, str(self._session)
                )
                if symbol in self._stopped:  # what the stop left, such as a fraction of a share
                    order = order._replace(
                        type=MARKET, reason=words(self._stopped[symbol]), limit_price=None, stop_price=None
                    )
                wanted[symbol] = order
        return wanted

    def _comes_first(self, order: Order) -> bool:
        """Whether the holding's stops must wait for this order of the strategy's."""
        if not order.is_open:
            return False
        if not is_working(order):
            return self._is_time_for(order) and (order.intent == CLOSE or order.shares * self._held[order.symbol] > 0)
        return order.intent == CLOSE or (not is_priced(order) and self._clock.now() < self._hours.open)

    def _may_try(self, symbol: str) -> bool:
        earlier = [each for each in self._in(symbol, PROTECT) if each.due == str(self._session)]
        failures = sum(each.status not in (WITHDRAWN, "filled") for each in earlier)
        tries = TRIES if self._clock.now() >= self._hours.open else TRIES_OVERNIGHT
        return failures < tries and not any(each.is_open or each.status == STUCK for each in earlier)

    def _fitted(self, order: Order, theirs: BrokerHolding) -> Order | None:
        """To the shares that Alpaca holds and its price. None if it cannot be sent yet."""
        shares = min(abs(order.shares), abs(theirs.shares)) if order.shares * theirs.shares < 0 else 0.0
        is_stopped = is_passed(order, theirs.price)
        if not shares or (self._clock.now() < self._hours.open and (is_stopped or order.symbol in self._splits)):
            return None
        if is_stopped:
            order = order._replace(type=MARKET)
        count = sum(each.due == order.due for each in self._in(order.symbol, PROTECT))
        order = order._replace(id=self._agenda.new_id(f"{PROTECT} {order.due} {count}", order.symbol))
        if order.type == OCO and not (shares := math.trunc(shares)):
            return order._replace(status="rejected", detail="Alpaca takes a pair of stops only for whole shares.")
        return order._replace(sent=math.copysign(shares, order.shares))

    @property
    def _all(self) -> list[Order]:
        return list(self._orders.values())

    def _in(self, symbol: str, *intents: str) -> list[Order]:
        return [order for id_ in self._ids[symbol] if (order := self._orders[id_]).intent in intents]


def _is_short_sale(order: Order) -> bool:
    return order.intent == OPEN and order.shares < 0


def _will_bring_cash(order: Order) -> bool:
    """A sale without a price that is at Alpaca, or is only waiting for a split."""
    if order.intent != CLOSE or is_priced(order):
        return False
    return is_working(order) or (order.is_open and order.type == MARKET)


def _not_sent(order: Order, why: str) -> Order:
    return order._replace(status=CARRIED if order.good_for > 1 else "unfilled", sent=0.0, detail=why)
