"""Many backtests in one compiled call, keeping only a few figures of each: `Account` without the ledger."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bot.engine.flows import flows_of, remove_flows
from bot.engine.kernel.loop import Step, run
from bot.engine.kernel.records import Array, Book, Entry, Flow, Market, Opening, Position, Records, Stepper
from bot.engine.rates import with_rates
from bot.engine.rules import Rules
from bot.engine.statistics.summary import BLOCKS, scan, scan_excess
from bot.engine.stepping import Stepping
from bot.engine.terms import Traits, terms_of
from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from strategies.contract import Strategy
from strategies.stepping.signals import Signals
from strategies.targets import Plan, first_row_with_opinion

SCORE = np.dtype(
    [(name, "f8") for name in ("growth", "final_equity", "max_drawdown")]
    + [("first", "i8"), ("closed_trades", "i8"), ("moments", "f8", (3, BLOCKS))]
)
ALL: Any = np.int64(Step.ALL)  # a literal would have `run` compiled a second time
GROUP_BYTES = 200_000  # of targets for one call: enough to share its cost, and still in the processor's cache


class Scorer:
    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, first: int | None) -> None:
        """All candidates have the deposits and series of rates of these `rules`."""
        rows, count = bars.close.shape
        self.group = min(max(GROUP_BYTES // bars.close.nbytes, 1), 32)
        self._strategy, self._bars, self._first = strategy, bars, -1 if first is None else first
        self._market, self._flows = with_rates(bars, rules), flows_of(bars, rules)
        self._targets = np.empty((self.group, count, rows))
        self._rebalance_rows, self._rebalances = np.empty((self.group, rows), np.int64), np.zeros(self.group, np.int64)
        self._signals: list[Signals | None] = [None] * self.group
        books, positions = np.zeros(2, Book.dtype), np.zeros(count + 1, Position.dtype)
        self._state = books, positions, np.empty(count, Opening.dtype), np.empty(rows), np.empty(0, Entry.dtype)

    def set(self, place: int, plan: Plan) -> None:
        """The plan of one candidate of the next group."""
        self._signals[place] = plan.signals
        count = self._rebalances[place] = len(plan.rebalance_rows)
        if count:
            self._rebalance_rows[place, :count] = plan.rebalance_rows
        if self.group == 1:
            self._targets = plan.targets.T[None]
        else:
            self._targets[place] = plan.targets.T

    def score(self, rules: Sequence[Rules], scores: Array) -> int:
        """Fill in a score for each candidate. Returns how many came before one that is at fault."""
        if not any(self._signals):
            return self._score(slice(len(rules)), rules, None, scores)
        for place, signals in enumerate(self._signals[: len(rules)]):  # each has a stepper of its own
            one, stepping = slice(place, place + 1), Stepping(signals, self._bars) if signals else None
            scored = self._score(one, rules[one], stepping.stepper if stepping else None, scores[one])
            if stepping:
                stepping.check_run()
            if not scored:
                return place
        return len(rules)

    def _score(self, places: slice, rules: Sequence[Rules], stepper: Stepper | None, scores: Array) -> int:
        traits = Traits.of(self._strategy, stepper is not None)
        if rules[0] is rules[-1]:
            terms = terms_of(rules[0], traits)
        else:
            terms = np.concatenate([terms_of(each, traits) for each in rules])
        targets = self._targets[places]
        targets.flags.writeable = False
        plans = targets, self._rebalance_rows[places], self._rebalances[places], stepper
        return _score(self._market, *plans, self._flows, terms, *self._state, self._first, scores)


@compiled(nogil=True, allocates=False)
def _score(
    market: Market,
    targets: Matrix,
    rebalance_rows: Array,
    rebalances: Array,
    stepper: Stepper | None,
    flows: Records[Flow],
    terms: Array,
    books: Array,
    positions: Array,
    openings: Records[Opening],
    equity: Matrix,
    no_ledger: Records[Entry],
    start: int,
    scores: Array,
) -> int:
    """The last of `books` and of `positions` stays blank, to reset the others from."""
    end, count = len(equity), len(openings)
    for i in range(len(scores)):
        own = terms[min(i, len(terms) - 1) :]
        books[0] = books[1]
        for symbol in range(count):
            positions[symbol] = positions[count]
        book, score = books[0], scores[i]
        book.cash = own[0].cash
        first = start if start >= 0 else first_row_with_opinion(targets[i], market.close)
        if first == end:
            return i
        rows, held = rebalance_rows[i, : rebalances[i]], positions[:count]
        reached = run(
            market, targets[i], rows, stepper, flows, own, books, held, openings, equity, no_ledger, first, end, ALL
        )
        if reached < end:
            return i
        score.first, score.closed_trades, score.final_equity = first, book.closed_trades, equity[end - 1] / 100
        if len(flows) > 1:
            remove_flows(equity, flows, first)
        score.growth = equity[end - 1] / equity[first]
        score.max_drawdown = scan(equity[first:], first - max(start, 0), score.moments)
        if len(market.risk_free):
            scan_excess(equity[first:], market.risk_free[first + 1 :], first - max(start, 0), score.moments)
    return len(scores)
