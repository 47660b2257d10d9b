"""docs/orders.md again, slowly and plainly. Every price here is a total-return one, as a step function sees it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from types import SimpleNamespace

import numpy as np

from tests.bot.engine.reference import Reference, cents

BUY, SELL, FLATTEN, MOVE_STOPS = 1, 2, 3, 4


@dataclass(eq=False)
class Ticket:
    shares: Fraction  # still to trade
    limit: float = 0.0
    stop: float = 0.0
    stop_loss: float = 0.0
    take_profit: float = 0.0
    at_close: bool = False
    bars_left: int = 1
    priority: float = 0.0
    tried_on: int = -1

    def __post_init__(self):
        self.was_priced = bool(self.stop or self.limit)
        self.first_stop = self.stop

    @property
    def side(self):
        return 1 if self.shares > 0 else -1


class OrderReference(Reference):
    """Of the rules it knows costs, caps on volume and positions, interest, halts, deposits and margin."""

    def run(self, step, signals):
        self.exits = [{} for _ in self.columns]  # each holding's own stop-loss and take-profit
        self.leaving = set()  # stopped out, but not all sold yet
        for row in range(len(self.bars)):
            self.row, self.entered_at = row, {}
            self.charge_for_time()
            for j in self.columns:
                self.corporate_actions(j)
            self.wipe_out(lambda j: [self.steady.open[self.row, j]] * 4)
            self.trade(self.level_at_the_open, self.steady.open)
            self.wipe_out(lambda j: self.path(j, self.first_way_out(j)))
            self.trade(self.level_during_the_bar, self.steady.open, known_order=False)
            for j in self.columns:
                self.check_exits(j)
            self.wipe_out(self.path)
            self.trade(self.level_at_the_close, self.steady.close)
            self.expire()
            self.close_the_books()
            account = SimpleNamespace(
                equity=self.free_equity() / 100,
                cash=self.cash() / 100,
                open_positions=sum(self.held(j) != 0 for j in self.columns),
            )
            for j in self.columns:
                self.ask(j, step, signals, account)
            self.force_sales(Ticket, self.goes_as_far, withdrawals=False)
        return self

    def has_bar(self, j):
        return not math.isnan(self.steady.close[self.row, j])

    def ask(self, j, step, signals, account):
        row, held = self.row, self.held(j)
        if j in self.cashed_out or j in self.suspended:
            sold = self.cashed_out[j].shares if j in self.cashed_out else 0
            if self.is_halted() and j in self.suspended and self.suspended[j].shares != sold:
                del self.suspended[j]
            return
        if not held:
            self.leaving.discard(j)
        if self.is_halted() or j in self.leaving:
            self.orders.pop(j, None)
            if held:
                self.orders[j] = Ticket(-held)
            return
        if not self.has_bar(j):
            return
        fills = [line for line in self.open_trade(j) if line.kind == "fill"]
        seen = self.bars.close[row, j] / self.steady.close[row, j]  # a step has total-return prices
        position = SimpleNamespace(
            shares=float(held),
            entries=len({line.order for line in fills if line.shares * held > 0}),
            bars_held=np.isfinite(self.steady.close[fills[0].row + 1 : row + 1, j]).sum() if held else 0,
            entry_price=self.entry_price(j) * seen if held else 0.0,
        )
        bar = SimpleNamespace(close=self.bars.close[row, j], **{name: each[row, j] for name, each in signals.items()})
        if (asked := step(bar, position, account)) is None:
            return
        levels = {"stop_loss": asked.stop_loss_price / seen, "take_profit": asked.take_profit_price / seen}
        if asked.action == MOVE_STOPS:
            given = {name: level for name, level in levels.items() if level}
            (self.exits[j] if held else vars(self.orders.get(j, Ticket(0)))).update(given)
            return
        price = (asked.limit_price or asked.stop_price or bar.close) / seen / self.growth[row, j]
        shares = self.whole(asked.shares or asked.weight * self.free_equity() / 100 / price)
        shares = {BUY: shares, SELL: -shares, FLATTEN: -held}[asked.action]
        self.orders.pop(j, None)
        if shares and (shares == -held or self.is_worth_it(shares, price)):
            timing = {"at_close": asked.at_close, "bars_left": asked.good_for, "priority": asked.priority}
            self.orders[j] = Ticket(shares, asked.limit_price / seen, asked.stop_price / seen, **levels, **timing)

    def outlasts_a_delisting(self, ticket, held):
        return True

    def first_way_out(self, j):
        """The price of the stop or stop order that a holding would meet first on its way to a loss, if any."""
        side, open_, ticket = 1 if self.held(j) > 0 else -1, self.steady.open[self.row, j], self.orders.get(j)
        levels = [side * level for level in [self.exit_level(j)] if level and side * (level - open_) <= 0]
        if ticket and ticket.side != side and ticket.first_stop:
            levels.append(min(side * ticket.first_stop, side * open_))
        return side * max(levels) if levels else None

    def goes_as_far(self, ticket, shares):
        return not (ticket.at_close or ticket.was_priced) and ticket.shares / shares >= 1

    def expire(self):
        for j, ticket in list(self.orders.items()):
            exits_at_market = not (ticket.limit or ticket.stop) and ticket.shares * self.held(j) < 0
            ticket.bars_left -= self.has_bar(j) and not exits_at_market
            if ticket.bars_left <= 0:
                del self.orders[j]

    # Where orders trade

    def level_at_the_open(self, j, ticket):
        open_ = self.steady.open[self.row, j]
        if ticket.at_close or (ticket.stop and ticket.side * (open_ - ticket.stop) < 0):
            return None
        ticket.stop = 0.0
        return open_ if not ticket.limit or ticket.side * (open_ - ticket.limit) <= 0 else None

    def level_during_the_bar(self, j, ticket):
        low, high, close = (prices[self.row, j] for prices in (self.steady.low, self.steady.high, self.steady.close))
        level = ticket.stop or ticket.limit
        if not low <= level <= high:
            return None
        if ticket.stop and ticket.limit and ticket.side * (ticket.stop - ticket.limit) > 0:
            level = ticket.limit if ticket.side * (close - ticket.limit) <= 0 else None
        ticket.stop = 0.0
        if level is None or (exit_ := self.exit_level(j)) is None:
            return level
        open_, held = self.steady.open[self.row, j], self.held(j)
        if min(open_, level) <= exit_ <= max(open_, level):
            return None  # the price had to pass the exit to get there
        if min(open_, exit_) <= level <= max(open_, exit_):
            return level
        exit_loses, adds = (exit_ < open_) == (held > 0), ticket.shares * held > 0
        if adds and exit_loses and ticket.stop_loss:
            added_first = (held + ticket.shares) * ticket.stop_loss - ticket.shares * level
            return level if added_first <= held * exit_ else None
        return level if exit_loses == adds else None

    def level_at_the_close(self, j, ticket):
        return self.steady.close[self.row, j] if ticket.at_close else None

    def exit_level(self, j):
        if not (held := self.held(j)):
            return None
        row, side, stop, goal = self.row, 1 if held > 0 else -1, *map(self.exits[j].get, ("stop_loss", "take_profit"))
        start = self.entered_at.get(j, self.steady.open[row, j])
        worst, best = (self.steady.low[row, j], self.steady.high[row, j])[::side]
        if side * (start - self.steady.open[row, j]) < 0:
            best = side * max(side * start, side * self.steady.close[row, j])
        if (goal and side * (start - goal) >= 0) or (stop and side * (start - stop) <= 0):
            return start
        if stop and side * (worst - stop) <= 0:
            return stop
        return goal if goal and side * (best - goal) >= 0 else None

    # What that does to the books

    def check_exits(self, j):
        if self.can_trade(j) and j not in self.leaving and (level := self.exit_level(j)):
            self.leaving.add(j)
            self.orders.pop(j, None)
            if shares := self.within_volume(j, -self.held(j)):
                self.fill(j, shares, self.price_for(j, shares, level / self.growth[self.row, j]))

    def ticket_price(self, j, ticket, shares, level):
        growth = self.growth[self.row, j]
        price = self.price_for(j, shares, level / growth)
        return ticket.side * min(ticket.side * price, ticket.side * ticket.limit / growth) if ticket.limit else price

    def execute(self, j, ticket, shares, level):
        held = self.held(j)
        self.fill(j, shares, self.ticket_price(j, ticket, shares, level))
        self.lines[j][-1].order = ticket
        if not held:
            self.exits[j] = {}
        if held * shares >= 0:
            self.exits[j] |= {name: at for name in ("stop_loss", "take_profit") if (at := getattr(ticket, name))}
        ticket.shares -= shares
        if not ticket.shares:
            del self.orders[j]

    def room(self, prices):
        """Buying power, and free places."""
        marks = np.where([self.can_trade(j) for j in self.columns], prices[self.row] / self.growth[self.row], np.nan)
        marks = np.where(np.isnan(marks), self.marks[self.row], marks)
        short = sum(-cents(min(self.held(j), 0), marks[j]) for j in self.columns)
        power = self.cash() - 2 * short + self.credit()
        return power, (self.rules.max_positions or math.inf) - sum(self.held(j) != 0 for j in self.columns)

    def trade(self, level_of, prices, known_order=True):
        (power, places), opening = self.room(prices), {}
        for j, ticket in list(self.orders.items()):
            if not self.can_trade(j) or ticket.tried_on == self.row or (level := level_of(j, ticket)) is None:
                continue
            ticket.tried_on, shares, held = self.row, self.within_volume(j, ticket.shares), self.held(j)
            if closing := 0 if held * shares >= 0 else max(-abs(held), min(shares, abs(held))):
                self.execute(j, ticket, closing, level)
            if shares != closing:
                opening[j] = shares - closing, level
                if closing:
                    power += abs(cents(closing, self.lines[j][-1].price)) * self.rules.gross_limit
                    places += 1
        if known_order:
            power, places = self.room(prices)
        ranked = sorted(opening, key=lambda j: (-self.orders[j].priority, j))
        newcomers = [j for j in ranked if not self.held(j)]
        admitted = [j for j in ranked if j not in newcomers or newcomers.index(j) < places]
        for equals in [list(group) for _, group in groupby(admitted, lambda j: self.orders[j].priority)]:
            quotes = {j: self.ticket_price(j, self.orders[j], *opening[j]) for j in equals}
            funded = self.cut_to(power, {j: abs(opening[j][0]) for j in equals}, quotes)
            power -= sum(self.cost(shares, quotes[j]) for j, shares in funded.items() if shares)
            for j, shares in funded.items():
                if shares:
                    self.execute(j, self.orders[j], shares * self.orders[j].side, opening[j][1])
                    if not known_order:
                        self.entered_at[j] = opening[j][1]
                    if shares < abs(opening[j][0]):
                        del self.orders[j]
