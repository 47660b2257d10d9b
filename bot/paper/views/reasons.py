"""Why an account's orders were made, in the words that a backtest's trades have."""

from collections.abc import Sequence

import numpy as np

from bot.engine.kernel.codes import Reason, words
from bot.engine.reasons import target_reasons
from bot.paper.store.excerpts import Excerpts
from bot.paper.store.journal import Journal


def reasons_for(journal: Journal, account: str, orders: Sequence[tuple[str | None, str]]) -> list[str]:
    """`orders` are each one's id, and the one word that the log has for it."""
    logged = {id_: word for id_, word in orders if id_ and word in (words(Reason.TARGET), words(Reason.SIGNAL))}
    motives, said = Excerpts(journal, account).motives(list(logged)), {}
    for settings_id, has_changed in {(each.settings_id, each.membership_changed) for each in motives}:
        alike = [each for each in motives if (each.settings_id, each.membership_changed) == (settings_id, has_changed)]
        own = None if has_changed else journal.account(account).settings_with(settings_id).values.get("reasons")
        before, now = np.array([(each.before, each.target) for each in alike]).T
        for motive, reason in zip(alike, target_reasons(before, now, own), strict=True):
            if logged[motive.order_id] == words(Reason.TARGET):
                said[motive.order_id] = reason
            elif motive.figures:
                seen = ", ".join(f"{name} {value:.5g}" for name, value in motive.figures.items())
                said[motive.order_id] = f"signal: {seen}"
    return [said[id_] if id_ in said and word == logged[id_] else word for id_, word in orders]
