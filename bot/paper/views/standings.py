"""Each account against its yardstick: the same symbols, simply held from the day that the account opened."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bot.engine.result import simulate, yardstick
from bot.engine.statistics.metrics import simple_returns
from bot.paper.settings import Settings, as_recorded
from bot.paper.store.bars import row_until
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import AccountView
from bot.research.significance.verdict import Verdict, sharpe_verdicts
from data.bars import Bars


class Standing(NamedTuple):
    yardstick: "pd.Series[float]"  # what 1 became in it, on the account's dates
    lead: float  # the account's total return less the yardstick's
    verdict: Verdict  # of the account against it


def standings(journal: Journal, bars: Bars | None) -> dict[str, Standing]:
    """By account. `bars` are the archive's."""
    if bars is None:
        return {}
    opened = [log.name for log in journal.accounts() if log.checkpoint()]
    return {name: _standing(AccountView.read(journal, name), bars, journal.path.parent) for name in opened}


def _standing(account: AccountView, bars: Bars, folder: Path) -> Standing:
    record, growth = account.saved.settings.values, account.growth
    settings = Settings.recorded(record, folder)
    traded = settings.traded(as_recorded(bars, record)).head(row_until(bars, account.saved.time) + 1)
    passive = yardstick(traded)
    held = simulate(passive, traded, settings.rules.for_yardstick(), row_until(bars, str(growth.index[0])))
    curve = pd.Series(held.growth / held.growth[0], held.times).reindex(growth.index, method="ffill")
    other = passive.name if account.name != passive.name else "its yardstick"
    returns = {
        account.name: simple_returns(np.asarray(growth, np.float64)),
        other: simple_returns(np.asarray(curve, np.float64)),
    }
    (verdict,) = sharpe_verdicts(returns, [(account.name, other)], traded.periods_per_year, held.risk_free)
    return Standing(curve.rename(passive.name), float(growth.iloc[-1] - curve.iloc[-1]), verdict)
