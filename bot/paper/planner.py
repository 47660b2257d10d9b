"""Runs an account's strategy, and gives up waiting for one that hangs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bot.paper.background import Background
from bot.paper.books import Requests
from bot.paper.commands import Stance
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until
from bot.paper.store.rows import Checkpoint
from bot.research.setup import refuse_look_ahead
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.builtin.recent import wanting_rows_from
from strategies.contract import Strategy
from strategies.stepping.signals import STEP_CLOSE
from strategies.targets import Plan


class Opinion(NamedTuple):
    plan: Plan
    figures: dict[str, Matrix]
    requests: Requests | None = None  # of a step function


Ask = Callable[[Plan], Requests | None]  # runs the plan's step function on the account as it stands


@dataclass
class Planner:
    strategy: Strategy
    seconds: float | None = None  # to wait for a user's strategy. With None it is simply called, unchecked
    keep_waiting: Callable[[], bool] = lambda: True
    _is_checked: bool = False  # for look-ahead
    _running: tuple[object, Background[Opinion]] | None = None

    def opinion(self, bars: Bars, occasion: object, ask: Ask, since: int) -> Opinion:
        """Targets before row `since` may be left out.

        A run that outlasts the wait goes on, and serves a later call for the same `occasion`.
        """
        if self.seconds is None:
            return self._run(bars, ask, since)
        wait = 0.0
        if self._running is None or (self._running[0] != occasion and self._running[1].wait(0)):
            self._running = occasion, Background(lambda: self._checked_run(bars, ask, since))
            wait = math.inf if self.strategy.built_in else self.seconds
        begun_for, work = self._running
        if not work.wait(wait, self.keep_waiting) or begun_for != occasion:
            raise InputError(
                f"{self.strategy.name} has not finished, so there are no new orders. "
                f"If it needs more than {self.seconds:g} seconds, raise strategy_seconds."
            )
        self._running = None
        return work.result()

    def _checked_run(self, bars: Bars, ask: Ask, since: int) -> Opinion:
        if not self._is_checked:
            refuse_look_ahead(self.strategy, bars)
            self._is_checked = True
        return self._run(bars, ask, since)

    def _run(self, bars: Bars, ask: Ask, since: int) -> Opinion:
        plan, figures = plan_since(self.strategy, bars, since), self.strategy.explain(bars)
        if not plan.signals:
            return Opinion(plan, figures)
        kinds = dict(plan.signals.fields)
        signals: dict[str, Matrix] = {name: values.astype(kinds[name]) for name, values in plan.signals.at(-1).items()}
        return Opinion(plan, signals | {STEP_CLOSE: bars.close[-1]} | figures, ask(plan))


def plan_since(strategy: Strategy, bars: Bars, row: int) -> Plan:
    """Earlier targets may be left out, but not for a user's strategy, which may work on from a built-in one's."""
    with wanting_rows_from(row if strategy.built_in else 0):
        return strategy.plan(bars)


def first_unseen_row(log: AccountLog, bars: Bars, saved: Checkpoint, stance: Stance) -> int:
    """The account has the targets that stood before it."""
    last = saved.decision
    if last is None or last.settings_id != saved.settings.id or stance.waiting:
        return 0
    if last.edition == saved.edition:
        return row_until(bars, last.time)
    return max(row_until(bars, min(last.time, log.changes(last.edition, saved.edition)[0])) - 1, 0)


def silence(bars: Bars, saved: Checkpoint) -> Opinion:
    """In place of the strategy's. A per-bar account stays one, and so keeps its stops."""
    nothing = Plan(np.full(bars.traded.shape, np.nan, order="F"))
    return Opinion(nothing, {}, [{}] * len(bars.symbols) if saved.state.book["per_bar"] else None)
