"""This module converts an account's state to and from the JSON, with a version, in which the log stores it.

The stored names are the keys of the tables in `bot.engine.state`, and do not follow the kernel's own names. A state
with other names is refused, so that an account never runs on a part of its state.
"""

import json

from bot.engine.kernel.codes import OrderStatus, Reason
from bot.engine.state import BOOK_FIELDS, POSITION_FIELDS, AccountState
from bot.paper.store.rows import JsonObject
from sinnbot_runtime.errors import InputError

VERSION = 3


def encode(state: AccountState) -> str:
    """Return the JSON in which the trade log stores an account's state."""
    return json.dumps({"version": VERSION, **state._asdict(), "undo": state.undo and state.undo._asdict()})


def decode(text: str) -> AccountState:
    """Read an account's state from its stored JSON. Raise InputError if it is damaged or from a newer sinnbot."""
    try:
        stored = json.loads(text)
        version = stored.pop("version", 1)
        if version <= VERSION:
            if version == 1:
                stored = _from_version_1(stored)
            undo = stored.pop("undo", None)
            stored.setdefault("resting", {})  # Before version 3, no order worked until the last decision was due.
            return _checked(AccountState(**stored, undo=undo and AccountState(**undo)))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The account's stored state is damaged ({error}). Restore a backup.") from None
    raise InputError(f"The account's state was stored by a newer sinnbot (version {version}). Upgrade sinnbot.")


def _checked(state: AccountState) -> AccountState:
    """Return a state that was read from the log, or raise ValueError if a field is missing, unknown or cut short."""
    if odd := (state.book.keys() ^ BOOK_FIELDS.keys()) | (state.positions.keys() ^ POSITION_FIELDS.keys()):
        raise ValueError(f"its field {min(odd)} does not fit")
    if any(len(values) != len(state.symbols) for values in (state.prices, *state.positions.values())):
        raise ValueError("its lists differ in length")
    return state


def _from_version_1(old: JsonObject) -> JsonObject:
    """Convert an account's state as sinnbot 1.0.0 stored it to today's fields, with defaults for new ones.

    In that version an order was only its shares, and a missing `acted` meant that the target was not yet reached.
    """
    book = old.pop("book")
    symbols = old.pop("symbols")
    prices = old.pop("prices")
    for scratch in "entries", "fault", "fault_symbol":
        book.pop(scratch, None)
    for scratch in "change", "settled", "filled", "frozen":
        old.pop(scratch, None)
    orders = old.pop("order")
    acted = old.pop("acted")
    reasons = old.pop("reason")
    renamed = {
        "idle": "dividend_cash",
        "entry": "entry_price",
        "best": "best_price",
        "blocked": "last_cut",
        "stopped": "stopped_side",
    }
    zero_codes = "constraint", "entries", "bars_held", "order.row", "order.type", "order.obstacle"
    zero_amounts = (
        "deposit_cash", "reserved_cash", "delisted_shares", "last_fill_price", "stop_loss_price", "take_profit_price",
        "next_stop_loss_price", "next_take_profit_price", "order.stop_loss_price", "order.take_profit_price",
        "order.priority", "order.limit_price", "order.stop_price", "order.filled", "order.fill_price",
    )  # fmt: skip
    same_for_all = dict.fromkeys(zero_codes, 0) | dict.fromkeys(zero_amounts, 0.0)
    same_for_all |= {"rebalancing": False, "order.triggered": False, "order.good_for": 1}
    positions = {
        **{renamed.get(name, name): values for name, values in old.items()},
        **{name: [value] * len(symbols) for name, value in same_for_all.items()},
        "order.shares": orders,
        "order.status": [OrderStatus.OPEN if shares else OrderStatus.NONE for shares in orders],
        "order.reason": reasons,
        "order.follows_target": [reason != Reason.REINVESTMENT for reason in reasons],
        "stop_reason": reasons,
        "traded_to": [weight or 0.0 for weight in acted],
        "unfinished": [weight is None for weight in acted],
    }
    book |= {"opened": True, "allotted": True, "per_bar": False}
    book |= dict.fromkeys(
        ("reserved_cash", "deposited", "inflow", "accrued_margin_interest", "arriving", "leaving"), 0.0
    )
    book["equity"] = book["cash"] + sum(round(n * price * 100) for n, price in zip(old["shares"], prices, strict=True))
    return {"book": book, "symbols": symbols, "prices": prices, "positions": positions}
