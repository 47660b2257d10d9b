"""Backtests that keep only a few figures each: `Account` without the ledger, for the candidates of a sweep."""

from collections.abc import Callable

import numpy as np

from bot.engine.inputs.flows import flows_of, remove_flows
from bot.engine.inputs.rates import with_rates
from bot.engine.inputs.stepping import Stepping
from bot.engine.inputs.terms import Traits, terms_of
from bot.engine.kernel.loop import Step, run
from bot.engine.kernel.records import (
    Array,
    Book,
    Entry,
    Flow,
    Indices,
    Ledger,
    Market,
    Position,
    Records,
    Stepper,
    Terms,
)
from bot.engine.rules import Rules
from bot.engine.statistics.summary import BLOCKS, max_drawdown, scan, scan_excess
from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, specialised
from strategies.arrays import by_symbol
from strategies.contract import Strategy
from strategies.targets import Plan, find_first_target_row

SCORE = np.dtype(
    [(name, "f8") for name in ("growth", "final_equity", "max_drawdown")]
    + [("first", "i8"), ("closed_trades", "i8"), ("moments", "f8", (3, BLOCKS))]
)
ALL = Step.ALL.value
Workspace = tuple[Market, Records[Flow], int, Array, Array, Indices, Matrix, Ledger]


class Scorer:
    """Runs one plan after another in the same memory, so one thread at a time may use it."""

    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, first: int | None) -> None:
        """All candidates have the deposits and series of rates of these `rules`."""
        rows, count = bars.traded.close.shape
        self._strategy, self._bars, self._rules = strategy, bars, rules
        self._terms = terms_of(rules, Traits.of(strategy, False))
        self._workspace = (
            with_rates(bars, rules),
            flows_of(bars, rules),
            -1 if first is None else first,
            np.zeros(2, Book.dtype),
            np.zeros(count + 1, Position.dtype),
            np.empty(count, np.int64),
            np.empty(rows),
            np.empty(0, Entry.dtype),
        )
        self._score_targets: Callable[..., bool] | None = None

    def score(self, plan: Plan, rules: Rules, scores: Array, place: int) -> bool:
        """Fill in one of the `scores`. False if the plan is at fault."""
        if plan.signals:
            stepping, terms = Stepping(plan.signals, self._bars), terms_of(rules, Traits.of(self._strategy, True))
            targets = by_symbol(plan.targets)
            is_sound = _score(self._workspace, targets, plan.rebalance_rows, stepping.stepper, terms, scores, place)
            stepping.check_run()
            return is_sound
        terms = self._terms if rules is self._rules else terms_of(rules, Traits.of(self._strategy, False))
        if self._score_targets is None:
            example = by_symbol(plan.targets), plan.rebalance_rows, None, terms, scores, place
            self._score_targets = specialised(_score, self._workspace, *example)
        return self._score_targets(self._workspace, plan.targets.T, plan.rebalance_rows, None, terms, scores, place)


@compiled(nogil=True, allocates=False)
def _score(
    workspace: Workspace,
    targets: Matrix,
    rebalance_rows: Indices,
    stepper: Stepper | None,
    terms: Records[Terms],
    scores: Array,
    place: int,
) -> bool:
    market, flows, start, books, positions, queue, equity, ledger = workspace  # the ledger has no room
    count, end = market.close.shape
    book, score = books[0], scores[place]
    books[0] = books[1]  # the last book and the last position stay blank, to reset the others from
    for symbol in range(count):
        positions[symbol] = positions[count]
    book.cash = terms[0].cash
    first = start if start >= 0 else find_first_target_row(targets, market.close)
    if first == end:
        return False
    held = positions[:count]
    reached = run(
        market, targets, rebalance_rows, stepper, flows, terms, books, held, queue, equity, ledger, first, end, ALL
    )
    if reached < end:
        return False
    score.first, score.closed_trades, score.final_equity = first, book.closed_trades, equity[end - 1] / 100
    if len(flows) > 1:
        remove_flows(equity, flows, first)
    score.growth = equity[end - 1] / equity[first]
    score.max_drawdown = max_drawdown(equity[first:])
    late = first - max(start, 0)
    scan(equity[first:], late, score.moments)
    if len(market.risk_free):
        scan_excess(equity[first:], market.risk_free[first + 1 :], late, score.moments)
    return True
