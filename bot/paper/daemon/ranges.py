"""The daemon simulates each account's range of outcomes once, and alerts once if the account falls out of it."""

import json
import logging
import math
from dataclasses import replace

from bot.engine.result import simulate
from bot.paper.background import Background
from bot.paper.clock import instant
from bot.paper.settings import Settings
from bot.paper.store.bars import row_until
from bot.paper.trader import Trader
from bot.paper.views.accounts import AccountView
from bot.paper.views.ranges import ACTUAL, range_key, returns_in_range
from bot.research.monte_carlo import FLOOR, FURTHEST, monte_carlo
from bot.research.significance.deflated_sharpe import LEAST_BARS
from data.bars import Bars

log = logging.getLogger(__name__)

RANGE_YEARS = 10


def watch_range(trader: Trader, bars: Bars) -> None:
    """Store an account's range if it has none yet, and queue an alert the first time that the account is under it.

    About one sound account in three dips under the 5th percentile at some time in its first year. So the alert waits
    for the far lower `FLOOR`.
    """
    if len(bars) <= LEAST_BARS or not trader.is_up_to_date():
        return
    journal = trader.journal
    store_range(trader, bars)
    key, _ = range_key(trader.log)
    if not journal.recall(key) or journal.recall(f"left {key}"):
        return
    table = returns_in_range(journal, AccountView.read(journal, trader.name))
    assert table is not None
    if len(under := table[table[ACTUAL] < table[FLOOR]]):
        line = (
            f"By {under.index[0]:%Y-%m-%d} it had returned {under[ACTUAL].iloc[0]:+.1%} since "
            f"{table.index[0]:%Y-%m-%d}, which is worse than 999 in 1,000 paths simulated from its backtest. "
            "The backtest may have flattered the strategy, or the market may have changed. Trading goes on, and this "
            "alert is not repeated."
        )
        now = instant(trader.clock.now())
        with journal.writing():
            journal.remember(f"left {key}", now)
            journal.outbox.add_alert(f"Out of range: {trader.name}", [line], now)


def store_range(trader: Trader, bars: Bars) -> None:
    """Simulate an account's range from the bars up to when its settings took effect, unless one is stored already.

    An empty text is stored if those bars give no range. If the strategy takes too long, nothing is stored.
    """
    key, settings_id = range_key(trader.log)
    if trader.journal.recall(key) is not None:
        return
    earlier = (each.time for each in trader.log.equity() if each.settings_id < settings_id)
    since = max(earlier, default=trader.log.opened())
    known = bars.head(row_until(bars, since) + 1)
    work = Background(lambda: _simulated_range(trader.settings, known, since))
    planner = trader.planner
    if work.wait(math.inf if planner.strategy.built_in else planner.seconds or math.inf, planner.keep_waiting):
        trader.journal.remember(key, work.result())


def _simulated_range(settings: Settings, known: Bars, since: str) -> str:
    """Backtest an account's settings on the `known` bars, and return as JSON the range of what 1 may then become."""
    try:
        rules = replace(settings.rules, deposit=0.0, deposits=None)
        result = simulate(settings.strategy, settings.traded(known), rules)
        outcomes = monte_carlo(result, min(RANGE_YEARS, FURTHEST * result.basis.years))
    except Exception as error:  # A range is only advice, so nothing that goes wrong with it may stop the daemon.
        log.info("%s has no range of outcomes: %s", settings.strategy_name, error)
        return ""
    growth = (outcomes.fan / outcomes.fan.iloc[0]).round(5)
    return json.dumps([since, outcomes.steps.tolist(), growth.to_numpy().T.tolist()])
