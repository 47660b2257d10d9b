"""docs/fills.md again, slowly and plainly, with nothing taken from the engine.

It keeps only a history: what was booked, ordered and stopped. Holdings, cash, stop levels and locks are worked out
from that whenever they are needed. Shares are exact fractions, and stop levels are in `steady` prices, with dividends
reinvested at the open, so that no split or dividend has to move them.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

DAYS_TO_DELISTING = 30


@dataclass
class Line:
    row: int
    kind: str
    shares: Fraction = Fraction(0)
    price: float = 0.0
    cents: int = 0
    order: object = None
    still_waiting: int = 0  # the dividends that an attempt to trade leaves for later


@dataclass
class Decision:
    """To bring a holding to a weight. One that the market did not let through is made again."""

    weight: float
    row: int
    done: bool
    placed: bool = False  # whether the market had room for all of it


@dataclass
class Order:
    shares: Fraction
    decision: Decision | None = None  # None reinvests dividends, or is forced
    can_wait: bool = False  # it reinvests dividends or corrects drift


class Reference:
    """After `run`, `fills` is a list of (row, column, shares) and `equity` is in cents."""

    def __init__(self, bars, rules, band=0.0):
        self.bars, self.traded, self.rules, self.band = bars, bars.traded, rules, band
        self.lot = Fraction(1) if rules.whole_shares else Fraction(1, 10**6)
        self.columns = range(len(bars.symbols))
        self.marks = bars.frame(bars.traded.close).ffill().fillna(0).to_numpy()
        traded = bars.traded
        self.growth = np.nancumprod(traded.split * (1 + traded.dividend / traded.open), axis=0)
        prices = {name: getattr(traded, name) * self.growth for name in ("open", "high", "low", "close")}
        self.steady = SimpleNamespace(**prices)
        self.lines, self.decisions, self.stops, self.watched = ([[] for _ in self.columns] for _ in range(4))
        self.paid_in, self.returns, self.margin_interest = [], [], 0.0
        self.asked_for = self.set_aside = 0  # a withdrawal, which decisions treat as gone
        self.cashed_out, self.undone, self.suspended = {}, [], {}
        self.bankrupt = False
        self.entered_at = {}  # the steady price of each entry that was made after this bar's open
        self.rebalanced = -1  # the last row that asked for it
        self.orders, self.equity, self.earned, self.owed = {}, [], 0.0, 0.0

    def run(self, targets, rebalance_rows=()):
        given = np.where(np.isnan(self.traded.close), np.nan, targets)
        self.targets = self.bars.frame(given).ffill().fillna(0).to_numpy()
        for self.row in range(len(targets)):
            self.charge_for_time()
            for j in self.columns:
                self.corporate_actions(j)
            self.wipe_out(lambda j: [self.steady.open[self.row, j]] * 4)
            self.open()
            self.wipe_out(lambda j: self.path(j, self.stop_level(j)))
            for j in self.columns:
                self.check_stops(j)
            self.wipe_out(self.path)
            self.close_the_books()
            if self.row in rebalance_rows:
                self.rebalanced = self.row
            self.orders = self.funded({j: order for j in self.columns if (order := self.decide(j))})
            self.force_sales(Order, lambda order, shares: order.decision or order.shares / shares >= 1)
        return self

    @property
    def fills(self):
        standing = [(x.row, j, float(x.shares)) for j in self.columns for x in self.lines[j] if x.kind == "fill"]
        return standing + self.undone

    # What the history says

    def cash(self):
        booked = sum(line.cents for lines in self.lines for line in lines)
        charges = math.floor(self.earned) - math.floor(self.owed) - math.floor(self.margin_interest)
        return round(self.rules.cash * 100) + sum(self.paid_in) + booked + charges - self.set_aside

    def held(self, j):
        return sum(line.shares for line in self.lines[j] if line.shares)

    def open_trade(self, j):
        """The lines since the symbol was last flat."""
        lines, held = [], 0
        for line in self.lines[j]:
            held += line.shares
            lines = [*lines, line] if held else []
        return lines

    def waiting_dividends(self, j):
        total = 0
        for line in self.open_trade(j):
            if line.kind == "dividend":
                total += max(line.cents, 0)
            elif line.kind == "attempt":
                total = line.still_waiting
        return total

    def days_without_a_bar(self, j):
        priced = np.flatnonzero(~np.isnan(self.traded.close[: self.row + 1, j]))
        return self.row - priced[-1] if len(priced) else 0

    def reports_volume(self, j):
        """In these markets every bar moves, and volume is never missing for long."""
        volume = self.traded.volume[: self.row + 1, j]
        return (volume > 0).sum() > (volume == 0).any()

    def can_trade(self, j):
        nobody_traded = self.traded.volume[self.row, j] == 0 and self.reports_volume(j)
        return not (math.isnan(self.traded.close[self.row, j]) or nobody_traded)

    def is_locked(self, j, row):
        """At this row's close."""
        if not self.stops[j]:
            return False
        since, side = self.stops[j][-1]
        own_bars = np.isfinite(self.traded.close[since + 1 : row + 1, j]).sum()
        return own_bars < self.rules.cooldown and (self.targets[since : row + 1, j] * side > 0).all()

    def is_halted(self):
        growth = np.cumprod(self.returns)
        fallen = growth <= np.maximum.accumulate(growth) * (1 - (self.rules.halt_drawdown or 1))
        return (self.rules.halt_drawdown and fallen.any()) or min(self.equity) < 0 or self.bankrupt

    def entry_price(self, j):
        """In steady prices."""
        held, entry = 0, 0.0
        for line in self.open_trade(j):
            if line.kind == "fill" and line.shares * held >= 0:
                entry = (entry * held + line.price * self.growth[line.row, j] * line.shares) / (held + line.shares)
            held += line.shares
        return entry

    # Arithmetic

    def whole(self, shares):
        """Toward zero, to lots, forgiving the noise of floats."""
        lots = abs(shares) / self.lot
        return int(math.copysign(math.floor(lots + min(lots * 1e-9, 1e-3)), shares)) * self.lot

    def is_worth_it(self, shares, price):
        return shares and abs(cents(shares, price)) >= (1 if self.rules.whole_shares or self.rules.shares else 100)

    def is_worth_the_fee(self, shares, price):
        return round(100 * self.rules.min_fee) < Fraction(abs(cents(shares, price)), 100)

    def price_for(self, j, shares, level):
        slippage = self.rules.slippage_bps
        if slippage is None:
            slippage = max(5, 1e4 * self.impact(j, shares))
        return level * (1 + math.copysign(slippage / 1e4, shares))

    def impact(self, j, shares):
        if not self.reports_volume(j):
            return 0
        own = self.bars.head(self.row).history(self.bars.symbols[j])
        before = np.r_[own.close[0], own.close[:-1] / own.column("split")[1:]]
        ranges = 1 - np.minimum(own.column("low"), before) / np.maximum(own.column("high"), before)
        usual = ranges[:20].mean()
        for each in ranges[20:]:
            usual = 0.95 * usual + 0.05 * each
        per_root = np.float32(0.5 * usual / 1.6 / math.sqrt(self.traded.volume[self.row, j]))  # as it is stored
        return min(float(per_root) * math.sqrt(abs(shares)), 0.5)

    def cost(self, shares, price):
        rules, size = self.rules, abs(float(shares))
        fee = max(size * price * rules.fee_bps / 1e4 + size * rules.fee_per_share, rules.min_fee)
        return cents(shares, price) + round(100 * (fee if shares > 0 else min(fee, size * price)))

    def within_volume(self, j, shares):
        volume = self.traded.volume[self.row, j]
        if not (self.rules.max_volume and self.reports_volume(j)):
            return shares
        used = sum(abs(line.shares) for line in self.lines[j] if line.row == self.row and line.kind == "fill")
        room = self.whole(max(volume * self.rules.max_volume - used, 0))
        return max(-room, min(shares, room))

    def fill(self, j, shares, price):
        self.lines[j].append(Line(self.row, "fill", shares, price, -self.cost(shares, price)))

    # A bar, in order

    def charge_for_time(self):
        if self.row:
            years = (self.bars.times[self.row] - self.bars.times[self.row - 1]).days / 365
            short = sum(-cents(min(self.held(j), 0), self.marks[self.row - 1, j]) for j in self.columns)
            debt = max(short - self.cash(), 0) if self.rules.gross_limit > 1 else 0
            self.earned += max(self.cash() - short, 0) * self.rules.interest * years
            self.owed += short * self.rules.borrow_fee * years
            self.margin_interest += debt * self.rules.margin_rate * years

    def close_the_books(self):
        worth = self.cash() + sum(cents(self.held(j), self.marks[self.row, j]) for j in self.columns)
        self.returns.append(worth / self.equity[-1] if self.equity and self.equity[-1] > 0 else 1.0)
        period = self.bars.times[: self.row + 1][-2:].to_period(self.rules.deposit_every[0].upper())
        gross = sum(abs(cents(self.held(j), self.marks[self.row, j])) for j in self.columns)
        spare = max(worth - math.ceil(gross / 2 / self.rules.gross_limit), 0)
        due = self.rules.deposit * 100 if period[0] != period[-1] else 0
        self.paid_in.append(max(due, 0) - min(self.asked_for, spare))
        self.equity.append(worth + self.paid_in[-1])
        self.asked_for = self.set_aside = max(min(-due, self.equity[-1]), 0)

    def free_equity(self):
        return self.equity[-1] - self.set_aside

    def force_sales(self, new_order, will_do, withdrawals=True):
        """The last part of a decision."""
        rules, equity, fraction = self.rules, self.free_equity(), 0
        values = {j: cents(self.held(j), self.marks[self.row, j]) for j in self.columns if self.held(j)}
        gross, overdraft = sum(map(abs, values.values())), -self.cash()
        owes_nothing = rules.gross_limit <= 1 and all(value >= 0 for value in values.values())
        too_little_to_spread = 100 * round(100 * rules.min_fee) * len(values) * owes_nothing
        if self.set_aside and (
            equity <= 0 or (withdrawals and not rules.shares and self.set_aside > too_little_to_spread)
        ):
            fraction = self.set_aside / self.equity[-1]
        self.set_aside, kept = 0, gross * (1 - fraction)
        if kept and equity < (rules.maintenance_margin or 0.25) * kept * (rules.gross_limit > 1 or rules.short):
            fraction = 1 - rules.gross_limit * equity / gross
        elif not fraction and overdraft > 100 * rules.min_fee and rules.gross_limit <= 1:
            values = {j: value for j, value in values.items() if value > 0}
            enough = {
                j: n for j, n in values.items() if self.can_trade(j) and n > 1.02 * overdraft + 100 * rules.min_fee
            }
            if enough and 1.02 * overdraft <= too_little_to_spread:
                values = dict([max(enough.items(), key=lambda each: each[1])])
            fraction = 1.02 * overdraft / (sum(values.values()) or 1)
        elif not fraction:
            return
        for j in values:
            held = self.held(j)
            size = abs(float(held)) * fraction + rules.min_fee / self.marks[self.row, j]
            shares = min(math.ceil(size / self.lot - 1e-3) * self.lot, abs(held)) * (-1 if held > 0 else 1)
            if shares and not (j in self.orders and will_do(self.orders[j], shares)):
                self.orders[j] = new_order(shares)

    def cut_to(self, cash, buys, prices):
        while (cost := sum(self.cost(shares, prices[j]) for j, shares in buys.items() if shares)) > max(cash, 0):
            buys = {j: min(self.whole(float(n) * (max(cash, 0) / cost)), n - self.lot) for j, n in buys.items()}
            buys = {j: n if n > 0 and self.is_worth_it(n, prices[j]) else 0 for j, n in buys.items()}
        return buys

    def credit(self):
        return (self.rules.gross_limit - 1) * self.free_equity() if self.equity else 0

    def outlasts_a_delisting(self, order, held):
        return order.shares == -held

    def corporate_actions(self, j):
        row, held, ratio = self.row, self.held(j), self.traded.split[self.row, j]
        if self.days_without_a_bar(j) == DAYS_TO_DELISTING:
            if (order := self.orders.pop(j, None)) and self.outlasts_a_delisting(order, held):
                self.suspended[j] = order
            if held:
                self.lines[j].append(Line(row, "fill", -held, self.marks[row, j], cents(held, self.marks[row, j])))
                self.cashed_out[j] = self.lines[j][-1]
        if not self.days_without_a_bar(j) and j in self.suspended:
            self.orders[j] = self.suspended.pop(j)
        if not self.days_without_a_bar(j) and (sale := self.cashed_out.pop(j, None)):
            self.undone.append((sale.row, j, float(sale.shares)))
            self.lines[j].remove(sale)
            held = self.held(j)
        if ratio != 1:
            kept = self.whole(float(held) * ratio)
            if order := self.orders.get(j):
                order.shares = self.whole(float(held + order.shares) * ratio) - kept
                if not order.shares:
                    del self.orders[j]
            in_lieu = cents(float(held) * ratio - float(kept), self.marks[row - 1, j] / ratio)
            self.lines[j].append(Line(row, "split", kept - held, cents=in_lieu))
        if dividend := self.traded.dividend[row, j]:
            self.lines[j].append(Line(row, "dividend", cents=cents(self.held(j), dividend)))

    def open(self):
        buys, prices = {}, {}
        dividends = {j: self.waiting_dividends(j) for j in self.orders}
        for j, order in self.orders.items():
            shares = self.within_volume(j, order.shares) if self.can_trade(j) else 0
            if order.decision and order.shares:
                order.decision.done = order.decision.placed = shares == order.shares
                self.decisions[j].append(order.decision)
            if not shares:
                continue
            self.lines[j].append(Line(self.row, "attempt"))
            held, level = self.held(j), self.traded.open[self.row, j]
            closing = 0 if held * shares >= 0 else max(-abs(held), min(shares, abs(held)))
            opening = shares - closing
            if closing:
                self.fill(j, closing, self.price_for(j, closing, level))
            if opening < 0:
                self.fill(j, opening, self.price_for(j, opening, level))
            elif opening > 0:
                buys[j], prices[j] = opening, self.price_for(j, opening, level)
        for j, shares in self.cut_to(self.cash() + self.credit(), buys, prices).items():
            if 0 < shares < buys[j] and self.orders[j].can_wait and not self.is_worth_the_fee(shares, prices[j]):
                self.lines[j][-1].still_waiting = min(dividends[j], cents(shares, prices[j]))
            elif shares:
                self.fill(j, shares, self.price_for(j, shares, self.traded.open[self.row, j]))
            elif self.orders[j].decision:
                self.orders[j].decision.done = False

    def path(self, j, exit_=None):
        """The first, worst, best and last steady price that a holding is sure to meet, if it leaves at `exit_`."""
        open_, high, low, close = (prices[self.row, j] for prices in vars(self.steady).values())
        first = self.entered_at.get(j, open_)
        # After an entry, the price must still get to the close, and to the end of the bar that it was heading for.
        met = [first, close] + [low] * int(first <= open_) + [high] * int(first >= open_)
        worse, better = (min, max) if self.held(j) > 0 else (max, min)
        worst = worse(met)
        if exit_ is not None and better(exit_, first) == first:
            worst = better(worst, exit_)
        return first, worst, better(met), better(close, worst)

    def wipe_out(self, path_of):
        row, held = self.row, {j: self.held(j) for j in self.columns if self.held(j)}
        if not held or (self.cash() >= 0 and min(held.values()) > 0):
            return
        first, worst, best, last = ({} for _ in range(4))
        for j in held:
            prices = [self.marks[row, j]] * 4 if self.days_without_a_bar(j) else path_of(j) / self.growth[row, [j]]
            first[j], worst[j], best[j], last[j] = prices

        def equity(prices):
            return self.cash() + sum(cents(held[j], prices[j]) for j in held)

        if all(equity(prices) > 0 for prices in [first, last, *(best | {j: worst[j]} for j in held)]):
            return
        self.bankrupt = True
        way = np.interp(0, [equity(worst), equity(first)], [1, 0]) if equity(first) > 0 else 0
        for j in filter(self.can_trade, self.columns):
            self.orders.pop(j, None)
            if shares := self.within_volume(j, -self.held(j)):
                self.fill(j, shares, self.price_for(j, shares, (1 - way) * first[j] + way * worst[j]))

    def check_stops(self, j):
        row, held = self.row, self.held(j)
        if not held or not self.can_trade(j) or self.is_locked(j, row - 1):
            return
        level = self.stop_level(j)
        self.watched[j].append(row)
        if level is not None:
            self.stops[j].append((row, 1 if held > 0 else -1))
            if shares := self.within_volume(j, -held):
                self.fill(j, shares, self.price_for(j, shares, level / self.growth[row, j]))

    def stop_level(self, j):
        """The steady price at which this bar meets one of a holding's stops, if it does."""
        rules, row, trade = self.rules, self.row, self.open_trade(j)
        held, entry = self.held(j), self.entry_price(j)
        side = 1 if held > 0 else -1
        # Mirrored for a short, so that up is always good.
        highs, lows = (self.steady.high, self.steady.low) if side > 0 else (-self.steady.low, -self.steady.high)
        open_, entry = side * self.steady.open[row, j], side * entry
        seen = [highs[earlier, j] for earlier in self.watched[j] if earlier >= trade[0].row]
        best = max([side * trade[0].price * self.growth[trade[0].row, j], *seen])
        stop = max(
            entry - abs(entry) * rules.stop_loss if rules.stop_loss else -math.inf,
            best - abs(best) * rules.trailing_stop if rules.trailing_stop else -math.inf,
        )
        goal = entry + abs(entry) * rules.take_profit if rules.take_profit else math.inf
        if open_ >= goal or open_ <= stop:
            return side * open_
        if lows[row, j] <= stop:
            return side * stop
        return side * goal if highs[row, j] >= goal else None

    def wanted(self, j):
        rules, listed = self.rules, [k for k in self.columns if self.days_without_a_bar(k) < DAYS_TO_DELISTING]
        if j not in listed or self.is_halted() or self.is_locked(j, self.row):
            return 0
        capped = self.targets[self.row].clip(-(rules.max_position or np.inf), rules.max_position or np.inf)
        gross = round(np.abs(capped[listed]).sum(), 12)
        return capped[j] * (rules.max_exposure / gross if gross > (rules.max_exposure or gross) else 1)

    def funded(self, orders):
        """With nothing to sell, a buy needs the cash for its smallest part."""
        if any(order.shares < 0 for order in orders.values()):
            return orders
        smallest = self.marks[self.row] * 100 if self.rules.whole_shares else [1 if self.rules.shares else 100] * 4
        return {
            j: order for j, order in orders.items() if self.held(j) < 0 or self.cash() + self.credit() >= smallest[j]
        }

    def decide(self, j):
        held, weight, price, equity = self.held(j), self.wanted(j), self.marks[self.row, j], self.free_equity()
        if not (held and weight):
            due = held or weight
        elif self.rebalanced > max((each.row for each in self.decisions[j] if each.placed), default=-1):
            due = True
        elif self.band and not self.rules.shares:
            due = abs(cents(held, price) - equity * weight) > self.band * abs(equity * weight)
        else:
            due = not (self.decisions[j][-1].done and math.isclose(self.decisions[j][-1].weight, weight))
        if due:
            goal = self.whole(weight * equity / 100 / price)
            if self.rules.shares:
                goal = int(np.sign(weight)) * Fraction(self.rules.shares)
            reached = [0] + [each.weight for each in self.decisions[j] if each.placed]
            drifted = bool(held) and math.isclose(reached[-1], weight)
            pays = self.is_worth_it(goal - held, price) and (not drifted or self.is_worth_the_fee(goal - held, price))
            if goal != held and (goal == 0 or pays):
                return Order(goal - held, Decision(weight, self.row, False), drifted)
            self.decisions[j].append(Decision(weight, self.row, True, True))
        if (dividends := self.waiting_dividends(j)) and not self.rules.shares:
            shares = self.whole(dividends / 100 / price)
            if self.is_worth_it(shares, price) and self.is_worth_the_fee(shares, price):
                return Order(shares, None, True)
        return None


def cents(shares, price):
    return round(float(shares) * price * 100)
