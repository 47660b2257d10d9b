"""This module says in words why each order was made."""

from collections.abc import Mapping, Sequence

import numpy as np

from bot.engine.kernel.codes import WORDS, Reason, words
from bot.engine.kernel.records import Array
from data.bars import Bars
from strategies.targets import Plan, targets_in_force_at


def words_of(enumeration: type, codes: Array) -> Array:
    """Return the text of each of an array of codes, such as the `Reason` of each entry of a ledger."""
    return np.array(WORDS[enumeration], object).take(codes)


def reasons_of(entries: Array, bars: Bars, plans: Mapping[int, Plan], wording: tuple[str, str] | None) -> Array:
    """Return why the order behind each ledger entry was made: a change of target, a step's signals, or a rule.

    `plans` maps a row to the plan that decides from that row on. `wording` is the strategy's own pair of phrases for
    entering and for leaving, if it has one.
    """
    reasons = words_of(Reason, entries["reason"])
    starts = sorted(plans)
    stage = np.maximum(np.searchsorted(starts, entries["decided"], "right") - 1, 0)
    for number, start in enumerate(starts):
        plan = plans[start]
        if plan.signals:
            for i in np.flatnonzero((stage == number) & (entries["reason"] == Reason.SIGNAL)):
                symbol = int(entries["symbol"][i])
                row = int(entries["decided"][i])
                if seen := plan.signals.describe(symbol, row, bars.close[row, symbol]):
                    reasons[i] = f"signal: {seen}"
        elif (chosen := (stage == number) & (entries["reason"] == Reason.TARGET)).any():
            reasons[chosen] = _of_targets(entries[chosen], bars, plan, wording)
    return reasons


def _of_targets(entries: Array, bars: Bars, plan: Plan, wording: tuple[str, str] | None) -> Array:
    """Return the reason for each entry whose order followed a target, from the target's change on the deciding row."""
    row = entries["decided"]
    symbol = entries["symbol"]
    before, now = (np.nan_to_num(targets_in_force_at(plan.targets, bars, rows, symbol)) for rows in (row - 1, row))
    # A newcomer's target rises because it joined, whatever the strategy saw on that bar.
    joined = ~bars.members[np.maximum(row - 1, 0), symbol]
    reasons = np.where(joined, target_reasons(before, now, None), target_reasons(before, now, wording))
    reasons[~bars.members[row, symbol]] = words(Reason.NOT_A_MEMBER)
    return reasons


def target_reasons(before: Array, now: Array, wording: Sequence[str] | None) -> Array:
    """Return a phrase such as "target from 0% to 50%" for each pair of a target a bar `before` and the target `now`.

    If the strategy has its own `wording`, the first phrase is used for entries and the second for exits.
    """
    # Each pair becomes one complex number, so that each distinct change is put into words only once.
    changes, which = np.unique(_rounded(before) + 1j * _rounded(now), return_inverse=True)
    reasons: Array = np.array([_change(pair.real, pair.imag) for pair in changes.tolist()], object)[which]
    if wording:
        reasons[(before == 0) & (now != 0)] = wording[0]
        reasons[now == 0] = wording[1]
    return reasons


def _rounded(weights: Array) -> Array:
    """Round weights to hundredths of a percent, or to two digits where that is finer, as for one stock of thousands."""
    scale = 10 ** np.maximum(4, 1 - np.floor(np.log10(np.maximum(np.abs(weights), 1e-6))))
    return np.asarray(np.rint(weights * scale) / scale)


def _change(before: float, now: float) -> str:
    """Return a change of target in words, such as "target from 0% to 50%", or "target of 50%" if both read alike."""
    old, new = (f"{weight * 100 + 0.0:.3g}%" for weight in (before, now))
    return f"target of {new}" if old == new else f"target from {old} to {new}"
