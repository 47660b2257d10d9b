"""Why each order was made, in words."""

from collections.abc import Mapping, Sequence

import numpy as np

from bot.engine.kernel.codes import Reason, words
from bot.engine.kernel.records import Array
from data.bars import Bars
from strategies.targets import Plan, targets_in_force_at


def plain_reasons(entries: Array) -> Array:
    return np.asarray(np.array([words(reason) for reason in Reason], object)[entries["reason"]])


def reasons_of(entries: Array, bars: Bars, plans: Mapping[int, Plan], own: tuple[str, str] | None) -> Array:
    """`plans` are by the row from which each decides. `own` is the strategy's words for entering and for leaving."""
    reasons, starts = plain_reasons(entries), sorted(plans)
    stage = np.maximum(np.searchsorted(starts, entries["decided"], "right") - 1, 0)
    for number, start in enumerate(starts):
        plan = plans[start]
        if plan.signals:
            for i in np.flatnonzero((stage == number) & (entries["reason"] == Reason.SIGNAL)):
                symbol, row = int(entries["symbol"][i]), int(entries["decided"][i])
                if seen := plan.signals.describe(symbol, row, bars.close[row, symbol]):
                    reasons[i] = f"signal: {seen}"
        elif (chosen := (stage == number) & (entries["reason"] == Reason.TARGET)).any():
            reasons[chosen] = _of_targets(entries[chosen], bars, plan, own)
    return reasons


def _of_targets(entries: Array, bars: Bars, plan: Plan, own: tuple[str, str] | None) -> Array:
    row, symbol = entries["decided"], entries["symbol"]
    before, now = (np.nan_to_num(targets_in_force_at(plan.targets, bars, rows, symbol)) for rows in (row - 1, row))
    # A newcomer's target rises because it joined, whatever the strategy saw on that bar.
    joined = ~bars.members[np.maximum(row - 1, 0), symbol]
    reasons = np.where(joined, target_reasons(before, now, None), target_reasons(before, now, own))
    reasons[~bars.members[row, symbol]] = words(Reason.NOT_A_MEMBER)
    return reasons


def target_reasons(before: Array, now: Array, own: Sequence[str] | None) -> Array:
    """For orders that follow a target, from what it was a bar before and what it is now."""
    changes, which = np.unique(_rounded(before) + 1j * _rounded(now), return_inverse=True)
    reasons: Array = np.array([_change(pair.real, pair.imag) for pair in changes.tolist()], object)[which]
    if own:
        reasons[(before == 0) & (now != 0)] = own[0]
        reasons[now == 0] = own[1]
    return reasons


def _rounded(weights: Array) -> Array:
    """To hundredths of a percent, or to two digits where that is finer, as for one stock among thousands."""
    scale = 10 ** np.maximum(4, 1 - np.floor(np.log10(np.maximum(np.abs(weights), 1e-6))))
    return np.asarray(np.rint(weights * scale) / scale)


def _change(before: float, now: float) -> str:
    old, new = (f"{weight * 100 + 0.0:.3g}%" for weight in (before, now))
    return f"target of {new}" if old == new else f"target from {old} to {new}"
