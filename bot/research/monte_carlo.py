"""A Monte Carlo simulation shows what might happen next, if the future's returns are like a backtest's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bot.engine.inputs.flows import scheduled_cents
from bot.engine.kernel.records import Floats, Indices
from bot.engine.result import Result, simulate
from bot.research.significance.bootstrap import block_length
from bot.research.significance.deflated_sharpe import LEAST_BARS
from bot.research.wording import flow, money
from data.options import number_or_nan
from data.times import session_dates
from sinnbot_runtime.errors import InputError

PATHS = 10_000
PERCENTILES = (5, 25, 50, 75, 95)
FLOOR = 0.1  # A paper account has fallen out of its range when it is under this percentile.
FAN_PERCENTILES = (FLOOR, *PERCENTILES)
MOST_YEARS = 100
FURTHEST = 10  # A simulation may be this many times as long as its backtest.
FAN_ROWS = 100
SELECTION_WARNING = (
    "A strategy that was picked from many will look too good here, because its backtest's luck is taken for skill. "
    "Nor can any path hold a worse day than the backtest had."
)


@dataclass(frozen=True, eq=False, repr=False)
class MonteCarlo:
    """What `monte_carlo` returns: the range of outcomes of a new account with a backtest's cash and deposits."""

    result: Result
    years: float
    fan: pd.DataFrame  # the equity on some future dates, with a column for each percentile
    steps: Indices  # the number of returns that lead up to each row of the fan
    drawdowns: Floats  # each path's deepest fall from a peak, as a positive fraction. Withdrawals are no fall.
    deposited: float  # the scheduled deposits less withdrawals
    chance_of_running_out: float | None  # None unless money is paid in or out

    @property
    def final_equity(self) -> dict[int, float]:
        """The equity at the end, by percentile. Nine paths in ten end between the 5th and the 95th."""
        return {each: round(float(self.fan[each].iloc[-1]), 2) for each in PERCENTILES}

    def chance_of_drawdown(self, depth: float) -> float:
        """Return the share of paths that at some time fall at least this far from a peak. A `depth` of 0.2 is 20%."""
        if not 0 < number_or_nan(depth) < 1:
            raise InputError(f"A drawdown is a fraction between 0 and 1, such as 0.2 for 20%, not {depth!r}.")
        return float(np.mean(self.drawdowns >= depth))

    @property
    def sentence(self) -> str:
        """The range of final equity in words, with the chance of running out if money is paid in or out."""
        final = self.final_equity
        paid = f", with {flow(self.deposited)}" if self.deposited else ""
        paths = f"{self.years:g}-year paths"
        if final[95]:
            half = f"above {money(final[50])}" if final[50] else "with nothing"
            ends = f"nine in ten {paths} end between {money(final[5])} and {money(final[95])}, and half end {half}"
        else:
            ends = f"nearly all {paths} end with nothing"
        sentence = f"From {money(self.result.cents[0] / 100)}{paid}, {ends}."
        if self.chance_of_running_out is not None:
            sentence += f" The money runs out in {self.chance_of_running_out:.1%} of them."
        return sentence

    def __repr__(self) -> str:
        return f"<Monte Carlo of {self.result.strategy.name}: {self.sentence} {SELECTION_WARNING}>"


def monte_carlo(result: Result, years: float = 5, *, seed: int | None = None) -> MonteCarlo:
    """Simulate the `years` after a backtest, by stringing together random blocks of its returns.

    Every path starts with the backtest's starting cash, and follows its rules for deposits and withdrawals. The
    backtest's mean return is itself uncertain, so each path also draws a mean of its own.
    """
    if not isinstance(result, Result):
        raise InputError(f"monte_carlo needs the result of bot.backtest, not a {type(result).__name__}.")
    years = checked_years(years)
    returns = _log_returns(result)
    known_years = result.basis.years
    if years > FURTHEST * known_years:
        raise InputError(
            f"Too little history: the backtest covers {known_years:.2f} years, and years may be {FURTHEST} times that."
        )
    count = math.ceil(years / known_years * len(returns))
    days = pd.date_range(result.times[-1].normalize(), periods=math.ceil(years * 365.25 - 0.5) + 1)
    day_of_step = np.linspace(0, len(days) - 1, count + 1).astype(int)
    paid = np.diff(scheduled_cents(days, result.rules).cumsum()[day_of_step]) / 100
    # A range widens fastest at its start, so the fan's rows are closest together there.
    steps = np.unique(np.rint(count * np.linspace(0, 1, FAN_ROWS) ** 2).astype(int))

    equity = np.full(PATHS, result.cents[0] / 100)
    of_peak = np.ones(PATHS)  # each path's value as a share of its highest so far, apart from deposits
    lowest = np.ones(PATHS)
    ran_out = np.zeros(PATHS, bool)
    rows = [np.percentile(equity, FAN_PERCENTILES)]
    for step, (amount, growth) in enumerate(zip(paid, _draws(returns, seed or 0), strict=False), 1):
        of_peak = np.minimum(of_peak * growth, 1)
        lowest = np.minimum(lowest, of_peak)
        equity *= growth
        if amount:
            equity = np.maximum(equity + amount, 0)
            ran_out |= equity == 0
        if step == steps[len(rows)]:
            rows.append(np.percentile(equity, FAN_PERCENTILES))
    fan = pd.DataFrame(rows, days[day_of_step[steps]], list(FAN_PERCENTILES))
    chance = float(ran_out.mean()) if paid.any() else None
    return MonteCarlo(result, years, fan, steps, 1 - lowest, float(paid.sum()), chance)


def checked_years(years: Any) -> float:
    """Return the length of a simulation as a number. Raise InputError if it is out of range."""
    if not 0.01 <= number_or_nan(years) <= MOST_YEARS:
        raise InputError(f"years must be between 0.01 and {MOST_YEARS}, not {years!r}.")
    return float(years)


def daily_closes(values: "pd.Series[float]") -> "pd.Series[float]":
    """Return the last of each session's values. Daily and slower values come back as they are."""
    return values.groupby(session_dates(values.index.to_numpy("datetime64[us]"))).tail(1)


def _log_returns(result: Result) -> Floats:
    """Return the logarithmic returns to resample, by the day at the shortest. Refuse those that can give no range."""
    if result.emptied_note:  # An empty account has no returns, so the strategy is run without the withdrawals.
        rules = replace(result.rules, deposit=0.0, deposits=None)
        result = simulate(result.strategy, result.bars, rules, result.first, result.plan)
    closes = daily_closes(pd.Series(result.growth, result.times)).to_numpy()
    if len(closes) <= LEAST_BARS:
        raise InputError(
            f"Too little history: the backtest has {len(closes) - 1} daily or slower returns, and needs {LEAST_BARS}."
        )
    if closes.min() <= 0 or result.summary.sharpe is None:
        raise InputError(f"{result.strategy.name} went bankrupt or took no risk, so it has no returns to resample.")
    return np.diff(np.log(closes))


def _draws(returns: Floats, seed: int) -> Iterator[Floats]:
    """Yield without end the factor by which every path grows in its next step, given logarithmic `returns`.

    A path follows the returns for the length of a block, going round from the last to the first, and then jumps to
    a random place. Its mean is shifted by a draw from the error with which the blocks measure the true mean.
    """
    random = np.random.default_rng(seed)
    length = block_length(returns[None])
    wrapped = np.append(returns, returns[: length - 1])
    block_sums = np.convolve(wrapped, np.ones(length), "valid")
    error = block_sums.std() / math.sqrt(length * (len(returns) - length))
    shifts = np.exp(error * random.standard_t(len(returns) / length - 1, PATHS))
    factors = np.exp(wrapped)
    while True:
        starts = random.integers(len(returns), size=PATHS)
        for offset in range(length):
            yield factors[offset:].take(starts) * shifts
