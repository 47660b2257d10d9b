"""The sentences that a comparison opens with."""

from bot.engine.kernel.codes import Kind
from bot.engine.result import Result
from bot.engine.statistics.metrics import deepest_drawdown, drawdowns
from bot.research.head_to_head import HeadToHead
from bot.research.significance.verdict import BETTER, CANNOT_TELL, WORSE, Verdict
from bot.research.wording import flow, money


def headline(primary: Verdict, passive: HeadToHead | None) -> str:
    """Return a comparison's first line: the primary verdict, and what a reader could miss beside it.

    That is either that holding did better, or that the winner lost money. `passive` is the strategy against holding.
    """
    if passive is None:
        return primary.headline
    won = primary.winner == passive.verdict.a and not primary.tuned
    joint = "but" if won else "and"
    if passive.behind:
        return f"{primary.headline}, {joint} holding {passive.outcome}"
    if won and passive.summary.total_return < 0:
        return f"{primary.headline}, but it lost money"
    return primary.headline


def network_line(against_sizing: HeadToHead) -> str:
    """Return a sentence on what the network adds to `vol-target`, which sizes positions in the same way without it."""
    verdict = against_sizing.verdict
    if verdict.difference is None:
        return (
            f"The network itself added nothing that a test can show to {verdict.b}, the same sizing without the "
            f"network. {verdict.sentence}"
        )
    finding = {
        BETTER: "seems to add something" if verdict.tuned else "added something",
        WORSE: "did harm",
        CANNOT_TELL: "added nothing that can be told from luck",
    }[verdict.verdict]
    return (
        f"The network itself {finding}: {verdict.a} has {verdict.evidence} against {verdict.b}, "
        "the same sizing without the network."
    )


def worst_fall(name: str, result: Result) -> str:
    """Return a sentence on an account's deepest drawdown, in money and with its dates."""
    if not (rows := deepest_drawdown(result.growth)):
        return f"{name} never fell below an earlier peak."
    peak, trough, recovered = rows
    cents = result.cents
    falls = drawdowns(result.growth)

    def date(row: int) -> str:
        """Return the date of a row of the equity curve, which counts from the account's first bar."""
        return result.bars.label(result.first + row)

    recovery = "It has not recovered." if recovered is None else f"It recovered on {date(recovered)}."
    paid = result.entries[result.entries["kind"] == Kind.DEPOSIT]
    between = paid["cash"][(result.first + peak < paid["row"]) & (paid["row"] <= result.first + trough)].sum()
    meanwhile = f", with {flow(between / 100)} meanwhile" if between else ""
    return (
        f"{name}'s worst fall was {money((cents[peak] + between - cents[trough]) / 100)} ({-falls[trough]:.1%}), from "
        f"{money(cents[peak] / 100)} on {date(peak)} to {money(cents[trough] / 100)} on {date(trough)}{meanwhile}. "
        f"{recovery}"
    )
