"""What must hold, and what must be said, when histories share one account."""

from collections.abc import Mapping

import numpy as np

from data.history import Finding, History, Times, label
from data.options import Options
from data.quality.checks import jumps
from data.quality.periods import on_shared_dates
from data.times import bar_length, session_dates
from sinnbot_runtime.errors import InputError

_SHOWN = 3  # warnings of each kind
# Kinds that whole folders share.
_ONCE = ("jump", "spike", "closes only", "volume", "redated", "merged", "columns", "dates")
_ZONES_APART = np.timedelta64(55, "m")
_ASK_ZONE = "Pass --zone, such as --zone America/New_York, or --zone {0}=America/New_York,{1}=UTC for each symbol."


def line_up(histories: Mapping[str, History], dated_at: str | None = None) -> dict[str, History]:
    """The histories, dated so that no bar is seen before another of the same time; or else an InputError."""
    check_together(histories)
    if len(histories) < 2 or max(histories.values(), key=len)[-50:].intraday:
        return dict(histories)
    return on_shared_dates(histories, Options(dated_at=dated_at))


def check_together(histories: Mapping[str, History]) -> None:
    """Refuse mixed currencies, and intraday bars whose order in time is not certain."""
    currencies = {history.currency: symbol for symbol, history in histories.items() if history.currency}
    if len(currencies) > 1:
        listed = ", ".join(f"{symbol} is in {currency}" for currency, symbol in currencies.items())
        raise InputError(f"One account cannot mix currencies: {listed}.")
    histories = {symbol: history for symbol, history in histories.items() if len(history)}
    if len(histories) < 2:
        return
    kinds = {history[-50:].intraday: symbol for symbol, history in histories.items()}
    if len(kinds) > 1:
        raise InputError(f"{kinds[True]} has intraday bars and {kinds[False]} does not. Run them separately.")
    if True in kinds:
        _check_zones(histories)
        _check_overlap(histories)


def notes_for(histories: Mapping[str, History]) -> list[Finding]:
    """Return what a reader of any result should know, in a few notes however many symbols there are."""
    by_kind: dict[str, dict[str, None]] = {}
    for history in histories.values():
        for finding in (*history.findings, *jumps(history)):
            by_kind.setdefault(finding.kind, {})[finding.message] = None
    empty = [symbol for symbol, history in histories.items() if not len(history)]
    notes = [Finding("no bars", f"There are no bars for {', '.join(empty)}.")] if empty else []
    for kind, messages in by_kind.items():
        shown = list(messages)[: 1 if kind in _ONCE else _SHOWN]
        if more := len(messages) - len(shown):
            shown[-1] += f" ({more:,} more like this; `sinnbot data show` lists them.)"
        notes += [Finding(kind, message) for message in shown]
    return notes


def warnings_for(histories: Mapping[str, History]) -> list[str]:
    """Return `notes_for` in words."""
    return [note.message for note in notes_for(histories)]


def _check_zones(histories: Mapping[str, History]) -> None:
    zoned = {history.provenance.in_utc: symbol for symbol, history in histories.items()}
    if len(zoned) > 1:
        raise InputError(
            f"The times of {zoned[True]} have a zone and those of {zoned[False]} do not, so they cannot be lined up. "
            f"Pass --zone with the zone of {zoned[False]}, such as --zone America/New_York."
        )
    if True in zoned:
        return
    longest = max(histories, key=lambda symbol: len(histories[symbol]))
    days, hours = _hours(histories[longest].times)
    for symbol, history in histories.items():
        own_days, own_hours = _hours(history.times)
        _, theirs, ours = np.intersect1d(days, own_days, return_indices=True)
        if len(ours):
            # A thin stock starts later and stops earlier. A clock in another zone moves both the same way.
            shifts = np.sort(own_hours[:, ours] - hours[:, theirs])[:, len(ours) // 2]
            if (shifts >= _ZONES_APART).all() or (shifts <= -_ZONES_APART).all():
                raise InputError(
                    f"{symbol} and {longest} trade at different hours and their times name no zone, so they cannot "
                    f"be lined up. {_ASK_ZONE.format(symbol, longest)}"
                )


def _hours(times: Times) -> tuple[Times, Times]:
    """Each session's date, and its first and last time."""
    days = session_dates(times)
    firsts = np.flatnonzero(np.r_[True, days[1:] != days[:-1]])
    return days[firsts], times[[firsts, np.r_[firsts[1:], len(days)] - 1]]


def _check_overlap(histories: Mapping[str, History]) -> None:
    """A bar that starts inside another would trade on that one's close before it was known."""
    grids: dict[tuple[int, int], str] = {}  # one symbol for each length of bar and place on the clock
    for symbol in sorted(histories, key=lambda symbol: len(histories[symbol])):
        times = histories[symbol].times[-2000:]
        length = int(bar_length(times))
        clock = times.view(np.int64)
        if len(times) > 3 and np.count_nonzero(np.diff(clock) == length) > len(times) / 2:
            grids[length, int(np.sort(clock % length)[len(times) // 2])] = symbol
    for (length, phase), symbol in grids.items():
        if all((history.times.view(np.int64) % length == phase).all() for history in histories.values()):
            continue  # all start on one grid
        starts = histories[symbol].times
        ends = np.minimum(starts[:-1] + np.timedelta64(length, "us"), starts[1:])
        for other, history in histories.items():
            inside = history.times.searchsorted(ends) > history.times.searchsorted(starts[:-1], "right")
            if np.count_nonzero(inside) > 2:  # a stray row, such as a vendor's newest quote, is no grid
                raise InputError(
                    f"{other} has {history.interval} bars that start inside the {histories[symbol].interval} bars of "
                    f"{symbol}, as on {label(starts[inside.argmax()])}, so one would be seen too early. "
                    "Use bars of one length that start at the same times, or run them separately."
                )
