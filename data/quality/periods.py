"""Weekly, monthly and slower bars, which one file dates at the start of their period and another at its end."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.history import CLOSE, DAY, DIVIDEND, HIGH, LOW, PRICES, SPLIT, TIME, VOLUME, History, Times, label
from sinnbot_runtime.errors import InputError

Ints = NDArray[np.int64]

_MONDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 4, 5, 6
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

    def last_weekday(self, numbers: Ints) -> Times:
        return np.busday_offset(self.start(numbers + 1).astype("datetime64[D]"), -1, "forward").astype(TIME)


WEEK = Period("week", 7, 0)
_PERIODS = (WEEK, Period("month", 30.4, 1), Period("quarter", 91.3, 3), Period("year", 365.25, 12))


def period_of(history: History) -> Period | None:
    """None for daily and intraday bars, and for those too few or too irregular to tell."""
    steps = np.diff(history.times[-200:]).view(np.int64) / DAY
    if len(steps) < _FEWEST - 1 or np.count_nonzero(steps < 4) > 1 + len(steps) / 20:
        return None
    for period in _PERIODS:
        if np.mean(np.abs(steps - period.days) <= (3.5 if period.months else 1)) >= 0.65:
            return period
    return None


def with_last_row_merged(history: History) -> History:
    """Vendors add the newest day as a row of its own, after the bar of the week or month that it is in."""
    period = period_of(history[:-1])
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


def on_shared_dates(histories: Mapping[str, History], sunday_bars: str | None) -> dict[str, History]:
    """The histories, with the bars of one period on one row, and none dated before a bar that it outlasts."""
    periods = {symbol: period for symbol, history in histories.items() if (period := period_of(history))}
    daily = [
        history.times for symbol, history in histories.items() if symbol not in periods and len(history) >= _FEWEST
    ]
    if not periods:
        return dict(histories)
    mixed = bool(daily) or len(set(periods.values())) > 1
    if not mixed:  # a symbol with a bar or two goes with the rest
        period = next(iter(periods.values()))
        periods = {symbol: period for symbol, history in histories.items() if len(history)}
    marks = {symbol: _mark(histories[symbol], period) for symbol, period in periods.items()}
    alike = not mixed and len(set(marks.values())) == 1
    numbers = {}
    for symbol, period in periods.items():
        numbers[symbol] = period.number(histories[symbol].times)
        if not alike:
            numbers[symbol] += _shift(symbol, marks[symbol], histories, marks, sunday_bars)
        if not np.diff(numbers[symbol]).all():
            if alike:
                return dict(histories)
            raise InputError(f"{symbol} has two bars in one {period.name}, so it cannot be lined up with the others.")
    rows = daily if mixed else [histories[symbol].times for symbol in periods if alike or marks[symbol] == "end"]
    timeline = np.unique(np.concatenate([np.empty(0, TIME), *rows]))
    return dict(histories) | {
        symbol: _redated(histories[symbol], period, numbers[symbol], timeline, mixed)
        for symbol, period in periods.items()
    }


def _mark(history: History, period: Period) -> str:
    """Where in its period a bar is dated: start, end, middle, or on a Sunday, which can be either end of a week."""
    numbers = period.number(history.times)
    days_in = (history.times - period.start(numbers)).view(np.int64) // DAY
    if period is WEEK:
        weekday = int(np.bincount(days_in).argmax())
        return {_MONDAY: "start", _FRIDAY: "end", _SATURDAY: "end", _SUNDAY: "Sunday"}.get(weekday, "middle")
    if np.median(days_in) < 5:
        return "start"
    return "end" if np.median(days_in) > period.days - 7 else "middle"


def _shift(
    symbol: str, mark: str, histories: Mapping[str, History], marks: Mapping[str, str], sunday_bars: str | None
) -> int:
    """1 for bars dated on the Sunday before their week, else 0."""
    if mark == "middle":
        raise InputError(
            f"{symbol} has weekly or slower bars that are dated in mid-period, so they cannot be lined up with the "
            "others. Date them at the start or the end of their week or month, or run them separately."
        )
    if mark != "Sunday":
        return 0
    if sunday_bars:
        return int(sunday_bars == "start")
    other = max((history for name, history in histories.items() if marks.get(name) != "Sunday"), key=len)
    as_end, as_start = (_likeness(histories[symbol], other, shift) for shift in (0, 1))
    if abs(as_end - as_start) < 4:
        raise InputError(
            f"{symbol} has weekly bars dated on Sundays, and the others do not. Pass --sunday-bars start or "
            "--sunday-bars end to say which end of its week that is."
        )
    return int(as_start > as_end)


def _likeness(weekly: History, other: History, shift: int) -> float:
    """By how many standard errors their weekly returns move together."""
    backwards = other[::-1]  # so that each week's last bar is the one found
    _, ours, theirs = np.intersect1d(WEEK.number(weekly.times) + shift, WEEK.number(backwards.times), False, True)
    products = np.sign(np.diff(weekly.close[ours]) * np.diff(backwards.close[theirs]))
    return float(products.sum() / np.sqrt(max(len(products), 1)))


def _redated(history: History, period: Period, numbers: Ints, timeline: Times, mixed: bool) -> History:
    """Each bar on the timeline's last row within its period, or else on the period's last weekday."""
    times = period.last_weekday(numbers)
    if len(timeline):
        last = timeline[timeline.searchsorted(period.start(numbers + 1)) - 1]
        found = period.number(last) == numbers
        times = np.where(found & (times <= timeline[-1]) if mixed else found, last, times)
    source = history.provenance.source
    if mixed:
        values = history.values.copy()
        values[PRICES] = history.close
        message = (
            f"{source} has a bar a {period.name}, among bars of other lengths. Each is dated at its end and trades "
            "only at its close, because its other prices came before rows that precede it."
        )
        return history.with_rows(times, values).noting("redated", message)
    if (times == history.times).all():
        return history
    message = f"{source} has its bars dated as the others are, so that there is one row a {period.name}."
    return history.with_rows(times, history.values).noting("redated", message)
