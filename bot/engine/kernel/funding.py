"""Who gets the cash, the credit and the free places, when orders open more than there is."""

from bot.engine.kernel.books import cents, round_down, tidy
from bot.engine.kernel.codes import Reason
from bot.engine.kernel.costs import can_trade, fee_for
from bot.engine.kernel.records import Book, Indices, Market, Positions, Terms
from bot.engine.kernel.triggers import Moment
from sinnbot_runtime.compiling import inlined


@inlined
def buying_power(market: Market, terms: Terms, book: Book, positions: Positions, row: int, moment: int) -> float:
    """What new positions may be worth: `leverage` times equity, less the positions held. Unlevered, the cash."""
    power = book.cash - book.reserved_cash + (terms.leverage - 1) * book.equity
    if terms.short and terms.rations_shorts:  # a short sale ties up its proceeds, and as much cash again
        for symbol, position in enumerate(positions):
            at_open = moment != Moment.CLOSE and can_trade(market.impact, symbol, row)
            price = market.open[symbol, row] if at_open else market.mark[symbol, row]
            power += 2 * cents(min(position.holding.shares, 0.0), price)
    return power


@inlined
def free_places(terms: Terms, positions: Positions) -> int:
    """How many more positions `max_positions` allows."""
    if not terms.max_positions:
        return len(positions)
    places = terms.max_positions
    for position in positions:
        places -= position.holding.shares != 0
    return places


@inlined
def ration(name_rank: Indices, terms: Terms, positions: Positions, queue: Indices, power: float, places: int) -> None:
    """Cut the openings of the symbols in `queue` to what there is: by priority, and in proportion among equals."""
    if terms.per_bar or terms.max_positions:
        _sort(name_rank, positions, queue)
    for symbol in queue:
        position = positions[symbol]
        opening = position.opening
        power += position.earmarks.reserved
        opening.obstacle = Reason.NOT_ENOUGH_CASH
        if position.holding.shares == 0:
            if places <= 0:
                opening.shares, opening.obstacle = 0.0, Reason.TOO_MANY_POSITIONS
            places -= 1
    first = 0
    for end in range(1, len(queue) + 1):
        if end == len(queue) or positions[queue[end]].order.priority != positions[queue[first]].order.priority:
            power -= cut_to_cash(terms, positions, queue[first:end], power)
            first = end


@inlined
def cut_to_cash(terms: Terms, positions: Positions, symbols: Indices, cash: float) -> float:
    """Cut these symbols' openings, all in the same proportion, until `cash` pays for them. Returns their cost."""
    cash = max(cash, 0.0)
    scale = 1.0
    while True:
        cost = 0.0
        for symbol in symbols:
            each = positions[symbol].opening
            if scale < 1:
                shares = min(round_down(each.shares * scale, terms), tidy(each.shares - 1 / terms.lots_per_share))
                each.shares = shares if shares > 0 and cents(shares, each.price) >= terms.min_order else 0.0
            if each.shares:
                cost += cents(each.shares, each.price) + fee_for(each.shares, each.price, terms)
        if cost <= cash:
            return cost
        scale = cash / cost


@inlined
def _sort(name_rank: Indices, positions: Positions, queue: Indices) -> None:
    """Put the highest priority first, and equals in order of name, so that the order of the symbols does not matter.

    This is Shell's sort, which needs no memory of its own.
    """
    gap = len(queue) // 2
    while gap:
        for last in range(gap, len(queue)):
            i = last
            while i >= gap and _goes_before(name_rank, positions, queue[i], queue[i - gap]):
                queue[i], queue[i - gap] = queue[i - gap], queue[i]
                i -= gap
        gap //= 2


@inlined
def _goes_before(name_rank: Indices, positions: Positions, symbol: int, other: int) -> bool:
    ours, theirs = positions[symbol].order.priority, positions[other].order.priority
    return bool(ours > theirs if ours != theirs else name_rank[symbol] < name_rank[other])
