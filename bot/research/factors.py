"""A factor regression splits an account's return into what some known sources of return explain, and alpha."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bot.engine.kernel.records import Floats, Indices
from bot.engine.result import Result
from bot.engine.statistics.metrics import simple_returns
from bot.engine.statistics.summary import defined
from bot.research.significance.newey_west import usual_window, variance_of_sum
from bot.research.wording import rate_name
from data.bars import Bars
from data.options import Options
from data.readers.factors import RISK_FREE, read_factors
from data.times import SATURDAY, WEEK, Period, Times, period_of, weekdays, years_between
from sinnbot_runtime.errors import InputError

FEWEST_RETURNS = 20  # A regression needs this many returns, and one more for each column of the table.


class Regression(NamedTuple):
    """An account's yearly alpha and its loading on each factor, with their 95% intervals."""

    alpha: float
    alpha_interval: list[float]
    loadings: dict[str, float]
    loading_intervals: dict[str, list[float]]
    r_squared: float | None  # the share of the variance of the account's returns that the factors explain
    observations: int
    sample: str  # which returns were used, in words

    @property
    def sentence(self) -> str:
        """One sentence on how much the factors explain, and whether the alpha could be luck."""
        if self.r_squared is None:
            return "The account never moved, so the factors have nothing to explain."
        clear = [
            f"{name} {self.loadings[name]:+.2f}" for name, ends in self.loading_intervals.items() if _is_clear(ends)
        ]
        low, high = self.alpha_interval
        verdict = "is unlikely to be luck" if _is_clear(self.alpha_interval) else "could be luck"
        return (
            f"The factors explain {self.r_squared:.1%} of the swings ({', '.join(clear) or 'no clear loading'}), and "
            f"the alpha that is left, {self.alpha:+.1%} a year ({low:+.1%} to {high:+.1%}), {verdict}."
        )


@dataclass(frozen=True)
class FactorTable:
    """A table of factor returns, lined up with the closes of some bars."""

    returns: pd.DataFrame  # from the close of each row in `starts` to the close of the same place's row in `ends`
    starts: Indices
    ends: Indices
    period: str  # "day", "week", "month" and so on

    @classmethod
    def of(cls, source: Any, bars: Bars, first: int | None) -> "FactorTable":
        """Read a table of factors for a run on `bars` from row `first`, and refuse one that shares too few dates.

        Whichever of the two has the shorter interval is compounded to the longer. A return is left out unless the table
        has both of its dates, because the table's row may then cover another stretch of time than the account's.
        """
        table = read_factors(source, Options(**bars.spelling))
        dates = table.index.to_numpy()
        days = bars.timeline.days
        periods = {period_of(dates), period_of(days)} - {None}
        if WEEK in periods and len(periods) > 1:
            raise InputError("Weeks do not add up to months, so these factors do not fit the bars. Give daily factors.")
        period = max(filter(None, periods), key=lambda each: each.days, default=None)
        table_keys = _keys(dates, period)
        bar_keys = _keys(days, period)
        is_known = np.isin(bar_keys, table_keys)
        is_close = ~pd.Index(bar_keys).duplicated("last")
        if period is None:  # A market that trades at weekends is measured from Friday to Monday, like the factors.
            is_close &= is_known | (weekdays(days) < SATURDAY)
        rows = np.flatnonzero(is_close)
        places = bar_keys[rows].searchsorted(table_keys)
        compounded = (1 + table[: len(table_keys)]).groupby(places).prod(skipna=False) - 1
        returns = compounded.reindex(range(1, len(rows)))
        is_whole = is_known[rows[:-1]] & is_known[rows[1:]] & returns.notna().all(axis=1).to_numpy()
        factors = cls(returns[is_whole], rows[:-1][is_whole], rows[1:][is_whole], period.name if period else "day")
        factors._since(first or 0)
        return factors

    def regress(self, result: Result) -> Regression:
        """Regress an account's returns above the risk-free rate on the factors, by least squares.

        The risk-free rate is the table's if it has one, and otherwise the account's own.
        """
        chosen = self._since(result.first)
        table = self.returns[chosen]
        starts = self.starts[chosen]
        ends = self.ends[chosen]
        rows = np.column_stack([starts, ends]).ravel()  # Every other step between these rows is a wanted return.
        if RISK_FREE in table:
            excess = simple_returns(result.growth[rows - result.first])[::2] - table.pop(RISK_FREE).to_numpy()
            rate = "the table's RF"
        else:
            excess = result.excess_returns(rows)[::2]
            rate = f"the risk-free rate ({rate_name(result.rules.risk_free)})"
        times = result.bars.timeline.times
        # With a return's average length in years in place of the usual column of ones, the intercept is yearly.
        years = np.full(len(table), years_between(times[starts], times[ends]).mean())
        (alpha, *loadings), (alpha_interval, *intervals), r_squared = _least_squares(
            np.column_stack([years, table]), excess
        )
        return Regression(
            alpha,
            alpha_interval,
            dict(zip(table.columns, loadings, strict=True)),
            dict(zip(table.columns, intervals, strict=True)),
            r_squared,
            len(table),
            f"{len(table):,} returns by the {self.period}, above {rate}, "
            f"from {result.bars.label(starts[0])} to {result.bars.label(ends[-1])}",
        )

    def _since(self, first: int) -> Any:
        """Return a mask of the returns from row `first` on. Raise InputError if they are too few for a regression."""
        chosen = self.starts >= first
        needed = FEWEST_RETURNS + len(self.returns.columns)
        if chosen.sum() < needed:
            raise InputError(
                f"The factors and the run share too few dates: {chosen.sum()} returns by the {self.period}, "
                f"where a regression needs {needed}."
            )
        return chosen


def _keys(days: Times, period: Period | None) -> Any:
    """Return the number of the period that each day is in, or without a period the days themselves.

    If the days end part of the way through a period, the days of that last period are left off.
    """
    if period is None:
        return days
    numbers = period.number(days)
    next_day = np.busday_offset(days[-1:].astype("datetime64[D]"), 1, "backward").astype(days.dtype)
    return numbers if period_of(days) == period else numbers[numbers < period.number(next_day)]


@np.errstate(all="ignore")
def _least_squares(inputs: Floats, outcome: Floats) -> tuple[list[float], list[list[float]], float | None]:
    """Return the coefficient of each column of `inputs`, its 95% interval, and the R² of the fit.

    The intervals use Newey and West's standard errors, which allow for autocorrelation and for changing volatility.
    """
    from scipy.special import stdtrit  # SciPy is slow to import, and most runs have no factors.

    count, columns = inputs.shape
    if np.linalg.matrix_rank(inputs) < columns:
        raise InputError("On these dates one of the factors is a mix of the others. Remove it from the table.")
    weights = np.linalg.pinv(inputs)
    coefficients = weights @ outcome
    residuals = outcome - inputs @ coefficients
    variances = np.array([variance_of_sum(each, usual_window(count)) for each in weights * residuals])
    margins = stdtrit(count - columns, 0.975) * np.sqrt(variances * count / (count - columns))
    intervals = np.column_stack([coefficients - margins, coefficients + margins])
    return coefficients.tolist(), intervals.tolist(), defined(1 - residuals.var() / outcome.var())


def _is_clear(interval: list[float]) -> bool:
    """Return whether a whole interval lies on one side of zero."""
    return min(interval) > 0 or max(interval) < 0
