"""An account's state as the log stores it: JSON with a version.

The stored names are the keys of the tables in `bot.engine.state`, and do not follow the kernel's own names. A state
with other names is refused, so that an account never runs on a part of its state.
"""

import json
from collections.abc import Callable
from typing import Any

from bot.engine.kernel.codes import OrderStatus, Reason
from bot.engine.state import BOOK_FIELDS, POSITION_FIELDS, AccountState
from sinnbot_runtime.errors import InputError

VERSION = 2

Stored = dict[str, Any]


def encode(state: AccountState) -> str:
    return json.dumps({"version": VERSION, **state._asdict()})


def decode(text: str) -> AccountState:
    try:
        stored = json.loads(text)
        found = stored.pop("version", 1)
        if found <= VERSION:
            for version in range(found, VERSION):
                stored = _MIGRATIONS[version](stored)
            return _checked(AccountState(**stored))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The account's stored state is damaged ({error}). Restore a backup.") from None
    raise InputError(f"The account's state was stored by a newer sinnbot (version {found}). Upgrade sinnbot.")


def _checked(state: AccountState) -> AccountState:
    if odd := (state.book.keys() ^ BOOK_FIELDS.keys()) | (state.positions.keys() ^ POSITION_FIELDS.keys()):
        raise ValueError(f"its field {min(odd)} does not fit")
    if any(len(values) != len(state.symbols) for values in (state.prices, *state.positions.values())):
        raise ValueError("its lists differ in length")
    return state


def _from_version_1(old: Stored) -> Stored:
    """An order was only its shares, and a missing `acted` meant that it was unfinished."""
    book, symbols, prices = old.pop("book"), old.pop("symbols"), old.pop("prices")
    for scratch in "entries", "fault", "fault_symbol":
        book.pop(scratch, None)
    for scratch in "change", "settled", "filled", "frozen":
        old.pop(scratch, None)
    orders, acted, reasons = old.pop("order"), old.pop("acted"), old.pop("reason")
    renamed = {"idle": "dividend_cash", "entry": "entry_price", "best": "best_price"}
    renamed |= {"blocked": "last_cut", "stopped": "stopped_side"}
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


_MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_version_1}
