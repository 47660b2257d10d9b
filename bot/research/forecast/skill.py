"""The forecaster's out-of-sample record."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.statistics.summary import defined
from bot.research.caveats import tuning_note
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.forecasting.calibration import LEVELS, LOCAL
from strategies.forecasting.forecaster import NEEDS, Forecast, forecast_with
from strategies.forecasting.training import Hyperparameters
from strategies.indicators.technical import lag

COLUMNS = tuple(f"q{round(level * 100):02}" for level in LEVELS)
LEAST_TO_RANK = 5  # symbols on a bar
LEAST_BARS = 60  # with an outcome, for a verdict
LEAST_STRETCHES = 30  # of overlapping forecasts: with fewer, the margin is itself mostly noise
LIQUID = 1_000_000  # traded in a day, in the prices' own currency
LIQUID_DAYS = 63  # over which that is the median
LEAST_MIX = 0.01  # of the forecasts, in each of the liquid and the thin, for their scores to be given apart


@dataclass(frozen=True, eq=False, repr=False)
class Skill:
    """Forecasts made from row `first` on, against what the close turned out to be."""

    bars: Bars
    forecast: Forecast
    first: int

    @classmethod
    def of(cls, bars: Bars, parameters: Mapping[str, Any], first: int | None = None) -> "Skill":
        """`parameters` are those of `neural`."""
        return cls.of_forecast(bars, forecast_with(bars, Hyperparameters.among(parameters)), first)

    @classmethod
    def of_forecast(cls, bars: Bars, made: Forecast, first: int | None = None) -> "Skill":
        rows = np.flatnonzero((bars.members & ~np.isnan(made.expected)).any(axis=1))
        if not len(rows):
            raise InputError(f"Too little history: the network needs {NEEDS}, and there are {len(bars):,}.")
        return cls(bars, made, max(first or 0, int(rows[0])))

    @cached_property
    def made(self) -> NDArray[np.bool_]:
        """`time × symbol`: the forecasts that count, which are those of members from row `first` on."""
        made = self.bars.members & ~np.isnan(self.forecast.expected)
        made[: self.first] = False
        return made

    @cached_property
    def outcome(self) -> Matrix:
        """The return to the close that was forecast, counted in the symbol's own bars. NaN where no forecast counts."""
        changes = lag(self.bars.close[::-1], self.forecast.closes)[::-1] / self.bars.close - 1
        return np.where(self.made, changes, np.nan)

    @property
    def target(self) -> str:
        """What is forecast, in words."""
        return "next close" if self.forecast.closes == 1 else f"close in {self.forecast.closes} bars"

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The count of `forecasts`, the share of moves that were up, and the centre's and the spread's scores."""
        return self._scores(self.outcome)

    @cached_property
    def by_liquidity(self) -> dict[str, dict[str, Any]]:
        """`scores` and the `verdict`, for the `liquid` and the `thin` apart. Empty unless there are both.

        A thin stock's close bounces between bid and ask, which is easy to forecast and cannot be traded.
        """
        traded, scored = daily_value_traded(self.bars), np.count_nonzero(~np.isnan(self.outcome))
        groups = {"liquid": traded >= LIQUID, "thin": traded < LIQUID}
        outcomes = {name: np.where(cells, self.outcome, np.nan) for name, cells in groups.items()}
        if any(np.count_nonzero(~np.isnan(outcome)) <= LEAST_MIX * scored for outcome in outcomes.values()):
            return {}
        return {
            name: self._scores(outcome) | {"verdict": judge(self.forecast.expected, outcome, self.forecast.closes)}
            for name, outcome in outcomes.items()
        }

    @cached_property
    def quantiles(self) -> list[Matrix]:
        return [self.forecast.quantile(level) for level in LEVELS]

    @cached_property
    def calibration(self) -> dict[float, float | None]:
        """For each level, how often the close was under that quantile."""
        scored = ~np.isnan(self.outcome)
        return {level: _mean((self.outcome < q)[scored]) for level, q in zip(LEVELS, self.quantiles, strict=True)}

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """`r2` and `coverage` of the 90% range, indexed by year."""
        rows = pd.DataFrame({name: np.nansum(cells, axis=1) for name, cells in self._tallies().items()})
        years = rows.groupby(self.bars.times.year).sum()
        return _rates(years[years["moved"] > 0])[["r2", "coverage"]].rename_axis("year")

    @cached_property
    def by_symbol(self) -> pd.DataFrame:
        """Each symbol's own record: `forecasts`, `r2`, `hit_rate` and `coverage`."""
        sums = pd.DataFrame(
            {name: np.nansum(cells, axis=0) for name, cells in self._tallies().items()}, self.bars.symbols
        )
        return _rates(sums[sums["forecasts"] > 0]).rename_axis("symbol")

    @cached_property
    def sentence(self) -> str:
        """Whether the forecasts beat "no change"; and in the liquid symbols alone, if some are thin."""
        overall = judge(self.forecast.expected, self.outcome, self.forecast.closes)
        if not self.by_liquidity:
            return overall
        liquid = self.by_liquidity["liquid"]["verdict"].removeprefix("The network ")
        return f"{overall} In liquid symbols alone, which trade {LIQUID:,} or more a day, it {liquid}"

    @property
    def caveats(self) -> list[str]:
        return [note for note in (tuning_note(self.bars, self.first), self._unused_note()) if note]

    def history(self, symbol: str | None = None) -> pd.DataFrame:
        """One row per forecast, of one symbol or all: the last bar known, then the forecast close in its units."""
        made = self.made if symbol is None else self.made & (np.array(self.bars.symbols) == symbol)
        return self._prices(*np.nonzero(made))

    def latest(self) -> pd.DataFrame:
        """The newest forecast of each symbol that is still a member, in the form of `history`."""
        made = self.bars.members & ~np.isnan(self.forecast.expected)
        columns = np.flatnonzero(made.any(axis=0) & self.bars.members[-1])
        return self._prices(len(made) - 1 - made[::-1].argmax(axis=0)[columns], columns)

    def _unused_note(self) -> str | None:
        """If the user gave features or a model, and no expected return owes anything to them."""
        setup = self.forecast.setup
        if setup.model is None and not setup.own:
            return None
        if any(fit.calibration.shares[LOCAL].any() for fit in self.forecast.fits):
            return None
        return (
            f"Your {'features' if setup.model is None else 'model'} had no say in the expected returns. "
            "That takes about 380 bars, and earlier predictions that came partly true."
        )

    def _tallies(self) -> dict[str, NDArray[Any]]:
        outcome, expected, (low, *_, high) = self.outcome, self.forecast.expected, self.quantiles
        return {
            "forecasts": ~np.isnan(outcome),
            "inside": (low <= outcome) & (outcome <= high),
            "right": expected * outcome > 0,
            "wrong": expected * outcome < 0,
            "missed": (outcome - expected) ** 2,
            "moved": outcome**2,
        }

    def _scores(self, outcome: Matrix) -> dict[str, Any]:
        moves = outcome[np.abs(outcome) > 0]
        return {
            "forecasts": int(np.count_nonzero(~np.isnan(outcome))),
            **score_centre(self.forecast.expected, outcome),
            "always_up": _mean(moves > 0),
            **score_spread(self.quantiles, outcome),
        }

    def _prices(self, row: Any, column: Any) -> pd.DataFrame:
        close = self.bars.traded.close[row, column]
        changes = dict(zip(("expected", *COLUMNS), (self.forecast.expected, *self.quantiles), strict=True))
        where = {"time": self.bars.times[row], "symbol": np.array(self.bars.symbols, object)[column], "close": close}
        return pd.DataFrame(where | {name: close * (1 + change[row, column]) for name, change in changes.items()})


def _rates(sums: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "forecasts": sums["forecasts"],
            "r2": 1 - sums["missed"] / sums["moved"].where(sums["moved"] > 0),
            "hit_rate": sums["right"] / (sums["right"] + sums["wrong"]),
            "coverage": sums["inside"] / sums["forecasts"],
        }
    )


def daily_value_traded(bars: Bars) -> Matrix:
    """Price times volume for a day, as the median of the bars up to each one. NaN where no volume is reported."""
    bars_a_day = bars.periods_per_year / 252
    value = bars.frame(bars.traded.close * bars.traded.volume)
    median = value.rolling(max(1, round(LIQUID_DAYS * bars_a_day)), min_periods=1).median().to_numpy()
    reported = np.nansum(bars.traded.volume, axis=0) > 0  # an index's is always 0
    return np.where(reported, median * bars_a_day, np.nan)


def score_centre(expected: Matrix, outcome: Matrix) -> dict[str, float | None]:
    """R² against "no change", the mean rank correlation across symbols on a bar, and the hit rate on moves."""
    expected = np.where(np.isnan(outcome), np.nan, expected)
    outcome = np.where(np.isnan(expected), np.nan, outcome)
    moved, called = np.nansum(outcome**2), np.abs(expected * outcome) > 0
    wide = np.count_nonzero(~np.isnan(outcome), axis=1) >= LEAST_TO_RANK
    a, b = (pd.DataFrame(values[wide]).rank(axis=1).to_numpy() for values in (expected, outcome))
    a, b = (ranks - np.nanmean(ranks, axis=1, keepdims=True) for ranks in (a, b))
    spread = np.sqrt(np.nansum(a * a, axis=1) * np.nansum(b * b, axis=1))
    return {
        "r2": defined(1 - np.nansum((outcome - expected) ** 2) / moved) if moved else None,
        "rank_correlation": _mean(np.nansum(a * b, axis=1) / np.maximum(spread, 1e-9)) if spread.any() else None,
        "hit_rate": _mean((expected * outcome > 0)[called]),
    }


def score_spread(quantiles: list[Matrix], outcome: Matrix) -> dict[str, float | None]:
    """The pinball loss over LEVELS, and how often the 90% range held the outcome."""
    scored = ~np.isnan(outcome + quantiles[0])
    misses = np.array([(outcome - quantile)[scored] for quantile in quantiles])
    levels = np.array(LEVELS)[:, None]
    return {
        "pinball": _mean(np.maximum(levels * misses, (levels - 1) * misses)),
        "coverage": _mean((misses[0] >= 0) & (misses[-1] <= 0)),
    }


def judge(expected: Matrix, outcome: Matrix, closes: int = 1) -> str:
    """Whether the forecasts beat "no change", in a sentence.

    Symbols move together, so a bar is one observation. So is a stretch of bars whose forecasts overlap.
    """
    scored = ~np.isnan(outcome + expected)
    moved = np.sum(outcome[scored] ** 2)
    if not moved:
        return "No forecast has been tested against a move yet."
    gains = np.nansum(outcome**2 - (outcome - expected) ** 2, axis=1)[scored.any(axis=1)]
    tested, stretch = len(gains), 2 * closes - 1
    gains = np.bincount(np.arange(tested) // stretch, gains)
    r2, margin = gains.sum() / moved, 1.96 * gains.std() * len(gains) ** 0.5 / moved
    if tested < (needed := max(LEAST_BARS, LEAST_STRETCHES * stretch)):
        return (
            f'The network has too short a record to judge against "no change" (R² {r2:.2%}): '
            f"that takes forecasts on {needed:,} bars, and there are {tested:,}."
        )
    if r2 <= 0:
        how = "no better" if r2 == 0 else "worse"
        return f'The network has no skill here: it does {how} than "no change" (R² {r2:.2%}).'
    if r2 < margin:
        return f'The network is ahead of "no change" by no more than luck could give (R² {r2:.2%} ± {margin:.2%}).'
    return f'The network beats "no change" (R² {r2:.2%} ± {margin:.2%}).'


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if np.size(values) else None
