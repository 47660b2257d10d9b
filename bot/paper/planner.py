"""Runs an account's strategy, and gives up waiting for one that hangs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bot.paper.background import Background
from bot.paper.books import Requests
from bot.paper.commands import CommandState
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until
from bot.paper.store.rows import Checkpoint
from bot.research.setup import refuse_look_ahead
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.builtin.recent import targets_needed_from
from strategies.contract import Strategy
from strategies.stepping.signals import STEP_CLOSE
from strategies.targets import Plan


class Opinion(NamedTuple):
    """What a strategy said about the newest bar: its plan, and the figures that explain it."""

    plan: Plan
    figures: dict[str, Matrix]
    requests: Requests | None = None  # what a step function asked for in each symbol


Ask = Callable[[Plan], Requests | None]  # runs the plan's step function on the account as it stands


@dataclass
class Planner:
    """Calls one account's strategy for the daemon, with a time limit and a first check for look-ahead."""

    strategy: Strategy
    seconds: float | None = None  # how long to wait for a user's strategy. With None it is simply called, unchecked
    keep_waiting: Callable[[], bool] = lambda: True
    _is_checked: bool = False  # whether the strategy has passed the look-ahead check
    _running: tuple[object, Background[Opinion]] | None = None  # the occasion of a run in progress, and that run

    def opinion(self, bars: Bars, occasion: object, ask: Ask, since: int) -> Opinion:
        """Run the strategy on the bars. Its targets before row `since` may be left out.

        `occasion` identifies the decision that is being made. If the time limit passes, this raises an error but the
        run goes on, and serves a later call for the same occasion.
        """
        if self.seconds is None:
            return self._run(bars, ask, since)
        wait = 0.0
        if self._is_free_for(occasion):
            self._running = occasion, Background(lambda: self._run(bars, ask, since))
            wait = math.inf if self.strategy.built_in else self.seconds
        assert self._running
        begun_for, work = self._running
        if not work.wait(wait, self.keep_waiting) or begun_for != occasion:
            raise InputError(
                f"{self.strategy.name} has not finished, so there are no new orders. "
                f"If it needs more than {self.seconds:g} seconds, raise strategy_seconds."
            )
        self._running = None
        return work.result()

    def _is_free_for(self, occasion: object) -> bool:
        """Return whether a new run may start: none is in progress, or the last was for another occasion and is over."""
        if self._running is None:
            return True
        begun_for, work = self._running
        return begun_for != occasion and work.wait(0)

    def _run(self, bars: Bars, ask: Ask, since: int) -> Opinion:
        """Call the strategy for its plan and its explaining figures. For a per-bar strategy, also `ask` for its orders.

        The daemon's first run of a strategy checks it for look-ahead.
        """
        if self.seconds and not self._is_checked:
            refuse_look_ahead(self.strategy, bars)
            self._is_checked = True
        plan = plan_since(self.strategy, bars, since)
        figures = self.strategy.explain(bars)
        if not plan.signals:
            return Opinion(plan, figures)
        kinds = dict(plan.signals.fields)
        signals: dict[str, Matrix] = {name: values.astype(kinds[name]) for name, values in plan.signals.at(-1).items()}
        return Opinion(plan, signals | {STEP_CLOSE: bars.close[-1]} | figures, ask(plan))


def plan_since(strategy: Strategy, bars: Bars, row: int) -> Plan:
    """Return the strategy's plan, of which only the targets from `row` on are needed.

    A built-in strategy may then skip the earlier rows. A user's strategy gets no such hint, since it may compute its
    own targets from all of a built-in one's.
    """
    with targets_needed_from(row if strategy.built_in else 0):
        return strategy.plan(bars)


def first_unseen_row(log: AccountLog, bars: Bars, saved: Checkpoint, commanded: CommandState) -> int:
    """Return the first row whose targets this account still needs from its strategy.

    That is the row of its last decision, or an earlier one if bars have been corrected since. After a change of
    settings or a command it is row 0.
    """
    last = saved.decision
    if last is None or last.settings_id != saved.settings.id or commanded.waiting:
        return 0
    if last.edition == saved.edition:
        return row_until(bars, last.time)
    return max(row_until(bars, min(last.time, log.changes(last.edition, saved.edition)[0])) - 1, 0)


def no_opinion(bars: Bars, saved: Checkpoint) -> Opinion:
    """Return an empty opinion, to decide with when the strategy is not asked or has failed.

    A per-bar account gets empty requests, so that it stays a per-bar account and keeps its stops.
    """
    nothing = Plan(np.full(bars.traded.shape, np.nan, order="F"))
    return Opinion(nothing, {}, [{}] * len(bars.symbols) if saved.state.book["per_bar"] else None)
