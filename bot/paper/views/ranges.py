"""This module sets an account's return beside the range that its backtest gave, which the daemon has stored."""

import json

import numpy as np
import pandas as pd

from bot.paper.settings import differences
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import AccountView
from bot.research.monte_carlo import FAN_PERCENTILES, daily_closes

ACTUAL = "actual"  # the column of the account's own return, beside those of the percentiles


def range_key(log: AccountLog) -> tuple[str, int]:
    """Return the key of an account's range in the trade log, and the id of the settings that the range begins with.

    A change of strategy, parameters or rules begins a new range. An upgrade does not, nor do symbols that come and go.
    """
    *earlier, first = log.settings()
    symbols = {"symbols": (), "dropped": ()}
    while earlier and not differences({**earlier[-1].values, **symbols}, {**first.values, **symbols}):
        first = earlier.pop()
    return f"range {first.id}", first.id


def returns_in_range(journal: Journal, account: AccountView) -> pd.DataFrame | None:
    """Return the account's return up to each day's close, beside a column for each percentile of its range.

    The result is None if the account has no range. The percentiles are NaN beyond the end of the range.
    """
    key, _ = range_key(journal.account(account.name))
    if not (text := journal.recall(key)):
        return None
    since, steps, percentiles = json.loads(text)
    growth = daily_closes(account.growth[since:])
    elapsed = np.arange(len(growth))
    table = pd.DataFrame({ACTUAL: growth / growth.iloc[0]})
    for percentile, values in zip(FAN_PERCENTILES, percentiles, strict=True):
        table[percentile] = np.interp(elapsed, steps, values, right=np.nan)
    return table - 1
