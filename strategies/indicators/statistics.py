"""This module holds the rolling statistics: the z-score of one series, and the beta and the correlation of two."""

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Matrix
from strategies.arrays import as_numbers
from strategies.indicators.cache import cached
from strategies.indicators.pandas_support import labelled
from strategies.indicators.technical import rolling_std, sma


@cached
@labelled
def zscore(values: ArrayLike, window: int = 20) -> Matrix:
    """Return how many sample standard deviations each value is above the mean of the last `window` bars.

    The result is 0 if all the values in the window are equal.
    """
    deviation = rolling_std(values, window)
    return np.divide(as_numbers(values) - sma(values, window), deviation, out=deviation * 0, where=deviation != 0)


@labelled
def rolling_beta(values: ArrayLike, market: ArrayLike, window: int = 63) -> Matrix:
    """Return the regression slope of `values` on `market`, over the last `window` bars on which both have a number.

    Pass returns, not prices.
    """
    values, market = _common_bars(values, market)
    return _ratio(_rolling_covariance(values, market, window), rolling_std(market, window) ** 2)


@labelled
def rolling_correlation(a: ArrayLike, b: ArrayLike, window: int = 63) -> Matrix:
    """Return Pearson's correlation of `a` and `b`, over the last `window` bars on which both have a number.

    The result is NaN if either is constant in the window.
    """
    a, b = _common_bars(a, b)
    return np.clip(_ratio(_rolling_covariance(a, b, window), rolling_std(a, window) * rolling_std(b, window)), -1, 1)


def _common_bars(a: ArrayLike, b: ArrayLike) -> tuple[Matrix, Matrix]:
    """Return `a` and `b` in one shape, each with NaN wherever either is NaN, so that their windows hold the same bars.

    A single column is repeated for every symbol.
    """
    a = as_numbers(a)
    b = as_numbers(b)
    if a.ndim != b.ndim:
        a = a.reshape(len(a), -1)
        b = b.reshape(len(b), -1)
    missing = np.isnan(a) | np.isnan(b)
    return np.where(missing, np.nan, a), np.where(missing, np.nan, b)


def _rolling_covariance(a: Matrix, b: Matrix, window: int) -> Matrix:
    """Return the sample covariance of `a` and `b` over the last `window` bars. Both must be NaN in the same places."""
    a = _minus_first_value(a)
    b = _minus_first_value(b)
    with np.errstate(invalid="ignore"):
        products = sma(a * b, window) - sma(a, window) * sma(b, window)
    return products * (window / max(window - 1, 1))


def _minus_first_value(values: Matrix) -> Matrix:
    """Subtract each column's first finite number from the column.

    This leaves a covariance unchanged, but keeps large levels from rounding away the small moves in it.
    """
    first = np.take_along_axis(values, np.isfinite(values).argmax(axis=0, keepdims=True), axis=0)
    return values - np.where(np.isfinite(first), first, 0)


def _ratio(numerator: Matrix, denominator: Matrix) -> Matrix:
    """Divide the two arrays, and give NaN wherever the denominator is 0."""
    return np.asarray(np.divide(numerator, denominator, out=np.full(numerator.shape, np.nan), where=denominator != 0))
