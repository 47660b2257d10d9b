"""What a strategy should be measured against: doing nothing clever, in an account like its own."""

import numpy as np

from bot.engine.inputs.rates import yearly_rate
from bot.engine.result import Result, simulate
from bot.engine.statistics import metrics
from bot.engine.statistics.summary import Summary, rate_per_period, summarise
from strategies.loading import find


def plain_run(name: str, among: list[Result]) -> Result:
    """A built-in strategy with its defaults, over the dates of these results; one of them, if it is that already."""
    strategy, rules = find(name), among[0].rules.for_yardstick()
    for result in among:
        same = result.strategy.built_in and result.strategy.name == name
        if same and result.strategy.parameters == strategy.parameters and result.rules == rules:
            return result
    return simulate(strategy, among[0].bars, rules, among[0].first)


def at_same_exposure(result: Result, passive: Result) -> Summary:
    """Holding, scaled on every bar at no cost so that its average exposure is the result's. The rest is cash."""
    periods, rules = result.bars.periods_per_year, result.rules
    scale = metrics.ratio(result.statistics["exposure"], passive.statistics["exposure"]) or 0.0
    cash = rate_per_period(yearly_rate(result.bars, rules.interest, result.first), periods)
    growth = np.maximum(1 + cash + scale * (metrics.simple_returns(passive.growth) - cash), 0)
    return summarise(np.cumprod(np.append(result.cents[0], growth)), 0, periods, result.risk_free)
