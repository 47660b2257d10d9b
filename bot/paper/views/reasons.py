"""Why an account's orders were made, in the words that a backtest's trades have."""

from collections.abc import Sequence

import numpy as np

from bot.engine.kernel.codes import Reason, words
from bot.engine.words.reasons import target_reasons
from bot.paper.store.excerpts import Excerpts
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LoggedFill
from bot.paper.views.signals import SIGNAL, signals_seen, with_signals

TARGET = words(Reason.TARGET)


def order_reasons(journal: Journal, account: str, orders: Sequence[tuple[str | None, str]]) -> list[str]:
    """`orders` are each one's id, and the one word that the log has for it."""
    said: dict[tuple[str | None, str], str] = {}
    motives = Excerpts(journal, account).motives([id_ for id_, word in orders if id_ and word in (TARGET, SIGNAL)])
    for settings_id, has_changed in {(each.settings_id, each.membership_changed) for each in motives}:
        alike = [each for each in motives if (each.settings_id, each.membership_changed) == (settings_id, has_changed)]
        own = None if has_changed else journal.account(account).settings_with(settings_id).values.get("reasons")
        before, now = np.array([(each.before, each.target) for each in alike]).T
        for motive, reason in zip(alike, target_reasons(before, now, own), strict=True):
            said[motive.order_id, TARGET], said[motive.order_id, SIGNAL] = reason, signals_seen(motive.signals)
    return [said.get((id_, word), word) for id_, word in orders]


def fill_reasons(journal: Journal, account: str, fills: Sequence[LoggedFill]) -> list[str]:
    """A step function's order may have rested since the bar whose signals led to it."""
    fills = [with_signals(journal, fill) for fill in fills]
    return order_reasons(journal, account, [(None if fill.decided else fill.order_id, fill.reason) for fill in fills])
