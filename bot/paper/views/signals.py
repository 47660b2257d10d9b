"""What a step function saw when it asked for an order, as a backtest's trades say it."""

from collections.abc import Mapping

from bot.engine.kernel.codes import Reason, words
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LoggedFill
from sinnbot_runtime.wording import named_values

SIGNAL = words(Reason.SIGNAL)


def with_signals(journal: Journal, fill: LoggedFill) -> LoggedFill:
    """If a step function asked for it, with what that saw as its reason."""
    if fill.decided is None:
        return fill
    return fill._replace(reason=signals_seen(journal.account(fill.account).figures(fill.symbol, fill.decided)))


def signals_seen(signals: Mapping[str, float]) -> str:
    return f"{SIGNAL}: {named_values(signals)}" if signals else SIGNAL
