"""The blotter lists an account's unbooked orders, and works out what their fills so far leave the account with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from bot.engine.exits import Exits, exits_of
from bot.engine.kernel.codes import Reason
from bot.paper.brokers.alpaca.schedule import AT_CLOSE, Schedule
from bot.paper.brokers.alpaca.splits import SplitWatch
from bot.paper.brokers.alpaca.wire import DEFERRED, UNSENT
from bot.paper.brokers.interface import Agenda, BrokerSetup
from bot.paper.store.rows import OPEN, PROTECT, Order
from data.readers.alpaca.client import CALLS_A_MINUTE

CALLS_AN_ORDER = 2  # One call checks the stock, and one sends the order.
CALLS_BESIDE_A_STOP = (
    7  # The others withdraw the holding's stop, see that it has ended, and put a new one in its place.
)


class Blotter:
    """An account as it stands in one session, counting the splits and fills that the books do not have yet.

    It is built from the trade log for each pass over the orders, so a restart needs no special handling.
    """

    def __init__(
        self, agenda: Agenda, setup: BrokerSetup, schedule: Schedule, session: date, watch: SplitWatch
    ) -> None:
        """Start from the agenda. The prices of orders in a stock that splits by this `session` are rescaled."""
        self.agenda = agenda
        self.setup = setup
        self.schedule = schedule
        self.session = session
        state = agenda.state
        settled = date.fromisoformat(agenda.time[:10])
        exposed = {order.symbol for order in agenda.orders}
        exposed.update(symbol for symbol, exits in exits_of(state, setup.rules).items() if has_levels(exits))
        self.splits = watch.ratios(exposed, settled, session) if exposed and settled < session else {}
        self.booked_shares = dict(zip(state.symbols, state.positions["shares"], strict=True))
        self._orders: dict[str, dict[str, Order]] = defaultdict(dict)  # by symbol, and then by id
        for order in agenda.orders:
            if order.intent != PROTECT and (ratio := self.splits.get(order.symbol)):
                order = order._replace(
                    price=order.price / ratio,
                    limit_price=order.limit_price and order.limit_price / ratio,
                    stop_price=order.stop_price and order.stop_price / ratio,
                )
            self._orders[order.symbol][order.id] = order
        self._count_fills()
        self._at_close_head_start = self.head_start(agenda.orders)

    def orders(self) -> list[Order]:
        """Return all the orders, each symbol's in the order in which they were made."""
        return [order for by_id in self._orders.values() for order in by_id.values()]

    def orders_in(self, symbol: str, *intents: str) -> list[Order]:
        """Return one symbol's orders that have any of these intents."""
        return [order for order in self._orders[symbol].values() if order.intent in intents]

    def open_in(self, symbol: str, *intents: str) -> list[Order]:
        """Return one symbol's orders that have any of these intents and have not ended."""
        return [order for order in self.orders_in(symbol, *intents) if order.is_open]

    def ready(self, intent: str) -> list[Order]:
        """Return the orders with this intent that should be sent now."""
        return [order for order in self.orders() if order.intent == intent and self.is_ready(order)]

    def is_ready(self, order: Order) -> bool:
        """Return whether an order is not at Alpaca yet and its time has come.

        An order in a stock that splits waits for the open, when Alpaca has the new shares. The second half of a move
        from long to short, or back, waits for the first half to fill.
        """
        waits_for_open = order.symbol in self.splits or order.status == DEFERRED
        if order.status not in UNSENT or (waits_for_open and not self.has_opened()):
            return False
        if order.intent == OPEN and order.shares * self.held[order.symbol] < 0:
            return False
        window = self.schedule.window(order)
        first = window.first - self._at_close_head_start if order.type == AT_CLOSE else window.first
        return first <= self.setup.clock.now() <= window.last

    def head_start(self, orders: Iterable[Order]) -> timedelta:
        """Return how much earlier than usual to start on the unsent `at_close` orders, to fit the rate limit."""
        calls = sum(
            CALLS_BESIDE_A_STOP if has_levels(self.exits.get(order.symbol)) else CALLS_AN_ORDER
            for order in orders
            if order.type == AT_CLOSE and order.status in UNSENT
        )
        return timedelta(minutes=calls // CALLS_A_MINUTE)

    def has_opened(self) -> bool:
        """Return whether the session has begun. Before then, orders only queue at Alpaca."""
        return self.setup.clock.now() >= self.setup.calendar.open(self.session)

    def record(self, changed: Sequence[Order]) -> None:
        """Take in new or changed orders, and bring the holdings up to date if any of them has filled further."""
        has_traded = False
        for order in changed:
            by_id = self._orders[order.symbol]
            has_traded |= order.filled != by_id.get(order.id, order).filled
            by_id[order.id] = order
        if has_traded:
            self._count_fills()

    def _count_fills(self) -> None:
        """Work out the cash, and each symbol's shares, price and stops, as the splits and fills so far leave them."""
        state = self.agenda.foresee(self.splits, self.orders())
        self.cash = state.book["cash"] / 100
        self.exits = exits_of(state, self.setup.rules)
        self.held = {}
        self.prices = {}
        self.stopped = {}  # which stop has filled since the last bar, in each symbol where one has
        for column, symbol in enumerate(state.symbols):
            self.held[symbol] = state.positions["shares"][column]
            self.prices[symbol] = state.prices[column] / self.splits.get(symbol, 1.0)
            if state.positions["stopped_side"][column] and any(each.filled for each in self.orders_in(symbol, PROTECT)):
                self.stopped[symbol] = Reason(state.positions["stop_reason"][column])


def has_levels(exits: Exits | None) -> bool:
    """Return whether a holding has a stop or a take-profit. `exits` is None for a symbol that is not held."""
    return bool(exits and (exits.stop_price or exits.take_profit_price))
