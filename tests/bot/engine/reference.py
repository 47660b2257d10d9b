"""The trading rules again, slowly and plainly: every bar, every symbol, with shares as integer lots."""

import math
from dataclasses import dataclass


@dataclass
class Holding:
    lots: int = 0
    order: int = 0
    mark: float = 0.0
    target: float = 0.0
    wanted: float = 0.0
    acted: float | None = 0.0
    reinvesting: bool = False
    idle: int = 0
    entry: float = 0.0
    best: float = 0.0
    unlock_row: int = -1
    missed: int = 0
    has_volume: bool = False


class Reference:
    """Long only. After `run`, `fills` is a list of (row, column, shares) and `equity` is in cents."""

    def __init__(self, bars, rules, band=0.0):
        self.bars, self.rules, self.band = bars.traded, rules, band
        self.lot = 1 if rules.whole_shares else 10**6
        self.cash = round(rules.cash * 100)
        self.holdings = [Holding() for _ in bars.symbols]
        self.fills, self.equity = [], []

    def run(self, targets):
        for row in range(len(targets)):
            tradable = [self.before_open(row, j, h) for j, h in enumerate(self.holdings)]
            self.at_open(row, tradable)
            for j, h in enumerate(self.holdings):
                if tradable[j] and h.lots:
                    self.during(row, j, h)
                if not math.isnan(self.bars.close[row, j]):
                    h.mark = self.bars.close[row, j]
                    h.target = h.target if math.isnan(targets[row, j]) else targets[row, j]
            self.equity.append(self.cash + sum(self.worth(h.lots, h.mark) for h in self.holdings))
            for h in self.holdings:
                self.at_close(row, h)
        return self

    def worth(self, lots, price):
        return round(lots / self.lot * price * 100)

    def down(self, lots):
        return math.floor(lots + min(lots * 1e-9, 1e-3))

    def cost(self, lots, price):
        rules, shares = self.rules, abs(lots) / self.lot
        price *= 1 + math.copysign(rules.slippage_bps / 1e4, lots)
        fee = max(shares * price * rules.fee_bps / 1e4 + shares * rules.fee_per_share, rules.min_fee)
        return self.worth(lots, price) + round(100 * (fee if lots > 0 else min(fee, shares * price))), price

    def big_enough(self, lots, price):
        return lots and abs(self.worth(lots, price)) >= (1 if self.rules.whole_shares else 100)

    def fill(self, row, j, lots, cost, price):
        h = self.holdings[j]
        if lots > 0:
            h.entry = (h.entry * h.lots + price * lots) / (h.lots + lots)
            h.best = h.best if h.lots else price
        self.cash, h.lots, h.idle = self.cash - cost, h.lots + lots, 0
        self.fills.append((row, j, lots / self.lot))

    def before_open(self, row, j, h):
        close, split, dividend, volume = (
            getattr(self.bars, name)[row, j] for name in ("close", "split", "dividend", "volume")
        )
        if math.isnan(close):
            h.missed += h.mark > 0
            if h.missed == 30 and h.lots:
                self.fill(row, j, -h.lots, -self.worth(h.lots, h.mark), h.mark)
            return False
        h.missed = 0
        if split != 1:
            kept = self.down(h.lots * split)
            h.order = self.down((h.lots + h.order) * split) - kept
            self.cash += self.worth(h.lots * split - kept, h.mark / split)
            h.lots, h.idle = kept, h.idle if kept else 0
        paid = self.worth(h.lots, dividend)
        self.cash, h.idle = self.cash + paid, h.idle + paid
        h.entry, h.best = (level / split * close / (close + dividend) for level in (h.entry, h.best))
        h.has_volume |= volume > 0
        return not (h.has_volume and volume == 0)

    def at_open(self, row, tradable):
        opens = self.bars.open[row]
        for j, h in enumerate(self.holdings):
            if h.order and not h.reinvesting:
                h.acted = h.wanted if tradable[j] else None
            if h.order < 0 and tradable[j]:
                self.fill(row, j, h.order, *self.cost(h.order, opens[j]))
        buys = {j: h.order for j, h in enumerate(self.holdings) if h.order > 0 and tradable[j]}
        while (cost := sum(self.cost(lots, opens[j])[0] for j, lots in buys.items() if lots)) > self.cash:
            buys = {j: max(min(self.down(lots * self.cash / cost), lots - 1), 0) for j, lots in buys.items()}
            buys = {j: lots if self.big_enough(lots, self.cost(1, opens[j])[1]) else 0 for j, lots in buys.items()}
        for j, lots in buys.items():
            h = self.holdings[j]
            h.idle = 0
            if lots:
                self.fill(row, j, lots, *self.cost(lots, opens[j]))
            elif not h.reinvesting:
                h.acted = None

    def during(self, row, j, h):
        rules, open_ = self.rules, self.bars.open[row, j]
        stop = max(h.entry * (1 - (rules.stop_loss or 1)), h.best * (1 - (rules.trailing_stop or 1)))
        goal = h.entry * (1 + (rules.take_profit or math.inf))
        h.best = max(h.best, self.bars.high[row, j])
        if open_ >= goal or open_ <= stop:
            price = open_
        elif self.bars.low[row, j] <= stop:
            price = stop
        elif self.bars.high[row, j] >= goal:
            price = goal
        else:
            return
        self.fill(row, j, -h.lots, *self.cost(-h.lots, price))
        h.unlock_row = row + rules.cooldown

    def at_close(self, row, h):
        equity = self.equity[-1]
        if h.target == 0:
            h.unlock_row = -1
        h.wanted = 0 if row < h.unlock_row or h.missed >= 30 else min(h.target, self.rules.max_position or 1)
        if not (h.wanted and h.lots):
            due = h.wanted or h.lots
        elif self.band:
            due = abs(self.worth(h.lots, h.mark) / equity / h.wanted - 1) > self.band
        else:
            due = h.wanted != h.acted
        h.order, h.reinvesting = 0, False
        if due:
            goal = self.down(h.wanted * equity / 100 / h.mark * self.lot)
            if goal == 0 or self.big_enough(goal - h.lots, h.mark):
                h.order = goal - h.lots
            if h.lots and not h.order:
                h.acted = h.wanted
        if h.idle and not h.order and self.big_enough(lots := self.down(h.idle / 100 / h.mark * self.lot), h.mark):
            h.order, h.reinvesting = lots, True
