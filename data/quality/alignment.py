"""Check and date the histories that share one account, and gather the notes about them."""

import numpy as np
import pandas as pd

from data.history import Finding, Histories, History, label
from data.options import Options
from data.quality.checks import jumps
from data.quality.dating import dating_shown_by_returns
from data.quality.periods import redated_for_one_timeline
from data.quality.stamping import first_and_last_times
from data.times import bar_length
from sinnbot_runtime.errors import InputError

_MOST_SHOWN = 3  # This many notes of each kind are shown.
# Whole folders share these kinds of note, so only one of each is shown.
_SHOWN_ONCE = ("jump", "spike", "closes only", "volume", "redated", "merged", "columns", "dates")
_BARS_COMPARED = 2000  # The length and the returns of intraday bars are judged from this many of the newest.
_ZONES_APART = pd.Timedelta("55min")  # Trading days that are shifted by this much are on different clocks.


def line_up(histories: Histories, dated_at: str | None = None) -> dict[str, History]:
    """Return the histories dated for one timeline, so that no bar shows its close before another bar of that time.

    `dated_at` is the value of `--dated-at`. Histories that cannot be lined up with certainty raise an InputError.
    """
    check_together(histories)
    if len(histories) < 2 or max(histories.values(), key=len)[-50:].intraday:
        return dict(histories)
    return {**histories, **redated_for_one_timeline(histories, Options(dated_at=dated_at))}


def check_together(histories: Histories) -> None:
    """Refuse mixed currencies, and intraday bars whose order in time is not certain."""
    currencies = {history.currency: symbol for symbol, history in histories.items() if history.currency}
    if len(currencies) > 1:
        listed = ", ".join(f"{symbol} is in {currency}" for currency, symbol in currencies.items())
        raise InputError(f"One account cannot mix currencies: {listed}.")
    histories = {symbol: history for symbol, history in histories.items() if len(history)}
    by_intraday = {history[-50:].intraday: symbol for symbol, history in histories.items()}
    if len(by_intraday) > 1:
        raise InputError(
            f"{by_intraday[True]} has intraday bars and {by_intraday[False]} does not. Run them separately."
        )
    if True in by_intraday and len(histories) > 1:
        _check_one_clock(histories)
        _check_no_overlap(histories)
        _check_stamped_alike(histories)


def notes_for(histories: Histories) -> list[Finding]:
    """Return what a reader of any result should know, in a few notes however many symbols there are."""
    by_kind: dict[str, dict[str, None]] = {}
    for history in histories.values():
        for finding in (*history.findings, *jumps(history)):
            by_kind.setdefault(finding.kind, {})[finding.message] = None
    empty = [symbol for symbol, history in histories.items() if not len(history)]
    notes = [Finding("no bars", f"There are no bars for {', '.join(empty)}.")] if empty else []
    for kind, messages in by_kind.items():
        shown = list(messages)[: 1 if kind in _SHOWN_ONCE else _MOST_SHOWN]
        if more := len(messages) - len(shown):
            shown[-1] += f" ({more:,} more like this; `sinnbot data show` lists them.)"
        notes += [Finding(kind, message) for message in shown]
    return notes


def warnings_for(histories: Histories) -> list[str]:
    """Return the text of each note that a reader of any result should see about these histories."""
    return [note.message for note in notes_for(histories)]


def _check_one_clock(histories: Histories) -> None:
    """Refuse intraday histories that may be written in different time zones, unless all their zones are known."""
    by_has_zone = {history.provenance.in_utc: symbol for symbol, history in histories.items()}
    if False not in by_has_zone:
        return
    if True in by_has_zone:
        zoneless = by_has_zone[False]
        raise InputError(
            f"The times of {by_has_zone[True]} have a zone and those of {zoneless} do not, so they cannot be lined up. "
            f"Pass --zone with the zone of {zoneless}, such as --zone America/New_York."
        )
    longest = max(histories, key=lambda symbol: len(histories[symbol]))
    usual_hours = first_and_last_times(histories[longest].times)
    for symbol, history in histories.items():
        # A thin stock starts later and stops earlier, whereas a clock in another zone moves both the same way.
        shifts = (first_and_last_times(history.times) - usual_hours).quantile(interpolation="higher")
        if shifts.min() >= _ZONES_APART or shifts.max() <= -_ZONES_APART:
            raise InputError(
                f"{symbol} and {longest} trade at different hours and their times name no zone, so they cannot be "
                "lined up. Pass --zone, such as --zone America/New_York, "
                f"or --zone {symbol}=America/New_York,{longest}=UTC for each symbol."
            )


def _check_no_overlap(histories: Histories) -> None:
    """Refuse intraday bars that start inside another symbol's bars, whose close they would see before it was known."""
    grids = {}  # This has one symbol for each length of bar and offset on the clock.
    for symbol in sorted(histories, key=lambda symbol: len(histories[symbol])):
        times = histories[symbol].times[-_BARS_COMPARED:]
        length = int(bar_length(times))
        clock = times.view(np.int64)
        if len(times) > 3 and np.count_nonzero(np.diff(clock) == length) > len(times) / 2:
            grids[length, np.quantile(clock % length, 0.5, method="higher")] = symbol
    for (length, offset), symbol in grids.items():
        if all((history.times.view(np.int64) % length == offset).all() for history in histories.values()):
            continue  # All bars start on this grid. That is the usual case, and is much quicker to test.
        starts = histories[symbol].times
        ends = np.minimum(starts[:-1] + length, starts[1:])
        for other, history in histories.items():
            inside = history.times.searchsorted(ends) > history.times.searchsorted(starts[:-1], "right")
            if np.count_nonzero(inside) > 2:  # A stray row or two, such as a vendor's newest quote, is let through.
                raise InputError(
                    f"{other} has {history.interval} bars that start inside the {histories[symbol].interval} bars of "
                    f"{symbol}, as on {label(starts[inside.argmax()])}, so one would be seen too early. "
                    "Use bars of one length that start at the same times, or run them separately."
                )


def _check_stamped_alike(histories: Histories) -> None:
    """Refuse intraday histories if one's returns follow another's a bar late, and its stamps may be the bars' ends.

    The earlier symbol would foretell the later. This finds the mixes that trading hours cannot show, as of two coins.
    """
    longest = max(histories, key=lambda symbol: len(histories[symbol]))
    in_doubt = {
        symbol for symbol, each in histories.items() if not (each.provenance.lined_up or each.provenance.minutes)
    }
    for symbol in sorted(histories.keys() - {longest}):
        for early, late in (longest, symbol), (symbol, longest):
            if late not in in_doubt:
                continue
            recent = histories[late].until(histories[early].times[-1])[-_BARS_COMPARED:]
            readings = {"start": recent.times, "end": recent.times - int(bar_length(recent.times))}
            if dating_shown_by_returns(recent, readings, histories[early]) == "end":
                raise InputError(
                    f"{late} moves as {early} did one bar before, as if its bars were stamped at their end and those "
                    f"of {early} at their start. If so, pass --dated-at {late}=end. If both are stamped at their "
                    f"start, pass --dated-at {late}=start."
                )
