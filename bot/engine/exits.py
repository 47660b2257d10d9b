"""The prices at which an account's holdings would be closed during the next bar."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from bot.engine.kernel.codes import Reason
from bot.engine.kernel.triggers import exit_levels
from bot.engine.rules import Rules
from bot.engine.state import AccountState


class Exits(NamedTuple):
    """Of one holding, from its own stops and those of the rules. None where it has none."""

    stop_price: float | None
    stop_reason: Reason  # a stop-loss or a trailing stop, whichever is nearer
    take_profit_price: float | None


def exits_of(state: AccountState, rules: Rules) -> dict[str, Exits]:
    """For each symbol that is held."""
    found = {}
    stored = state.positions
    terms: Any = rules  # the rules name their stops as the kernel's `Terms` do
    for j, symbol in enumerate(state.symbols):
        if shares := stored["shares"][j]:
            holding: Any = SimpleNamespace(
                entry_price=stored["entry_price"][j],
                best_price=stored["best_price"][j],
                stop_loss_price=stored["next_stop_loss_price"][j] or stored["stop_loss_price"][j],
                take_profit_price=stored["next_take_profit_price"][j] or stored["take_profit_price"][j],
            )
            side = math.copysign(1, shares)
            fixed, trailing, goal = exit_levels(terms, holding, side)
            reason = Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP
            found[symbol] = Exits(_price(side * max(fixed, trailing)), reason, _price(side * goal))
    return found


def _price(level: float) -> float | None:
    return level if 0 < level < math.inf else None
