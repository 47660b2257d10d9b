"""At a bar's close, for a strategy that decides bar by bar: call its step, and turn what it asks for into an order."""

from typing import Any

import numpy as np

from bot.engine.kernel.books import cancel, cents, close_order, note_cut, place, round_down, tidy
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason, StrategyError
from bot.engine.kernel.records import (
    FIRST_SIGNAL,
    Book,
    Floats,
    Holding,
    Ledger,
    Market,
    Position,
    Positions,
    Request,
    Stepper,
    Terms,
)
from bot.engine.kernel.risk import apply_risk_rules, mark_if_forced
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import call_back
from strategies.constants import TOLERANCE
from strategies.stepping.callbacks import StepOutcome
from strategies.stepping.orders import RequestAction


@inlined
def take_up_moved_stops(holding: Holding) -> None:
    """Let the levels to which the last decision moved a holding's stops take effect."""
    holding.stop_loss_price = holding.next_stop_loss_price or holding.stop_loss_price
    holding.take_profit_price = holding.next_take_profit_price or holding.take_profit_price
    holding.next_stop_loss_price = holding.next_take_profit_price = 0.0


@inlined
def begin_bar(close: Floats, positions: Positions, row: int, is_due: bool) -> None:
    """Count another bar for each holding, and let each resting order try again."""
    for symbol, position in enumerate(positions):
        if is_due:
            take_up_moved_stops(position.holding)
        if not np.isnan(close[symbol, row]):
            position.holding.bars_held += position.holding.shares != 0
            if position.order.status == OrderStatus.OPEN:
                position.order.obstacle = Reason.NONE


@inlined
def expire_orders(close: Floats, positions: Positions, row: int) -> None:
    """An order's life is counted in its symbol's own bars. An exit at the market goes on until it is done."""
    for symbol, position in enumerate(positions):
        order = position.order
        if order.status == OrderStatus.OPEN and not np.isnan(close[symbol, row]):
            is_priced = order.limit_price != 0 or (order.stop_price != 0 and not order.triggered)
            if is_priced or order.shares * position.holding.shares >= 0:
                order.good_for -= 1
            if order.good_for <= 0:
                close_order(order)
                if order.obstacle == Reason.NONE:
                    order.obstacle = Reason.EXPIRED


@inlined
def take_steps(
    market: Market,
    stepper: Stepper,
    ready: Floats,
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    row: int,
) -> None:
    """Ask the step about each symbol, and place the orders that the rules allow. Stops at the step's first mistake.

    `ready` is 1 where the step runs, 0 for a non-member and NaN during the warm-up.
    """
    progress = book.progress
    progress.order_types = 0
    _show_account(stepper.seen[0], book, positions)
    for symbol, position in enumerate(positions):
        request, order, standing = stepper.requests[symbol], position.order, position.standing
        has_bar = not np.isnan(market.close[symbol, row])
        if order.status != OrderStatus.OPEN or (position.scratch.frozen and has_bar):
            order.status, order.obstacle = OrderStatus.NONE, Reason.NO_SIGNAL
        standing.target = standing.wanted = 0.0
        if stepper.address:
            request.action = RequestAction.NONE.value
            if ready[symbol, row] > 0 and has_bar and not book.halted:
                _ask(market.close, stepper, book, position.holding, request, symbol, row)
        # A step asks for no particular weight, only for more on one side. The rules say how far it may go.
        side = _side_of_request(request)
        allowed = apply_risk_rules(terms, book, position, side * np.inf if side else 0.0, ready[symbol, row] != 0)
        if standing.constraint:
            _force_out(book, position, row)
        elif int(request.action) == RequestAction.MOVE_STOPS:
            _move_stops(position, request)
        elif request.action and not progress.error:
            price = request.limit_price or request.stop_price or market.mark[symbol, row]
            shares = _size(terms, book, position, request, price, abs(allowed))
            _follow(terms, book, position, request, ledger, symbol, row, shares, price, stepper.address != 0)
        if progress.error:
            progress.error_symbol = symbol
            return
        progress.order_types |= (order.status == OrderStatus.OPEN) << order.type


@inlined
def _show_account(seen: Any, book: Book, positions: Positions) -> None:
    seen.equity = book.equity / 100
    seen.cash = book.cash / 100
    open_positions = 0
    for position in positions:
        open_positions += position.holding.shares != 0
    seen.open_positions = open_positions


@inlined
def _ask(
    close: Floats, stepper: Stepper, book: Book, holding: Holding, request: Request, symbol: int, row: int
) -> None:
    """Call the step for one symbol. The step sees total-return prices, and its request is left in traded prices."""
    seen = stepper.seen[0]
    cell = np.uint64(symbol), np.uint64(row)  # unsigned, or numba tests each index for wrap-around
    growth = stepper.close[cell] / close[cell]
    seen.shares = holding.shares
    seen.entry_price = holding.entry_price * growth if holding.shares else 0.0
    seen.best_price = holding.best_price * growth if holding.shares else 0.0
    seen.last_fill_price = holding.last_fill_price * growth
    seen.entries = holding.entries
    seen.bars_held = holding.bars_held
    seen.open = stepper.open[cell]
    seen.high = stepper.high[cell]
    seen.low = stepper.low[cell]
    seen.close = stepper.close[cell]
    seen.volume = stepper.volume[cell]
    for i in range(len(stepper.signals)):
        stepper.inputs[FIRST_SIGNAL + i] = stepper.signals[i][cell]
    outcome = call_back(stepper.address, stepper.inputs, request)
    if outcome == StepOutcome.FAILURE:
        book.progress.error = StrategyError.STEP_FAILED
    elif outcome == StepOutcome.ORDER and growth != 1:
        request.limit_price /= growth
        request.stop_price /= growth
        request.stop_loss_price /= growth
        request.take_profit_price /= growth


@inlined
def _side_of_request(request: Request) -> int:
    """1 to buy, -1 to sell, and 0 for any other request."""
    return (int(request.action) == RequestAction.BUY) - (int(request.action) == RequestAction.SELL)


@inlined
def _force_out(book: Book, position: Position, row: int) -> None:
    """Withdraw the order and close the holding of a symbol that the rules forbid."""
    order, constraint = position.order, position.standing.constraint
    order.status, order.obstacle = OrderStatus.NONE, constraint
    if position.holding.shares and not position.scratch.frozen:
        place(order, OrderType.MARKET, -position.holding.shares, constraint, row)
        mark_if_forced(book, position)


@inlined
def _size(terms: Terms, book: Book, position: Position, request: Request, price: float, most_weight: float) -> float:
    """The shares to order, negative for a sale, cut so that the holding does not grow beyond `most_weight`."""
    side, held = _side_of_request(request), position.holding.shares
    if not side:
        return -held
    shares = terms.shares or round_down(request.shares or request.weight * book.equity / 100 / price, terms)
    if most_weight < np.inf:
        room = tidy(round_down(most_weight * book.equity / 100 / price, terms) - side * held)
        if room < shares:
            shares = max(room, 0.0)
            position.standing.constraint = Reason.POSITION_OR_EXPOSURE_CAP
    return side * shares


@inlined
def _follow(
    terms: Terms,
    book: Book,
    position: Position,
    request: Request,
    ledger: Ledger,
    symbol: int,
    row: int,
    shares: float,
    price: float,
    is_fresh: bool,
) -> None:
    """Place the order for a request, in place of any that is resting.

    A request that is not fresh comes from the log. It may not fit bars that have been corrected since, which is no
    mistake of the strategy's.
    """
    order, held = position.order, position.holding.shares
    if is_fresh:
        book.progress.error = _mistake(terms, request, held, shares, price)
    elif not terms.short:
        shares = max(shares, -max(held, 0.0))
    if position.scratch.frozen:
        if shares:
            note_cut(book, position, ledger, row, symbol, Reason.FROZEN, shares)
    elif shares and (tidy(held + shares) == 0 or abs(cents(shares, price)) >= terms.min_order):
        place(order, _type(request), shares, Reason.SIGNAL, row)
        order.limit_price, order.stop_price = request.limit_price, request.stop_price
        order.stop_loss_price, order.take_profit_price = request.stop_loss_price, request.take_profit_price
        order.good_for = int(request.good_for)
        order.priority = request.priority
    else:
        cancel(order)
        order.status, order.obstacle = OrderStatus.NONE, Reason.NO_SIGNAL
        if int(request.action) != RequestAction.FLATTEN:
            reason = Reason.POSITION_OR_EXPOSURE_CAP if position.standing.constraint else Reason.TOO_SMALL
            note_cut(book, position, ledger, row, symbol, reason, shares)


@inlined
def _mistake(terms: Terms, request: Request, held: float, shares: float, price: float) -> StrategyError:
    """What is wrong with a request for these shares, if anything is."""
    side = _side_of_request(request)
    turns_round = side * held < 0  # then the order's weight also has to close the holding
    if shares < 0 and tidy(held + shares) < 0 and not terms.short:
        return StrategyError.SHORT
    if request.weight > terms.gross_limit * (1 + turns_round) * (1 + TOLERANCE) and not terms.shares:
        return StrategyError.GROSS
    if request.stop_loss_price and side * (request.stop_loss_price - price) >= -price * TOLERANCE:
        return StrategyError.STOP_LOSS_ON_THE_WRONG_SIDE
    if request.take_profit_price and side * (request.take_profit_price - price) <= price * TOLERANCE:
        return StrategyError.TAKE_PROFIT_ON_THE_WRONG_SIDE
    return StrategyError.NONE


@inlined
def _type(request: Request) -> OrderType:
    if request.at_close:
        return OrderType.AT_CLOSE
    if request.stop_price:
        return OrderType.STOP_LIMIT if request.limit_price else OrderType.STOP
    return OrderType.LIMIT if request.limit_price else OrderType.MARKET


@inlined
def _move_stops(position: Position, request: Request) -> None:
    """A level that the price has already passed closes the position at the next open."""
    holding, order = position.holding, position.order
    if holding.shares:
        holding.next_stop_loss_price = request.stop_loss_price or holding.next_stop_loss_price
        holding.next_take_profit_price = request.take_profit_price or holding.next_take_profit_price
    elif order.status == OrderStatus.OPEN:
        order.stop_loss_price = request.stop_loss_price or order.stop_loss_price
        order.take_profit_price = request.take_profit_price or order.take_profit_price
