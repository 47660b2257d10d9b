"""This module computes the inputs that compare a symbol with its market, and its recent past with its last year.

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
from strategies.forecasting.inputs.batch import (
    LEAST_VOLATILITY,
    Batch,
    DescribedColumn,
    Floats,
    Indexes,
    RowGroups,
    log_ratio,
    update_average,
)
from strategies.forecasting.inputs.factors import YEAR, Exposures, Factors


class Term(DescribedColumn):
    """The per-bar quantities that are summed over SPANS. RESIDUAL over the last 5 bars is the input `residual_5`."""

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


class PriceAction(DescribedColumn):
    """The inputs that describe a symbol's latest bar, its recent highs and lows, and its last news."""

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


class MarketContext(DescribedColumn):
    """The inputs that place a symbol among the members, and a bar in the calendar."""

    BETA = "its loading on the market's first factor, against the members' mean"
    VOLATILITY = "its volatility against that of a usual large stock"
    RELATIVE_VOLATILITY = "its volatility against the members' mean"
    MEMBER_COUNT = "how many symbols the market's inputs come from"
    MONTH_END = "how near the last day of the month is"
    WEEKEND = "whether it is Friday, or later in the week"


_SUMMED = [(term, span) for term, spans in SPANS.items() for span in spans]
MEANINGS = (
    {f"{term.name.lower()}_{span}": f"{span}-bar sum of {term.meaning}" for term, span in _SUMMED}
    | PriceAction.meanings()
    | MarketContext.meanings()
)
# The first column of each kind, in the table of inputs.
SUMS_AT = len(features.MEANINGS)
PRICE_ACTION_AT = SUMS_AT + len(_SUMMED)
CONTEXT_AT = PRICE_ACTION_AT + len(PriceAction)

GRAIN = 2.0**12  # Terms are rounded to this many steps a unit, so that their running sums are exact integers.
KEPT = 256  # the periods of running sums that are kept: a power of two, and more than the longest span
LARGEST_MOVE = 5.0  # in units of volatility
EXTREMES = 21  # the most bars over which a high and a low are tracked

_MOVE, _GAP, _LOCATION, _BUSY, _VOLUME = range(5)  # the rows of the `moves` array, from which terms are made
_TERMS, _SPANS = np.array(_SUMMED).T.copy()
_SCALES = 1.4 / GRAIN / np.sqrt(_SPANS)
_LEVELS = ("last", "size", "usual_volume", "yearly_volume", "peak", "news", "news_age", "news_move")
_STATE = np.dtype([*((name, "f8") for name in _LEVELS), ("highs", "f8", EXTREMES), ("lows", "f8", EXTREMES)])


class Residuals:
    """Computes the sums of each `Term` and the `PriceAction` inputs, from state that it keeps for each symbol."""

    def __init__(self, symbols: int) -> None:
        """Start with no history, for a market with this many symbols."""
        self._states = np.zeros(symbols, _STATE)
        self._factors = Factors(symbols)
        self._periods = 0
        # This is a ring buffer of running sums by period. Only differences are read, so overflow cancels out.
        self._sums = np.zeros((KEPT, symbols, len(Term)), np.int32)

    def compute(self, batch: Batch, row: Indexes, member: Mask, table: Floats) -> Exposures:
        """Take in a batch of bars, and fill in the `Term` sums and the `PriceAction` columns of `table`.

        `row` and `member` give each bar's row in the batch, and whether its symbol is a member then. Return the factor
        exposures of the bars that have a row in `table`.
        """
        moves = np.empty((5, len(row)), np.float32)
        _compute_price_action(batch, self._states, table, moves)

        is_period = np.bincount(row, member) > 0
        periods = range(self._periods, self._periods + int(is_period.sum()))
        self._periods = periods.stop
        kept = np.flatnonzero(is_period[row] & (batch.age > 0))
        period = (periods.start + np.cumsum(is_period) - 1)[row[kept]]
        place = batch.place[kept]
        table_row = batch.table_row[kept]
        member = member[kept]
        moves = moves.take(kept, axis=1)

        exposures = self._factors.advance(periods, period, place, moves[_MOVE], member)
        edges = np.searchsorted(period, np.arange(periods.start, periods.stop + 1))
        terms = _compute_terms(moves, period, member, exposures)
        _sum_terms(terms, periods.start, edges, place, table_row, self._sums, table)
        return Exposures(*(values.compress(table_row >= 0, axis=0) for values in exposures))


def add_context(
    table: Floats, rows: RowGroups, times: pd.DatetimeIndex, volatility: Matrix, exposures: Exposures
) -> None:
    """Fill in the `MarketContext` columns of the table of inputs.

    `times` has one time for each row of bars. `volatility` and `exposures` have an entry for each row of `table`.
    """
    level = np.log(volatility)
    beta = exposures.loadings[:, 0]
    x = np.empty((len(MarketContext), len(table)), np.float32)
    mean_beta = rows.mean(beta)
    days_left = (times.days_in_month - times.day).to_numpy()
    relative_beta = np.divide(beta, mean_beta, out=np.ones(len(beta)), where=mean_beta != 0)
    x[MarketContext.BETA] = np.clip((relative_beta - 1) * 4, -LARGEST_MOVE, LARGEST_MOVE)
    x[MarketContext.VOLATILITY] = np.clip((level + 4) * 1.5, -2, 3)  # no further than large stocks have been
    x[MarketContext.RELATIVE_VOLATILITY] = np.clip((level - rows.mean(level)) * 3, -3, 4)
    x[MarketContext.MEMBER_COUNT] = np.repeat(np.log(np.minimum(rows.counts, 300)) / 2 - 2, rows.counts)
    x[MarketContext.MONTH_END] = np.repeat(np.maximum(2 - days_left * 0.4, 0), rows.counts)
    x[MarketContext.WEEKEND] = np.repeat(times.day_of_week >= 4, rows.counts)
    table[:, CONTEXT_AT : CONTEXT_AT + len(x)] = x.T


def _compute_terms(moves: Floats, period: Indexes, member: Mask, exposures: Exposures) -> NDArray[np.int32]:
    """Return each bar's value of each `Term`, as `Term × bar` integers in steps of 1 / GRAIN.

    `moves` is what `_compute_price_action` wrote. RESIDUAL_ECHO needs the period before, so `_sum_terms` fills it in.
    """
    move, gap, location, busy, volume = moves
    rows = RowGroups(period)
    terms = np.zeros((len(Term), len(move)), np.float32)
    number = period - period[:1]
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
def _compute_price_action(batch: Batch, states: Any, table: Floats, moves: Floats) -> None:
    """Update each symbol's state with a batch of bars, and write the `PriceAction` columns of `table`.

    `moves` (5 × bar) receives what the terms are made from: each bar's return, its gap and its close's location, in
    units of volatility; how far its volume is above the usual; and its log volume against the last year's.
    """
    for i in batch.by_symbol:
        state = states[batch.place[i]]
        n = batch.age[i]
        open_ = batch.open[i]
        high = batch.high[i]
        low = batch.low[i]
        price = batch.close[i]
        for back in range(EXTREMES - 1, 0, -1):  # the extremes of the last bar, of the last two, and so on
            state.highs[back] = max(state.highs[back - 1], high)
            state.lows[back] = min(state.lows[back - 1], low)
        state.highs[0] = high
        state.lows[0] = low
        if n == 0:
            state.last = state.peak = price
            continue
        change = price / state.last - 1
        next_size = update_average(state.size, min(abs(change), 1.0), 40, n)
        per_unit = 1 / max(1.3 * (state.size if n > 5 else next_size), LEAST_VOLATILITY)
        per_price = per_unit / price
        move = _clipped(change * per_unit)
        gap = _clipped((open_ / state.last - 1) * per_unit)
        volume = batch.volume[i] if batch.volume[i] > 0 else state.usual_volume
        relative_volume = volume / state.usual_volume if state.usual_volume else 1.0
        moves[_MOVE, i] = move
        moves[_GAP, i] = gap
        moves[_LOCATION, i] = _clipped((2 * price - high - low) * per_price)
        moves[_BUSY, i] = min(max(relative_volume - 1, 0.0), 1.0)
        moves[_VOLUME, i] = log_ratio(volume, state.yearly_volume)

        state.last = price
        state.size = next_size
        state.peak = max(price, state.peak + (price - state.peak) / YEAR)
        state.usual_volume = update_average(state.usual_volume, volume, 40, n)
        state.yearly_volume = update_average(state.yearly_volume, volume, YEAR, n)
        state.news_age += 1
        if state.news_age >= 50:  # the next quarter's news need not be as large as the last
            state.news *= 0.65 if state.news_age == 50 else 0.96
        shock = relative_volume * (1 + abs(gap))
        if shock > state.news:
            state.news = min(shock, 12.0)
            state.news_age = 0.0
            state.news_move = move
        if batch.table_row[i] < 0:
            continue

        x = table[batch.table_row[i], PRICE_ACTION_AT:]
        x[PriceAction.UPPER_WICK] = (high - max(open_, price)) * per_price * 2 - 0.7
        x[PriceAction.LOWER_WICK] = (min(open_, price) - low) * per_price * 2 - 0.7
        x[PriceAction.BELOW_HIGH_5] = (state.highs[4] - price) * per_price - 1.5
        x[PriceAction.ABOVE_LOW_5] = (price - state.lows[4]) * per_price - 1.5
        x[PriceAction.BELOW_HIGH_21] = (state.highs[20] - price) * per_price / 2 - 1.5
        x[PriceAction.ABOVE_LOW_21] = (price - state.lows[20]) * per_price / 2 - 1.5
        x[PriceAction.BELOW_PEAK] = np.sqrt(max(1 - price / state.peak, 0.0) * per_unit) - 2
        x[PriceAction.SINCE_NEWS] = np.sqrt(state.news_age) / 2 - 2.5
        x[PriceAction.NEWS_DUE] = max(3 - abs(state.news_age - 61.5) * 0.6, 0.0)
        x[PriceAction.NEWS_MOVE] = state.news_move / 3
        x[PriceAction.SHORT_HISTORY] = max(2 - 2 * n / YEAR, 0.0)


@inlined
def _clipped(move: float) -> float:
    """Return a move limited to ±LARGEST_MOVE units of volatility, so that one wild bar cannot dominate a sum."""
    return min(max(move, -LARGEST_MOVE), LARGEST_MOVE)


@compiled(nogil=True, allocates=False)
def _sum_terms(
    terms: NDArray[np.int32], first: int, edges: Indexes, place: Indexes, table_row: Indexes, sums: Any, table: Floats
) -> None:
    """Add each bar's terms to its symbol's running sums, and write the sum over each of SPANS to `table`.

    `sums` is a ring buffer (period × symbol × Term), so a sum over a span is the difference of two of its rows. The
    bars of period `first + k` are `edges[k]:edges[k + 1]`. `place` gives each bar's symbol, and `table_row` its row in
    `table`, or -1 for none. This also computes RESIDUAL_ECHO, which needs the period before.
    """
    for t in range(first, first + len(edges) - 1):
        now = sums[t % KEPT]
        before = sums[(t - 1) % KEPT]
        earlier = sums[(t - 2) % KEPT]
        for k in range(now.size):
            now.flat[k] = before.flat[k]
        for i in range(edges[t - first], edges[t - first + 1]):
            symbol = place[i]
            last = np.int32(before[symbol, Term.RESIDUAL] - earlier[symbol, Term.RESIDUAL]) / GRAIN
            terms[Term.RESIDUAL_ECHO, i] = _clipped(terms[Term.RESIDUAL, i] / GRAIN * last) * GRAIN
            for term in range(len(terms)):
                now[symbol, term] += terms[term, i]
            if table_row[i] >= 0:
                for k in range(len(_SPANS)):
                    total = np.int32(now[symbol, _TERMS[k]] - sums[(t - _SPANS[k]) & (KEPT - 1), symbol, _TERMS[k]])
                    table[table_row[i], SUMS_AT + k] = total * _SCALES[k]
