"""A seed's script: the true bars, and all that happens to the daemon on them. It does not depend on the product.

An event is drawn only where it has one right outcome. So a command is given only if the next decision has every bar,
and a false price on which the daemon could act is mended before the next open.
"""

import random
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from data.history import CLOSE, DIVIDEND, HIGH, LOW, OPEN, PRICES, SPLIT, VOLUME
from tests.bot.paper.resting.strategy import KEEPER
from tests.bot.paper.world import lively

FIRST = 6  # the row on which the account opens
DAYS = 13  # the rows after that one, apart from a long outage
LAST_DAYS = 3  # The last rows have every bar, no dividend and no downtime.
LONG_OUTAGE = range(FIRST + 5, FIRST + 53)  # One history in eight has it, so that errors and halts can grow old.
SYMBOLS = KEEPER + 1

# A "false ..." bar is mended in the same night. The others are the unreliable vendor's own kinds of error.
FALSE_PRICES = {"false open": OPEN, "false high": HIGH, "false low": LOW, "false close": CLOSE}
MENDED_ERRORS = (
    *FALSE_PRICES,
    *("false high", "false low", "100-fold price", "false dividend", "false split", "missing event", "missing bar"),
    *("missing bar", "wrong file", "half-written line", "short file", "wrong date"),
)
HELD_BACK = ("bar late past the open", "100-fold close past the open")
UNDONE = ("pause and resume", "flatten and resume", "edit taken back", "strategy taken back", "broken config")
HARMLESS = ("comment", "new patience", "restart", "restart", "idle tick", "future deposit")
COMMANDS = ("pause", "flatten", "flatten a symbol", "flatten a symbol, pause, resume")


class Hour(IntEnum):
    """The parts of the time from a row's open to the next row's open."""

    SESSION = 0  # The row's bar is still forming.
    CLOSE = 1  # The bar is finished, and no tick has seen it.
    NIGHT = 2
    DAWN = 3  # The last tick before the next open is over.


class Event(NamedTuple):
    row: int
    hour: Hour
    kind: str
    column: int
    draw: int  # seeds the details, so that they stay the same when other events are left out


class Script:
    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self.is_daemon = rng.random() < 0.6  # or else each tick is a run of `paper once`
        is_long = rng.random() < 1 / 8
        self.bars = lively(seed, FIRST + 1 + DAYS + is_long * len(LONG_OUTAGE), SYMBOLS, splits=0.02, dividends=0.05)
        self.values = self._true_values(seed)
        self.events = []
        self._ordinary = range(FIRST + 1, len(self.bars) - LAST_DAYS)
        self._down = set()  # the rows after whose close the daemon does not run
        self._incomplete = set()  # the rows on which some bar is missing at the next open
        ending = rng.choice(["switch to hold", "large withdrawal twice", *[None] * 12])
        if is_long:
            self._draw_long_outage()
        elif rng.random() < 0.4:
            self._halt(rng.choice(self._ordinary[:-3]), rng.randrange(SYMBOLS), rng.randint(1, 3))
        self.values[-LAST_DAYS:, :, DIVIDEND] = 0
        self._draw_gaps()
        self._draw_errors()
        self._draw_edits_and_money()
        if ending != "switch to hold":
            self._draw_commands()
        if ending:
            self._add(self._ordinary.stop + 1, Hour.SESSION if ending == "switch to hold" else Hour.NIGHT, ending)
        self.parameters = {
            "dice": seed,
            "gap": 0.02,
            # Nothing says what becomes of a step's stops under `hold`, so before that switch they are out of reach.
            "room": 0.7 if ending == "switch to hold" else 0.04,
            # A paused step may still move its stops, but the oracle's cannot both do that and take back an order.
            "moves_until": min((each.row for each in self.events if each.kind == "pause"), default=len(self.bars)),
            "silent": " ".join(map(str, sorted(self._rows_decided_late()))),
        }
        rng.shuffle(self.events)
        self.events.sort(key=lambda event: (event.row, event.hour, event.kind != "return"))

    def _true_values(self, seed):
        values = np.stack(self.bars.traded, axis=2)
        wicks = np.random.default_rng(seed).random((2, *values.shape[:2])) * 0.012
        values[:, :, HIGH] *= 1 + wicks[0]
        values[:, :, LOW] *= 1 - wicks[1]
        values[:, :, PRICES] = values[:, :, PRICES].round(2)
        values[:, :, DIVIDEND] = values[:, :, DIVIDEND].round(2)
        values[:, :, VOLUME] = 1e6
        return values

    def _add(self, row, hour, kind, column=None):
        column = self._rng.randrange(SYMBOLS) if column is None else column
        self.events.append(Event(row, hour, kind, column, self._rng.getrandbits(30)))

    def _halt(self, row, column, length):
        """Stop a symbol's trading for some rows. It goes on where it stopped, so that the price does not jump."""
        values = self.values[:, column]
        values[row + length :] = values[row:-length].copy()
        values[row : row + length] = np.nan
        values[row : row + length, [DIVIDEND, SPLIT]] = 0, 1
        self._incomplete.update(range(row, row + length))
        self._add(row, Hour.SESSION, "long halt" if length > 30 else "halt", column)

    def _draw_long_outage(self):
        self._down.update(LONG_OUTAGE)
        self._add(LONG_OUTAGE.start, Hour.CLOSE, "long outage")
        if self._rng.random() < 0.6:
            self._add(FIRST + 2, Hour.CLOSE, "false dividend for 53 bars", KEEPER)
        else:
            self._halt(LONG_OUTAGE.start - self._rng.randrange(3), self._rng.randrange(SYMBOLS), 35)

    def _rows(self, chance):
        """Draw ordinary rows, each with this chance, outside a long outage."""
        is_long = len(self._ordinary) > DAYS
        return [row for row in self._ordinary if not (is_long and row in LONG_OUTAGE) and self._rng.random() < chance]

    def _draw_gaps(self):
        """Draw the nights on which the daemon is down or lacks a bar. Half of them end during the next session."""
        for row in self._rows(0.2):
            kind = self._rng.choice(["down", "down", "down", "vendor outage", *HELD_BACK])
            if kind == "down":
                self._down.add(row)
            elif row in self._incomplete:
                continue
            else:
                self._incomplete.add(row)
            self._add(row, Hour.CLOSE, kind)
            if self._rng.random() < 0.5:
                self._add(row + 1, Hour.SESSION, "return")

    def _draw_errors(self):
        for row in self._rows(0.4):
            if row not in self._down:
                self._add(row, Hour.NIGHT, self._rng.choice(MENDED_ERRORS))

    def _draw_edits_and_money(self):
        rng = self._rng
        for row in self._rows(0.25):
            self._add(row, rng.choice([Hour.SESSION, Hour.NIGHT]), rng.choice(HARMLESS))
        for row in self._rows(0.12):
            self._add(row, rng.choice([Hour.SESSION, Hour.NIGHT, Hour.NIGHT]), rng.choice(UNDONE))
        for row in self._rows(0.05):
            self._add(row, rng.choice([Hour.SESSION, Hour.CLOSE, Hour.DAWN]), "new parameter")
        for row in filter(self._is_complete, self._rows(0.1)):
            self._add(row, Hour.NIGHT, rng.choice(["deposit", "withdrawal"]))
        for row in list(filter(self._is_complete, self._rows(0.025)))[:1]:
            self._add(row, Hour.NIGHT, "rename")

    def _draw_commands(self):
        """Draw commands that stay in force over an open. Most are lifted within three days."""
        for row in self._rows(0.09):
            self._command(row, self._rng.choice(COMMANDS))
            self._command(row + self._rng.randint(1, 3), "lift")

    def _command(self, row, kind):
        hour = self._rng.choice([Hour.SESSION, Hour.NIGHT, Hour.NIGHT])
        obeyed = row + (hour == Hour.NIGHT and row in self._down)
        if self._is_complete(obeyed):
            self._add(row, hour, kind)

    def _rows_decided_late(self):
        """Return the rows on which the daemon may decide only after the next open.

        Such a decision's orders wait for the open after that, which no backtest can show. So the step asks for nothing
        there, and the history tests that the older orders and stops go on working.
        """
        return {
            each.row - 1
            for each in self.events
            if each.kind == "return"
            or (each.kind == "lift" and each.hour == Hour.SESSION)
            or (each.kind == "vendor outage" and not self._is_complete(each.row - 1))
        }

    def _is_complete(self, row):
        """Whether the daemon runs after this row's close, and has every symbol's bar before the next open."""
        return row not in self._down and row not in self._incomplete
