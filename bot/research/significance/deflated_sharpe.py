"""How much of a Sharpe ratio could be luck, after Bailey and López de Prado.

The formulas take ratios per bar, not per year, and raw kurtosis, which is 3 for normal returns.
"""

import logging
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bot.engine.result import Result
from bot.engine.statistics.summary import Floats
from bot.research.significance import trials
from bot.research.wording import counted, rate_name
from data.bars import Bars
from sinnbot_runtime.errors import InputError

CONFIDENCE = 0.95
LEAST_BARS = 60  # under this, neither these formulas nor a bootstrap can be trusted
OUTLIER = 5  # a trial this many standard deviations under the others is left out of their variance
_NORMAL = NormalDist()


class Significance(NamedTuple):
    """How sure one can be that a Sharpe ratio is not luck. A figure is None for a flat or very short equity curve."""

    trials: int | None  # configurations run on these prices; None if the log cannot be read
    probabilistic_sharpe: float | None = None  # the confidence that the true Sharpe ratio is above 0
    deflated_sharpe: float | None = None  # the confidence that it is above the best that so many trials give by luck
    years_needed: float | None = None  # the years of such returns that it takes to be 95% sure that it is above 0

    @property
    def convincing(self) -> bool:
        """Whether the deflated Sharpe ratio is high enough to rule out luck."""
        return (self.deflated_sharpe or 0) >= CONFIDENCE

    def sentence(self, result: Result) -> str:
        """Say what the deflated Sharpe ratio means for this result.

        The sentence speaks of beating cash only if the result was measured against a risk-free rate.
        """
        if self.trials is None:
            return "No deflated Sharpe: the trial log cannot be read."
        tried = f"{counted(self.trials, 'configuration')} tried on these prices"
        if self.deflated_sharpe is None:
            return f"No deflated Sharpe: it took no risk, or there are too few returns ({tried})."
        rate = result.rules.risk_free
        hurdle = f"cash at the risk-free rate ({rate_name(rate)})" if rate else "a return of zero"
        if result.summary.total_return < 0:
            meaning = "it lost money"
        elif (result.summary.sharpe or 0) <= 0:
            meaning = f"it earned no more than {hurdle}"
        elif self.convincing:
            meaning = f"it very likely beats {hurdle}"
        else:
            lead = f"its lead over {hurdle}" if rate else "a profit"
            meaning = f"under {CONFIDENCE:.0%}, {lead} could be luck"
        return f"Deflated Sharpe {self.deflated_sharpe:.1%} after {tried}: {meaning}."


def probabilistic_sharpe(sharpe: float, bars: int, skew: float = 0, kurtosis: float = 3, above: float = 0) -> float:
    """Return the confidence that the true Sharpe ratio per bar exceeds `above`, given one measured over `bars`."""
    return _NORMAL.cdf((sharpe - above) * math.sqrt((bars - 1) / _variance(sharpe, skew, kurtosis)))


def expected_maximum_sharpe(count: int, variance: float) -> float:
    """Return the best Sharpe ratio that `count` trials give by luck, if they scatter around 0 with this variance."""
    if count < 2:
        return 0.0
    near = _NORMAL.inv_cdf(1 - 1 / count)
    far = _NORMAL.inv_cdf(1 - 1 / (count * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def trial_variance(sharpes: Floats, bars: int) -> float:
    """Return the variance of the trials' Sharpe ratios, leaving out those that lie far under the rest.

    A trial that its costs ruined says nothing of how high luck can reach, and would void every other. So the scatter
    that marks an outlier is read from the upper half alone, and is at least that of unrelated strategies with no edge.
    """
    if len(sharpes) < 2:
        return 0.0
    centre = max(float(np.quantile(sharpes, 0.5, method="higher")), 0.0)
    runners_up = np.sort(sharpes[sharpes >= centre])[:-1]
    deviation = 1 / math.sqrt(bars - 1)
    if len(runners_up):
        deviation = max(deviation, float(np.median(runners_up) - centre) / _NORMAL.inv_cdf(0.75))
    kept = sharpes[sharpes >= centre - OUTLIER * deviation]
    return float(kept.var(ddof=1)) if len(kept) > 1 else 0.0


def track_record_needed(sharpe: float, skew: float = 0, kurtosis: float = 3, above: float = 0) -> float:
    """Return how many bars it takes until a Sharpe ratio per bar is known to exceed `above`, with `CONFIDENCE`."""
    return 1 + _variance(sharpe, skew, kurtosis) * (_NORMAL.inv_cdf(CONFIDENCE) / (sharpe - above)) ** 2


def logged_trials(bars: Bars, prefix: str = "") -> trials.Trials | None:
    """Return the trials on these prices, of the strategies whose names begin with `prefix`.

    If the trial log cannot be read, warn and return None, so that the run goes on.
    """
    try:
        return trials.tried(bars, prefix)
    except InputError as error:
        logging.getLogger(__name__).warning("%s", error)
        return None


def significance_of(result: Result) -> Significance:
    """Return the significance of a result, allowing for all that the trial log holds for its prices."""
    return significance_after(logged_trials(result.bars), result)


def significance_after(tried: trials.Trials | None, result: Result) -> Significance:
    """Return the significance of a result after these trials. Without trials there is no deflated Sharpe ratio."""
    count = None if tried is None else max(tried.count, 1)
    returns = result.excess_returns()
    periods = result.bars.periods_per_year
    if result.summary.sharpe is None or len(returns) < LEAST_BARS:
        return Significance(count)
    sharpe = result.summary.sharpe / math.sqrt(periods)
    scores = (returns - returns.mean()) / returns.std()
    squares = scores * scores
    shape = float(np.mean(squares * scores)), float(np.mean(squares * squares))
    deflated = None
    if tried is not None:
        variance = trial_variance(tried.sharpes / math.sqrt(periods), len(returns))
        deflated = probabilistic_sharpe(sharpe, len(returns), *shape, expected_maximum_sharpe(tried.count, variance))
    years = track_record_needed(sharpe, *shape) * result.basis.years / len(returns) if sharpe > 0 else None
    return Significance(count, probabilistic_sharpe(sharpe, len(returns), *shape), deflated, years)


def _variance(sharpe: float, skew: float, kurtosis: float) -> float:
    """Return the variance of an estimated Sharpe ratio, times the number of bars that it was estimated from."""
    return max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-12)
