"""This module finds the fair reasons, such as downtime or a command, for an account to differ from its backtest."""

import itertools
from collections.abc import Sequence

from bot.engine.kernel.codes import Reason, words
from bot.paper.audit.delay import cost_of_delay
from bot.paper.brokers.registry import BROKERS
from bot.paper.feed.interface import STALE
from bot.paper.settings import VERSION, differences
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_of
from bot.paper.store.joins import OrderFill
from bot.paper.store.rows import (
    WITHDRAWN,
    Correction,
    Decision,
    Equity,
    Order,
    RecordedSettings,
)
from data.bars import Bars

REVISED = "revised data"


def causes_of_difference(
    log: AccountLog,
    bars: Bars,
    closes: Sequence[Equity],
    fills: list[OrderFill],
    corrections: Sequence[Correction],
    was_not_run: bool,
) -> dict[str, str]:
    """Return each fair reason for an account to differ from a backtest, as a sentence under a short name.

    `was_not_run` is True if the audit could not run the account's strategy again.
    """
    settings = log.settings()
    decisions = log.decisions()
    changes, with_upgrades = _changed_settings(settings)
    if was_not_run:
        changes.append("the strategy's file has changed or fails, so it was not run again")
    times = {each.id: each.time for each in decisions}
    interim = _interim_decisions(decisions)
    held_back = [
        f"on {times[decision_id]} in {each.symbol}"
        for decision_id, each in log.frozen_targets(STALE)
        if decision_id not in interim and (each.held or each.target or each.request)
    ]
    causes = {
        REVISED: _how_often("Past bars or members were corrected", [f"at {each.at}" for each in corrections]),
        "downtime": _how_often("A bar got no decision in time for the next open", _undecided_bars(closes, decisions)),
        "changed settings": f"{'; '.join(changes)}." if changes else "",
        STALE: _how_often("A symbol was held back from trading", held_back),
        "commands": _how_often("A command was given", [f"to {command} at {command.at}" for command in log.commands()]),
    }
    if bars.intraday and any(decision.due for decision in decisions):  # The account follows the real clock.
        unattended = [
            f"on {bars.label(row_of(bars, time))}" for time in _unattended_bars(closes, decisions, log.busy_decisions())
        ]
        causes["downtime"] = _how_often("A bar got no decision", unattended)
        causes["delay"] = cost_of_delay(fills, bars)
    if others := sorted({each.version for each in settings} - {VERSION}):
        causes["upgrade"] = (
            f"Some decisions were made by sinnbot {', '.join(others)}, whose strategies and costs differ from "
            f"those of {VERSION}. Their books were added up, but they were not made again."
        )
        if with_upgrades:
            causes["upgrade"] += f" With it came: {'; '.join(with_upgrades)}."
    if BROKERS[settings[0].values["broker"]].is_outside:
        orders = log.all_orders()
        cut = sum(order.detail == words(Reason.NOT_ENOUGH_CASH) for order in orders)
        short = sum(map(_was_filled_short, orders))
        causes["the broker's fills"] = (
            f"They cost {_cost_against_the_open(fills):.1f} bp against the official open. "
            f"Orders cut for want of cash: {cut:,}. Orders that it filled short of what was sent: {short:,}."
        )
    return {name: text for name, text in causes.items() if text}


def _interim_decisions(decisions: Sequence[Decision]) -> set[int]:
    """Return the ids of the decisions that obeyed a new command, and that another replaced before their open.

    A waiting command is obeyed before the tick takes in new bars, so every symbol can look stale to such a decision.
    """
    return {
        this.id
        for before, this, after in zip(decisions, decisions[1:], decisions[2:], strict=False)
        if this.command_id != before.command_id and this.due and this.due == after.due
    }


def _undecided_bars(closes: Sequence[Equity], decisions: Sequence[Decision]) -> list[str]:
    """Return "on" and the time of each daily bar that had no decision in time for the next open."""
    following = dict(itertools.pairwise(close.time for close in closes))
    in_time = {each.time for each in decisions if (each.due or "") <= following.get(each.time, "")}
    return [f"on {time}" for time in following if time not in in_time]


def _unattended_bars(closes: Sequence[Equity], decisions: Sequence[Decision], busy: set[int]) -> list[str]:
    """Return the times of the intraday bars that had no decision, though nothing was waiting for a later bar.

    `busy` has the ids of the decisions that made an order or a request. No decision is expected until those are due.
    """
    decided = {each.time for each in decisions}
    awaited = {each.time: each.due for each in decisions if each.due and each.id in busy}
    unattended = []
    covered_until = ""
    for close in closes:
        covered_until = max(covered_until, awaited.get(close.time, ""))
        if close.time >= max(covered_until, decisions[0].time) and close.time not in decided:
            unattended.append(close.time)
    return unattended


def _cost_against_the_open(fills: list[OrderFill]) -> float:
    """Return what the fills of market orders cost beyond the official open, in basis points of their value."""
    cost = value = 0.0
    for fill in fills:
        if fill.type == "market" and fill.open and not fill.session:
            cost += fill.shares * (fill.price - fill.open)
            value += abs(fill.shares) * fill.open
    return 1e4 * cost / (value or 1)


def _was_filled_short(order: Order) -> bool:
    """Return whether a broker ended an order with fewer shares filled than were sent.

    An order whose limit or stop price never came, or that was taken back, does not count.
    """
    has_ended = not order.is_open and order.status != WITHDRAWN
    return bool(has_ended and order.left and (order.filled or order.type in ("market", "at close")))


def _changed_settings(settings: Sequence[RecordedSettings]) -> tuple[list[str], list[str]]:
    """Describe the changes of settings that the user made, and those that came with an upgrade as new defaults."""
    by_user: list[str] = []
    with_upgrades: list[str] = []
    for old, new in itertools.pairwise(settings):
        changes = by_user if old.version == new.version else with_upgrades
        changes += differences(old.values, new.values)
    return by_user, with_upgrades


def _how_often(what: str, occasions: Sequence[str]) -> str:
    """Return a sentence such as "X happened 3 times, first on 2024-01-02.", or "" if there are no occasions."""
    if len(occasions) > 1:
        return f"{what} {len(occasions):,} times, first {occasions[0]}."
    return f"{what} once, {occasions[0]}." if occasions else ""
