"""What must hold, and what must be said, when histories share one account."""

from collections.abc import Mapping

from data.history import History
from data.quality.checks import jumps
from sinnbot_runtime.errors import InputError

_SHOWN = 3  # warnings of each kind


def check_together(histories: Mapping[str, History]) -> None:
    """Refuse mixed currencies, and daily bars among intraday ones, whose closes would be known too early."""
    currencies = {history.currency: symbol for symbol, history in histories.items() if history.currency}
    if len(currencies) > 1:
        listed = ", ".join(f"{symbol} is in {currency}" for currency, symbol in currencies.items())
        raise InputError(f"One account cannot mix currencies: {listed}.")
    kinds = {history[-50:].intraday: symbol for symbol, history in histories.items() if len(history)}
    if len(kinds) > 1:
        raise InputError(f"{kinds[True]} has intraday bars and {kinds[False]} does not. Run them separately.")


def warnings_for(histories: Mapping[str, History]) -> list[str]:
    """What a reader of any result should know, in a few lines however many symbols there are."""
    by_kind: dict[str, dict[str, None]] = {}
    for history in histories.values():
        for finding in (*history.findings, *jumps(history)):
            by_kind.setdefault(finding.kind, {})[finding.message] = None
    empty = [symbol for symbol, history in histories.items() if not len(history)]
    warnings = [f"There are no bars for {', '.join(empty)}."] if empty else []
    for kind, messages in by_kind.items():
        shown = list(messages)[: 1 if kind in ("jump", "closes only") else _SHOWN]
        if more := len(messages) - len(shown):
            shown[-1] += f" ({more:,} more like this; `sinnbot data show` lists them.)"
        warnings += shown
    intervals = {history.interval: symbol for symbol, history in histories.items() if len(history) > 5}
    if len(intervals) > 1:
        listed = ", ".join(f"{symbol} is {interval}" for interval, symbol in intervals.items())
        warnings.append(
            f"Bars of different lengths are mixed ({listed}). "
            "If a longer bar is dated at its start, its close is known too early."
        )
    return warnings
