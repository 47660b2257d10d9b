"""This module scores forecasts against outcomes. The "centre" is the expected return, and the "spread" is its range.

All scores but the rank correlation are computed from sums of per-forecast terms, which can be added up piece by piece.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.statistics.summary import defined
from bot.research.ranking import mean_correlation, rank_correlations
from data.bars import Matrix
from strategies.forecasting.calibration import LEVELS

LEAST_BARS = 60  # A verdict needs outcomes on this many rows.
# A verdict also needs this many stretches of overlapping forecasts, or its margin is itself mostly noise.
LEAST_STRETCHES = 30

Terms = dict[str, NDArray[Any]]
Sums = Mapping[str, float]
Scores = dict[str, float | None]


def centre_terms(expected: Matrix, outcome: Matrix) -> Terms:
    """Return the per-forecast terms whose sums give the R² and hit rate of expected returns.

    `moved` is the squared outcome, `missed` is the squared error, and `right` and `wrong` say whether the forecast had
    the outcome's sign. Both arguments are flat arrays.
    """
    return {
        "forecasts": np.ones(len(outcome)),
        "moved": outcome**2,
        "missed": (outcome - expected) ** 2,
        "right": expected * outcome > 0,
        "wrong": expected * outcome < 0,
    }


def spread_terms(quantiles: Sequence[Matrix], outcome: Matrix) -> Terms:
    """Return the per-forecast terms whose sums score the forecast range. `quantiles` has an array for each of LEVELS.

    The terms are the pinball loss, whether the outcome was inside the 90% range, and whether it was under each
    quantile.
    """
    misses = {level: outcome - quantile for level, quantile in zip(LEVELS, quantiles, strict=True)}
    return {
        "forecasts": np.ones(len(outcome)),
        "pinball": np.mean([np.maximum(level * miss, (level - 1) * miss) for level, miss in misses.items()], axis=0),
        "inside": (quantiles[0] <= outcome) & (outcome <= quantiles[-1]),
        **{f"under {level}": miss < 0 for level, miss in misses.items()},
    }


def centre_scores(sums: Sums, ranking: float | None) -> Scores:
    """Return the R² against "no change" and the hit rate from sums of `centre_terms`, with a given rank correlation."""
    return {
        "r2": ratio(sums["moved"] - sums["missed"], sums["moved"]),
        "rank_correlation": ranking,
        "hit_rate": ratio(sums["right"], sums["right"] + sums["wrong"]),
    }


def spread_scores(sums: Sums) -> Scores:
    """Return the mean pinball loss and how often the 90% range held the outcome, from sums of `spread_terms`."""
    return {"pinball": ratio(sums["pinball"], sums["forecasts"]), "coverage": ratio(sums["inside"], sums["forecasts"])}


def score_centre(expected: Matrix, outcome: Matrix) -> Scores:
    """Return the R², rank correlation and hit rate of `time × symbol` expected returns, where neither array is NaN."""
    scored = ~(np.isnan(expected) | np.isnan(outcome))
    sums = {name: each.sum() for name, each in centre_terms(expected.T[scored.T], outcome.T[scored.T]).items()}
    return centre_scores(sums, mean_correlation(rank_correlations(expected, outcome, scored)))


def score_spread(quantiles: Sequence[Matrix], outcome: Matrix) -> Scores:
    """Return the pinball loss and 90% coverage of forecast quantiles, one `time × symbol` array for each of LEVELS."""
    scored = ~np.isnan(outcome + quantiles[0])
    terms = spread_terms([quantile[scored] for quantile in quantiles], outcome[scored])
    return spread_scores({name: each.sum() for name, each in terms.items()})


def judge(by_bar: pd.DataFrame, closes: int) -> str:
    """Return the verdict on whether forecasts beat "no change" and the usual return, as a sentence without a subject.

    `by_bar` has each row's sums of `forecasts`, `moved`, `missed` and `missed by the usual`. Symbols move together, so
    a row counts as one observation. Forecasts that look several `closes` ahead overlap, and then a whole stretch of
    rows counts as one.
    """
    tested = by_bar[by_bar["forecasts"] > 0]
    stretch = 2 * closes - 1
    if not (moved := tested["moved"].sum()):
        return "has not been tested against a move yet."

    def lead_over(errors: str) -> tuple[float, float]:
        """Return the forecasts' lead in R², and its 95% margin, over the baseline whose squared errors are `errors`."""
        gains = np.bincount(np.arange(len(tested)) // stretch, tested[errors] - tested["missed"])
        return r2_and_margin(gains, moved)

    r2, margin = lead_over("moved")
    lead, lead_margin = lead_over("missed by the usual")
    if len(tested) < (needed := max(LEAST_BARS, LEAST_STRETCHES * stretch)):
        return (
            f'has too short a record to judge against "no change" (R² {r2:.2%}): '
            f"that takes forecasts on {needed:,} bars, and there are {len(tested):,}."
        )
    if r2 <= 0:
        return f'has no skill here: it does {"no better" if r2 == 0 else "worse"} than "no change" (R² {r2:.2%}).'
    if r2 < margin:
        return f'is ahead of "no change" by no more than luck could give (R² {r2:.2%} ± {margin:.2%}).'
    if lead <= lead_margin:
        return (
            f'is ahead of "no change" (R² {r2:.2%} ± {margin:.2%}), '
            f"but not clearly of the usual return alone (by {lead:.2%} ± {lead_margin:.2%})."
        )
    return f'beats "no change" (R² {r2:.2%} ± {margin:.2%}) and the usual return alone.'


def r2_and_margin(gains: NDArray[Any], total_squares: float) -> tuple[float, float]:
    """Return a difference in R² between two forecasts, and its 95% margin.

    `gains` has the difference in their squared errors for each independent block of time, and `total_squares` is the
    sum of the squared outcomes.
    """
    return gains.sum() / total_squares, 1.96 * gains.std() * len(gains) ** 0.5 / total_squares


def ratio(part: float, whole: float) -> float | None:
    """Return part / whole as a score, or None where that is undefined, as when there are no forecasts."""
    return defined(float(part / whole)) if whole else None
