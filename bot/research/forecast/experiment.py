"""`bot.score` checks a user's own forecasting function for look-ahead, and scores its forecasts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bot.research.forecast.skill import Skill
from bot.research.run import define_run
from bot.research.setup import refuse_look_ahead, span
from data.bars import Bars, Matrix, WatchSources
from data.members import MembersSource
from data.readers.series import SeriesSources
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.forecasting.forecaster import Forecast, forecast, is_forecast_of
from strategies.loading import StrategyLike


def score(
    forecaster: StrategyLike,
    bars: Bars,
    *,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
) -> Skill:
    """Return the out-of-sample record of a function (or "file.py:function") that takes bars and returns a `Forecast`.

    `start` is the first forecast that counts. The other keywords are as in `backtest`.
    """
    strategy = define_run(forecaster, set, seed=seed).strategy
    bars, first = span(bars, start, end, members, series, watch)
    result = _call_forecaster(strategy, bars)
    if check and strategy.function is not forecast:
        refuse_look_ahead(_as_strategy(strategy), bars)
    return Skill.of_forecast(bars, result, first)


def _call_forecaster(forecaster: Strategy, bars: Bars) -> Forecast:
    """Call the user's forecasting function, and raise InputError unless it returns a `Forecast` of these bars."""
    result = forecaster.call(bars)
    if not is_forecast_of(result, bars):
        raise InputError(f"{forecaster.name} must return what `strategies.forecast` gives for the bars that it gets.")
    return result


def _as_strategy(forecaster: Strategy) -> Strategy:
    """Wrap a forecasting function as a strategy, so that the look-ahead check for strategies can test it."""

    def targets(bars: Bars, **_: Any) -> Matrix:
        """Return stand-in targets that change whenever the forecast's expected return or its scale changes."""
        result = _call_forecaster(forecaster, bars)
        return np.asarray(result.expected + result.scale)

    return replace(forecaster, function=targets, reload=None)
