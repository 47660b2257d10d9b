"""Bars that are longer than a day, which one file dates at the start of their period and another at its end."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DAY, DIVIDEND, HIGH, LOW, PRICES, SPLIT, TIME, VOLUME, Floats, History, Times, label
from data.options import Options
from data.quality.dating import ONE_DAY, on_their_own_days, redated, shown_by_moves, uncertain, weekdays
from sinnbot_runtime.errors import InputError

Ints = NDArray[np.int64]

_FRIDAY = 4
_LONG_WEEKEND = 4 * ONE_DAY  # after a longer gap in the daily rows, a bar gets a row of its own
_FEWEST = 4  # bars that can show a period


class Period(NamedTuple):
    name: str
    days: float
    months: int  # 0 for a week

    def number(self, times: Times) -> Ints:
        """Which period each time is in. Weeks run from Monday to Sunday."""
        if self.months:
            return times.astype("datetime64[M]").view(np.int64) // self.months
        return (times.view(np.int64) // DAY + 3) // 7

    def start(self, numbers: Ints) -> Times:
        if self.months:
            return (numbers * self.months).view("datetime64[M]").astype(TIME)
        return ((numbers * 7 - 3) * DAY).view(TIME)


WEEK = Period("week", 7, 0)
_PERIODS = (WEEK, Period("month", 30.4, 1), Period("quarter", 91.3, 3), Period("year", 365.25, 12))


class _Spans(NamedTuple):
    """The days that a history's bars may cover."""

    days: float  # in a usual bar
    period: Period | None  # if they are calendar weeks, months and so on
    mark: str  # where in that period they are dated
    custom: str | None  # "start" or "end", if bars dated so are nearly always dated at that end of themselves
    ends: dict[str, Times]  # each bar's last day, if it is dated at its "start", "middle" or "end", or on its "eve"


def period_of(times: Times) -> Period | None:
    """None for daily and intraday bars, and for those of another length or too irregular to tell."""
    clock = times[-200:].view(np.int64)
    steps = (clock[1:] - clock[:-1]) / DAY
    if not len(steps) or np.count_nonzero(steps < 4) > 1 + len(steps) / 20:
        return None
    for period in _PERIODS:
        if np.mean(np.abs(steps - period.days) <= (3.5 if period.months else 1)) >= 0.65:
            return period
    return None


def with_last_row_merged(history: History) -> History:
    """Vendors add the newest day as a row of its own, after the bar of the week or month that it is in."""
    period = period_of(history.times[:-1]) if len(history) > _FEWEST else None
    if period is None or np.ptp(period.number(history.times[-2:])):
        return history
    values = history.values[:, :-1].copy()
    bar, day = values[:, -1], history.values[:, -1]
    if day[SPLIT] != 1 and bar[SPLIT] != day[SPLIT]:
        bar[[*range(CLOSE + 1), DIVIDEND]] /= day[SPLIT]
        bar[[VOLUME, SPLIT]] *= day[SPLIT]
    if bar[CLOSE] != day[CLOSE]:  # else the bar has that day in it already
        bar[HIGH], bar[LOW], bar[CLOSE] = max(bar[HIGH], day[HIGH]), min(bar[LOW], day[LOW]), day[CLOSE]
        bar[VOLUME] += np.nan_to_num(day[VOLUME])
    if bar[DIVIDEND] != day[DIVIDEND]:
        bar[DIVIDEND] += day[DIVIDEND]
    message = (
        f"{history.provenance.source}: the last row, {label(history.times[-1])}, is merged into its {period.name}."
    )
    return history.with_rows(history.times[:-1], values).noting("merged", message)


def on_shared_dates(histories: Mapping[str, History], options: Options) -> dict[str, History]:
    """The histories, with the bars of one period on one row, and none dated before a bar that it outlasts."""
    lengths = {symbol: days for symbol, history in histories.items() if (days := _length(history.times))}
    others = {symbol: history for symbol, history in histories.items() if symbol not in lengths and len(history)}
    if lengths and all(len(history) < _FEWEST for history in others.values()):
        lengths |= dict.fromkeys(others, min(lengths.values()))  # a symbol with a bar or two goes with the rest
        daily = {}
    else:
        daily = on_their_own_days(others, options)
    slow = {symbol: histories[symbol] for symbol in lengths}
    spans = {symbol: _spans(slow[symbol].times, days) for symbol, days in lengths.items()}
    return dict(histories) | daily | (_placed(slow, spans, daily, options) if slow else {})


def _placed(
    slow: dict[str, History], spans: dict[str, _Spans], daily: dict[str, History], options: Options
) -> dict[str, History]:
    longest = max(slow, key=lambda symbol: len(slow[symbol]))
    period = spans[longest].period
    one_length = not daily and all(abs(span.days / spans[longest].days - 1) < 0.15 for span in spans.values())
    named = {options.dated_at_of(symbol, by_name=True) for symbol in slow}
    if one_length and len(named) == 1:
        if all(_in_step(history.times, slow[longest].times) for history in slow.values()):
            return slow
        if period and len({span.mark for span in spans.values()}) == 1:
            if not all(np.diff(period.number(history.times)).all() for history in slow.values()):
                return slow
            return _one_row_each(slow, {symbol: slow[symbol].times for symbol in slow}, list(slow), period)
    witness = max(daily.values(), key=len) if daily else _witness(slow, spans, options)
    ends = {symbol: _ends(symbol, slow[symbol], spans[symbol], witness, bool(daily), options) for symbol in slow}
    if one_length and period and all(_mark(times, period)[1] == "end" for times in ends.values()):
        at_end = [symbol for symbol in slow if (period.number(slow[symbol].times) == period.number(ends[symbol])).all()]
        return _one_row_each(slow, ends, [symbol for symbol in at_end if spans[symbol].custom == "end"], period)
    timeline = _union([history.times for history in daily.values()])
    return {symbol: _at_closes(slow[symbol], ends[symbol], spans[symbol].days, timeline) for symbol in slow}


def _length(times: Times) -> float | None:
    """The days in a bar, if bars come at a steady pace that is slower than daily. A thin stock's do not."""
    days = times[-200:].view(np.int64) // DAY
    steps = days[1:] - days[:-1]
    if not len(steps) or 4 * np.count_nonzero(steps <= 1) > len(steps):
        return None
    dates = days.view("datetime64[D]")
    if len(times) < _FEWEST:  # too few for a pace, so only the first days of weeks or months count
        firsts = (weekdays(times) == 0).all() or (dates - dates.astype("datetime64[M]") < 4 * ONE_DAY).all()
        if not firsts or steps.min() < 7:
            return None
    if period := period_of(times):
        return period.days
    for each in steps, np.busday_count(dates[:-1], dates[1:]):
        usual = np.median(each)
        if usual >= 2 and np.mean(np.abs(each - usual) <= usual / 5) >= 0.75:
            return float(np.median(steps))
    return None


def _mark(times: Times, period: Period) -> tuple[int, str]:
    """How many days into their period bars are dated, and whether that is its start, its end or its middle."""
    days_in = (times - period.start(period.number(times))).view(np.int64) // DAY
    if period is WEEK:
        day = int(np.bincount(days_in).argmax())
        if day == 0:
            return day, "start"
        return day, "end" if day >= _FRIDAY else "middle"
    day = int(np.median(days_in))
    if day < 5:
        return day, "start"
    return day, "end" if day > period.days - 7 else "middle"


def _spans(times: Times, days: float) -> _Spans:
    period = next((each for each in _PERIODS if each.days == days), None)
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
    if period is WEEK and day > _FRIDAY:  # some weeks start there, and others end
        return _Spans(days, period, f"day {day}", None, ends)
    return _Spans(days, period, mark, mark, ends)


def _witness(slow: dict[str, History], spans: dict[str, _Spans], options: Options) -> History | None:
    """The finest history whose dating is known, with each bar on the day of its close."""
    for symbol in sorted(slow, key=lambda symbol: (spans[symbol].days, -len(slow[symbol]))):
        if side := _given(symbol, spans[symbol], options) or spans[symbol].custom:
            return slow[symbol].with_rows(_weekday(spans[symbol].ends[side]), slow[symbol].values)
    return None


def _given(symbol: str, spans: _Spans, options: Options) -> str | None:
    """The user's word. One that names no symbol is for the bars that custom does not place."""
    return options.dated_at_of(symbol, by_name=spans.custom is not None)


def _ends(
    symbol: str, history: History, spans: _Spans, witness: History | None, is_sure: bool, options: Options
) -> Times:
    """Each bar's last day: by the user's word, its moves or custom. Only a witness that `is_sure` overrules custom."""

    def shown(*sides: str) -> str | None:
        return shown_by_moves(history, {side: spans.ends[side] for side in sides}, witness) if witness else None

    side = _given(symbol, spans, options)
    if side is None:
        side = shown(*(spans.ends.keys() - {"eve"})) or spans.custom
        if side is None and history.provenance.lined_up:
            return history.times
        if side is None or (spans.custom not in (None, side) and not is_sure):
            raise uncertain(symbol, f"bars of about {spans.days:.0f} days that may be dated at either end")
    if side == "start" and "eve" in spans.ends:
        side = shown("start", "eve") or side
    return spans.ends[side]


def _one_row_each(
    slow: dict[str, History], ends: dict[str, Times], leaders: list[str], period: Period
) -> dict[str, History]:
    """Each bar on the leaders' last date in its period, or else on the period's last weekday."""
    timeline = _union([slow[symbol].times for symbol in leaders])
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
