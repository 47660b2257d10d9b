"""Who gets the cash, the credit and the free places, when orders open more than there is."""

from bot.engine.kernel.books import cents, round_down, tidy
from bot.engine.kernel.codes import Reason
from bot.engine.kernel.costs import can_trade, fee_for
from bot.engine.kernel.records import Book, Market, Opening, Position, Records, Terms
from bot.engine.kernel.triggers import Moment
from sinnbot_runtime.compiling import inlined


@inlined
def buying_power(
    market: Market, terms: Terms, book: Book, positions: Records[Position], row: int, moment: int
) -> float:
    """What new positions may be worth: `leverage` times equity, less those there are. Without it, just the cash."""
    power = book.cash - book.reserved_cash + (terms.leverage - 1) * book.equity
    if terms.short and terms.rations_shorts:  # a short sale's proceeds are not free, and it needs as much again
        for symbol in range(len(positions)):
            at_open = moment != Moment.CLOSE and can_trade(market, symbol, row)
            price = market.open[symbol, row] if at_open else market.mark[symbol, row]
            power += 2 * cents(min(positions[symbol].shares, 0.0), price)
    return power


@inlined
def free_places(terms: Terms, positions: Records[Position]) -> int:
    if not terms.max_positions:
        return len(positions)
    places = terms.max_positions
    for symbol in range(len(positions)):
        places -= positions[symbol].shares != 0
    return places


@inlined
def ration(
    market: Market,
    terms: Terms,
    positions: Records[Position],
    openings: Records[Opening],
    count: int,
    power: float,
    places: int,
) -> None:
    """Cut the first `count` openings to what there is: by priority, and in proportion among equals."""
    if terms.per_bar or terms.max_positions:
        _sort(market, openings, count)
    for i in range(count):
        opening, position = openings[i], positions[openings[i].symbol]
        power += position.reserved_cash
        opening.obstacle = Reason.NOT_ENOUGH_CASH
        if position.shares == 0:
            if places <= 0:
                opening.shares, opening.obstacle = 0.0, Reason.TOO_MANY_POSITIONS
            places -= 1
    first = 0
    for end in range(1, count + 1):
        if end == count or openings[end].priority != openings[first].priority:
            power -= cut_to_cash(openings, first, end, power, terms)
            first = end


@inlined
def cut_to_cash(openings: Records[Opening], first: int, end: int, cash: float, terms: Terms) -> float:
    """Cut these openings, all in the same proportion, until they can be paid for with their fees. Gives the cost."""
    cash, scale = max(cash, 0.0), 1.0
    while True:
        cost = 0.0
        for i in range(first, end):
            each = openings[i]
            if scale < 1:
                shares = min(round_down(each.shares * scale, terms), tidy(each.shares - 1 / terms.lots_per_share))
                each.shares = shares if shares > 0 and cents(shares, each.price) >= terms.min_order else 0.0
            if each.shares:
                cost += cents(each.shares, each.price) + fee_for(each.shares, each.price, terms)
        if cost <= cash:
            return cost
        scale = cash / cost


@inlined
def _sort(market: Market, openings: Records[Opening], count: int) -> None:
    """Highest priority first, and then by name, so that the order of the symbols does not matter. Shell's sort."""
    gap = count // 2
    while gap:
        for last in range(gap, count):
            i = last
            while i >= gap and _goes_before(market, openings[i], openings[i - gap]):
                a, b = openings[i], openings[i - gap]
                a.symbol, a.level, a.priority, b.symbol, b.level, b.priority = (
                    b.symbol, b.level, b.priority, a.symbol, a.level, a.priority,
                )  # fmt: skip
                a.shares, a.asked, a.price, b.shares, b.asked, b.price = (
                    b.shares, b.asked, b.price, a.shares, a.asked, a.price,
                )  # fmt: skip
                i -= gap
        gap //= 2


@inlined
def _goes_before(market: Market, a: Opening, b: Opening) -> bool:
    if a.priority != b.priority:
        return a.priority > b.priority
    return bool(market.name_rank[a.symbol] < market.name_rank[b.symbol])
