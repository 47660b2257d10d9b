"""At a bar's close, for a strategy that decides bar by bar: call its step, and turn what it asks for into an order."""

import numpy as np

from bot.engine.kernel.books import cancel, cents, note_cut, place, round_down, tidy
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason, StrategyError
from bot.engine.kernel.fills import close_order
from bot.engine.kernel.records import Book, Entry, Floats, Market, Position, Records, Request, Stepper, Terms
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.pointers import call_back
from strategies.constants import TOLERANCE
from strategies.stepping.callbacks import FIRST_PRICE, Outcome
from strategies.stepping.orders import Action


@inlined
def take_up_levels(position: Position) -> None:
    """Those to which the last decision moved a holding's stops."""
    if position.next_stop_loss_price or position.next_take_profit_price:
        position.stop_loss_price = position.next_stop_loss_price or position.stop_loss_price
        position.take_profit_price = position.next_take_profit_price or position.take_profit_price
        position.next_stop_loss_price = position.next_take_profit_price = 0.0


@inlined
def begin_bar(market: Market, positions: Records[Position], row: int, is_due: bool) -> None:
    for symbol in range(len(positions)):
        position = positions[symbol]
        if is_due:
            take_up_levels(position)
        if not np.isnan(market.close[symbol, row]):
            position.bars_held += position.shares != 0
            if position.order.status == OrderStatus.OPEN:
                position.order.obstacle = Reason.NONE


@inlined
def expire_orders(market: Market, positions: Records[Position], row: int) -> None:
    """An order's life is counted in its symbol's own bars. An exit at the market goes on until it is done."""
    for symbol in range(len(positions)):
        position = positions[symbol]
        order = position.order
        if order.status == OrderStatus.OPEN and not np.isnan(market.close[symbol, row]):
            is_priced = order.limit_price != 0 or (order.stop_price != 0 and not order.triggered)
            if is_priced or order.shares * position.shares >= 0:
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
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
) -> int:
    """`ready` is 1 where the step runs, 0 for a non-member and NaN during the warm-up.

    Returns a bit for each type of order that is now open.
    """
    open_positions, types = 0, 0
    for symbol in range(len(positions)):
        open_positions += positions[symbol].shares != 0
    stepper.inputs[6], stepper.inputs[7], stepper.inputs[8] = book.equity / 100, book.cash / 100, open_positions
    for symbol in range(len(positions)):
        position, request = positions[symbol], stepper.requests[symbol]
        order = position.order
        if order.status != OrderStatus.OPEN or (position.frozen and not np.isnan(market.close[symbol, row])):
            order.status, order.obstacle = OrderStatus.NONE, Reason.NO_SIGNAL
        position.target = position.wanted = 0.0
        if stepper.address:
            request.action = Action.NONE.value
            if ready[symbol, row] > 0 and not np.isnan(market.close[symbol, row]) and not book.halted:
                _ask(market, stepper, book, position, request, symbol, row)
        _check_lock(position, request)
        position.constraint = Reason.NONE
        if book.halted:
            _force_out(position, book.halted, book.halted, row)
        elif position.kept_out:
            _force_out(position, Reason.FLATTENED, Reason.FLATTENED, row)
        elif position.stopped_side:
            _force_out(position, Reason.LOCKED_AFTER_A_STOP, position.stop_reason, row)
        elif ready[symbol, row] == 0:
            _force_out(position, Reason.NOT_A_MEMBER, Reason.NOT_A_MEMBER, row)
        elif int(request.action) != Action.NONE and not book.error:
            _follow(terms, book, position, request, ledger, symbol, row, market.mark[symbol, row], stepper.address != 0)
        if book.error:
            book.error_symbol = symbol
            return 0
        if order.status == OrderStatus.OPEN:
            types |= 1 << order.type
    return types


@inlined
def _ask(
    market: Market, stepper: Stepper, book: Book, position: Position, request: Request, symbol: int, row: int
) -> None:
    """The step sees total-return prices, and the request is left in traded ones."""
    inputs, at = stepper.inputs, np.uint64(row)
    growth = stepper.close[symbol, at] / market.close[symbol, at]
    inputs[0], inputs[1] = position.shares, position.entry_price * growth if position.shares else 0.0
    inputs[2], inputs[3], inputs[4] = position.last_fill_price * growth, position.entries, position.bars_held
    inputs[5] = position.best_price * growth if position.shares else 0.0
    inputs[FIRST_PRICE], inputs[FIRST_PRICE + 1] = stepper.open[symbol, at], stepper.high[symbol, at]
    inputs[FIRST_PRICE + 2], inputs[FIRST_PRICE + 3] = stepper.low[symbol, at], stepper.close[symbol, at]
    inputs[FIRST_PRICE + 4] = stepper.volume[symbol, at]
    for i in range(len(stepper.signals)):
        inputs[FIRST_PRICE + 5 + i] = stepper.signals[i, symbol, at]
    outcome = call_back(stepper.address, inputs, request)
    if outcome == Outcome.FAILURE:
        book.error = StrategyError.STEP_FAILED
    elif outcome == Outcome.ORDER and growth != 1:
        request.limit_price /= growth
        request.stop_price /= growth
        request.stop_loss_price /= growth
        request.take_profit_price /= growth


@inlined
def _check_lock(position: Position, request: Request) -> None:
    """After a stop, the rest of the holding goes. Then the lock holds while the step asks to go straight back in."""
    if position.stopped_side and position.shares == 0:
        insists = int(request.action) == (Action.BUY if position.stopped_side > 0 else Action.SELL)
        if position.cooldown <= 0 or not insists:
            position.stopped_side = 0
        position.cooldown -= 1


@inlined
def _force_out(position: Position, constraint: Reason, reason: Reason, row: int) -> None:
    position.constraint = position.order.obstacle = constraint
    position.order.status = OrderStatus.NONE
    if position.shares and not position.frozen:
        place(position.order, OrderType.MARKET, -position.shares, reason, row)


@inlined
def _follow(
    terms: Terms,
    book: Book,
    position: Position,
    request: Request,
    ledger: Records[Entry],
    symbol: int,
    row: int,
    close: float,
    is_fresh: bool,
) -> None:
    """A request from the log may not fit bars that have been corrected since, which is no mistake of the strategy's."""
    order = position.order
    if int(request.action) == Action.MOVE_STOPS:
        _move_stops(position, request)
        return
    price = request.limit_price or request.stop_price or close
    shares = _size(terms, book, position, request, price)
    if not (is_fresh or terms.short):
        shares = max(shares, -max(position.shares, 0.0))
    after, side = tidy(position.shares + shares), 1 if int(request.action) == Action.BUY else -1
    if after < 0 and shares < 0 and not terms.short:
        book.error = StrategyError.SHORT
    elif is_fresh and request.weight > _most_weight(terms, position, side) and not terms.shares:
        book.error = StrategyError.GROSS
    elif is_fresh and request.stop_loss_price and side * (request.stop_loss_price - price) >= -price * TOLERANCE:
        book.error = StrategyError.STOP_LOSS_ON_THE_WRONG_SIDE
    elif is_fresh and request.take_profit_price and side * (request.take_profit_price - price) <= price * TOLERANCE:
        book.error = StrategyError.TAKE_PROFIT_ON_THE_WRONG_SIDE
    elif position.frozen:
        if shares:
            note_cut(book, position, ledger, row, symbol, Reason.FROZEN, shares)
    elif shares and (after == 0 or abs(cents(shares, price)) >= terms.min_order):
        place(order, _type(request), shares, Reason.SIGNAL, row)
        order.limit_price, order.stop_price = request.limit_price, request.stop_price
        order.stop_loss_price, order.take_profit_price = request.stop_loss_price, request.take_profit_price
        order.good_for, order.priority = int(request.good_for), request.priority
    else:
        cancel(order)
        order.status, order.obstacle = OrderStatus.NONE, Reason.NO_SIGNAL
        if int(request.action) != Action.FLATTEN:
            reason = Reason.POSITION_OR_EXPOSURE_CAP if position.constraint else Reason.TOO_SMALL
            note_cut(book, position, ledger, row, symbol, reason, shares)


@inlined
def _most_weight(terms: Terms, position: Position, side: int) -> float:
    """An order that turns a position round has to close it too."""
    return terms.gross_limit * (2 if side * position.shares < 0 else 1) * (1 + TOLERANCE)


@inlined
def _size(terms: Terms, book: Book, position: Position, request: Request, price: float) -> float:
    """Negative sells."""
    if int(request.action) == Action.FLATTEN:
        return -position.shares
    side = 1.0 if int(request.action) == Action.BUY else -1.0
    shares = terms.shares or round_down(request.shares or request.weight * book.equity / 100 / price, terms)
    if terms.max_position:
        room = tidy(round_down(terms.max_position * book.equity / 100 / price, terms) - side * position.shares)
        if room < shares:
            shares, position.constraint = max(room, 0.0), Reason.POSITION_OR_EXPOSURE_CAP
    return side * shares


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
    if position.shares:
        position.next_stop_loss_price = request.stop_loss_price or position.next_stop_loss_price
        position.next_take_profit_price = request.take_profit_price or position.next_take_profit_price
    elif position.order.status == OrderStatus.OPEN:
        position.order.stop_loss_price = request.stop_loss_price or position.order.stop_loss_price
        position.order.take_profit_price = request.take_profit_price or position.order.take_profit_price
