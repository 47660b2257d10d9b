"""How forecasts are scored. All but the rank correlation come from sums, which can be added up piece by piece."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.statistics.summary import defined
from data.bars import Matrix
from sinnbot_runtime.threads import run_all, thread_count
from strategies.forecasting.calibration import LEVELS

LEAST_TO_RANK = 5  # symbols on a bar
RANKED_CELLS = 2**19  # at a time
LEAST_BARS = 60  # with an outcome, for a verdict
LEAST_STRETCHES = 30  # of overlapping forecasts: with fewer, the margin is itself mostly noise

Terms = dict[str, NDArray[Any]]
Sums = Mapping[str, float]
Scores = dict[str, float | None]


def centre_terms(expected: Matrix, outcome: Matrix) -> Terms:
    return {
        "forecasts": np.ones(len(outcome)),
        "moved": outcome**2,
        "missed": (outcome - expected) ** 2,
        "right": expected * outcome > 0,
        "wrong": expected * outcome < 0,
    }


def spread_terms(quantiles: Sequence[Matrix], outcome: Matrix) -> Terms:
    misses = {level: outcome - quantile for level, quantile in zip(LEVELS, quantiles, strict=True)}
    return {
        "forecasts": np.ones(len(outcome)),
        "pinball": np.mean([np.maximum(level * miss, (level - 1) * miss) for level, miss in misses.items()], axis=0),
        "inside": (quantiles[0] <= outcome) & (outcome <= quantiles[-1]),
        **{f"under {level}": miss < 0 for level, miss in misses.items()},
    }


def centre_scores(sums: Sums, ranking: float | None) -> Scores:
    """R² against "no change", the rank correlation as given, and the hit rate on moves."""
    return {
        "r2": ratio(sums["moved"] - sums["missed"], sums["moved"]),
        "rank_correlation": ranking,
        "hit_rate": ratio(sums["right"], sums["right"] + sums["wrong"]),
    }


def spread_scores(sums: Sums) -> Scores:
    """The pinball loss over LEVELS, and how often the 90% range held the outcome."""
    return {"pinball": ratio(sums["pinball"], sums["forecasts"]), "coverage": ratio(sums["inside"], sums["forecasts"])}


def score_centre(expected: Matrix, outcome: Matrix) -> Scores:
    """Of `time × symbol` arrays."""
    scored = ~(np.isnan(expected) | np.isnan(outcome))
    sums = {name: each.sum() for name, each in centre_terms(expected.T[scored.T], outcome.T[scored.T]).items()}
    return centre_scores(sums, rank_correlation(expected, outcome, scored))


def score_spread(quantiles: Sequence[Matrix], outcome: Matrix) -> Scores:
    scored = ~np.isnan(outcome + quantiles[0])
    terms = spread_terms([quantile[scored] for quantile in quantiles], outcome[scored])
    return spread_scores({name: each.sum() for name, each in terms.items()})


def rank_correlation(expected: Matrix, outcome: Matrix, scored: NDArray[np.bool_]) -> float | None:
    """Spearman's across the scored symbols, averaged over the bars that have enough of them."""
    wide, step = np.flatnonzero(scored.sum(axis=1) >= LEAST_TO_RANK), max(1, RANKED_CELLS // scored.shape[1])

    def of_part(part: int, _: object) -> tuple[float, bool]:
        rows = wide[part * step : (part + 1) * step]
        cells = np.ix_(rows, np.flatnonzero(scored[rows].any(axis=0)))  # on a ragged market, half of the columns
        a, b = (_ranks(values[cells], scored[cells]) for values in (expected, outcome))
        spread = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
        return np.sum((a * b).sum(axis=1) / np.maximum(spread, 1e-9)), bool(spread.any())

    parts = run_all(of_part, math.ceil(len(wide) / step), thread_count(None))
    return float(sum(total for total, _ in parts) / len(wide)) if any(varies for _, varies in parts) else None


def _ranks(values: Matrix, scored: NDArray[np.bool_]) -> Matrix:
    """Less each row's mean, and 0 where not scored. Ties share theirs. pandas takes several times as long."""
    values, starts = np.where(scored, values, np.inf), np.arange(0, values.size, values.shape[1])[:, None]
    order = (values.argsort(axis=1) + starts).ravel()
    rising = values.take(order)
    is_new = np.append(True, rising[1:] != rising[:-1])
    is_new[starts] = True
    firsts = np.flatnonzero(is_new)
    tied, places = np.diff(firsts, append=values.size), np.empty(values.shape)
    places.ravel()[order] = np.repeat(firsts + (tied - 1) / 2, tied)
    return np.where(scored, places - (starts + (scored.sum(axis=1, keepdims=True) - 1) / 2), 0)


def judge(by_bar: pd.DataFrame, closes: int) -> str:
    """Whether forecasts beat "no change" and the usual return alone, as a sentence without its subject.

    `by_bar` has the sums `forecasts`, `moved`, `missed` and `missed by the usual`. Symbols move together, so a bar is
    one observation. So is a stretch of bars whose forecasts overlap.
    """
    tested, stretch = by_bar[by_bar["forecasts"] > 0], 2 * closes - 1
    if not (moved := tested["moved"].sum()):
        return "has not been tested against a move yet."

    def lead_over(errors: str) -> tuple[float, float]:
        gains = np.bincount(np.arange(len(tested)) // stretch, tested[errors] - tested["missed"])
        return gains.sum() / moved, 1.96 * gains.std() * len(gains) ** 0.5 / moved

    (r2, margin), (lead, lead_margin) = lead_over("moved"), lead_over("missed by the usual")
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


def ratio(part: float, whole: float) -> float | None:
    return defined(float(part / whole)) if whole else None
