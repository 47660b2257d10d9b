"""This module says why an account's orders were made, in the words that a backtest's trades have."""

import itertools
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from bot.engine.kernel.codes import Reason, words
from bot.engine.words.reasons import target_reasons
from bot.paper.store.accounts import AccountLog
from bot.paper.store.rows import LoggedFill
from bot.paper.views.signals import SIGNAL, signal_reason, signals_seen

TARGET = words(Reason.TARGET)


def order_reasons(log: AccountLog, orders: Sequence[tuple[str | None, str]]) -> list[str]:
    """Return each order's reason in full, such as "target from 0% to 20%" or the signals that a step function saw.

    Each of the `orders` is an id and the short reason that the log stores. If there is no more to say, that is kept.
    """
    reasons: dict[object, str] = {}  # by the order's id and its short reason
    contexts = log.order_contexts([id_ for id_, word in orders if id_ and word in (TARGET, SIGNAL)])
    key = attrgetter("settings_id", "membership_changed")
    for (settings_id, has_changed), group in itertools.groupby(sorted(contexts, key=key), key):
        alike = list(group)
        # A symbol's target changes when it joins or leaves, whatever the strategy saw, so its words would mislead.
        strategys_words = None if has_changed else log.settings_with(settings_id).values.get("reasons")
        before, now = np.array([(each.before, each.target) for each in alike]).T
        for each, reason in zip(alike, target_reasons(before, now, strategys_words), strict=True):
            reasons[each.order_id, TARGET] = reason
            reasons[each.order_id, SIGNAL] = signals_seen(each.figures if each.request else None)
    return [reasons.get((id_, word), word) for id_, word in orders]


def fill_reasons(log: AccountLog, fills: Sequence[LoggedFill]) -> list[str]:
    """Return the reason for each of an account's fills, in the words that a backtest's trades have.

    A step function's order may have rested for several bars, so its signals are those of the bar that asked for it.
    """
    return order_reasons(log, [(None if fill.decided else fill.order_id, signal_reason(log, fill)) for fill in fills])
