"""This module compares each account with its yardstick: the same symbols, simply held since the account opened."""

from dataclasses import replace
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
from data.readers.deposits import as_text


class Standing(NamedTuple):
    """How one account compares with simply holding its symbols."""

    yardstick: "pd.Series[float]"  # what 1 became in the yardstick, on the account's dates
    equity: "pd.Series[float]"  # the yardstick's equity, given the account's deposits
    lead: float  # the account's total return less the yardstick's
    verdict: Verdict  # whether the account beat the yardstick by more than luck
    risk_free: float | str  # the rate, or the series of rates, that the verdict's Sharpe ratios are over


Standings = dict[str, Standing]  # by account


def standings(journal: Journal, bars: Bars | None) -> Standings:
    """Compare each account that has opened with its yardstick. `bars` are all the bars in the trade log."""
    if bars is None:
        return {}
    opened = [log.name for log in journal.accounts() if log.checkpoint()]
    return {name: _standing(AccountView.read(journal, name), bars, journal.path.parent) for name in opened}


def _standing(account: AccountView, bars: Bars, folder: Path) -> Standing:
    """Backtest an account's yardstick over the same dates, with the same costs and deposits, and compare the two."""
    record = account.saved.settings.values
    growth = account.growth
    settings = Settings.recorded(record, folder)
    traded = settings.traded(as_recorded(bars, record)).head(row_until(bars, account.saved.time) + 1)
    passive = yardstick(traded)
    rules = replace(settings.rules.for_yardstick(), deposit=0.0, deposits=_flows(account, bars))
    held = simulate(passive, traded, rules, row_until(bars, str(growth.index[0])))
    curve = pd.Series(held.growth / held.growth[0], held.times).reindex(growth.index, method="ffill")
    other = passive.name if account.name != passive.name else "its yardstick"
    returns = {account.name: simple_returns(np.asarray(growth)), other: simple_returns(np.asarray(curve))}
    is_all_cash = account.closes["cash"].equals(account.closes["equity"])
    in_cash = [account.name] if is_all_cash and not account.saved.state.book["closed_trades"] else []
    rows = traded.times.get_indexer(growth.index, method="ffill")
    basis = held.basis._replace(risk_free=held.risk_free_returns(rows))
    (verdict,) = sharpe_verdicts(returns, [(account.name, other)], basis, in_cash)
    return Standing(
        curve.rename(passive.name),
        held.equity.reindex(growth.index, method="ffill"),
        float(growth.iloc[-1] - curve.iloc[-1]),
        verdict,
        rules.risk_free,
    )


def _flows(account: AccountView, bars: Bars) -> str | None:
    """Return an account's deposits and withdrawals as a backtest's `deposits` rule takes them, or None.

    In that rule a withdrawal is dated on the bar before the money leaves.
    """
    rows = [row_until(bars, each.time) - (each.cash_cents < 0) for each in account.deposits]
    amounts = pd.Series([each.cash_cents / 100 for each in account.deposits], bars.times[rows])
    return as_text(amounts) or None
