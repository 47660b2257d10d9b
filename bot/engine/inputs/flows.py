"""This module schedules deposits and withdrawals, and takes them out of an equity curve so that they are not gains."""

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Array, Floats, Flow, Ledger, Records, of_kinds
from bot.engine.rules import PERIODS, Rules
from data.bars import Bars
from data.readers.deposits import parse_deposits
from sinnbot_runtime.compiling import compiled

_NEVER = np.iinfo(np.int32).max
_NO_FLOWS = np.array([(0.0, 0.0, _NEVER)], Flow.dtype)


def flows_of(bars: Bars, rules: Rules) -> Array:
    """Return the rules' deposits and withdrawals as `Flow` records in row order, with amounts in cents.

    The row after a withdrawal gets a record too, because the money leaves then. The last record is on a row that never
    comes, so that the kernel need not test for the end of the array.
    """
    if not (rules.deposit or rules.deposits):
        return _NO_FLOWS
    cents = scheduled_cents(bars.times, rules)
    follows_withdrawal = np.append(False, cents[:-2] < 0)
    rows = np.flatnonzero((cents[:-1] != 0) | follows_withdrawal)
    flows = np.zeros(len(rows) + 1, Flow.dtype)
    flows["amount"][:-1] = cents[rows]
    flows["row"] = [*rows, _NEVER]
    return flows


def scheduled_cents(times: pd.DatetimeIndex, rules: Rules) -> Floats:
    """Return the cents that the rules pay in or take out at each of `times`, and then the sum of any later ones."""
    cents = np.zeros(len(times) + 1)
    if rules.deposit:
        period = times.to_period(PERIODS[rules.deposit_every]).astype("int64").to_numpy()
        cents[np.flatnonzero(np.diff(period)) + 1] = round(rules.deposit * 100)
    for day, amount in parse_deposits(rules.deposits):
        cents[times.to_numpy().searchsorted(day)] += round(amount * 100)
    return cents


def time_weighted(equity: Floats, ledger: Array, first: int) -> Floats:
    """Return what the starting cash would have become at the account's returns, without deposits or withdrawals.

    `equity` is in cents and begins on row `first`. The deposits are read from the `ledger`.
    """
    payments = of_kinds(ledger, Kind.DEPOSIT)
    payments.sort(order="row")
    growth = equity.copy()
    remove_flows(growth, payments, first)
    return growth


@compiled(nogil=True, allocates=False)
def remove_flows(equity: Floats, payments: Records[Flow] | Ledger, first: int) -> None:
    """Turn an equity curve, in place, into what the starting cash would have become at the same returns.

    `equity` begins on row `first`. The `payments` are deposits and withdrawals in row order.
    """
    scale = 1.0
    booked = 0  # the number of payments that have been passed
    for i in range(1, len(equity)):
        earned = worth = equity[i]
        while booked < len(payments) and payments[booked].row <= first + i:
            if payments[booked].row == first + i:
                earned -= payments[booked].cash
            booked += 1
        equity[i] = earned * scale if scale else equity[i - 1]
        if earned != worth:  # an account that was emptied earns nothing more
            scale = equity[i] / worth if worth > 0 else 0.0
