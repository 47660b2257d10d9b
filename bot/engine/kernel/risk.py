"""This module applies halts, locks and caps: the rules that overrule a strategy of either kind."""

import numpy as np

from bot.engine.kernel.books import cancel, post_cash, side_of
from bot.engine.kernel.codes import Kind, Reason
from bot.engine.kernel.records import Book, Ledger, Position, Positions, Terms
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


@inlined
def check_halt(terms: Terms, book: Book, ledger: Ledger, row: int) -> None:
    """Halt an account that is bankrupt, or has fallen too far from its peak."""
    equity = book.equity
    book.peak = max(book.peak, equity)
    floor = book.peak * (1 - terms.halt_drawdown * (1 - TOLERANCE)) if terms.halt_drawdown else 0.0
    if equity < 0 or (floor > 0 and equity <= floor):  # withdrawals may leave exactly 0
        halt(book, ledger, row, Reason.DRAWDOWN_HALT if equity > 0 else Reason.BANKRUPT)


@inlined
def halt(book: Book, ledger: Ledger, row: int, reason: Reason) -> None:
    """Stop an account's trading for this reason, and note that in the ledger, unless it has stopped already."""
    if not book.halted:
        book.halted = reason
        post_cash(book, ledger, row, Kind.HALT, reason, 0.0)


@inlined
def apply_risk_rules(
    terms: Terms, book: Book, position: Position, weight: float, is_member: bool, has_bar: bool
) -> float:
    """Return how much of the `weight` that the strategy asks for it may hold. Call this once for each decision.

    If a rule forbids any holding, `standing.constraint` is set to that rule. Otherwise it is cleared.
    """
    lock = position.lock
    standing = position.standing
    # A lock counts the symbol's own bars. A step function's lock only starts once the stopped holding has been sold.
    if lock.side and has_bar and not (terms.per_bar and position.holding.shares):
        if weight * lock.side <= 0 or lock.cooldown <= 0:
            lock.side = 0
        lock.cooldown -= 1
    if book.halted:
        standing.constraint = book.halted
    elif position.scratch.kept_out:
        standing.constraint = Reason.FLATTENED
    elif position.delisting.in_force and not terms.per_bar:  # a step function is not called without a bar
        standing.constraint = Reason.DELISTED
    elif lock.side:
        standing.constraint = Reason.LOCKED_AFTER_A_STOP
    elif not is_member:
        standing.constraint = Reason.NOT_A_MEMBER
    else:
        standing.constraint = Reason.NONE
        return _capped(weight, terms)
    return 0.0


@inlined
def mark_if_forced(book: Book, position: Position) -> None:
    """If a halt, the account's owner or a stop forces the position's new order, make that the order's reason."""
    if book.halted or position.scratch.kept_out:
        position.order.reason = position.standing.constraint
    elif position.lock.side:  # the order is the rest of a stop that met the volume cap
        position.order.reason = position.lock.reason


@inlined
def exposure_scale(terms: Terms, positions: Positions) -> float:
    """Return the factor that brings the sum of the capped targets down to `max_exposure`, or 1 if it is within it."""
    if not terms.max_exposure:
        return 1.0
    gross = 0.0
    for position in positions:
        if not (position.delisting.in_force or position.scratch.kept_out):
            # In whole trillionths, so that the sum is the same in any order.
            gross += np.rint(abs(_capped(position.standing.target, terms)) * 1e12)
    gross /= 1e12
    return terms.max_exposure / gross if gross > terms.max_exposure else 1.0


@inlined
def _capped(weight: float, terms: Terms) -> float:
    """Return a weight limited to `max_position`, long or short."""
    return min(max(weight, -terms.max_position), terms.max_position) if terms.max_position else weight


@inlined
def lock_after_stop(terms: Terms, position: Position, reason: Reason, level: float) -> None:
    """Lock a symbol whose holding was stopped out at the price `level`, and cancel its order, ahead of the sale.

    The lock keeps the strategy from going straight back in.
    """
    holding = position.holding
    lock = position.lock
    lock.side = side_of(holding.shares)
    lock.reason = reason
    own_level = holding.take_profit_price if reason == Reason.TAKE_PROFIT else holding.stop_loss_price
    direction = lock.side if reason == Reason.TAKE_PROFIT else -lock.side
    # A strategy knows of its own stops, and needs no lock to keep it from going straight back in.
    lock.cooldown = 0 if own_level and direction * (level - own_level) >= 0 else terms.cooldown
    cancel(position.order)  # the order was meant for the holding that is being closed
