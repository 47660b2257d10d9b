"""What a strategy should be measured against: doing nothing clever, in an account like its own."""

import numpy as np

from bot.engine.inputs.rates import cash_returns
from bot.engine.result import Result, simulate
from bot.engine.statistics import metrics
from bot.engine.statistics.summary import Summary, summarise
from strategies.loading import find


def yardstick_result(name: str, results: list[Result]) -> Result:
    """Backtest a built-in strategy with its defaults, on the dates and costs of these results, to compare them with.

    If one of the results is that very backtest, it is returned instead.
    """
    strategy = find(name)
    rules = results[0].rules.for_yardstick()
    for result in results:
        same = result.strategy.built_in and result.strategy.name == name
        if same and result.strategy.parameters == strategy.parameters and result.rules == rules:
            return result
    return simulate(strategy, results[0].bars, rules, results[0].first)


def at_same_exposure(result: Result, passive: Result) -> Summary:
    """Return the figures of holding, had it been as little invested on average as `result` was.

    The `passive` result is scaled on every bar at no cost, and the rest of the account earns the interest on cash.
    """
    scale = metrics.ratio(result.statistics["exposure"], passive.statistics["exposure"]) or 0.0
    cash = cash_returns(result.bars, result.rules.interest, result.first)
    growth = np.maximum(1 + cash + scale * (metrics.simple_returns(passive.growth) - cash), 0)
    return summarise(np.cumprod(np.append(result.cents[0], growth)), 0, result.basis, was_invested=scale > 0)
