"""A vendor that errs in every way we know of and then mends it, and the wealth that an account should end with."""

import contextlib
import itertools
import random
from collections import Counter
from datetime import timedelta
from typing import NamedTuple
from unittest import mock

import numpy as np

from bot.paper.store.database import Database
from data.history import CLOSE, DIVIDEND, FIELDS, HIGH, LOW, OPEN, PRICES, SPLIT, VOLUME
from tests.bot.paper.ordeals import Crash
from tests.bot.paper.world import RISE_FALL, World, lively

WARM_UP, DAYS, CLEAN_DAYS = 14, 14, 2
SLIPPAGE, STOP, CAP = 0.0005, 0.04, 0.25
RULES = f"slippage_bps = 5\nstop_loss = {STOP}\ncooldown = 0\nmax_position = {CAP}\nlive = true\n"
EVENT_ERRORS = ("late event", "early event", "moved event", "false split", "false dividend")
OTHER_ERRORS = ("bad tick", "wrong file", "half-written line", "wrong date", "short file", "missing bar")


class Error(NamedTuple):
    kind: str
    column: int
    row: int  # the bar that it concerns
    days: range  # on which the file has it
    field: int
    size: float


class UnreliableWorld(World):
    """A world whose vendor publishes the true `values`, spoilt by those of its `errors` that last on the day."""

    def __init__(self, folder, bars, config, seed):
        super().__init__(folder, bars, config)
        self.rng = random.Random(seed)
        self.symbols = list(bars.symbols)  # the names under which the vendor publishes each column
        self.errors = []

    def publish(self, day):
        for column, symbol in enumerate(self.symbols):
            errors = [each for each in self.errors if each.column == column and day in each.days]
            kinds = {each.kind for each in errors}
            values = self.values[:, column - 1 if "wrong file" in kinds else column].copy()
            dates = list(self.bars.times.date)
            for error in errors:
                _spoil(values, dates, error)
            values, names = values[: day + 1], FIELDS
            if symbol in self.adjusting:
                splits = values[:, SPLIT].cumprod()
                values[:, PRICES] *= (splits / splits[-1])[:, None]
                values, names = values[:, :DIVIDEND], FIELDS[:DIVIDEND]
            lines = [",".join(map(str, [date, *bar])) for date, bar in zip(dates, values.tolist(), strict=False)]
            lines = lines[-2:] if "short file" in kinds else lines
            text = "\n".join([",".join(["date", *names]), *lines, ""]).replace("nan", "")
            self.write(symbol, text[: -self.rng.randrange(2, 45)] if "half-written line" in kinds else text)


class RiseFallWorld(UnreliableWorld):
    """Up to five errors are drawn from the seed. The last symbol's vendor lists no events."""

    def __init__(self, folder, seed):
        bars = lively(seed, WARM_UP + DAYS, symbols=3, splits=0.04, dividends=0.08)
        super().__init__(folder, bars, RULES + RISE_FALL, seed)
        self.adjusting = {bars.symbols[-1]}
        self.values[:, -1, DIVIDEND], self.values[:, :, VOLUME] = 0, 1e6
        self.values[:, :, PRICES] = self.values[:, :, PRICES].round(2)
        self.errors = [error for _ in range(5) if (error := self._draw())]

    def _draw(self):
        rng, last = self.rng, len(self.bars) - CLEAN_DAYS
        kind, column = rng.choice(EVENT_ERRORS + OTHER_ERRORS), rng.randrange(3)
        row = day = rng.randrange(WARM_UP + 1, last)
        field, size = rng.randrange(VOLUME + 1), rng.choice([0.01, 0.5, 0.9, 0.97, 1.05, 1.3, 100])
        if kind.endswith("event"):
            events = self.values[WARM_UP + 1 : last, :, DIVIDEND:] != (0, 1)
            if not events.any():
                return None
            row, column, field = np.add(rng.choice(np.argwhere(events).tolist()), (WARM_UP + 1, 0, DIVIDEND))
            day = row - 2 if kind == "early event" else row + rng.randrange(2) * (kind == "moved event")
        elif rng.random() < 0.3:
            row -= rng.randrange(6)
        return Error(kind, column, row, range(day, min(day + rng.randint(1, 4), last)), field, size)


def _spoil(values, dates, error):
    row, field = error.row, error.field
    match error.kind:
        case "late event" | "early event" | "moved event":
            event, values[row, field] = values[row, field], field - DIVIDEND
            if error.kind != "late event":
                values[row + (1 if error.kind == "moved event" else -2), field] = event
        case "false split":
            values[row, SPLIT] = 2 if error.size > 1 else 1.05
        case "false dividend":
            values[row, DIVIDEND] = values[row, CLOSE] * (0.5 if error.size > 1 else 0.05)
        case "bad tick":
            values[row, field] = values[row, field] * error.size if field != VOLUME else int(error.size)
            values[row, HIGH], values[row, LOW] = values[row, PRICES].max(), values[row, PRICES].min()
        case "wrong date":
            dates[row] += timedelta(days=365 if error.size > 1 else -1 - dates[row].weekday())
        case "missing bar":
            values[row, : VOLUME + 1] = np.nan


def dying_at_commits(rng, chance):
    """Return a context in which each commit kills the process with this chance, half of the time just after it."""
    commit = Database.commit

    def dying(database):
        if (draw := rng.random()) > chance / 2:
            commit(database)
        if draw < chance:
            raise Crash

    return mock.patch.object(Database, "commit", dying)


def heals(folder, seed):
    """One history, with downtime and deaths at random commits. Returns what happened in it."""
    world, counts = RiseFallWorld(folder, seed), Counter()
    rng = world.rng
    rows = range(WARM_UP, len(world.bars))
    days = [day for day in rows if day in (rows[0], rows[-1]) or rng.random() > 0.12]
    counts["days down"] = len(rows) - len(days)
    world.publish(days[0])
    with dying_at_commits(rng, 0.02):
        while days:
            with contextlib.suppress(Crash), world.serving() as service:
                while days:
                    world.publish(days[0])
                    world.after_close(days[0], minutes=70)
                    service.wake()
                    days.pop(0)
                break
            counts["deaths"] += 1
    found, expected = world.audit(), wealth_on_true_prices(world)
    assert not found.faults, (seed, found.faults)
    assert world.status()["accounts"]["main"]["time"] == world.label(-1), seed
    assert abs(found.equity - expected) < 1, (seed, found.equity, expected, world.errors)
    counts.update(error.kind for error in world.errors)
    return counts + Counter({"histories": 1, "corrections of wealth": len(found.corrections)})


def wealth_on_true_prices(world):
    """By a plain loop that shares no code with the engine, from the recorded decisions alone."""
    recorded = world.sql(
        "SELECT id, time, due, symbol, target, frozen FROM decisions JOIN targets ON decision_id = id ORDER BY id"
    )
    decisions = [list(rows) for _, rows in itertools.groupby(recorded, lambda row: row[0])]
    cash, due = 100_000.0, ""
    shares, entry, orders, traded_to, wanted, to_reinvest = np.zeros((6, 3))

    def trade(j, count, price):
        nonlocal cash
        price *= 1 + np.sign(count) * SLIPPAGE
        if count > 0:
            entry[j] = (entry[j] * shares[j] + price * count) / (shares[j] + count)
        cash -= count * price
        shares[j], orders[j], to_reinvest[j] = round(shares[j] + count, 9), 0, 0

    for row, bar in enumerate(world.values):
        for j, (open_, dividend, split) in enumerate(bar[:, [OPEN, DIVIDEND, SPLIT]]):
            shares[j], orders[j] = shares[j] * split, orders[j] * split
            entry[j] *= open_ / (open_ + dividend) / split
            cash += shares[j] * dividend
            to_reinvest[j] += shares[j] * dividend
            if orders[j] and due <= world.label(row):
                trade(j, orders[j], bar[j, OPEN])
                traded_to[j] = wanted[j]
            if shares[j] and bar[j, LOW] <= entry[j] * (1 - STOP):
                trade(j, -shares[j], min(bar[j, OPEN], entry[j] * (1 - STOP)))
        equity = cash + shares @ bar[:, CLOSE]
        for decision in (each for each in decisions if each[0][1] == world.label(row)):
            for _, _, due, symbol, target, frozen in decision:  # noqa: B007 (the next bar reads it)
                j = world.bars.symbols.index(symbol)
                wanted[j], orders[j] = min(target, CAP), 0
                if wanted[j] != traded_to[j] or bool(wanted[j]) != bool(shares[j]):
                    orders[j] = wanted[j] * equity / bar[j, CLOSE] - shares[j]
                elif to_reinvest[j] >= 1:
                    orders[j] = to_reinvest[j] / bar[j, CLOSE]
                if frozen:
                    orders[j] = 0
    return equity
