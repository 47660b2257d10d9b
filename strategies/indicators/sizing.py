"""This module sizes a portfolio by risk: it sets weights once a period, from the returns of the bars before."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from data.bars import Bars, Matrix
from data.timeline import periods_per_year
from sinnbot_runtime.errors import InputError
from strategies.constants import TOLERANCE
from strategies.context import request_rebalances
from strategies.eligibility import Mask, as_of_last_bar, eligible, listed
from strategies.indicators import allocation
from strategies.indicators.events import latest
from strategies.indicators.rebalancing import broadcast_to_bars, keep_until_next, rebalance_rows
from strategies.indicators.windows import check_window

Indexes = NDArray[np.int64]

_ARGUMENTS = """

The result is `time × symbol` targets. They are set and traded back to on the bars that `rebalance` chooses for `every`
and `on`, from the last `window` returns. They add up to 1 over the members that have that much history, and for which
the condition `among` is above 0. No weight exceeds `max_weight`, and what cannot be placed under it stays in cash.
`shrink` is from 0, for the sample covariance, to 1, for equal and unrelated risks. None is Ledoit and Wolf's estimate.
"""


def _weighting(name: str, allocate: Callable[[Matrix, Matrix, float], Matrix], summary: str) -> Callable[..., Matrix]:
    """Make the building block `name`, which calls one of the allocators in `allocation` on each rebalance date."""

    def weighting(
        bars: Bars,
        among: ArrayLike | None = None,
        window: int = 252,
        every: str = "month",
        shrink: float | None = None,
        max_weight: float = 1,
        on: str = "first",
    ) -> Matrix:
        rows = _requested_rows(name, bars, every, on)
        if not (shrink is None or 0 <= shrink <= 1):
            raise InputError(f"shrink is from 0 to 1, or None for Ledoit and Wolf's estimate, not {shrink!r}.")
        if not 0 < max_weight <= 1:
            raise InputError(f"max_weight is a share of the account, above 0 and at most 1, not {max_weight!r}.")
        picked = eligible(bars)
        if among is not None:
            condition = broadcast_to_bars(among, bars, f"{name} needs values for among")
            # A symbol whose market is shut stays picked if it was picked on its last bar.
            picked = picked & (np.fmax(condition, as_of_last_bar(condition, bars.close)) > 0)
        weights = np.zeros((len(rows), len(bars.symbols)))
        for date, columns, returns, _ in _recent_returns(name, bars, rows, picked, window):
            moves = np.ptp(returns, axis=0) > TOLERANCE  # a frozen price would pass for a holding without risk
            columns = columns[moves]
            returns = returns.compress(moves, axis=1)
            if len(columns) * max_weight <= 1:
                weights[date, columns] = max_weight
            else:
                covariance = allocation.shrunk_covariance(returns, shrink)
                weights[date, columns] = allocate(returns, covariance, float(max_weight))
        return _as_targets(weights, rows, bars, like=among)

    weighting.__name__ = weighting.__qualname__ = name
    weighting.__doc__ = summary + _ARGUMENTS
    return weighting


inverse_volatility = _weighting(
    "inverse_volatility", allocation.by_inverse_volatility, "Hold each symbol in proportion to 1 / its volatility."
)
min_variance = _weighting(
    "min_variance", allocation.by_least_variance, "Hold the long-only portfolio that has the least variance."
)
risk_parity = _weighting(
    "risk_parity", allocation.by_equal_risk, "Hold the portfolio to whose variance each symbol contributes equally."
)
hrp = _weighting(
    "hrp", allocation.by_clusters, "Share risk between clusters of correlated symbols: hierarchical risk parity."
)


def target_volatility(
    weights: ArrayLike,
    bars: Bars,
    yearly: float,
    window: int = 63,
    every: str = "month",
    gross_limit: float = 1,
    on: str = "first",
) -> Matrix:
    """Scale `weights` so that the portfolio would have had the volatility `yearly` over the last `window` returns.

    The scale is set whenever the weights change, and on the bars that `rebalance` chooses for `every` and `on`. It
    never takes the gross weight over `gross_limit`. A symbol with too little history to measure its risk gets 0.
    """
    rows = _requested_rows("target_volatility", bars, every, on)
    if not 0 < yearly < 2:
        raise InputError(f"yearly is a volatility above 0 and under 2, such as 0.1 for 10% a year, not {yearly!r}.")
    if not 0 < gross_limit < np.inf:
        raise InputError(f"gross_limit is a number above 0, such as 1 for no borrowing, not {gross_limit!r}.")
    given = broadcast_to_bars(weights, bars, "target_volatility needs weights")
    # As in the engine, a target stands through a NaN, and one on a row where the symbol has no bar is ignored.
    standing = latest(np.where(np.isnan(bars.close), np.nan, given))
    standing = np.where(eligible(bars) & ~np.isnan(standing), standing, 0)
    rows = np.union1d(rows, np.flatnonzero(np.diff(standing, axis=0).any(axis=1)) + 1)
    scaled = np.zeros((len(rows), len(bars.symbols)))
    for date, columns, returns, history in _recent_returns("target_volatility", bars, rows, standing != 0, window):
        held = standing[rows[date], columns]
        # A window of intraday bars may be too short to show how many bars a day has.
        bars_a_year = periods_per_year(bars.times[history if bars.intraday else history[-len(returns) :]])
        volatility = np.std(returns @ held, ddof=1) * np.sqrt(bars_a_year)
        scaled[date, columns] = held / max(volatility / yearly, np.abs(held).sum() / gross_limit)
    return _as_targets(scaled, rows, bars, like=weights)


def _requested_rows(name: str, bars: Bars, every: str, on: str) -> Indexes:
    """Return the rebalance rows of the building block `name`, and have the account traded back to its targets there."""
    if not isinstance(bars, Bars):
        raise InputError(f"{name} needs the bars, not a {type(bars).__name__}.")
    rows = rebalance_rows(bars, every, on)
    request_rebalances(bars, rows)
    return rows


def _recent_returns(
    name: str, bars: Bars, rows: Indexes, picked: Mask, window: int
) -> Iterator[tuple[int, Indexes, Matrix, Indexes]]:
    """Yield the last `window` returns of the `picked` symbols on each of the `rows` where any of them has that many.

    Each item has the place in `rows`, the symbols' columns, their `time × symbol` returns, and the rows so far on which
    a picked symbol had a bar. Only those rows count, so other symbols' trading days change nothing. A missing bar has a
    return of 0 and the next bar has the whole move. A symbol must have been listed throughout the window.
    """
    window = check_window(name, window, least=2)
    has_bar = ~np.isnan(bars.close)
    prices = np.where(listed(bars), as_of_last_bar(bars.close, bars.close), np.nan).copy("C")
    for date, row in enumerate(rows):
        columns = np.flatnonzero(picked[row])
        history = np.flatnonzero(has_bar[: row + 1, columns].any(axis=1))
        recent = prices[history[-window - 1 :]][:, columns]
        complete = (recent > 0).all(axis=0)
        if len(history) > window and complete.any():
            recent = recent[:, complete]
            yield date, columns[complete], recent[1:] / recent[:-1] - 1, history


def _as_targets(weights: Matrix, rows: Indexes, bars: Bars, like: object) -> Matrix:
    """Spread the weights that were set on `rows` over all the bars, as a DataFrame if `like` is a pandas object.

    The rows before the first holding are the warm-up, and are NaN.
    """
    weights[~np.logical_or.accumulate(weights.any(axis=1))] = np.nan
    targets = keep_until_next(weights, rows, bars)
    return cast(Matrix, bars.frame(targets)) if isinstance(like, pd.DataFrame | pd.Series) else targets
