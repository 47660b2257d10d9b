"""The record of a user's own forecasts, once they have passed the look-ahead check."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bot.research.forecast.skill import Skill
from bot.research.run import define_run
from bot.research.setup import refuse_look_ahead, span
from data.bars import Bars, Matrix, WatchSources
from data.members import MembersSource
from data.series.reading import SeriesSources
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.forecasting.forecaster import Forecast, forecast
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
    """The out-of-sample record of a function (or "file.py:function") that takes the bars and returns a `Forecast`.

    `start` is the first forecast that counts. The other keywords are as in `backtest`.
    """
    chosen = define_run(forecaster, set, seed=seed).strategy
    bars, first = span(bars, start, end, members, series, watch)
    made = _forecast(chosen, bars)
    if check and chosen.function is not forecast:
        refuse_look_ahead(_as_strategy(chosen), bars)
    return Skill.of_forecast(bars, made, first)


def _forecast(forecaster: Strategy, bars: Bars) -> Forecast:
    made = forecaster.call(bars)
    if not isinstance(made, Forecast) or made.stored.expected.shape != bars.traded.shape:
        raise InputError(f"{forecaster.name} must return what `strategies.forecast` gives for the bars that it gets.")
    return made


def _as_strategy(forecaster: Strategy) -> Strategy:
    """With targets that move if either the centre or the range does."""

    def targets(bars: Bars, **_: Any) -> Matrix:
        made = _forecast(forecaster, bars)
        return np.asarray(made.expected + made.scale)

    return replace(forecaster, function=targets, reload=None)
