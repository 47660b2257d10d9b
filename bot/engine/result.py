"""A backtest, and its result as pandas objects that are built when they are asked for."""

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
from bot.engine.inputs.rates import refuse_unknown_rates, yearly_rate
from bot.engine.kernel.codes import Kind, words
from bot.engine.kernel.records import Array, of_kinds
from bot.engine.rules import Rules
from bot.engine.statistics import metrics
from bot.engine.statistics.summary import Floats, Summary, summarise
from bot.engine.statistics.trades import RoundTrips
from bot.engine.words.notes import deposit_notes, emptied_note, ledger_notes, liquidity_note, rate_notes
from bot.engine.words.reasons import plain_reasons, reasons_of
from data.bars import Bars, Matrix
from data.traded import Traded
from sinnbot_runtime.display import Displayed
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy
from strategies.loading import find
from strategies.stepping.callbacks import callback_for
from strategies.targets import Plan, first_target_row, gross_weight

_last_yardsticks: WeakKeyDictionary[Bars, tuple[Rules, int, Floats]] = WeakKeyDictionary()


class Stage(NamedTuple):
    """What an account goes by, from the decision at some row's close."""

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
    """Trade `plan` (by default the strategy's own) in an account opened at the close of row `first`.

    `stages` take over from the plan on later rows.
    """
    plan = strategy.plan(bars) if plan is None else plan
    first = ready_row(strategy, bars, plan) if first is None else first
    refuse_unknown_rates(bars, rules, first)
    account = Account(strategy, bars, rules)
    ledgers = []
    row, current = first, plan
    for change, stage in sorted((stages or {}).items()):
        ledgers += [account.trade(current, row, change), account.settle(change)]
        account.set_rules(stage.rules)
        ledgers.append(account.decide(change, stage.plan))
        row, current = change + 1, stage.plan
    entries = account.trade(current, row, len(bars))
    if ledgers:
        entries = np.concatenate([*ledgers, entries])
    equity = account.equity[first:]
    summary = summary_of(equity, entries, first, account.closed_trades, bars, rules)
    return Result(strategy, bars, rules, first, plan, entries, equity, summary, stages or {})


def first_backtest() -> None:
    """The least that has the engine's loop compiled."""
    ones = np.ones((2, 1))
    bars = Bars(pd.date_range("2000", periods=2), ("",), Traded(ones, ones, ones, ones, ones, ones * 0, ones))
    Account(find("hold"), bars, Rules()).trade(Plan(ones), 0, 2)


def summary_of(equity: Floats, entries: Array, first: int, closed_trades: int, bars: Bars, rules: Rules) -> Summary:
    """Returns are time-weighted, so that a deposit is no gain."""
    growth = time_weighted(equity, entries, first) if rules.deposit or rules.deposits else equity
    summary = summarise(
        growth, closed_trades, bars.periods_per_year, yearly_rate(bars, rules.risk_free, first, first + len(equity))
    )
    return summary if growth is equity else summary._replace(final_equity=float(equity[-1]) / 100)


def yardstick(bars: Bars) -> Strategy:
    """What doing nothing clever means on these bars. Where members come and go, nobody can buy once and hold."""
    return find("hold" if bars.membership is None else "equal-weight")


def ready_row(strategy: Strategy, bars: Bars, plan: Plan) -> int:
    """The first row on which the strategy has a number for some symbol."""
    if (row := first_target_row(plan.targets, bars)) == len(bars):
        need = f" It needs {strategy.needs}." if strategy.needs else ""
        if plan.signals and (empty := plan.signals.never_ready()):
            raise InputError(
                f"Too little history: the signal {empty[0]} of {strategy.name} is NaN on all {len(bars):,} bars.{need}"
            )
        raise InputError(f"Too little history: {strategy.name} has no target on any of the {len(bars):,} bars.{need}")
    return row


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    strategy: Strategy
    bars: Bars
    rules: Rules
    first: int  # the row on whose close the account opened
    plan: Plan  # as the strategy gave it, for every row of `bars`
    entries: Array  # the raw ledger
    cents: Floats  # the raw equity, from `first` on
    summary: Summary
    stages: Mapping[int, Stage] = field(default_factory=dict)

    @property
    def targets(self) -> Matrix:
        """The strategy's own array. A per-bar strategy has none, so its are NaN."""
        return np.full_like(self.plan.targets, np.nan) if self.plan.signals else self.plan.targets

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.bars.times[self.first :].rename("time")

    @cached_property
    def equity(self) -> "pd.Series[float]":
        return pd.Series(self.cents / 100, self.times, name=self.strategy.name)

    @cached_property
    def growth(self) -> Floats:
        """`cents` without deposits and withdrawals: what the starting cash would have become at the same returns."""
        return time_weighted(self.cents, self.entries, self.first) if self._counts[Kind.DEPOSIT] else self.cents

    @property
    def deposited(self) -> float:
        """After the starting cash, less withdrawals."""
        return self._totals[Kind.DEPOSIT]

    @cached_property
    def returns(self) -> "pd.Series[float]":
        """Simple returns per bar, in the form QuantStats takes."""
        return pd.Series(metrics.simple_returns(self.growth), self.times[1:], name=self.strategy.name)

    @property
    def risk_free(self) -> float | Floats:
        """The yearly rate; from a series, one for each of the returns."""
        return yearly_rate(self.bars, self.rules.risk_free, self.first)

    @cached_property
    def drawdown(self) -> "pd.Series[float]":
        return pd.Series(metrics.drawdowns(self.growth), self.times, name=self.strategy.name)

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """Every fill, dividend, split, charge, halt and cut order. `cash` is the whole movement, fee included."""
        return self._table(self.entries)

    @cached_property
    def fills(self) -> pd.DataFrame:
        """Negative shares are sales."""
        return self._table(self._of(Kind.FILL))[["time", "symbol", "shares", "price", "fee", "reason"]]

    @cached_property
    def cuts(self) -> pd.DataFrame:
        """Shares that were ordered and did not trade, with the reason."""
        return self._table(self._of(Kind.CUT))[["time", "symbol", "shares", "reason"]]

    @cached_property
    def trades(self) -> pd.DataFrame:
        return self._round_trips.table(self.bars, self.reasons)

    @property
    def trade_count(self) -> int:
        """Open ones included."""
        return len(self._round_trips)

    def largest_trades(self, count: int) -> pd.DataFrame:
        """Those of `trades` with the largest profits and losses. Far quicker than making all of a million."""
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"largest_trades needs a whole number that is not negative, not {count!r}.")
        return self._round_trips.table(self.bars, self.reasons, count)

    @property
    def profit_by_symbol(self) -> "pd.Series[float]":
        """After costs and with dividends. Open positions count at the last close."""
        symbols = pd.Index(self.bars.symbols, name="symbol")
        return pd.Series(self._round_trips.profit_by_column(len(symbols)), symbols, name="profit")

    @cached_property
    def positions(self) -> pd.DataFrame:
        """Shares held at each close."""
        moves = self._of(Kind.FILL, Kind.SPLIT, Kind.CORRECTION)
        lots = np.zeros((len(self.bars.symbols), len(self.cents)))  # whole ones, so that a closed position is exactly 0
        np.add.at(lots, (moves["symbol"], moves["row"] - self.first), np.rint(moves["shares"] * 1e6))
        np.cumsum(lots, axis=1, out=lots)
        lots /= 1e6
        return pd.DataFrame(lots.T, self.times, list(self.bars.symbols), copy=False)

    @cached_property
    def exposure(self) -> pd.DataFrame:
        """Gross weight at each close: what the strategy `wanted`, and what was `held`."""
        return pd.DataFrame({"wanted": self._wanted_exposure(), "held": self._round_trips.exposure}, self.times)

    @cached_property
    def turnover(self) -> "pd.Series[float]":
        """The value bought and sold on each bar, as a share of equity at the close before."""
        return pd.Series(self._round_trips.turnover, self.times)

    @property
    def fill_count(self) -> int:
        return self._counts[Kind.FILL]

    @cached_property
    def stale(self) -> dict[str, str]:
        """Holdings with no bar on the last row, and the time of the close they are still valued at."""
        close = self.bars.traded.close
        return {
            self.bars.symbols[j]: self.bars.label(np.flatnonzero(~np.isnan(close[:, j]))[-1])
            for j in self._round_trips.open_columns
            if np.isnan(close[-1, j])
        }

    @cached_property
    def notes(self) -> list[str]:
        """What a reader should know happened, beyond the figures."""
        notes = [self.emptied_note] if self.emptied_note else []
        notes += [f"{symbol} is stale: valued at its close of {time}." for symbol, time in self.stale.items()]
        notes += [*ledger_notes(self.entries, self.bars), *deposit_notes(self.bars, self.rules, self.first)]
        if self.plan.signals and (note := callback_for(self.plan.signals).note):
            notes.append(note)
        return notes + rate_notes(self.bars, self.rules, self.first)

    @cached_property
    def emptied_note(self) -> str | None:
        """A sentence, if withdrawals took all that the account had."""
        return emptied_note(self.cents, self.bars, self.first) if self.deposited < 0 else None

    @property  # on Python 3.11, a cached one would be worked out for only one result at a time
    def liquidity_note(self) -> str | None:
        """A sentence, if the volume cap and the impact of orders changed the result by much."""
        changes = {row: Stage(plan, own.with_endless_liquidity()) for row, (plan, own) in self.stages.items()}
        rules = self.rules.with_endless_liquidity()
        endless = simulate(self.strategy, self.bars, rules, self.first, self.plan, changes)
        years = len(self.cents) / self.bars.periods_per_year
        return liquidity_note(self.summary.final_equity, endless.summary.final_equity, years)

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """The summary and every other figure, as plain values. Alpha and beta are against the `yardstick`."""
        periods, summary, trips, totals = self.bars.periods_per_year, self.summary, self._round_trips, self._totals
        returns, rows = metrics.simple_returns(self.growth), len(self.cents)
        return {
            "start": self.bars.iso_time(self.first),
            "end": self.bars.iso_time(-1),
            **summary._asdict(),
            **metrics.risk(returns, self._yardstick_returns(), periods, self.risk_free),
            "deposited": self.deposited,
            "money_weighted_return": self._money_weighted_return(),
            "calmar": metrics.ratio(summary.cagr, -summary.max_drawdown),
            "longest_drawdown": metrics.longest_drawdown(self.growth),
            "exposure": float(trips.exposure.sum()) / rows,
            "wanted_exposure": float(self._wanted_exposure().sum()) / rows,
            "turnover": metrics.ratio(float(trips.turnover.sum()), len(returns) / periods),
            **metrics.trade_record(trips.closed_profits),
            "open_profit": trips.open_profit,
            "fees": round(float(self.entries["fee"].sum()) / 100 - totals[Kind.BORROW_FEE], 2),
            "margin_interest": abs(totals[Kind.MARGIN_INTEREST]),
            "dividends": totals[Kind.DIVIDEND],
            "orders_cut": self._counts[Kind.CUT],
        }

    def reasons(self, entries: Array) -> Array:
        """Why the orders behind some of `entries` were made: a change of target, or the signals that a step saw."""
        plans = {self.first: self.plan} | {row: stage.plan for row, stage in self.stages.items()}
        own = None if self.stages else self.strategy.reason_texts()  # a later stage has other parameters
        return reasons_of(entries, self.bars, plans, own)

    def __repr__(self) -> str:
        figures = ", ".join(
            f"{name}={value:.6g}" for name, value in self.summary._asdict().items() if value is not None
        )
        return f"<Result of {self.strategy.name}: {figures}>"

    @cached_property
    def _round_trips(self) -> RoundTrips:
        return RoundTrips(self.entries, market_of(self.bars), self.first, self.cents, float(self.rules.borrow_fee))

    @cached_property
    def _totals(self) -> list[float]:
        """The dollars that each `Kind` of entry brought in."""
        return list((np.bincount(self.entries["kind"], self.entries["cash"], len(Kind)) / 100).tolist())

    @cached_property
    def _counts(self) -> list[int]:
        return list(np.bincount(self.entries["kind"], minlength=len(Kind)).tolist())

    def _wanted_exposure(self) -> Floats:
        if self.plan.signals:
            return self._round_trips.exposure
        return gross_weight(self.plan.targets, self.bars)[self.first :]

    def _yardstick_returns(self) -> Floats:
        """The last are kept, since strategies that are run on the same bars mostly share them."""
        rules, first, returns = _last_yardsticks.get(self.bars, (None, None, None))
        if returns is None or (rules, first) != (self.rules, self.first):
            held = simulate(yardstick(self.bars), self.bars, self.rules.for_yardstick(), self.first)
            returns = metrics.simple_returns(held.growth)
            _last_yardsticks[self.bars] = self.rules, self.first, returns
        return returns

    def _money_weighted_return(self) -> float | None:
        if not self._counts[Kind.DEPOSIT]:
            return self.summary.cagr
        flows = self._of(Kind.DEPOSIT)
        years_left = (len(self.bars) - 1 - np.append(self.first, flows["row"])) / self.bars.periods_per_year
        return metrics.money_weighted_return(np.append(self.cents[0], flows["cash"]), years_left, self.cents[-1])

    def _of(self, *kinds: Kind) -> Array:
        return of_kinds(self.entries, *kinds)

    def _table(self, entries: Array) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "time": self.bars.times[entries["row"]],
                "symbol": np.array([*self.bars.symbols, ""], object)[entries["symbol"]],
                "kind": np.array([words(kind) for kind in Kind], object)[entries["kind"]],
                "shares": entries["shares"],
                "price": entries["price"],
                "fee": entries["fee"] / 100,
                "cash": entries["cash"] / 100,
                "reason": plain_reasons(entries),
            }
        )
