"""`AccountState` holds an account as plain values, so that it can be stored, and read without the compiled kernel.

The keys of the two tables are the names under which paper accounts store their state, in the stored order. The values
say where each lives in the kernel's records. To rename or move a field of the kernel, change only its value here.
Adding, removing or renaming a key needs a new version and a migration in `bot.paper.store.state`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

BOOK_FIELDS = {
    "cash": "cash",
    "equity": "equity",
    "peak": "peak",
    "deposited": "deposited",
    "inflow": "inflow",
    "arriving": "arriving",
    "leaving": "leaving",
    "accrued_margin_interest": "accrued_margin_interest",
    "accrued_interest": "accrued_interest",
    "accrued_borrow_fee": "accrued_borrow_fee",
    "reserved_cash": "reserved_cash",
    "closed_trades": "closed_trades",
    "halted": "halted",
    "opened": "opened",
    "per_bar": "per_bar",
    "allotted": "allotted",
}
POSITION_FIELDS = {
    "shares": "holding.shares",
    "target": "standing.target",
    "unfinished": "standing.unfinished",
    "delisted": "delisting.in_force",
    "order.status": "order.status",
    "order.type": "order.type",
    "order.reason": "order.reason",
    "order.obstacle": "order.obstacle",
    "order.follows_target": "order.follows_target",
    "order.triggered": "order.triggered",
    "order.shares": "order.shares",
    "order.filled": "order.filled",
    "order.fill_price": "order.fill_price",
    "order.limit_price": "order.limit_price",
    "order.stop_price": "order.stop_price",
    "order.stop_loss_price": "order.stop_loss_price",
    "order.take_profit_price": "order.take_profit_price",
    "order.priority": "order.priority",
    "order.good_for": "order.good_for",
    "order.row": "order.row",
    "wanted": "standing.wanted",
    "traded_to": "standing.traded_to",
    "dividend_cash": "earmarks.dividends",
    "deposit_cash": "earmarks.deposits",
    "reserved_cash": "earmarks.reserved",
    "delisted_shares": "delisting.shares",
    "entry_price": "holding.entry_price",
    "best_price": "holding.best_price",
    "last_fill_price": "holding.last_fill_price",
    "stop_loss_price": "holding.stop_loss_price",
    "take_profit_price": "holding.take_profit_price",
    "next_stop_loss_price": "holding.next_stop_loss_price",
    "next_take_profit_price": "holding.next_take_profit_price",
    "entries": "holding.entries",
    "bars_held": "holding.bars_held",
    "constraint": "standing.constraint",
    "last_cut": "standing.last_cut",
    "stopped_side": "lock.side",
    "stop_reason": "lock.reason",
    "cooldown": "lock.cooldown",
    "rebalancing": "standing.rebalancing",
}

OpenOrders = Mapping[str, Mapping[str, Any]]  # by symbol, the fields that `POSITION_FIELDS` lists as "order.*"


class AccountState(NamedTuple):
    """An account's cash, holdings and orders between two bars, as plain values that can be stored."""

    book: Mapping[str, Any]  # a value for each key of `BOOK_FIELDS`
    symbols: Sequence[str]
    prices: Sequence[float]  # the last close known of each symbol
    positions: Mapping[str, Sequence[Any]]  # for each key of `POSITION_FIELDS`, a value for each symbol
    # The orders that were open before a decision that is not due yet. They work until it is. None if there is no such
    # decision.
    resting: OpenOrders | None = None
    # The fields that a decision on the last bar changed, as they were before it. None if that bar has had no decision.
    undo: "AccountState | None" = None

    @property
    def has_moved_stops(self) -> bool:
        """Whether the last decision moved some holding's stop or take-profit, and no bar has been settled since."""
        return any(self.positions["next_stop_loss_price"]) or any(self.positions["next_take_profit_price"])
