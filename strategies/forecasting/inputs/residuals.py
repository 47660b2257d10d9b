"""The inputs that set a symbol against its market, and its recent past against its last year.

A residual is a move less the part that the market's factors explain. Moves are in units of the volatility before them.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.bars import Matrix
from sinnbot_runtime.compiling import compiled, inlined
from strategies.eligibility import Mask
from strategies.forecasting.inputs import features
from strategies.forecasting.inputs.batch import QUIET, Batch, Described, Floats, Indexes, Rows, log_ratio, toward
from strategies.forecasting.inputs.factors import YEAR, Exposures, Factors


class Term(Described):
    """What is summed. RESIDUAL over the last 5 bars is the input named `residual_5`."""

    RESIDUAL = "the residual: the move that the market's factors do not explain"
    OVERNIGHT_RESIDUAL = "the residual of the move from close to open"
    BUSY_RESIDUAL = "the residual, as far as it came on more volume than usual"
    RESIDUAL_SIZE = "the size of the residual, less its usual size"
    RESIDUAL_ECHO = "each residual times the one before, which is negative if moves tend to reverse"
    EXPLAINED = "the move that the market's factors explain"
    OVERNIGHT_EXPLAINED = "the move from close to open that the market's factors explain"
    LOCATION = "how far the close is above the middle of the bar"
    RESIDUAL_LOCATION = "the residual of how far the close is above the middle of the bar"
    EXCESS_VOLUME = "the volume against its last year's, less the members' mean of that"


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


class Own(Described):
    UPPER_WICK = "how far the high is above both open and close"
    LOWER_WICK = "how far the low is below both open and close"
    BELOW_HIGH_5 = "how far the close is below the high of the last 5 bars"
    ABOVE_LOW_5 = "how far the close is above the low of the last 5 bars"
    BELOW_HIGH_21 = "how far the close is below the high of the last 21 bars"
    ABOVE_LOW_21 = "how far the close is above the low of the last 21 bars"
    BELOW_PEAK = "how far the close is below the highest, which is forgotten over a year or so"
    SINCE_NEWS = "the time since news: the last bar with an outstanding gap and volume"
    NEWS_DUE = "how near it is to a quarter after the last news, when earnings come again"
    NEWS_MOVE = "the move on the last bar with news"
    SHORT_HISTORY = "how much the symbol lacks of a year of bars"


class Setting(Described):
    BETA = "its loading on the market's first factor, against the members' mean"
    VOLATILITY = "its volatility against that of a usual large stock"
    RELATIVE_VOLATILITY = "its volatility against the members' mean"
    MEMBER_COUNT = "how many symbols the market's inputs come from"
    MONTH_END = "how near the last day of the month is"
    WEEKEND = "whether it is Friday, or later in the week"


_SUMMED = [(term, span) for term, spans in SPANS.items() for span in spans]
MEANINGS = (
    {f"{term.name.lower()}_{span}": f"{span}-bar sum of {term.meaning}" for term, span in _SUMMED}
    | Own.meanings()
    | Setting.meanings()
)
# The first column of each kind, in the table of inputs.
SUMS_AT = len(features.MEANINGS)
OWN_AT = SUMS_AT + len(_SUMMED)
SETTINGS_AT = OWN_AT + len(Own)

GRAIN = 2.0**12  # terms are rounded to this many steps a unit, so that running sums of them are exact for ever
KEPT = 256  # running sums: more than the longest span
LARGEST_MOVE = 5.0
EXTREMES = 21  # highs and lows that are remembered

_TERMS, _SPANS = np.array(_SUMMED).T.copy()
_SCALES = 1.4 / GRAIN / np.sqrt(_SPANS)
_LEVELS = ("last", "size", "usual_volume", "yearly_volume", "peak", "news", "news_age", "news_move")
_STATE = np.dtype([*((name, "f8") for name in _LEVELS), ("highs", "f8", EXTREMES), ("lows", "f8", EXTREMES)])


class Residuals:
    """What is remembered of each symbol, of the market's factors, and of the running sum of each `Term`."""

    def __init__(self, symbols: int) -> None:
        self._states, self._factors, self._periods = np.zeros(symbols, _STATE), Factors(symbols), 0
        self._sums = np.zeros((KEPT, symbols, len(Term)), np.int32)  # a ring of periods. Overflow cancels out

    def describe(self, batch: Batch, row: Indexes, member: Mask, table: Floats) -> Exposures:
        """Fill in the sums and the columns of `Own`. `row` and `member` are those of each bar of the batch."""
        moves = np.empty((5, len(row)), np.float32)
        _describe(batch, self._states, table, moves)

        is_period = np.bincount(row, member) > 0
        periods = range(self._periods, self._periods + int(is_period.sum()))
        self._periods = periods.stop
        kept = np.flatnonzero(is_period[row] & (batch.age > 0))
        period = (periods.start + np.cumsum(is_period) - 1)[row[kept]]
        place, slot, member, moves = batch.place[kept], batch.slot[kept], member[kept], moves.take(kept, axis=1)

        exposures = self._factors.advance(periods, period, place, moves[0], member)
        edges = np.searchsorted(period, np.arange(periods.start, periods.stop + 1))
        _sum_terms(_terms(moves, period, member, exposures), periods.start, edges, place, slot, self._sums, table)
        return Exposures(*(values.compress(slot >= 0, axis=0) for values in exposures))


def add_settings(table: Floats, rows: Rows, times: pd.DatetimeIndex, volatility: Matrix, exposures: Exposures) -> None:
    """`times` has one for each of the rows."""
    level, beta, x = np.log(volatility), exposures.loadings[:, 0], np.empty((len(Setting), len(table)), np.float32)
    mean_beta, days_left = rows.mean(beta), (times.days_in_month - times.day).to_numpy()
    relative_beta = np.divide(beta, mean_beta, out=np.ones(len(beta)), where=mean_beta != 0)
    x[Setting.BETA] = np.clip((relative_beta - 1) * 4, -LARGEST_MOVE, LARGEST_MOVE)
    x[Setting.VOLATILITY] = np.clip((level + 4) * 1.5, -2, 3)  # no further than large stocks have been
    x[Setting.RELATIVE_VOLATILITY] = np.clip((level - rows.mean(level)) * 3, -3, 4)
    x[Setting.MEMBER_COUNT] = np.repeat(np.log(np.minimum(rows.counts, 300)) / 2 - 2, rows.counts)
    x[Setting.MONTH_END] = np.repeat(np.maximum(2 - days_left * 0.4, 0), rows.counts)
    x[Setting.WEEKEND] = np.repeat(times.day_of_week >= 4, rows.counts)
    table[:, SETTINGS_AT:] = x.T


def _terms(moves: Floats, period: Indexes, member: Mask, exposures: Exposures) -> NDArray[np.int32]:
    """`Term × bar`, in steps of GRAIN. The echo needs the period before, and is left to `_sum_terms`."""
    move, gap, location, busy, volume = moves
    rows, terms, number = Rows(period), np.zeros((len(Term), len(move)), np.float32), period - period[:1]
    common_move, common_gap, common_location = (exposures.explained(each, rows) for each in (move, gap, location))
    mean_volume = np.bincount(number, volume * member) / np.maximum(np.bincount(number, member), 1)
    residual = terms[Term.RESIDUAL] = move - common_move
    terms[Term.OVERNIGHT_RESIDUAL] = (gap - common_gap) * 1.4
    terms[Term.BUSY_RESIDUAL] = residual * busy * 1.4
    terms[Term.RESIDUAL_SIZE] = (np.abs(residual) - 0.6) * 0.7
    terms[Term.EXPLAINED] = common_move
    terms[Term.OVERNIGHT_EXPLAINED] = common_gap * 1.4
    terms[Term.LOCATION] = location * 0.7
    terms[Term.RESIDUAL_LOCATION] = location - common_location
    terms[Term.EXCESS_VOLUME] = (volume - mean_volume[number]) * 0.7
    return np.asarray(np.rint(terms * GRAIN), np.int32)


@compiled(nogil=True, allocates=False)
def _describe(batch: Batch, states: Any, table: Floats, moves: Floats) -> None:
    """`moves` takes what the terms are made from: each bar's move, gap, location, busyness and volume."""
    for i in batch.by_symbol:
        s, n = states[batch.place[i]], batch.age[i]
        open_, high, low, price = batch.open[i], batch.high[i], batch.low[i], batch.close[i]
        for back in range(EXTREMES - 1, 0, -1):  # the extremes of the last bar, of the last two, and so on
            s.highs[back] = max(s.highs[back - 1], high)
            s.lows[back] = min(s.lows[back - 1], low)
        s.highs[0], s.lows[0] = high, low
        if n == 0:
            s.last = s.peak = price
            continue
        change = price / s.last - 1
        next_size = toward(s.size, min(abs(change), 1.0), 40, n)
        per_unit = 1 / max(1.3 * (s.size if n > 5 else next_size), QUIET)
        per_price = per_unit / price
        move, gap = _clipped(change * per_unit), _clipped((open_ / s.last - 1) * per_unit)
        volume = batch.volume[i] if batch.volume[i] > 0 else s.usual_volume
        relative_volume = volume / s.usual_volume if s.usual_volume else 1.0
        moves[0, i], moves[1, i], moves[2, i] = move, gap, _clipped((2 * price - high - low) * per_price)
        moves[3, i], moves[4, i] = min(max(relative_volume - 1, 0.0), 1.0), log_ratio(volume, s.yearly_volume)

        s.last, s.size, s.peak = price, next_size, max(price, s.peak + (price - s.peak) / YEAR)
        s.usual_volume = toward(s.usual_volume, volume, 40, n)
        s.yearly_volume = toward(s.yearly_volume, volume, YEAR, n)
        s.news_age += 1
        if s.news_age >= 50:  # the next quarter's news need not be as large as the last
            s.news *= 0.65 if s.news_age == 50 else 0.96
        shock = relative_volume * (1 + abs(gap))
        if shock > s.news:
            s.news, s.news_age, s.news_move = min(shock, 12.0), 0.0, move
        if batch.slot[i] < 0:
            continue

        x = table[batch.slot[i], OWN_AT:]
        x[Own.UPPER_WICK] = (high - max(open_, price)) * per_price * 2 - 0.7
        x[Own.LOWER_WICK] = (min(open_, price) - low) * per_price * 2 - 0.7
        x[Own.BELOW_HIGH_5] = (s.highs[4] - price) * per_price - 1.5
        x[Own.ABOVE_LOW_5] = (price - s.lows[4]) * per_price - 1.5
        x[Own.BELOW_HIGH_21] = (s.highs[20] - price) * per_price / 2 - 1.5
        x[Own.ABOVE_LOW_21] = (price - s.lows[20]) * per_price / 2 - 1.5
        x[Own.BELOW_PEAK] = np.sqrt(max(1 - price / s.peak, 0.0) * per_unit) - 2
        x[Own.SINCE_NEWS] = np.sqrt(s.news_age) / 2 - 2.5
        x[Own.NEWS_DUE] = max(3 - abs(s.news_age - 61.5) * 0.6, 0.0)
        x[Own.NEWS_MOVE] = s.news_move / 3
        x[Own.SHORT_HISTORY] = max(2 - 2 * n / YEAR, 0.0)


@inlined
def _clipped(move: float) -> float:
    return min(max(move, -LARGEST_MOVE), LARGEST_MOVE)


@compiled(nogil=True, allocates=False)
def _sum_terms(
    terms: NDArray[np.int32], first: int, edges: Indexes, place: Indexes, slot: Indexes, sums: Any, table: Floats
) -> None:
    """`edges` has the first bar of each period from `first` on."""
    for t in range(first, first + len(edges) - 1):
        now, before, earlier = sums[t % KEPT], sums[(t - 1) % KEPT], sums[(t - 2) % KEPT]
        for k in range(now.size):
            now.flat[k] = before.flat[k]
        for i in range(edges[t - first], edges[t - first + 1]):
            s = place[i]
            last = np.int32(before[s, Term.RESIDUAL] - earlier[s, Term.RESIDUAL]) / GRAIN
            terms[Term.RESIDUAL_ECHO, i] = _clipped(terms[Term.RESIDUAL, i] / GRAIN * last) * GRAIN
            for term in range(len(terms)):
                now[s, term] += terms[term, i]
            if slot[i] >= 0:
                for k in range(len(_SPANS)):
                    total = np.int32(now[s, _TERMS[k]] - sums[(t - _SPANS[k]) & (KEPT - 1), s, _TERMS[k]])
                    table[slot[i], SUMS_AT + k] = total * _SCALES[k]
