"""Trades the same targets at other costs, to show how much of a result survives paying more to trade."""

import math
from dataclasses import replace
from typing import NamedTuple

from bot.engine.result import Result, simulate
from bot.engine.statistics.summary import Summary

LEVELS = (0, 5, 10, 25, 50)  # basis points a side
MOST_BPS = 1000  # the highest cost that the rules allow


class CostSensitivity(NamedTuple):
    """How a result changes with the cost of trading.

    A cost is in basis points a side, and stands in for the fee, the slippage and the impact. The volume cap still
    holds.
    """

    summaries: dict[int, Summary]  # at each of LEVELS
    break_even_bps: float | None  # 0 if there is no profit to lose, infinite if over MOST_BPS, None without a fill


def cost_sensitivity(result: Result) -> CostSensitivity:
    """Trade a result's targets again at each of the `LEVELS` of cost, and find the cost at which its profit is gone."""
    summaries = {level: _summary_at(result, level) for level in LEVELS}
    return CostSensitivity(summaries, _break_even(result, summaries) if result.fill_count else None)


def _summary_at(result: Result, bps: float) -> Summary:
    """Return the summary of a result's own targets, traded at a cost of `bps` basis points a side."""
    rules = replace(result.rules, fee_bps=0.0, slippage_bps=bps)
    return simulate(result.strategy, result.bars, rules, result.first, result.plan).summary


def _break_even(result: Result, summaries: dict[int, Summary]) -> float:
    """Return the cost in basis points at which the total return is 0, starting from the `summaries` at known costs.

    Log growth is almost linear in cost, so interpolation closes in within a few backtests.
    """
    growth = {float(bps): _log_growth(summary) for bps, summary in summaries.items()}
    if growth[0] <= 0:
        return 0.0
    if min(growth.values()) > 0:
        growth[MOST_BPS] = _log_growth(_summary_at(result, MOST_BPS))
        if growth[MOST_BPS] > 0:
            return math.inf
    for _ in range(12):
        high = min(bps for bps in growth if growth[bps] <= 0)
        low = max(bps for bps in growth if bps < high)
        # An account that ran dry has left the line, and only says that the answer is lower.
        share = growth[low] / (growth[low] - growth[high]) if growth[high] > -5 else 0.25
        guess = low + (high - low) * share
        growth[guess] = _log_growth(_summary_at(result, guess))
        if abs(growth[guess]) < 1e-3 * growth[0]:
            break
    return guess


def _log_growth(summary: Summary) -> float:
    """Return the logarithm of an account's growth, with a floor for an account that lost everything."""
    return math.log(max(1 + summary.total_return, 1e-12))
