"""An account's state as the log stores it: JSON with a version.

Renaming, adding or removing a field of the kernel's `Book`, `Position` or `Order` needs a new version and a
migration here. Without one the engine refuses the state, rather than run on a part of it.
"""

import json
from collections.abc import Callable
from typing import Any

from bot.engine.kernel.codes import OrderStatus, OrderType, Reason
from bot.engine.state import AccountState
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
            state = AccountState(**stored)
            if all(len(values) == len(state.symbols) for values in (state.prices, *state.positions.values())):
                return state
            raise ValueError("its lists differ in length")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The account's stored state is damaged ({error}). Restore a backup.") from None
    raise InputError(f"The account's state was stored by a newer sinnbot (version {found}). Upgrade sinnbot.")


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
    same_for_all = {
        "constraint": Reason.NONE,
        "rebalancing": False,
        "order.triggered": False,
        **dict.fromkeys(("entries", "bars_held", "order.row"), 0),
        **dict.fromkeys(("deposit_cash", "last_fill_price", "stop_loss_price", "take_profit_price"), 0.0),
        **dict.fromkeys(("order.stop_loss_price", "order.take_profit_price", "order.priority"), 0.0),
        **dict.fromkeys(("next_stop_loss_price", "next_take_profit_price"), 0.0),
        "reserved_cash": 0.0,
        "delisted_shares": 0.0,
        "order.type": OrderType.MARKET,
        "order.good_for": 1,
        "order.obstacle": Reason.NONE,
        **dict.fromkeys(("order.limit_price", "order.stop_price", "order.filled", "order.fill_price"), 0.0),
    }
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
    book |= {"opened": True, "allotted": True, "reserved_cash": 0.0}
    book |= {"per_bar": False, "deposited": 0.0, "inflow": 0.0, "accrued_margin_interest": 0.0}
    book |= {"arriving": 0.0, "leaving": 0.0}
    book["equity"] = book["cash"] + sum(round(n * price * 100) for n, price in zip(old["shares"], prices, strict=True))
    return {"book": book, "symbols": symbols, "prices": prices, "positions": positions}


_MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_version_1}
