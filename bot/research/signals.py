"""This module finds what a strategy wants to trade at the next open, for a user who has no paper account."""

import numpy as np
import pandas as pd

from bot.engine.account import Account
from bot.engine.kernel.codes import OrderStatus
from bot.engine.kernel.records import fields_of
from bot.engine.result import ready_row, simulate
from bot.engine.rules import Rules
from bot.engine.words.notes import non_member_notes
from bot.engine.words.orders import describe_order
from data.bars import Bars
from strategies.constants import TOLERANCE
from strategies.contract import Strategy
from strategies.eligibility import listed
from strategies.stepping.signals import STEP_CLOSE, Signals
from strategies.targets import targets_in_force_at

NOT_A_MEMBER = "not a member"


def refuse_bad_targets(strategy: Strategy, bars: Bars, gross_limit: float) -> None:
    """Raise an error for targets or orders that not even an account that may sell short would take."""
    simulate(strategy, bars, Rules(short=True, gross_limit=gross_limit))


def next_open(strategy: Strategy, bars: Bars, gross_limit: float = 1.0) -> pd.DataFrame:
    """Return a table of what the strategy wants in each symbol after the last close.

    The columns are the figures that the strategy explains itself with, the change in a word, the target, the target a
    bar before, and the close. A per-bar strategy shows its order and its shares in place of the targets. Any
    warnings are in the table's `attrs["notes"]`.
    """
    plan = strategy.plan(bars)
    account = Account(strategy, bars, Rules(short=True, gross_limit=gross_limit))
    account.trade(plan, ready_row(strategy, bars, plan), len(bars))
    if plan.signals:
        return _next_orders(account, plan.signals)
    columns = np.arange(len(bars.symbols))
    is_listed = listed(bars)[-1]
    previous, target = (
        np.where(is_listed, targets_in_force_at(plan.targets, bars, len(bars) - back, columns), np.nan)
        for back in (2, 1)
    )
    member = bars.members[-1]
    step = target - np.nan_to_num(previous)
    cases = {
        NOT_A_MEMBER: ~member & (np.nan_to_num(previous) == 0),  # a symbol that has just left is still to be sold
        "no bar": np.isnan(bars.traded.close[-1]),
        "not ready": np.isnan(target),
        "none": np.abs(step) <= np.abs(target) * TOLERANCE,
        "buy": step > 0,
    }
    change = np.select(list(cases.values()), list(cases), "sell")
    shown = {"change": change, "target": target, "previous": previous, "close": bars.traded.close[-1]}
    figures = {name: np.where(member, values, np.nan) for name, values in strategy.explain(bars).items()}
    table = pd.DataFrame(figures | shown, pd.Index(bars.symbols, name="symbol"))
    table.attrs["notes"] = list(non_member_notes(plan, bars, len(bars) - 1))
    return table


def _next_orders(account: Account, signals: Signals) -> pd.DataFrame:
    """Return a table of a per-bar strategy's next order in each symbol, with its shares, signals and close.

    A step's order depends on its position, so `account` must have followed the strategy from the start.
    """
    bars = account.bars
    positions = account.positions
    held = positions["holding"]["shares"]
    orders = [
        describe_order(fields_of(each)) if each["status"] == OrderStatus.OPEN else "none" for each in positions["order"]
    ]
    change = np.where(bars.members[-1] | (held != 0), orders, NOT_A_MEMBER)
    columns = {"change": change, "held": held, "close": bars.traded.close[-1]}
    figures = {STEP_CLOSE: bars.close[-1]} | signals.at(-1) | account.strategy.explain(bars)
    return pd.DataFrame(figures | columns, pd.Index(bars.symbols, name="symbol"))
