"""Rolling statistics of one series of values, or of two."""

import numpy as np
from numpy.typing import ArrayLike

from data.bars import Matrix
from strategies.arrays import as_numbers
from strategies.indicators.cache import cached
from strategies.indicators.labels import labelled
from strategies.indicators.technical import rolling_std, sma


@cached
@labelled
def zscore(values: ArrayLike, window: int = 20) -> Matrix:
    """How many sample standard deviations a value is above the mean of its window; 0 if all in it are the same."""
    deviation = rolling_std(values, window)
    return np.divide(as_numbers(values) - sma(values, window), deviation, out=deviation * 0, where=deviation != 0)


@labelled
def rolling_beta(values: ArrayLike, market: ArrayLike, window: int = 63) -> Matrix:
    """The slope of `values` on `market`, over the last `window` bars that both have. Give it returns, not prices."""
    ours, theirs = _shared(values, market)
    return _ratio(_covariance(ours, theirs, window), rolling_std(theirs, window) ** 2)


@labelled
def rolling_correlation(a: ArrayLike, b: ArrayLike, window: int = 63) -> Matrix:
    """Pearson's correlation over the last `window` bars that both have. NaN if either is constant there."""
    a, b = _shared(a, b)
    return np.clip(_ratio(_covariance(a, b, window), rolling_std(a, window) * rolling_std(b, window)), -1, 1)


def _shared(a: ArrayLike, b: ArrayLike) -> tuple[Matrix, Matrix]:
    """Of one shape, and NaN wherever either is. One column stands for every symbol."""
    a, b = as_numbers(a), as_numbers(b)
    if a.ndim != b.ndim:
        a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    missing = np.isnan(a) | np.isnan(b)
    return np.where(missing, np.nan, a), np.where(missing, np.nan, b)


def _covariance(a: Matrix, b: Matrix, window: int) -> Matrix:
    a, b = _less_first(a), _less_first(b)
    with np.errstate(invalid="ignore"):
        products = sma(a * b, window) - sma(a, window) * sma(b, window)
    return products * (window / max(window - 1, 1))


def _less_first(values: Matrix) -> Matrix:
    """Less each column's first number, so that large levels do not take the digits of small moves."""
    first = np.take_along_axis(values, np.isfinite(values).argmax(axis=0, keepdims=True), axis=0)
    return values - np.where(np.isfinite(first), first, 0)


def _ratio(top: Matrix, bottom: Matrix) -> Matrix:
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0))
