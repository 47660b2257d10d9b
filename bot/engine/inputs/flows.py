"""Deposits and withdrawals: the rows on which they fall, and returns that are not fooled by them."""

import numpy as np

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Array, Floats, Flow, Records
from bot.engine.rules import PERIODS, Rules
from data.bars import Bars
from data.readers.deposits import parse_deposits
from sinnbot_runtime.compiling import compiled

_NEVER = np.iinfo(np.int32).max
_NONE = np.array([(0.0, 0.0, _NEVER)], Flow.dtype)


def flows_of(bars: Bars, rules: Rules) -> Array:
    """A `Flow` for each row on which money is asked for or moves, and a last that never comes."""
    if not (rules.deposit or rules.deposits):
        return _NONE
    cents = np.zeros(len(bars) + 1)
    if rules.deposit:
        period = bars.times.to_period(PERIODS[rules.deposit_every]).astype("int64").to_numpy()
        cents[np.flatnonzero(np.diff(period)) + 1] = round(rules.deposit * 100)
    for day, amount in parse_deposits(rules.deposits):
        cents[bars.times.to_numpy().searchsorted(day)] += round(amount * 100)
    follows_withdrawal = np.append(False, cents[:-2] < 0)
    rows = np.flatnonzero((cents[:-1] != 0) | follows_withdrawal)
    flows = np.zeros(len(rows) + 1, Flow.dtype)
    flows["amount"][:-1], flows["row"] = cents[rows], [*rows, _NEVER]
    return flows


def time_weighted(equity: Floats, ledger: Array, first: int) -> Floats:
    """What the starting cash would have become at the account's returns. `equity` begins on row `first`."""
    paid = ledger[ledger["kind"] == Kind.DEPOSIT]
    if not len(paid):
        return equity
    rows, places = np.unique(paid["row"] - first, return_inverse=True)
    flows = np.zeros(len(rows) + 1, Flow.dtype)
    flows["paid"][:-1], flows["row"] = np.bincount(places, paid["cash"]), [*rows, _NEVER]
    growth = equity.copy()
    remove_flows(growth, flows, 0)
    return growth


@compiled(nogil=True, allocates=False)
def remove_flows(equity: Floats, flows: Records[Flow], first: int) -> None:
    """Turn the equity from row `first` on into what the starting cash would have become at the same returns."""
    scale, flow = 1.0, 0
    for row in range(first + 1, len(equity)):
        while flows[flow].row < row:
            flow += 1
        worth = equity[row]
        earned = worth - flows[flow].paid if flows[flow].row == row else worth
        equity[row] = earned * scale if scale else equity[row - 1]
        if earned != worth:  # an account that was emptied earns nothing more
            scale = equity[row] / worth if worth > 0 else 0.0
