"""Is one strategy's Sharpe ratio higher than another's, or could the gap be luck?"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bot.engine.statistics.summary import Basis, Floats, sharpe_ratio
from bot.research.significance.bootstrap import resample
from bot.research.significance.deflated_sharpe import CONFIDENCE, LEAST_BARS
from bot.research.wording import counted, signed

BETTER = "better"
WORSE = "worse"
CANNOT_TELL = "cannot tell"
SMALLEST_GAP = 0.005  # less than this prints as 0.00, and can come from rounding to cents


class Verdict(NamedTuple):
    """The outcome of a test of strategy `a` against `b`.

    The figures are annual Sharpe ratios, or None if there was no test.
    """

    a: str
    b: str
    verdict: str
    primary: bool  # the one test that is not corrected for the number of pairs
    sentence: str
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    more_years: float | None = None  # of data, for the interval to leave 0 if the difference held
    tuned: bool = False  # the winner was tuned on these dates, so that its win is no evidence

    @property
    def winner(self) -> str | None:
        """The name of the better strategy, or None if the test cannot tell."""
        return {BETTER: self.a, WORSE: self.b}.get(self.verdict)

    @property
    def evidence(self) -> str:
        """The gap between the Sharpe ratios and its interval, in words. Only a pair that could be tested has one."""
        assert self.difference is not None and self.low is not None and self.high is not None
        return _evidence(self.difference, self.low, self.high)

    @property
    def headline(self) -> str:
        """The verdict in a few words, without the figures."""
        if self.verdict == CANNOT_TELL:
            return f"Cannot tell {self.a} from {self.b}"
        if self.tuned:
            loser = self.b if self.verdict == BETTER else self.a
            return f"No evidence that {self.winner} beats {loser}"
        return f"{self.a} is {self.verdict} than {self.b}"

    def reversed(self) -> "Verdict":
        """Return the same test as a verdict on `b` against `a`. Its sentence names both, and so stays as it is."""
        word = {BETTER: WORSE, WORSE: BETTER}.get(self.verdict, CANNOT_TELL)
        turned = self._replace(a=self.b, b=self.a, verdict=word)
        if self.difference is None or self.low is None or self.high is None:
            return turned
        return turned._replace(difference=-self.difference, low=-self.high, high=-self.low)

    def discounted(self) -> "Verdict":
        """Return the same test, worded for a winner that was tuned on these dates. Such a win is no evidence."""
        side = "ahead of" if self.verdict == BETTER else "behind"
        sentence = f"{self.a} is {side} {self.b} by {self.evidence}, but {self.winner} was tuned on these dates."
        return self._replace(sentence=sentence, tuned=True)


def sharpe_verdicts(
    returns: Mapping[str, Any],
    pairs: Sequence[tuple[str, str]],
    basis: Basis,
    in_cash: Collection[str] = (),
    seed: int = 0,
    primary: bool = True,
) -> list[Verdict]:
    """Return a verdict for each pair of named return series, which must be on the same dates.

    The first pair is the primary test, unless `primary` is false. The others share one error rate: their intervals all
    hold at once. `in_cash` names the accounts that were never invested, and so have no Sharpe ratio.
    """
    series = {name: np.asarray(values, np.float64) for name, values in returns.items()}
    excess = {name: each - basis.risk_free for name, each in series.items()}
    sharpes = {
        name: float(sharpe_ratio(np.array([len(each), each.sum(), np.sum(each * each)]), basis.periods))
        for name, each in excess.items()
    }
    obstacles = [_obstacle(a, b, series, sharpes, in_cash) for a, b in pairs]
    tested = [i for i, obstacle in enumerate(obstacles) if not obstacle]
    margins: dict[int, float] = {}
    if tested:
        names = list(series)
        errors, t_statistics = resample(
            np.array(list(excess.values())),
            [(names.index(pairs[i][0]), names.index(pairs[i][1])) for i in tested],
            seed,
        )
        critical = _critical_values(t_statistics, has_primary=primary and tested[0] == 0) * math.sqrt(basis.periods)
        margins = {
            i: float(error) * float(quantile) for i, error, quantile in zip(tested, errors, critical, strict=True)
        }
    return [
        _verdict(a, b, primary and i == 0, sharpes[a] - sharpes[b], margins[i], basis.years)
        if i in margins
        else _undecided(a, b, primary and i == 0, obstacles[i])
        for i, (a, b) in enumerate(pairs)
    ]


def _obstacle(
    a: str, b: str, series: Mapping[str, Floats], sharpes: Mapping[str, float], in_cash: Collection[str]
) -> str:
    """Return the reason why series `a` and `b` cannot be tested against each other, or "" if they can."""
    if (bars := len(series[a])) < LEAST_BARS:
        return f"a test takes {LEAST_BARS} returns, {LEAST_BARS - bars} more than there are"
    for name in (a, b):
        if series[name].min() <= -1:
            return f"{name} lost everything, which a Sharpe ratio does not measure"
        if name in in_cash:
            return f"{name} stayed in cash, so it has no Sharpe ratio"
        if math.isnan(sharpes[name]):
            return f"the returns of {name} do not vary, so it has no Sharpe ratio"
    if np.array_equal(series[a], series[b]):
        return "their returns are identical"
    return ""


def _critical_values(t_statistics: Floats, has_primary: bool) -> Floats:
    """Return how many standard errors the confidence interval of each pair spans.

    `t_statistics` is `draw × pair`. The primary pair has its own quantile. The others share the quantile of each draw's
    largest t-statistic, so that testing many pairs finds no more false winners than testing one.
    """

    def quantile(values: Floats) -> float:
        return float(np.quantile(values, CONFIDENCE, method="higher"))

    alone = np.array([quantile(column) for column in t_statistics.T])
    shared = np.isfinite(alone)  # a pair with no interval declares nothing, so it need not widen the rest
    if has_primary:
        shared[0] = False
    return np.where(shared, quantile(t_statistics[:, shared].max(axis=1, initial=0)), alone)


def _undecided(a: str, b: str, primary: bool, reason: str) -> Verdict:
    """Return the verdict "cannot tell", for a pair that could not be tested for this reason."""
    return Verdict(a, b, CANNOT_TELL, primary, f"Cannot tell {a} from {b}: {reason}.")


def _verdict(a: str, b: str, primary: bool, gap: float, margin: float, years: float) -> Verdict:
    """Judge a gap between two annual Sharpe ratios, measured over `years`, whose interval is `gap ± margin`."""
    if abs(gap) < SMALLEST_GAP and not margin >= SMALLEST_GAP:
        return _undecided(a, b, primary, "their Sharpe ratios are all but identical")
    if not math.isfinite(margin):
        return _undecided(a, b, primary, "one of them moves on too few bars for a test")
    low = gap - margin
    high = gap + margin
    found = _evidence(gap, low, high)
    if abs(gap) > margin:
        word = BETTER if gap > 0 else WORSE
        sentence = f"{a} is {word} than {b}: {found} is more than luck would give."
        return Verdict(a, b, word, primary, sentence, gap, low, high)
    more = years * ((margin / gap) ** 2 - 1) if gap else math.inf  # an interval narrows with the root of time
    sentence = f"Cannot tell {a} from {b}: {found} could be luck, and would take {_roughly(more)} of data to show."
    return Verdict(a, b, CANNOT_TELL, primary, sentence, gap, low, high, more if gap else None)


def _evidence(gap: float, low: float, high: float) -> str:
    """Put a gap between Sharpe ratios and its confidence interval into words."""
    return f"a Sharpe gap of {signed(gap)} ({CONFIDENCE:.0%} interval {signed(low)} to {signed(high)})"


def _roughly(years: float) -> str:
    """Put the further time that a test would need into words, such as "about 3 more months"."""
    if years >= 1000:
        return "over 1,000 more years"
    if years >= 1:
        amount = years
        unit = "year"
    elif years >= 1 / 12:
        amount = years * 12
        unit = "month"
    else:
        amount = years * 365
        unit = "day"
    count = max(1, round(float(f"{amount:.2g}")))
    return f"about {counted(count, f'more {unit}')}"
