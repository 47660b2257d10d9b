"""This module finds the prices at which an account's stops would close its holdings during the next bar."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from bot.engine.kernel.codes import Reason
from bot.engine.kernel.triggers import exit_levels
from bot.engine.rules import Rules
from bot.engine.state import AccountState


class Exits(NamedTuple):
    """The stop and take-profit prices of one holding, from the strategy's levels and the rules. None means no level."""

    stop_price: float | None
    stop_reason: Reason  # a stop-loss or a trailing stop, whichever is nearer
    take_profit_price: float | None


def exits_of(state: AccountState, rules: Rules) -> dict[str, Exits]:
    """Return the `Exits` of each symbol that is held, to show to the user or to send to a broker."""
    exits = {}
    stored = state.positions
    terms: Any = rules  # the rules name their stops as the kernel's `Terms` do
    for column, symbol in enumerate(state.symbols):
        if shares := stored["shares"][column]:
            holding: Any = SimpleNamespace(
                entry_price=stored["entry_price"][column],
                best_price=stored["best_price"][column],
                stop_loss_price=stored["next_stop_loss_price"][column] or stored["stop_loss_price"][column],
                take_profit_price=stored["next_take_profit_price"][column] or stored["take_profit_price"][column],
            )
            side = math.copysign(1, shares)
            fixed, trailing, goal = exit_levels(terms, holding, side)
            reason = Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP
            exits[symbol] = Exits(_price(side * max(fixed, trailing)), reason, _price(side * goal))
    return exits


def _price(level: float) -> float | None:
    """Return a level as a price, or None if it is infinite or not positive, and so can never be reached."""
    return level if 0 < level < math.inf else None
