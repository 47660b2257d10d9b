"""The oracle is a backtest on the true bars, whose strategy is told by date what the user and the clock allowed.

It reads nothing from the trade log, and uses none of the daemon's code.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

import bot
from data.bars import Traded
from strategies import buy, flatten, per_bar, sell
from tests.bot.paper.resting.strategy import signals, step

RULES = {"short": True, "slippage_bps": 5, "fee_bps": 1}
# What the oracle's strategy does for one symbol at one close.
DECIDE, STAY_SILENT, TAKE_BACK, GET_OUT, HOLD_EQUAL_PART = range(5)


class Oracle:
    """Notes what the user's commands and edits mean as a history is played, and then runs the backtest."""

    def __init__(self, shape, parameters):
        self.parameters = dict(parameters)
        self.paused = False
        self.flattened = False
        self.kept_out = set()
        self.switches_to_hold = False
        self.deposits = Counter()  # by row
        self._duties = np.full(shape, STAY_SILENT)
        self._gaps = np.zeros(shape)

    def obey(self, word, column=None):
        """Note a command. Each is undone only by its opposite, and one `resume` lifts one thing, the pause first."""
        match word, column:
            case "pause", None:
                self.paused = True
            case "flatten", None:
                self.flattened = True
            case "resume", None if self.paused:
                self.paused = False
            case "resume", None:
                self.flattened = False
            case "flatten", _:
                self.kept_out.add(column)
            case "resume", _:
                self.kept_out.discard(column)

    def decide(self, row, unseen):
        """Note that the daemon could decide on this row before the next open, except in the `unseen` columns.

        On any other row the oracle's strategy is silent, so its resting orders and stops stay as they are.
        """
        duties = self._duties[row]
        duties[:] = TAKE_BACK if self.paused else DECIDE
        duties[list(unseen)] = STAY_SILENT
        duties[slice(None) if self.flattened else list(self.kept_out)] = GET_OUT
        if self.switches_to_hold:
            duties[:] = STAY_SILENT if (self._duties == HOLD_EQUAL_PART).any() else HOLD_EQUAL_PART
        self._gaps[row] = self.parameters["gap"]

    def backtest(self, world, first):
        """Return the backtest on the world's true bars, of an account that opens at the close of row `first`."""
        given = self.parameters

        def told_by_date(bars):
            return per_bar(
                dutiful_step,
                **signals(bars, given["dice"], given["moves_until"], given["silent"]),
                gap=self._gaps,
                room=given["room"],
                duty=self._duties.astype(float),
                traded_close=bars.traded.close,
                part=1 / len(bars.symbols),
            )

        bars = replace(world.bars, traded=Traded(*np.moveaxis(world.values, 2, 0).copy()))
        deposits = pd.Series({world.label(row): amount for row, amount in self.deposits.items()})
        return bot.backtest(told_by_date, bars, start=world.label(first), check=False, deposits=deposits, **RULES)


def dutiful_step(bar, position, account):
    if bar.duty == DECIDE:
        return step(bar, position, account)
    if bar.duty == TAKE_BACK:  # A new order replaces the resting one, and this one cannot fill.
        return buy(shares=1, limit_price=bar.close / 4)
    if bar.duty == GET_OUT:
        return flatten()
    if bar.duty == HOLD_EQUAL_PART:
        lacking = bar.part * account.equity / bar.traded_close - position.shares
        return buy(shares=lacking) if lacking > 0 else sell(shares=-lacking)
