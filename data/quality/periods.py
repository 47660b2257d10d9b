"""Bars that are longer than a day, which one file dates at the start of their period and another at its end."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from data.history import CLOSE, DAY, DIVIDEND, PRICES, SPLIT, TIME, VOLUME, Floats, History, Times, label, merge_runs
from data.options import Options
from data.quality.dating import ONE_DAY, on_their_own_days, redated, shown_by_moves, uncertain
from data.times import FEWEST_FOR_A_PACE, FRIDAY, Period, bar_length, is_steadily_slow
from data.times import WEEK as WEEK
from data.times import period_of as period_of
from sinnbot_runtime.errors import InputError

_LONG_WEEKEND = 4 * ONE_DAY  # after a longer gap in the daily rows, a bar gets a row of its own


class _Spans(NamedTuple):
    """The days that a history's bars may cover."""

    days: float  # in a usual bar
    period: Period | None  # if they are calendar weeks, months and so on
    mark: str  # where in that period they are dated
    custom: str | None  # "start" or "end", if bars dated so are nearly always dated at that end of themselves
    ends: dict[str, Times]  # each bar's last day, if it is dated at its "start", "middle" or "end", or on its "eve"


def with_last_row_merged(history: History) -> History:
    """Merge the last row into its week or month, if the vendor added the newest day as a row of its own."""
    period = period_of(history.times[:-1]) if len(history) > FEWEST_FOR_A_PACE else None
    if period is None or np.ptp(period.number(history.times[-2:])):
        return history
    values = history.values.copy()
    bar, day = values.T[-2:]
    # Whatever the bar has in it already must not be counted twice.
    if day[SPLIT] == bar[SPLIT]:
        day[SPLIT] = 1
    if day[DIVIDEND] == bar[DIVIDEND] / day[SPLIT]:
        day[DIVIDEND] = 0
    if day[CLOSE] == bar[CLOSE] / day[SPLIT]:
        day[PRICES] = day[CLOSE]
        day[VOLUME] = 0
    day[VOLUME] = np.nan_to_num(day[VOLUME])
    values = merge_runs(values, np.arange(len(history) - 1))
    message = (
        f"{history.provenance.source}: the last row, {label(history.times[-1])}, is merged into its {period.name}."
    )
    return history.with_rows(history.times[:-1], values).noting("merged", message)


def on_shared_dates(histories: Mapping[str, History], options: Options) -> dict[str, History]:
    """Put the bars of one period on one row, and date no bar before another bar that it outlasts."""
    slow = {symbol: history for symbol, history in histories.items() if is_steadily_slow(history.times)}
    others = {symbol: history for symbol, history in histories.items() if symbol not in slow and len(history)}
    if not slow:
        return dict(histories) | on_their_own_days(others, options)
    spans = {symbol: _spans(history.times, history.times) for symbol, history in slow.items()}
    if all(len(history) < FEWEST_FOR_A_PACE for history in others.values()):
        # A symbol with only a bar or two is taken to have the pace of the fastest one.
        fastest = slow[min(slow, key=lambda symbol: spans[symbol].days)]
        spans |= {symbol: _spans(history.times, fastest.times) for symbol, history in others.items()}
        return dict(histories) | _among_themselves(slow | others, spans, options)
    daily = on_their_own_days(others, options)
    witness = max(daily.values(), key=len)
    timeline = _union([history.times for history in daily.values()])
    placed = dict(histories) | daily
    for symbol, history in slow.items():
        ends = _ends(symbol, history, spans[symbol], witness, options, witness_is_daily=True)
        placed[symbol] = _at_closes(history, ends, spans[symbol].days, timeline)
    return placed


def _among_themselves(slow: dict[str, History], spans: dict[str, _Spans], options: Options) -> dict[str, History]:
    """Line up histories that are all slower than daily."""
    longest = max(slow, key=lambda symbol: len(slow[symbol]))
    one_length = all(abs(span.days / spans[longest].days - 1) < 0.15 for span in spans.values())
    period = spans[longest].period if one_length else None
    if one_length and len({options.dated_at_of(symbol, by_name=True) for symbol in slow}) == 1:
        if all(_in_step(history.times, slow[longest].times) for history in slow.values()):
            return slow
        if period and len({span.mark for span in spans.values()}) == 1:
            return _dated_alike(slow, period)
    witness = _witness(slow, spans, options)
    ends = {symbol: _ends(symbol, slow[symbol], spans[symbol], witness, options) for symbol in slow}
    if period and all(_mark(times, period)[1] == "end" for times in ends.values()):
        leaders = [
            history
            for symbol, history in slow.items()
            if spans[symbol].custom == "end" and (period.number(history.times) == period.number(ends[symbol])).all()
        ]
        return _one_row_each(slow, ends, leaders, period)
    return {symbol: _at_closes(slow[symbol], ends[symbol], spans[symbol].days, _union([])) for symbol in slow}


def _dated_alike(slow: dict[str, History], period: Period) -> dict[str, History]:
    """Line up histories that are dated at the same end of a period, unless one has two bars in a period."""
    if not all(np.diff(period.number(history.times)).all() for history in slow.values()):
        return slow
    return _one_row_each(slow, {symbol: slow[symbol].times for symbol in slow}, list(slow.values()), period)


def _mark(times: Times, period: Period) -> tuple[int, str]:
    """How many days into their period bars are dated, and whether that is its start, its end or its middle."""
    days_in = (times - period.start(period.number(times))).view(np.int64) // DAY
    if period is WEEK:
        day = int(np.bincount(days_in).argmax())
        if day == 0:
            return day, "start"
        return day, "end" if day >= FRIDAY else "middle"
    day = int(np.median(days_in))
    if day < 5:
        return day, "start"
    return day, "end" if day > period.days - 7 else "middle"


def _spans(times: Times, pace: Times) -> _Spans:
    """Work out the days that bars at `times` may cover, if they are as long as the bars at the times `pace`."""
    days = bar_length(pace[-200:]) / DAY
    period = period_of(pace) or (WEEK if days == WEEK.days else None)
    if period:
        days = period.days
    day, mark = _mark(times, period) if period else (0, "middle")
    if period is None or mark == "middle":
        steps = np.diff(times)
        longest = np.sort(steps)[int(0.9 * (len(steps) - 1))] if len(steps) else round(days) * ONE_DAY
        following = np.append(times[1:], times[-1] + longest)
        following = np.where(following - times > 1.4 * longest, times + longest, following)  # before a gap
        ends = {"end": times, "start": following - ONE_DAY, "eve": following}
        if period:
            ends["middle"] = period.start(period.number(times) + 1) - ONE_DAY
        return _Spans(days, period, f"day {day}", None, ends)
    numbers = period.number(times)
    following = period.start(numbers + 1)
    if mark == "start":
        return _Spans(days, period, mark, mark, {"end": times, "start": following - ONE_DAY, "eve": following})
    ends = {"end": following - ONE_DAY, "start": period.start(numbers + 2) - ONE_DAY}
    if period is WEEK and day > FRIDAY:  # some weeks start there, and others end
        return _Spans(days, period, f"day {day}", None, ends)
    return _Spans(days, period, mark, mark, ends)


def _witness(slow: dict[str, History], spans: dict[str, _Spans], options: Options) -> History | None:
    """The finest history whose dating is known, with each bar on the day of its close."""
    for symbol in sorted(slow, key=lambda symbol: (spans[symbol].days, -len(slow[symbol]))):
        if side := _given(symbol, spans[symbol], options) or spans[symbol].custom:
            return slow[symbol].with_rows(_weekday(spans[symbol].ends[side]), slow[symbol].values)
    return None


def _given(symbol: str, spans: _Spans, options: Options) -> str | None:
    """Return what --dated-at says of a symbol. A value that names no symbol applies only where there is no custom."""
    return options.dated_at_of(symbol, by_name=spans.custom is not None)


def _ends(
    symbol: str,
    history: History,
    spans: _Spans,
    witness: History | None,
    options: Options,
    witness_is_daily: bool = False,
) -> Times:
    """Return each bar's last day, going by --dated-at, then by its moves beside the witness's, then by custom.

    Moves that contradict the customary dating are believed only if the witness is daily. Otherwise this refuses.
    """

    def shown(*sides: str) -> str | None:
        return shown_by_moves(history, {side: spans.ends[side] for side in sides}, witness) if witness else None

    side = _given(symbol, spans, options)
    if side is None:
        side = shown(*(spans.ends.keys() - {"eve"})) or spans.custom
        if side is None and history.provenance.lined_up:
            return history.times
        if side is None or (spans.custom not in (None, side) and not witness_is_daily):
            raise uncertain(symbol, f"bars of about {spans.days:.0f} days that may be dated at either end")
    if side == "start" and "eve" in spans.ends:
        side = shown("start", "eve") or side
    return spans.ends[side]


def _one_row_each(
    slow: dict[str, History], ends: dict[str, Times], leaders: list[History], period: Period
) -> dict[str, History]:
    """Each bar on the leaders' last date in its period, or else on the period's last weekday."""
    timeline = _union([history.times for history in leaders])
    placed = dict(slow)
    for symbol, history in slow.items():
        numbers = period.number(ends[symbol])
        last_days = period.start(numbers + 1) - ONE_DAY
        times = _last_rows(timeline, period.start(numbers), last_days)
        if (times != history.times).any():
            message = f"has its bars dated as the others are, so that there is one row a {period.name}."
            placed[symbol] = _moved(history, times, history.values, message)
    return placed


def _at_closes(history: History, ends: Times, days: float, timeline: Times) -> History:
    """Each bar on the last daily row that it covers, with nothing but its close."""
    starts = np.maximum(ends - _LONG_WEEKEND, np.append(ends[0] - _LONG_WEEKEND, ends[:-1] + ONE_DAY))
    times = _last_rows(timeline, starts, ends)
    if len(timeline):  # a bar that outlasts the daily ones has not closed by their last
        times = np.where(_weekday(ends) > timeline[-1], _weekday(ends), times)
    values = history.values.copy()
    values[PRICES] = history.close
    message = (
        f"has bars of about {days:.0f} days that do not start and end with the others'. Each is dated at its end and "
        "trades only at its close, because its other prices came before rows that precede it."
    )
    return _moved(history, times, values, message)


def _moved(history: History, times: Times, values: Floats, message: str) -> History:
    source = history.provenance.source
    if len(twice := times[1:][times[1:] <= times[:-1]]):
        raise InputError(f"{source} has two bars that end on {label(twice[0])}, so it cannot be lined up with others.")
    return redated(history, times).with_rows(times, values).noting("redated", f"{source} {message}")


def _last_rows(timeline: Times, starts: Times, ends: Times) -> Times:
    """The timeline's last row in each span of days, or else the span's last weekday."""
    otherwise = np.maximum(_weekday(ends), np.minimum(starts, ends))
    if not len(timeline):
        return otherwise
    last = timeline[timeline.searchsorted(ends, "right") - 1]
    return np.where((starts <= last) & (last <= ends), last, otherwise)


def _in_step(times: Times, others: Times) -> bool:
    """Whether the two share their dates, as far as both reach."""
    within = times[(others[0] <= times) & (times <= others[-1])]
    return len(within) > 0 and bool(np.isin(within, others).all())


def _weekday(days: Times) -> Times:
    """Fridays for weekend days."""
    return np.busday_offset(days.astype("datetime64[D]"), 0, "backward").astype(TIME)


def _union(each: list[Times]) -> Times:
    return np.unique(np.concatenate([np.empty(0, TIME), *each]))
