"""`Scorer` backtests the candidates of a sweep. It runs the same loop as `Account`, but keeps only a few figures."""

from collections.abc import Callable

import numpy as np

from bot.engine.inputs.flows import flows_of, remove_flows
from bot.engine.inputs.rates import cash_returns, with_interest
from bot.engine.inputs.stepping import Stepping
from bot.engine.inputs.terms import strategy_terms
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
from bot.engine.statistics.summary import BLOCKS, max_drawdown, sum_returns
from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled, specialised
from strategies.arrays import by_symbol
from strategies.contract import Strategy
from strategies.targets import Plan, find_first_target_row

# The figures that a sweep keeps of one candidate. `growth` is the factor by which its equity grew, without deposits.
SCORE = np.dtype(
    [
        ("growth", "f8"),
        ("final_equity", "f8"),
        ("max_drawdown", "f8"),
        ("first", "i8"),
        ("closed_trades", "i8"),
        ("moments", "f8", (3, BLOCKS)),
    ]
)
ALL = Step.ALL.value
# The inputs and working arrays that all candidates share. `_score` names them where it unpacks them.
Workspace = tuple[Market, Records[Flow], int, Array, Array, Indices, Matrix, Ledger]


class Scorer:
    """A `Scorer` backtests one plan after another in the same memory, so only one thread at a time may use it."""

    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, first: int | None) -> None:
        """Prepare to score candidates, which all get the deposits and the series of interest of these `rules`.

        Every account opens on row `first`. If that is None, each opens on the row of its own first target.
        """
        rows, count = bars.traded.close.shape
        self._strategy = strategy
        self._bars = bars
        self._use_rules(rules)
        self._workspace = (
            with_interest(bars, rules),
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
        """Backtest a plan, and write its figures into the `SCORE` record `scores[place]`.

        Return False if the plan has no target, or asks for something that is not allowed. `simulate` can then say why.
        """
        if rules is not self._rules:
            self._use_rules(rules)
        if plan.signals:
            stepping = Stepping(plan.signals, self._bars)
            terms = strategy_terms(self._strategy, rules, True)
            inputs = plan.rebalance_rows, stepping.stepper, terms, self._risk_free, scores, place
            is_valid = _score(self._workspace, by_symbol(plan.targets), *inputs)
            stepping.check_run()
            return is_valid
        rest = plan.rebalance_rows, None, self._terms, self._risk_free, scores, place
        if self._score_targets is None:
            self._score_targets = specialised(_score, self._workspace, by_symbol(plan.targets), *rest)
        return self._score_targets(self._workspace, plan.targets.T, *rest)

    def _use_rules(self, rules: Rules) -> None:
        """Prepare what follows from the trading rules, once for all the candidates that have these rules."""
        self._rules = rules
        self._terms = strategy_terms(self._strategy, rules, False)
        self._risk_free = np.asarray(cash_returns(self._bars, rules.risk_free) if rules.risk_free else ())


@compiled(nogil=True, allocates=False)
def _score(
    workspace: Workspace,
    targets: Matrix,
    rebalance_rows: Indices,
    stepper: Stepper | None,
    terms: Records[Terms],
    risk_free: Matrix,
    scores: Array,
    place: int,
) -> bool:
    """Reset the account in `workspace`, run it over all the rows, and write its figures into `scores[place]`.

    `risk_free` has the risk-free return of each row after the first, and is empty if the rate is 0.
    Return False if there is no target at all, or if the kernel refuses a target or an order.
    """
    market, flows, start, books, positions, queue, equity, ledger = workspace  # the ledger has no room
    count, end = market.close.shape
    books[0] = books[1]  # the last book and the last position stay blank, to reset the others from
    for symbol in range(count):
        positions[symbol] = positions[count]
    books[0].cash = terms[0].cash
    first = start if start >= 0 else find_first_target_row(targets, market.close)
    if first == end:
        return False
    held = positions[:count]
    reached = run(
        market, targets, rebalance_rows, stepper, flows, terms, books, held, queue, equity, ledger, first, end, ALL
    )
    if reached < end:
        return False
    curve = equity[first:]
    score = scores[place]
    score.first = first
    score.closed_trades = books[0].closed_trades
    score.final_equity = curve[-1] / 100
    if len(flows) > 1:
        remove_flows(curve, flows, first)
    score.growth = curve[-1] / curve[0]
    score.max_drawdown = max_drawdown(curve)
    late = first - max(start, 0)
    if len(risk_free):
        sum_returns(curve, risk_free[first:], late, score.moments)
    else:
        sum_returns(curve, None, late, score.moments)
    was_invested = score.closed_trades > 0
    for position in held:
        was_invested |= position.holding.shares != 0
    if not was_invested:  # an account that stayed in cash has no Sharpe ratio, as in `summarise`
        score.moments[1:] = 0.0
    return True
