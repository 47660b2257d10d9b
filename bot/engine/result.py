"""`simulate` runs a backtest. Its `Result` builds each table and statistic when that is first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bot.engine.account import Account
from bot.engine.inputs.flows import time_weighted
from bot.engine.inputs.market import market_of
from bot.engine.inputs.rates import cash_returns, refuse_unknown_rates, yearly_rate
from bot.engine.kernel.codes import Kind, Reason
from bot.engine.kernel.records import Array, Indices, of_kinds
from bot.engine.rules import Rules
from bot.engine.statistics import metrics
from bot.engine.statistics.summary import Basis, Floats, Summary, summarise
from bot.engine.statistics.trades import RoundTrips
from bot.engine.words.notes import (
    deposit_notes,
    emptied_note,
    ledger_notes,
    liquidity_note,
    non_member_notes,
    rate_notes,
)
from bot.engine.words.reasons import reasons_of, words_of
from data.bars import Bars, Matrix
from data.history import Mask
from data.times import years_between
from data.traded import Traded
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.loading import find
from strategies.stepping.callbacks import callback_for
from strategies.targets import Plan, first_target_row, gross_weight


class Reference(NamedTuple):
    """The account that alpha and beta are measured against, and the closes between which returns are compared."""

    name: str
    excess_returns: Floats  # the reference's returns above the risk-free rate, from each of those closes to the next
    rows: Indices | None = None  # the rows of the bars with those closes, or None for all of an account's rows
    is_weekly: bool = False  # whether only the last close of each week is used


# The rules of the latest yardstick that was run on each set of bars, its first row, and the yardstick itself.
_last_yardsticks: WeakKeyDictionary[Bars, tuple[Rules, int, Reference]] = WeakKeyDictionary()


class Stage(NamedTuple):
    """The plan and rules that take over at some row's close, as when a walk-forward test picks new parameters."""

    plan: Plan
    rules: Rules


def simulate(
    strategy: Strategy,
    bars: Bars,
    rules: Rules,
    first: int | None = None,
    plan: Plan | None = None,
    stages: Mapping[int, Stage] | None = None,
) -> "Result":
    """Backtest `plan` (by default the strategy's own) in an account that opens at the close of row `first`.

    By default the account opens on the row of the first target. Each of the `stages` takes over from its row on.
    """
    plan = strategy.plan(bars) if plan is None else plan
    first = ready_row(strategy, bars, plan) if first is None else first
    refuse_unknown_rates(bars, rules, first)
    account = Account(strategy, bars, rules)
    ledgers = []
    row = first
    current = plan
    for change, stage in sorted((stages or {}).items()):
        ledgers += [account.trade(current, row, change), account.settle(change)]
        account.set_rules(stage.rules)
        ledgers.append(account.decide(change, stage.plan))
        row = change + 1
        current = stage.plan
    entries = account.trade(current, row, len(bars))
    if ledgers:
        entries = np.concatenate([*ledgers, entries])
    equity = account.equity[first:]
    summary = summary_of(equity, entries, first, account.closed_trades, bars, rules)
    return Result(strategy, bars, rules, first, plan, entries, equity, summary, stages or {})


def first_backtest() -> None:
    """Run the smallest possible backtest, so that a background process compiles the engine's loop into the cache."""
    ones = np.ones((2, 1))
    bars = Bars(pd.date_range("2000", periods=2), ("",), Traded(ones, ones, ones, ones, ones, ones * 0, ones))
    Account(find("hold"), bars, Rules()).trade(Plan(ones), 0, 2)


def summary_of(equity: Floats, entries: Array, first: int, closed_trades: int, bars: Bars, rules: Rules) -> Summary:
    """Return the headline figures of an account that opened on row `first`, from its equity in cents and its ledger.

    Returns are time-weighted, so that a deposit does not count as a gain.
    """
    growth = time_weighted(equity, entries, first) if rules.deposit or rules.deposits else equity
    was_invested = closed_trades > 0 or Kind.FILL.value in entries["kind"]
    summary = summarise(growth, closed_trades, basis_of(bars, rules, first, first + len(equity)), was_invested)
    return summary if growth is equity else summary._replace(final_equity=float(equity[-1]) / 100)


def basis_of(bars: Bars, rules: Rules, first: int, end: int) -> Basis:
    """Return what the returns of an account are measured by, if it runs from row `first` up to row `end`."""
    times = bars.timeline.times
    years = float(years_between(times[first], times[end - 1]))
    return Basis(years, bars.periods_per_year, cash_returns(bars, rules.risk_free, first, end))


def yardstick(bars: Bars) -> Strategy:
    """Return the passive strategy that others on these bars are compared with.

    That is buy-and-hold, or equal weights if members come and go, because then nobody can buy once and hold.
    """
    return find("hold" if bars.membership is None else "equal-weight")


def ready_row(strategy: Strategy, bars: Bars, plan: Plan) -> int:
    """Return the first row on which the plan has a target for some symbol. Raise an error if there is no such row."""
    if (row := first_target_row(plan.targets, bars)) == len(bars):
        need = f" It needs {strategy.needs}." if strategy.needs else ""
        lack = f"{strategy.name} has no target on any of the"
        if plan.signals and (empty := plan.signals.never_ready()):
            lack = f"the signal {empty[0]} of {strategy.name} is NaN on all"
        raise InputError(f"Too little history: {lack} {len(bars):,} bars.{need}")
    return row


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """The outcome of one backtest: its equity, ledger, trades and statistics."""

    strategy: Strategy
    bars: Bars
    rules: Rules
    first: int  # the row on whose close the account opened
    plan: Plan  # as the strategy gave it, for every row of `bars`
    entries: Array  # the ledger, as `Entry` records
    cents: Floats  # the equity in cents at each close, from row `first` on
    summary: Summary
    stages: Mapping[int, Stage] = field(default_factory=dict)
    reference: Reference | None = None  # the user's benchmark, which then replaces the `yardstick` in alpha and beta

    @property
    def targets(self) -> Matrix:
        """The weights that the strategy returned, `time × symbol`. They are all NaN for a per-bar strategy."""
        return np.full_like(self.plan.targets, np.nan) if self.plan.signals else self.plan.targets

    @property
    def times(self) -> pd.DatetimeIndex:
        """The time of each bar from the one on which the account opened."""
        return self.bars.times[self.first :].rename("time")

    @cached_property
    def equity(self) -> "pd.Series[float]":
        """The account's value at each close, in dollars."""
        return pd.Series(self.cents / 100, self.times, name=self.strategy.name)

    @cached_property
    def growth(self) -> Floats:
        """The equity in cents that the starting cash would have become at the same returns, without any deposits."""
        return time_weighted(self.cents, self.entries, self.first) if self._counts[Kind.DEPOSIT] else self.cents

    @property
    def deposited(self) -> float:
        """The dollars paid in after the starting cash, less withdrawals."""
        return self._totals[Kind.DEPOSIT]

    @cached_property
    def returns(self) -> "pd.Series[float]":
        """The simple return of each bar after the first, in the form that QuantStats takes."""
        return pd.Series(metrics.simple_returns(self.growth), self.times[1:], name=self.strategy.name)

    @property
    def basis(self) -> Basis:
        """The account's length in years, the bars in a year, and the risk-free return of each bar."""
        return basis_of(self.bars, self.rules, self.first, len(self.bars))

    @property
    def risk_free(self) -> float:
        """The yearly risk-free rate. If the rules name a series, this is its average over the account's bars."""
        rates = yearly_rate(self.bars, self.rules.risk_free, self.first)
        return float(rates.sum() / max(len(rates), 1) if isinstance(rates, np.ndarray) else rates)

    @property
    def is_invested(self) -> Mask:
        """For each of the `returns`, whether the account held or traded anything on that bar."""
        return (self._round_trips.exposure[:-1] > 0) | (self._round_trips.turnover[1:] > 0)

    def risk_free_returns(self, rows: Indices | None = None) -> float | Floats:
        """Return what cash earns at the risk-free rate: on each bar, or between the closes on these `rows`."""
        each_bar = self.basis.risk_free
        if rows is None or not self.rules.risk_free:
            return each_bar
        cash = np.cumprod(np.append(1.0, 1 + each_bar))
        return metrics.simple_returns(cash[rows - self.first])

    def excess_returns(self, rows: Indices | None = None) -> Floats:
        """Return the returns above the risk-free rate: of each bar, or between the closes on these rows of the bars."""
        returns = metrics.simple_returns(self.growth if rows is None else self.growth[rows - self.first])
        return returns - self.risk_free_returns(rows) if self.rules.risk_free else returns

    def alpha_and_beta(self, reference: Reference) -> dict[str, Any]:
        """Return the account's alpha and beta against a reference, with what they are against, by name."""
        times = self.bars.timeline.times
        closes = times[self.first :] if reference.rows is None else times[reference.rows]
        years = float(years_between(closes[0], closes[-1])) if len(closes) else 0.0
        figures = metrics.alpha_and_beta(self.excess_returns(reference.rows), reference.excess_returns, years)
        return {**figures, "beta_against": reference.name, "beta_is_weekly": reference.is_weekly}

    @cached_property
    def drawdown(self) -> "pd.Series[float]":
        """How far the account is below its earlier peak at each close, as a negative fraction."""
        return pd.Series(metrics.drawdowns(self.growth), self.times, name=self.strategy.name)

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """Every fill, dividend, split, charge, halt and cut order. `cash` is the whole movement, fee included."""
        return self._table(self.entries)

    @cached_property
    def fills(self) -> pd.DataFrame:
        """Each purchase and sale. Negative shares are a sale."""
        return self._table(of_kinds(self.entries, Kind.FILL))[["time", "symbol", "shares", "price", "fee", "reason"]]

    @cached_property
    def cuts(self) -> pd.DataFrame:
        """The shares that were ordered and did not trade, each with the reason."""
        return self._table(of_kinds(self.entries, Kind.CUT))[["time", "symbol", "shares", "reason"]]

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Each position from its opening to its closing, in order of entry.

        Positions that are still open are included.
        """
        return self._round_trips.table(self.bars, self.reasons)

    @property
    def trade_count(self) -> int:
        """The number of `trades`, open ones included, without the cost of building their table."""
        return len(self._round_trips.records)

    def largest_trades(self, count: int) -> pd.DataFrame:
        """Return the `count` rows of `trades` with the largest profits and losses, without building the whole table."""
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"largest_trades needs a whole number that is not negative, not {count!r}.")
        return self._round_trips.table(self.bars, self.reasons, count)

    @property
    def profit_by_symbol(self) -> "pd.Series[float]":
        """Each symbol's profit in dollars, after costs and with dividends. Open positions count at the last close."""
        trades = self._round_trips.records
        cents = np.bincount(trades["symbol"], np.rint(trades["profit"] * 100), len(self.bars.symbols))
        return pd.Series(cents / 100, pd.Index(self.bars.symbols, name="symbol"), name="profit")

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The shares held of each symbol at each close."""
        moves = of_kinds(self.entries, Kind.FILL, Kind.SPLIT, Kind.CORRECTION)
        lots = np.zeros((len(self.bars.symbols), len(self.cents)))  # whole millionths, so that a closed position is 0
        np.add.at(lots, (moves["symbol"], moves["row"] - self.first), np.rint(moves["shares"] * 1e6))
        np.cumsum(lots, axis=1, out=lots)
        lots /= 1e6
        return pd.DataFrame(lots.T, self.times, list(self.bars.symbols), copy=False)

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """The gross weight at each close: what the strategy `wanted`, and what the account `held`."""
        return pd.DataFrame({"wanted": self._wanted_exposure(), "held": self._round_trips.exposure}, self.times)

    @cached_property
    def turnover(self) -> "pd.Series[float]":
        """The value bought and sold on each bar, as a share of equity at the close before."""
        return pd.Series(self._round_trips.turnover, self.times)

    @property
    def fill_count(self) -> int:
        """The number of `fills`, without the cost of building their table."""
        return self._counts[Kind.FILL]

    @cached_property
    def stale(self) -> dict[str, str]:
        """Each symbol that is held but has no bar on the last row, with the time of the close at which it is valued."""
        close = self.bars.traded.close
        return {
            self.bars.symbols[column]: self.bars.label(np.flatnonzero(~np.isnan(close[:, column]))[-1])
            for column in np.sort(self._round_trips.open["symbol"])
            if np.isnan(close[-1, column])
        }

    @cached_property
    def notes(self) -> list[str]:
        """Sentences on what a reader should know beyond the figures, such as delistings, halts and ignored deposits."""
        notes = [self.emptied_note] if self.emptied_note else []
        notes += [f"{symbol} is stale: valued at its close of {time}." for symbol, time in self.stale.items()]
        notes += [*ledger_notes(self.entries, self.bars), *deposit_notes(self.bars, self.rules, self.first)]
        notes += non_member_notes(self.plan, self.bars, self.first)
        if self.plan.signals and (note := callback_for(self.plan.signals).note):
            notes.append(note)
        return notes + rate_notes(self.bars, self.rules, self.first)

    @cached_property
    def emptied_note(self) -> str | None:
        """A sentence that says when withdrawals took all that the account had, or None if they never did."""
        return emptied_note(self.cents, self.bars, self.first) if self.deposited < 0 else None

    @property  # not cached, because on Python 3.11 a cached property makes all threads wait for one lock
    def liquidity_note(self) -> str | None:
        """A sentence if the volume cap and market impact changed the result by much, and otherwise None.

        To find out, the backtest is run again as if any order could trade at once without moving the price.
        """
        changes = {row: Stage(plan, rules.with_endless_liquidity()) for row, (plan, rules) in self.stages.items()}
        rules = self.rules.with_endless_liquidity()
        endless = simulate(self.strategy, self.bars, rules, self.first, self.plan, changes)
        return liquidity_note(self.summary.final_equity, endless.summary.final_equity, self.basis.years)

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """The summary and every other figure by name, as plain values."""
        basis = self.basis
        summary = self.summary
        trips = self._round_trips
        totals = self._totals
        return {
            "start": self.bars.iso_time(self.first),
            "end": self.bars.iso_time(-1),
            **summary._asdict(),
            "risk_free": self.risk_free,
            "volatility": metrics.volatility(metrics.simple_returns(self.growth), basis.periods),
            "sortino": None if summary.sharpe is None else metrics.sortino(self.excess_returns(), basis.periods),
            **self.alpha_and_beta(self.reference or self._yardstick_reference()),
            "deposited": self.deposited,
            "money_weighted_return": self._money_weighted_return(),
            "calmar": metrics.ratio(summary.cagr, -summary.max_drawdown),
            "longest_drawdown": metrics.longest_drawdown(self.growth),
            "exposure": float(trips.exposure.sum()) / len(self.cents),
            "wanted_exposure": float(self._wanted_exposure().sum()) / len(self.cents),
            "turnover": metrics.ratio(trips.turnover.sum(), basis.years),
            **metrics.trade_record(trips.closed_profits),
            "open_profit": round(float(trips.open["profit"].sum()), 2),
            "fees": round(float(self.entries["fee"].sum()) / 100 - totals[Kind.BORROW_FEE], 2),
            "margin_interest": 0.0 - totals[Kind.MARGIN_INTEREST],
            "dividends": totals[Kind.DIVIDEND],
            "orders_cut": self._counts[Kind.CUT],
        }

    def reasons(self, entries: Array) -> Array:
        """Return why the order behind each of these ledger entries was made, such as "target from 0% to 50%"."""
        plans = {self.first: self.plan} | {row: stage.plan for row, stage in self.stages.items()}
        # The strategy's own wording may quote its parameters, which a later stage changes.
        wording = None if self.stages else self.strategy.reason_texts()
        return reasons_of(entries, self.bars, plans, wording)

    def __repr__(self) -> str:
        figures = ", ".join(
            f"{name}={value:.6g}" for name, value in self.summary._asdict().items() if value is not None
        )
        return f"<Result of {self.strategy.name}: {figures}, risk_free={self.risk_free:.6g}>"

    @cached_property
    def _round_trips(self) -> RoundTrips:
        """The ledger grouped into trades, from which the trade table, the exposure and the turnover all come."""
        borrow_fee = np.full(len(self.bars) - 1, yearly_rate(self.bars, self.rules.borrow_fee), float)
        return RoundTrips(self.entries, market_of(self.bars), self.first, self.cents, borrow_fee)

    @cached_property
    def _totals(self) -> list[float]:
        """The dollars that each `Kind` of ledger entry brought in, indexed by the kind."""
        return list((np.bincount(self.entries["kind"], self.entries["cash"], len(Kind)) / 100).tolist())

    @cached_property
    def _counts(self) -> list[int]:
        """The number of ledger entries of each `Kind`, indexed by the kind."""
        return list(np.bincount(self.entries["kind"], minlength=len(Kind)).tolist())

    def _wanted_exposure(self) -> Floats:
        """Return the gross weight that the strategy asked for at each close.

        A per-bar strategy asks for no weights, so what it held stands in for them.
        """
        if self.plan.signals:
            return self._round_trips.exposure
        return gross_weight(self.plan.targets, self.bars)[self.first :]

    def _yardstick_reference(self) -> Reference:
        """Return the passive `yardstick` strategy as a reference, run with this result's cash, costs and dates.

        The latest answer is kept for each set of bars, because strategies that run on the same bars mostly share it.
        """
        rules, first, reference = _last_yardsticks.get(self.bars, (None, None, None))
        if reference is None or (rules, first) != (self.rules, self.first):
            held = simulate(yardstick(self.bars), self.bars, self.rules.for_yardstick(), self.first)
            reference = Reference(held.strategy.name, held.excess_returns())
            _last_yardsticks[self.bars] = self.rules, self.first, reference
        return reference

    def _money_weighted_return(self) -> float | None:
        """Return the yearly rate that turns the starting cash and every deposit into the final equity."""
        if not self._counts[Kind.DEPOSIT]:
            return self.summary.cagr
        flows = of_kinds(self.entries, Kind.DEPOSIT)
        times = self.bars.timeline.times
        years_left = years_between(times[np.append(self.first, flows["row"])], times[-1])
        return metrics.money_weighted_return(np.append(self.cents[0], flows["cash"]), years_left, self.cents[-1])

    def _table(self, entries: Array) -> pd.DataFrame:
        """Return raw ledger entries as a table for users, with times, symbols, words and dollars."""
        return pd.DataFrame(
            {
                "time": self.bars.times[entries["row"]],
                "symbol": np.array([*self.bars.symbols, ""], object)[entries["symbol"]],
                "kind": words_of(Kind, entries["kind"]),
                "shares": entries["shares"],
                "price": entries["price"],
                "fee": entries["fee"] / 100,
                "cash": entries["cash"] / 100,
                "reason": words_of(Reason, entries["reason"]),
            }
        )
