"""An account against a yardstick, on the dates that both have: which made more, and could that be luck?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bot.engine.kernel.codes import Kind
from bot.engine.result import Reference, Result
from bot.engine.statistics.metrics import share_of, simple_returns
from bot.engine.statistics.summary import Floats, Summary, summarise
from bot.research.caveats import is_neural, was_tuned_on
from bot.research.significance.verdict import CANNOT_TELL, Verdict, sharpe_verdicts
from bot.research.wording import flow, money

FIGURES = ("final_equity", "total_return", "cagr", "sharpe", "max_drawdown")


def _shared(result: Result, yardstick: Result) -> slice:
    """Return which of the result's returns are on the yardstick's rows: all of them, or a stretch of them."""
    late = yardstick.first - result.first
    return slice(late, late + len(yardstick.cents) - 1)


def _shared_returns(result: Result, yardstick: Result) -> Floats:
    """Return the result's returns on the yardstick's rows."""
    return simple_returns(result.growth)[_shared(result, yardstick)]


def _was_invested(result: Result, yardstick: Result) -> bool:
    """Return whether the result held or traded anything on the yardstick's rows."""
    return bool(result.is_invested[_shared(result, yardstick)].any())


def verdicts_between(
    results: Mapping[str, Result], pairs: list[tuple[str, str]], seed: int, primary: bool = True
) -> list[Verdict]:
    """Return a verdict on each named pair of results, over the dates of the shortest result.

    A win by the built-in network on dates that it was tuned on is worded as no evidence.
    """
    shortest = min(results.values(), key=lambda result: len(result.cents))
    returns = {name: _shared_returns(result, shortest) for name, result in results.items()}
    in_cash = [name for name, result in results.items() if not _was_invested(result, shortest)]
    verdicts = sharpe_verdicts(returns, pairs, shortest.basis, in_cash, seed, primary)
    if not was_tuned_on(shortest.bars, shortest.first):
        return verdicts
    networks = [name for name, result in results.items() if is_neural(result.strategy)]
    return [verdict.discounted() if verdict.winner in networks else verdict for verdict in verdicts]


@dataclass(frozen=True, eq=False)
class HeadToHead:
    """A result beside a yardstick, with the verdict on the pair and the sentences that describe it."""

    result: Result
    yardstick: Result
    verdict: Verdict  # of `result`, which it calls `a`, against `yardstick`

    @property
    def shortened(self) -> bool:
        """Whether the yardstick covers fewer dates than the result, as a benchmark with a short history does."""
        return len(self.yardstick.cents) < len(self.result.cents)

    @property
    def summary(self) -> Summary:
        """The result's figures on the shared dates, as if it had been given the yardstick's cash and deposits."""
        if not self.shortened:
            return self.result.summary
        cents = np.cumprod(np.append(self.yardstick.cents[0], 1 + _shared_returns(self.result, self.yardstick)))
        paid = self.yardstick.entries[self.yardstick.entries["kind"] == Kind.DEPOSIT]
        grown = paid["cash"] * share_of(np.full(len(paid), cents[-1]), cents[paid["row"] - self.yardstick.first])
        summary = summarise(np.rint(cents), 0, self.yardstick.basis, _was_invested(self.result, self.yardstick))
        return summary._replace(final_equity=round(cents[-1] + grown.sum()) / 100)

    @property
    def deposited(self) -> float:
        """What was paid into the result on the shared dates, less withdrawals.

        It differs from the yardstick's figure only if withdrawals emptied one of the two accounts.
        """
        return (self.yardstick if self.shortened else self.result).deposited

    @property
    def behind(self) -> bool:
        """Whether the yardstick made more money, counting what was paid in and taken out."""
        theirs = self.yardstick.summary.final_equity - self.yardstick.deposited
        return theirs > self.summary.final_equity - self.deposited

    @property
    def outcome(self) -> str:
        """Two words for how the yardstick did beside the result, such as "made more" or "lost less"."""
        if self.yardstick.summary.total_return < 0:
            return "lost less" if self.behind else "lost more"
        return "made more" if self.behind else "made less"

    @property
    def in_money(self) -> str:
        """A sentence that says what the starting cash became in each of the two accounts."""
        name = self.verdict.a
        other = self.verdict.b
        ours = self.summary.final_equity
        theirs = self.yardstick.summary.final_equity
        cash = money(self.yardstick.cents[0] / 100)
        if self.deposited and self.deposited == self.yardstick.deposited:
            cash += f", with {flow(self.deposited)},"
        if self.deposited != self.yardstick.deposited:
            sentence = (
                f"{other} {self.outcome}: {cash} became {money(theirs)} with {flow(self.yardstick.deposited)}, "
                f"against {money(ours)} with {flow(self.deposited)} in {name}."
            )
        elif ours == theirs:
            sentence = f"{cash} became {money(ours)} in both {other} and {name}."
        else:
            sentence = f"{other} {self.outcome}: {cash} became {money(theirs)}, against {money(ours)} in {name}."
        if not self.shortened:
            return sentence
        bars = self.yardstick.bars
        return f"On the dates that both have, {bars.label(self.yardstick.first)} to {bars.label(-1)}, {sentence}"

    @property
    def sentence(self) -> str:
        """The comparison in words: first in money, and then for the risk taken."""
        verdict = self.verdict
        if verdict.difference is None or verdict.tuned:
            return f"{self.in_money} {verdict.sentence}"
        if verdict.verdict == CANNOT_TELL:
            return f"{self.in_money} For the risk taken, {verdict.a} has {verdict.evidence}, which could be luck."
        return f"{self.in_money} For the risk taken, {verdict.a} is {verdict.verdict}, by {verdict.evidence}."

    @property
    def statistics(self) -> dict[str, Any]:
        """The yardstick's figures, the strategy's on the same dates, and the verdict, as `--json` prints them."""
        bars = self.yardstick.bars
        verdict = self.verdict
        ours = self.summary._asdict()
        theirs = self.yardstick.summary._asdict()
        is_benchmark = bars is not self.result.bars  # only a benchmark has bars, and so dates, of its own
        reference = self.yardstick.reference if is_benchmark else None
        relative = self.result.alpha_and_beta(reference or Reference(verdict.b, self.yardstick.excess_returns()))
        return {
            "name": verdict.b,
            "start": bars.iso_time(self.yardstick.first),
            "end": bars.iso_time(-1),
            **{name: theirs[name] for name in FIGURES},
            "strategy": {name: ours[name] for name in FIGURES} | relative,
            **{name: getattr(verdict, name) for name in ("verdict", "difference", "low", "high", "tuned")},
            "sentence": self.sentence,
        }

    def __repr__(self) -> str:
        return f"<{self.sentence}>"
