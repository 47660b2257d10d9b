"""This module shares out the cash, the credit and the free places when orders would open more than there is."""

from bot.engine.kernel.books import cents, count_holdings, round_down, tidy
from bot.engine.kernel.codes import Reason
from bot.engine.kernel.costs import can_trade, fee_for
from bot.engine.kernel.records import BarIndex, Book, Indices, Market, Positions, Terms
from bot.engine.kernel.triggers import Moment
from sinnbot_runtime.compiling import inlined


@inlined
def buying_power(market: Market, terms: Terms, book: Book, positions: Positions, row: int, moment: int) -> float:
    """Return the cents that new positions may be worth: the free cash, plus what `leverage` allows to be borrowed."""
    power = book.cash - book.reserved_cash + (terms.leverage - 1) * book.equity
    if terms.short and terms.rations_shorts:  # a short sale ties up its proceeds, and as much cash again
        for symbol, position in enumerate(positions):
            bar = BarIndex(symbol, row)
            at_open = moment != Moment.CLOSE and can_trade(market.impact, bar)
            price = market.open[bar] if at_open else market.mark[bar]
            power += 2 * cents(min(position.holding.shares, 0.0), price)
    return power


@inlined
def free_places(terms: Terms, positions: Positions) -> int:
    """Return how many more positions `max_positions` allows."""
    return terms.max_positions - count_holdings(positions) if terms.max_positions else len(positions)


@inlined
def ration(name_rank: Indices, terms: Terms, positions: Positions, queue: Indices, power: float, places: int) -> None:
    """Cut the openings of the symbols in `queue` to fit `power` cents and `places` new positions.

    Orders of a higher priority are served first. Orders of equal priority are cut in the same proportion.
    """
    if terms.per_bar or terms.max_positions:
        _sort(name_rank, positions, queue)
    for symbol in queue:
        position = positions[symbol]
        opening = position.opening
        power += position.earmarks.reserved
        opening.obstacle = Reason.NOT_ENOUGH_CASH
        if position.holding.shares == 0:
            if places <= 0:
                opening.shares = 0.0
                opening.obstacle = Reason.TOO_MANY_POSITIONS
            places -= 1
    first = 0
    for end in range(1, len(queue) + 1):
        if end == len(queue) or positions[queue[end]].order.priority != positions[queue[first]].order.priority:
            power -= cut_to_cash(terms, positions, queue[first:end], power)
            first = end


@inlined
def cut_to_cash(terms: Terms, positions: Positions, symbols: Indices, cash: float) -> float:
    """Cut these symbols' openings, all in the same proportion, until `cash` cents pay for them. Return their cost."""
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
    """Sort the symbols in `queue` by their orders' priority and then by name, so that their columns do not matter.

    This is Shell's sort, because the kernel cannot allocate the memory that numpy's sorts need.
    """
    gap = len(queue) // 2
    while gap:
        for i in range(gap, len(queue)):
            symbol = queue[i]
            rank = _rank(name_rank, positions, symbol)
            while i >= gap and rank < _rank(name_rank, positions, queue[i - gap]):
                queue[i] = queue[i - gap]
                i -= gap
            queue[i] = symbol
        gap //= 2


@inlined
def _rank(name_rank: Indices, positions: Positions, symbol: int) -> tuple[float, int]:
    """Return the key by which a symbol's order queues for cash: the highest priority first, and equals by name."""
    return -positions[symbol].order.priority, name_rank[symbol]
