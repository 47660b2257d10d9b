"""This module calls a per-bar strategy's step function at each close, and turns its requests into orders."""

import numpy as np

from bot.engine.kernel.books import (
    cancel,
    cents,
    close_order,
    count_holdings,
    has_suspended_exit,
    note_cut,
    place,
    round_down,
    tidy,
)
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason, StrategyError
from bot.engine.kernel.records import (
    FIRST_SIGNAL,
    BarIndex,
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
    """Start a per-bar strategy's new bar: add it to each holding's `bars_held`, and let resting orders try again.

    If `is_due`, the stops that the last decision moved take effect.
    """
    for symbol, position in enumerate(positions):
        if is_due:
            take_up_moved_stops(position.holding)
        if not np.isnan(close[symbol, row]):
            position.holding.bars_held += position.holding.shares != 0
            if position.order.status == OrderStatus.OPEN:
                position.order.obstacle = Reason.NONE


@inlined
def expire_orders(close: Floats, positions: Positions, row: int) -> None:
    """Use up one bar of each open order's life, and end the orders that have none left.

    An order's life is counted in its symbol's own bars. An exit at the market does not expire.
    """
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
    """Call the step function for each symbol, and place the orders that the rules allow.

    `ready` is 1 where the step runs, 0 for a non-member and NaN during the warm-up. At the step's first mistake, this
    sets `progress.error` and returns. A symbol that is frozen or has no bar gets no new order, and keeps a resting one.
    """
    progress = book.progress
    progress.order_types = 0
    seen = stepper.seen[0]
    seen.equity = book.equity / 100
    seen.cash = book.cash / 100
    seen.open_positions = count_holdings(positions)
    for symbol, position in enumerate(positions):
        bar = BarIndex(symbol, row)
        request = stepper.requests[symbol]
        order = position.order
        has_bar = not np.isnan(market.close[bar])
        if order.status != OrderStatus.OPEN and order.status != OrderStatus.SUSPENDED:
            order.status = OrderStatus.NONE
            order.obstacle = Reason.NO_SIGNAL
        position.standing.target = position.standing.wanted = 0.0
        if stepper.address:
            request.action = RequestAction.NONE.value
            if ready[bar] > 0 and has_bar and not book.halted:
                _call_step(market.close, stepper, book, position.holding, request, bar)
        # A step asks for no particular weight, only for more on one side. The rules say how far it may go.
        side = _side_of_request(request)
        allowed = apply_risk_rules(terms, book, position, side * np.inf if side else 0.0, ready[bar] != 0, has_bar)
        if position.standing.constraint:
            _force_out(book, position, row)
        elif int(request.action) == RequestAction.MOVE_STOPS:
            _move_stops(position, request)
        elif request.action and not progress.error:
            price = request.limit_price or request.stop_price or market.mark[bar]
            shares = _size(terms, book, position, request, price, abs(allowed))
            _order_for_request(terms, book, position, request, ledger, bar, shares, price, stepper.address != 0)
        if progress.error:
            progress.error_symbol = symbol
            return
        progress.order_types |= (order.status == OrderStatus.OPEN) << order.type


@inlined
def _call_step(close: Floats, stepper: Stepper, book: Book, holding: Holding, request: Request, bar: BarIndex) -> None:
    """Call the step function for one symbol, which writes what it wants into `request`.

    The step sees and gives total-return prices. The request's prices are converted back to prices as traded.
    """
    seen = stepper.seen[0]
    index = np.uint64(bar.symbol), np.uint64(bar.row)  # unsigned, or numba tests each index for wrap-around
    growth = stepper.close[index] / close[index]
    seen.shares = holding.shares
    seen.entry_price = holding.entry_price * growth if holding.shares else 0.0
    seen.best_price = holding.best_price * growth if holding.shares else 0.0
    seen.last_fill_price = holding.last_fill_price * growth
    seen.entries = holding.entries
    seen.bars_held = holding.bars_held
    seen.value = holding.shares * close[index]
    seen.weight = seen.value / seen.equity if seen.equity > 0 else 0.0
    seen.open = stepper.open[index]
    seen.high = stepper.high[index]
    seen.low = stepper.low[index]
    seen.close = stepper.close[index]
    seen.volume = stepper.volume[index]
    for i in range(len(stepper.signals)):
        stepper.inputs[FIRST_SIGNAL + i] = stepper.signals[i][index]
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
    """Return 1 for a request to buy, -1 for a request to sell, and 0 for any other request."""
    return (int(request.action) == RequestAction.BUY) - (int(request.action) == RequestAction.SELL)


@inlined
def _force_out(book: Book, position: Position, row: int) -> None:
    """Withdraw the order and close the holding of a symbol that the rules forbid."""
    if has_suspended_exit(position):
        return
    order = position.order
    constraint = position.standing.constraint
    order.status = OrderStatus.NONE
    order.obstacle = constraint
    if position.holding.shares and not position.scratch.frozen:
        place(order, -position.holding.shares, constraint, row)
        mark_if_forced(book, position)


@inlined
def _size(terms: Terms, book: Book, position: Position, request: Request, price: float, most_weight: float) -> float:
    """Return the shares to order for a request, negative for a sale.

    They are cut so that the holding does not grow beyond `most_weight`.
    """
    side = _side_of_request(request)
    held = position.holding.shares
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
def _order_for_request(
    terms: Terms,
    book: Book,
    position: Position,
    request: Request,
    ledger: Ledger,
    bar: BarIndex,
    shares: float,
    price: float,
    is_fresh: bool,
) -> None:
    """Place an order of `shares` for a step's request, in place of any resting order, or note why there is none.

    `is_fresh` is false for a request that comes from the trade log. Such a request may not fit bars that have been
    corrected since, which is no mistake of the strategy's.
    """
    order = position.order
    held = position.holding.shares
    if is_fresh:
        book.progress.error = _mistake(terms, request, held, shares, price)
    elif not terms.short:
        shares = max(shares, -max(held, 0.0))
    if position.scratch.frozen:
        if shares:
            note_cut(book, position, ledger, bar, Reason.FROZEN, shares)
    elif shares and (tidy(held + shares) == 0 or abs(cents(shares, price)) >= terms.min_order):
        place(order, shares, Reason.SIGNAL, bar.row)
        order.type = _order_type(request)
        order.limit_price = request.limit_price
        order.stop_price = request.stop_price
        order.stop_loss_price = request.stop_loss_price
        order.take_profit_price = request.take_profit_price
        order.good_for = int(request.good_for)
        order.priority = request.priority
    else:
        cancel(order)
        order.status = OrderStatus.NONE
        order.obstacle = Reason.NO_SIGNAL
        if int(request.action) != RequestAction.FLATTEN:
            reason = Reason.POSITION_OR_EXPOSURE_CAP if position.standing.constraint else Reason.TOO_SMALL
            note_cut(book, position, ledger, bar, reason, shares)


@inlined
def _mistake(terms: Terms, request: Request, held: float, shares: float, price: float) -> StrategyError:
    """Return what is wrong with a step's request for these shares at this price, or NONE if it is allowed."""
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
def _order_type(request: Request) -> OrderType:
    """Return the type of order that a request's prices and `at_close` flag call for."""
    if request.at_close:
        return OrderType.AT_CLOSE
    if request.stop_price:
        return OrderType.STOP_LIMIT if request.limit_price else OrderType.STOP
    return OrderType.LIMIT if request.limit_price else OrderType.MARKET


@inlined
def _move_stops(position: Position, request: Request) -> None:
    """Follow a request to move the stop-loss or take-profit of a holding, or of the open order if nothing is held.

    A level that the price has already passed closes the position at the next open.
    """
    holding = position.holding
    order = position.order
    if holding.shares:
        holding.next_stop_loss_price = request.stop_loss_price or holding.next_stop_loss_price
        holding.next_take_profit_price = request.take_profit_price or holding.next_take_profit_price
    elif order.status == OrderStatus.OPEN:
        order.stop_loss_price = request.stop_loss_price or order.stop_loss_price
        order.take_profit_price = request.take_profit_price or order.take_profit_price
