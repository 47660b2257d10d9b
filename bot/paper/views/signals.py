"""This module says what a step function saw when it asked for an order, without the slow import of NumPy."""

from bot.engine.kernel.codes import Reason, words
from bot.paper.store.accounts import AccountLog
from bot.paper.store.rows import Figures, LoggedFill
from sinnbot_runtime.wording import named_values

SIGNAL = words(Reason.SIGNAL)


def signal_reason(log: AccountLog, fill: LoggedFill) -> str:
    """Return a fill's reason. If a step function asked for the order, that lists the signals which it saw."""
    if fill.decided is None:
        return fill.reason
    return signals_seen(log.figures(fill.symbol, time=fill.decided).get(fill.decided))


def signals_seen(signals: Figures | None) -> str:
    """Return the reason for a step function's order: the word "signal", and the signals' values if any are known."""
    return f"{SIGNAL}: {named_values(signals)}" if signals else SIGNAL
