"""The inputs that set a symbol against its market, and its recent past against its last year.

A residual is a move less the part that the market's factors explain. Moves are in units of the volatility before them.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.eligibility import Mask, member_rows
from strategies.forecasting.factors import MONTH, YEAR, Floats, explained, factor_loadings
from strategies.forecasting.features import LIMIT, QUIET, Features, Indexes, log_ratio, toward


class Term(IntEnum):
    """What is summed. RESIDUAL over the last 5 bars is the input named `residual_5`."""

    RESIDUAL = 0  # of the move from the last close to this one
    OVERNIGHT_RESIDUAL = auto()  # of the move from the last close to this open
    BUSY_RESIDUAL = auto()  # RESIDUAL, as far as the volume was above the usual: news, not noise
    RESIDUAL_SIZE = auto()  # its size, less the usual size
    RESIDUAL_ECHO = auto()  # it times the one before: below zero, the symbol's moves tend to reverse
    EXPLAINED = auto()  # the part of the move that the factors explain
    OVERNIGHT_EXPLAINED = auto()  # the same of the move to the open
    LOCATION = auto()  # how far the close is above the middle of the bar
    RESIDUAL_LOCATION = auto()  # the residual of that
    EXCESS_VOLUME = auto()  # the volume against that of its last year, less the members' mean of that


SPANS = {
    Term.RESIDUAL: (1, 2, 5, 10, 21, 63, 126, 231, 252),
    Term.OVERNIGHT_RESIDUAL: (1, 5, 21, 252),
    Term.BUSY_RESIDUAL: (1, 5, 21, 63),
    Term.RESIDUAL_SIZE: (5, 21, 252),
    Term.RESIDUAL_ECHO: (252,),
    Term.EXPLAINED: (1, 2, 5, 21, 63, 252),
    Term.OVERNIGHT_EXPLAINED: (1, 21),
    Term.LOCATION: (5, 63),
    Term.RESIDUAL_LOCATION: (1, 2),
    Term.EXCESS_VOLUME: (1, 2, 5, 21),
}


class Own(IntEnum):
    """What one pass over a symbol's bars finds. All before MOVE are inputs."""

    UPPER_WICK = 0  # how far the high is above both open and close
    LOWER_WICK = auto()  # how far the low is below both
    BELOW_HIGH_5 = auto()  # how far the close is below the high of the last 5 bars
    ABOVE_LOW_5 = auto()  # and above their low
    BELOW_HIGH_21 = auto()  # the same for the last 21 bars
    ABOVE_LOW_21 = auto()  # and above their low
    BELOW_PEAK = auto()  # how far it is below its highest close, which is forgotten over a year or so
    SINCE_NEWS = auto()  # the time since the last bar with an outstanding gap and volume
    NEWS_DUE = auto()  # how near that is to a quarter, when earnings come again
    NEWS_MOVE = auto()  # the move on that bar
    SHORT_HISTORY = auto()  # how much it lacks of a year of bars
    MOVE = auto()
    GAP = auto()
    LOCATION = auto()
    BUSY = auto()
    VOLUME = auto()
    PRESENT = auto()


class Setting(IntEnum):
    """The inputs that place a symbol in its market, and a bar in the calendar."""

    BETA = 0  # its loading on the first factor, against the members' mean
    VOLATILITY = auto()  # against that of a usual large stock
    RELATIVE_VOLATILITY = auto()  # against the members' mean
    MEMBER_COUNT = auto()  # how many symbols the market's inputs come from
    MONTH_END = auto()  # how near the last day of the month is
    WEEKEND = auto()  # whether it is Friday, or later in the week


SUMS = np.array([(term, span) for term, spans in SPANS.items() for span in spans])
NAMES = (
    *(f"{Term(term).name.lower()}_{span}" for term, span in SUMS.tolist()),
    *(each.name.lower() for each in Own if each < Own.MOVE),
    *(each.name.lower() for each in Setting),
)
TERMS, OWN_INPUTS = len(Term), int(Own.MOVE)
GRAIN = 2.0**12  # terms are rounded to this many steps a unit, so that a running sum is exact wherever it started
KEPT = 256  # running sums: more than the longest span
LARGEST_MOVE = 5.0


class Market(NamedTuple):
    """The members' moves and their factors, by period and by place in the order of names."""

    bars: Bars
    period: Indexes  # of each row; negative for a row that is left out
    place: Indexes  # of each column
    own: Floats  # period × place × Own
    members: Mask
    loadings: Floats

    @classmethod
    def of(cls, bars: Bars, since: int = 0) -> "Market":
        """As much as the rows from `since` on need: a year of residuals, and the year that their factors are from."""
        order, counted = np.argsort(bars.symbols), member_rows(bars)
        first = max(0, int(counted[:since].sum()) - KEPT) // MONTH * MONTH
        skipped = max(0, first - YEAR)
        period = np.where(counted, np.cumsum(counted) - 1 - skipped, -1)
        own = np.zeros((period.max() + 1, len(order), len(Own)), np.float32)
        _own_pass(bars.open.T, bars.high.T, bars.low.T, bars.close.T, bars.volume.T, order, period, own)
        members = np.ascontiguousarray(bars.members[period >= 0][:, order] & (own[..., Own.PRESENT] > 0))
        loadings = factor_loadings(own[..., Own.MOVE].copy(), members, first - skipped)
        return cls(bars, period, np.argsort(order), own, members, loadings)

    def inputs(self, features: Features) -> Floats:
        """The columns of NAMES, for each of the features."""
        inputs = np.zeros((len(features.row), len(NAMES)), np.float32)
        moves = [self.own[..., each].copy() for each in (Own.MOVE, Own.GAP, Own.LOCATION)]
        common = [explained(each, self.members, self.loadings) for each in moves]
        starts = np.searchsorted(self.period[features.row], np.arange(len(self.own) + 1))
        place, times = self.place[features.column], self.bars.times
        days_left = (times.days_in_month - times.day).to_numpy()
        calendar = np.column_stack([np.maximum(2 - days_left * 0.4, 0), times.day_of_week >= 4])[self.period >= 0]
        _sum_terms(self.own, self.members, common[0], common[1], common[2], starts, place, inputs)
        _add_settings(self.loadings, calendar, starts, place, features.volatility, inputs)
        return inputs

    def hedge(self, returns: Matrix, features: Features) -> Matrix:
        """One expected return for each of the features, without the bets on factors that hide in them.

        What all the members share is one bet, where the rest are many. So it is divided by the root of their number.
        """
        if not len(returns):
            return returns
        period, scaled = self.period[features.row], returns / features.volatility
        first = period[0] // MONTH * MONTH
        bar, place = period - first, self.place[features.column]
        count = np.bincount(bar)[bar]
        mean = np.bincount(bar, scaled)[bar] / count
        matrix = np.zeros((bar[-1] + 1, len(self.place)), np.float32)
        matrix[bar, place] = scaled - mean
        residual = matrix - explained(matrix, self.members[first:], self.loadings[first // MONTH :])
        return np.asarray((residual[bar, place] + mean / np.sqrt(count)) * features.volatility)


@compiled(nogil=True)
def _own_pass(
    open_: Matrix,
    high: Matrix,
    low: Matrix,
    close: Matrix,
    volume: Matrix,
    order: Indexes,
    period: Indexes,
    own: Floats,
) -> None:
    highs, lows = np.empty(close.shape[1]), np.empty(close.shape[1])
    for place in range(len(order)):
        s, n, news_age = order[place], -1, 0
        last = size = usual_volume = yearly_volume = peak = news = news_move = 0.0
        for row in range(close.shape[1]):
            price = close[s, row]
            if np.isnan(price):
                continue
            n += 1
            highs[n], lows[n] = high[s, row], low[s, row]
            if n == 0:
                last = peak = price
                continue
            change = price / last - 1
            next_size = toward(size, min(abs(change), 1.0), 40, n)
            per_unit = 1 / max(1.3 * (size if n > 5 else next_size), QUIET)
            move, gap = _clipped(change * per_unit), _clipped((open_[s, row] / last - 1) * per_unit)
            bar_volume = volume[s, row] if volume[s, row] > 0 else usual_volume
            relative_volume = bar_volume / usual_volume if usual_volume else 1.0
            peak = max(price, peak + (price - peak) / YEAR)
            shock, news_age = relative_volume * (1 + abs(gap)), news_age + 1
            if news_age >= 50:  # the next quarter's news need not be as large as the last
                news *= 0.65 if news_age == 50 else 0.96
            if shock > news:
                news, news_age, news_move = min(shock, 12.0), 0, move

            if period[row] >= 0:
                x, per_price = own[period[row], place], per_unit / price
                x[Own.UPPER_WICK] = (highs[n] - max(open_[s, row], price)) * per_price * 2 - 0.7
                x[Own.LOWER_WICK] = (min(open_[s, row], price) - lows[n]) * per_price * 2 - 0.7
                highest, lowest = _extremes(highs, lows, n, 5)
                x[Own.BELOW_HIGH_5] = (highest - price) * per_price - 1.5
                x[Own.ABOVE_LOW_5] = (price - lowest) * per_price - 1.5
                highest, lowest = _extremes(highs, lows, n, 21)
                x[Own.BELOW_HIGH_21] = (highest - price) * per_price / 2 - 1.5
                x[Own.ABOVE_LOW_21] = (price - lowest) * per_price / 2 - 1.5
                x[Own.BELOW_PEAK] = np.sqrt(max(1 - price / peak, 0.0) * per_unit) - 2
                x[Own.SINCE_NEWS] = np.sqrt(news_age) / 2 - 2.5
                x[Own.NEWS_DUE] = max(3 - abs(news_age - 61.5) * 0.6, 0.0)
                x[Own.NEWS_MOVE] = news_move / 3
                x[Own.SHORT_HISTORY] = max(2 - 2 * n / YEAR, 0.0)
                x[Own.MOVE], x[Own.GAP] = move, gap
                x[Own.LOCATION] = _clipped((2 * price - highs[n] - lows[n]) * per_price)
                x[Own.BUSY] = min(max(relative_volume - 1, 0.0), 1.0)
                x[Own.VOLUME] = log_ratio(bar_volume, yearly_volume)
                x[Own.PRESENT] = 1
            last, size = price, next_size
            usual_volume, yearly_volume = (
                toward(usual_volume, bar_volume, 40, n),
                toward(yearly_volume, bar_volume, YEAR, n),
            )


@inlined
def _clipped(move: float) -> float:
    return min(max(move, -LARGEST_MOVE), LARGEST_MOVE)


@inlined
def _extremes(highs: Matrix, lows: Matrix, last: int, span: int) -> tuple[float, float]:
    highest, lowest = highs[last], lows[last]
    for i in range(max(last + 1 - span, 0), last):
        highest, lowest = max(highest, highs[i]), min(lowest, lows[i])
    return highest, lowest


@compiled(nogil=True)
def _sum_terms(
    own: Floats,
    members: Mask,
    common_move: Floats,
    common_gap: Floats,
    common_location: Floats,
    starts: NDArray[np.intp],
    place: Indexes,
    inputs: Floats,
) -> None:
    """Fill in the sums, and after them the symbol's own inputs. `starts` has each period's first row of `inputs`."""
    periods, symbols = members.shape
    sums, terms, last = np.zeros((KEPT, symbols, TERMS)), np.empty(TERMS), np.zeros(symbols)
    scales = 1.4 / GRAIN / np.sqrt(SUMS[:, 1])
    for t in range(periods):
        volume, count = 0.0, 0
        for s in range(symbols):
            if members[t, s]:
                volume, count = volume + own[t, s, Own.VOLUME], count + 1
        now, before = sums[t % KEPT], sums[(t - 1) % KEPT]
        for s in range(symbols):
            x = own[t, s]
            residual = np.float64(x[Own.MOVE] - common_move[t, s])
            terms[Term.RESIDUAL] = residual
            terms[Term.OVERNIGHT_RESIDUAL] = (x[Own.GAP] - common_gap[t, s]) * 1.4
            terms[Term.BUSY_RESIDUAL] = residual * x[Own.BUSY] * 1.4
            terms[Term.RESIDUAL_SIZE] = (abs(residual) - 0.6) * 0.7
            terms[Term.RESIDUAL_ECHO] = _clipped(residual * last[s])
            terms[Term.EXPLAINED] = common_move[t, s]
            terms[Term.OVERNIGHT_EXPLAINED] = common_gap[t, s] * 1.4
            terms[Term.LOCATION] = x[Own.LOCATION] * 0.7
            terms[Term.RESIDUAL_LOCATION] = x[Own.LOCATION] - common_location[t, s]
            terms[Term.EXCESS_VOLUME] = (x[Own.VOLUME] - volume / max(count, 1)) * 0.7
            last[s] = residual * x[Own.PRESENT]
            for term in range(TERMS):
                now[s, term] = before[s, term] + np.rint(terms[term] * x[Own.PRESENT] * GRAIN)
        for k in range(len(SUMS)):
            term, then = SUMS[k, 0], sums[(t - SUMS[k, 1]) % KEPT]
            for i in range(starts[t], starts[t + 1]):
                inputs[i, k] = min(max((now[place[i], term] - then[place[i], term]) * scales[k], -LIMIT), LIMIT)
        for i in range(starts[t], starts[t + 1]):
            for k in range(OWN_INPUTS):
                inputs[i, len(SUMS) + k] = min(max(own[t, place[i], k], -LIMIT), LIMIT)


@compiled(nogil=True, allocates=False)
def _add_settings(
    loadings: Floats, calendar: Matrix, starts: Indexes, place: Indexes, volatility: Matrix, inputs: Floats
) -> None:
    for t in range(len(calendar)):
        count, beta = starts[t + 1] - starts[t], loadings[t // MONTH, 0]
        mean_level = mean_beta = 0.0
        for i in range(starts[t], starts[t + 1]):
            mean_level += np.log(volatility[i]) / count
            mean_beta += beta[place[i]] / count
        for i in range(starts[t], starts[t + 1]):
            x, level = inputs[i, len(SUMS) + OWN_INPUTS :], np.log(volatility[i])
            x[Setting.BETA] = _clipped((beta[place[i]] / mean_beta - 1) * 4) if mean_beta else 0.0
            x[Setting.VOLATILITY] = min(max((level + 4) * 1.5, -2.0), 3.0)  # no further than large stocks have been
            x[Setting.RELATIVE_VOLATILITY] = min(max((level - mean_level) * 3, -3.0), 4.0)
            x[Setting.MEMBER_COUNT] = np.log(min(count, 300)) / 2 - 2
            x[Setting.MONTH_END], x[Setting.WEEKEND] = calendar[t, 0], calendar[t, 1]
